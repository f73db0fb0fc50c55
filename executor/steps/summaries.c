#include "executor/steps/summaries.h"

#include "executor/table/text/census.h"

json_t *summaries_json(json_t *sets, json_t *findings) {
    return json_pack("{so so*}", "sets", sets, "findings", findings);
}

static void make_sets(struct summaries *summaries, size_t count) {
    while (summaries->sets.count < count)
        array_push(&summaries->sets, (struct summary){0});
}

bool summaries_append(void *context, struct bytes result, struct error *error) {
    struct summaries *summaries = context;
    json_t *later = json_from_bytes(result, error);
    const json_t *sets = json_object_get(later, "sets");
    make_sets(summaries, json_array_size(sets));
    for (size_t set = 0; set < json_array_size(sets); set++)
        summary_merge(&summaries->sets.items[set], json_array_get(sets, set));
    if (summaries->findings == NULL)
        summaries->findings = json_object();
    findings_append(summaries->findings, json_object_get(later, "findings"));
    json_decref(later);
    return later != NULL;
}

bool summaries_read(const struct step_input *results, size_t count, size_t set_count,
                    struct summaries *out, struct error *error) {
    *out = (struct summaries){0};
    make_sets(out, set_count);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = summaries_append(out, results[i].bytes, error);
    return ok;
}

static json_t *describe(const struct summaries *summaries) {
    json_t *sets = json_array();
    array_each (summary, &summaries->sets)
        json_array_append_new(sets, summary_to_json(summary));
    return summaries_json(sets, json_incref(summaries->findings));
}

void summaries_to_text(const struct summaries *summaries, struct buffer *out) {
    json_t *result = describe(summaries);
    json_write(out, result);
    json_decref(result);
}

void summaries_write(const struct summaries *summaries, struct task *task) {
    json_t *result = describe(summaries);
    task_write_json(task, result);
    json_decref(result);
}

void summaries_free(struct summaries *summaries) {
    array_each (summary, &summaries->sets)
        summary_free(summary);
    array_free(&summaries->sets);
    json_decref(summaries->findings);
}

bool merge_summaries_step(struct task *task, const struct merge_arguments *arguments,
                          struct error *error) {
    struct summaries merged;
    bool ok = summaries_read(arguments->results.items, arguments->results.count, 0, &merged, error);
    if (ok)
        summaries_write(&merged, task);
    summaries_free(&merged);
    return ok;
}
