/* Tasks prepare files, and a training job on the same workers reads them.
 *
 *     pipeline build/examples/functions_plugin.so FOLDER MODEL
 *
 * FOLDER is the absolute path of an empty folder that all workers share. */
#include <copse.h>
#include <stdio.h>
#include <string.h>

enum { FILES = 8 };

static int prepare(copse_client *client, copse_plugin plugin, const char *folder,
                   copse_error *error) {
    copse_future files[FILES];
    for (int i = 0; i < FILES; i++) {
        char path[4096];
        snprintf(path, sizeof(path), "%s/part-%d.csv", folder, i);
        copse_task task = {.plugin = plugin,
                           .function = "prepare",
                           .argument = {path, strlen(path)},
                           .retries = 2};
        if (copse_submit(client, &task, &files[i], error))
            return 1;
    }
    return copse_wait_all(client, files, FILES, 60000, error);
}

static int train(copse_client *client, const char *folder, const char *model, copse_error *error) {
    copse_spec *spec;
    copse_job job;
    int failed = copse_spec_new("train", &spec, error) ||
                 copse_spec_set(spec, "data", folder, error) ||
                 copse_spec_set(spec, "label", "inside", error) ||
                 copse_spec_set(spec, "model", model, error) ||
                 copse_job_submit(client, spec, &job, error) ||
                 copse_job_wait(client, job, COPSE_FOREVER, error) ||
                 copse_job_save_model(client, job, model, error);
    copse_spec_free(spec);
    return failed;
}

int main(int argc, char **argv) {
    copse_client *client = NULL;
    copse_plugin plugin;
    copse_error error = {.message = "usage: pipeline PLUGIN FOLDER MODEL"};
    int failed = argc != 4 || copse_connect(NULL, NULL, 5000, &client, &error) ||
                 copse_plugin_load(client, argv[1], &plugin, &error) ||
                 prepare(client, plugin, argv[2], &error) ||
                 train(client, argv[2], argv[3], &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    copse_close(client);
    return failed;
}
