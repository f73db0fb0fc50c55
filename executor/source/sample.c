#include "executor/source/sample.h"

#include "common/text.h"
#include "executor/source/plan.h"

#include <math.h>
#include <sys/param.h>

/* So that the first, the last and one between them have a say. */
#define FILES_MIN 3
#define STRETCH_BYTES_MIN (128 << 10)

static bool can_be_cut(const struct store_entry *entry) {
    static const char *const read_whole[] = {".gz", ".zst", ".bz2", ".lz4", ".arrows"};
    for (size_t i = 0; i < COUNT_OF(read_whole); i++)
        if (text_ends_with(entry->path, read_whole[i]))
            return false;
    return !entry->whole_only;
}

static json_t *middle_of(const struct store_entry *entry, uint64_t bytes) {
    json_t *partition = plan_whole_file(entry, false);
    bytes = MAX(bytes, STRETCH_BYTES_MIN);
    if (entry->size > 2 * bytes && can_be_cut(entry))
        json_object_update_new(partition,
                               json_pack("{sI sI}", "begin", (json_int_t)(entry->size - bytes) / 2,
                                         "end", (json_int_t)(entry->size + bytes) / 2));
    return partition;
}

json_t *sample_of_listing(const struct store_listing *listing, const bool *is_filtered_out,
                          uint64_t bytes, uint64_t *all_bytes) {
    ARRAY(const struct store_entry *) files = {0};
    *all_bytes = 0;
    for (size_t i = 0; i < listing->entries.count; i++) {
        if (is_filtered_out != NULL && is_filtered_out[i])
            continue;
        array_push(&files, &listing->entries.items[i]);
        *all_bytes += listing->entries.items[i].size;
    }
    if (files.count == 0)
        return json_array();
    double fitting = (double)files.count * (double)bytes / fmax((double)*all_bytes, 1);
    size_t wanted = (size_t)fmax(fmin(fitting, (double)files.count), FILES_MIN);
    size_t count = wanted < files.count ? wanted : files.count;
    json_t *share = json_array();
    for (size_t i = 0; i < count; i++) {
        const struct store_entry *entry =
            files.items[count > 1 ? i * (files.count - 1) / (count - 1) : 0];
        json_array_append_new(
            share,
            middle_of(entry, count > FILES_MIN || bytes >= *all_bytes ? bytes : bytes / count));
    }
    array_free(&files);
    return share;
}
