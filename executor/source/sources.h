/* Listing what a job reads, so that each file counts once and none is replaced by what it writes.
 */
#pragma once

#include "executor/store/store.h"

/* Lists `paths`, one or an array, as far as --where lets rows through. Fails, as ERROR_USAGE, if an
 * output of `spec` would replace a file. `repeats` counts the names that were left out for leading
 * to the same file as another. `snapshots` is as for table_or_files_list. */
bool sources_list(const json_t *spec, const json_t *paths, json_t *snapshots,
                  struct store_listing *out, size_t *repeats, struct error *error);
/* Fails in the same way if --out would replace a model at a URL. */
bool sources_check_models(const json_t *spec, struct error *error);
