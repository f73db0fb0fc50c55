/* A training job. Each stage adds tasks, and the next begins when all of them have ended:
 *
 *   list, prepare -> loads | barrier | settle -> surveys, cuts -> moves -> the gang of ranks
 *
 * Settling may send the job back to the loads, if text files were read with wrong types. */
#include "common/array.h"
#include "common/text.h"
#include "scheduler/jobs/kinds.h"

#define LOAD_PASSES_MAX 3

enum stage { STAGE_LIST, STAGE_LOAD, STAGE_SURVEY, STAGE_MOVE, STAGE_TRAIN };

typedef ARRAY(task_id) task_list;

/* What one thread loads. */
struct share {
    size_t worker, number;
    json_t *part;
    task_id load, survey;
};

/* What one worker holds. */
struct holder {
    uint64_t loaded_rows, valid_rows; /* in its spools */
    uint64_t rows;                    /* that it trains on */
    task_list moves;                  /* that bring it rows */
    task_id rank;
};

struct train {
    enum stage stage;
    size_t awaited; /* tasks of the stage, and in the last also the model */
    task_id upload, list, prepare, barrier, settle, cuts;
    ARRAY(struct share) shares;
    ARRAY(struct holder) holders; /* as in job_workers */
    size_t load_passes;
    size_t parts; /* for ranking: among how many workers the queries are spread */
    uint64_t done, bytes;
    double bytes_per_row;
    json_t *types; /* with which to load again */
    json_t *summary;
};

static const struct job_worker *worker_at(const struct job *job, size_t index) {
    size_t count;
    return &job_workers(job, &count)[index];
}

static bool is_ranking(const struct job *job) {
    return json_get_text(job_spec(job), "group") != NULL;
}

/* `more` is the arguments besides the spec. Empties `inputs`. */
static task_id add_task(struct job *job, const char *function, json_t *more, task_list *inputs,
                        size_t worker) {
    struct train *train = job_state(job);
    task_id id =
        job_add_task(job, &(struct job_task){function, job_arguments(job, more), inputs->items,
                                             inputs->count, worker_at(job, worker)->id});
    array_free(inputs);
    train->awaited++;
    return id;
}

static void start(struct job *job) {
    struct train *train = job_state(job);
    size_t count;
    job_workers(job, &count);
    while (train->holders.count < count)
        array_push(&train->holders, (struct holder){0});
    train->summary = json_object();
    job_phase(job, "list");
    task_list inputs = {0};
    if (job_upload(job, "init", 0) != 0)
        array_push(&inputs, train->upload = job_add_blob(job, job_upload(job, "init", 0)));
    train->prepare = add_task(job, "prepare", json_pack("{si}", "workers", (int)count), &inputs, 0);
    train->list = job_add_listing(job);
    train->awaited++;
}

static void take_plan(struct job *job, struct train *train, const json_t *report) {
    const json_t *parts = json_object_get(report, "shares");
    for (size_t worker = 0, number = 0; worker < train->holders.count; worker++) {
        for (size_t thread = 0; thread < worker_at(job, worker)->threads; thread++, number++) {
            json_t *part = json_array_get(parts, number);
            if (json_get_int(part, "bytes", 0) > 0)
                array_push(&train->shares, (struct share){worker, number, json_incref(part)});
        }
    }
    uint64_t files = json_get_int(report, "files", 0);
    train->bytes = json_get_int(report, "bytes", 0);
    job_say(job, "reading %s file%s, %s", format_count(files).text, plural(files),
            format_bytes(train->bytes).text);
}

static void start_loads(struct job *job, struct train *train) {
    train->stage = STAGE_LOAD;
    train->done = 0;
    if (train->load_passes++ == 0)
        job_phase(job, "load");
    else
        job_say(job, "reading again, now that the types of all columns are known");
    task_list loads = {0}, inputs = {0};
    array_each (share, &train->shares) {
        array_push(&inputs, train->list);
        array_push(&inputs, train->prepare);
        json_t *arguments = json_pack("{sI sO sO*}", "share", (json_int_t)share->number, "part",
                                      share->part, "types", train->types);
        share->load = add_task(job, "load", arguments, &inputs, share->worker);
        array_push(&loads, share->load);
    }
    array_push(&inputs, train->barrier = job_add_barrier(job, loads.items, loads.count));
    array_push(&inputs, train->prepare);
    array_each (load, &loads)
        array_push(&inputs, *load);
    train->settle = add_task(job, "settle", json_pack("{sO*}", "types", train->types), &inputs, 0);
    array_free(&loads);
    json_decref(train->types);
    train->types = NULL;
}

