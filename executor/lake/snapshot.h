/* Listing one snapshot of a table: what both formats share. */
#pragma once

#include "executor/lake/columns.h"
#include "executor/store/store.h"
#include "executor/table/filter.h"

struct snapshot {
    const char *source; /* as the user named it */
    /* Which one is wanted. With neither, it is the newest. */
    const char *version;
    bool has_time;
    int64_t time_ms;
    int64_t schema; /* the id of an Iceberg schema that was pinned, or -1 */

    json_t *pin;   /* gets "format", "version", "schema" and "warning" */
    json_t *table; /* see columns.h */
    struct filter filter;
    ARRAY(field_path) tested; /* by condition of --where */
    struct store_listing *out;
    uint64_t pruned_files, held_bytes;
};

/* Takes `fields`. It comes before any file is added. */
bool snapshot_set_columns(struct snapshot *snapshot, json_t *fields, struct error *error);
/* Whether any column that --where tests was found. */
bool snapshot_can_prune(const struct snapshot *snapshot);
/* Whether --where needs none of a file. `find_bounds` is asked about each column that it tests, and
 * may leave `out` zeroed. */
bool snapshot_prunes(struct snapshot *snapshot,
                     void (*find_bounds)(void *context, const field_path *column,
                                         struct bounds *out),
                     void *context);
/* Takes `path` and `notes`. */
bool snapshot_add_file(struct snapshot *snapshot, char *path, int64_t size, json_t *notes,
                       struct error *error);
/* The store's path for one that the metadata has, if it is absolute or `folder` is NULL, and else
 * for it within that folder. NULL after a failure. The caller frees it. */
char *snapshot_locate(const struct snapshot *snapshot, const char *folder, const char *path,
                      struct error *error);
/* Frees what it has made itself. */
void snapshot_free(struct snapshot *snapshot);

/* The name of an entry within the folder that was listed, without any query. The caller frees it.
 */

/* `log` is the listing of the folder _delta_log. */
bool delta_list(struct snapshot *snapshot, const struct store_listing *log, struct error *error);
/* `metadata` is the listing of the folder of that name, or NULL if the source is a file or names a
 * catalog. */
bool iceberg_list(struct snapshot *snapshot, const struct store_listing *metadata,
                  struct error *error);
