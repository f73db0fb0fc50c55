/* An Iceberg snapshot's data files, each with the deletes that apply to it. */
#include "executor/lake/iceberg.h"

#include "common/url.h"
#include "executor/lake/avro.h"
#include "executor/lake/deletion_vector.h"
#include "executor/lake/unpacking.h"

#include <inttypes.h>
#include <strings.h>

/* The field ids of a manifest list, of a manifest's entry, and of the file in that. */
#define MANIFEST_PATH "500"
#define MANIFEST_SPEC "502"
#define MANIFEST_ADDED "504"
#define MANIFEST_EXISTING "505"
#define MANIFEST_DELETED "506"
#define MANIFEST_SEQUENCE "515"
#define MANIFEST_CONTENT "517"
#define MANIFEST_KEY "519"
#define ENTRY_STATUS "0"
#define ENTRY_FILE "2"
#define ENTRY_SEQUENCE "3"
#define FILE_PATH "100"
#define FILE_FORMAT "101"
#define FILE_PARTITION "102"
#define FILE_ROWS "103"
#define FILE_BYTES "104"
#define FILE_KEY "131"
#define FILE_CONTENT "134"
#define FILE_EQUALITY_IDS "135"
#define FILE_REFERENCED "143"
#define FILE_VECTOR_OFFSET "144"
#define FILE_VECTOR_BYTES "145"
/* The column of a position delete that names the data file. */
#define DELETED_PATH_ID 2147483546

enum { FORMAT_MAX = 3, STATUS_DELETED = 2 };
enum { CONTENT_DATA, CONTENT_POSITIONS, CONTENT_EQUALITIES };

struct table_walk {
    struct snapshot *snapshot;
    json_t *metadata;
    char *base;        /* of relative paths, or NULL */
    json_t *manifests; /* records of the manifest list */
    /* Arrays of {"sequence", "delete"}, by "FILE path" or "PARTITION values" or "ALL". */
    json_t *deletes;
    const json_t *manifest; /* that is being read */
    json_t *manifest_metadata;
    uint64_t entry_count;
};

/* As text, which is empty if there is none. iceberg_read_metadata may have made it so. */
static struct short_text snapshot_id(const json_t *object, const char *key) {
    struct short_text id = {""};
    if (json_get_text(object, key) != NULL)
        snprintf(id.text, sizeof(id.text), "%s", json_get_text(object, key));
    else if (json_is_integer(json_object_get(object, key)))
        snprintf(id.text, sizeof(id.text), "%" PRId64, json_get_int(object, key, 0));
    return id;
}

static const json_t *find_snapshot(const json_t *metadata, const char *id) {
    const json_t *snapshots = json_object_get(metadata, "snapshots");
    for (size_t i = 0; *id != '\0' && i < json_array_size(snapshots); i++)
        if (strcmp(snapshot_id(json_array_get(snapshots, i), "snapshot-id").text, id) == 0)
            return json_array_get(snapshots, i);
    return NULL;
}

static const json_t *last_change_by(const json_t *metadata, int64_t time_ms) {
    const json_t *last = NULL, *change;
    size_t index;
    json_array_foreach (json_object_get(metadata, "snapshot-log"), index, change)
        last = json_get_int(change, "timestamp-ms", INT64_MAX) <= time_ms ? change : last;
    return last;
}

