/* The stage in which the ranks build and boost. */
#include "proto/job_options.h"
#include "scheduler/data/memory_plan.h"
#include "scheduler/kinds/training.h"

#include <sys/param.h>

/* The "done" event has all of them. */
enum { WORKERS_SHOWN_MAX = 32 };

static void keep_checkpoint(struct job *job, struct training *run, int64_t rounds, blob_id blob) {
    const json_t *facts;
    training_checkpoint(job, &facts);
    /* Attachments arrive in any order. */
    if (rounds <= json_get_int(facts, "rounds", 0) || run->attempt.gang.outcome == GANG_GAVE_MODEL)
        return;
    job_keep(job_leader(job), run->request.checkpoint.text, blob,
             json_pack("{sI}", "rounds", (json_int_t)rounds));
    if (run->hooks->checkpoint != NULL)
        run->hooks->checkpoint(job, blob, rounds);
    run->trusts_checkpoint = true;
    job_forgive_losses(job);
}

/* Rounds that are trained again are not announced again. */
static void take_round(struct job *job, struct training *run, const struct round_note *note) {
    json_t *scores = NULL;
    if (note->round >= run->next_round) {
        scores =
            json_pack("{sI sO sO* sO*}", "round", (json_int_t)note->round, "metrics", note->metrics,
                      "spread", note->spread, "higher_is_better", note->higher_is_better);
        run->next_round = note->round + 1;
    }
    run->attempt.gang.rounds++;
    run->attempt.gang.last_round_ms = job_now_ms(job);
    run->rounds_done = note->done;
    run->hooks->round(job, scores, note->done);
}

static void record_facts(const struct dataset *dataset, json_t *facts) {
    uint64_t bytes = 0;
    array_each (plan, &dataset->workers)
        bytes += plan->rows > 0 ? plan->matrix_bytes : 0;
    json_object_update_new(facts,
                           json_pack("{sI sI sI ss}", "rows", (json_int_t)dataset->rows, "features",
                                     (json_int_t)dataset_schema(dataset)->features, "bytes",
                                     (json_int_t)bytes, "stamp", dataset->stamp.text));
}

static void take_matrices(struct job *job, struct training *run) {
    struct training_gang *gang = &run->attempt.gang;
    gang->stage = GANG_BOOSTING;
    gang->boosting_since_ms = job_now_ms(job);
    if (gang->stops_when_built)
        gang_stop(job, gang);
    if (run->reuses_dataset)
        dataset_keep_matrices(job, run->dataset);
    if (job_dataset(job) != NULL)
        record_facts(run->dataset, job_dataset(job)->facts);
    if (run->request.goal == GOAL_MODEL)
        job_phase(job, "train");
}

static void take_note(struct job *job, void *context, const struct note *note, blob_id blob) {
    struct training *run = context;
    struct training_gang *gang = &run->attempt.gang;
    if (note->kind == NOTE_TRACKER) {
        job_tell(job, gang->first_rank + 1, gang->size - 1,
                 &(struct rank_order){.tracker = note->tracker.address});
    } else if (note->kind == NOTE_BUILT) {
        take_matrices(job, run);
    } else if (note->kind == NOTE_ROUND) {
        take_round(job, run, &note->round);
    } else if (note->kind == NOTE_WAITING) {
        gang->awaits_verdict = true;
        gang->awaits_after = note->waiting.done;
        gang_steer(job);
    } else if (note->kind == NOTE_CHECKPOINT) {
        keep_checkpoint(job, run, note->checkpoint.rounds, blob);
        if (note->checkpoint.is_last)
            gang->outcome = GANG_HANDED_OVER;
    }
}

static void take_report(struct job *job, struct step_result *result) {
    struct training *run = result->context;
    struct training_gang *gang = &run->attempt.gang;
    gang->running--;
    if (result->task != gang->first_rank)
        return;
    gang->report = decoded_take(&result->report);
    if (result->product != 0) {
        gang->outcome = GANG_GAVE_MODEL;
        run->hooks->model(job, result->product);
    }
}

static bool take_failure(struct job *job, void *context, const struct error *error) {
    struct training *run = context;
    run->was_killed |= error->code == ERROR_KILLED;
    if (error_is_loss(error))
        training_recover(job, error);
    else
        training_fail(job, error);
    return true;
}

static void say_plan(struct job *job, const struct job_worker *worker,
                     const struct worker_plan *plan) {
    if (plan->rows == 0)
        job_say(job, "%s: no rows, so it does not train", worker->name);
    else
        job_say(job, "%s: %s rows, about %s of memory, %u thread%s", worker->name,
                format_count(plan->rows).text, format_bytes(plan->memory_bytes).text,
                worker->threads, plural(worker->threads));
    if (plan->planned_gpu_bytes > 0)
        job_say(job, "%s: %u of %u GPU%s, with about %s on each", worker->name, plan->ranks,
                worker->gpus, plural(worker->gpus), format_bytes(plan->planned_gpu_bytes).text);
}

static void say_plans(struct job *job, const struct dataset *dataset) {
    size_t shown = MIN(dataset->workers.count, WORKERS_SHOWN_MAX);
    for (size_t i = 0; i < shown; i++)
        say_plan(job, job_worker_at(job, i), &dataset->workers.items[i]);
    if (shown < dataset->workers.count)
        job_say(job, "and %s more", format_count(dataset->workers.count - shown).text);
}

