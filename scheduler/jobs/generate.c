#include "scheduler/jobs/kinds.h"

#define PARTS_MIN 8
#define PART_BYTES_MAX (64 << 20)

struct generate {
    task_id check;
    int64_t parts, rows_done, tasks_left;
};

static int64_t default_parts(const json_t *spec) {
    int64_t rows = json_get_int(spec, "rows", 1);
    int64_t rows_per_part = PART_BYTES_MAX / 4 / (json_get_int(spec, "features", 1) + 1);
    int64_t parts = (rows + rows_per_part - 1) / rows_per_part;
    return parts > PARTS_MIN ? parts : rows < PARTS_MIN ? rows : PARTS_MIN;
}

static void start(struct job *job) {
    struct generate *state = job_state(job);
    state->parts = json_get_int(job_spec(job), "partitions", default_parts(job_spec(job)));
    json_t *arguments = job_arguments(job, json_pack("{sI}", "parts", (json_int_t)state->parts));
    job_phase(job, "write");
    state->check = job_add_task(job, &(struct job_task){"check-output", arguments});
}

static void add_writers(struct job *job, struct generate *state) {
    size_t count;
    const struct job_worker *workers = job_workers(job, &count);
    json_int_t threads = 0;
    for (size_t i = 0; i < count; i++)
        threads += workers[i].threads;
    for (; state->tasks_left < threads && state->tasks_left < state->parts; state->tasks_left++) {
        json_t *arguments = json_pack("{sI sI sI}", "first", (json_int_t)state->tasks_left, "step",
                                      threads, "parts", (json_int_t)state->parts);
        job_add_task(job, &(struct job_task){"generate", job_arguments(job, arguments)});
    }
}

static void task_done(struct job *job, task_id task, const json_t *report) {
    (void)report;
    struct generate *state = job_state(job);
    const json_t *spec = job_spec(job);
    if (task == state->check)
        add_writers(job, state);
    else if (--state->tasks_left == 0)
        job_finish(job,
                   json_pack("{sO sO sI}", "rows", json_object_get(spec, "rows"), "features",
                             json_object_get(spec, "features"), "files", (json_int_t)state->parts));
}

static void task_noted(struct job *job, task_id task, const json_t *note, blob_id attachment) {
    (void)task, (void)attachment;
    struct generate *state = job_state(job);
    state->rows_done += json_get_int(note, "rows", 0);
    job_progress(job, state->rows_done, json_get_int(job_spec(job), "rows", 0), "rows");
}

const struct job_kind generate_job = {"generate", sizeof(struct generate), start, task_done,
                                      task_noted};
