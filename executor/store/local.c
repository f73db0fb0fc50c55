/* Files on the worker's own or a shared disk. */
#include "common/files.h"
#include "common/machine.h"
#include "common/text.h"
#include "common/walk.h"
#include "executor/store/backend.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool add_file(void *listing, const char *path, size_t root_size, const struct stat *status,
                     struct error *error) {
    struct store_listing *out = listing;
    if (!S_ISREG(status->st_mode))
        return fail(error, "%s is a pipe or a device; save its contents to a file first", path);
    struct file_id file = file_id_of(status);
    array_push(&out->entries, (struct store_entry){.path = xstrdup(path),
                                                   .version = xstrdup(""),
                                                   .size = file.size,
                                                   .root_size = root_size,
                                                   .file = file});
    return true;
}

static bool local_list(const char *source, struct store_listing *out, struct error *error) {
    return walk_source(source, &(struct walk_visitor){add_file, out}, error);
}

struct local_file {
    struct store_file base;
    int fd;
    char *path;
};

static bool local_open(const struct store_entry *entry, struct store_file **out,
                       struct error *error) {
    int fd = open(entry->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fail_errno(error, "%s", entry->path);
    struct stat status = {0};
    /* A table's metadata may be wrong about a size, which then only decides how work is shared. */
    bool is_size_sure = !entry->whole_only && entry->table == NULL;
    if (fstat(fd, &status) != 0 || (is_size_sure && (uint64_t)status.st_size != entry->size)) {
        close(fd);
        return fail(error,
                    "%s has %jd bytes here but was listed with %" PRIu64
                    ": it has changed, or the workers do not share this disk",
                    entry->path, (intmax_t)status.st_size, entry->size);
    }
    struct local_file *file = NEW(struct local_file);
    *file =
        (struct local_file){{&local_backend, (uint64_t)status.st_size}, fd, xstrdup(entry->path)};
    *out = &file->base;
    return true;
}

bool fd_read_at(int fd, uint64_t offset, size_t size, void *out) {
    for (size_t done = 0; done < size;) {
        errno = 0;
        ssize_t got = pread(fd, (char *)out + done, size - done, (off_t)(offset + done));
        if (got <= 0 && errno != EINTR)
            return false;
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

static bool local_read(struct store_file *base, uint64_t offset, size_t size, void *out,
                       struct error *error) {
    struct local_file *file = (struct local_file *)base;
    if (fd_read_at(file->fd, offset, size, out))
        return true;
    return errno == 0 ? fail(error, "%s became shorter while it was read", file->path)
                      : fail_errno(error, "%s", file->path);
}

static void local_close(struct store_file *base) {
    struct local_file *file = (struct local_file *)base;
    close(file->fd);
    free(file->path);
    free(file);
}

struct local_writer {
    struct store_writer base;
    int fd;
    char *path;
    char *draft_path; /* hidden from listings */
    bool draft_exists;
};

static void local_writer_close(struct store_writer *base) {
    struct local_writer *writer = (struct local_writer *)base;
    if (writer->fd >= 0)
        close(writer->fd);
    if (writer->draft_exists)
        unlink(writer->draft_path);
    free(writer->path);
    free(writer->draft_path);
    free(writer);
}

static bool local_writer_open(const char *path, struct store_writer **out, struct error *error) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fail(error, "cannot write %s: it is not a plain file", path);
    const char *name = basename(path);
    char *folder = name > path ? xstrndup(path, (size_t)(name - path)) : xstrdup("./");
    struct local_writer *writer = NEW(struct local_writer);
    *writer = (struct local_writer){{&local_backend}, -1, xstrdup(path)};
    writer->draft_path = xasprintf("%s.copse-%08x%08x", folder, machine_random(), machine_random());
    bool ok = folder_make_with_parents(folder, error);
    /* A file with no name vanishes if the task is killed, but not every file system has them. */
    if (ok && (writer->fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)) < 0) {
        writer->fd = open(writer->draft_path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
        writer->draft_exists = writer->fd >= 0;
        ok = writer->draft_exists || fail_errno(error, "cannot write %s", path);
    }
    free(folder);
    if (ok)
        *out = &writer->base;
    else
        local_writer_close(&writer->base);
    return ok;
}

static bool local_write(struct store_writer *base, const void *data, size_t size,
                        struct error *error) {
    struct local_writer *writer = (struct local_writer *)base;
    return fd_write_all(writer->fd, data, size) ||
           fail_errno(error, "cannot write %s", writer->path);
}

static bool local_commit(struct store_writer *base, struct error *error) {
    struct local_writer *writer = (struct local_writer *)base;
    char unnamed[32];
    snprintf(unnamed, sizeof(unnamed), "/proc/self/fd/%d", writer->fd);
    bool synced = fdatasync(writer->fd) == 0;
    if (synced && !writer->draft_exists)
        writer->draft_exists =
            linkat(AT_FDCWD, unnamed, AT_FDCWD, writer->draft_path, AT_SYMLINK_FOLLOW) == 0;
    if (!synced || !writer->draft_exists || rename(writer->draft_path, writer->path) != 0)
        return fail_errno(error, "cannot write %s", writer->path);
    writer->draft_exists = false;
    return true;
}

const struct store_backend local_backend = {
    local_list,        local_open,  local_read,   local_close,
    local_writer_open, local_write, local_commit, local_writer_close,
};
