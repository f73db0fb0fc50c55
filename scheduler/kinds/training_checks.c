/* What a run checks before it reads anything, so that a mistake is refused early. */
#include "common/url.h"
#include "proto/frames.h"
#include "proto/job_options.h"
#include "proto/release.h"
#include "scheduler/kinds/training.h"

static bool workers_write_files(const json_t *spec) {
    const char *model = json_get_text(spec, "model");
    return json_get_text(spec, "checkpoint") != NULL || (model != NULL && path_is_url(model));
}

static void take_earlier_model(struct job *job, struct step_result *result) {
    struct training *run = result->context;
    job_release_task(job, &run->earlier_model);
    run->earlier_model = job_add_blob(job, result->product, LIFETIME_JOB);
    if (result->product != 0)
        job_note_facts(job,
                       json_pack("{ss*}", "init_sha256", REPORT_OF(PREPARE, result)->init_sha256));
}

static bool take_refusal(struct job *job, void *context, const struct error *error) {
    (void)context;
    if (!error_is_loss(error))
        training_fail(job, error);
    return !error_is_loss(error);
}

struct user_code training_code(struct job *job) {
    const struct job *leader = job_leader(job);
    return (struct user_code){
        {job_add_blob(job, job_upload(leader, "objective", 0), LIFETIME_ATTEMPT)},
        {job_add_blob(job, job_upload(leader, "metric", 0), LIFETIME_ATTEMPT)}};
}

void training_prepare(struct job *job, struct training *run) {
    static const struct step_hooks hooks = {take_earlier_model, .failed = take_refusal};
    const json_t *spec = run->request.spec;
    task_id record = job_add_blob(job, job_upload(job, "from-record", 0), LIFETIME_ATTEMPT);
    task_id uploaded = job_add_blob(job, job_upload(job, "init", 0), LIFETIME_ATTEMPT);
    /* Loading the code takes a moment, which is worth it only before the data is read. */
    struct user_code code =
        run->dataset->state == DATASET_EMPTY ? training_code(job) : (struct user_code){0};
    job_add_step(job,
                 &(struct job_step){STEP_CALL(PREPARE, {uploaded}, training_most_ranks(job, run),
                                              job_dataset(job) != NULL, {record}, code),
                                    .hooks = &hooks, .context = run, .spec = spec});
    if (run->dataset->state == DATASET_EMPTY)
        scan_list(job, &run->dataset->scan);
    else if (job_dataset(job) != NULL && workers_write_files(spec))
        job_add_step(job, &(struct job_step){STEP_CALL(SPARE_SOURCES, 0), .spec = spec});
    run->stage = TRAINING_CHECK;
}

/* Fails the job if rows of these files must not be mixed with those that were loaded. */
static bool check_stamp(struct job *job, struct training *run, const char *stamp) {
    const struct named_dataset *named = job_dataset(job);
    struct error error;
    run->attempt.has_checked_files =
        !run->reuses_dataset || strcmp(stamp, run->dataset->stamp.text) == 0;
    if (run->attempt.has_checked_files)
        return true;
    if (named == NULL)
        error_set(&error, ERROR_FAILED,
                  "the data has to be read again, but its files have changed since the job began, "
                  "so its trials could not be compared");
    else
        error_set(&error, ERROR_FAILED,
                  "@%s has to be read again, but its files have changed since it was loaded: "
                  "`copse unload %s`, and load it anew",
                  named->name, named->name);
    job_fail(job, &error);
    return false;
}

static bool take_first_listing(struct job *job, struct training *run) {
    struct dataset *dataset = run->dataset;
    const struct scan *scan = &dataset->scan;
    if (dataset->stamp.text[0] == '\0')
        dataset->stamp = scan->stamp;
    if (!check_stamp(job, run, scan->stamp.text))
        return false;
    dataset_move_on(dataset, DATASET_LISTED);
    run->has_files_to_announce = true;
    return true;
}

/* All spools have to be read alike, and a dataset must not lose the columns that the model of one
 * job's --init does without. */
static bool may_steer_reading(const struct job *job, const struct dataset *dataset) {
    array_each (share, &dataset->scan.shares)
        if ((*share)->task != 0)
            return false;
    return dataset->model_of_0_1 == 0 &&
           (job_dataset(job) == NULL || json_object_get(job_spec(job), "init") == NULL);
}

void training_keep_schema_of_0_1(struct job *job, blob_id model) {
    struct training *run = job_state(job);
    if (run->model_of_0_1 != 0)
        return;
    run->model_of_0_1 = job_add_blob(job, model, LIFETIME_JOB);
    if (may_steer_reading(job, run->dataset))
        run->dataset->model_of_0_1 = job_add_blob(job, model, LIFETIME_JOB);
}

