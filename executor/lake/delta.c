/* Replaying a Delta log from its newest action back, so that only live files are ever held. */
#include "executor/lake/delta.h"

#include "executor/lake/deletion_vector.h"

#include <curl/curl.h>
#include <inttypes.h>

struct replay {
    struct snapshot *snapshot;
    struct delta_files files;
    json_t *protocol, *metadata;
    struct store_listing sidecars;
    /* The paths of live files, and after a line end their vectors for those that are removed. */
    struct dictionary settled;
    /* Those that the commit being read removes. It may add them again, in any order. */
    struct dictionary removed;
};

/* The log has URIs. */
static char *locate(const struct replay *replay, const char *folder, const char *uri,
                    struct error *error) {
    if (uri == NULL || *uri == '\0') {
        error_set(error, ERROR_FAILED, "an action lacks its path");
        return NULL;
    }
    char *decoded = curl_easy_unescape(NULL, uri, 0, NULL), *path = NULL;
    if (utf8_is_valid(bytes_of_text(decoded)))
        path = snapshot_locate(replay->snapshot, folder, decoded, error);
    else
        error_set(error, ERROR_FAILED, "the path %s is not UTF-8", uri);
    curl_free(decoded);
    return path;
}

static bool add_sidecar(struct replay *replay, const json_t *sidecar, struct error *error) {
    char *folder = store_join(replay->snapshot->source, "_delta_log/_sidecars");
    char *path = locate(replay, folder, json_get_text(sidecar, "path"), error);
    if (path != NULL)
        array_push(&replay->sidecars.entries,
                   (struct store_entry){path, xstrdup(""), .whole_only = true});
    free(folder);
    return path != NULL;
}

static bool take_header(void *context, const json_t *action, struct error *error) {
    struct replay *replay = context;
    (void)error;
    if (replay->protocol == NULL && json_is_object(json_object_get(action, "protocol")))
        replay->protocol = json_incref(json_object_get(action, "protocol"));
    if (replay->metadata == NULL && json_is_object(json_object_get(action, "metaData")))
        replay->metadata = json_incref(json_object_get(action, "metaData"));
    return true;
}

/* The columns have to be known before any file can be pruned. */
static bool read_columns(struct replay *replay, struct error *error) {
    struct action_reading reading = {(const char *[]){"protocol", "metaData", NULL}, take_header,
                                     replay};
    const struct delta_files *files = &replay->files;
    size_t commits = files->commits.count, count = commits + files->checkpoint.count;
    for (size_t i = 0; i < count; i++)
        store_announce(i < commits ? files->commits.items[i] : files->checkpoint.items[i - commits],
                       0, STORE_TO_END);
    for (size_t i = 0; i < count && (replay->protocol == NULL || replay->metadata == NULL); i++)
        if (!delta_read_actions(i < commits ? files->commits.items[i]
                                            : files->checkpoint.items[i - commits],
                                &reading, error))
            return false;
    json_t *fields = delta_read_schema(replay->protocol, replay->metadata, error);
    return fields != NULL && snapshot_set_columns(replay->snapshot, fields, error);
}

struct added_file {
    const json_t *add;
    json_t *constants;
    json_t *statistics; /* parsed when they are first needed */
    struct buffer highest_text;
};

static const json_t *statistic(const json_t *statistics, const char *name,
                               const field_path *column) {
    const json_t *value = json_object_get(statistics, name);
    array_each (field, column)
        value = json_object_get(
            value, json_string_value(json_array_get(json_object_get(*field, "stored"), 0)));
    return value;
}

