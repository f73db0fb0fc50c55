/* The stage in which the ranks build and boost. */
#include "common/text.h"
#include "scheduler/jobs/train_stages.h"

#include <sys/param.h>

static struct job_task describe_rank(struct job *job, const struct train *train, size_t index,
                                     uint32_t portion) {
    const struct job_worker *worker = worker_at(job, index);
    const struct holder *holder = &train->attempt.holders.items[index];
    task_list inputs = {0};
    array_push(&inputs, train->attempt.settle);
    array_push(&inputs, train->attempt.cuts);
    array_push(&inputs, train->earlier_model);
    array_push(&inputs, train->attempt.checkpoint);
    size_t loads = job_is_ranking(job) ? 0 : append_loads(job, index, &inputs);
    array_each (move, &holder->moves)
        array_push(&inputs, *move);
    job_hold_rows(job, worker->id, holder->rows);
    const struct orders *orders = &train->orders;
    json_t *arguments = json_pack("{si sI si sO sI sb sb}", "loads", (int)loads, "page_cells",
                                  (json_int_t)holder->page_cells, "cached_histograms",
                                  train->attempt.cached_histograms, "files",
                                  json_object_get(train->loaded->listing, "fingerprint"),
                                  "matrices", (json_int_t)train->loaded->matrices, "only_folds",
                                  orders->only_folds, "was_paused", orders->was_paused);
    json_object_update_new(
        arguments, json_pack("{si si}", "portion", (int)portion, "portions", (int)holder->ranks));
    if (orders->until > 0 || orders->goal == GOAL_MATRICES)
        json_object_set_new(arguments, "until", json_integer(orders->until));
    return (struct job_task){"rank",
                             run_arguments(train, arguments),
                             inputs.items,
                             inputs.count,
                             worker->id,
                             worker->threads / holder->ranks,
                             MIN(holder->memory_bytes, worker->memory_bytes) / holder->ranks,
                             holder->planned_gpu_bytes > 0};
}

static void say_plan(struct job *job, const struct holder *holder) {
    const struct job_worker *worker = worker_at(job, worker_index(job, holder->worker));
    if (holder->rows == 0)
        job_say(job, "%s: no rows, so it does not train", worker->name);
    else
        job_say(job, "%s: %s rows, about %s of memory, %u thread%s", worker->name,
                format_count(holder->rows).text, format_bytes(holder->memory_bytes).text,
                worker->threads, plural(worker->threads));
    if (holder->planned_gpu_bytes > 0)
        job_say(job, "%s: %u of %u GPU%s, with about %s on each", worker->name, holder->ranks,
                worker->gpus, plural(worker->gpus), format_bytes(holder->planned_gpu_bytes).text);
}

/* Returns whether the ranks have to build them. */
static bool name_matrices(struct job *job, const struct train *train) {
    struct loaded *loaded = train->loaded;
    bool is_external = false;
    array_each (holder, &train->attempt.holders)
        is_external |= holder->page_cells > 0;
    bool is_new = loaded->matrices == 0 || is_external != loaded->is_external;
    if (is_new && loaded->matrices != 0)
        job_say(job, "rebuilding the matrices from the spool, in %s memory",
                is_external ? "external" : "the workers'");
    if (is_new && train->keeps)
        loaded->matrices = train->attempt.settle;
    loaded->is_external = is_external;
    return is_new;
}

void start_gang(struct job *job, struct train *train) {
    struct attempt *attempt = &train->attempt;
    ARRAY(struct job_task) members = {0};
    struct error error;
    attempt->is_placed = true;
    array_each (holder, &attempt->holders)
        holder->ranks = holder_rank_count(job, holder);
    if (!train_plan_memory(job, &error)) {
        train_fail_run(job, &error);
        return;
    }
    bool builds = name_matrices(job, train);
    train->stage = STAGE_TRAIN;
    if (train->owns_checkpoint)
        attempt->checkpoint =
            attempt_own(train, job_add_blob(job, job_kept(job, KEPT_CHECKPOINT, NULL)));
    else if (attempt->checkpoint == 0)
        attempt->checkpoint = attempt_own(train, add_nothing(job));
    for (size_t i = 0; i < attempt->holders.count; i++) {
        for (uint32_t portion = 0; portion < attempt->holders.items[i].ranks; portion++)
            array_push(&members, describe_rank(job, train, i, portion));
        if (builds || !train->orders.is_trial)
            say_plan(job, &attempt->holders.items[i]);
    }
    job_phase(job, builds ? "matrix" : "train");
    task_id *ranks = xcalloc(members.count, sizeof(task_id)), *next = ranks;
    job_add_gang(job, members.items, members.count, ranks);
    array_each (holder, &attempt->holders) {
        holder->first_rank = holder->ranks > 0 ? *next : 0;
        for (uint32_t portion = 0; portion < holder->ranks; portion++)
            attempt_await(train, *next++);
    }
    array_each (member, &members)
        free((task_id *)member->inputs);
    array_free(&members);
    free(ranks);
}

void end_gang(struct job *job, struct train *train) {
    const char *refusal = json_get_text(train->summary, "refusal");
    struct error error;
    if (refusal != NULL) {
        error_set(&error, ERROR_USAGE, "%s", refusal);
        job_fail(job, &error);
    } else if (train->attempt.has_model || train->orders.goal == GOAL_MATRICES) {
        train_end_run(job);
    }
}