/* The newest snapshot and a branch have the table's schema, and any other has its own. */
static const json_t *choose_snapshot(const struct table_walk *walk, int64_t *schema,
                                     struct error *error) {
    const struct snapshot *wish = walk->snapshot;
    const json_t *metadata = walk->metadata;
    const json_t *chosen = wish->version ? find_snapshot(metadata, wish->version) : NULL;
    bool is_head = wish->version == NULL && !wish->has_time;
    if (is_head) {
        chosen = find_snapshot(metadata, snapshot_id(metadata, "current-snapshot-id").text);
    } else if (chosen == NULL) {
        const json_t *pointer =
            wish->has_time ? last_change_by(metadata, wish->time_ms)
                           : json_object_get(json_object_get(metadata, "refs"), wish->version);
        chosen = find_snapshot(metadata, snapshot_id(pointer, "snapshot-id").text);
        is_head =
            json_get_text(pointer, "type") && strcmp(json_get_text(pointer, "type"), "branch") == 0;
    }
    int64_t current = json_get_int(metadata, "current-schema-id", 0);
    *schema = wish->schema >= 0 ? wish->schema
              : is_head         ? current
                                : json_get_int(chosen, "schema-id", current);
    if (chosen == NULL && wish->version != NULL)
        error_set(error, ERROR_FAILED, "it has no snapshot, branch or tag %s; has that expired?",
                  wish->version);
    else if (chosen == NULL)
        error_set(error, ERROR_FAILED,
                  wish->has_time ? "--as-of: it has no snapshot as early as that"
                                 : "the table is empty: there are no rows");
    json_object_update_new(wish->pin, json_pack("{ss ss sI}", "format", "Iceberg", "version",
                                                snapshot_id(chosen, "snapshot-id").text, "schema",
                                                (json_int_t)*schema));
    return chosen;
}

/* Paths should be absolute. Others start where the table's own location does. The caller frees it.
 */
static char *find_base(const json_t *metadata, const char *folder) {
    const char *location = json_get_text(metadata, "location");
    if (folder == NULL || location == NULL || *location == '/' || strchr(location, ':') != NULL)
        return NULL;
    char *base = url_without_query(folder), *end = base + strlen(base);
    char *steps = xstrdup(location), *rest = steps;
    for (char *step; (step = strsep(&rest, "/")) != NULL;) {
        while (*step != '\0' && strcmp(step, ".") != 0 && end > base && end[-1] == '/')
            end--;
        while (*step != '\0' && strcmp(step, ".") != 0 && end > base && end[-1] != '/')
            end--;
    }
    char *whole =
        xasprintf("%.*s%s", (int)(end - base), base, end > base ? url_query(folder) : "./");
    free(steps);
    free(base);
    return whole;
}

static char *locate(const struct table_walk *walk, const char *path, struct error *error) {
    if (path != NULL)
        return snapshot_locate(walk->snapshot, walk->base, path, error);
    error_set(error, ERROR_FAILED, "it is malformed: an entry lacks its path");
    return NULL;
}

/* A manifest that is cut between two blocks is sound in itself, but its list may count its entries.
 */
static bool check_entry_count(const struct table_walk *walk, struct error *error) {
    static const char *const counts[] = {MANIFEST_ADDED, MANIFEST_EXISTING, MANIFEST_DELETED};
    uint64_t stated = 0;
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        stated += (uint32_t)json_get_int(walk->manifest, counts[i], 0);
    return walk->entry_count >= stated || fail(error, "it is cut short: entries are missing");
}

static bool read_avro(struct table_walk *walk, const char *given,
                      const struct avro_reading *reading, struct error *error) {
    char *path = locate(walk, given, error);
    struct buffer contents = {0};
    bool ok = path != NULL && store_get(path, UNPACKED_BYTES_MAX, &contents, error);
    walk->entry_count = 0;
    if (ok &&
        !(avro_read(buffer_bytes(&contents), reading, error) && check_entry_count(walk, error)))
        ok = fail_in(error, "%s", url_shown(path).text);
    buffer_free(&contents);
    free(path);
    return ok;
}

static bool is_set(const json_t *record, const char *key) {
    return json_object_get(record, key) != NULL && !json_is_null(json_object_get(record, key));
}

static bool take_manifest(void *context, const json_t *record, struct error *error) {
    json_array_append(((struct table_walk *)context)->manifests, (json_t *)record);
    return !is_set(record, MANIFEST_KEY) ||
           fail(error, "the table is encrypted, which Copse cannot read");
}

