/* The stages between the barrier and the gang: bin edges, and which worker trains on which rows. */
#include "scheduler/jobs/train_stages.h"

/* Returns the task that gives the scales of the rows' weights. */
static task_id start_weighing(struct job *job, struct train *train) {
    task_list sums = {0}, inputs = {0};
    array_push(&sums, train->attempt.settle);
    for (size_t worker = 0; worker < train->attempt.holders.count; worker++) {
        array_push(&inputs, train->attempt.settle);
        append_loads(job, worker, &inputs);
        array_push(&sums, attempt_add_task(job, "weigh", NULL, &inputs, worker));
    }
    return attempt_add_task(job, "scales", NULL, &sums, 0);
}

/* With the edges known already, surveys only count rows. */
void start_surveys(struct job *job, struct train *train) {
    task_list surveys = {0}, inputs = {0};
    train->stage = STAGE_SURVEY;
    loaded_drop_matrices(job);
    job_phase(job, "cuts");
    train_check_gpus(job);
    task_id scales =
        train->attempt.weighs && train->loaded->cuts == 0 ? start_weighing(job, train) : 0;
    array_push(&surveys, train->attempt.settle);
    array_each (share, &train->loaded->shares) {
        array_push(&inputs, train->attempt.settle);
        array_push(&inputs, share->load);
        if (scales != 0)
            array_push(&inputs, scales);
        share->survey =
            attempt_add_task(job, "survey", json_pack("{sb}", "has_cuts", train->loaded->cuts != 0),
                             &inputs, worker_index(job, share->worker));
        array_push(&surveys, share->survey);
    }
    train->attempt.cuts = train->loaded->cuts ? train->loaded->cuts
                                              : attempt_add_task(job, "cuts", NULL, &surveys, 0);
    array_free(&surveys);
}

void take_survey(struct job *job, struct train *train, task_id task, const json_t *report) {
    array_each (share, &train->loaded->shares) {
        if (share->survey != task)
            continue;
        struct holder *holder = &train->attempt.holders.items[worker_index(job, share->worker)];
        holder->loaded_rows += json_get_int(report, "rows", 0);
        holder->valid_rows += json_get_int(report, "valid_rows", 0);
        holder->scratch_free = json_get_int(report, "scratch_free", 0);
        if (json_get_bool(report, "scratch_is_memory"))
            holder->scratch_in_memory += share->bytes_spooled;
        job_release_task(job, task);
    }
}

size_t append_loads(struct job *job, size_t worker, task_list *inputs) {
    const struct train *train = job_state(job);
    size_t before = inputs->count;
    array_each (share, &train->loaded->shares)
        if (share->worker == worker_at(job, worker)->id)
            array_push(inputs, share->load);
    return inputs->count - before;
}

static void add_move(struct job *job, size_t from, size_t to, size_t part, size_t parts) {
    struct train *train = job_state(job);
    task_list inputs = {0};
    array_push(&inputs, train->attempt.settle);
    append_loads(job, from, &inputs);
    json_t *arguments = json_pack("{si si}", "part", (int)part, "parts", (int)parts);
    array_push(&train->attempt.holders.items[to].moves,
               attempt_add_task(job, "move", arguments, &inputs, from));
}

/* Queries go to workers by a hash of their id. */
static void spread_queries(struct job *job, struct attempt *attempt, size_t parts) {
    attempt->parts = parts;
    array_each (holder, &attempt->holders) {
        array_each (move, &holder->moves)
            job_release_task(job, *move);
        holder->moves.count = holder->rows = 0;
    }
    for (size_t from = 0; from < attempt->holders.count; from++) {
        const struct holder *holder = &attempt->holders.items[from];
        for (size_t to = 0; holder->loaded_rows + holder->valid_rows > 0 && to < parts; to++)
            add_move(job, from, to, to, parts);
    }
}

/* A worker with nothing to train on stays out of the gang, so its validation rows have to leave. */
static void move_stray_rows(struct job *job, struct attempt *attempt) {
    struct holder *holders = attempt->holders.items;
    array_each (holder, &attempt->holders)
        holder->rows = holder->loaded_rows;
    for (size_t from = 0, to = 0; from < attempt->holders.count; from++) {
        if (holders[from].rows > 0 || holders[from].valid_rows == 0)
            continue;
        do
            to = (to + 1) % attempt->holders.count;
        while (holders[to].rows == 0);
        add_move(job, from, to, 0, 1);
    }
}

void take_move(struct attempt *attempt, task_id task, const json_t *report) {
    array_each (holder, &attempt->holders)
        array_each (move, &holder->moves)
            holder->rows += *move == task ? json_get_int(report, "rows", 0) : 0;
}

static uint64_t count_rows(struct train *train) {
    uint64_t rows = 0, valid_rows = 0;
    array_each (holder, &train->attempt.holders) {
        rows += holder->loaded_rows;
        valid_rows += holder->valid_rows;
    }
    json_object_set_new(train->summary, "rows", json_integer((json_int_t)rows));
    json_object_set_new(train->summary, "valid_rows", json_integer((json_int_t)valid_rows));
    return rows;
}

/* The rows are where the matrices have them. */
void return_to_matrices(struct job *job, struct train *train) {
    struct attempt *attempt = &train->attempt;
    holders_release(job, &attempt->holders);
    attempt->holders = train->loaded->holders;
    train->loaded->holders = (holder_list){0};
    array_each (holder, &attempt->holders)
        array_each (move, &holder->moves)
            attempt_own(train, *move);
    attempt->cuts =
        train->loaded->cuts ? train->loaded->cuts : attempt_own(train, add_nothing(job));
    count_rows(train);
    start_gang(job, train);
}

void start_moves(struct job *job, struct train *train) {
    train->stage = STAGE_MOVE;
    if (count_rows(train) == 0) {
        job_fail(job, &(struct error){ERROR_FAILED, "--valid-fraction leaves no row to train on"});
    } else if (job_is_ranking(job)) {
        job_phase(job, "group");
        spread_queries(job, &train->attempt, train->attempt.holders.count);
    } else {
        move_stray_rows(job, &train->attempt);
        if (train->attempt.pending.count == 0)
            start_gang(job, train);
    }
}

/* With a handful of queries, a worker may have got none. */
void end_moves(struct job *job, struct train *train) {
    for (size_t i = 0; i < train->attempt.parts; i++) {
        if (train->attempt.holders.items[i].rows == 0) {
            spread_queries(job, &train->attempt, train->attempt.parts - 1);
            return;
        }
    }
    start_gang(job, train);
}
