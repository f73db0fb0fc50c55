#include "common/url.h"
#include "executor/boost/checkpoint.h"
#include "executor/boost/model.h"
#include "executor/steps/functions.h"
#include "executor/store/store.h"

/* A folder that cannot be written should not be found out at the first checkpoint. The file is
 * written twice, since a bucket may allow making an object and not replacing it. */
static bool try_writing(struct task *task, const char *path, struct error *error) {
    struct error refusal;
    if (!store_put(path, (struct bytes){0}, error))
        return false;
    if (!store_put(path, (struct bytes){0}, &refusal))
        task_warn(task, "--checkpoint: a file there cannot be replaced, as checkpoints need: %s",
                  refusal.message);
    return true;
}

/* Leaves `out` empty if the folder has no checkpoint yet. */
static bool fetch(struct task *task, const char *path, bool is_dry_run, struct buffer *out,
                  struct error *error) {
    struct store_listing listing = {0};
    bool ok = store_list_output(json_get_text(task_spec(task), "checkpoint"), &listing, error);
    bool found = false;
    array_each (entry, &listing.entries)
        found |= strcmp(entry->path, path) == 0;
    store_listing_free(&listing);
    if (ok && is_dry_run)
        ok = store_check_replacing(path, error) || fail_in(error, "--checkpoint");
    if (ok && found)
        return store_get(path, MODEL_BYTES_MAX, out, error);
    return ok && (is_dry_run || try_writing(task, path, error));
}

static bool check(struct task *task, struct bytes checkpoint, const char *fingerprint,
                  struct error *error) {
    BoosterHandle booster;
    if (!model_load(checkpoint, &booster, error))
        return false;
    struct progress progress = {0};
    json_t *identity = checkpoint_identity(task_spec(task), fingerprint);
    bool ok = checkpoint_read(booster, identity, &progress, error);
    json_decref(identity);
    json_decref(progress.results);
    json_decref(progress.spreads);
    XGBoosterFree(booster);
    return ok && (!progress.is_of_0_1 || task_attach_product(task, checkpoint, error));
}

bool load_checkpoint_step(struct task *task, const struct checkpoint_arguments *arguments,
                          struct error *error) {
    struct buffer fetched = {0};
    bool kept = arguments->kept.is_present;
    char *path = kept ? NULL : checkpoint_path(task_spec(task));
    bool ok = kept || fetch(task, path, arguments->is_dry_run, &fetched, error);
    struct bytes checkpoint = kept ? arguments->kept.bytes : buffer_bytes(&fetched);
    if (ok && checkpoint.size > 0) {
        ok = check(task, checkpoint, arguments->fingerprint, error);
        task_write(task, checkpoint.data, checkpoint.size);
        if (ok && arguments->is_dry_run)
            task_say(task, "training would resume from %s", url_shown(path).text);
        if (!ok && !kept)
            error_prefix(error, "cannot resume from %s (remove it to start afresh)",
                         url_shown(path).text);
    }
    buffer_free(&fetched);
    free(path);
    return ok;
}
