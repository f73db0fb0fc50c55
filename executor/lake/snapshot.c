#include "executor/lake/snapshot.h"

#include "common/url.h"
#include "executor/memory_budget.h"

/* What a file takes in the listing and the plan, and how often its path and notes are held. */
enum { FILE_BYTES = 1200, TEXT_COPIES = 3 };

static bool has_column(const void *fields, const char *name) {
    field_path path = table_find_column(fields, name);
    bool is_there = path.count > 0;
    array_free(&path);
    return is_there;
}

bool snapshot_set_columns(struct snapshot *snapshot, json_t *fields, struct error *error) {
    snapshot->table = json_pack("{so s{}}", "fields", fields, "keys");
    if (!filter_bind(&snapshot->filter, (struct column_lookup){has_column, fields}, error))
        return false;
    array_each (condition, &snapshot->filter.where.all)
        array_push(&snapshot->tested, table_find_column(fields, condition->column));
    return true;
}

bool snapshot_can_prune(const struct snapshot *snapshot) {
    array_each (column, &snapshot->tested)
        if (column->count > 0)
            return true;
    return false;
}

struct pruning {
    const struct snapshot *snapshot;
    void (*find_bounds)(void *context, const field_path *column, struct bounds *out);
    void *context;
};

static bool excludes(const void *context, const struct condition *condition) {
    const struct pruning *pruning = context;
    const struct filter *filter = &pruning->snapshot->filter;
    const field_path *column =
        &pruning->snapshot->tested.items[condition - filter->where.all.items];
    struct bounds bounds = {0};
    if (column->count == 0)
        return false;
    pruning->find_bounds(pruning->context, column, &bounds);
    const char *format = json_get_text(column->items[column->count - 1], "format");
    bounds.is_float32 = format != NULL && strcmp(format, "f") == 0;
    return filter_excludes_unread_range(filter, condition, bounds);
}

bool snapshot_prunes(struct snapshot *snapshot,
                     void (*find_bounds)(void *context, const field_path *column,
                                         struct bounds *out),
                     void *context) {
    bool is_pruned = conditions_exclude(&snapshot->filter.where, excludes,
                                        &(struct pruning){snapshot, find_bounds, context});
    snapshot->pruned_files += is_pruned;
    return is_pruned;
}

bool snapshot_add_file(struct snapshot *snapshot, char *path, int64_t size, json_t *notes,
                       struct error *error) {
    struct buffer text = {0};
    json_write(&text, notes);
    json_decref(notes);
    array_push(&snapshot->out->entries,
               (struct store_entry){path, xstrdup(""), (uint64_t)size,
                                    .table = json_incref(snapshot->table),
                                    .table_notes = xstrdup(buffer_text(&text))});
    snapshot->held_bytes += FILE_BYTES + TEXT_COPIES * (strlen(path) + text.size);
    buffer_free(&text);
    if (size <= 0)
        return fail(error, "it gives no size for %s", url_shown(path).text);
    return memory_check(snapshot->held_bytes, error, "planning the table's files so far");
}

/* Hadoop's name for a blob: abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/KEY. */
static char *azure_path(const char *url) {
    const char *container = strstr(url, "://") + 3;
    return xasprintf("az://%.*s%s", (int)strcspn(container, "@/"), container,
                     container + strcspn(container, "/"));
}

/* The account's name in such a URL, or nothing. */
static struct bytes azure_account(const char *url) {
    const char *container = strstr(url, "://") + 3, *end = container + strcspn(container, "@/?");
    return (struct bytes){(const uint8_t *)end + 1, *end == '@' ? strcspn(end + 1, "./?") : 0};
}

/* A table that is named with az:// has its files in the workers' own account. */
static char *respell(const char *path, const char *source) {
    if (text_starts_with(path, "file:")) {
        path += strlen(text_starts_with(path, "file://localhost/") ? "file://localhost" : "file:");
        return xstrdup(path + (text_starts_with(path, "///") ? 2 : 0));
    }
    if (text_starts_with(path, "s3n://") || text_starts_with(path, "s3a://"))
        return xasprintf("s3%s", path + strlen("s3a"));
    bool is_in_own_account = url_is_azure(source) && azure_account(source).size == 0;
    return url_is_azure(path) && is_in_own_account ? azure_path(path) : xstrdup(path);
}

/* A signature in the table's URL is for its files too, and must reach no other account. */
static const char *signature_for(const char *path, const char *source) {
    bool is_alike = url_is_azure(path) && url_is_azure(source) &&
                    bytes_equal(azure_account(path), azure_account(source));
    return is_alike ? url_query(source) : "";
}

char *snapshot_locate(const struct snapshot *snapshot, const char *folder, const char *path,
                      struct error *error) {
    char *own = respell(path, snapshot->source), *located = NULL;
    const char *source = snapshot->source;
    bool is_relative = *own != '/' && !path_is_url(own);
    if (is_relative && folder != NULL)
        located = store_join(folder, own);
    else if (!path_is_url(own) && path_is_url(source) && !text_starts_with(source, "iceberg+"))
        error_set(error, ERROR_FAILED, "a table behind a URL cannot name the local file %s", own);
    else
        located = xasprintf("%s%s", own, signature_for(own, source));
    free(own);
    return located;
}

void snapshot_free(struct snapshot *snapshot) {
    array_each (column, &snapshot->tested)
        array_free(column);
    array_free(&snapshot->tested);
    filter_free(&snapshot->filter);
    json_decref(snapshot->table);
}
