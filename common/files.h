/* Local files. These calls block, so keep them off event loops. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <sys/stat.h>

/* Appends the file to `out`; fails if it is larger than `size_max`. */
bool file_read(const char *path, size_t size_max, struct buffer *out, struct error *error);
/* Leaves either the earlier file or the whole new one, even after a power cut. */
bool file_replace(const char *path, struct bytes contents, struct error *error);
/* Whether file_replace could write there. Changes nothing. */
bool file_check_replaceable(const char *path, struct error *error);
/* Sets errno and returns false on failure. */
bool fd_write_all(int fd, const void *data, size_t size);

bool folder_make_with_parents(const char *path, struct error *error);
/* Removes a file, or a folder with all in it, as far as it can. Follows no links. */
void path_remove_all(const char *path);
/* The sizes of all files below it. A file with several names counts once. */
uint64_t folder_bytes(const char *path);
/* `path` joined to the working folder unless absolute. The caller frees it. */
char *path_absolute(const char *path);

/* Equal for all names of a file. Some mounted buckets reuse inode numbers, hence the last two. */
struct file_id {
    uint64_t device, inode, size, modified_ns;
};
struct file_id file_id_of(const struct stat *status);
bool file_ids_equal(struct file_id a, struct file_id b);
/* False if nothing is there. Follows links. */
bool file_identify(const char *path, struct file_id *out);
/* Whether both lead to the same file, or will once it is made. */
bool paths_name_one_file(const char *a, const char *b);
