/* Users' data, on the workers' disk or behind a URL (s3://, gs://, az://, http://, https://).
 *
 * These calls block, so they belong in executors. Errors name the path already, with its secrets
 * hidden; to name a path yourself, use url_shown from common/url.h.
 *
 * Several threads may call at once. Each has its own announcements and its own open files; they
 * share credentials, kept files, connections and the counts of requests. */
#pragma once

#include "common/array.h"
#include "common/files.h"
#include "common/json.h"

/* Where downloads go: a folder that is removed with the job. The executor sets it. */
void store_set_scratch(const char *folder);
/* Ends this thread's downloads. Every thread but the main one that has announced or opened
 * anything calls it before it ends, with its files closed. */
void store_finish_thread(void);
/* Ends the downloads that are left, and gives the requests made since the last call in the form of
 * common/storage_usage.h, or NULL if there were none. The executor calls it after each task, when
 * the task's other threads have ended. */
json_t *store_finish_task(void);

/* Listing */

struct store_entry {
    char *path;    /* UTF-8; may hold a secret */
    char *version; /* opaque, may be empty; reads are pinned to it */
    uint64_t size;
    size_t root_size; /* path + root_size is the part that the listing found, not the user typed */
    /* Do not share it among workers: `size` is a guess, or the server gives no ranges. */
    bool whole_only;
    bool is_in_manifest;
    struct file_id file; /* of a local file, in the task that listed it */
    uint64_t written_ms; /* as the listing of a bucket says, or 0 */
    /* NULL unless it is a data file of a Delta or Iceberg table: see lake/columns.h. */
    json_t *table; /* which all of the table's entries share */
    char *table_notes;
};

/* The part of its path that the listing found, without a query. The caller frees it. */
char *store_entry_name(const struct store_entry *entry);

struct store_listing {
    ARRAY(struct store_entry) entries;
};

/* Appends the files of `source`, sorted by path. It is a file, a folder (with all below it), a glob
 * (`*`, `?`, `[]`, `**`) or a manifest. Below the root, names that start with `_` or `.` are
 * skipped. Finding no file is an error, and so are the files of a Delta, Iceberg or Hudi table. */
bool store_list(const char *source, struct store_listing *out, struct error *error);
/* The same for a folder about to be written: it may be absent or empty. */
bool store_list_output(const char *folder, struct store_listing *out, struct error *error);
/* By path, from the entry `first` on. */
void store_listing_sort(struct store_listing *listing, size_t first);
/* Keeps only the first so many entries. */
void store_listing_cut(struct store_listing *listing, size_t count);
void store_listing_free(struct store_listing *listing);

json_t *store_entry_to_json(const struct store_entry *entry);
/* Borrows the strings from `json`. */
struct store_entry store_entry_from_json(const json_t *json);
/* `name` inside `folder`, which may be a URL with a query. The caller frees it. */
char *store_join(const char *folder, const char *name);

/* Reading */

#define STORE_TO_END UINT64_MAX

/* Says that these bytes will be read, after those that this thread announced before. They are
 * downloaded in the background, a bounded amount ahead, with one request; neighbouring ranges are
 * merged. Announce all of a thread's objects first, then open them in that order. Costs nothing for
 * local files. */
void store_announce(const struct store_entry *entry, uint64_t offset, uint64_t size);

struct store_file;

/* Fails if the file is no longer the one that was listed. Copies what it needs of `entry`. */
bool store_open(const struct store_entry *entry, struct store_file **out, struct error *error);
/* The true size, also where the entry's was a guess. */
uint64_t store_size(const struct store_file *file);
/* Reads exactly `size` bytes. Any thread may call it. Bytes that were not announced cost a request,
 * but none is fetched twice while the file is open. */
bool store_read(struct store_file *file, uint64_t offset, size_t size, void *out,
                struct error *error);
/* Keeps what was downloaded after store_close, for any thread of the job's tasks on this worker. */
void store_keep(struct store_file *file);
/* Accepts NULL. */
void store_close(struct store_file *file);

/* Appends a whole file, such as a model, with no listing. Fails if it is larger than `size_max`. */
bool store_get(const char *path, size_t size_max, struct buffer *out, struct error *error);

/* The JSON that a web service answers to a GET. `token` may be NULL. */
json_t *store_ask(const char *url, const char *token, struct error *error);

/* Writing */

/* Nothing is at `path`, and an earlier file there is whole, until the writer is committed. */
struct store_writer;

/* Makes missing folders. */
bool store_writer_open(const char *path, struct store_writer **out, struct error *error);
bool store_writer_write(struct store_writer *writer, const void *data, size_t size,
                        struct error *error);
bool store_writer_commit(struct store_writer *writer, struct error *error);
/* Discards what was written unless it was committed. Accepts NULL. */
void store_writer_close(struct store_writer *writer);

bool store_put(const char *path, struct bytes contents, struct error *error);
bool store_remove(const char *path, struct error *error);
/* Finds a wrong bucket or missing permission before the work is done, by starting an upload in
 * parts and dropping it. If the object exists, it also overwrites a hidden one beside it. Leaves
 * `path` as it is, and passes what is not in a bucket. */
bool store_check_writable(const char *path, struct error *error);
/* Writes a hidden file beside `path` twice, and removes it. */
bool store_check_replacing(const char *path, struct error *error);
