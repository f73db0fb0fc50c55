/* What training hears, and how it goes from one attempt or run to the next. */
#include "scheduler/jobs/train.h"

#include "common/text.h"

static bool list_has(const task_list *list, task_id task) {
    array_each (item, list)
        if (*item == task)
            return true;
    return false;
}

static bool is_move(const holder_list *holders, task_id task) {
    array_each (holder, holders)
        if (list_has(&holder->moves, task))
            return true;
    return false;
}

/* Loads go on meanwhile. A gang that has not ended by itself takes the matrices with it. */
static void close_attempt(struct job *job, struct train *train) {
    struct attempt *attempt = &train->attempt;
    bool is_broken = train->stage == STAGE_TRAIN && attempt->pending.count > 0;
    array_each (task, &attempt->pending)
        job_cancel_task(job, *task);
    array_each (task, &attempt->tasks)
        if (!is_move(&attempt->holders, *task))
            job_release_task(job, *task);
    if (attempt->is_placed && !is_broken)
        train->loaded->holders = attempt->holders;
    else
        holders_release(job, &attempt->holders);
    if (is_broken)
        job_evict(job);
    array_free(&attempt->tasks);
    array_free(&attempt->pending);
    *attempt = (struct attempt){0};
    train->stage = STAGE_IDLE;
}

static void end_attempt(struct job *job, struct train *train) {
    close_attempt(job, train);
    train->stage = STAGE_RESTAFF;
    job_phase(job, "recover");
    job_restaff(job);
}

static void replace_lost_shares(struct job *job) {
    uint64_t lost = shares_replace_lost(job);
    if (lost > 0)
        job_say(job, "reading %s again", format_bytes(lost).text);
}

void train_open(struct job *job, const struct course *course, bool keeps) {
    struct train *train = job_state(job);
    struct job_dataset *dataset = job_dataset(job);
    train->course = course;
    train->keeps = keeps;
    train->owns_loaded = dataset == NULL;
    train->loaded = dataset && dataset->loaded ? dataset->loaded : NEW(struct loaded);
    train->attempts = 1;
    if (dataset == NULL)
        return;
    dataset->loaded = train->loaded;
    if (train->loaded->stamp == NULL)
        train->loaded->stamp = json_incref(json_object_get(dataset->facts, "stamp"));
    if (json_object_size(dataset->facts) > 0 && !job_is_resident(job))
        job_say(job, "@%s is no longer in memory, and is rebuilt", dataset->name);
    replace_lost_shares(job);
}

void train_begin_run(struct job *job, struct orders orders) {
    struct train *train = job_state(job);
    const json_t *facts;
    json_decref(train->orders.spec);
    json_decref(train->summary);
    train->orders = orders;
    train->summary = json_object();
    train->owns_checkpoint = job_kept(job, KEPT_CHECKPOINT, &facts) != 0 && orders.is_trial;
    train->next_round = json_get_int(facts, "rounds", 0);
    train->first_task = train->failures = 0;
    train->is_prepared = train->was_killed = false;
    if (train->must_restaff)
        end_attempt(job, train);
    else
        train_begin_attempt(job);
}

void train_end_run(struct job *job) {
    struct train *train = job_state(job);
    json_t *workers = json_array();
    array_each (holder, &train->attempt.holders)
        json_array_append_new(workers,
                              json_pack("{sI si sI}", "rows", (json_int_t)holder->rows, "gpus",
                                        holder->planned_gpu_bytes ? (int)holder->ranks : 0,
                                        "planned_memory_bytes",
                                        (json_int_t)(holder->rows ? holder->memory_bytes : 0)));
    json_object_update_new(train->summary,
                           json_pack("{sO* sb so sI}", "folds",
                                     json_object_get(train->orders.spec, "folds"),
                                     "external_memory", train->loaded->is_external, "workers",
                                     workers, "attempts", (json_int_t)train->attempts));
    close_attempt(job, train);
    train->course->ended(job, json_incref(train->summary));
}

