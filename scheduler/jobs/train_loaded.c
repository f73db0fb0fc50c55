/* What one run leaves on the workers for the next, and whether the next can use it. */
#include "scheduler/jobs/train.h"

static void free_holders(holder_list *holders) {
    array_each (holder, holders)
        array_free(&holder->moves);
    array_free(holders);
}

void loaded_free(struct loaded *loaded) {
    if (loaded == NULL)
        return;
    free_holders(&loaded->holders);
    array_free(&loaded->shares);
    json_decref(loaded->listing);
    json_decref(loaded->stamp);
    json_decref(loaded->types);
    json_decref(loaded->fold_column);
    json_decref(loaded->binning);
    json_decref(loaded->classes);
    free(loaded);
}

void holders_release(struct job *job, holder_list *holders) {
    array_each (holder, holders)
        array_each (move, &holder->moves)
            job_release_task(job, *move);
    free_holders(holders);
}

void loaded_drop_matrices(struct job *job) {
    struct loaded *loaded = ((struct train *)job_state(job))->loaded;
    holders_release(job, &loaded->holders);
    if (loaded->matrices != 0)
        job_evict(job);
    loaded->matrices = 0;
}

bool loaded_check_stamp(struct job *job, const json_t *listing, struct error *error) {
    const struct train *train = job_state(job);
    const struct job_dataset *dataset = job_dataset(job);
    json_t *stamp = json_object_get(listing, "stamp");
    if (train->loaded->stamp == NULL && train->keeps)
        train->loaded->stamp = json_incref(stamp);
    if (!train->keeps || json_equal(stamp, train->loaded->stamp))
        return true;
    if (dataset == NULL)
        return fail(error, "the data has to be read again, but its files have changed since the "
                           "job began, so its trials could not be compared");
    return fail(error,
                "@%s has to be read again, but its files have changed since it was loaded: `copse "
                "unload %s`, and load it anew",
                dataset->name, dataset->name);
}

/* The first member in which they differ, or NULL. */
static const char *difference(const json_t *before, const json_t *now) {
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)before, name, value)
        if (!json_equal(value, json_object_get(now, name)))
            return name;
    return NULL;
}

static bool has_moved_rows(const struct loaded *loaded) {
    array_each (holder, &loaded->holders)
        if (holder->moves.count > 0)
            return true;
    return false;
}

void loaded_take_settlement(struct job *job, const json_t *report) {
    struct train *train = job_state(job);
    struct loaded *loaded = train->loaded;
    /* Such a run bins nothing, so the bins that are there can stay. */
    if (train->orders.goal == GOAL_SETTLED)
        return;
    json_t *binning = json_object_get(report, "binning"),
           *classes = json_object_get(report, "classes");
    train->attempt.weighs = json_get_bool(report, "weighs");
    const char *changed = difference(loaded->binning, binning);
    if (changed != NULL) {
        job_say(job, "rebuilding the bins from the spool, as %s is not what they were made for",
                changed);
        job_release_task(job, loaded->cuts);
        loaded->cuts = loaded->bins = 0;
    }
    /* Rows that have moved carry their labels as class numbers. */
    if (changed != NULL || (has_moved_rows(loaded) && !json_equal(classes, loaded->classes)))
        loaded_drop_matrices(job);
    json_decref(loaded->binning);
    json_decref(loaded->classes);
    loaded->binning = json_incref(binning);
    loaded->classes = json_incref(classes);
}

bool loaded_is_ready(struct job *job) {
    const struct loaded *loaded = ((struct train *)job_state(job))->loaded;
    size_t count;
    const struct job_worker *workers = job_workers(job, &count);
    bool is_ready = job_is_resident(job) && loaded->holders.count == count;
    for (size_t i = 0; is_ready && i < count; i++)
        is_ready = loaded->holders.items[i].worker == workers[i].id;
    return is_ready;
}

void loaded_note_matrices(struct job *job) {
    const struct train *train = job_state(job);
    const struct job_dataset *dataset = job_dataset(job);
    uint64_t bytes = 0;
    job_forget_residues(job);
    array_each (holder, &train->attempt.holders) {
        if (holder->rows > 0)
            job_keep_resident(job, holder->worker, holder->resident_bytes);
        bytes += holder->rows > 0 ? holder->matrix_bytes : 0;
    }
    if (dataset != NULL)
        json_object_update_new(dataset->facts,
                               json_pack("{sO sO sI sO}", "rows",
                                         json_object_get(train->summary, "rows"), "features",
                                         json_object_get(train->summary, "features"), "bytes",
                                         (json_int_t)bytes, "stamp", train->loaded->stamp));
}
