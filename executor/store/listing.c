/* Lists a bucket with one paged request. */
#include "common/text.h"
#include "common/url.h"
#include "executor/store/remote.h"
#include "executor/store/services.h"

#include <math.h>
#include <sys/param.h>

/* Ends a listing that hands out new tokens for ever. */
#define EMPTY_PAGES_MAX 1000

struct lister {
    struct location location;
    char *root;       /* the folder that `glob` applies to: empty, or with a last slash */
    const char *glob; /* empty unless the source has a wildcard */
    char *prefix;
    char *token;
    char *last_key;
    bool found_exact; /* the source names one object */
    bool has_looked_ahead;
    size_t first; /* of our entries in `out` */
    struct store_listing *out;
};

char *version_of(const char *etag, const char *generation) {
    /* Azure lists its ETags without the quotes that headers need. */
    const char *quote = *etag == '\0' || strchr(etag, '"') != NULL ? "" : "\"";
    return xasprintf("%s%s%s%s%s", quote, etag, quote, *generation ? " " : "", generation);
}

/* S3 and Google write ISO 8601, and Azure writes what HTTP does. */
static uint64_t written_ms_of(const struct xml *item, bool is_blob) {
    if (is_blob)
        return 1000 * (uint64_t)MAX(curl_getdate(xml_text(item, "Last-Modified"), NULL), 0);
    struct tm time = {0};
    const char *rest = strptime(xml_text(item, "LastModified"), "%Y-%m-%dT%H:%M:%S", &time);
    double fraction = rest != NULL && *rest == '.' ? fmin(strtod(rest, NULL), 1) : 0;
    return rest != NULL ? 1000 * (uint64_t)MAX(timegm(&time), 0) + lround(1000 * fraction) : 0;
}

static void add_entry(struct lister *lister, const char *key, size_t root_size, uint64_t size,
                      const struct xml *item) {
    bool is_blob = strcmp(item->name, "Blob") == 0;
    char *version =
        version_of(xml_text(item, is_blob ? "Etag" : "ETag"), xml_text(item, "Generation"));
    const struct location *where = &lister->location;
    int bucket_end = (int)where->bucket_end;
    char *path = xasprintf("%.*s/%s%s", bucket_end, where->url, key, where->query);
    array_push(&lister->out->entries,
               (struct store_entry){path, version, size, (size_t)bucket_end + 1 + root_size,
                                    .written_ms = written_ms_of(item, is_blob)});
}

static char *decode_key(const struct xml *item, bool page_is_encoded) {
    struct xml *name = xml_find(item, strcmp(item->name, "Blob") == 0 ? "Name" : "Key");
    if (name == NULL)
        return xstrdup("");
    char *text = buffer_text(&name->text);
    if (!page_is_encoded && !name->encoded)
        return xstrdup(text);
    for (char *plus = text; !name->encoded && (plus = strchr(plus, '+')) != NULL;)
        *plus = ' ';
    char *decoded = curl_easy_unescape(NULL, text, 0, NULL), *key = xstrdup(decoded);
    curl_free(decoded);
    return key;
}

static bool take_item(struct lister *lister, const char *key, const struct xml *item,
                      struct error *error) {
    bool is_blob = strcmp(item->name, "Blob") == 0;
    int64_t size;
    if (*key == '\0' ||
        !text_to_integer(xml_text(item, is_blob ? "Content-Length" : "Size"), &size) || size < 0)
        return fail(error, "the listing is malformed: an entry lacks its name or size");
    const char *typed = lister->location.key;
    bool is_exact = size > 0 && strcmp(key, typed) == 0;
    if (!is_exact && !text_starts_with(key, lister->root))
        return true;
    const char *relative = is_exact ? key + strlen(key) : key + strlen(lister->root);
    if (!pattern_check_not_a_table(relative, error))
        return false;
    if (text_ends_with(key, "/") || strcmp(xml_text(item, "ResourceType"), "directory") == 0)
        return true;
    /* A folder may really have brackets in its name. */
    bool is_literal = *lister->glob != '\0' && text_starts_with(key, typed) &&
                      (text_ends_with(typed, "/") || key[strlen(typed)] == '/');
    if (is_exact || (is_literal ? pattern_matches("", key + strlen(typed))
                                : pattern_matches(lister->glob, relative)))
        add_entry(lister, key, (size_t)(relative - key), (uint64_t)size, item);
    lister->found_exact = is_exact;
    return true;
}