void train_fail_run(struct job *job, const struct error *error) {
    struct train *train = job_state(job);
    close_attempt(job, train);
    (train->course->failed ? train->course->failed : job_fail)(job, error);
}

static void advance(struct job *job, struct train *train) {
    if (train->attempt.has_handed_over && train->attempt.pending.count == 0)
        end_attempt(job, train);
    else
        train_advance(job);
}

void train_task_done(struct job *job, task_id task, const json_t *report) {
    struct train *train = job_state(job);
    struct share *share = share_loaded_by(job, task);
    task_list *pending = &train->attempt.pending;
    if (share != NULL) {
        share->bytes_read += json_get_int(report, "bytes", 0);
        share->bytes_spooled = json_get_int(report, "spooled", 0);
        share->is_loaded = true;
        shares_show_progress(job);
    }
    for (size_t i = 0; i < pending->count; i++) {
        if (pending->items[i] == task) {
            array_remove_unordered(pending, i);
            train_take_report(job, task, report);
            advance(job, train);
            return;
        }
    }
}

/* One from an earlier attempt of the run is as good as any. */
static void keep_checkpoint(struct job *job, struct train *train, int64_t rounds, blob_id blob) {
    const json_t *facts;
    job_kept(job, KEPT_CHECKPOINT, &facts);
    if (rounds <= json_get_int(facts, "rounds", 0) || train->attempt.has_model)
        return;
    job_keep(job, KEPT_CHECKPOINT, blob, json_pack("{sI}", "rounds", (json_int_t)rounds));
    if (train->course->checkpoint != NULL)
        train->course->checkpoint(job, blob, rounds);
    train->owns_checkpoint = true;
    train->failures = 0;
}

static void take_attachment(struct job *job, struct train *train, const json_t *note,
                            blob_id blob) {
    const char *what = json_get_text(note, "attached");
    if (strcmp(what, "model") == 0) {
        train->course->model(job, blob);
        train->attempt.has_model = true;
    } else if (strcmp(what, "checkpoint") == 0) {
        train->attempt.has_handed_over |= json_get_bool(note, "last");
    } else if (strcmp(what, "old checkpoint") == 0) {
        release_keep_schema(job, blob);
    } else {
        task_id *input = strcmp(what, "plan") == 0   ? &train->loaded->plan
                         : strcmp(what, "cuts") == 0 ? &train->loaded->cuts
                                                     : &train->earlier_model;
        *input = job_add_blob(job, blob);
    }
    advance(job, train);
}

/* Rounds that are trained again are not announced again. */
static void take_round(struct job *job, struct train *train, const json_t *note) {
    int64_t round = json_get_int(note, "round", 0);
    json_t *scores = NULL;
    if (round >= train->next_round) {
        scores =
            json_pack("{sI sO sO*}", "round", (json_int_t)round, "metrics",
                      json_object_get(note, "metrics"), "spread", json_object_get(note, "spread"));
        train->next_round = round + 1;
    }
    train->course->round(job, scores, json_get_int(note, "done", 0));
}

void train_task_noted(struct job *job, task_id task, const json_t *note, blob_id attachment) {
    struct train *train = job_state(job);
    struct share *share = share_loaded_by(job, task);
    if (share != NULL) {
        share->bytes_read += json_get_int(note, "bytes", 0);
        shares_show_progress(job);
    }
    if (attachment != 0 && json_object_get(note, "rounds") != NULL && train->first_task != 0 &&
        task > train->first_task)
        keep_checkpoint(job, train, json_get_int(note, "rounds", 0), attachment);
    if (!list_has(&train->attempt.tasks, task))
        return;
    json_t *tracker = json_object_get(note, "tracker");
    array_each (holder, &train->attempt.holders)
        for (task_id rank = holder->first_rank; rank < holder->first_rank + holder->ranks; rank++)
            if (tracker != NULL && rank != task)
                job_tell(job, rank, json_incref(tracker));
    if (json_get_bool(note, "built")) {
        train->attempt.is_boosting = true;
        if (train->keeps)
            loaded_note_matrices(job);
        if (train->orders.goal == GOAL_MODEL)
            job_phase(job, "train");
    }
    if (json_object_get(note, "round") != NULL)
        take_round(job, train, note);
    if (attachment != 0)
        take_attachment(job, train, note, attachment);
}