/* Returns whether the ranks have to build them. */
static bool name_matrices(struct job *job, const struct training *run, bool is_external) {
    struct dataset *dataset = run->dataset;
    if (dataset->state == DATASET_BUILT && is_external == dataset->is_external)
        return false;
    if (dataset->state == DATASET_BUILT) {
        job_say(job, "rebuilding the matrices from the spool, in %s memory",
                is_external ? "external" : "the workers'");
        dataset_fall_back(job, dataset, DATASET_PLACED);
    }
    dataset->matrices = run->reuses_dataset ? dataset->work.schema : 0;
    dataset->is_external = is_external;
    return true;
}

static struct rank_arguments describe_rank(const struct training *run,
                                           const struct worker_plan *plan,
                                           const struct memory_plan *memory) {
    const struct dataset *dataset = run->dataset;
    const struct training_request *request = &run->request;
    return (struct rank_arguments){
        .rows = dataset_rows_of(dataset, plan),
        .kept = {plan->kept.items, plan->kept.count},
        .moved = {plan->moved},
        .cuts = {dataset->cuts},
        .earlier_model = {run->earlier_model},
        .checkpoint = {run->attempt.checkpoint},
        .fingerprint = dataset->scan.fingerprint.text,
        .portions = plan->ranks,
        .page_cells = plan->page_cells,
        .device = plan->device,
        .cached_histograms = memory->cached_histograms,
        .matrices = dataset->matrices,
        .until = request->until > 0 || request->goal == GOAL_MATRICES ? request->until : -1,
        .only_folds = request->only_folds,
        .was_paused = request->was_paused,
        .planned_bytes = plan->memory_bytes};
}

static void add_ranks(struct job *job, struct training *run, const struct memory_plan *memory) {
    static const struct step_hooks hooks = {take_report, take_note, take_failure};
    struct training_gang *gang = &run->attempt.gang;
    array_each (plan, &run->dataset->workers)
        gang->running = gang->size += plan->ranks;
    struct job_step *members = xcalloc(gang->size, sizeof(*members));
    struct rank_arguments *arguments = xcalloc(gang->size, sizeof(*arguments));
    struct user_code code = training_code(job);
    for (size_t i = 0, rank = 0; i < run->dataset->workers.count; i++) {
        const struct worker_plan *plan = &run->dataset->workers.items[i];
        const struct job_worker *worker = job_worker_at(job, i);
        job_hold_rows(job, worker->id, plan->rows);
        for (uint32_t portion = 0; portion < plan->ranks; portion++, rank++) {
            arguments[rank] = describe_rank(run, plan, memory);
            arguments[rank].portion = portion;
            arguments[rank].code = code;
            members[rank] = (struct job_step){
                {STEP_RANK, &arguments[rank]},
                worker->id,
                &hooks,
                run,
                run->request.spec,
                .threads = worker->threads / plan->ranks,
                .memory_bytes = MIN(plan->memory_bytes, worker->memory_bytes) / plan->ranks,
                .gpus = plan->planned_gpu_bytes > 0};
        }
    }
    gang->first_rank = job_add_gang(job, members, gang->size);
    free(arguments);
    free(members);
}

static bool plan_memory(struct job *job, const struct training *run, struct memory_plan *out,
                        struct error *error) {
    const struct dataset *dataset = run->dataset;
    *out = (struct memory_plan){.schema = dataset_schema(dataset),
                                .bins = dataset->bins,
                                .workers = xcalloc(dataset->workers.count, sizeof(void *)),
                                .plans = dataset->workers.items,
                                .count = dataset->workers.count,
                                .wants_gpus = spec_wants_gpus(job_spec(job)),
                                .has_feed_fault = dataset->has_feed_fault,
                                .was_killed = run->was_killed};
    for (size_t i = 0; i < out->count; i++)
        out->workers[i] = job_worker_at(job, i);
    bool ok = memory_plan_make(out, error);
    free(out->workers);
    out->workers = NULL;
    return ok;
}

void gang_start(struct job *job, struct training *run) {
    struct dataset *dataset = run->dataset;
    struct memory_plan memory;
    struct error error;
    if (!plan_memory(job, run, &memory, &error)) {
        training_fail(job, &error);
        return;
    }
    if (memory.why_external != NULL && !(run->request.is_trial && dataset->is_external))
        job_say(job, "training in external memory, as %s", memory.why_external);
    bool builds = name_matrices(job, run, memory.why_external != NULL);
    if (run->trusts_checkpoint)
        run->attempt.checkpoint =
            job_add_blob(job, training_checkpoint(job, NULL), LIFETIME_ATTEMPT);
    if (builds || !run->request.is_trial)
        say_plans(job, dataset);
    job_note_facts(job, json_pack("{sI sI}", "rows", (json_int_t)dataset->rows, "features",
                                  (json_int_t)dataset_schema(dataset)->features));
    job_phase(job, builds ? "matrix" : "train");
    add_ranks(job, run, &memory);
}

void gang_stop(struct job *job, struct training_gang *gang) {
    gang->stops_when_built = true;
    if (gang->stage != GANG_BOOSTING)
        return;
    job_tell(job, gang->first_rank, 1, &(struct rank_order){.stop = true});
    gang->stage = GANG_STOPPING;
}

void gang_steer(struct job *job) {
    struct training_gang *gang = &((struct training *)job_state(job))->attempt.gang;
    struct rank_order order = {.has_verdict = true};
    if (!gang->awaits_verdict || !job_find_verdict(job, gang->awaits_after, &order.verdict))
        return;
    gang->awaits_verdict = false;
    job_tell(job, gang->first_rank, 1, &order);
}