static bool take_page(struct lister *lister, const struct xml *page, size_t *count,
                      struct error *error) {
    bool is_azure = lister->location.service == SERVICE_AZURE;
    bool is_encoded = strcmp(xml_text(page, "EncodingType"), "url") == 0;
    const struct xml *items = is_azure ? xml_find(page, "Blobs") : page;
    for (size_t i = 0; items != NULL && i < items->children.count && !lister->found_exact; i++) {
        const struct xml *item = items->children.items[i];
        if (strcmp(item->name, is_azure ? "Blob" : "Contents") != 0)
            continue;
        (*count)++;
        free(lister->last_key);
        lister->last_key = decode_key(item, is_encoded);
        if (!take_item(lister, lister->last_key, item, error))
            return false;
    }
    const char *token = xml_text(page, is_azure ? "NextMarker" : "NextContinuationToken");
    if (*token == '\0' && strcmp(xml_text(page, "IsTruncated"), "true") == 0)
        return fail(error, "the listing is malformed: it is cut short and has no token to go on");
    free(lister->token);
    lister->token = *token != '\0' && !lister->found_exact ? xstrdup(token) : NULL;
    return true;
}

static struct request page_request(const struct lister *lister) {
    struct request request = {
        .location = &lister->location, .class = CLASS_LIST, .on_bucket = true};
    const char *prefix = *lister->prefix != '\0' ? lister->prefix : NULL;
    const struct pair azure[] = {
        {"comp", "list"}, {"marker", lister->token}, {"prefix", prefix}, {"restype", "container"}};
    const struct pair s3[] = {
        {"continuation-token", lister->token},
        {"encoding-type", lister->location.service == SERVICE_S3 ? "url" : NULL},
        {"list-type", "2"},
        {"prefix", prefix}};
    bool is_azure = lister->location.service == SERVICE_AZURE;
    memcpy(request.query, is_azure ? azure : s3, sizeof(s3));
    request.xml_root = is_azure ? "EnumerationResults" : "ListBucketResult";
    return request;
}

/* "data" may be an object or a folder, and one listing finds either. But it also finds data-old/
 * and data2/, which must not cost more than a page. Returns whether the listing goes on. */
static bool steer_past_neighbours(struct lister *lister) {
    if (strlen(lister->prefix) >= strlen(lister->root) || lister->last_key == NULL ||
        text_starts_with(lister->last_key, lister->root))
        return true;
    if (strcmp(lister->last_key, lister->root) > 0)
        return false;
    store_listing_cut(lister->out, lister->first);
    free(lister->prefix);
    free(lister->token);
    lister->prefix = xstrdup(lister->root);
    lister->token = NULL;
    return true;
}

/* Where the metadata would be, if the keys so far are a table's data files that sort before it. */
static const char *metadata_folder_ahead(const struct lister *lister) {
    if (*lister->glob != '\0' || lister->last_key == NULL ||
        !text_starts_with(lister->last_key, lister->root))
        return NULL;
    const char *relative = lister->last_key + strlen(lister->root);
    if (text_starts_with(relative, "data/"))
        return "metadata/";
    bool is_before_log = strchr(relative, '/') != NULL && strcmp(relative, "_delta_log/") < 0;
    return is_before_log ? "_delta_log/" : NULL;
}

/* A listing fails when it comes to a table's metadata. One page from there makes it do so without
 * going through all of the table's data files first. */
static bool look_ahead(struct lister *lister, struct error *error) {
    const char *folder = lister->has_looked_ahead ? NULL : metadata_folder_ahead(lister);
    if (folder == NULL)
        return true;
    lister->has_looked_ahead = true;
    struct store_listing ignored = {0};
    struct lister ahead = {lister->location, lister->root, lister->glob,
                           xasprintf("%s%s", lister->root, folder), .out = &ignored};
    struct request request = page_request(&ahead);
    bool ok =
        request_send(&request, error) && take_page(&ahead, request.reply.xml, &(size_t){0}, error);
    reply_free(&request.reply);
    store_listing_free(&ignored);
    free(ahead.prefix);
    free(ahead.token);
    free(ahead.last_key);
    return ok;
}

/* For what is wrong with a listing that the service did give. */
static bool fail_listed(const char *source, struct error *error) {
    struct location location;
    struct error unused;
    struct transfer transfer = {.request = &(struct request){.location = &location}};
    if (location_parse(source, &location, &unused) && credentials_apply(&transfer, &unused))
        error_set(error, ERROR_FAILED, "%s (credentials: %s)", error->message, transfer.origin);
    transfer_free(&transfer);
    location_free(&location);
    return fail_in(error, "%s: status 200", url_shown(source).text);
}

