#include "executor/source/input_list.h"

#include "common/text.h"
#include "common/url.h"
#include "executor/lake/tables.h"

#include <inttypes.h>

/* A local file has no version but its time of change. As a number, that would lose digits in
 * programs that keep JSON's numbers as doubles. */
static json_t *describe_version(const struct store_entry *entry) {
    if (*entry->version != '\0')
        return json_readable(bytes_of_text(entry->version));
    uint64_t ns = entry->file.modified_ns;
    return ns ? json_sprintf("modified %" PRIu64 ".%09" PRIu64, ns / 1000000000, ns % 1000000000)
              : NULL;
}

void input_list_add(json_t *inputs, const struct store_listing *listing) {
    array_each (entry, &listing->entries)
        if (entry->table == NULL)
            json_array_append_new(
                inputs,
                json_pack("{so sI so*}", "path",
                          json_readable(bytes_of_text(url_shown(entry->path).text)), "bytes",
                          (json_int_t)entry->size, "version", describe_version(entry)));
}

void input_list_add_tables(json_t *inputs, json_t *snapshots) {
    const char *name;
    json_t *snapshot;
    json_object_foreach (snapshots, name, snapshot)
        json_array_append_new(inputs, json_pack("{ss sO so sO}", "path", name, "bytes",
                                                json_object_get(snapshot, "bytes"), "version",
                                                snapshot_describe(snapshot), "snapshot", snapshot));
}

void input_list_recall_tables(struct bytes record, json_t *snapshots) {
    json_t *parsed = json_from_bytes(record, &(struct error){0}), *input;
    size_t index;
    json_array_foreach (json_object_get(parsed, "inputs"), index, input)
        if (json_get_text(json_object_get(input, "snapshot"), "version") != NULL)
            json_object_set(snapshots, json_get_text(input, "path"),
                            json_object_get(input, "snapshot"));
    json_decref(parsed);
}

/* Web addresses that differ only in their queries share a path, so each has an array. */
static json_t *group_by_path(const json_t *inputs) {
    json_t *groups = json_object(), *input;
    size_t i;
    json_array_foreach (inputs, i, input) {
        const char *path = json_get_text(input, "path");
        if (path != NULL && json_object_get(groups, path) == NULL)
            json_object_set_new(groups, path, json_array());
        json_array_append(json_object_get(groups, path), input);
    }
    return groups;
}

static bool refuse_change(const char *path, const json_t *before, const json_t *now,
                          struct error *error) {
    int64_t had = json_get_int(json_array_get(before, 0), "bytes", 0),
            has = json_get_int(json_array_get(now, 0), "bytes", 0);
    if (now == NULL)
        return fail_usage(error, "%s has gone", path);
    if (had != has)
        return fail_usage(error, "%s has changed: it had %s bytes, and has %s", path,
                          format_count(had).text, format_count(has).text);
    return fail_usage(error, "%s has changed: it has been written again, at the same size", path);
}

bool input_list_check(const json_t *inputs, struct bytes record, struct error *error) {
    json_t *parsed = json_from_bytes(record, error), *now = group_by_path(inputs), *states;
    json_t *before = group_by_path(json_object_get(parsed, "inputs"));
    const char *path;
    bool ok = parsed != NULL;
    json_object_foreach (before, path, states)
        if (ok && !json_equal(states, json_object_get(now, path)))
            ok = refuse_change(path, states, json_object_get(now, path), error);
    json_object_foreach (now, path, states)
        if (ok && json_object_get(before, path) == NULL)
            ok = fail_usage(error, "%s has been added", path);
    if (!ok)
        error_prefix(error, "--from-record: the data is not that of job %" PRId64,
                     json_get_int(parsed, "job", 0));
    json_decref(parsed);
    json_decref(before);
    json_decref(now);
    return ok;
}
