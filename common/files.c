#include "common/files.h"

#include "common/alloc.h"
#include "common/text.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_read(const char *path, size_t size_max, struct buffer *out, struct error *error) {
    enum { STEP_BYTES = 1 << 16 };
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot read %s", path);
    size_t start = out->size;
    ssize_t got;
    while ((got = read(fd, buffer_reserve(out, STEP_BYTES), STEP_BYTES)) != 0) {
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0) {
            error_set_errno(error, "cannot read %s", path);
            break;
        }
        out->size += (size_t)got;
        if (out->size - start > size_max) {
            error_set(error, ERROR_FAILED, "%s is larger than the limit of %s", path,
                      format_bytes(size_max).text);
            break;
        }
    }
    close(fd);
    return got == 0;
}

bool fd_write_all(int fd, const void *data, size_t size) {
    for (const char *at = data; size > 0;) {
        ssize_t written = write(fd, at, size);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return false;
        at += written;
        size -= (size_t)written;
    }
    return true;
}

/* Creates a hidden file beside `path`, to be renamed over it. The caller frees `*draft`. */
static int open_draft(const char *path, char **draft) {
    const char *slash = strrchr(path, '/');
    *draft = xasprintf("%.*s.copse-%d.part", slash ? (int)(slash + 1 - path) : 0, path, gettid());
    struct stat existing;
    bool exists = stat(path, &existing) == 0;
    if ((exists && !S_ISREG(existing.st_mode)) || text_ends_with(path, "/")) {
        errno = exists && !S_ISDIR(existing.st_mode) ? EINVAL : EISDIR;
        return -1;
    }
    if (!exists && errno != ENOENT)
        return -1;
    unlink(*draft);
    return open(*draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                exists ? existing.st_mode & 0777 : 0666);
}

/* With no contents, goes as far as it can without touching `path`. */
static bool replace(const char *path, const struct bytes *contents, struct error *error) {
    char *draft;
    int fd = open_draft(path, &draft);
    bool ok = fd >= 0 && (contents == NULL || (fd_write_all(fd, contents->data, contents->size) &&
                                               fsync(fd) == 0 && rename(draft, path) == 0));
    if (!ok)
        error_set_errno(error, "cannot write %s", path);
    if (fd >= 0) {
        close(fd);
        unlink(draft);
    }
    free(draft);
    return ok;
}

bool file_replace(const char *path, struct bytes contents, struct error *error) {
    return replace(path, &contents, error);
}

bool file_check_replaceable(const char *path, struct error *error) {
    return replace(path, NULL, error);
}

bool folder_make_with_parents(const char *path, struct error *error) {
    char *partial = xasprintf("%s/", path);
    bool ok = true;
    for (char *slash = partial; ok && (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        if (mkdir(partial, 0777) != 0 && errno != EEXIST)
            ok = fail_errno(error, "cannot make the folder %s", partial);
        *slash = '/';
    }
    /* The final slash makes this fail for a file. */
    if (ok && access(partial, F_OK) != 0)
        ok = fail_errno(error, "cannot make the folder %s", path);
    free(partial);
    return ok;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    remove(path);
    return 0;
}

void path_remove_all(const char *path) {
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

uint64_t folder_bytes(const char *path) {
    uint64_t bytes = 0;
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (tree == NULL)
        return 0;
    for (const FTSENT *entry; (entry = fts_read(tree)) != NULL;)
        if (entry->fts_info == FTS_F && entry->fts_statp->st_nlink > 0)
            bytes += (uint64_t)entry->fts_statp->st_size / entry->fts_statp->st_nlink;
    fts_close(tree);
    return bytes;
}

char *path_absolute(const char *path) {
    char *folder = path[0] == '/' ? NULL : getcwd(NULL, 0);
    char *absolute = folder ? xasprintf("%s/%s", folder, path) : xstrdup(path);
    free(folder);
    return absolute;
}

/* Without links and dots. Writers make missing folders, so absent/../x is x. */
static char *path_resolve(const char *path) {
    char *absolute = path_absolute(path), *rest = absolute, *resolved = xstrdup("");
    for (const char *name; (name = strsep(&rest, "/")) != NULL;) {
        if (strcmp(name, "..") == 0 && *resolved != '\0') {
            *strrchr(resolved, '/') = '\0';
        } else if (*name != '\0' && strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            char *joined = xasprintf("%s/%s", resolved, name), *real = realpath(joined, NULL);
            free(resolved);
            resolved = xstrdup(real ? real : joined);
            free(real);
            free(joined);
        }
    }
    free(absolute);
    return resolved;
}

struct file_id file_id_of(const struct stat *status) {
    return (struct file_id){.device = status->st_dev,
                            .inode = status->st_ino,
                            .size = (uint64_t)status->st_size,
                            .modified_ns = (uint64_t)status->st_mtim.tv_sec * 1000000000 +
                                           (uint64_t)status->st_mtim.tv_nsec};
}

bool file_ids_equal(struct file_id a, struct file_id b) {
    return memcmp(&a, &b, sizeof(a)) == 0;
}

bool file_identify(const char *path, struct file_id *out) {
    struct stat status;
    char *resolved = NULL;
    bool exists = stat(path, &status) == 0;
    if (!exists && strstr(path, "/../") != NULL)
        exists = stat(resolved = path_resolve(path), &status) == 0;
    *out = exists ? file_id_of(&status) : (struct file_id){0};
    free(resolved);
    return exists;
}

bool paths_name_one_file(const char *a, const char *b) {
    struct file_id ids[2];
    if (file_identify(a, &ids[0]) && file_identify(b, &ids[1]))
        return file_ids_equal(ids[0], ids[1]);
    char *places[] = {path_resolve(a), path_resolve(b)};
    bool are_one = strcmp(places[0], places[1]) == 0;
    free(places[0]);
    free(places[1]);
    return are_one;
}
