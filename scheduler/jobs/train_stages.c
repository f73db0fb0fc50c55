/* The stages of one attempt at training. */
#include "common/text.h"
#include "scheduler/jobs/train.h"

#include <sys/param.h>

#define LOAD_PASSES_MAX 3

static const struct job_worker *worker_at(const struct job *job, size_t index) {
    size_t count;
    return &job_workers(job, &count)[index];
}

static bool is_ranking(const struct job *job) {
    return json_get_text(job_spec(job), "group") != NULL;
}

/* The attempt releases it when it ends. */
static task_id own(struct train *train, task_id task) {
    array_push(&train->attempt.tasks, task);
    return task;
}

static task_id await(struct train *train, task_id task) {
    array_push(&train->attempt.pending, task);
    return own(train, task);
}

/* Adds the run's spec to `more`, which may be NULL. */
static json_t *run_arguments(const struct train *train, json_t *more) {
    json_t *arguments = more ? more : json_object();
    json_object_set(arguments, "spec", train->orders.spec);
    return arguments;
}

/* `more` is the arguments besides the spec. Empties `inputs`. */
static task_id add_task(struct job *job, const char *function, json_t *more, task_list *inputs,
                        size_t worker) {
    struct train *train = job_state(job);
    task_id id =
        job_add_task(job, &(struct job_task){function, run_arguments(train, more), inputs->items,
                                             inputs->count, worker_at(job, worker)->id});
    array_free(inputs);
    return await(train, id);
}

/* An input with no bytes. */
static task_id add_nothing(struct job *job) {
    return job_add_barrier(job, NULL, 0);
}

/* Checks the run's parameters, and lists the files unless that has been done. */
static void start_listing(struct job *job, struct train *train) {
    task_list inputs = {0};
    train->stage = STAGE_LIST;
    job_release_task(job, train->earlier_model);
    train->earlier_model = json_get_text(job_spec(job), "init") ? 0 : add_nothing(job);
    if (job_upload(job, "init", 0) != 0)
        array_push(&inputs, own(train, job_add_blob(job, job_upload(job, "init", 0))));
    json_t *arguments = json_pack("{si sb}", "workers", (int)train_rank_limit(job), "is_dataset",
                                  job_dataset(job) != NULL);
    train->attempt.prepare = add_task(job, "prepare", arguments, &inputs, 0);
    train->first_task = train->first_task ? train->first_task : train->attempt.prepare;
    if (train->loaded->shares.count > 0)
        return;
    job_phase(job, "list");
    train_check_gpus(job);
    job_release_task(job, train->loaded->plan);
    train->loaded->plan = 0;
    train->attempt.list = await(train, job_add_kept_listing(job));
}

/* A dataset is always read as it first was, but for the column whose fold keys are spooled. */
static json_t *reading_spec(struct job *job, const struct train *train) {
    const struct job_dataset *dataset = job_dataset(job);
    json_t *spec = json_copy((json_t *)(dataset ? dataset->spec : job_spec(job)));
    json_t *column = json_object_get(job_spec(job), "fold-by");
    json_object_set(spec, "fold-key", column ? column : train->loaded->fold_column);
    return spec;
}

static void start_load(struct job *job, struct train *train, struct share *share) {
    const struct job_worker *worker = worker_at(job, worker_index(job, share->worker));
    json_t *arguments = json_pack("{so sI sO sf sf sO* sf sI}", "spec", reading_spec(job, train),
                                  "share", (json_int_t)share->number, "part", share->part, "from",
                                  share->from, "to", share->to, "types", train->loaded->types,
                                  "worker_bytes", shares_unread_bytes(job, share->worker), "memory",
                                  (json_int_t)worker->memory_bytes);
    task_id inputs[] = {train->loaded->plan,
                        job_dataset(job) ? own(train, add_nothing(job)) : train->earlier_model};
    loaded_drop_matrices(job);
    share->load = job_add_task(job, &(struct job_task){"load", arguments, inputs, 2, worker->id});
}

static void start_loads(struct job *job, struct train *train) {
    task_list loads = {0}, inputs = {0};
    train->stage = STAGE_LOAD;
    array_each (share, &train->loaded->shares) {
        if (!share->is_loaded || !train->keeps)
            job_phase(job, "load");
        if (share->load == 0)
            start_load(job, train, share);
        array_push(&loads, share->load);
    }
    array_push(&inputs, await(train, job_add_barrier(job, loads.items, loads.count)));
    array_push(&inputs, train->earlier_model);
    array_each (load, &loads)
        array_push(&inputs, *load);
    json_t *arguments =
        json_pack("{sO* sb}", "types", train->loaded->types, "quiet", train->has_settled);
    train->attempt.settle = add_task(job, "settle", arguments, &inputs, 0);
    array_free(&loads);
}