static void take_settlement(struct train *train, const json_t *report) {
    static const char *const shown[] = {"features", "objective", "dropped_rows"};
    train->types = json_incref(json_object_get(report, "types"));
    train->bytes_per_row = json_get_number(report, "bytes_per_row", 0);
    for (size_t i = 0; train->types == NULL && i < COUNT_OF(shown); i++)
        json_object_set(train->summary, shown[i], json_object_get(report, shown[i]));
}

static void start_surveys(struct job *job, struct train *train) {
    train->stage = STAGE_SURVEY;
    job_phase(job, "cuts");
    task_list surveys = {0}, inputs = {0};
    array_push(&surveys, train->settle);
    array_each (share, &train->shares) {
        array_push(&inputs, train->settle);
        array_push(&inputs, share->load);
        share->survey = add_task(job, "survey", NULL, &inputs, share->worker);
        array_push(&surveys, share->survey);
    }
    train->cuts = add_task(job, "cuts", NULL, &surveys, 0);
    array_each (share, &train->shares)
        job_release_task(job, share->survey);
}

static void take_survey(struct train *train, task_id task, const json_t *report) {
    array_each (share, &train->shares) {
        if (share->survey != task)
            continue;
        train->holders.items[share->worker].loaded_rows += json_get_int(report, "rows", 0);
        train->holders.items[share->worker].valid_rows += json_get_int(report, "valid_rows", 0);
    }
}

static size_t append_loads(const struct train *train, size_t worker, task_list *inputs) {
    size_t before = inputs->count;
    array_each (share, &train->shares)
        if (share->worker == worker)
            array_push(inputs, share->load);
    return inputs->count - before;
}

static void add_move(struct job *job, size_t from, size_t to, size_t part, size_t parts) {
    struct train *train = job_state(job);
    task_list inputs = {0};
    array_push(&inputs, train->settle);
    append_loads(train, from, &inputs);
    json_t *arguments = json_pack("{si si}", "part", (int)part, "parts", (int)parts);
    array_push(&train->holders.items[to].moves, add_task(job, "move", arguments, &inputs, from));
}

/* Queries go to workers by a hash of their id. */
static void spread_queries(struct job *job, struct train *train, size_t parts) {
    train->parts = parts;
    array_each (holder, &train->holders) {
        array_each (move, &holder->moves)
            job_release_task(job, *move);
        holder->moves.count = holder->rows = 0;
    }
    for (size_t from = 0; from < train->holders.count; from++) {
        const struct holder *holder = &train->holders.items[from];
        for (size_t to = 0; holder->loaded_rows + holder->valid_rows > 0 && to < parts; to++)
            add_move(job, from, to, to, parts);
    }
}

/* A worker with nothing to train on stays out of the gang, so its validation rows have to leave. */
static void move_stray_rows(struct job *job, struct train *train) {
    struct holder *holders = train->holders.items;
    array_each (holder, &train->holders)
        holder->rows = holder->loaded_rows;
    for (size_t from = 0, to = 0; from < train->holders.count; from++) {
        if (holders[from].rows > 0 || holders[from].valid_rows == 0)
            continue;
        do
            to = (to + 1) % train->holders.count;
        while (holders[to].rows == 0);
        add_move(job, from, to, 0, 1);
    }
}

static void start_moves(struct job *job, struct train *train) {
    uint64_t rows = 0, valid_rows = 0;
    array_each (holder, &train->holders) {
        rows += holder->loaded_rows;
        valid_rows += holder->valid_rows;
    }
    json_object_set_new(train->summary, "rows", json_integer((json_int_t)rows));
    json_object_set_new(train->summary, "valid_rows", json_integer((json_int_t)valid_rows));
    train->stage = STAGE_MOVE;
    if (rows == 0) {
        job_fail(job, &(struct error){ERROR_FAILED, "--valid-fraction leaves no row to train on"});
        train->awaited++;
    } else if (is_ranking(job)) {
        job_phase(job, "group");
        spread_queries(job, train, train->holders.count);
    } else {
        move_stray_rows(job, train);
    }
}

static void take_move(struct train *train, task_id task, const json_t *report) {
    array_each (holder, &train->holders)
        array_each (move, &holder->moves)
            holder->rows += *move == task ? json_get_int(report, "rows", 0) : 0;
}

static bool some_part_is_empty(const struct train *train) {
    for (size_t i = 0; i < train->parts; i++)
        if (train->holders.items[i].rows == 0)
            return true;
    return false;
}

static struct job_task describe_rank(struct job *job, const struct train *train, size_t index) {
    const struct job_worker *worker = worker_at(job, index);
    const struct holder *holder = &train->holders.items[index];
    task_list inputs = {0};
    array_push(&inputs, train->settle);
    array_push(&inputs, train->cuts);
    array_push(&inputs, train->prepare);
    size_t loads = is_ranking(job) ? 0 : append_loads(train, index, &inputs);
    array_each (move, &holder->moves)
        array_push(&inputs, *move);
    job_say(job, "%s: %s rows, about %s, %u thread%s", worker->name,
            format_count(holder->rows).text,
            format_bytes((uint64_t)(train->bytes_per_row * (double)holder->rows)).text,
            worker->threads, plural(worker->threads));
    return (struct job_task){
        "rank",       job_arguments(job, json_pack("{si}", "loads", (int)loads)),
        inputs.items, inputs.count,
        worker->id,   worker->threads};
}

