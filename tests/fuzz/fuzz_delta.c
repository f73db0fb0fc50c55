/* The input as the one commit of a Delta table, whose files are listed and never opened. */
#include "executor/lake/snapshot.h"
#include "tests/fuzz/fuzz.h"

#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char name[] = "00000000000000000000.json";
    char folder[] = "/tmp/copse-fuzz-XXXXXX";
    INSIST(mkdtemp(folder) != NULL);
    struct store_entry commit = {store_join(folder, name), "", size, strlen(folder)};
    struct store_listing files = {0};
    struct error error;
    json_t *spec = json_pack("{ss}", "where", "a > 1 or not (b = x and c.d is null)");
    struct snapshot snapshot = {folder, .pin = json_object(), .out = &files};
    FILE *file = fopen(commit.path, "w");
    INSIST(file != NULL && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    INSIST(filter_init(&snapshot.filter, spec, &error));
    bool ok = delta_list(&snapshot, &(struct store_listing){{&commit, 1}}, &error);
    array_each (entry, &files.entries)
        INSIST(!ok || (entry->size > 0 && entry->table_notes[0] == '{'));
    snapshot_free(&snapshot);
    store_listing_free(&files);
    json_decref(snapshot.pin);
    json_decref(spec);
    unlink(commit.path);
    rmdir(folder);
    free(commit.path);
    return 0;
}
