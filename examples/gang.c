/* Starts two tasks at once, each knowing where the other is.
 *
 *     gang build/examples/functions_plugin.so */
#include <copse.h>
#include <stdio.h>

enum { SIZE = 2 };

int main(int argc, char **argv) {
    copse_client *client = NULL;
    copse_task task = {.function = "introduce"};
    copse_future members[SIZE];
    copse_bytes results[SIZE];
    copse_error error = {.message = "usage: gang PLUGIN"};
    int failed = argc != 2 || copse_connect(NULL, NULL, 5000, &client, &error) ||
                 copse_plugin_load(client, argv[1], &task.plugin, &error) ||
                 copse_gang(client, &task, SIZE, members, &error) ||
                 copse_gather(client, members, SIZE, 10000, results, &error);
    for (int rank = 0; !failed && rank < SIZE; rank++)
        printf("%.*s\n", (int)results[rank].size, (const char *)results[rank].data);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    copse_close(client);
    return failed;
}
