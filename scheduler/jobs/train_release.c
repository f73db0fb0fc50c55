/* Resuming what release 0.1 began. Today's rules may type its columns otherwise, so the rows are
 * read and settled by the schema of a model that the job has made already. */
#include "proto/release.h"
#include "scheduler/jobs/train.h"

void release_take_report(struct train *train, const json_t *report) {
    train->attempt.recalled_0_1 = json_get_bool(report, "is_of_0_1");
    if (!train->attempt.recalled_0_1)
        return;
    /* The job's own spec stays as it was submitted. */
    json_t *marked = json_copy(train->orders.spec);
    spec_mark_as_of_0_1(marked);
    json_decref(train->orders.spec);
    train->orders.spec = marked;
}

bool release_awaits_model(const struct train *train) {
    return train->attempt.recalled_0_1 && train->old_model == 0;
}

/* All spools have to be read alike, and a dataset must not lose the columns that the model of one
 * job's --init does without. */
static bool may_steer_reading(struct job *job, const struct loaded *loaded) {
    array_each (share, &loaded->shares)
        if (share->load != 0)
            return false;
    return loaded->old_model == 0 &&
           (job_dataset(job) == NULL || json_object_get(job_spec(job), "init") == NULL);
}

void release_keep_schema(struct job *job, blob_id model) {
    struct train *train = job_state(job);
    if (train->old_model != 0)
        return;
    train->old_model = job_add_blob(job, model);
    if (may_steer_reading(job, train->loaded))
        train->loaded->old_model = job_add_blob(job, model);
}
