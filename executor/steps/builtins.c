#include "executor/steps/builtins.h"

#include "executor/store/store.h"

static const struct {
    const char *name;
    builtin_function *function;
} builtins[] = {
    {"reach", reach_task},       {"list", list_task},
    {"prepare", prepare_task},   {"gpus", gpus_task},
    {"recall", recall_task},     {"folds", folds_task},
    {"load", load_task},         {"settle", settle_task},
    {"survey", survey_task},     {"cuts", cuts_task},
    {"move", move_task},         {"rank", rank_task},
    {"publish", publish_task},   {"check-output", check_output_task},
    {"generate", generate_task}, {"inspect", inspect_task},
    {"judge", judge_task},       {"model", model_task},
    {"predict", predict_task},   {"write", write_task},
    {"seal", seal_task},         {"measure", measure_task},
    {"metrics", metrics_task},   {"inventory", inventory_task},
    {"recheck", recheck_task},   {"spare-sources", spare_sources_task},
    {"weigh", weigh_task},       {"scales", scales_task},
};

builtin_function *builtin_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(builtins); i++)
        if (strcmp(builtins[i].name, name) == 0)
            return builtins[i].function;
    return NULL;
}

const json_t *task_spec(const struct task *task) {
    return json_object_get(task_arguments(task), "spec");
}

bool task_attach(struct task *task, const char *what, struct bytes bytes, struct error *error) {
    return task_note_with(task, json_pack("{ss}", "attached", what), bytes, error);
}

bool publish_task(struct task *task, struct error *error) {
    return store_put(json_get_text(task_spec(task), "model"), task_input(task, 0), error);
}

void task_write_json(struct task *task, const json_t *json) {
    struct buffer text = {0};
    json_write(&text, json);
    task_write(task, text.data, text.size);
    buffer_free(&text);
}

json_t *task_share(const struct task *task, size_t list_input, struct error *error) {
    const json_t *part = json_object_get(task_arguments(task), "part");
    struct bytes plan = task_input(task, list_input);
    return json_from_bytes(
        (struct bytes){plan.data + json_get_int(part, "offset", 0), json_get_int(part, "size", 0)},
        error);
}

bool task_dataset(const struct task *task, size_t first_load, size_t load_count,
                  struct dataset *out, struct error *error) {
    bool ok = dataset_init(out, task_scratch(task), task_spec(task), task_input(task, 0), error);
    for (size_t i = 0; ok && i < load_count; i++)
        ok = dataset_add_load(out, task_input(task, first_load + i), error);
    return ok;
}
