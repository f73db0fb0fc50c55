/* How training goes from one stage, attempt or run to the next. */
#include "scheduler/kinds/training.h"

#include "proto/release.h"

#include <stdio.h>
#include <sys/param.h>

void training_open(struct job *job, const struct training_hooks *hooks, bool reuses_dataset) {
    struct training *run = job_state(job);
    struct named_dataset *named = job_dataset(job);
    run->hooks = hooks;
    run->reuses_dataset = reuses_dataset;
    run->dataset = named && named->contents ? named->contents : dataset_new();
    run->loading_spec = named ? named->spec : job_spec(job);
    if (named == NULL)
        return;
    named->contents = run->dataset;
    named->destroy = dataset_destroy;
    named->broken_invariant = dataset_broken_invariant;
    const char *stamp = json_get_text(named->facts, "stamp");
    if (stamp != NULL)
        snprintf(run->dataset->stamp.text, sizeof(run->dataset->stamp.text), "%s", stamp);
    if (json_object_size(named->facts) > 0 && !job_has_cached_matrices(job))
        job_say(job, "@%s is no longer in memory, and is rebuilt", named->name);
}

void training_open_copy(struct job *job, const struct training_hooks *hooks,
                        struct job *source_job) {
    struct training *run = job_state(job);
    const struct training *source = job_state(source_job);
    *run = (struct training){.hooks = hooks,
                             .dataset = dataset_copy(job, source_job, source->dataset),
                             .reuses_dataset = true,
                             .model_of_0_1 = job_add_blob(
                                 job, job_blob_of(source_job, source->model_of_0_1), LIFETIME_JOB),
                             .has_told_of_columns = true,
                             .has_checked_folds = true,
                             .has_read_spec = true,
                             .follows_ranks = source->follows_ranks,
                             .loading_spec = source->loading_spec};
}

blob_id training_checkpoint(struct job *job, const json_t **facts) {
    const struct training *run = job_state(job);
    return job_kept(job_leader(job), run->request.checkpoint.text, facts);
}

/* A gang that has not ended by itself takes the matrices with it. */
static void end_attempt(struct job *job, struct training *run) {
    job_end_attempt(job);
    if (run->attempt.gang.running > 0)
        dataset_fall_back(job, run->dataset, DATASET_SCHEMA);
    decoded_free(&run->attempt.gang.report);
    json_decref(run->attempt.reading_spec);
    run->attempt = (struct training_attempt){0};
    run->stage = TRAINING_IDLE;
}

static void begin_attempt(struct job *job, struct training *run) {
    end_attempt(job, run);
    if (run->request.goal != GOAL_PUBLISH)
        dataset_begin_attempt(job, run->dataset);
    run->stage = run->is_prepared ? TRAINING_CHECK : TRAINING_PREPARE;
    job_wake(job);
}

static void retry(struct job *job, struct training *run) {
    end_attempt(job, run);
    job_retry(job);
}

void training_begin(struct job *job, struct training_request request) {
    struct training *run = job_state(job);
    const json_t *facts;
    json_decref(run->request.spec);
    run->request = request;
    if (request.checkpoint.text[0] == '\0')
        run->request.checkpoint = (struct short_text){KEPT_CHECKPOINT};
    run->has_run = true;
    run->rounds_done = 0;
    run->trusts_checkpoint = training_checkpoint(job, &facts) != 0 && request.is_trial;
    run->next_round = MAX(json_get_int(facts, "rounds", 0), request.announced_rounds);
    run->is_prepared = run->was_killed = false;
    job_forgive_losses(job);
    if (run->has_lost_worker)
        retry(job, run);
    else
        begin_attempt(job, run);
}

void training_resume(struct job *job) {
    struct training *run = job_state(job);
    run->has_lost_worker = run->is_suspended = false;
    if (run->has_run)
        begin_attempt(job, run);
    else
        run->hooks->idle(job);
}

void training_abandon(struct job *job) {
    struct training *run = job_state(job);
    end_attempt(job, run);
    run->has_run = false;
}

void training_change_workers(struct job *job) {
    struct training *run = job_state(job);
    if (run->attempt.gang.running > 0) {
        gang_stop(job, &run->attempt.gang);
        return;
    }
    end_attempt(job, run);
    job_reselect(job);
}

/* Ranks that only take up their cached matrices are about to boost, and killing them would cost
 * those. */
bool training_finish_round(struct job *job) {
    struct training *run = job_state(job);
    struct training_gang *gang = &run->attempt.gang;
    if (gang->first_rank == 0 ||
        (gang->stage == GANG_BUILDING && run->dataset->state != DATASET_BUILT))
        return false;
    gang_stop(job, gang);
    return true;
}