static void find_bounds(void *context, const field_path *column, struct bounds *out) {
    enum { MILLISECOND = 1000 };
    struct added_file *file = context;
    const json_t *field = column->items[column->count - 1];
    if (json_get_bool(field, "is_partition")) {
        const json_t *value = json_object_get(file->constants, json_get_text(field, "key"));
        out->low = out->high = field_value(field, value);
        out->are_all_missing = value == NULL;
        return;
    }
    if (file->statistics == NULL && json_get_text(file->add, "stats") != NULL)
        file->statistics = json_loads(json_get_text(file->add, "stats"), JSON_ALLOW_NUL, NULL);
    out->low = field_value(field, statistic(file->statistics, "minValues", column));
    out->high = field_value(field, statistic(file->statistics, "maxValues", column));
    /* Statistics cut text short, and round timestamps down to milliseconds. */
    if (out->high.kind == KIND_TEXT) {
        file->highest_text.size = 0;
        buffer_append(&file->highest_text, out->high.text.data, out->high.text.size);
        buffer_append(&file->highest_text, "\xff", 1);
        out->high.text = buffer_bytes(&file->highest_text);
    } else if (out->high.kind == KIND_TIME && json_get_text(field, "format")[1] == 's') {
        out->high.whole += MILLISECOND;
    }
}

/* Empty text is null too. Some writers spell the names in another letter case. */
static json_t *constants_of(const struct replay *replay, const json_t *add) {
    json_t *constants = json_object(), *values = json_object_get(add, "partitionValues"), *field,
           *value;
    const char *name;
    size_t index;
    json_array_foreach (
        json_object_size(values) ? json_object_get(replay->snapshot->table, "fields") : NULL, index,
        field) {
        const char *key = json_get_text(field, "key");
        json_object_foreach (key != NULL ? values : NULL, name, value)
            if (strcasecmp(name, key) == 0 && json_string_length(value) > 0)
                json_object_set(constants, key, value);
    }
    return constants;
}

/* As deletions.h has it. */
static json_t *describe_vector(const struct replay *replay, const json_t *vector,
                               struct error *error) {
    const char *storage = json_get_text(vector, "storageType"),
               *text = json_get_text(vector, "pathOrInlineDv");
    json_t *described = json_pack("{sO* sO* sO*}", "offset", json_object_get(vector, "offset"),
                                  "bytes", json_object_get(vector, "sizeInBytes"), "count",
                                  json_object_get(vector, "cardinality"));
    char *name = NULL, *path = NULL;
    storage = storage != NULL && text != NULL ? storage : "";
    if (strcmp(storage, "i") == 0) {
        json_object_set_new(described, "inline", json_string(text));
        return described;
    }
    if (strcmp(storage, "p") == 0)
        path = locate(replay, replay->snapshot->source, text, error);
    else if (strcmp(storage, "u") == 0 && (name = deletion_vector_file_name(text)) != NULL)
        path = store_join(replay->snapshot->source, name);
    else
        error_set(error, ERROR_FAILED,
                  "a deletion vector is malformed, or has the unknown storage type \"%s\"",
                  storage);
    json_object_set_new(described, "vector", json_string(path));
    if (path == NULL)
        json_decref(described);
    free(name);
    free(path);
    return path != NULL ? described : NULL;
}

/* The writer's zone is not recorded. */
static void warn_of_local_times(const struct replay *replay, json_t *constants) {
    const json_t *field;
    size_t index;
    json_array_foreach (
        json_object_size(constants) ? json_object_get(replay->snapshot->table, "fields") : NULL,
        index, field) {
        const char *value = json_get_bool(field, "is_partition")
                                ? json_get_text(constants, json_get_text(field, "key"))
                                : NULL;
        const char *format = value != NULL ? json_get_text(field, "format") : NULL;
        if (format != NULL && strcmp(format, "tsu:UTC") == 0 && !text_ends_with(value, "Z"))
            json_object_set_new(replay->snapshot->pin, "warning",
                                json_sprintf("the log does not say in which time zone column "
                                             "\"%s\" is, so it is taken as UTC",
                                             json_get_text(field, "name")));
    }
}