static bool list_manifests(struct table_walk *walk, const json_t *snapshot, struct error *error) {
    enum { PARTITION_SUMMARIES = 507 };
    const char *list = json_get_text(snapshot, "manifest-list");
    size_t index;
    json_t *path;
    if (is_set(snapshot, "key-id"))
        return fail(error, "the table is encrypted, which Copse cannot read");
    /* Format 1 may name them outright. */
    json_array_foreach (list ? NULL : json_object_get(snapshot, "manifests"), index, path)
        json_array_append_new(walk->manifests, json_pack("{sO}", MANIFEST_PATH, path));
    return list == NULL ||
           read_avro(walk, list,
                     &(struct avro_reading){(int[]){PARTITION_SUMMARIES, 0}, take_manifest, walk},
                     error);
}

static int64_t spec_id_of(const struct table_walk *walk) {
    const char *own = json_get_text(walk->manifest_metadata, "partition-spec-id");
    return json_get_int(walk->manifest, MANIFEST_SPEC, own ? strtoll(own, NULL, 10) : 0);
}

/* The caller frees it. */
static char *partition_scope(const struct table_walk *walk, const json_t *file) {
    struct buffer scope = {0};
    const char *key;
    const json_t *value;
    buffer_printf(&scope, "PARTITION %" PRId64, spec_id_of(walk));
    json_object_foreach (json_object_get(file, FILE_PARTITION), key, value) {
        buffer_printf(&scope, " ");
        json_write(&scope, value);
    }
    return buffer_text(&scope);
}

static bool is_unpartitioned(const json_t *spec) {
    for (size_t i = 0; i < json_array_size(spec); i++) {
        const char *transform = json_get_text(json_array_get(spec, i), "transform");
        if (transform == NULL || strcmp(transform, "void") != 0)
            return false;
    }
    return true;
}

static json_t *describe_equalities(const struct table_walk *walk, const json_t *file,
                                   const char *path, struct error *error) {
    json_t *keys = json_object_get(walk->snapshot->table, "keys"), *ids = json_array(), *id;
    size_t index;
    bool ok = json_array_size(json_object_get(file, FILE_EQUALITY_IDS)) > 0;
    json_array_foreach (json_object_get(file, FILE_EQUALITY_IDS), index, id) {
        json_t *key = json_sprintf("%lld", json_integer_value(id));
        if (json_object_get(keys, json_string_value(key)) == NULL)
            json_object_set_new(keys, json_string_value(key),
                                iceberg_find_field(walk->metadata, json_integer_value(id)));
        ok &= json_get_text(json_object_get(keys, json_string_value(key)), "format") != NULL;
        json_array_append_new(ids, key);
    }
    if (ok)
        return json_pack("{ss sI so}", "equality", path, "size",
                         (json_int_t)json_get_int(file, FILE_BYTES, 0), "ids", ids);
    json_decref(ids);
    error_set(
        error, ERROR_FAILED,
        "the equality deletes of %s are on a nested or unknown column, which Copse cannot apply",
        url_shown(path).text);
    return NULL;
}

/* The caller frees it. */
static char *delete_scope(const struct table_walk *walk, const json_t *file, const json_t *spec) {
    if (json_get_int(file, FILE_CONTENT, 0) == CONTENT_EQUALITIES)
        return is_unpartitioned(spec) ? xstrdup("ALL") : partition_scope(walk, file);
    const char *lowest = iceberg_bound(file, false, DELETED_PATH_ID),
               *highest = iceberg_bound(file, true, DELETED_PATH_ID);
    json_t *bounded =
        lowest && highest && strcmp(lowest, highest) == 0 ? text_from_hex(lowest) : NULL;
    const char *only = is_set(file, FILE_REFERENCED) ? json_get_text(file, FILE_REFERENCED)
                                                     : json_string_value(bounded);
    char *scope = only ? xasprintf("FILE %s", only) : partition_scope(walk, file);
    json_decref(bounded);
    return scope;
}

