/* The jobs that apply models. Each stage begins when all tasks of the one before have ended:
 *
 *   predict:   list, model  -> a predict task for each share -> writes -> seal, for a folder
 *   evaluate:  list, models -> a measure task for each share -> metrics */
#include "common/array.h"
#include "common/text.h"
#include "common/url.h"
#include "proto/job_options.h"
#include "scheduler/jobs/kinds.h"

enum stage { STAGE_LIST, STAGE_SCORE, STAGE_GATHER, STAGE_SEAL };

struct share {
    task_id task;
    worker_id worker;
};

struct score {
    enum stage stage;
    size_t awaited;
    task_id list;
    ARRAY(task_id) models;
    ARRAY(struct share) shares;
    uint64_t done_bytes;
    json_t *plan, *summary;
    json_t *findings; /* the shares' "formats" and "warnings", merged */
};

static const char *out_of(const struct job *job) {
    return json_get_text(job_spec(job), "out");
}

/* Its inputs are the models, and then `inputs`. */
static task_id add_task(struct job *job, const char *function, json_t *more, const task_id *inputs,
                        size_t count, worker_id worker) {
    struct score *score = job_state(job);
    ARRAY(task_id) all = {0};
    array_each (model, &score->models)
        array_push(&all, *model);
    for (size_t i = 0; i < count; i++)
        array_push(&all, inputs[i]);
    task_id id = job_add_task(
        job, &(struct job_task){function, job_arguments(job, more), all.items, all.count, worker});
    array_free(&all);
    score->awaited++;
    return id;
}

static void start(struct job *job) {
    struct score *score = job_state(job);
    size_t count =
        out_of(job) != NULL ? 1 : json_array_size(json_object_get(job_spec(job), "model"));
    score->summary = json_pack("{s{}}", "unseen");
    score->findings = json_object();
    job_phase(job, "list");
    for (size_t i = 0; i < count; i++) {
        task_id upload =
            job_upload(job, "model", i) != 0 ? job_add_blob(job, job_upload(job, "model", i)) : 0;
        json_t *arguments = job_arguments(job, json_pack("{si}", "index", (int)i));
        array_push(&score->models,
                   job_add_task(job, &(struct job_task){"model", arguments, &upload, upload != 0}));
    }
    score->list = job_add_listing(job);
    score->awaited = count + 1;
}

static void start_scoring(struct job *job, struct score *score) {
    size_t count;
    const struct job_worker *workers = job_workers(job, &count);
    job_phase(job, "predict");
    for (size_t worker = 0, number = 0; worker < count; worker++) {
        for (size_t thread = 0; thread < workers[worker].threads; thread++) {
            json_t *part = json_array_get(json_object_get(score->plan, "shares"), number++);
            if (json_get_int(part, "bytes", 0) == 0)
                continue;
            task_id task =
                add_task(job, out_of(job) != NULL ? "predict" : "measure",
                         json_pack("{sO}", "part", part), &score->list, 1, workers[worker].id);
            array_push(&score->shares, (struct share){task, workers[worker].id});
        }
    }
}

static void add_count(json_t *totals, const json_t *part, const char *name) {
    json_object_set_new(totals, name,
                        json_integer(json_get_int(totals, name, 0) + json_get_int(part, name, 0)));
}

static void take_share(struct score *score, const json_t *report) {
    const char *name;
    const json_t *count;
    add_count(score->summary, report, "rows");
    add_count(score->summary, report, "dropped_rows");
    json_object_foreach (json_object_get(report, "unseen"), name, count)
        add_count(json_object_get(score->summary, "unseen"), json_object_get(report, "unseen"),
                  name);
    json_t *copy = json_deep_copy(report);
    json_object_update_recursive(score->findings, copy);
    json_decref(copy);
}

static void tell_warnings(struct job *job, const struct score *score) {
    const char *text;
    const json_t *value;
    json_object_foreach (json_object_get(score->findings, "warnings"), text, value)
        if (json_object_get(json_object_get(score->findings, "withdrawn"), text) == NULL)
            job_warn(job, "%s", text);
    json_object_foreach (json_object_get(score->summary, "unseen"), text, value)
        job_warn(job,
                 "column \"%s\": %s value%s not among the model's categories, and taken as missing",
                 text, format_count(json_integer_value(value)).text,
                 json_integer_value(value) == 1 ? " is" : "s are");
}

static json_t *writing_arguments(const struct score *score, size_t share) {
    return json_pack("{sO* sI}", "formats", json_object_get(score->findings, "formats"), "share",
                     (json_int_t)share);
}

static void start_gathering(struct job *job, struct score *score) {
    ARRAY(task_id) results = {0};
    array_each (share, &score->shares)
        array_push(&results, share->task);
    tell_warnings(job, score);
    job_phase(job, out_of(job) != NULL ? "write" : "metrics");
    if (out_of(job) != NULL && output_form_of(out_of(job)) == OUTPUT_FOLDER) {
        for (size_t i = 0; i < results.count; i++)
            add_task(job, "write", writing_arguments(score, i), &results.items[i], 1,
                     score->shares.items[i].worker);
    } else {
        add_task(job, out_of(job) != NULL ? "write" : "metrics", writing_arguments(score, 0),
                 results.items, results.count, 0);
    }
    array_free(&results);
}

static void end_stage(struct job *job, struct score *score) {
    const char *out = out_of(job);
    enum stage ended = score->stage++;
    if (ended == STAGE_LIST) {
        start_scoring(job, score);
    } else if (json_get_int(score->summary, "rows", 0) == 0) {
        job_fail(job, &(struct error){ERROR_FAILED, "there are no rows to score"});
    } else if (ended == STAGE_SCORE) {
        start_gathering(job, score);
    } else if (ended == STAGE_GATHER && out != NULL && output_form_of(out) == OUTPUT_FOLDER) {
        add_task(job, "seal", NULL, NULL, 0, 0);
    } else {
        if (out != NULL)
            json_object_set_new(score->summary, "out", json_string(url_shown(out).text));
        job_finish(job, json_incref(score->summary));
    }
}

static void task_done(struct job *job, task_id task, const json_t *report) {
    struct score *score = job_state(job);
    if (task == score->list)
        score->plan = json_deep_copy(report);
    else if (score->stage == STAGE_SCORE)
        take_share(score, report);
    else if (score->stage == STAGE_GATHER && out_of(job) != NULL)
        add_count(score->summary, report, "files");
    else if (score->stage == STAGE_GATHER)
        json_object_update_new(score->summary, json_deep_copy(report));
    if (--score->awaited == 0)
        end_stage(job, score);
}

static void task_noted(struct job *job, task_id task, const json_t *note, blob_id attachment) {
    (void)task, (void)attachment;
    struct score *score = job_state(job);
    if (score->stage == STAGE_SCORE)
        job_progress(job, score->done_bytes += json_get_int(note, "bytes", 0),
                     json_get_int(score->plan, "bytes", 0), "bytes");
}

static void free_state(void *state) {
    struct score *score = state;
    array_free(&score->models);
    array_free(&score->shares);
    json_decref(score->plan);
    json_decref(score->summary);
    json_decref(score->findings);
}

const struct job_kind predict_job = {"predict", sizeof(struct score), start,
                                     task_done, task_noted,           .free_state = free_state};
const struct job_kind evaluate_job = {"evaluate", sizeof(struct score), start,
                                      task_done,  task_noted,           .free_state = free_state};
