/* The files that a job reads, for its record: an array of the Input of api.d.ts. */
#pragma once

#include "common/json.h"
#include "executor/store/store.h"

/* Without their secrets. */
void input_list_add(json_t *inputs, const struct store_listing *listing);
/* Fails, naming the first file that differs, unless they are those of `record`, which is JSON. */
bool input_list_check(const json_t *inputs, struct bytes record, struct error *error);
/* A table is one input, which input_list_add leaves out. `snapshots` is as for table_or_files_list.
 */
void input_list_add_tables(json_t *inputs, json_t *snapshots);
/* Adds the snapshots of a record to them. */
void input_list_recall_tables(struct bytes record, json_t *snapshots);
