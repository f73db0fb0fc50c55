#include "scheduler/journal/blob_files.h"

#include "common/alloc.h"
#include "common/files.h"
#include "common/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <zlib.h>

#define NAME_PREFIX "blob-"
#define DRAFT_PATH "%s/.draft"

enum { DATABASE_ROOM_BYTES = 256 * KIB, READ_BYTES = 256 * KIB };

char *blob_file_path(const char *folder, uint64_t id) {
    return xasprintf("%s/" NAME_PREFIX "%" PRIu64, folder, id);
}

uint64_t blob_file_id(const char *name) {
    int64_t id;
    return text_starts_with(name, NAME_PREFIX) &&
                   text_to_integer(name + strlen(NAME_PREFIX), &id) && id > 0
               ? (uint64_t)id
               : 0;
}

void blob_files_remove_draft(const char *folder) {
    char *draft = xasprintf(DRAFT_PATH, folder);
    unlink(draft);
    free(draft);
}

static bool has_room(const char *folder, uint64_t size) {
    struct statvfs disk;
    if (statvfs(folder, &disk) != 0)
        return false;
    errno = ENOSPC;
    return disk.f_blocks == 0 ||
           (uint64_t)disk.f_bavail * disk.f_frsize >= size + DATABASE_ROOM_BYTES;
}

static bool copy_into(int fd, const struct blob *blob) {
    if (blob->path == NULL)
        return fd_write_all(fd, blob->memory, blob->size);
    int source = open(blob->path, O_RDONLY | O_CLOEXEC);
    bool ok = source >= 0;
    for (off_t copied = 0; ok && (uint64_t)copied < blob->size;) {
        errno = EIO; /* A source that ends early sets none. */
        ok = sendfile(fd, source, &copied, blob->size - (uint64_t)copied) > 0;
    }
    if (source >= 0)
        close(source);
    return ok;
}

bool blob_file_save(const char *folder, const struct blob *blob, struct error *error) {
    char *draft = xasprintf(DRAFT_PATH, folder);
    int names = open(folder, O_RDONLY | O_CLOEXEC), fd = -1;
    bool ok = names >= 0 && has_room(folder, blob->size) &&
              (fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) >= 0 &&
              copy_into(fd, blob) && fsync(fd) == 0 && rename(draft, blob->saved_path) == 0 &&
              fsync(names) == 0;
    if (!ok) {
        error_set_errno(error, "cannot save %s in %s (see --state)", format_bytes(blob->size).text,
                        folder);
        unlink(draft);
    }
    if (fd >= 0)
        close(fd);
    if (names >= 0)
        close(names);
    free(draft);
    return ok;
}

json_t *blob_sum_to_json(const struct blob *blob) {
    return json_pack("{sI sI}", "size", (json_int_t)blob->size, "crc32", (json_int_t)blob->crc);
}

/* What can be said of a file without a sum to compare with. */
struct outline {
    bool starts_as_model;
    uint8_t last; /* of its bytes that are no white space */
};

static void outline_take(struct outline *outline, struct bytes part, bool is_first) {
    /* XGBoost's UBJSON and JSON are one object, whose first member is "learner". */
    if (is_first)
        outline->starts_as_model = part.size >= 4 && (memcmp(part.data, "{L\0\0", 4) == 0 ||
                                                      memcmp(part.data, "{\"le", 4) == 0);
    while (part.size > 0 && isspace(part.data[part.size - 1]))
        part.size--;
    if (part.size > 0)
        outline->last = part.data[part.size - 1];
}

static bool read_sum(const char *path, struct blob_sum *sum, struct outline *outline,
                     struct error *error) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? fail(error, "%s is missing", path)
                               : fail_errno(error, "cannot read %s", path);
    uint8_t *part = xmalloc(READ_BYTES);
    ssize_t got;
    while ((got = read(fd, part, READ_BYTES)) > 0) {
        outline_take(outline, (struct bytes){part, (size_t)got}, sum->size == 0);
        sum->crc = (uint32_t)crc32_z(sum->crc, part, (size_t)got);
        sum->size += (uint64_t)got;
    }
    bool ok = got == 0 || fail_errno(error, "cannot read %s", path);
    free(part);
    close(fd);
    return ok;
}

bool blob_file_check(const char *path, const json_t *expected, struct blob_sum *out,
                     struct error *error) {
    struct outline outline = {0};
    *out = (struct blob_sum){0};
    if (!read_sum(path, out, &outline, error))
        return false;
    if (expected == NULL)
        return (out->size > 0 && (!outline.starts_as_model || outline.last == '}')) ||
               fail(error, "%s is damaged: it has been cut short", path);
    uint64_t size = (uint64_t)json_get_int(expected, "size", 0);
    if (out->size != size)
        return fail(error, "%s is damaged: it has %" PRIu64 " bytes, not %" PRIu64, path, out->size,
                    size);
    return out->crc == json_get_int(expected, "crc32", 0) ||
           fail(error, "%s is damaged: its checksum is wrong", path);
}

bool blob_file_has_size(const char *path, const json_t *expected, struct blob_sum *out) {
    struct file_id file;
    *out = (struct blob_sum){(uint64_t)json_get_int(expected, "size", 0),
                             (uint32_t)json_get_int(expected, "crc32", 0)};
    return expected != NULL && file_identify(path, &file) && file.size == out->size;
}