static void recover(struct job *job, struct train *train, const struct error *cause) {
    int64_t allowed = json_get_int(job_spec(job), "attempts", 1);
    if (train->stage == STAGE_RESTAFF)
        return;
    if (train->attempt.has_model && json_object_get(train->summary, "rounds") != NULL) {
        train->must_restaff = true;
        train_end_run(job);
    } else if (++train->failures < allowed) {
        job_warn(job, "%s; going on with the workers that are there", cause->message);
        end_attempt(job, train);
    } else {
        struct error error = *cause;
        if (allowed > 1)
            error_prefix(&error, "gave up after %d attempts in a row (see --attempts); the last",
                         (int)allowed);
        (cause->code != ERROR_WORKER_LOST && train->stage == STAGE_TRAIN ? train_fail_run
                                                                         : job_fail)(job, &error);
    }
}

void train_task_failed(struct job *job, task_id task, const struct error *error) {
    struct train *train = job_state(job);
    struct share *share = share_loaded_by(job, task);
    if (share == NULL && !list_has(&train->attempt.tasks, task))
        return;
    if (error->code != ERROR_WORKER_LOST && error->code != ERROR_CRASHED &&
        error->code != ERROR_KILLED) {
        bool is_own = task == train->attempt.prepare || task == train->attempt.settle ||
                      train->stage == STAGE_TRAIN;
        (is_own ? train_fail_run : job_fail)(job, error);
        return;
    }
    if (share != NULL)
        share_unload(job, share);
    train->was_killed |= train->stage == STAGE_TRAIN && error->code == ERROR_KILLED;
    recover(job, train, error);
}

void train_worker_lost(struct job *job, worker_id worker, const struct error *error) {
    struct train *train = job_state(job);
    const struct attempt *attempt = &train->attempt;
    train->must_restaff = true;
    if (!attempt->is_boosting || attempt->holders.items[worker_index(job, worker)].ranks > 0)
        recover(job, train, error);
}

/* The ranks finish their round and leave a checkpoint. Before that, nothing is lost by stopping. */
void train_worker_draining(struct job *job, worker_id worker) {
    struct train *train = job_state(job);
    struct attempt *attempt = &train->attempt;
    size_t count;
    train->must_restaff = true;
    if (train->stage == STAGE_RESTAFF)
        return;
    job_say(job, "worker %s is leaving, and hands over",
            job_workers(job, &count)[worker_index(job, worker)].name);
    if (!attempt->is_boosting)
        end_attempt(job, train);
    array_each (holder, &attempt->holders) {
        if (holder->ranks > 0 && !attempt->was_told_to_stop) {
            job_tell(job, holder->first_rank, json_pack("{sb}", "stop", true));
            attempt->was_told_to_stop = true;
        }
    }
}

void train_restaffed(struct job *job) {
    struct train *train = job_state(job);
    train->must_restaff = false;
    train->attempts++;
    replace_lost_shares(job);
    train_begin_attempt(job);
}

void train_let_go(struct job *job) {
    struct train *train = job_state(job);
    if (train->loaded == NULL)
        return;
    close_attempt(job, train);
    array_each (share, &train->loaded->shares)
        if (!share->is_loaded)
            share_unload(job, share);
    job_release_task(job, train->earlier_model);
    job_release_task(job, train->old_model);
}

void train_free_state(void *state) {
    struct train *train = state;
    if (train->owns_loaded)
        loaded_free(train->loaded);
    json_decref(train->orders.spec);
    json_decref(train->needs);
    json_decref(train->summary);
}
