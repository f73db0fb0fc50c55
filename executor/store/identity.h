/* Telling when two names stand for one file or object. */
#pragma once

#include "executor/store/store.h"

/* Appends bytes that are equal for all listed names of one file. */
void store_entry_identify(const struct store_entry *entry, struct buffer *out);

/* A path that is to be written, made ready to be compared with many entries. */
struct store_target {
    const char *path;    /* borrowed */
    char *object;        /* for a URL */
    struct file_id file; /* for a local file that exists */
};
struct store_target store_target_of(const char *path);
/* Whether writing the target would replace the entry. */
bool store_target_is(const struct store_target *target, const struct store_entry *entry);
void store_target_free(struct store_target *target);
