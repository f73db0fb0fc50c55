/* A dry run of training, on one worker and a sample. Its rows are scaled up to all the data, and
 * planned for the cluster that the job states. */
#include "common/url.h"
#include "proto/job_options.h"
#include "scheduler/data/memory_plan.h"
#include "scheduler/kinds/kinds.h"
#include "scheduler/kinds/training.h"

#include <math.h>

/* More than any machine has, and still exact as a double. */
#define ENOUGH_BYTES (INT64_C(1) << 52)

struct projection {
    double rows, valid_rows, scratch_bytes;
};

static double scale_of(struct sampled_bytes sampled) {
    return sampled.dealt > 0 ? (double)sampled.all / (double)sampled.dealt : 0;
}

/* Rows to validate on may come from either sort of source, so they get the larger factor. */
static struct projection project(const struct dataset *dataset, const json_t *spec) {
    double scale = fmax(scale_of(dataset->scan.sampled_data), 1);
    bool holds_out =
        json_object_get(spec, "valid-fraction") || json_object_get(spec, "valid-where");
    double valid_scale = fmax(scale_of(dataset->scan.sampled_valid), holds_out ? scale : 1);
    double spooled_bytes = 0, spooled_rows = (double)(dataset->rows + dataset->left_out_rows);
    array_each (plan, &dataset->workers)
        spooled_bytes += (double)plan->spooled_bytes;
    double row_bytes = spooled_bytes / (spooled_rows + (double)dataset->valid_rows);
    struct projection all = {(double)dataset->rows * scale,
                             (double)dataset->valid_rows * valid_scale};
    all.scratch_bytes = row_bytes * (spooled_rows * scale + all.valid_rows);
    return all;
}

static struct job_worker stated_worker(const json_t *spec) {
    uint32_t gpus = spec_wants_gpus(spec) ? (uint32_t)json_get_int(spec, "worker-gpus", 1) : 0;
    return (struct job_worker){
        .name = "1",
        .threads = (uint32_t)json_get_int(spec, "worker-threads", gpus > 0 ? gpus : 1),
        .memory_bytes = json_get_int(spec, "worker-memory", ENOUGH_BYTES),
        .gpus = gpus};
}

static json_t *describe_plan(const struct memory_plan *memory, int64_t workers,
                             uint64_t spooled_bytes) {
    const struct worker_plan *plan = memory->plans;
    uint64_t scratch_bytes = spooled_bytes + (plan->page_cells ? plan->matrix_bytes : 0);
    return json_pack(
        "{sI sI sI sI si sI sb}", "workers", (json_int_t)workers, "rows", (json_int_t)plan->rows,
        "memory_bytes", (json_int_t)plan->memory_bytes, "scratch_bytes", (json_int_t)scratch_bytes,
        "gpus", memory->wants_gpus ? (int)plan->ranks : 0, "gpu_bytes",
        (json_int_t)plan->planned_gpu_bytes, "external_memory", memory->why_external != NULL);
}

/* All workers are alike, so one stands for them. */
static json_t *plan_stated_cluster(const struct dataset *dataset, const json_t *spec,
                                   struct projection all, struct error *error) {
    int64_t workers = json_get_int(spec, "workers", 1);
    uint64_t room = json_get_int(spec, "worker-scratch", ENOUGH_BYTES);
    uint64_t spooled_bytes = (uint64_t)(all.scratch_bytes / (double)workers);
    if (spooled_bytes > room) {
        error_set(error, ERROR_FAILED,
                  "each worker needs about %s in its scratch folder, and has %s",
                  format_bytes(spooled_bytes).text, format_bytes(room).text);
        return NULL;
    }
    struct job_worker worker = stated_worker(spec);
    struct worker_plan plan = {.gpu_bytes = json_get_int(spec, "gpu-memory", ENOUGH_BYTES),
                               .rows = (uint64_t)ceil(all.rows / (double)workers),
                               .valid_rows = (uint64_t)ceil(all.valid_rows / (double)workers),
                               .scratch_free = room - spooled_bytes};
    struct memory_plan memory = {.schema = dataset_schema(dataset),
                                 .bins = dataset->bins,
                                 .workers = (const struct job_worker *[]){&worker},
                                 .plans = &plan,
                                 .count = 1,
                                 .wants_gpus = worker.gpus > 0};
    return memory_plan_make(&memory, error) ? describe_plan(&memory, workers, spooled_bytes) : NULL;
}

static void refuse(struct job *job, const struct error *cause) {
    const struct scan *scan = &((struct training *)job_state(job))->dataset->scan;
    struct error error = *cause;
    if (scan_is_sample(scan))
        error_set(&error, cause->code, "%s (judged by a sample of %s, which --sample enlarges)",
                  cause->message,
                  format_bytes(scan->sampled_data.dealt + scan->sampled_valid.dealt).text);
    job_fail(job, &error);
}

static void conclude(struct job *job) {
    const struct dataset *dataset = ((struct training *)job_state(job))->dataset;
    const struct schema_report *schema = dataset_schema(dataset);
    const char *model = json_get_text(job_spec(job), "model");
    struct projection all = project(dataset, job_spec(job));
    struct error error;
    json_t *plan = plan_stated_cluster(dataset, job_spec(job), all, &error);
    if (plan == NULL) {
        error_prefix(&error, "on the stated cluster");
        refuse(job, &error);
        return;
    }
    if (model != NULL && url_is_http(model))
        job_warn(job, "--model: a signed URL cannot be tried without writing to it, so it was not");
    job_finish(job, json_pack("{sI sI sI ss sb so}", "rows", (json_int_t)llround(all.rows),
                              "valid_rows", (json_int_t)llround(all.valid_rows), "features",
                              (json_int_t)schema->features, "objective", schema->objective,
                              "is_projected", scan_is_sample(&dataset->scan), "plan", plan));
}

static void start(struct job *job) {
    static const struct training_hooks hooks = {.failed = refuse, .counted = conclude};
    struct training *run = job_state(job);
    training_open(job, &hooks, false);
    run->dataset->scan.sample_bytes = json_get_int(job_spec(job), "sample", 0);
    training_begin(job,
                   (struct training_request){GOAL_DRY_RUN, json_incref((json_t *)job_spec(job))});
}

const struct job_kind check_job = {
    "check",           sizeof(struct training), start, TRAINING_CALLBACKS, .close = training_close,
    .is_dry_run = true};
