#include "scheduler/jobs/kinds.h"

#include "common/alloc.h"

#include <string.h>

static const struct job_kind *const kinds[] = {&train_job,   &load_job,     &unload_job,
                                               &tune_job,    &generate_job, &inspect_job,
                                               &predict_job, &evaluate_job};

const struct job_kind *job_kind_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(kinds[i]->name, name) == 0)
            return kinds[i];
    return NULL;
}

json_t *job_arguments(const struct job *job, json_t *more) {
    json_t *arguments = more ? more : json_object();
    json_object_set(arguments, "spec", (json_t *)job_spec(job));
    return arguments;
}

static task_id add_listing(struct job *job, bool attach) {
    size_t count;
    const struct job_worker *workers = job_workers(job, &count);
    json_t *threads = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(threads, json_integer(workers[i].threads));
    /* On the last worker, since a job's own first task tends to be on the first. */
    return job_add_task(
        job,
        &(struct job_task){
            "list", job_arguments(job, json_pack("{so sb}", "threads", threads, "attach", attach)),
            .worker = workers[count - 1].id});
}

task_id job_add_listing(struct job *job) {
    return add_listing(job, false);
}

task_id job_add_kept_listing(struct job *job) {
    return add_listing(job, true);
}
