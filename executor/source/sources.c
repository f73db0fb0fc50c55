#include "executor/source/sources.h"

#include "common/url.h"
#include "executor/boost/checkpoint.h"
#include "executor/lake/tables.h"
#include "executor/store/identity.h"
#include "executor/table/filter.h"
#include "proto/frames.h"
#include "proto/job_files.h"

/* The folders such as day=1 in its path, which give its rows columns. */
static void append_partition(struct buffer *out, const char *path) {
    const char *end = url_query(path);
    for (const char *slash; (slash = memchr(path, '/', (size_t)(end - path))) != NULL;
         path = slash + 1)
        if (memchr(path, '=', (size_t)(slash - path)) != NULL)
            buffer_append(out, path, (size_t)(slash + 1 - path));
}

/* Tools that store equal files once link them into several partitions, where they are other rows.
 * So a file is a repeat only in the same partition, or if one of its names is in none. */
static bool is_repeat(struct dictionary *seen, const struct store_entry *entry) {
    struct buffer key = {0};
    buffer_append(&key, "P", 1);
    if (entry->table != NULL)
        buffer_printf(&key, "%s\n", entry->path);
    else
        store_entry_identify(entry, &key);
    struct bytes file = {NULL, key.size};
    append_partition(&key, entry->path);
    file.data = key.data;
    bool repeats = dictionary_find(seen, file) != NO_CODE ||
                   dictionary_find(seen, buffer_bytes(&key)) != NO_CODE;
    key.data[0] = 'F';
    repeats |= key.size == file.size && dictionary_find(seen, file) != NO_CODE;
    if (!repeats) {
        dictionary_add(seen, file);
        key.data[0] = 'P';
        dictionary_add(seen, buffer_bytes(&key));
    }
    buffer_free(&key);
    return repeats;
}

static size_t drop_repeats(struct store_listing *listing) {
    struct dictionary seen = {0};
    struct store_listing repeats = {0};
    size_t kept = 0;
    array_each (entry, &listing->entries) {
        if (is_repeat(&seen, entry))
            array_push(&repeats.entries, *entry);
        else
            listing->entries.items[kept++] = *entry;
    }
    size_t dropped = listing->entries.count - kept;
    listing->entries.count = kept;
    store_listing_free(&repeats);
    dictionary_free(&seen);
    return dropped;
}

static bool check_spared(const char *flag, const char *path, const char *input,
                         const struct store_listing *listing, struct error *error) {
    if (path == NULL || frame_name(path) != NULL)
        return true;
    struct store_target target = store_target_of(path);
    bool ok = true;
    for (size_t i = 0; ok && i < listing->entries.count; i++) {
        struct store_entry entry = listing->entries.items[i];
        /* The files of a table have not been looked at, which is worth it only if the target
         * exists. */
        if (entry.table != NULL && target.file.inode != 0)
            file_identify(entry.path, &entry.file);
        if (store_target_is(&target, &entry))
            ok = fail_usage(error, "--%s %s would replace %s %s", flag, url_shown(path).text, input,
                            url_shown(entry.path).text);
    }
    store_target_free(&target);
    return ok;
}

/* A --model that is no URL is the client's to write, and to check. */
static bool check_outputs(const json_t *spec, const struct store_listing *listing,
                          struct error *error) {
    const char *model = spec_scores_models(spec) ? NULL : json_get_text(spec, "model");
    char *checkpoint = checkpoint_path(spec);
    bool ok = check_spared("out", json_get_text(spec, "out"), "the data", listing, error) &&
              check_spared("out-of-fold", json_get_text(spec, "out-of-fold"), "the data", listing,
                           error) &&
              check_spared("model", model && path_is_url(model) ? model : NULL, "the data", listing,
                           error) &&
              check_spared("checkpoint", checkpoint, "the data", listing, error);
    free(checkpoint);
    return ok;
}

/* With --overwrite, the parts in the folder go, and they may be the very data. */
static bool check_overwritten(const json_t *spec, const struct store_listing *listing,
                              struct error *error) {
    const char *out = json_get_text(spec, "out");
    struct store_listing earlier = {0};
    struct dictionary parts = {0};
    struct buffer key = {0};
    bool ok = !json_get_bool(spec, "overwrite") || frame_name(out) != NULL ||
              store_list_output(out, &earlier, error);
    array_each (part, &earlier.entries) {
        key.size = 0;
        store_entry_identify(part, &key);
        dictionary_add(&parts, buffer_bytes(&key));
    }
    for (size_t i = 0; ok && earlier.entries.count > 0 && i < listing->entries.count; i++) {
        key.size = 0;
        store_entry_identify(&listing->entries.items[i], &key);
        if (dictionary_find(&parts, buffer_bytes(&key)) != NO_CODE)
            ok = fail_usage(error, "--overwrite would remove the data %s",
                            url_shown(listing->entries.items[i].path).text);
    }
    store_listing_free(&earlier);
    dictionary_free(&parts);
    buffer_free(&key);
    return ok;
}

/* A manifest is an input too, but is not in its own listing. */
static bool check_name_spared(const json_t *spec, const char *path, struct error *error) {
    struct store_entry entry = {.path = (char *)path};
    file_identify(path, &entry.file);
    return check_outputs(spec, &(struct store_listing){{&entry, 1}}, error);
}

bool sources_list(const json_t *spec, const json_t *paths, json_t *snapshots,
                  struct store_listing *out, size_t *repeats, struct error *error) {
    bool several = json_is_array(paths), ok = true;
    for (size_t i = 0; ok && i < (several ? json_array_size(paths) : 1); i++) {
        const char *path = json_string_value(several ? json_array_get(paths, i) : paths);
        ok = table_or_files_list(spec, path, snapshots, out, error) &&
             check_name_spared(spec, path, error);
    }
    bool is_one_table =
        json_array_size(paths) <= 1 && out->entries.count > 0 && out->entries.items->table;
    *repeats += is_one_table ? 0 : drop_repeats(out);
    return ok && check_outputs(spec, out, error) && check_overwritten(spec, out, error) &&
           filter_listing(spec, out, error);
}

bool sources_check_models(const json_t *spec, struct error *error) {
    struct store_entry model = {.path = (char *)json_get_text(spec, "model")};
    return model.path == NULL || check_spared("out", json_get_text(spec, "out"), "the model",
                                              &(struct store_listing){{&model, 1}}, error);
}