static void start_rekeying(struct job *job, struct train *train, const char *column) {
    struct loaded *loaded = train->loaded;
    if (loaded->binning != NULL)
        job_say(job, "reading the data again for --fold-by %s, which `copse load` can be given",
                column);
    train->is_rekeying = true;
    json_decref(loaded->fold_column);
    loaded->fold_column = NULL;
    array_each (share, &loaded->shares)
        share_unload(job, share);
}

/* Comes back here after each check that has to pass before anything is read, or thrown away. */
static void start_reading(struct job *job, struct train *train) {
    const json_t *spec = job_spec(job), *column = json_object_get(spec, "fold-by");
    bool rekeys =
        column != NULL && !train->is_rekeying && !json_equal(column, train->loaded->fold_column);
    bool reads = rekeys;
    array_each (share, &train->loaded->shares)
        reads |= share->load == 0;
    if (reads && train->keeps && !train->attempt.is_verified) {
        train->stage = STAGE_VERIFY;
        train->attempt.list = await(train, job_add_listing(job));
    } else if (reads && !train->has_probed && json_object_get(spec, "folds") != NULL &&
               (column != NULL || is_ranking(job))) {
        task_list inputs = {0};
        array_push(&inputs, train->loaded->plan);
        train->stage = STAGE_PROBE;
        add_task(job, "folds", NULL, &inputs, 0);
    } else {
        if (rekeys)
            start_rekeying(job, train, json_string_value(column));
        start_loads(job, train);
    }
}

/* A checkpoint from before this scheduler's time is checked first, so that it is refused early. */
static void start_recall(struct job *job, struct train *train) {
    blob_id kept = job_kept(job, KEPT_CHECKPOINT, NULL);
    if (train->owns_checkpoint || train->orders.goal != GOAL_MODEL ||
        (kept == 0 && !json_get_text(job_spec(job), "checkpoint"))) {
        start_reading(job, train);
        return;
    }
    task_list inputs = {0};
    if (kept != 0)
        array_push(&inputs, own(train, job_add_blob(job, kept)));
    train->stage = STAGE_RECALL;
    json_t *arguments =
        json_pack("{sO}", "files", json_object_get(train->loaded->listing, "fingerprint"));
    train->attempt.checkpoint = add_task(job, "recall", arguments, &inputs, 0);
}

static void start_publishing(struct job *job, struct train *train) {
    task_list inputs = {0};
    array_push(&inputs, own(train, job_add_blob(job, job_model(job))));
    train->stage = STAGE_PUBLISH;
    add_task(job, "publish", NULL, &inputs, 0);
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
    if (train->orders.goal == GOAL_PUBLISH)
        start_publishing(job, train);
    else
        (train->is_prepared ? start_recall : start_listing)(job, train);
}

static void take_listing(struct job *job, struct train *train, const json_t *report) {
    struct error error;
    if (!(train->attempt.is_verified = loaded_check_stamp(job, report, &error))) {
        job_fail(job, &error);
    } else if (train->stage == STAGE_LIST) {
        json_decref(train->loaded->listing);
        train->loaded->listing = json_incref((json_t *)report);
    }
}

static void end_listing(struct job *job, struct train *train) {
    uint64_t files = json_get_int(train->loaded->listing, "files", 0);
    train->is_prepared = true;
    if (train->attempt.list != 0) {
        job_say(job, "reading %s file%s, %s", format_count(files).text, plural(files),
                format_bytes(json_get_int(train->loaded->listing, "bytes", 0)).text);
        shares_from_listing(job);
    }
    start_recall(job, train);
}

static void take_settlement(struct job *job, struct train *train, const json_t *report) {
    static const char *const shown[] = {"features", "objective", "dropped_rows"};
    train->attempt.must_reload = json_object_get(report, "types") != NULL;
    if (train->attempt.must_reload) {
        json_decref(train->loaded->types);
        train->loaded->types = json_incref(json_object_get(report, "types"));
        array_each (share, &train->loaded->shares)
            share_unload(job, share);
        return;
    }
    train->has_settled = true;
    if (train->is_rekeying && train->loaded->fold_column == NULL)
        train->loaded->fold_column = json_incref(json_object_get(job_spec(job), "fold-by"));
    loaded_take_settlement(job, report);
    json_decref(train->needs);
    train->needs = json_incref(json_object_get(report, "needs"));
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        json_object_set(train->summary, shown[i], json_object_get(report, shown[i]));
}

static void load_again(struct job *job, struct train *train) {
    if (++train->load_passes == LOAD_PASSES_MAX) {
        job_fail(job, &(struct error){ERROR_FAILED, "the types of the columns do not settle"});
        return;
    }
    job_say(job, "reading again, now that the types of all columns are known");
    start_loads(job, train);
}

