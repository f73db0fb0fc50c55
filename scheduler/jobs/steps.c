/* A job's steps: adding them to the graph, and calling their hooks. */
#include "scheduler/jobs/internal.h"

#include "common/text.h"

#include <assert.h>

struct pending_step {
    task_id task;
    enum step step;
    enum lifetime lifetime;
    const struct step_hooks *hooks;
    void *context;
    worker_id worker;
    uint64_t attachments; /* that have arrived */
    blob_id product;
    struct decoded answer; /* once it has come */
};

/* Keeps the first mistake only. */
static struct error *mistake_slot(struct job *job, struct error *spare) {
    return job->mistake.code == ERROR_NONE ? &job->mistake : spare;
}

/* A step for each of a thousand workers has the same spec, which is written once. */
static struct bytes spec_text(struct job *job, const json_t *spec) {
    if (spec != job->step_spec) {
        json_decref(job->step_spec);
        job->step_spec = json_incref((json_t *)spec);
        job->step_spec_text.size = 0;
        json_write(&job->step_spec_text, spec);
    }
    return buffer_bytes(&job->step_spec_text);
}

static void begin_pending(struct job *job, const struct job_step *step, task_id task,
                          worker_id worker) {
    static const struct step_hooks no_hooks;
    struct pending_step *pending = NEW(struct pending_step);
    const struct step_hooks *hooks = step->hooks ? step->hooks : &no_hooks;
    *pending =
        (struct pending_step){task, step->call.step, step->lifetime, hooks, step->context, worker};
    id_map_put(&job->steps, task, pending);
    job->awaited += step->lifetime != LIFETIME_JOB;
    if (step->lifetime == LIFETIME_ATTEMPT)
        array_push(&job->attempt_tasks, task);
}

/* NULL if the step has ended or was cancelled. */
static struct pending_step *take_pending(struct job *job, task_id task) {
    struct pending_step *pending = id_map_take(&job->steps, task);
    job->awaited -= pending != NULL && pending->lifetime != LIFETIME_JOB;
    return pending;
}

static void pending_free(struct job *job, struct pending_step *pending) {
    if (pending->product != 0)
        job->jobs->host.release(job->jobs->host.context, pending->product);
    decoded_free(&pending->answer);
    free(pending);
}

/* What a task_spec points to. */
struct written_call {
    struct buffer argument;
    task_ids inputs;
};

static struct task_spec describe_task(struct job *job, const struct job_step *step,
                                      struct written_call *written) {
    worker_id worker = step->worker ? step->worker : job->workers.items[0].id;
    const struct member_record *member = id_map_get(&job->jobs->members, worker);
    struct error spare;
    step_call_write(step->call, spec_text(job, step->spec ? step->spec : job_spec(job)),
                    member ? member->worker.memory_bytes : 0, &written->argument, &written->inputs);
    if (written->argument.size > DOCUMENT_BYTES_MAX) {
        error_set(mistake_slot(job, &spare), ERROR_FAILED,
                  "the orders for %s are past the limit of %s", step_name(step->call.step),
                  format_bytes(DOCUMENT_BYTES_MAX).text);
        written->argument.size = 0;
    }
    begin_pending(job, step, ++job->last_task, worker);
    return (struct task_spec){.id = job->last_task,
                              .function = bytes_of_text(step_name(step->call.step)),
                              .argument = buffer_bytes(&written->argument),
                              .inputs = written->inputs.items,
                              .input_count = written->inputs.count,
                              .threads = step->threads,
                              .gpus = step->gpus,
                              .memory_bytes = step->memory_bytes,
                              .worker_id = worker};
}

static void written_call_free(struct written_call *written) {
    buffer_free(&written->argument);
    array_free(&written->inputs);
}

task_id job_add_step(struct job *job, const struct job_step *step) {
    struct written_call written = {0};
    struct task_spec task = describe_task(job, step, &written);
    struct error spare;
    graph_add_task(job->jobs->graph, job->owner, &task, mistake_slot(job, &spare));
    written_call_free(&written);
    return task.id;
}

task_id job_add_gang(struct job *job, const struct job_step *members, size_t count) {
    struct task_spec *tasks = xcalloc(count, sizeof(*tasks));
    struct written_call *written = xcalloc(count, sizeof(*written));
    task_id first = job->last_task + 1;
    for (size_t i = 0; i < count; i++)
        tasks[i] = describe_task(job, &members[i], &written[i]);
    struct error spare;
    graph_add_gang(job->jobs->graph, job->owner, tasks, count, mistake_slot(job, &spare));
    for (size_t i = 0; i < count; i++)
        written_call_free(&written[i]);
    free(written);
    free(tasks);
    return first;
}

task_id step_add_wait(struct job *job, const struct step_hooks *hooks, void *context) {
    struct job_step wait = {{STEP_COUNT}, .hooks = hooks, context, .lifetime = LIFETIME_JOB};
    begin_pending(job, &wait, ++job->last_task, 0);
    return job->last_task;
}

task_id job_add_blob(struct job *job, blob_id blob, enum lifetime lifetime) {
    const struct jobs_host *host = &job->jobs->host;
    struct error spare;
    if (blob == 0)
        return 0;
    if (!graph_add_value(job->jobs->graph, job->owner, ++job->last_task, blob,
                         host->retain(host->context, blob), mistake_slot(job, &spare)))
        host->release(host->context, blob);
    if (lifetime == LIFETIME_ATTEMPT)
        array_push(&job->attempt_tasks, job->last_task);
    return job->last_task;
}

