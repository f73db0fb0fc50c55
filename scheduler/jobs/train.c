/* What a training job hears, and how it goes from one attempt to the next. */
#include "scheduler/jobs/train.h"

#include "common/text.h"

static bool list_has(const task_list *list, task_id task) {
    array_each (item, list)
        if (*item == task)
            return true;
    return false;
}

static void free_attempt(struct attempt *attempt) {
    array_each (holder, &attempt->holders)
        array_free(&holder->moves);
    array_free(&attempt->holders);
    array_free(&attempt->tasks);
    array_free(&attempt->pending);
    *attempt = (struct attempt){0};
}

/* Loads go on meanwhile. */
static void end_attempt(struct job *job, struct train *train) {
    array_each (task, &train->attempt.pending)
        job_cancel_task(job, *task);
    array_each (task, &train->attempt.tasks)
        job_release_task(job, *task);
    free_attempt(&train->attempt);
    train->stage = STAGE_RESTAFF;
    job_phase(job, "recover");
    job_restaff(job);
}

static void start(struct job *job) {
    struct train *train = job_state(job);
    const json_t *facts;
    job_kept(job, KEPT_CHECKPOINT, &facts);
    train->next_round = json_get_int(facts, "rounds", 0);
    train->summary = json_object();
    train_begin_attempt(job);
}

static void advance(struct job *job, struct train *train) {
    if (train->attempt.has_handed_over && train->attempt.pending.count == 0)
        end_attempt(job, train);
    else
        train_advance(job);
}

static void task_done(struct job *job, task_id task, const json_t *report) {
    struct train *train = job_state(job);
    struct share *share = share_loaded_by(job, task);
    task_list *pending = &train->attempt.pending;
    if (share != NULL) {
        share->bytes_read += json_get_int(report, "bytes", 0);
        share->bytes_spooled = json_get_int(report, "spooled", 0);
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

/* One from an attempt that has ended is as good as any. */
static void keep_checkpoint(struct job *job, struct train *train, int64_t rounds, blob_id blob) {
    const json_t *facts;
    job_kept(job, KEPT_CHECKPOINT, &facts);
    if (rounds <= json_get_int(facts, "rounds", 0) || train->attempt.has_model)
        return;
    job_keep(job, KEPT_CHECKPOINT, blob, json_pack("{sI}", "rounds", (json_int_t)rounds));
    job_set_model(job, blob);
    job_emit(job, "checkpoint", json_pack("{sI}", "rounds", (json_int_t)rounds));
    train->owns_checkpoint = true;
    train->failures = 0;
}

static void take_attachment(struct job *job, struct train *train, const json_t *note,
                            blob_id blob) {
    const char *what = json_get_text(note, "attached");
    if (strcmp(what, "model") == 0) {
        job_set_model(job, blob);
        train->attempt.has_model = true;
    } else if (strcmp(what, "checkpoint") == 0) {
        train->attempt.has_handed_over |= json_get_bool(note, "last");
    } else {
        task_id *input = strcmp(what, "plan") == 0   ? &train->plan
                         : strcmp(what, "cuts") == 0 ? &train->cuts
                                                     : &train->earlier_model;
        *input = job_add_blob(job, blob);
    }
    advance(job, train);
}

/* Rounds that are trained again are not announced again. */
static void take_round(struct job *job, struct train *train, const json_t *note) {
    int64_t round = json_get_int(note, "round", 0);
    if (round >= train->next_round) {
        job_emit(job, "round",
                 json_pack("{sI sO}", "round", (json_int_t)round, "metrics",
                           json_object_get(note, "metrics")));
        train->next_round = round + 1;
    }
    job_progress(job, json_get_int(note, "done", 0), json_get_int(job_spec(job), "rounds", 0),
                 "rounds");
}

static void task_noted(struct job *job, task_id task, const json_t *note, blob_id attachment) {
    struct train *train = job_state(job);
    struct share *share = share_loaded_by(job, task);
    if (share != NULL) {
        share->bytes_read += json_get_int(note, "bytes", 0);
        shares_show_progress(job);
    }
    if (attachment != 0 && json_object_get(note, "rounds") != NULL)
        keep_checkpoint(job, train, json_get_int(note, "rounds", 0), attachment);
    if (!list_has(&train->attempt.tasks, task))
        return;
    json_t *tracker = json_object_get(note, "tracker");
    array_each (holder, &train->attempt.holders)
        if (tracker != NULL && holder->rank != 0 && holder->rank != task)
            job_tell(job, holder->rank, json_incref(tracker));
    if (json_get_bool(note, "built")) {
        train->attempt.is_boosting = true;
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
        train_finish(job);
    } else if (++train->failures < allowed) {
        job_warn(job, "%s; going on with the workers that are there", cause->message);
        end_attempt(job, train);
    } else {
        struct error error = *cause;
        if (allowed > 1)
            error_prefix(&error, "gave up after %d attempts in a row (see --attempts); the last",
                         (int)allowed);
        job_fail(job, &error);
    }
}

static void task_failed(struct job *job, task_id task, const struct error *error) {
    struct train *train = job_state(job);
    struct share *share = share_loaded_by(job, task);
    if (share == NULL && !list_has(&train->attempt.tasks, task))
        return;
    if (error->code != ERROR_WORKER_LOST && error->code != ERROR_CRASHED) {
        job_fail(job, error);
        return;
    }
    if (share != NULL)
        share_unload(job, share);
    train->was_killed |= train->stage == STAGE_TRAIN && error->code == ERROR_CRASHED &&
                         strstr(error->message, "lack of memory") != NULL;
    recover(job, train, error);
}

static void worker_lost(struct job *job, worker_id worker, const struct error *error) {
    struct train *train = job_state(job);
    const struct attempt *attempt = &train->attempt;
    if (!attempt->is_boosting || attempt->holders.items[worker_index(job, worker)].rank != 0)
        recover(job, train, error);
}

/* The ranks finish their round and leave a checkpoint. Before that, nothing is lost by stopping. */
static void worker_draining(struct job *job, worker_id worker) {
    struct train *train = job_state(job);
    struct attempt *attempt = &train->attempt;
    size_t count;
    if (train->stage == STAGE_RESTAFF)
        return;
    job_say(job, "worker %s is leaving, and hands over",
            job_workers(job, &count)[worker_index(job, worker)].name);
    if (!attempt->is_boosting)
        end_attempt(job, train);
    array_each (holder, &attempt->holders) {
        if (holder->rank != 0 && !attempt->was_told_to_stop) {
            job_tell(job, holder->rank, json_pack("{sb}", "stop", true));
            attempt->was_told_to_stop = true;
        }
    }
}

static void restaffed(struct job *job) {
    uint64_t lost = shares_replace_lost(job);
    if (lost > 0)
        job_say(job, "reading %s again", format_bytes(lost).text);
    train_begin_attempt(job);
}

static void free_state(void *state) {
    struct train *train = state;
    free_attempt(&train->attempt);
    array_free(&train->shares);
    json_decref(train->listing);
    json_decref(train->types);
    json_decref(train->needs);
    json_decref(train->summary);
}

const struct job_kind train_job = {.name = "train",
                                   .state_size = sizeof(struct train),
                                   .start = start,
                                   .task_done = task_done,
                                   .task_noted = task_noted,
                                   .task_failed = task_failed,
                                   .worker_lost = worker_lost,
                                   .free_state = free_state,
                                   .worker_draining = worker_draining,
                                   .restaffed = restaffed,
                                   .needs_peers = true};