static void start_gang(struct job *job, struct train *train) {
    ARRAY(struct job_task) members = {0};
    train->stage = STAGE_TRAIN;
    train->done = 0;
    for (size_t i = 0; i < train->holders.count; i++) {
        if (train->holders.items[i].rows > 0)
            array_push(&members, describe_rank(job, train, i));
        else
            job_say(job, "%s: no rows, so it does not train", worker_at(job, i)->name);
    }
    job_phase(job, "matrix");
    task_id *ranks = xcalloc(members.count, sizeof(task_id)), *next = ranks;
    job_add_gang(job, members.items, members.count, ranks);
    array_each (holder, &train->holders)
        holder->rank = holder->rows > 0 ? *next++ : 0;
    train->awaited = members.count + 1;
    array_each (member, &members)
        free((task_id *)member->inputs);
    array_free(&members);
    free(ranks);
}

static void finish(struct job *job, struct train *train) {
    json_t *workers = json_array();
    array_each (holder, &train->holders)
        json_array_append_new(workers, json_pack("{sI}", "rows", (json_int_t)holder->rows));
    json_object_set_new(train->summary, "workers", workers);
    job_finish(job, json_incref(train->summary));
}

static void end_stage(struct job *job, struct train *train) {
    switch (train->stage) {
    case STAGE_LIST: start_loads(job, train); break;
    case STAGE_LOAD:
        if (train->types == NULL)
            start_surveys(job, train);
        else if (train->load_passes < LOAD_PASSES_MAX)
            start_loads(job, train);
        else
            job_fail(job, &(struct error){ERROR_FAILED, "the types of the columns do not settle"});
        break;
    case STAGE_SURVEY:
        start_moves(job, train);
        if (train->awaited == 0)
            start_gang(job, train);
        break;
    case STAGE_MOVE:
        /* Only with a handful of queries. */
        if (some_part_is_empty(train))
            spread_queries(job, train, train->parts - 1);
        else
            start_gang(job, train);
        break;
    case STAGE_TRAIN: finish(job, train); break;
    }
}

static void count_bytes(struct job *job, struct train *train, const json_t *news) {
    train->done += json_get_int(news, "bytes", 0);
    job_progress(job, train->done, train->bytes, "bytes");
}

static void task_done(struct job *job, task_id task, const json_t *report) {
    struct train *train = job_state(job);
    if (task == train->barrier || task == train->upload)
        return;
    switch (train->stage) {
    case STAGE_LIST:
        if (task == train->list)
            take_plan(job, train, report);
        break;
    case STAGE_LOAD:
        if (task == train->settle)
            take_settlement(train, report);
        else
            count_bytes(job, train, report);
        break;
    case STAGE_SURVEY: take_survey(train, task, report); break;
    case STAGE_MOVE: take_move(train, task, report); break;
    case STAGE_TRAIN: json_object_update(train->summary, (json_t *)report); break;
    }
    if (--train->awaited == 0)
        end_stage(job, train);
}

static void task_noted(struct job *job, task_id task, const json_t *note, blob_id attachment) {
    struct train *train = job_state(job);
    json_t *tracker = json_object_get(note, "tracker");
    if (json_object_get(note, "bytes") != NULL)
        count_bytes(job, train, note);
    array_each (holder, &train->holders)
        if (tracker != NULL && holder->rank != 0 && holder->rank != task)
            job_tell(job, holder->rank, json_incref(tracker));
    if (json_get_bool(note, "built"))
        job_phase(job, "train");
    if (json_object_get(note, "round") != NULL) {
        job_emit(job, "round", json_deep_copy(note));
        job_progress(job, ++train->done, json_get_int(job_spec(job), "rounds", 0), "rounds");
    }
    if (attachment != 0) {
        job_set_model(job, attachment);
        if (--train->awaited == 0)
            end_stage(job, train);
    }
}

static void free_state(void *state) {
    struct train *train = state;
    array_each (share, &train->shares)
        json_decref(share->part);
    array_each (holder, &train->holders)
        array_free(&holder->moves);
    array_free(&train->shares);
    array_free(&train->holders);
    json_decref(train->types);
    json_decref(train->summary);
}

const struct job_kind train_job = {"train",
                                   sizeof(struct train),
                                   start,
                                   task_done,
                                   task_noted,
                                   .free_state = free_state,
                                   .needs_peers = true};