static bool add_delete(struct table_walk *walk, struct iceberg_file *file, int64_t sequence,
                       const char *path, struct error *error) {
    const json_t *record = file->record;
    json_t *delete;
    if (json_get_int(record, FILE_CONTENT, 0) == CONTENT_EQUALITIES)
        delete = describe_equalities(walk, record, path, error);
    else if (strcasecmp(json_get_text(record, FILE_FORMAT), "puffin") == 0)
        delete = json_pack("{ss sI sI sO*}", "vector", path, "offset",
                           (json_int_t)json_get_int(record, FILE_VECTOR_OFFSET, 0), "bytes",
                           (json_int_t)(uint32_t)json_get_int(record, FILE_VECTOR_BYTES, 0) -
                               VECTOR_FRAME_BYTES,
                           "count", json_object_get(record, FILE_ROWS));
    else
        delete = json_pack("{ss sI}", "positions", path, "size",
                           (json_int_t)json_get_int(record, FILE_BYTES, 0));
    if (delete == NULL)
        return false;
    char *scope = delete_scope(walk, record, file->spec);
    if (json_object_get(walk->deletes, scope) == NULL)
        json_object_set_new(walk->deletes, scope, json_array());
    json_array_append_new(json_object_get(walk->deletes, scope),
                          json_pack("{sI so}", "sequence", (json_int_t)sequence, "delete", delete));
    bool ok = json_object_get(delete, "vector") == NULL || text_starts_with(scope, "FILE") ||
              fail(error, "it is malformed: a deletion vector names no data file");
    free(scope);
    return ok;
}

/* A vector replaces the position deletes, and an equality delete spares its own commit's rows. */
static json_t *deletes_for(const struct table_walk *walk, const json_t *file, int64_t sequence) {
    const char *path = json_get_text(file, FILE_PATH);
    char *scopes[] = {xasprintf("FILE %s", path), partition_scope(walk, file), xstrdup("ALL")};
    json_t *deletes = json_array(), *positions = json_array(), *vector = NULL, *known;
    for (size_t i = 0, index; i < COUNT_OF(scopes); i++) {
        json_array_foreach (json_object_get(walk->deletes, scopes[i]), index, known) {
            json_t *delete = json_object_get(known, "delete");
            int64_t later = json_get_int(known, "sequence", 0);
            if (json_object_get(delete, "equality") != NULL && later > sequence)
                json_array_append(deletes, delete);
            if (json_object_get(delete, "vector") != NULL && later >= sequence)
                vector = delete;
            if (json_object_get(delete, "positions") != NULL && later >= sequence)
                json_array_append_new(positions,
                                      json_pack("{sO sO ss}", "positions",
                                                json_object_get(delete, "positions"), "size",
                                                json_object_get(delete, "size"), "of", path));
        }
        free(scopes[i]);
    }
    if (vector != NULL)
        json_array_append(deletes, vector);
    else
        json_array_extend(deletes, positions);
    json_decref(positions);
    return deletes;
}

static bool add_data(struct table_walk *walk, struct iceberg_file *file, int64_t sequence,
                     const char *path, struct error *error) {
    file->made = json_array();
    bool is_pruned = snapshot_prunes(walk->snapshot, iceberg_find_bounds, file);
    json_decref(file->made);
    return is_pruned ||
           snapshot_add_file(walk->snapshot, xstrdup(path),
                             json_get_int(file->record, FILE_BYTES, 0),
                             json_pack("{so so}", "constants", iceberg_constants(file), "deletes",
                                       deletes_for(walk, file->record, sequence)),
                             error);
}

static bool check_file(const struct table_walk *walk, const struct iceberg_file *file,
                       const char *path, struct error *error) {
    const char *format = json_get_text(file->record, FILE_FORMAT);
    int64_t content = json_get_int(file->record, FILE_CONTENT, CONTENT_DATA);
    bool lists_deletes = json_get_int(walk->manifest, MANIFEST_CONTENT, 0) != 0;
    if (format == NULL || file->spec == NULL || content < CONTENT_DATA ||
        content > CONTENT_EQUALITIES || lists_deletes != (content != CONTENT_DATA))
        return fail(error, "it is malformed: %s has no known format, content or partition spec",
                    url_shown(path).text);
    if (strcasecmp(format, "parquet") != 0 &&
        !(content == CONTENT_POSITIONS && strcasecmp(format, "puffin") == 0))
        return fail(error,
                    "%s is of the format %s, and Copse reads a table's files only as Parquet",
                    url_shown(path).text, format);
    return !is_set(file->record, FILE_KEY) ||
           fail(error, "%s is encrypted, which Copse cannot read", url_shown(path).text);
}

