#include "proto/key.h"

#include "common/alloc.h"
#include "common/files.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>
#include <zmq.h>

#define FORMAT_TAG "copse-key-1"

static void choose_path(const char *path, struct key *key) {
    if (path == NULL)
        path = getenv("COPSE_KEY_FILE");
    if (path != NULL && *path != '\0') {
        snprintf(key->path, sizeof(key->path), "%s", path);
        return;
    }
    char home[900] = "";
    uv_os_homedir(home, &(size_t){sizeof(home)});
    snprintf(key->path, sizeof(key->path), "%s/.config/copse/key", home);
}

bool key_load(const char *path, struct key *out, struct error *error) {
    choose_path(path, out);
    if (access(out->path, F_OK) != 0 && errno == ENOENT)
        return fail_as(error, ERROR_UNAVAILABLE,
                       "there is no cluster key at %s: start the scheduler, which makes one, or "
                       "name a copy of its key with --key or COPSE_KEY_FILE",
                       out->path);
    struct buffer text = {0};
    char secret[42], public[41];
    bool ok = file_read(out->path, 1024, &text, error);
    if (ok &&
        (sscanf(buffer_text(&text), FORMAT_TAG " %41s", secret) != 1 || strlen(secret) != 40 ||
         zmq_z85_decode(out->secret_half, secret) == NULL ||
         zmq_curve_public(public, secret) != 0 || zmq_z85_decode(out->public_half, public) == NULL))
        ok = fail_as(error, ERROR_REFUSED, "%s is not a Copse key file", out->path);
    buffer_free(&text);
    return ok;
}

static bool create(const char *path, struct error *error) {
    char public[41], secret[41];
    if (zmq_curve_keypair(public, secret) != 0)
        return fail(error, "this ZeroMQ was built without CURVE encryption");
    char *folder = xstrdup(path), *draft = xasprintf("%s.XXXXXX", path);
    bool ok = folder_make_with_parents(dirname(folder), error);
    int fd = ok ? mkostemp(draft, O_CLOEXEC) : -1;
    /* A link, unlike a rename, leaves alone the key of a scheduler that got there first. */
    if (ok && (fd < 0 || dprintf(fd, FORMAT_TAG " %s\n", secret) < 0 || fsync(fd) != 0 ||
               (link(draft, path) != 0 && errno != EEXIST)))
        ok = fail_errno(error, "cannot write the key file %s", path);
    if (fd >= 0) {
        close(fd);
        unlink(draft);
    }
    free(folder);
    free(draft);
    return ok;
}

bool key_load_or_create(const char *path, struct key *out, struct error *error) {
    return key_load(path, out, error) || (error->code == ERROR_UNAVAILABLE &&
                                          create(out->path, error) && key_load(path, out, error));
}
