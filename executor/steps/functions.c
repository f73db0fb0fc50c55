#include "executor/steps/functions.h"

bool step_run(enum step step, struct task *task, const void *arguments, struct error *error) {
#define STEP(NAME, name, argument_record, report)                                                  \
    if (step == STEP_##NAME)                                                                       \
        return name##_step(task, arguments, error);
#include "proto/steps/expand.h"
    return fail(error, "there is no such step");
}

void task_write_json(struct task *task, const json_t *json) {
    struct buffer text = {0};
    json_write(&text, json);
    task_write(task, text.data, text.size);
    buffer_free(&text);
}

bool task_attach_json(struct task *task, const json_t *product, struct error *error) {
    struct buffer text = {0};
    json_write(&text, product);
    bool ok = task_attach_product(task, buffer_bytes(&text), error);
    buffer_free(&text);
    return ok;
}

bool input_read_json(struct step_input input, json_t **out, struct error *error) {
    *out = input.is_present ? json_from_bytes(input.bytes, error) : NULL;
    return !input.is_present || *out != NULL;
}

bool task_dataset(const struct task *task, const struct worker_rows *rows, struct dataset *out,
                  struct error *error) {
    bool ok = dataset_init(out, task_scratch(task), task_spec(task), rows->schema.bytes, error);
    for (size_t i = 0; ok && i < rows->shares.count; i++) {
        const struct spooled_share *share = &rows->shares.items[i];
        for (size_t set = 0; ok && set < share->rows_before.count; set++)
            ok = dataset_add_share(out, share->number, set, share->rows_before.items[set].rows,
                                   error);
    }
    return ok;
}