/* Without bin edges of its own, a run that is resumed has XGBoost sketch others. */
bool training_stops_freely(struct job *job) {
    const struct training *run = job_state(job);
    return run->dataset->cuts != 0 &&
           (run->attempt.gang.stage == GANG_BOOSTING || run->dataset->state == DATASET_BUILT);
}

void training_suspend(struct job *job) {
    struct training *run = job_state(job);
    if (run->is_suspended)
        return;
    end_attempt(job, run);
    dataset_leave(job, run->dataset);
    run->is_suspended = true;
    /* Another job may have the rows read with other keys meanwhile. */
    run->is_rekeying &= job_dataset(job) == NULL;
}

static json_t *describe_workers(const struct dataset *dataset) {
    json_t *workers = json_array();
    array_each (plan, &dataset->workers)
        json_array_append_new(
            workers,
            json_pack("{so* sI si sI}", "planned_gpu_bytes",
                      plan->planned_gpu_bytes ? json_integer((json_int_t)plan->planned_gpu_bytes)
                                              : NULL,
                      "rows", (json_int_t)plan->rows, "gpus",
                      plan->planned_gpu_bytes ? (int)plan->ranks : 0, "planned_memory_bytes",
                      (json_int_t)(plan->rows ? plan->memory_bytes : 0)));
    return workers;
}

static json_t *describe_model(const struct rank_report *report) {
    return json_pack("{so* ss* sI so* sO* sO* sO* so*}", "stopped_early",
                     report->stopped_early ? json_true() : NULL, "model_sha256",
                     report->model_sha256, "rounds", (json_int_t)report->rounds, "best_round",
                     report->best_round >= 0 ? json_integer(report->best_round) : NULL, "metrics",
                     report->metrics, "spread", report->spread, "importance", report->importance,
                     "queries", report->queries ? json_integer((json_int_t)report->queries) : NULL);
}

/* The members of the "done" event. */
static json_t *summarise(const struct job *job, const struct training *run) {
    const struct dataset *dataset = run->dataset;
    const struct schema_report *schema = dataset_schema(dataset);
    if (run->request.goal == GOAL_PUBLISH || run->request.goal == GOAL_SCHEMA)
        return json_object();
    json_t *summary =
        json_pack("{sI ss sI sI sI}", "features", (json_int_t)schema->features, "objective",
                  schema->objective, "dropped_rows", (json_int_t)schema->dropped_rows, "rows",
                  (json_int_t)dataset->rows, "valid_rows", (json_int_t)dataset->valid_rows);
    if (run->request.goal == GOAL_MODEL)
        json_object_update_new(summary, describe_model(run->attempt.gang.report.record));
    json_t *workers = describe_workers(dataset);
    json_object_update_new(summary, json_pack("{sO* sb so sI}", "folds",
                                              json_object_get(run->request.spec, "folds"),
                                              "external_memory", dataset->is_external, "workers",
                                              job_describe_workers(job, workers), "attempts",
                                              (json_int_t)job_attempts(job)));
    json_decref(workers);
    return summary;
}

void training_end(struct job *job) {
    static const struct rank_report no_report;
    struct training *run = job_state(job);
    json_t *summary = summarise(job, run);
    struct decoded report = decoded_take(&run->attempt.gang.report);
    training_abandon(job);
    run->hooks->ended(job, summary, report.record ? report.record : &no_report);
    decoded_free(&report);
}

void training_fail(struct job *job, const struct error *error) {
    struct training *run = job_state(job);
    training_abandon(job);
    run->hooks->failed(job, error);
}

/* A dataset is always read as it first was, but for the column whose fold keys are spooled. */
static json_t *make_reading_spec(const struct job *job, const struct training *run) {
    json_t *spec = json_copy((json_t *)run->loading_spec);
    if (job_dataset(job_leader(job)) == NULL && spec_is_of_0_1(run->request.spec))
        spec_mark_as_of_0_1(spec);
    json_t *column = json_object_get(job_spec(job), "fold-by");
    json_object_set(spec, "fold-key", column ? column : run->dataset->fold_column);
    return spec;
}

