/* The parts of reading a Delta Lake log. */
#pragma once

#include "executor/lake/snapshot.h"

/* delta_log.c */

/* The files whose actions make up one version. They borrow from the log's listing. */
struct delta_files {
    int64_t version;
    ARRAY(const struct store_entry *) commits;    /* the newest first */
    ARRAY(const struct store_entry *) checkpoint; /* its parts, if there is one */
};

/* Free `out` either way. */
bool delta_choose_files(const struct snapshot *snapshot, const struct store_listing *log,
                        struct delta_files *out, struct error *error);
void delta_files_free(struct delta_files *files);

/* delta_actions.c */

struct action_reading {
    /* What is wanted, as "add" or "add.path", and then NULL. Other actions may come too. */
    const char *const *members;
    /* Gets an object such as {"add": {...}}. */
    bool (*visit)(void *context, const json_t *action, struct error *error);
    void *context;
};

/* Of a commit or a checkpoint, in JSON or Parquet. Errors name the file. */
bool delta_read_actions(const struct store_entry *entry, const struct action_reading *reading,
                        struct error *error);

/* delta_schema.c */

/* The fields of columns.h. Fails if the protocol needs a feature that Copse does not know. */
json_t *delta_read_schema(const json_t *protocol, const json_t *metadata, struct error *error);
