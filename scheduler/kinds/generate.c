/* Generating: check the folder -> each worker writes a run of the files. A file depends only on the
 * spec and its number, so a run that is lost is simply written again. */
#include "scheduler/kinds/kinds.h"

#include <sys/param.h>

#define FILES_MIN 8
#define FILE_BYTES_MAX (64 << 20)

struct file_run {
    uint64_t first, end;
    uint64_t rows_written;
    enum { FILES_DUE, FILES_WRITING, FILES_WRITTEN } state;
};

struct generate {
    uint64_t files, rows_written;
    bool has_checked_folder;
    ARRAY(struct file_run) runs;
};

static int64_t default_files(const json_t *spec) {
    int64_t rows = json_get_int(spec, "rows", 1);
    int64_t rows_per_file = FILE_BYTES_MAX / 4 / (json_get_int(spec, "features", 1) + 1);
    return MAX((rows + rows_per_file - 1) / rows_per_file, MIN(rows, FILES_MIN));
}

static void start(struct job *job) {
    struct generate *state = job_state(job);
    uint64_t all_threads = 0, threads = 0, first = 0;
    state->files = json_get_int(job_spec(job), "partitions", default_files(job_spec(job)));
    for (size_t i = 0; i < job_worker_count(job); i++)
        all_threads += job_worker_at(job, i)->threads;
    for (size_t i = 0; i < job_worker_count(job); i++) {
        threads += job_worker_at(job, i)->threads;
        uint64_t end = state->files * threads / MAX(all_threads, 1);
        array_push(&state->runs,
                   (struct file_run){first, end, .state = first < end ? FILES_DUE : FILES_WRITTEN});
        first = end;
    }
}

static void take_check(struct job *job, struct step_result *result) {
    (void)result;
    ((struct generate *)job_state(job))->has_checked_folder = true;
}

static void take_files(struct job *job, struct step_result *result) {
    ((struct file_run *)result->context)->state = FILES_WRITTEN;
    job_forgive_losses(job);
}

static void take_progress(struct job *job, void *context, const struct note *note, blob_id blob) {
    (void)blob;
    struct generate *state = job_state(job);
    if (note->kind != NOTE_PROGRESS)
        return;
    ((struct file_run *)context)->rows_written += note->progress.amount;
    state->rows_written += note->progress.amount;
    job_progress(job, state->rows_written, json_get_int(job_spec(job), "rows", 0), "rows");
}

static bool take_failure(struct job *job, void *context, const struct error *error) {
    (void)error;
    struct file_run *run = context;
    ((struct generate *)job_state(job))->rows_written -= run->rows_written;
    *run = (struct file_run){run->first, run->end};
    return false;
}

static void write_files(struct job *job, const struct generate *state, struct file_run *run) {
    static const struct step_hooks hooks = {take_files, take_progress, take_failure};
    size_t index = (size_t)(run - state->runs.items) % job_worker_count(job);
    const struct job_worker *worker = job_worker_at(job, index);
    run->state = FILES_WRITING;
    job_add_step(job, &(struct job_step){STEP_CALL(GENERATE, state->files, run->first, run->end),
                                         worker->id, &hooks, run, .lifetime = LIFETIME_JOB,
                                         .threads = MIN(worker->threads, run->end - run->first)});
}

static void advance(struct job *job) {
    static const struct step_hooks check_hooks = {take_check};
    struct generate *state = job_state(job);
    const json_t *spec = job_spec(job);
    job_phase(job, "write");
    if (!state->has_checked_folder) {
        job_add_step(
            job, &(struct job_step){STEP_CALL(CHECK_FOLDER, state->files), .hooks = &check_hooks});
        return;
    }
    bool is_done = true;
    array_each (run, &state->runs) {
        if (run->state == FILES_DUE)
            write_files(job, state, run);
        is_done &= run->state == FILES_WRITTEN;
    }
    if (is_done)
        job_finish(job,
                   json_pack("{sO sO sI}", "rows", json_object_get(spec, "rows"), "features",
                             json_object_get(spec, "features"), "files", (json_int_t)state->files));
}

static void close_state(struct job *job) {
    array_free(&((struct generate *)job_state(job))->runs);
}

const struct job_kind generate_job = {"generate", sizeof(struct generate), start, advance,
                                      .close = close_state};
