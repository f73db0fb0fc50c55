/* read_in_threads SOURCE THREADS: deals the files to so many threads, which read and keep them, and
 * then deals them again so that each file goes to another thread. Prints, for each of the two
 * passes, a line of JSON with the sum of all bytes and the requests made. */
#include "executor/store/store.h"

#include <pthread.h>
#include <stdio.h>

struct reading {
    const struct store_listing *listing;
    size_t first, step;
    pthread_t thread;
    json_int_t sum;
    struct error error;
};

static bool add_file(struct reading *reading, const struct store_entry *entry) {
    struct store_file *file = NULL;
    if (!store_open(entry, &file, &reading->error))
        return false;
    size_t size = store_size(file);
    uint8_t *bytes = xmalloc(size + 1);
    bool ok = store_read(file, 0, size, bytes, &reading->error);
    for (size_t i = 0; ok && i < size; i++)
        reading->sum += bytes[i];
    free(bytes);
    store_keep(file);
    store_close(file);
    return ok;
}

static void *read_files(void *context) {
    struct reading *reading = context;
    const struct store_entry *entries = reading->listing->entries.items;
    size_t count = reading->listing->entries.count;
    for (size_t i = reading->first; i < count; i += reading->step)
        store_announce(&entries[i], 0, STORE_TO_END);
    for (size_t i = reading->first; i < count && add_file(reading, &entries[i]);)
        i += reading->step;
    store_finish_thread();
    return NULL;
}

static bool read_all(const struct store_listing *listing, size_t threads, size_t pass,
                     struct error *error) {
    struct reading *readings = xcalloc(threads, sizeof(*readings));
    for (size_t i = 0; i < threads; i++) {
        readings[i] = (struct reading){listing, .first = (i + pass) % threads, .step = threads};
        if (pthread_create(&readings[i].thread, NULL, read_files, &readings[i]) != 0)
            abort();
    }
    json_int_t sum = 0;
    for (size_t i = 0; i < threads; i++) {
        pthread_join(readings[i].thread, NULL);
        sum += readings[i].sum;
        if (readings[i].error.code != ERROR_NONE)
            *error = readings[i].error;
    }
    free(readings);
    json_t *line = json_pack("{sI so?}", "sum", sum, "storage", store_finish_task());
    json_dumpf(line, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(line);
    return error->code == ERROR_NONE;
}

int main(int argc, char **argv) {
    size_t threads = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    if (threads == 0)
        return 2;
    store_set_scratch(".");
    struct store_listing listing = {0};
    struct error error = {0};
    bool ok = store_list(argv[1], &listing, &error) && read_all(&listing, threads, 0, &error) &&
              read_all(&listing, threads, 1, &error);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    store_listing_free(&listing);
    return !ok;
}
