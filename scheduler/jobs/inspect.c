/* An inspection: list -> a task for each share -> judge. As in training, the verdict on the types
 * of text files may have them read once more. */
#include "common/array.h"
#include "scheduler/jobs/kinds.h"

struct inspect {
    task_id list, judge;
    json_t *plan; /* the list task's report */
    json_t *problems, *warnings;
    uint64_t shares, shares_done;
};

static void start(struct job *job) {
    struct inspect *state = job_state(job);
    state->problems = json_array();
    state->warnings = json_array();
    job_phase(job, "list");
    state->list = job_add_listing(job);
}

static void add_pass(struct job *job, struct inspect *state, json_t *types) {
    ARRAY(task_id) reads = {0};
    size_t count;
    const struct job_worker *workers = job_workers(job, &count);
    for (size_t worker = 0, share = 0; worker < count; worker++) {
        for (size_t thread = 0; thread < workers[worker].threads; thread++) {
            json_t *part = json_array_get(json_object_get(state->plan, "shares"), share++);
            if (json_get_int(part, "bytes", 0) == 0)
                continue;
            json_t *arguments =
                job_arguments(job, json_pack("{sO sO*}", "part", part, "types", types));
            array_push(&reads,
                       job_add_task(job, &(struct job_task){"inspect", arguments, &state->list, 1,
                                                            workers[worker].id}));
        }
    }
    state->shares = reads.count;
    state->shares_done = 0;
    state->judge = job_add_task(
        job, &(struct job_task){"judge", job_arguments(job, NULL), reads.items, reads.count});
    array_free(&reads);
}

/* A second pass finds much of what the first did. */
static void add_new(json_t *texts, json_t *text) {
    if (json_is_string(text) && !json_has_text(texts, json_string_value(text)))
        json_array_append(texts, text);
}

static void take_verdict(struct job *job, struct inspect *state, const json_t *report) {
    size_t index;
    json_t *item;
    json_array_foreach (json_object_get(report, "problems"), index, item)
        add_new(state->problems, item);
    json_array_foreach (json_object_get(report, "notes"), index, item) {
        add_new(state->warnings, json_object_get(item, "warn"));
        add_new(state->warnings, json_object_get(item, "say"));
    }
    if (json_object_get(report, "types") != NULL) {
        add_pass(job, state, json_object_get(report, "types"));
        return;
    }
    json_t *summary = json_deep_copy(report);
    json_object_del(summary, "notes");
    json_object_set(summary, "problems", state->problems);
    json_object_set(summary, "warnings", state->warnings);
    json_object_set(summary, "files", json_object_get(state->plan, "files"));
    json_object_set(summary, "bytes", json_object_get(state->plan, "bytes"));
    job_finish(job, summary);
}

static void task_done(struct job *job, task_id task, const json_t *report) {
    struct inspect *state = job_state(job);
    if (task == state->list) {
        state->plan = json_deep_copy(report);
        job_phase(job, "read");
        add_pass(job, state, NULL);
    } else if (task == state->judge) {
        take_verdict(job, state, report);
    } else {
        job_progress(job, ++state->shares_done, state->shares, "shares");
    }
}

static void free_state(void *memory) {
    struct inspect *state = memory;
    json_decref(state->plan);
    json_decref(state->problems);
    json_decref(state->warnings);
}

const struct job_kind inspect_job = {"inspect", sizeof(struct inspect), start, task_done,
                                     .free_state = free_state};