blob_id job_blob_of(const struct job *job, task_id task) {
    struct outcome outcome;
    return task != 0 && graph_outcome(job->owner, task, &outcome) ? outcome.blob : 0;
}

static void cancel(struct job *job, task_id task) {
    struct pending_step *pending = take_pending(job, task);
    if (pending == NULL)
        return;
    graph_cancel(job->jobs->graph, job->owner, task);
    pending_free(job, pending);
}

void job_release_task(struct job *job, task_id *task) {
    if (*task == 0)
        return;
    cancel(job, *task);
    graph_release(job->jobs->graph, job->owner, *task);
    *task = 0;
}

bool job_has_result(const struct job *job, task_id task, uint64_t *bytes) {
    struct outcome outcome;
    if (!graph_outcome(job->owner, task, &outcome) || outcome.code != ERROR_NONE)
        return false;
    if (bytes != NULL)
        *bytes = outcome.size;
    return true;
}

void job_tell(struct job *job, task_id first, size_t count, const struct rank_order *order) {
    const struct jobs_host *host = &job->jobs->host;
    struct buffer text = {0};
    struct run_facts run;
    record_write_text(rank_order_layout(), order, &text);
    for (task_id task = first; task < first + count; task++)
        if (graph_run_of(job->owner, task, &run))
            host->send(host->context, run.worker_link,
                       &(struct message){MSG_TELL, .tell = {run.run, buffer_bytes(&text)}});
    buffer_free(&text);
}

void job_end_attempt(struct job *job) {
    id_map_each (pending, &job->steps, struct pending_step)
        if (pending->lifetime != LIFETIME_JOB)
            cancel(job, pending->task);
    array_each (task, &job->attempt_tasks)
        job_release_task(job, task);
    array_free(&job->attempt_tasks);
}

void job_interrupt_steps(struct job *job) {
    job_end_attempt(job);
    id_map_each (step, &job->steps, struct pending_step) {
        struct pending_step pending = *step;
        job_release_task(job, &pending.task);
        if (pending.hooks->failed != NULL)
            pending.hooks->failed(job, pending.context, &(struct error){ERROR_CANCELLED});
    }
}

void job_close_steps(struct job *job) {
    job_end_attempt(job);
    id_map_each (pending, &job->steps, struct pending_step)
        job_release_task(job, &(task_id){pending->task});
    id_map_free(&job->steps);
    json_decref(job->step_spec);
    job->step_spec = NULL;
    buffer_free(&job->step_spec_text);
}

const void *step_result_report(const struct step_result *result, enum step step) {
    assert(result->step == step);
    (void)step;
    return result->report.record;
}

static void end_if_complete(struct job *job, struct pending_step *pending) {
    const struct step_answer *answer = pending->answer.record;
    if (answer == NULL || pending->attachments < answer->attachments)
        return;
    take_pending(job, pending->task);
    struct step_result result = {pending->task, pending->step, pending->context,
                                 .product = pending->product};
    struct error error;
    if (!step_report_read(pending->step, answer, &result.report, &error))
        job_fail(job, &error);
    else if (pending->hooks->done != NULL)
        pending->hooks->done(job, &result);
    decoded_free(&result.report);
    pending_free(job, pending);
}

void step_on_answer(struct job *job, task_id task, struct decoded *answer) {
    struct pending_step *pending = id_map_get(&job->steps, task);
    if (pending == NULL)
        return;
    pending->answer = decoded_take(answer);
    end_if_complete(job, pending);
}

void step_on_partition(struct job *job, task_id task) {
    struct pending_step *pending = take_pending(job, task);
    if (pending == NULL)
        return;
    pending->hooks->done(job, &(struct step_result){task, pending->step, pending->context});
    pending_free(job, pending);
}

void step_on_note(struct job *job, task_id task, const struct note *note, blob_id attachment) {
    struct pending_step *pending = id_map_get(&job->steps, task);
    if (pending == NULL)
        return;
    pending->attachments += attachment != 0 && !note_is_dispensable(note);
    if (note->kind == NOTE_PRODUCT && attachment != 0 && pending->product == 0)
        job->jobs->host.retain(job->jobs->host.context, pending->product = attachment);
    else if (pending->hooks->noted != NULL)
        pending->hooks->noted(job, pending->context, note, attachment);
    /* The hook may have cancelled the step. */
    if (!job_has_ended(job) && (pending = id_map_get(&job->steps, task)) != NULL)
        end_if_complete(job, pending);
}

static void recover_or_fail(struct job *job, worker_id worker, const struct error *error) {
    /* A step that had not begun fails only after the job has replaced its lost worker. That loss
     * has cost its attempt already. */
    bool was_replaced =
        id_map_get(&job->jobs->members, worker) == NULL && !job_has_worker(job, worker);
    if (!error_is_loss(error))
        job_fail(job, error);
    else if (!was_replaced)
        job_recover(job, error);
    else if (!job_is_selecting(job))
        job_retry(job);
}

void step_on_failure(struct job *job, task_id task, const struct error *error) {
    struct pending_step *pending = take_pending(job, task);
    if (pending == NULL)
        return;
    /* It may still be running, if only an attachment has failed. */
    graph_cancel(job->jobs->graph, job->owner, task);
    if (pending->hooks->failed == NULL || !pending->hooks->failed(job, pending->context, error))
        recover_or_fail(job, pending->worker, error);
    pending_free(job, pending);
}