static bool add_file(struct replay *replay, const json_t *add, const char *path,
                     struct error *error) {
    const json_t *vector = json_object_get(add, "deletionVector");
    struct added_file file = {add, constants_of(replay, add)};
    warn_of_local_times(replay, file.constants);
    bool is_pruned = snapshot_prunes(replay->snapshot, find_bounds, &file);
    json_t *described =
        !is_pruned && json_is_object(vector) ? describe_vector(replay, vector, error) : NULL;
    bool ok =
        is_pruned ||
        ((described != NULL || !json_is_object(vector)) &&
         snapshot_add_file(replay->snapshot, xstrdup(path), json_get_int(add, "size", 0),
                           json_pack("{sO* so*}", "constants",
                                     json_object_size(file.constants) ? file.constants : NULL,
                                     "deletes", described ? json_pack("[o]", described) : NULL),
                           error));
    json_decref(file.constants);
    json_decref(file.statistics);
    buffer_free(&file.highest_text);
    return ok;
}

static bool take_file(struct replay *replay, const json_t *file, bool is_added,
                      struct error *error) {
    const json_t *vector = json_object_get(file, "deletionVector");
    const char *place = json_get_text(vector, "pathOrInlineDv");
    char *path = locate(replay, replay->snapshot->source, json_get_text(file, "path"), error);
    if (path == NULL)
        return false;
    char *with_vector =
        xasprintf("%s\n%s@%" PRId64, path, place ? place : "", json_get_int(vector, "offset", 0));
    bool ok = true;
    if (!is_added) {
        dictionary_add(&replay->removed, bytes_of_text(with_vector));
    } else if (!dictionary_has(&replay->settled, path) &&
               !dictionary_has(&replay->settled, with_vector)) {
        dictionary_add(&replay->settled, bytes_of_text(path));
        ok = add_file(replay, file, path, error);
    }
    free(with_vector);
    free(path);
    return ok;
}

static bool take_action(void *context, const json_t *action, struct error *error) {
    const json_t *add = json_object_get(action, "add"),
                 *removed = json_object_get(action, "remove"),
                 *sidecar = json_object_get(action, "sidecar");
    return (!json_is_object(add) || take_file(context, add, true, error)) &&
           (!json_is_object(removed) || take_file(context, removed, false, error)) &&
           (!json_is_object(sidecar) || add_sidecar(context, sidecar, error));
}

static bool read_files(struct replay *replay, struct error *error) {
    /* Every line of a commit is wanted, so that damage anywhere in it shows. */
    struct action_reading reading = {(const char *[]){"", NULL}, take_action, replay};
    array_each (commit, &replay->files.commits) {
        if (!delta_read_actions(*commit, &reading, error))
            return false;
        for (size_t code = 0; code < dictionary_count(&replay->removed); code++)
            dictionary_add(&replay->settled, dictionary_name(&replay->removed, code));
        dictionary_free(&replay->removed);
    }
    const char *statistics = snapshot_can_prune(replay->snapshot) ? "add.stats" : NULL;
    reading.members =
        (const char *[]){"sidecar.path",       "add.path", "add.size", "add.partitionValues",
                         "add.deletionVector", statistics, NULL};
    array_each (part, &replay->files.checkpoint)
        if (!delta_read_actions(*part, &reading, error))
            return false;
    struct store_listing sidecars = replay->sidecars;
    replay->sidecars = (struct store_listing){0};
    bool ok = true;
    array_each (sidecar, &sidecars.entries)
        store_announce(sidecar, 0, STORE_TO_END);
    array_each (sidecar, &sidecars.entries)
        ok = ok && delta_read_actions(sidecar, &reading, error);
    store_listing_free(&sidecars);
    return ok;
}

bool delta_list(struct snapshot *snapshot, const struct store_listing *log, struct error *error) {
    struct replay replay = {snapshot};
    bool ok = delta_choose_files(snapshot, log, &replay.files, error) &&
              read_columns(&replay, error) && read_files(&replay, error);
    json_object_update_new(snapshot->pin,
                           json_pack("{ss so}", "format", "Delta", "version",
                                     json_sprintf("%" PRId64, replay.files.version)));
    delta_files_free(&replay.files);
    json_decref(replay.protocol);
    json_decref(replay.metadata);
    store_listing_free(&replay.sidecars);
    dictionary_free(&replay.settled);
    dictionary_free(&replay.removed);
    return ok;
}
