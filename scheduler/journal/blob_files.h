/* The files in the state folder's blobs/. These calls block. */
#pragma once

#include "common/json.h"
#include "proto/blobs.h"

/* The caller frees it. */
char *blob_file_path(const char *folder, uint64_t id);
/* 0 if `name` is not a blob's. */
uint64_t blob_file_id(const char *name);
/* Removes what a save that was cut short has left. */
void blob_files_remove_draft(const char *folder);

/* Whole or not at all, at its `saved_path`. It never takes the room that the database needs. */
bool blob_file_save(const char *folder, const struct blob *blob, struct error *error);

struct blob_sum {
    uint64_t size;
    uint32_t crc;
};
json_t *blob_sum_to_json(const struct blob *blob);
/* Reads the file, and fails unless it has the sum in `expected`. Format 1 has none, and then only
 * a model that stops short is noticed. */
bool blob_file_check(const char *path, const json_t *expected, struct blob_sum *out,
                     struct error *error);
/* Takes the sum on trust if the file has the size in `expected`. */
bool blob_file_has_size(const char *path, const json_t *expected, struct blob_sum *out);
