/* Checks and converts the batches of one set, and writes them to a spool. */
#pragma once

#include "executor/table/reader.h"
#include "executor/table/roles.h"
#include "executor/table/summary.h"

struct loader;

/* With no `spool_path`, it only summarises. A `tolerant` loader notes a feature's problem in the
 * summary instead of failing: it may be a column that nobody needs. Borrows `roles`. */
struct loader *loader_new(const struct roles *roles, const char *spool_path, bool tolerant);
/* Takes the rows in `picks`, which replace the batch's own. */
bool loader_add(struct loader *loader, const struct batch *batch, struct picks picks,
                struct error *error);
/* For rows that the reader left out. */
void loader_count_dropped(struct loader *loader, uint64_t rows);
uint64_t loader_spooled_bytes(const struct loader *loader);
const struct summary *loader_summary(const struct loader *loader);
/* Accepts NULL. The spool stays. */
void loader_free(struct loader *loader);
