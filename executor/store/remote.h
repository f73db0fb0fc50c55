/* The backend for URLs. */
#pragma once

#include "executor/store/backend.h"
#include "executor/store/request.h"

/* What the plan takes an object's size to be when a manifest does not give it. */
#define GUESSED_SIZE (16 << 20)

/* An entry's version is the object's ETag, and for Google a space and its generation. */
char *version_of(const char *etag, const char *generation);

bool remote_list(const char *source, struct store_listing *out, struct error *error);
/* False also if the credentials may neither read nor list it. */
bool remote_exists(const char *path);
/* Fails with the message for a listing that found nothing. */
bool remote_explain_empty(const char *source, struct error *error);

void remote_announce(const struct store_entry *entry, uint64_t offset, uint64_t size);
bool remote_open(const struct store_entry *entry, struct store_file **out, struct error *error);
bool remote_read(struct store_file *file, uint64_t offset, size_t size, void *out,
                 struct error *error);
void remote_keep(struct store_file *file);
void remote_close(struct store_file *file);
/* Drops what this thread announced and did not open, and waits for its downloads to end. */
void remote_finish_thread(void);

bool remote_writer_open(const char *path, struct store_writer **out, struct error *error);
bool remote_write(struct store_writer *writer, const void *data, size_t size, struct error *error);
bool remote_commit(struct store_writer *writer, struct error *error);
void remote_writer_close(struct store_writer *writer);
/* Tries an upload that leaves nothing behind. Fails only for what would stop any write. */
bool remote_check_upload(const char *path, struct error *error);
/* Writes one byte. `*is_denied` says that it failed for what would stop any write. */
bool remote_try_put(const char *path, bool *is_denied, struct error *error);
bool remote_remove(const char *path, struct error *error);
