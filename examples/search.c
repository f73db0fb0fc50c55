/* A search of your own: loads the data once, and deepens the trees for as long as that helps.
 *
 *     search DATA LABEL MODEL
 *
 * The scheduler is $COPSE_SCHEDULER, or else 127.0.0.1:7786. Events are JSON, read with jansson. */
#include <copse.h>
#include <jansson.h>
#include <stdio.h>

enum { DEPTH_MAX = 12 };

/* `options` are names and values in turn, and end with NULL. */
static copse_status run(copse_client *client, const char *kind, const char *const *options,
                        copse_job *job, copse_error *error) {
    copse_spec *spec;
    copse_status status = copse_spec_new(kind, &spec, error);
    for (; status == COPSE_OK && *options != NULL; options += 2)
        status = copse_spec_set(spec, options[0], options[1], error);
    if (status == COPSE_OK)
        status = copse_job_submit(client, spec, job, error);
    copse_spec_free(spec);
    return status == COPSE_OK ? copse_job_wait(client, *job, COPSE_FOREVER, error) : status;
}

static copse_status try_depth(copse_client *client, int depth, const char *model, copse_job *job,
                              double *loss, copse_error *error) {
    char param[32];
    snprintf(param, sizeof(param), "max_depth=%d", depth);
    const char *options[] = {"data",           "@search", "param", param, "folds", "3",
                             "early-stopping", "5",       "model", model, NULL};
    copse_event done;
    if (run(client, "train", options, job, error) ||
        copse_job_next_event(client, *job, 0, &done, error))
        return error->status;
    json_t *summary = json_loads(done.json, 0, NULL);
    json_unpack(summary, "{s{sF}}", "metrics", "valid-logloss", loss);
    json_decref(summary);
    printf("%s: %.5f\n", param, *loss);
    return COPSE_OK;
}

static copse_status search(copse_client *client, const char *model, copse_error *error) {
    copse_job job, best = 0;
    double loss = 0, least = 0;
    for (int depth = 1; depth <= DEPTH_MAX; depth++) {
        if (try_depth(client, depth, model, &job, &loss, error) != COPSE_OK)
            return error->status;
        if (best != 0 && loss >= least)
            break;
        best = job;
        least = loss;
    }
    return copse_job_save_model(client, best, model, error);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: search DATA LABEL MODEL\n", stderr);
        return 2;
    }
    const char *load[] = {
        "data", argv[1], "label", argv[2], "name", "search", "param", "eval_metric=logloss", NULL};
    copse_client *client;
    copse_job job;
    copse_error error;
    int failed =
        copse_connect(NULL, NULL, 5000, &client, &error) || run(client, "load", load, &job, &error);
    if (!failed) {
        failed = search(client, argv[3], &error) != COPSE_OK;
        run(client, "unload", (const char *[]){"name", "search", NULL}, &job, NULL);
    }
    if (failed)
        fprintf(stderr, "search: %s\n", error.message);
    copse_close(client);
    return failed;
}