/* With the edges known already, surveys only count rows. */
static void start_surveys(struct job *job, struct train *train) {
    task_list surveys = {0}, inputs = {0};
    train->stage = STAGE_SURVEY;
    loaded_drop_matrices(job);
    job_phase(job, "cuts");
    train_check_gpus(job);
    array_push(&surveys, train->attempt.settle);
    array_each (share, &train->loaded->shares) {
        array_push(&inputs, train->attempt.settle);
        array_push(&inputs, share->load);
        share->survey =
            add_task(job, "survey", json_pack("{sb}", "has_cuts", train->loaded->cuts != 0),
                     &inputs, worker_index(job, share->worker));
        array_push(&surveys, share->survey);
    }
    train->attempt.cuts =
        train->loaded->cuts ? train->loaded->cuts : add_task(job, "cuts", NULL, &surveys, 0);
    array_free(&surveys);
}

static void take_survey(struct job *job, struct train *train, task_id task, const json_t *report) {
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

static size_t append_loads(struct job *job, size_t worker, task_list *inputs) {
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
               add_task(job, "move", arguments, &inputs, from));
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

static void take_move(struct attempt *attempt, task_id task, const json_t *report) {
    array_each (holder, &attempt->holders)
        array_each (move, &holder->moves)
            holder->rows += *move == task ? json_get_int(report, "rows", 0) : 0;
}

static struct job_task describe_rank(struct job *job, const struct train *train, size_t index,
                                     uint32_t portion) {
    const struct job_worker *worker = worker_at(job, index);
    const struct holder *holder = &train->attempt.holders.items[index];
    task_list inputs = {0};
    array_push(&inputs, train->attempt.settle);
    array_push(&inputs, train->attempt.cuts);
    array_push(&inputs, train->earlier_model);
    array_push(&inputs, train->attempt.checkpoint);
    size_t loads = is_ranking(job) ? 0 : append_loads(job, index, &inputs);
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

static void start_gang(struct job *job, struct train *train) {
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
        attempt->checkpoint = own(train, job_add_blob(job, job_kept(job, KEPT_CHECKPOINT, NULL)));
    else if (attempt->checkpoint == 0)
        attempt->checkpoint = own(train, add_nothing(job));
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
            await(train, *next++);
    }
    array_each (member, &members)
        free((task_id *)member->inputs);
    array_free(&members);
    free(ranks);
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
static void return_to_matrices(struct job *job, struct train *train) {
    struct attempt *attempt = &train->attempt;
    holders_release(job, &attempt->holders);
    attempt->holders = train->loaded->holders;
    train->loaded->holders = (holder_list){0};
    array_each (holder, &attempt->holders)
        array_each (move, &holder->moves)
            own(train, *move);
    attempt->cuts = train->loaded->cuts ? train->loaded->cuts : own(train, add_nothing(job));
    count_rows(train);
    start_gang(job, train);
}

static void end_loads(struct job *job, struct train *train) {
    if (train->attempt.must_reload)
        load_again(job, train);
    else if (train->orders.goal == GOAL_SETTLED)
        train_end_run(job);
    else
        (loaded_is_ready(job) ? return_to_matrices : start_surveys)(job, train);
}

static void start_moves(struct job *job, struct train *train) {
    train->stage = STAGE_MOVE;
    if (count_rows(train) == 0) {
        job_fail(job, &(struct error){ERROR_FAILED, "--valid-fraction leaves no row to train on"});
    } else if (is_ranking(job)) {
        job_phase(job, "group");
        spread_queries(job, &train->attempt, train->attempt.holders.count);
    } else {
        move_stray_rows(job, &train->attempt);
        if (train->attempt.pending.count == 0)
            start_gang(job, train);
    }
}

/* With a handful of queries, a worker may have got none. */
static void end_moves(struct job *job, struct train *train) {
    for (size_t i = 0; i < train->attempt.parts; i++) {
        if (train->attempt.holders.items[i].rows == 0) {
            spread_queries(job, &train->attempt, train->attempt.parts - 1);
            return;
        }
    }
    start_gang(job, train);
}

static void end_gang(struct job *job, struct train *train) {
    const char *refusal = json_get_text(train->summary, "refusal");
    struct error error;
    if (refusal != NULL) {
        error_set(&error, ERROR_USAGE, "%s", refusal);
        job_fail(job, &error);
    } else if (train->attempt.has_model || train->orders.goal == GOAL_MATRICES) {
        train_end_run(job);
    }
}

void train_take_report(struct job *job, task_id task, const json_t *report) {
    struct train *train = job_state(job);
    if (train_take_gpu_report(&train->attempt, task, report))
        return;
    if (task == train->attempt.list) {
        take_listing(job, train, report);
    } else if (task == train->attempt.settle) {
        take_settlement(job, train, report);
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
    if (train->attempt.pending.count > 0 ||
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
