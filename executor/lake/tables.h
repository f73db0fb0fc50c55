/* Delta Lake and Iceberg tables as sources. */
#pragma once

#include "executor/store/store.h"

/* Lists a source of the spec. If it is a table, those are the live files that --where may need, and
 * otherwise this is store_list.
 *
 * `snapshots` is an object with a member for each table, under its name without secrets: "format",
 * "version" as text, for Iceberg "schema", the "bytes" that were listed, and perhaps a "warning". A
 * table that it has is read at that snapshot, and any other is added. */
bool table_or_files_list(const json_t *spec, const char *source, json_t *snapshots,
                         struct store_listing *out, struct error *error);
/* Refuses --table-version and --as-of if, all sources being listed, they were for no table. */
bool snapshots_check_flags(const json_t *spec, const json_t *snapshots, struct error *error);
/* Such as "Delta version 12". */
json_t *snapshot_describe(const json_t *snapshot);
