#include "executor/store/identity.h"

#include "common/text.h"
#include "common/url.h"
#include "executor/store/services.h"

/* "/bucket/key", or for HTTP "/host/path" without its escapes and query. The caller frees it. */
static char *object_name(const char *url) {
    const char *start = strstr(url, "://") + 2;
    int size = (int)(url_query(url) - start);
    if (!url_is_http(url))
        return xstrndup(start, (size_t)size);
    char *decoded = curl_easy_unescape(NULL, start, size, NULL), *name = xstrdup(decoded);
    curl_free(decoded);
    return name;
}

static enum service service_of(const char *url) {
    struct location location;
    struct error told_when_it_is_used;
    enum service service =
        location_parse(url, &location, &told_when_it_is_used) ? location.service : SERVICE_COUNT;
    location_free(&location);
    return service;
}

void store_entry_identify(const struct store_entry *entry, struct buffer *out) {
    if (!path_is_url(entry->path)) {
        buffer_append(out, &entry->file, sizeof(entry->file));
        return;
    }
    /* A web address's query may choose the file, unless it signs for one with the same ETag. */
    const char *query = url_query(entry->path);
    bool is_signed = strcasestr(query, "signature=") != NULL || strstr(query, "sig=") != NULL;
    char *name = object_name(entry->path);
    buffer_printf(out, "%d%s", service_of(entry->path), name);
    if (url_is_http(entry->path))
        buffer_printf(out, "?%s", is_signed && *entry->version != '\0' ? entry->version : query);
    free(name);
}

/* The same blob may be named with its account or without. */
static char *name_without_account(const char *url) {
    char *name = object_name(url), *at = name + 1 + strcspn(name + 1, "@/");
    if (url_is_azure(url) && *at == '@')
        memmove(at, strchrnul(at, '/'), strlen(strchrnul(at, '/')) + 1);
    return name;
}

struct store_target store_target_of(const char *path) {
    struct store_target target = {path, path_is_url(path) ? name_without_account(path) : NULL};
    if (target.object == NULL)
        file_identify(path, &target.file);
    return target;
}

void store_target_free(struct store_target *target) {
    free(target->object);
}

/* A bucket is either in a web address's path, or the first label of its host. */
static bool is_address_of(const char *address, const char *object) {
    const char *key = strchr(object + 1, '/'), *path = strchr(address + 1, '/');
    if (key == NULL || path == NULL)
        return false;
    size_t bucket_size = (size_t)(key - object);
    return text_ends_with(path, object) ||
           (strcmp(path, key) == 0 && strncmp(address, object, bucket_size) == 0 &&
            address[bucket_size] == '.');
}

/* Where a request for the object would go, or "". The caller frees it. */
static char *request_address(const char *url) {
    struct location location;
    struct error unused;
    struct transfer transfer = {.request = &(struct request){.location = &location}};
    if (location_parse(url, &location, &unused))
        credentials_apply(&transfer, &unused);
    char *address = xstrdup(buffer_text(&transfer.url));
    transfer_free(&transfer);
    location_free(&location);
    return address;
}

/* s3:// may be aimed at Google's endpoint. */
static bool have_one_endpoint(const char *a, const char *b) {
    if (service_of(a) == service_of(b))
        return true;
    char *addresses[] = {request_address(a), request_address(b)};
    bool are_one = *addresses[0] != '\0' && strcmp(addresses[0], addresses[1]) == 0;
    free(addresses[0]);
    free(addresses[1]);
    return are_one;
}

bool store_target_is(const struct store_target *target, const struct store_entry *entry) {
    if (target->object == NULL || !path_is_url(entry->path))
        return target->file.inode != 0 && file_ids_equal(target->file, entry->file);
    char *object = name_without_account(entry->path);
    bool is_it;
    if (url_is_http(target->path) == url_is_http(entry->path))
        is_it = strcmp(target->object, object) == 0 && have_one_endpoint(target->path, entry->path);
    else if (url_is_http(target->path))
        is_it = is_address_of(target->object, object);
    else
        is_it = is_address_of(object, target->object);
    free(object);
    return is_it;
}
