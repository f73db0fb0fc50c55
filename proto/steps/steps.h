/* The steps of steps.def as C types, and their way through messages as JSON. */
#pragma once

#include "proto/steps/record.h"

/* Each use of steps.def defines the macros that it needs. */
#define VALUE(type, name) type name;
#define ONE(type, name) struct type name;
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared, not evaluated. */
#define LIST(type, name)                                                                           \
    struct {                                                                                       \
        const struct type *items;                                                                  \
        size_t count;                                                                              \
    } name;
/* NOLINTEND(bugprone-macro-parentheses) */
#define INPUT(name) struct step_input name;
#define INPUTS(name) LIST(step_input, name)
#define RECORD(name, fields)                                                                       \
    struct name {                                                                                  \
        fields                                                                                     \
    };                                                                                             \
    const struct record_layout *name##_layout(void);
#define STEP(NAME, name, arguments, report)                                                        \
    typedef struct arguments arguments_of_##NAME;                                                  \
    typedef struct report report_of_##NAME;
#include "proto/steps/expand.h"

enum step {
#define STEP(NAME, name, arguments, report) STEP_##NAME,
#include "proto/steps/expand.h"
    STEP_COUNT
};

enum note_kind {
#define NOTE(NAME, name, record) NOTE_##NAME,
#include "proto/steps/expand.h"
    NOTE_KIND_COUNT
};

struct note {
    enum note_kind kind;
    union {
#define NOTE(NAME, name, record) struct record name;
#include "proto/steps/expand.h"
    };
};

/* A step with its arguments, or with its report. The macros check that they are that step's:
 * STEP_CALL(PUBLISH, .model = {task}). */
struct step_call {
    enum step step;
    const void *arguments;
};
struct step_report {
    enum step step;
    const void *report;
};
#define STEP_CALL(NAME, ...) ((struct step_call){STEP_##NAME, &(arguments_of_##NAME){__VA_ARGS__}})
#define STEP_REPORT(NAME, ...) ((struct step_report){STEP_##NAME, &(report_of_##NAME){__VA_ARGS__}})

const char *step_name(enum step step);
/* STEP_COUNT if there is none of that name. */
enum step step_find(const char *name);

/* `spec` is the job's, already as JSON, since a thousand calls may share it. `memory_bytes` is the
 * worker's --memory. Appends the tasks that the arguments name to `inputs`, in the order in which
 * the executor expects their results. */
void step_call_write(struct step_call call, struct bytes spec, uint64_t memory_bytes,
                     struct buffer *out, task_ids *inputs);

/* What every step is given besides its arguments. */
struct step_terms {
    const json_t *spec;
    uint64_t memory_bytes;
};
/* `terms` lives as long as `out`. */
bool step_call_read(enum step step, struct bytes text, struct input_results inputs,
                    struct decoded *out, struct step_terms *terms, struct error *error);

/* What every step answers with. */
struct step_answer {
    json_t *report;  /* from step_report_to_json; NULL is a report of zeros */
    json_t *storage; /* as in common/storage_usage.h, or NULL */
    /* How many it has sent that the step must wait for: they may still be on their way. */
    uint64_t attachments;
};
json_t *step_report_to_json(struct step_report report);
void step_answer_write(const struct step_answer *answer, struct buffer *out);
/* Its record is a `struct step_answer`. */
bool step_answer_read(struct bytes text, struct decoded *out, struct error *error);
bool step_report_read(enum step step, const struct step_answer *answer, struct decoded *out,
                      struct error *error);

/* Training can go on without a checkpoint, unless the ranks have stopped to hand over. */
static inline bool note_is_dispensable(const struct note *note) {
    return note->kind == NOTE_CHECKPOINT && !note->checkpoint.is_last;
}

void note_write(const struct note *note, struct buffer *out);
/* Its record is a `struct note`. */
bool note_read(struct bytes text, struct decoded *out, struct error *error);
