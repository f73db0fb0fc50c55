/* The stages up to the barrier: what is to be read, and reading it. */
#include "common/text.h"
#include "common/url.h"
#include "proto/release.h"
#include "scheduler/jobs/train_stages.h"

#define LOAD_PASSES_MAX 3

static bool workers_write_files(const json_t *spec) {
    const char *model = json_get_text(spec, "model");
    return json_get_text(spec, "checkpoint") != NULL || (model != NULL && path_is_url(model));
}

/* Checks the run's parameters, and lists the files unless that has been done. */
void start_listing(struct job *job, struct train *train) {
    task_list inputs = {0};
    train->stage = STAGE_LIST;
    job_release_task(job, train->earlier_model);
    train->earlier_model = json_get_text(job_spec(job), "init") ? 0 : add_nothing(job);
    if (job_upload(job, "init", 0) != 0)
        array_push(&inputs, attempt_own(train, job_add_blob(job, job_upload(job, "init", 0))));
    json_t *arguments = json_pack("{si sb}", "workers", (int)train_rank_limit(job), "is_dataset",
                                  job_dataset(job) != NULL);
    train->attempt.prepare = attempt_add_task(job, "prepare", arguments, &inputs, 0);
    train->first_task = train->first_task ? train->first_task : train->attempt.prepare;
    if (train->loaded->shares.count > 0) {
        if (job_dataset(job) != NULL && workers_write_files(train->orders.spec))
            attempt_add_task(job, "spare-sources", NULL, &inputs, 0);
        return;
    }
    job_phase(job, "list");
    train_check_gpus(job);
    job_release_task(job, train->loaded->plan);
    train->loaded->plan = 0;
    train->attempt.list = attempt_await(train, job_add_kept_listing(job));
}

/* A dataset is always read as it first was, but for the column whose fold keys are spooled. */
static json_t *reading_spec(struct job *job, const struct train *train) {
    const struct job_dataset *dataset = job_dataset(job);
    json_t *spec = json_copy((json_t *)(dataset ? dataset->spec : job_spec(job)));
    if (dataset == NULL && spec_is_of_0_1(train->orders.spec))
        spec_mark_as_of_0_1(spec);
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
    task_id inputs[] = {train->loaded->plan, job_dataset(job) ? attempt_own(train, add_nothing(job))
                                                              : train->earlier_model};
    if (train->loaded->old_model != 0)
        inputs[1] = train->loaded->old_model;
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
    array_push(&inputs, attempt_await(train, job_add_barrier(job, loads.items, loads.count)));
    array_push(&inputs, train->old_model ? train->old_model : train->earlier_model);
    array_each (load, &loads)
        array_push(&inputs, *load);
    json_t *arguments =
        json_pack("{sO* sb}", "types", train->loaded->types, "quiet", train->has_settled);
    train->attempt.settle = attempt_add_task(job, "settle", arguments, &inputs, 0);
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
void start_reading(struct job *job, struct train *train) {
    const json_t *spec = job_spec(job), *column = json_object_get(spec, "fold-by");
    bool rekeys =
        column != NULL && !train->is_rekeying && !json_equal(column, train->loaded->fold_column);
    bool reads = rekeys;
    array_each (share, &train->loaded->shares)
        reads |= share->load == 0;
    if (reads && train->keeps && !train->attempt.is_verified) {
        train->stage = STAGE_VERIFY;
        train->attempt.list = attempt_await(train, job_add_listing(job));
    } else if (reads && !train->has_probed && json_object_get(spec, "folds") != NULL &&
               (column != NULL || job_is_ranking(job))) {
        task_list inputs = {0};
        array_push(&inputs, train->loaded->plan);
        train->stage = STAGE_PROBE;
        attempt_add_task(job, "folds", NULL, &inputs, 0);
    } else {
        if (rekeys)
            start_rekeying(job, train, json_string_value(column));
        start_loads(job, train);
    }
}

/* A checkpoint from before this scheduler's time is checked first, so that it is refused early. */
void start_recall(struct job *job, struct train *train) {
    blob_id kept = job_kept(job, KEPT_CHECKPOINT, NULL);
    if (train->owns_checkpoint || train->orders.goal != GOAL_MODEL ||
        (kept == 0 && !json_get_text(job_spec(job), "checkpoint"))) {
        start_reading(job, train);
        return;
    }
    task_list inputs = {0};
    if (kept != 0)
        array_push(&inputs, attempt_own(train, job_add_blob(job, kept)));
    train->stage = STAGE_RECALL;
    json_t *arguments =
        json_pack("{sO}", "files", json_object_get(train->loaded->listing, "fingerprint"));
    train->attempt.checkpoint = attempt_add_task(job, "recall", arguments, &inputs, 0);
}

void take_listing(struct job *job, struct train *train, const json_t *report) {
    struct error error;
    if (!(train->attempt.is_verified = loaded_check_stamp(job, report, &error))) {
        job_fail(job, &error);
    } else if (train->stage == STAGE_LIST) {
        json_decref(train->loaded->listing);
        train->loaded->listing = json_incref((json_t *)report);
    }
}

void end_listing(struct job *job, struct train *train) {
    uint64_t files = json_get_int(train->loaded->listing, "files", 0);
    train->is_prepared = true;
    if (train->attempt.list != 0) {
        job_say(job, "reading %s file%s, %s", format_count(files).text, plural(files),
                format_bytes(json_get_int(train->loaded->listing, "bytes", 0)).text);
        shares_from_listing(job);
    }
    start_recall(job, train);
}

void take_settlement(struct job *job, struct train *train, const json_t *report) {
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

void load_again(struct job *job, struct train *train) {
    if (++train->load_passes == LOAD_PASSES_MAX) {
        job_fail(job, &(struct error){ERROR_FAILED, "the types of the columns do not settle"});
        return;
    }
    job_say(job, "reading again, now that the types of all columns are known");
    start_loads(job, train);
}
