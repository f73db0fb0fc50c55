/* Finding out before the work is done that its result could not be written. */
#include "common/url.h"
#include "executor/store/remote.h"

/* Hidden from listings. It has one name, so that where it cannot be deleted only one is left. */
#define TRIAL_NAME ".copse-write-check"

static char *trial_beside(const char *path) {
    const char *query = url_query(path), *slash = memrchr(path, '/', (size_t)(query - path));
    return xasprintf("%.*s/" TRIAL_NAME "%s", (int)(slash - path), path, query);
}

/* Replacing an object can take more permission than making one, and only replacing one shows it. */
static bool check_overwrite(const char *path, struct error *error) {
    char *trial = trial_beside(path);
    bool is_denied;
    struct error cause, less_important;
    if (remote_try_put(trial, &is_denied, &cause)) {
        remote_try_put(trial, &is_denied, &cause);
        remote_remove(trial, &less_important);
    } else {
        /* Leave to write may cover the one object alone, and then a refusal here shows nothing. */
        is_denied = is_denied && remote_exists(trial);
    }
    free(trial);
    return !is_denied ||
           fail(error, "cannot replace %s, which is there already, as a trial beside it shows: %s",
                url_shown(path).text, cause.message);
}

bool store_check_writable(const char *path, struct error *error) {
    if (!path_is_url(path))
        return true;
    return remote_check_upload(path, error) &&
           (url_is_http(path) || !remote_exists(path) || check_overwrite(path, error));
}

bool store_check_replacing(const char *path, struct error *error) {
    char *trial = trial_beside(path);
    struct error less_important;
    bool is_made = store_put(trial, (struct bytes){0}, error);
    bool ok = is_made && (store_put(trial, (struct bytes){0}, error) ||
                          fail_in(error, "a file there can be made, but not replaced"));
    if (is_made)
        store_remove(trial, &less_important);
    free(trial);
    return ok;
}
