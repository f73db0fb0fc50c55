/* Trains a model on a running cluster, printing its events as they come.
 *
 *     train DATA LABEL MODEL
 *
 * The scheduler is $COPSE_SCHEDULER, or else 127.0.0.1:7786. */
#include <copse.h>
#include <stdio.h>

static copse_status submit(copse_client *client, char **argv, copse_job *job, copse_error *error) {
    const char *options[][2] = {{"data", argv[1]},
                                {"label", argv[2]},
                                {"model", argv[3]},
                                {"rounds", "50"},
                                {"param", "max_depth=6"}};
    copse_spec *spec;
    copse_status status = copse_spec_new("train", &spec, error);
    for (size_t i = 0; status == COPSE_OK && i < sizeof(options) / sizeof(options[0]); i++)
        status = copse_spec_set(spec, options[i][0], options[i][1], error);
    if (status == COPSE_OK)
        status = copse_job_submit(client, spec, job, error);
    copse_spec_free(spec);
    return status;
}

static copse_status follow(copse_client *client, copse_job job, copse_error *error) {
    for (copse_event event = {0}; !event.is_last; puts(event.json))
        if (copse_job_next_event(client, job, COPSE_FOREVER, &event, error) != COPSE_OK)
            return error->status;
    return copse_job_wait(client, job, 0, error);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: train DATA LABEL MODEL\n", stderr);
        return 2;
    }
    copse_client *client;
    copse_job job;
    copse_error error;
    int failed = copse_connect(NULL, NULL, 5000, &client, &error) ||
                 submit(client, argv, &job, &error) || follow(client, job, &error) ||
                 copse_job_save_model(client, job, argv[3], &error);
    if (failed)
        fprintf(stderr, "train: %s\n", error.message);
    copse_close(client);
    return failed;
}
