#include "common/scratch.h"

#include "common/alloc.h"
#include "common/files.h"
#include "common/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIMIT_VARIABLE "COPSE_INTERNAL_SCRATCH_LIMIT"
#define NAME_PREFIX "copse-scratch-"
#define NAME_PATTERN NAME_PREFIX "XXXXXX"

/* A descriptor that holds the lock, or -1 if the folder is in use, gone or another user's. */
static int lock_folder(const char *path) {
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd >= 0 && (flock(fd, LOCK_EX | LOCK_NB) != 0 || stat(path, &status) != 0 ||
                    status.st_uid != geteuid())) {
        close(fd);
        return -1;
    }
    return fd;
}

static void remove_abandoned(const char *parent) {
    DIR *folder = opendir(parent);
    if (folder == NULL)
        return;
    for (struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        if (!text_starts_with(entry->d_name, NAME_PREFIX) ||
            strlen(entry->d_name) != strlen(NAME_PATTERN))
            continue;
        struct scratch found = {.path = xasprintf("%s/%s", parent, entry->d_name)};
        if ((found.lock = lock_folder(found.path)) >= 0)
            scratch_close(&found);
        free(found.path);
    }
    closedir(folder);
}

bool scratch_open(struct scratch *scratch, const char *parent, struct error *error) {
    if (parent == NULL)
        parent = getenv("TMPDIR");
    char *folder = path_absolute(parent != NULL && *parent != '\0' ? parent : "/var/tmp");
    *scratch = (struct scratch){.lock = -1};
    if (folder_make_with_parents(folder, error)) {
        remove_abandoned(folder);
        /* A process starting beside this one may remove the folder before it is locked. */
        for (int tries = 0; tries < 20 && scratch->lock < 0; tries++) {
            char *path = xasprintf("%s/" NAME_PATTERN, folder);
            if (mkdtemp(path) != NULL && (scratch->lock = lock_folder(path)) >= 0) {
                scratch->path = path;
            } else {
                error_set_errno(error, "cannot make a scratch folder in %s", folder);
                free(path);
            }
        }
    }
    free(folder);
    return scratch->lock >= 0;
}

void scratch_close(struct scratch *scratch) {
    if (scratch->path == NULL)
        return;
    path_remove_all(scratch->path);
    close(scratch->lock);
    free(scratch->path);
    scratch->path = NULL;
}

void scratch_set_limit(uint64_t bytes) {
    char *text = xasprintf("%ju", (uintmax_t)bytes);
    setenv(LIMIT_VARIABLE, text, true);
    free(text);
}

static uint64_t read_limit(void) {
    const char *text = getenv(LIMIT_VARIABLE);
    return text != NULL ? strtoull(text, NULL, 10) : 0;
}

bool scratch_has_limit(void) {
    return read_limit() > 0;
}

uint64_t scratch_left_of_limit(uint64_t used_bytes, uint64_t free_bytes) {
    uint64_t limit = read_limit();
    return limit > 0 ? MIN(free_bytes, limit - MIN(limit, used_bytes)) : free_bytes;
}