static bool list_pages(struct lister *lister, long *status, struct error *error) {
    /* Tokens seen before, in case they lead in a circle. */
    json_t *tokens = json_object();
    bool ok = true, more = true;
    for (size_t empty_pages = 0; ok && more;) {
        struct request request = page_request(lister);
        size_t count = 0;
        ok = request_send(&request, error);
        *status = request.reply.status;
        if (ok) {
            ok = take_page(lister, request.reply.xml, &count, error);
            empty_pages = count == 0 ? empty_pages + 1 : 0;
            more = ok && lister->token != NULL;
            if (more && (empty_pages > EMPTY_PAGES_MAX || json_object_get(tokens, lister->token)))
                ok = fail(error, "the listing is malformed: its pages never end");
            if (!ok)
                fail_listed(lister->location.url, error);
        }
        reply_free(&request.reply);
        if (ok && more) {
            json_object_set_new(tokens, lister->token, json_true());
            ok = look_ahead(lister, error);
        }
        more = more && steer_past_neighbours(lister);
    }
    json_decref(tokens);
    return ok;
}

static void ask_for_first_byte(struct request *request) {
    request->headers[0] = (struct pair){"Range", "bytes=0-0"};
}

static bool stop_unless_ranged(struct request *request, struct error *error) {
    (void)error;
    request->satisfied = request->reply.status != 206;
    return true;
}

static bool discard(struct request *request, struct bytes bytes, struct error *error) {
    (void)bytes, (void)error;
    request->satisfied = true;
    return true;
}

/* Learns one object's size and version where nothing can be listed. A signed URL allows no HEAD. */
static bool probe(const struct location *location, struct store_listing *out, struct error *error) {
    static const struct stream stream = {ask_for_first_byte, stop_unless_ranged, discard};
    struct request request = {.location = location, .class = CLASS_READ, .stream = &stream};
    const struct reply *reply = &request.reply;
    bool ok = request_send(&request, error) || reply->status == 416;
    if (ok) {
        uint64_t size = reply->status == 416 ? 0 : reply->object_size;
        array_push(
            &out->entries,
            (struct store_entry){.path = xstrdup(location->url),
                                 .version = version_of(reply->etag, reply->generation),
                                 .size = size != SIZE_UNKNOWN ? size : GUESSED_SIZE,
                                 .root_size = (size_t)(url_query(location->url) - location->url),
                                 .whole_only = reply->status == 200 || size == SIZE_UNKNOWN});
    }
    reply_free(&request.reply);
    return ok;
}

static bool list_bucket(struct lister *lister, struct error *error) {
    const char *key = lister->location.key;
    size_t literal = strcspn(key, "*?[");
    bool is_folder = *key == '\0' || text_ends_with(key, "/"), is_glob = key[literal] != '\0';
    lister->prefix = xstrndup(key, literal);
    lister->glob = key + pattern_root_size(key);
    lister->root =
        is_glob || is_folder ? xstrndup(key, pattern_root_size(key)) : xasprintf("%s/", key);
    long status = 0;
    bool ok = list_pages(lister, &status, error);
    /* Leave to read an object often comes without leave to list. */
    struct error unused;
    if (!ok && (status == 401 || status == 403) && !is_folder && !is_glob)
        ok = probe(&lister->location, lister->out, &unused);
    free(lister->prefix);
    free(lister->root);
    free(lister->token);
    free(lister->last_key);
    return ok;
}

bool remote_list(const char *source, struct store_listing *out, struct error *error) {
    struct lister lister = {.first = out->entries.count, .out = out};
    bool ok = location_parse(source, &lister.location, error) &&
              (lister.location.service == SERVICE_HTTP ? probe(&lister.location, out, error)
                                                       : list_bucket(&lister, error));
    location_free(&lister.location);
    return ok;
}

bool remote_exists(const char *path) {
    struct location location;
    struct store_listing found = {0};
    struct error unused;
    /* A listing does not tell an empty object from a folder's marker. */
    if (location_parse(path, &location, &unused) && !probe(&location, &found, &unused))
        remote_list(path, &found, &unused);
    bool exists = found.entries.count == 1 && strcmp(found.entries.items[0].path, path) == 0;
    store_listing_free(&found);
    location_free(&location);
    return exists;
}

bool remote_explain_empty(const char *source, struct error *error) {
    error_set(error, ERROR_FAILED,
              "no data files are there; names that start with _ or . are skipped");
    return fail_listed(source, error);
}
