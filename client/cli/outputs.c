#include "client/cli/outputs.h"

#include "common/files.h"
#include "proto/job_files.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* Beside the model's path, where nobody will take it for the finished model. NULL for no model. */
static char *checkpoint_beside(const char *model) {
    const char *suffix = model ? strrchr(model, '.') : NULL;
    return suffix ? xasprintf("%.*s.checkpoint%s", (int)(suffix - model), model, suffix) : NULL;
}

bool outputs_check(const struct job_outputs *outputs, const json_t *spec, struct error *error) {
    char *checkpoint = checkpoint_beside(outputs->model);
    const char *out_flag = json_object_get(spec, "out") != NULL ? "out" : "out-of-fold";
    const struct {
        const char *flag, *path;
    } all[] = {{"model", outputs->model},
               {"results", outputs->results},
               {"record", outputs->record},
               {outputs->report_flag, outputs->report},
               {out_flag, json_get_text(spec, out_flag)}};
    bool ok = spec_check_spared(spec, "model", checkpoint, error) ||
              fail_in(error, "if the job fails, its checkpoint is saved beside %s", outputs->model);
    for (size_t i = 0; ok && i + 1 < COUNT_OF(all); i++) {
        ok = spec_check_spared(spec, all[i].flag, all[i].path, error);
        for (size_t other = i + 1; ok && all[i].path != NULL && other < COUNT_OF(all); other++)
            if (all[other].path != NULL && paths_name_one_file(all[i].path, all[other].path))
                ok = fail_usage(error, "--%s %s would replace what the job writes to --%s %s",
                                all[i].flag, all[i].path, all[other].flag, all[other].path);
    }
    free(checkpoint);
    return ok;
}

bool outputs_check_for_job(struct cli *cli, const struct job_outputs *outputs, copse_job job,
                           struct error *error) {
    if (outputs->model == NULL && outputs->results == NULL && outputs->record == NULL &&
        outputs->report == NULL)
        return true;
    json_t *details = cli_job_view(cli, job, "", error);
    bool ok = details != NULL &&
              outputs_check(outputs, json_object_get(details, "options"), error) &&
              outputs_check(outputs, json_object_get(details, "dataset_options"), error);
    json_decref(details);
    return ok;
}

/* Returns the new file's path, or NULL. */
static char *save_in(const char *folder, const char *name, copse_bytes model) {
    char *path = xasprintf("%s/rescued-XXXXXX-%s", folder, name);
    int fd = mkstemps(path, (int)strlen(name) + 1);
    bool ok = fd >= 0 && fd_write_all(fd, model.data, model.size) && fsync(fd) == 0;
    if (fd >= 0)
        close(fd);
    if (ok)
        return path;
    if (fd >= 0)
        unlink(path);
    free(path);
    return NULL;
}

/* A private cluster ends with the command, and the only copy of the model with it. */
static char *save_elsewhere(const struct cli *cli, copse_bytes model, const char *path) {
    const char *const folders[] = {json_get_text(cli->flags, "scratch"),
                                   getenv("TMPDIR"),
                                   getenv("HOME"),
                                   ".",
                                   "/var/tmp",
                                   "/tmp"};
    char *saved = NULL;
    for (size_t i = 0; saved == NULL && i < COUNT_OF(folders); i++)
        if (folders[i] != NULL && *folders[i] != '\0')
            saved = save_in(folders[i], basename(path), model);
    return saved;
}

/* `*exists` says whether the job has a model that could have been written. */
static bool deliver(struct cli *cli, copse_job job, const char *path, bool *exists,
                    struct error *error) {
    copse_bytes model;
    if (cli_check(cli, copse_job_save_model(cli->client, job, path, &cli->error), error))
        return true;
    *exists = error->code == ERROR_FAILED &&
              copse_job_fetch_model(cli->client, job, &model, NULL) == COPSE_OK;
    if (!*exists)
        return false;
    if (cli->local.address == NULL)
        return fail(error,
                    "%s. The scheduler keeps the model: `copse wait %" PRIu64 " --model OUT`",
                    error->message, job);
    char *saved = save_elsewhere(cli, model, path);
    if (saved != NULL)
        error_set(error, ERROR_FAILED, "%s. The model is kept as %s", error->message, saved);
    else
        error_set(error, ERROR_FAILED, "%s. No other folder took the model either", error->message);
    free(saved);
    return false;
}

bool model_deliver(struct cli *cli, copse_job job, const char *path, struct error *error) {
    return deliver(cli, job, path, &(bool){false}, error);
}

/* Only one who has come to collect gets it at the path itself, and then not over an earlier model.
 */
void checkpoint_rescue(struct cli *cli, copse_job job, const char *model_path) {
    bool in_place = strcmp(cli->command, wait_command.name) == 0 && access(model_path, F_OK) != 0;
    char *path = in_place ? xstrdup(model_path) : checkpoint_beside(model_path);
    struct error error;
    bool exists = false;
    if (path != NULL && deliver(cli, job, path, &exists, &error))
        print_inert(stderr, "The job's last checkpoint is saved as the model %s", path);
    else if (exists)
        print_inert(stderr, "The job's last checkpoint: %s", error.message);
    free(path);
}