static bool take_entry(void *context, const json_t *entry, struct error *error) {
    struct table_walk *walk = context;
    struct iceberg_file file = {json_object_get(entry, ENTRY_FILE),
                                iceberg_find_spec(walk->metadata, spec_id_of(walk)),
                                json_object_get(walk->snapshot->table, "fields")};
    walk->entry_count++;
    if (json_get_int(entry, ENTRY_STATUS, 0) == STATUS_DELETED)
        return true;
    int64_t sequence =
        json_get_int(is_set(entry, ENTRY_SEQUENCE) ? entry : walk->manifest,
                     is_set(entry, ENTRY_SEQUENCE) ? ENTRY_SEQUENCE : MANIFEST_SEQUENCE, 0);
    char *path = locate(walk, json_get_text(file.record, FILE_PATH), error);
    bool ok = path != NULL && check_file(walk, &file, path, error) &&
              (json_get_int(file.record, FILE_CONTENT, CONTENT_DATA) == CONTENT_DATA
                   ? add_data
                   : add_delete)(walk, &file, sequence, path, error);
    free(path);
    return ok;
}

static bool read_manifests(struct table_walk *walk, bool of_deletes, struct error *error) {
    /* The two kinds of bound, and then sizes, counts and offsets. */
    static const int statistics[] = {125, 128, 108, 109, 110, 137, 132, 0};
    bool needs_bounds = of_deletes || snapshot_can_prune(walk->snapshot), ok = true;
    struct avro_reading reading = {statistics + (needs_bounds ? 2 : 0), take_entry, walk,
                                   walk->manifest_metadata};
    json_t *chosen = json_array(), *manifest;
    size_t index;
    json_array_foreach (walk->manifests, index, manifest) {
        if ((json_get_int(manifest, MANIFEST_CONTENT, 0) != 0) != of_deletes)
            continue;
        char *path = locate(walk, json_get_text(manifest, MANIFEST_PATH), error);
        if (path != NULL)
            store_announce(&(struct store_entry){path, "", .whole_only = true}, 0, STORE_TO_END);
        json_array_append(chosen, manifest);
        free(path);
    }
    json_array_foreach (chosen, index, walk->manifest) {
        json_object_clear(walk->manifest_metadata);
        ok = ok && read_avro(walk, json_get_text(walk->manifest, MANIFEST_PATH), &reading, error);
    }
    json_decref(chosen);
    return ok;
}

static bool walk_table(struct table_walk *walk, struct error *error) {
    int64_t format = json_get_int(walk->metadata, "format-version", 0), schema;
    if (format < 1 || format > FORMAT_MAX)
        return fail(error, "it has Iceberg's format version %" PRId64 ", and Copse knows 1 to %d",
                    format, FORMAT_MAX);
    const json_t *snapshot = choose_snapshot(walk, &schema, error);
    json_t *fields = snapshot ? iceberg_read_schema(walk->metadata, schema, error) : NULL;
    return fields != NULL && snapshot_set_columns(walk->snapshot, fields, error) &&
           list_manifests(walk, snapshot, error) && read_manifests(walk, true, error) &&
           read_manifests(walk, false, error);
}

bool iceberg_list(struct snapshot *snapshot, const struct store_listing *metadata,
                  struct error *error) {
    struct table_walk walk = {snapshot, .manifests = json_array(), .deletes = json_object(),
                              .manifest_metadata = json_object()};
    char *folder;
    walk.metadata = iceberg_read_metadata(snapshot->source, metadata, &folder, error);
    walk.base = find_base(walk.metadata, folder);
    bool ok = walk.metadata != NULL && walk_table(&walk, error);
    json_decref(walk.metadata);
    json_decref(walk.manifests);
    json_decref(walk.deletes);
    json_decref(walk.manifest_metadata);
    free(walk.base);
    free(folder);
    return ok;
}
