/* The order of the stages of one attempt at training. */
#include "scheduler/jobs/train_stages.h"

const struct job_worker *worker_at(const struct job *job, size_t index) {
    size_t count;
    return &job_workers(job, &count)[index];
}

bool job_is_ranking(const struct job *job) {
    return json_get_text(job_spec(job), "group") != NULL;
}

task_id attempt_own(struct train *train, task_id task) {
    array_push(&train->attempt.tasks, task);
    return task;
}

task_id attempt_await(struct train *train, task_id task) {
    array_push(&train->attempt.pending, task);
    return attempt_own(train, task);
}

json_t *run_arguments(const struct train *train, json_t *more) {
    json_t *arguments = more ? more : json_object();
    json_object_set(arguments, "spec", train->orders.spec);
    return arguments;
}

task_id attempt_add_task(struct job *job, const char *function, json_t *more, task_list *inputs,
                         size_t worker) {
    struct train *train = job_state(job);
    task_id id =
        job_add_task(job, &(struct job_task){function, run_arguments(train, more), inputs->items,
                                             inputs->count, worker_at(job, worker)->id});
    array_free(inputs);
    return attempt_await(train, id);
}

task_id add_nothing(struct job *job) {
    return job_add_barrier(job, NULL, 0);
}

static void start_publishing(struct job *job, struct train *train) {
    task_list inputs = {0};
    array_push(&inputs, attempt_own(train, job_add_blob(job, job_model(job))));
    train->stage = STAGE_PUBLISH;
    attempt_add_task(job, "publish", NULL, &inputs, 0);
}

void train_begin_attempt(struct job *job) {
    struct train *train = job_state(job);
    size_t count;
    const struct job_worker *workers = job_workers(job, &count);
    for (size_t i = 0; i < count; i++)
        array_push(&train->attempt.holders,
                   (struct holder){workers[i].id, .scratch_free = UINT64_MAX});
    json_object_del(train->summary, "rounds");
    json_object_del(train->summary, "refusal");
    json_object_del(train->summary, "undelivered");
    if (train->orders.goal == GOAL_PUBLISH)
        start_publishing(job, train);
    else
        (train->is_prepared ? start_recall : start_listing)(job, train);
}

static void end_loads(struct job *job, struct train *train) {
    if (train->attempt.must_reload)
        load_again(job, train);
    else if (train->orders.goal == GOAL_SETTLED)
        train_end_run(job);
    else
        (loaded_is_ready(job) ? return_to_matrices : start_surveys)(job, train);
}

void train_take_report(struct job *job, task_id task, const json_t *report) {
    struct train *train = job_state(job);
    if (train_take_gpu_report(&train->attempt, task, report))
        return;
    if (task == train->attempt.list) {
        take_listing(job, train, report);
    } else if (task == train->attempt.settle) {
        take_settlement(job, train, report);
    } else if (task == train->attempt.checkpoint) {
        release_take_report(train, report);
    } else if (task == train->attempt.cuts) {
        train->loaded->bins = json_get_int(report, "bins", 0);
    } else if (train->stage == STAGE_SURVEY) {
        take_survey(job, train, task, report);
    } else if (train->stage == STAGE_MOVE) {
        take_move(&train->attempt, task, report);
    } else if (train->stage == STAGE_TRAIN) {
        json_object_update(train->summary, (json_t *)report);
    }
}

void train_advance(struct job *job) {
    struct train *train = job_state(job);
    if (train->attempt.pending.count > 0 || release_awaits_model(train) ||
        (train->attempt.list != 0 && !train->attempt.is_verified))
        return;
    switch (train->stage) {
    case STAGE_LIST:
        if (train->loaded->plan != 0 && train->earlier_model != 0)
            end_listing(job, train);
        break;
    case STAGE_PROBE: train->has_probed = true; /* fall through */
    case STAGE_RECALL:
    case STAGE_VERIFY: start_reading(job, train); break;
    case STAGE_LOAD: end_loads(job, train); break;
    case STAGE_SURVEY:
        /* The next run needs the edges, which may be on their way. */
        if (train->loaded->bins == 0 || train->loaded->cuts != 0)
            start_moves(job, train);
        break;
    case STAGE_MOVE: end_moves(job, train); break;
    case STAGE_TRAIN: end_gang(job, train); break;
    case STAGE_PUBLISH: train_end_run(job); break;
    case STAGE_IDLE:
    case STAGE_RESTAFF: break;
    }
}
