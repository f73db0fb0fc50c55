#include "executor/table/spool.h"

#include "common/alloc.h"
#include "common/files.h"
#include "common/scratch.h"

#include "common/alloc.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Pages that have been read leave the process in steps of this, a multiple of any page size. */
#define RELEASE_BYTES (4U << 20)

/* Columns that lie a power of two apart compete for one cache set when they are read by row. */
static size_t column_stride(size_t rows) {
    return rows % 256 == 0 ? rows + 16 : rows;
}

static size_t chunk_size(struct chunk_header header) {
    size_t rows = header.rows;
    size_t wide = (header.keyed + header.has_fold_keys) * rows + header.sparse * (rows + 1);
    size_t narrow = header.columns * (column_stride(rows) + 1) + 2 * header.entries;
    return sizeof(header) + (wide + (narrow + 1) / 2) * 8;
}

static struct chunk chunk_at(uint8_t *start) {
    struct chunk chunk;
    memcpy(&chunk.header, start, sizeof(chunk.header));
    size_t rows = chunk.header.rows;
    chunk.size = chunk_size(chunk.header);
    chunk.stride = column_stride(rows);
    chunk.keys = (uint64_t *)(start + sizeof(chunk.header));
    chunk.fold_keys = chunk.keys + chunk.header.keyed * rows;
    chunk.starts = chunk.fold_keys + chunk.header.has_fold_keys * rows;
    chunk.slots = (uint32_t *)(chunk.starts + chunk.header.sparse * (rows + 1));
    chunk.indices = chunk.slots + chunk.header.columns;
    chunk.values = (float *)(chunk.indices + chunk.header.entries);
    chunk.columns = chunk.values + chunk.header.entries;
    return chunk;
}

struct chunk chunk_make(struct chunk_header header, struct buffer *memory) {
    header.version = SPOOL_VERSION;
    uint8_t *start = buffer_reserve(memory, chunk_size(header));
    memset(start + chunk_size(header) - 4, 0, 4);
    memcpy(start, &header, sizeof(header));
    return chunk_at(start);
}

bool spool_open(const char *path, struct spool *out, struct error *error) {
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    void *map = fd < 0 || fstat(fd, &status) != 0 ? MAP_FAILED
                : status.st_size == 0             ? NULL
                                      : mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (map == MAP_FAILED)
        error_set_errno(error, "read the spool %s", path);
    else
        *out = (struct spool){map, status.st_size};
    if (fd >= 0)
        close(fd);
    return map != MAP_FAILED;
}

bool spool_next(struct spool *spool, struct chunk *out, struct error *error) {
    size_t read = spool->next / RELEASE_BYTES * RELEASE_BYTES, left = spool->size - spool->next;
    if (read > spool->released)
        madvise(spool->map + spool->released, read - spool->released, MADV_DONTNEED);
    spool->released = read;
    *out = (struct chunk){0};
    if (left == 0)
        return true;
    if (left >= sizeof(out->header))
        *out = chunk_at(spool->map + spool->next);
    if (out->header.version != SPOOL_VERSION || out->size > left)
        return fail(error, "a spool in the worker's scratch folder is damaged");
    spool->next += out->size;
    return true;
}

void spool_close(struct spool *spool) {
    if (spool->map != NULL)
        munmap(spool->map, spool->size);
    *spool = (struct spool){0};
}

void mapped_pages_release(struct bytes stretch) {
    size_t page = (size_t)getpagesize(), skipped = -(uintptr_t)stretch.data % page;
    if (stretch.size > skipped)
        madvise((void *)(stretch.data + skipped), (stretch.size - skipped) / page * page,
                MADV_DONTNEED);
}

struct scratch_room scratch_room(const char *scratch) {
    struct statfs disk;
    if (statfs(scratch, &disk) != 0)
        return (struct scratch_room){INT64_MAX, false};
    uint64_t free_bytes = disk.f_blocks ? (uint64_t)disk.f_bavail * disk.f_bsize : INT64_MAX;
    if (scratch_has_limit()) {
        /* The limit is for all that the worker has, of which this job's folder is a part. */
        char *whole = xasprintf("%s/..", scratch);
        free_bytes = scratch_left_of_limit(folder_bytes(whole), free_bytes);
        free(whole);
    }
    return (struct scratch_room){free_bytes,
                                 disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC};
}
