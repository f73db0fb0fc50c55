/* Before anything is loaded: are there enough groups for the folds? That mostly shows in the first
 * rows, so one column is read only until it does. */
#include "executor/steps/functions.h"
#include "executor/table/fold_key.h"
#include "executor/table/reader.h"

struct probe {
    const json_t *spec;
    const char *column;
    ARRAY(uint64_t) keys; /* the different ones so far */
    bool has_enough;
};

static bool wants(const void *probe, const struct heading *heading) {
    return strcmp(heading->name, ((const struct probe *)probe)->column) == 0;
}

static bool take_batch(void *context, const struct batch *batch, struct error *error) {
    struct probe *probe = context;
    const struct column *column = batch_column(batch, probe->column);
    size_t needed = spec_fold_slices(probe->spec);
    if (column == NULL)
        return reader_fail_absent(batch->reader, probe->column, error);
    if (column->field.kind == KIND_NESTED)
        return fail_usage(error, "column \"%s\" is nested, and cannot make folds", probe->column);
    for (size_t i = 0; i < batch->picks.count && probe->keys.count < needed; i++) {
        size_t row = picked(batch->picks, i);
        if (batch->held_out != NULL && batch->held_out[row])
            continue;
        uint64_t key = fold_key_of(column, row, NULL);
        bool is_new = true;
        array_each (seen, &probe->keys)
            is_new &= *seen != key;
        if (is_new)
            array_push(&probe->keys, key);
    }
    probe->has_enough = probe->keys.count == needed;
    return !probe->has_enough || fail(error, "there is no need to read on");
}

/* One partition at a time, so that none is downloaded ahead. */
static bool probe_share(struct probe *probe, const json_t *partitions, struct error *error) {
    json_t *findings = json_object();
    struct read_options options = {probe->spec, .wants = wants, .context = probe,
                                   .few_columns = true, .findings = findings};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(partitions); i++) {
        json_t *one = json_pack("[O]", json_array_get(partitions, i));
        ok = scan_share(one, &options, &(struct scan_visitor){take_batch, NULL, probe}, error);
        json_decref(one);
    }
    json_decref(findings);
    return ok;
}

bool folds_step(struct task *task, const struct folds_arguments *arguments, struct error *error) {
    const json_t *spec = task_spec(task);
    const char *by = json_get_text(spec, "fold-by");
    struct probe probe = {spec, by ? by : json_get_text(spec, "group")};
    bool ok = true;
    for (size_t i = 0; ok && i < arguments->plans.count; i++) {
        json_t *sources = plan_read(arguments->plans.items[i].bytes, error);
        ok = sources != NULL && probe_share(&probe, json_array_get(sources, 0), error);
        json_decref(sources);
    }
    ok = probe.has_enough || (ok && fold_values_check(spec, probe.keys.count, error));
    array_free(&probe.keys);
    return ok;
}
