/* Named datasets. Each is the owner, in the graph, of the load job that made it, which outlives
 * that job with its spools, results and processes. Later jobs borrow the owner, one at a time and
 * only while they have its workers.
 *
 * The load job's record stands for the dataset in the journal, so it is not forgotten meanwhile. */
#include "scheduler/jobs/details.h"
#include "scheduler/jobs/internal.h"

#include "common/text.h"
#include "proto/job_spec.h"

#include <inttypes.h>

struct dataset_entry {
    struct named_dataset shown;
    struct link link;
    struct job *origin, *user;
    struct owner *owner;
    /* While it has no user: */
    task_id last_task;
    ARRAY(struct job_worker) workers;
};

static struct dataset_entry *find(const struct jobs *jobs, const char *name) {
    list_each (dataset, &jobs->datasets, struct dataset_entry, link)
        if (strcmp(dataset->shown.name, name) == 0)
            return dataset;
    return NULL;
}

static struct dataset_entry *find_or_explain(const struct jobs *jobs, const char *name,
                                             struct error *error) {
    struct dataset_entry *found = find(jobs, name);
    struct nearest nearest = {.wanted = name};
    list_each (dataset, &jobs->datasets, struct dataset_entry, link)
        nearest_offer(&nearest, dataset->shown.name);
    if (found == NULL && nearest.best != NULL)
        error_set(error, ERROR_USAGE, "there is no dataset @%s; did you mean @%s?", name,
                  nearest.best);
    else if (found == NULL)
        error_set(error, ERROR_USAGE, "there is no dataset @%s; `copse load` makes one", name);
    return found;
}

static bool check_unused(const struct jobs *jobs, const struct dataset_entry *dataset,
                         struct error *error) {
    list_each (job, &jobs->unfinished, struct job, link) {
        const char *name = spec_dataset(job->spec);
        if (!job_has_ended(job) &&
            (job == dataset->origin || (name != NULL && strcmp(name, dataset->shown.name) == 0)))
            return fail(error, "job %" PRIu64 " is using @%s: wait for it, or cancel it", job->id,
                        dataset->shown.name);
    }
    return true;
}

bool datasets_admit(struct jobs *jobs, const struct job_kind *kind, const json_t *spec,
                    struct error *error) {
    const char *name = kind->naming != NAMING_NONE ? spec_name(spec) : spec_dataset(spec);
    /* A job that has just ended may still have one. */
    list_each (job, &jobs->unfinished, struct job, link)
        if (name != NULL && job_has_ended(job))
            job_clear_up(job);
    if (kind->naming == NAMING_MAKES_DATASET && find(jobs, name) != NULL)
        return fail_usage(error, "the name @%s is taken; `copse unload %s` frees it", name, name);
    if (kind->naming == NAMING_MAKES_DATASET || name == NULL)
        return true;
    const struct dataset_entry *dataset = find_or_explain(jobs, name, error);
    if (dataset == NULL || kind->naming == NAMING_FREES_DATASET)
        return dataset != NULL && check_unused(jobs, dataset, error);
    json_t *full = job_spec_on_dataset(kind->name, spec, dataset->shown.spec, error);
    json_decref(full);
    return full != NULL;
}

void datasets_add(struct job *origin, const json_t *facts) {
    struct dataset_entry *dataset = origin->dataset = NEW(struct dataset_entry);
    *dataset = (struct dataset_entry){
        {spec_name(origin->spec), origin->spec, facts ? json_deep_copy(facts) : json_object()},
        .origin = origin,
        .user = origin,
        .owner = origin->owner};
    list_append(&origin->jobs->datasets, &dataset->link);
}

static void free_workers(struct dataset_entry *dataset) {
    array_each (worker, &dataset->workers)
        job_worker_free(worker);
    array_free(&dataset->workers);
}

static void remove_dataset(struct jobs *jobs, struct dataset_entry *dataset) {
    struct job *origin = dataset->origin;
    graph_remove_owner(jobs->graph, dataset->owner);
    list_remove(&jobs->datasets, &dataset->link);
    if (dataset->shown.contents != NULL)
        dataset->shown.destroy(dataset->shown.contents);
    json_decref(dataset->shown.facts);
    free_workers(dataset);
    free(dataset);
    origin->dataset = NULL;
    job_note_change(origin);
    job_file_away(origin);
}

void datasets_unload(struct job *job) {
    const char *name = spec_name(job->spec);
    remove_dataset(job->jobs, find(job->jobs, name));
    job_finish(job, json_pack("{ss}", "unloaded", name));
}

void datasets_free(struct jobs *jobs) {
    list_each (dataset, &jobs->datasets, struct dataset_entry, link)
        remove_dataset(jobs, dataset);
}

void job_explain_dataset_wait(struct job *job, const char *name, const struct job *user) {
    job_explain_wait(job, "waiting for @%s, which job %" PRIu64 " is using", name, user->id);
}

static bool join(struct job *job, const char *name) {
    struct error error;
    struct dataset_entry *dataset = find_or_explain(job->jobs, name, &error);
    if (dataset != NULL && dataset->user == dataset->origin) {
        job_explain_dataset_wait(job, name, dataset->origin);
        return false;
    }
    if (dataset == NULL || (job->full_spec = job_spec_on_dataset(
                                job->kind->name, job->spec, dataset->shown.spec, &error)) == NULL) {
        job_fail(job, &error);
        return false;
    }
    graph_remove_owner(job->jobs->graph, job->owner);
    job->owner = dataset->owner;
    job->dataset = dataset;
    job_note_dataset(job, dataset->origin);
    job->selection.since_ms = job->jobs->now_ms;
    return true;
}

