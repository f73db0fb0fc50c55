#include "executor/steps/spooled_share.h"

#include "executor/table/dataset.h"
#include "executor/table/spool_index.h"

static bool lend_file(void *context, const char *path, struct error *error) {
    uint32_t *next_parcel = context;
    return task_lend_parcel((*next_parcel)++, path, error);
}

static bool count_rows(const char *scratch, uint64_t share, size_t set, struct row_count *out,
                       struct error *error) {
    struct buffer index = {0};
    bool ok = spool_index_read(scratch, share, set, &index, error);
    for (size_t piece = 0; ok && piece < index.size / sizeof(uint64_t); piece++)
        out->rows += ((const uint64_t *)index.data)[piece];
    buffer_free(&index);
    return ok;
}

bool spooled_share_deliver(struct task *task, uint64_t share, uint64_t spooled_bytes,
                           struct error *error) {
    const char *scratch = task_scratch(task);
    size_t set_count = spec_set_count(task_spec(task));
    struct row_count *sets = xcalloc(set_count, sizeof(*sets));
    struct buffer summary = {0};
    bool ok = share_files_visit(scratch, share, set_count, lend_file, &(uint32_t){0}, error) &&
              share_summary_read(scratch, share, &summary, error);
    for (size_t set = 0; ok && set < set_count; set++)
        ok = count_rows(scratch, share, set, &sets[set], error);
    if (ok) {
        task_write(task, summary.data, summary.size);
        task_report(task, STEP_REPORT(LOAD, {sets, set_count}, spooled_bytes, task_run(task)));
    }
    buffer_free(&summary);
    free(sets);
    return ok;
}
