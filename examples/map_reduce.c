/* Counts the primes below two million, a range to a task.
 *
 *     map_reduce build/examples/functions_plugin.so */
#include <copse.h>
#include <inttypes.h>
#include <stdio.h>

enum { RANGES = 100, RANGE_SIZE = 20000 };

static int count_primes(copse_client *client, copse_plugin plugin, copse_error *error) {
    uint64_t ranges[RANGES][2];
    copse_bytes arguments[RANGES], result;
    for (uint64_t i = 0; i < RANGES; i++) {
        ranges[i][0] = i * RANGE_SIZE;
        ranges[i][1] = (i + 1) * RANGE_SIZE;
        arguments[i] = (copse_bytes){ranges[i], sizeof(ranges[i])};
    }
    copse_future counts[RANGES], total;
    copse_task map = {.plugin = plugin, .function = "count_primes"};
    copse_task reduce = {
        .plugin = plugin, .function = "sum", .inputs = counts, .input_count = RANGES};
    /* Released early, the counts are freed as soon as the sum has them. */
    if (copse_map(client, &map, arguments, RANGES, counts, error) ||
        copse_submit(client, &reduce, &total, error) ||
        copse_release(client, counts, RANGES, error) ||
        copse_gather(client, &total, 1, 60000, &result, error))
        return 1;
    printf("%" PRIu64 " primes\n", *(const uint64_t *)result.data);
    return 0;
}

int main(int argc, char **argv) {
    copse_client *client = NULL;
    copse_plugin plugin;
    copse_error error = {.message = "usage: map_reduce PLUGIN"};
    int failed = argc != 2 || copse_connect(NULL, NULL, 5000, &client, &error) ||
                 copse_plugin_load(client, argv[1], &plugin, &error) ||
                 count_primes(client, plugin, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    copse_close(client);
    return failed;
}
