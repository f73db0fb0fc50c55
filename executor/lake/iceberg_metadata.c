/* Finding an Iceberg table's current metadata: in a file, by a version hint, or from a catalog. */
#include "common/url.h"
#include "executor/lake/iceberg.h"
#include "executor/lake/unpacking.h"

#include <ctype.h>
#include <libgen.h>

#define CATALOG_PREFIX "iceberg+"
#define TOKEN_VARIABLE "COPSE_ICEBERG_TOKEN"
enum { HINT_BYTES_MAX = 1024 };

static const char *const suffixes[] = {".metadata.json", ".gz.metadata.json", ".metadata.json.gz"};

bool iceberg_is_metadata_file(const char *path) {
    char *name = url_without_query(path);
    bool is_so = text_ends_with(name, suffixes[0]) || text_ends_with(name, suffixes[2]);
    free(name);
    return is_so;
}

bool iceberg_is_catalog(const char *source) {
    return text_starts_with(source, CATALOG_PREFIX) && url_is_http(source + strlen(CATALOG_PREFIX));
}

/* Some writers make snapshot ids beyond 63 bits, which jansson refuses. Those are put in quotes. */
static json_t *parse(struct buffer *text, struct error *error) {
    enum { QUOTINGS_MAX = 64 };
    for (int quotings = 0; quotings < QUOTINGS_MAX; quotings++) {
        json_error_t fault;
        json_t *metadata = json_loadb(buffer_text(text), text->size, 0, &fault);
        if (metadata != NULL)
            return metadata;
        if (json_error_code(&fault) != json_error_numeric_overflow)
            break;
        const char *all = buffer_text(text);
        int start = fault.position;
        while (start > 0 && isdigit(all[start - 1]))
            start--;
        struct buffer quoted = {0};
        buffer_printf(&quoted, "%.*s\"%.*s\"%s", start, all, fault.position - start, all + start,
                      all + fault.position);
        buffer_free(text);
        *text = quoted;
    }
    return json_from_bytes(buffer_bytes(text), error);
}

static json_t *read_file(const char *path, struct error *error) {
    struct buffer stored = {0}, unpacked = {0};
    json_t *metadata = NULL;
    if (store_get(path, UNPACKED_BYTES_MAX, &stored, error)) {
        bool is_packed = stored.size > 2 && memcmp(stored.data, "\x1f\x8b", 2) == 0;
        if (!is_packed || unpack_bytes("gzip", buffer_bytes(&stored), &unpacked, error))
            metadata = parse(is_packed ? &unpacked : &stored, error);
        if (metadata == NULL)
            error_prefix(error, "%s", url_shown(path).text);
    }
    buffer_free(&stored);
    buffer_free(&unpacked);
    return metadata;
}

/* `names` has the path of each file in the folder of metadata. */
static const char *find_version(const json_t *names, const char *prefix, const char *stem) {
    const char *path = NULL;
    for (size_t i = 0; path == NULL && i < COUNT_OF(suffixes); i++) {
        char *name = xasprintf("%s%s%s", prefix, stem, suffixes[i]);
        path = json_get_text(names, name);
        free(name);
    }
    return path;
}

/* A writer sets the hint after it has committed, so there may be later versions. */
static const char *follow_number(const json_t *names, int64_t hinted) {
    const char *path = NULL, *next;
    char stem[24];
    for (int64_t number = hinted; number < INT64_MAX; number++, path = next) {
        snprintf(stem, sizeof(stem), "%lld", (long long)number);
        if ((next = find_version(names, "v", stem)) == NULL)
            break;
    }
    return path;
}

static char *follow_hint(const char *source, const json_t *names, const char *hint) {
    int64_t number;
    const char *path = text_to_integer(hint, &number) ? follow_number(names, number) : NULL;
    path = path ? path : json_get_text(names, hint);
    path = path ? path : find_version(names, "", hint);
    path = path ? path : find_version(names, "v", hint);
    if (path != NULL)
        return xstrdup(path);
    /* It may have been committed since the folder was listed. */
    char *name = xasprintf("metadata/v%s%s", hint, suffixes[0]), *later = store_join(source, name);
    free(name);
    return later;
}

