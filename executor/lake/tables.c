#include "executor/lake/tables.h"

#include "common/url.h"
#include "executor/lake/iceberg.h"
#include "executor/table/text/token.h"

#include <sys/stat.h>

enum table_form { FORM_NONE, FORM_DELTA, FORM_ICEBERG_FOLDER, FORM_ICEBERG_NAMED };

struct found_table {
    enum table_form form;
    struct store_listing metadata;
};

static bool list_below(const char *source, const char *name, struct store_listing *out) {
    char *folder = store_join(source, name);
    bool ok = store_list_output(folder, out, &(struct error){0});
    free(folder);
    return ok;
}

static bool has_iceberg_metadata(const struct store_listing *listing) {
    bool has = false;
    for (size_t i = 0; !has && i < listing->entries.count; i++) {
        char *name = store_entry_name(&listing->entries.items[i]);
        has = strchr(name, '/') == NULL && iceberg_is_metadata_file(name);
        free(name);
    }
    return has;
}

/* Lists only the folders of metadata. What stops that will stop the source's own listing too, which
 * has the better message. */
static struct found_table look_for_table(const char *source) {
    struct found_table found = {0};
    bool ok = list_below(source, "_delta_log/", &found.metadata);
    if (ok && found.metadata.entries.count > 0)
        found.form = FORM_DELTA;
    else if (ok && list_below(source, "metadata/", &found.metadata) &&
             has_iceberg_metadata(&found.metadata))
        found.form = FORM_ICEBERG_FOLDER;
    return found;
}

static bool is_local_folder(const char *source) {
    struct stat status;
    return !path_is_url(source) && stat(source, &status) == 0 && S_ISDIR(status.st_mode);
}

static char *name_of(const char *source) {
    char *name = xstrdup(url_shown(source).text);
    for (size_t size = strlen(name); size > 1 && name[size - 1] == '/';)
        name[--size] = '\0';
    return name;
}

static bool read_wish(const json_t *spec, const json_t *pinned, struct snapshot *snapshot,
                      struct error *error) {
    const char *time = json_get_text(spec, "as-of");
    bool is_data = json_has_text(json_object_get(spec, "data"), snapshot->source);
    snapshot->schema = json_get_int(pinned, "schema", -1);
    snapshot->version = pinned != NULL ? json_get_text(pinned, "version")
                        : is_data      ? json_get_text(spec, "table-version")
                                       : NULL;
    if (snapshot->version != NULL || time == NULL)
        return true;
    struct value moment =
        value_of_text(bytes_of_text(time), convention_named(json_get_text(spec, "date-order")));
    snapshot->has_time = true;
    snapshot->time_ms = (int64_t)(moment.whole / 1000);
    return moment.kind == KIND_TIME ||
           fail_usage(error, "--as-of %s: write a time such as 2026-01-31T18:00Z", time);
}

/* Their order must not depend on whether the log has been compacted. */
static bool order_files(const struct snapshot *snapshot, size_t first, struct error *error) {
    struct store_entry *files = snapshot->out->entries.items;
    size_t end = snapshot->out->entries.count;
    uint64_t bytes = 0;
    if (end == first && snapshot->pruned_files > 0)
        return fail(error, "--where \"%s\" leaves none of its %s file%s",
                    json_get_text(snapshot->filter.spec, "where"),
                    format_count(snapshot->pruned_files).text, plural(snapshot->pruned_files));
    if (end == first)
        return fail(error, "the table is empty: there are no rows");
    store_listing_sort(snapshot->out, first);
    for (size_t i = first; i < end; i++) {
        if (i > first && strcmp(files[i - 1].path, files[i].path) == 0)
            return fail(error, "its metadata lists %s twice", url_shown(files[i].path).text);
        bytes += files[i].size;
    }
    json_object_set_new(snapshot->pin, "bytes", json_integer((json_int_t)bytes));
    return true;
}

static bool list_table(const json_t *spec, const char *source, const struct found_table *found,
                       json_t *snapshots, struct store_listing *out, struct error *error) {
    char *name = name_of(source);
    size_t first = out->entries.count;
    struct snapshot snapshot = {source, .pin = json_object(), .out = out};
    const struct store_listing *metadata =
        found->form == FORM_ICEBERG_NAMED ? NULL : &found->metadata;
    bool ok = filter_init(&snapshot.filter, spec, error) &&
              read_wish(spec, json_object_get(snapshots, name), &snapshot, error) &&
              (found->form == FORM_DELTA ? delta_list(&snapshot, metadata, error)
                                         : iceberg_list(&snapshot, metadata, error)) &&
              order_files(&snapshot, first, error);
    if (ok)
        json_object_set(snapshots, name, snapshot.pin);
    else if (strstr(error->message, name) == NULL)
        error_prefix(error, "%s", name);
    json_decref(snapshot.pin);
    snapshot_free(&snapshot);
    free(name);
    return ok;
}

bool table_or_files_list(const json_t *spec, const char *source, json_t *snapshots,
                         struct store_listing *out, struct error *error) {
    struct found_table found = {0};
    /* In a bucket, looking first would cost every plain folder two more requests. */
    bool looks_first = is_local_folder(source);
    if (iceberg_is_catalog(source) || iceberg_is_metadata_file(source))
        found.form = FORM_ICEBERG_NAMED;
    else if (looks_first)
        found = look_for_table(source);
    size_t first = out->entries.count;
    bool ok = found.form == FORM_NONE && store_list(source, out, error);
    /* The listing stops at a table's metadata. */
    if (!ok && found.form == FORM_NONE && !looks_first && !url_is_http(source) &&
        error->code == ERROR_FAILED)
        found = look_for_table(source);
    if (found.form != FORM_NONE) {
        store_listing_cut(out, first);
        ok = list_table(spec, source, &found, snapshots, out, error);
    }
    store_listing_free(&found.metadata);
    return ok;
}

bool snapshots_check_flags(const json_t *spec, const json_t *snapshots, struct error *error) {
    const char *first = json_string_value(json_array_get(json_object_get(spec, "data"), 0));
    char *name = name_of(first ? first : "");
    bool is_table = json_object_get(snapshots, name) != NULL;
    free(name);
    if (json_object_get(spec, "table-version") != NULL && !is_table)
        return fail_usage(error, "--table-version: DATA is no Delta or Iceberg table");
    return json_object_get(spec, "as-of") == NULL || json_object_size(snapshots) > 0 ||
           fail_usage(error, "--as-of: the job reads no Delta or Iceberg table");
}

json_t *snapshot_describe(const json_t *snapshot) {
    const char *version = json_get_text(snapshot, "version");
    return json_object_get(snapshot, "schema") == NULL
               ? json_sprintf("Delta version %s", version)
               : json_sprintf("Iceberg snapshot %s, schema %lld", version,
                              (long long)json_get_int(snapshot, "schema", 0));
}