/* Only a checkpoint of release 0.1 is attached. The job's own spec stays as it was submitted. */
static void take_checkpoint(struct job *job, struct step_result *result) {
    struct training *run = result->context;
    if (result->product == 0)
        return;
    json_t *marked = json_copy(run->request.spec);
    spec_mark_as_of_0_1(marked);
    json_decref(run->request.spec);
    run->request.spec = marked;
    training_keep_schema_of_0_1(job, result->product);
}

/* It may be from before this scheduler's time, and for other files or options. */
static void check_checkpoint(struct job *job, struct training *run) {
    static const struct step_hooks hooks = {take_checkpoint};
    blob_id kept = training_checkpoint(job, NULL);
    if (kept == 0 && json_get_text(job_spec(job), "checkpoint") == NULL)
        return;
    task_id input = job_add_blob(job, kept, LIFETIME_ATTEMPT);
    run->attempt.checkpoint = job_add_step(
        job,
        &(struct job_step){STEP_CALL(LOAD_CHECKPOINT, {input}, run->dataset->scan.fingerprint.text,
                                     run->request.goal == GOAL_DRY_RUN),
                           .hooks = &hooks, .context = run, .spec = run->request.spec});
}

void training_check(struct job *job, struct training *run) {
    if (run->dataset->state == DATASET_EMPTY && !take_first_listing(job, run))
        return;
    run->is_prepared = true;
    bool is_dry_run = run->request.goal == GOAL_DRY_RUN;
    if (spec_wants_gpus(job_spec(job)) && !is_dry_run)
        training_check_gpus(job, run);
    if ((run->request.goal == GOAL_MODEL || is_dry_run) && !run->trusts_checkpoint)
        check_checkpoint(job, run);
    run->stage = TRAINING_GATHER_ROWS;
    job_wake(job);
}

static void take_later_listing(struct job *job, struct step_result *result) {
    check_stamp(job, result->context, REPORT_OF(LIST, result)->stamp);
}

static void take_folds(struct job *job, struct step_result *result) {
    (void)job;
    ((struct training *)result->context)->has_checked_folds = true;
}

static void check_folds(struct job *job, struct training *run) {
    static const struct step_hooks hooks = {take_folds};
    ARRAY(struct step_input) plans = {0};
    array_each (plan, &run->dataset->scan.plans)
        if (plan->input != 0)
            array_push(&plans, (struct step_input){plan->input});
    job_add_step(job,
                 &(struct job_step){STEP_CALL(FOLDS, {plans.items, plans.count}), .hooks = &hooks,
                                    .context = run, .spec = run->request.spec});
    array_free(&plans);
}

static void start_rekeying(struct job *job, struct training *run, const char *column) {
    struct dataset *dataset = run->dataset;
    if (dataset->binning != NULL)
        job_say(job, "reading the data again for --fold-by %s, which `copse load` can be given",
                column);
    run->is_rekeying = true;
    json_decref(dataset->fold_column);
    dataset->fold_column = NULL;
    dataset_unload(job, dataset);
}

static void announce_files(struct job *job, struct training *run) {
    const struct scan *scan = &run->dataset->scan;
    run->has_files_to_announce = false;
    if (scan->files > 0)
        job_say(job, "reading %s%s file%s, %s", scan_is_sample(scan) ? "a sample of " : "",
                format_count(scan->files).text, plural(scan->files),
                format_bytes(scan->bytes).text);
}

bool training_may_read(struct job *job, struct training *run) {
    static const struct step_hooks listing_hooks = {take_later_listing};
    const json_t *spec = job_spec(job), *column = json_object_get(spec, "fold-by");
    if (run->dataset->needs_rehearsal && spec_wants_gpus(spec)) {
        training_rehearse(job, run);
        return false;
    }
    if (run->has_files_to_announce)
        announce_files(job, run);
    bool rekeys =
        column != NULL && !run->is_rekeying && !json_equal(column, run->dataset->fold_column);
    if (!rekeys && !dataset_needs_files(job, run->dataset))
        return true;
    if (run->reuses_dataset && !run->attempt.has_checked_files)
        job_add_step(job, &(struct job_step){STEP_CALL(LIST, .snapshots = scan_snapshots(job)),
                                             .hooks = &listing_hooks, .context = run});
    else if (!run->has_checked_folds && json_object_get(spec, "folds") != NULL &&
             spec_frame(spec, 0) == NULL &&
             (column != NULL || json_get_text(spec, "group") != NULL))
        check_folds(job, run);
    else if (rekeys)
        start_rekeying(job, run, json_string_value(column));
    return !job_must_wait(job);
}
