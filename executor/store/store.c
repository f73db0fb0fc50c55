#include "common/manifest_text.h"
#include "common/text.h"
#include "common/url.h"
#include "executor/store/credential_sources.h"
#include "executor/store/download.h"
#include "executor/store/manifest.h"

#include <inttypes.h>
#include <unistd.h>

const struct store_backend remote_backend = {
    remote_list,        remote_open,  remote_read,   remote_close,
    remote_writer_open, remote_write, remote_commit, remote_writer_close,
};

static char *scratch;

static const struct store_backend *backend_of(const char *path) {
    return path_is_url(path) ? &remote_backend : &local_backend;
}

void store_set_scratch(const char *folder) {
    free(scratch);
    scratch = xstrdup(folder);
}

const char *store_scratch(void) {
    return scratch;
}

void store_finish_thread(void) {
    remote_finish_thread();
}

json_t *store_finish_task(void) {
    remote_finish_thread();
    downloads_join();
    return usage_take();
}

void store_announce(const struct store_entry *entry, uint64_t offset, uint64_t size) {
    if (path_is_url(entry->path))
        remote_announce(entry, offset, size);
}

void store_keep(struct store_file *file) {
    if (file->backend == &remote_backend)
        remote_keep(file);
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(((const struct store_entry *)a)->path, ((const struct store_entry *)b)->path);
}

void store_listing_sort(struct store_listing *listing, size_t first) {
    size_t count = listing->entries.count - first;
    if (count > 1)
        qsort(listing->entries.items + first, count, sizeof(struct store_entry), compare_paths);
}

static bool list_sorted(const char *folder, struct store_listing *out, struct error *error) {
    size_t first = out->entries.count;
    if (!backend_of(folder)->list(folder, out, error))
        return false;
    store_listing_sort(out, first);
    for (size_t i = first; i < out->entries.count; i++)
        if (!utf8_is_valid(bytes_of_text(out->entries.items[i].path)))
            return fail(error, "%s: the name is not UTF-8; rename the file",
                        url_shown(out->entries.items[i].path).text);
    return true;
}

bool store_list_output(const char *folder, struct store_listing *out, struct error *error) {
    if (url_is_http(folder))
        return true;
    return list_sorted(folder, out, error);
}

bool store_list(const char *source, struct store_listing *out, struct error *error) {
    size_t first = out->entries.count;
    bool by_manifest = is_manifest(source);
    if (!(by_manifest ? manifest_list(source, out, error) : list_sorted(source, out, error)))
        return false;
    if (out->entries.count > first)
        return true;
    if (by_manifest)
        return fail(error, "the manifest %s names no files", url_shown(source).text);
    if (path_is_url(source))
        return remote_explain_empty(source, error);
    if (access(source, F_OK) == 0)
        return fail(error, "%s holds no data files (names that start with _ or . are skipped)",
                    source);
    if (source[pattern_root_size(source)] != '\0')
        return fail(error, "no file matches %s", source);
    return fail(error, "%s: no such file or folder", source);
}

void store_listing_cut(struct store_listing *listing, size_t count) {
    while (listing->entries.count > count) {
        struct store_entry entry = array_pop(&listing->entries);
        free(entry.path);
        free(entry.version);
        free(entry.table_notes);
        json_decref(entry.table);
    }
}

void store_listing_free(struct store_listing *listing) {
    store_listing_cut(listing, 0);
    array_free(&listing->entries);
}

json_t *store_entry_to_json(const struct store_entry *entry) {
    json_t *json =
        json_pack("{ss sI sO* ss*}", "path", entry->path, "size", (json_int_t)entry->size, "table",
                  entry->table, "notes", entry->table_notes);
    if (entry->root_size > 0)
        json_object_set_new(json, "root", json_integer((json_int_t)entry->root_size));
    if (entry->version[0] != '\0')
        json_object_set_new(json, "version", json_string(entry->version));
    if (entry->whole_only)
        json_object_set_new(json, "whole", json_true());
    return json;
}

struct store_entry store_entry_from_json(const json_t *json) {
    const char *version = json_get_text(json, "version");
    return (struct store_entry){.path = (char *)json_get_text(json, "path"),
                                .version = (char *)(version != NULL ? version : ""),
                                .size = (uint64_t)json_get_int(json, "size", 0),
                                .root_size = (size_t)json_get_int(json, "root", 0),
                                .whole_only = json_get_bool(json, "whole"),
                                .table = json_object_get(json, "table"),
                                .table_notes = (char *)json_get_text(json, "notes")};
}

char *store_join(const char *folder, const char *name) {
    const char *query = url_query(folder);
    const char *slash = query > folder && query[-1] == '/' ? "" : "/";
    return xasprintf("%.*s%s%s%s", (int)(query - folder), folder, slash, name, query);
}

bool store_open(const struct store_entry *entry, struct store_file **out, struct error *error) {
    return backend_of(entry->path)->open(entry, out, error);
}

uint64_t store_size(const struct store_file *file) {
    return file->size;
}

bool store_read(struct store_file *file, uint64_t offset, size_t size, void *out,
                struct error *error) {
    if (offset > file->size || size > file->size - offset)
        return fail(error, "the file ends after %" PRIu64 " bytes, before its contents do",
                    file->size);
    return size == 0 || file->backend->read(file, offset, size, out, error);
}

void store_close(struct store_file *file) {
    if (file != NULL)
        file->backend->close(file);
}

bool store_get(const char *path, size_t size_max, struct buffer *out, struct error *error) {
    struct store_entry entry = {.path = (char *)path, .version = "", .whole_only = true};
    struct store_file *file = NULL;
    if (!store_open(&entry, &file, error))
        return false;
    bool ok = file->size <= size_max || fail(error, "%s is larger than %s", url_shown(path).text,
                                             format_bytes(size_max).text);
    ok = ok && store_read(file, 0, file->size, buffer_reserve(out, file->size), error);
    out->size += ok ? file->size : 0;
    store_close(file);
    return ok;
}

json_t *store_ask(const char *url, const char *token, struct error *error) {
    char *bearer = token != NULL ? xasprintf("Bearer %s", token) : NULL;
    struct request request = {.headers = {{"Authorization", bearer}}, .class = CLASS_LIST};
    json_t *answer = credentials_request_json(url, &request, error);
    free(bearer);
    return answer;
}

bool store_writer_open(const char *path, struct store_writer **out, struct error *error) {
    return backend_of(path)->writer_open(path, out, error);
}

bool store_writer_write(struct store_writer *writer, const void *data, size_t size,
                        struct error *error) {
    return writer->backend->write(writer, data, size, error);
}

bool store_writer_commit(struct store_writer *writer, struct error *error) {
    return writer->backend->commit(writer, error);
}

void store_writer_close(struct store_writer *writer) {
    if (writer != NULL)
        writer->backend->writer_close(writer);
}

bool store_remove(const char *path, struct error *error) {
    if (path_is_url(path))
        return remote_remove(path, error);
    return unlink(path) == 0 || fail_errno(error, "cannot remove %s", path);
}

bool store_put(const char *path, struct bytes contents, struct error *error) {
    struct store_writer *writer = NULL;
    bool ok = store_writer_open(path, &writer, error) &&
              store_writer_write(writer, contents.data, contents.size, error) &&
              store_writer_commit(writer, error);
    store_writer_close(writer);
    return ok;
}

char *store_entry_name(const struct store_entry *entry) {
    const char *name = entry->path + entry->root_size, *end = url_query(entry->path);
    name += strspn(name, "/");
    return xstrndup(name, end > name ? (size_t)(end - name) : 0);
}