bool job_join_dataset(struct job *job) {
    const char *name = spec_dataset(job->spec);
    if (name == NULL)
        return true;
    if (job->dataset == NULL && !join(job, name))
        return false;
    const struct dataset_entry *dataset = job->dataset;
    const struct job *user = dataset->user;
    const struct job_worker *workers = user ? user->workers.items : dataset->workers.items;
    size_t count = user ? user->workers.count : dataset->workers.count;
    if (!job_has_just_these_workers(job, workers, count))
        job_set_workers(job, workers, count);
    return true;
}

struct job *job_dataset_user(const struct job *job) {
    return job->dataset ? job->dataset->user : NULL;
}

void job_borrow_dataset(struct job *job) {
    struct dataset_entry *dataset = job->dataset;
    if (dataset == NULL || dataset->user == job)
        return;
    graph_relink_owner(dataset->owner, job);
    job->last_task = dataset->last_task;
    dataset->user = job;
    array_each (worker, &dataset->workers)
        job_hold_rows(job, worker->id, worker->rows);
}

void job_return_dataset(struct job *job) {
    struct dataset_entry *dataset = job->dataset;
    if (dataset == NULL || dataset->user != job || (job == dataset->origin && !job_has_ended(job)))
        return;
    dataset->user = NULL;
    dataset->last_task = job->last_task;
    graph_relink_owner(dataset->owner, dataset->origin);
    free_workers(dataset);
    array_each (worker, &job->workers)
        array_push(&dataset->workers, job_worker_copy(worker));
    job->jobs->may_start = true;
}

void job_leave_dataset(struct job *job) {
    struct dataset_entry *dataset = job->dataset;
    job_return_dataset(job);
    if (job != dataset->origin) {
        job->dataset = NULL;
        job_file_away(job);
    } else if (job->stage != JOB_DONE) {
        remove_dataset(job->jobs, dataset);
    }
}

bool datasets_are_on(const struct jobs *jobs, worker_id id) {
    list_each (dataset, &jobs->datasets, struct dataset_entry, link)
        array_each (worker, &dataset->workers)
            if (worker->id == id)
                return true;
    return false;
}

struct named_dataset *job_dataset(const struct job *job) {
    return job->dataset ? &job->dataset->shown : NULL;
}

const json_t *job_dataset_facts(const struct job *job) {
    return job->kind->naming == NAMING_MAKES_DATASET && job->stage == JOB_DONE &&
                   job->dataset != NULL
               ? job->dataset->shown.facts
               : NULL;
}

const char *datasets_broken_invariant(const struct jobs *jobs) {
    list_each (dataset, &jobs->datasets, struct dataset_entry, link) {
        const struct named_dataset *shown = &dataset->shown;
        const char *broken = shown->contents ? shown->broken_invariant(shown->contents) : NULL;
        if (broken != NULL)
            return broken;
    }
    return NULL;
}

uint64_t jobs_owner_user(const struct jobs *jobs, uint64_t owner) {
    const struct job *origin = owner < OWNER_FIRST_CLIENT ? id_map_get(&jobs->by_id, owner) : NULL;
    if (origin != NULL && origin->leader != NULL)
        return origin->leader->id;
    const struct job *user = origin ? job_dataset_user(origin) : NULL;
    return user ? user->id : owner;
}

static json_t *describe(const struct jobs *jobs, const struct dataset_entry *dataset) {
    const struct job *user = dataset->user;
    const json_t *facts = dataset->shown.facts;
    const char *state = graph_has_cached_matrices(dataset->owner) ? "ready" : "evicted";
    if (user != NULL && (user == dataset->origin || !graph_has_cached_matrices(user->owner)))
        state = "loading";
    json_t *names = json_array();
    const struct job_worker *workers = user ? user->workers.items : dataset->workers.items;
    for (size_t i = 0; i < (user ? user->workers.count : dataset->workers.count); i++)
        if (id_map_get(&jobs->members, workers[i].id) != NULL)
            json_array_append_new(names, json_string(workers[i].name));
    return json_pack("{ss ss sI sI sI so so*}", "name", dataset->shown.name, "state", state, "rows",
                     (json_int_t)json_get_int(facts, "rows", 0), "features",
                     (json_int_t)json_get_int(facts, "features", 0), "bytes",
                     (json_int_t)json_get_int(facts, "bytes", 0), "workers", names, "job",
                     user ? json_integer((json_int_t)user->id) : NULL);
}

json_t *jobs_describe_datasets(const struct jobs *jobs) {
    json_t *all = json_array();
    list_each (dataset, &jobs->datasets, struct dataset_entry, link)
        json_array_append_new(all, describe(jobs, dataset));
    return all;
}

void jobs_count_rows(const struct jobs *jobs,
                     void (*count)(void *context, const struct job_worker *worker), void *context) {
    list_each (job, &jobs->unfinished, struct job, link)
        for (size_t i = 0; (!job->dataset || job->dataset->user == job) && i < job->workers.count;
             i++)
            count(context, &job->workers.items[i]);
    list_each (dataset, &jobs->datasets, struct dataset_entry, link)
        for (size_t i = 0; dataset->user == NULL && i < dataset->workers.count; i++)
            count(context, &dataset->workers.items[i]);
}