static json_t *read_by_hint(const char *source, const struct store_listing *listing,
                            struct error *error) {
    json_t *names = json_object(), *metadata = NULL;
    const char *last = NULL;
    array_each (entry, &listing->entries) {
        char *name = store_entry_name(entry);
        json_object_set_new(names, name, json_string(entry->path));
        last = iceberg_is_metadata_file(name) ? entry->path : last;
        free(name);
    }
    struct buffer hint = {0};
    if (json_get_text(names, "version-hint.text") == NULL) {
        error_set(
            error, ERROR_FAILED,
            "this Iceberg table has no version hint, so only its catalog knows which metadata "
            "has been committed; name the catalog, or a file such as %s",
            url_shown(last).text);
    } else if (store_get(json_get_text(names, "version-hint.text"), HINT_BYTES_MAX, &hint, error)) {
        char *text = buffer_text(&hint);
        text[strcspn(text, " \r\n")] = '\0';
        char *path = follow_hint(source, names, text);
        metadata = read_file(path, error);
        free(path);
    }
    buffer_free(&hint);
    json_decref(names);
    return metadata;
}

static const char *setting_of(const json_t *configuration, const char *name) {
    const char *value = json_get_text(json_object_get(configuration, "overrides"), name);
    return value ? value : json_get_text(json_object_get(configuration, "defaults"), name);
}

/* The levels of a namespace are parted by the unit separator. */
static void append_table_route(struct buffer *url, char *identifier) {
    char *table = strrchr(identifier, '.');
    *table++ = '\0';
    for (char *dot = identifier; (dot = strchr(dot, '.')) != NULL;)
        *dot = '\x1f';
    buffer_printf(url, "namespaces/");
    url_append_escaped(url, identifier, "%");
    buffer_printf(url, "/tables/");
    url_append_escaped(url, table, "%");
}

/* It asks for no credentials of the store, so the workers' own are used. */
static json_t *take_metadata(const json_t *answer, struct error *error) {
    const json_t *settings = json_object_get(answer, "config");
    const char *planning = json_get_text(settings, "scan-planning-mode"),
               *signing = json_get_text(settings, "s3.remote-signing-enabled");
    if (planning != NULL && strcmp(planning, "server") == 0)
        error_set(error, ERROR_FAILED,
                  "the catalog demands planning on the server, which Copse does not do");
    else if (signing != NULL && strcasecmp(signing, "true") == 0)
        error_set(error, ERROR_FAILED,
                  "the catalog demands remote signing, which Copse does not do");
    else if (!json_is_object(json_object_get(answer, "metadata")))
        error_set(error, ERROR_FAILED, "the catalog's answer has no metadata");
    else
        return json_incref(json_object_get(answer, "metadata"));
    return NULL;
}

static json_t *ask_catalog(const char *address, struct error *error) {
    const char *query = url_query(address), *token = getenv(TOKEN_VARIABLE);
    char *base = url_without_query(address), *identifier = strrchr(base, '/');
    json_t *configuration = NULL, *answer = NULL;
    struct buffer url = {0};
    token = token != NULL && *token != '\0' ? token : NULL;
    if (identifier[-1] == '/' || strchr(identifier, '.') == NULL) {
        error_set(error, ERROR_USAGE, "write " CATALOG_PREFIX "https://CATALOG/NAMESPACE.TABLE");
    } else {
        *identifier++ = '\0';
        buffer_printf(&url, "%s/v1/config%s", base, query);
        configuration = store_ask(buffer_text(&url), token, error);
    }
    if (configuration != NULL) {
        const char *prefix = setting_of(configuration, "prefix");
        url.size = 0;
        buffer_printf(&url, "%s/v1/", base);
        url_append_escaped(&url, prefix ? prefix : "", "/%:");
        buffer_printf(&url, "%s", prefix && *prefix ? "/" : "");
        append_table_route(&url, identifier);
        answer = store_ask(buffer_text(&url), token, error);
    }
    json_t *metadata = answer ? take_metadata(answer, error) : NULL;
    json_decref(configuration);
    json_decref(answer);
    buffer_free(&url);
    free(base);
    return metadata;
}

json_t *iceberg_read_metadata(const char *source, const struct store_listing *listing,
                              char **folder, struct error *error) {
    *folder = NULL;
    if (iceberg_is_catalog(source))
        return ask_catalog(source + strlen(CATALOG_PREFIX), error);
    if (listing != NULL) {
        *folder = xstrdup(source);
        return read_by_hint(source, listing, error);
    }
    char *path = url_without_query(source);
    *folder = xasprintf("%s%s", dirname(dirname(path)), url_query(source));
    free(path);
    return read_file(source, error);
}