static void gather_rows(struct job *job, struct training *run) {
    struct dataset *dataset = run->dataset;
    bool needs_rows = run->request.goal != GOAL_SCHEMA;
    if (!training_may_read(job, run))
        return;
    if (run->attempt.reading_spec == NULL)
        run->attempt.reading_spec = make_reading_spec(job, run);
    struct dataset_terms terms = {.spec = run->request.spec,
                                  .reading_spec = run->attempt.reading_spec,
                                  .reading_model = job_dataset(job) ? 0 : run->earlier_model,
                                  .schema_model =
                                      run->model_of_0_1 ? run->model_of_0_1 : run->earlier_model,
                                  .is_quiet = run->has_told_of_columns,
                                  .is_reused = run->reuses_dataset,
                                  .keeps_bins = !needs_rows,
                                  .refused = training_fail};
    if (dataset->work.next == NULL && !dataset_reach(job, dataset, DATASET_SCHEMA, &terms))
        return;
    run->has_told_of_columns = true;
    if (run->is_rekeying && dataset->fold_column == NULL)
        dataset->fold_column = json_incref(json_object_get(job_spec(job), "fold-by"));
    if (!run->attempt.has_checked_size) {
        run->attempt.has_checked_size = true;
        run->follows_ranks |= dataset_schema(dataset)->follows_ranks;
        if (run->hooks->resize != NULL && run->hooks->resize(job))
            return;
    }
    if (!needs_rows) {
        training_end(job);
    } else if (run->request.goal == GOAL_DRY_RUN) {
        if (dataset_reach(job, dataset, DATASET_BINNED, &terms))
            run->hooks->counted(job);
    } else if (dataset_reach(job, dataset, DATASET_PLACED, &terms)) {
        run->stage = TRAINING_END;
        gang_start(job, run);
    }
}

static void publish(struct job *job, struct training *run) {
    task_id model = job_add_blob(job, job_model(job_leader(job)), LIFETIME_ATTEMPT);
    job_add_step(job, &(struct job_step){STEP_CALL(PUBLISH, {model}), .spec = run->request.spec});
    run->stage = TRAINING_END;
}

static void conclude(struct job *job, struct training *run) {
    const struct rank_report *report = run->attempt.gang.report.record;
    struct error error;
    if (report != NULL && report->refusal != NULL) {
        error_set(&error, ERROR_USAGE, "%s", report->refusal);
        job_fail(job, &error);
    } else if (run->attempt.gang.outcome == GANG_HANDED_OVER && run->has_lost_worker) {
        retry(job, run);
    } else if (run->attempt.gang.outcome == GANG_HANDED_OVER) {
        training_change_workers(job);
    } else {
        training_end(job);
    }
}

void training_advance(struct job *job) {
    struct training *run = job_state(job);
    switch (run->stage) {
    case TRAINING_PREPARE:
        if (run->request.goal == GOAL_PUBLISH)
            publish(job, run);
        else
            training_prepare(job, run);
        break;
    case TRAINING_CHECK: training_check(job, run); break;
    case TRAINING_GATHER_ROWS: gather_rows(job, run); break;
    case TRAINING_END: conclude(job, run); break;
    case TRAINING_IDLE: break;
    }
}

void training_recover(struct job *job, const struct error *cause) {
    struct training *run = job_state(job);
    const struct training_gang *gang = &run->attempt.gang;
    struct error error;
    if (gang->outcome == GANG_GAVE_MODEL && gang->report.record != NULL) {
        run->has_lost_worker = true;
        training_end(job);
    } else if (job_try_recovering(job, cause, &error)) {
        end_attempt(job, run);
    } else {
        /* Ranks that keep crashing may be the fault of one trial's parameters. */
        if (cause->code != ERROR_WORKER_LOST && gang->first_rank != 0)
            training_fail(job, &error);
        else
            job_fail(job, &error);
    }
}

void training_worker_lost(struct job *job, worker_id worker, const struct error *error) {
    struct training *run = job_state(job);
    run->has_lost_worker = true;
    if (run->attempt.gang.stage == GANG_BUILDING ||
        run->dataset->workers.items[job_worker_index(job, worker)].ranks > 0)
        training_recover(job, error);
}

/* Until the ranks are boosting, nothing is lost by stopping at once. */
void training_worker_draining(struct job *job, worker_id worker) {
    struct training *run = job_state(job);
    run->has_lost_worker = true;
    if (job_is_selecting(job))
        return;
    job_emit_marked(job, "message", "is_handover", "worker %s is leaving, and hands over",
                    job_worker_at(job, job_worker_index(job, worker))->name);
    if (run->attempt.gang.stage == GANG_BUILDING)
        retry(job, run);
    else
        gang_stop(job, &run->attempt.gang);
}

void training_close(struct job *job) {
    struct training *run = job_state(job);
    if (run->dataset == NULL)
        return;
    training_suspend(job);
    job_release_task(job, &run->earlier_model);
    job_release_task(job, &run->model_of_0_1);
    if (job_dataset(job) == NULL)
        dataset_destroy(run->dataset);
    json_decref(run->request.spec);
}

const char *training_broken_invariant(struct job *job) {
    const struct training *run = job_state(job);
    if (run->attempt.gang.first_rank != 0 && run->dataset->state < DATASET_PLACED)
        return "ranks train on a dataset that is not placed";
    return dataset_broken_invariant(run->dataset);
}
