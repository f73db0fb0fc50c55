#include "proto/steps/steps.h"

#include <inttypes.h>
#include <stddef.h>

#define KIND_OF(type)                                                                              \
    _Generic((type)0, uint64_t: RECORD_UNSIGNED, int64_t: RECORD_SIGNED, double: RECORD_NUMBER,    \
             bool: RECORD_FLAG, const char *: RECORD_TEXT, json_t *: RECORD_JSON)
#define VALUE(type, name) {#name, KIND_OF(type), offsetof(self, name)},
#define ONE(type, name) {#name, RECORD_ONE, offsetof(self, name), type##_layout},
#define LIST(type, name) {#name, RECORD_LIST, offsetof(self, name), type##_layout},
#define INPUT(name) {#name, RECORD_INPUT, offsetof(self, name)},
#define INPUTS(name) {#name, RECORD_INPUTS, offsetof(self, name)},
#define RECORD(name, members)                                                                      \
    const struct record_layout *name##_layout(void) {                                              \
        typedef struct name self;                                                                  \
        static const struct record_field fields[] = {members};                                     \
        static const struct record_layout layout = {#name, sizeof(self), COUNT_OF(fields),         \
                                                    fields};                                       \
        return &layout;                                                                            \
    }
static const struct record_layout *step_answer_layout(void);
RECORD(step_answer, VALUE(json_t *, report) VALUE(json_t *, storage) VALUE(uint64_t, attachments))
#include "proto/steps/expand.h"

static const struct {
    const char *name;
    const struct record_layout *(*arguments)(void), *(*report)(void);
} steps[STEP_COUNT] = {
#define STEP(NAME, name, arguments, report) {#name, arguments##_layout, report##_layout},
#include "proto/steps/expand.h"
};

static const struct {
    const char *name;
    const struct record_layout *(*layout)(void);
} notes[NOTE_KIND_COUNT] = {
#define NOTE(NAME, name, record) {#name, record##_layout},
#include "proto/steps/expand.h"
};

const char *step_name(enum step step) {
    return steps[step].name;
}

enum step step_find(const char *name) {
    enum step step = 0;
    while (step < STEP_COUNT && strcmp(steps[step].name, name) != 0)
        step++;
    return step;
}

static bool fail_other_release(struct error *error) {
    return fail_in(error, "the scheduler and its workers disagree; use one release throughout");
}

void step_call_write(struct step_call call, struct bytes spec, uint64_t memory_bytes,
                     struct buffer *out, task_ids *inputs) {
    json_t *arguments = record_to_json(steps[call.step].arguments(), call.arguments, inputs);
    buffer_printf(out, "{\"memory_bytes\":%" PRIu64 ",\"spec\":", memory_bytes);
    buffer_append(out, spec.data, spec.size);
    buffer_printf(out, ",\"arguments\":");
    json_write(out, arguments);
    buffer_printf(out, "}");
    json_decref(arguments);
}

bool step_call_read(enum step step, struct bytes text, struct input_results inputs,
                    struct decoded *out, struct step_terms *terms, struct error *error) {
    const struct record_layout *layout = steps[step].arguments();
    *out = decoded_make(json_from_bytes(text, error), layout->size);
    *terms = (struct step_terms){json_object_get(out->json, "spec"),
                                 (uint64_t)json_get_int(out->json, "memory_bytes", 0)};
    return (out->json != NULL && record_from_json(layout, json_object_get(out->json, "arguments"),
                                                  inputs, out->record, out, error)) ||
           fail_other_release(error);
}

json_t *step_report_to_json(struct step_report report) {
    return record_to_json(steps[report.step].report(), report.report, NULL);
}

void step_answer_write(const struct step_answer *answer, struct buffer *out) {
    record_write_text(step_answer_layout(), answer, out);
}

bool step_answer_read(struct bytes text, struct decoded *out, struct error *error) {
    return record_read_text(step_answer_layout(), text, out, error) || fail_other_release(error);
}

bool step_report_read(enum step step, const struct step_answer *answer, struct decoded *out,
                      struct error *error) {
    const struct record_layout *layout = steps[step].report();
    *out = decoded_make(json_incref(answer->report), layout->size);
    return answer->report == NULL ||
           record_from_json(layout, out->json, (struct input_results){0}, out->record, out,
                            error) ||
           fail_other_release(error);
}

/* All members of a union start where it does. */
void note_write(const struct note *note, struct buffer *out) {
    json_t *json = json_pack("{so}", notes[note->kind].name,
                             record_to_json(notes[note->kind].layout(), &note->say, NULL));
    json_write(out, json);
    json_decref(json);
}

bool note_read(struct bytes text, struct decoded *out, struct error *error) {
    *out = decoded_make(json_from_bytes(text, error), sizeof(struct note));
    struct note *note = out->record;
    for (note->kind = 0; note->kind < NOTE_KIND_COUNT; note->kind++) {
        const json_t *body = json_object_get(out->json, notes[note->kind].name);
        if (body != NULL)
            return record_from_json(notes[note->kind].layout(), body, (struct input_results){0},
                                    &note->say, out, error) ||
                   fail_other_release(error);
    }
    return fail(error, "a note is of an unknown kind") || fail_other_release(error);
}
