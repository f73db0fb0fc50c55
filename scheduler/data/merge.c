#include "scheduler/data/merge.h"

#include "proto/limits.h"

/* Of one step. Two inputs are merged whatever their size. */
enum { INPUTS_MAX = 16, INPUT_BYTES_MAX = 128 * MIB };

void merge_add(struct merge *merge, task_id task, worker_id worker) {
    array_push(&merge->parts, (struct merge_part){task, worker});
}

void merge_give(struct merge *merge, task_id task, worker_id worker) {
    array_push(&merge->parts, (struct merge_part){task, worker, .is_owned = true});
}

/* Makes `inputs` the parts from `first` on that one step can take. */
static void choose_inputs(const struct job *job, struct merge *merge, size_t first) {
    uint64_t total = 0;
    merge->inputs.count = 0;
    for (size_t i = first; i < merge->parts.count && i < first + INPUTS_MAX; i++) {
        uint64_t bytes = 0;
        job_has_result(job, merge->parts.items[i].task, &bytes);
        if ((total += bytes) > INPUT_BYTES_MAX && merge->inputs.count >= 2)
            break;
        array_push(&merge->inputs, (struct step_input){merge->parts.items[i].task});
    }
}

static void release_parts(struct job *job, struct merge_part *parts, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (parts[i].is_owned)
            job_release_task(job, &parts[i].task);
}

bool merge_reduce(struct job *job, struct merge *merge, enum step step, task_id schema,
                  const json_t *spec) {
    choose_inputs(job, merge, 0);
    if (merge->inputs.count == merge->parts.count)
        return true;
    size_t kept = 0;
    for (size_t first = 0; first < merge->parts.count; first += merge->inputs.count) {
        choose_inputs(job, merge, first);
        struct merge_part part = merge->parts.items[first];
        if (merge->inputs.count > 1) {
            struct merge_arguments arguments = {{schema},
                                                {merge->inputs.items, merge->inputs.count}};
            part.task = job_add_step(job, &(struct job_step){{step, &arguments},
                                                             part.worker,
                                                             .spec = spec,
                                                             .lifetime = LIFETIME_RESULT_KEPT});
            part.is_owned = true;
            release_parts(job, merge->parts.items + first, merge->inputs.count);
        }
        merge->parts.items[kept++] = part;
    }
    merge->parts.count = kept;
    return false;
}

bool merge_is_whole(const struct job *job, const struct merge *merge) {
    array_each (part, &merge->parts)
        if (job_worker_index(job, part->worker) == SIZE_MAX ||
            !job_has_result(job, part->task, NULL))
            return false;
    return merge->parts.count > 0;
}

void merge_clear(struct job *job, struct merge *merge) {
    release_parts(job, merge->parts.items, merge->parts.count);
    merge_free(merge);
}

void merge_free(struct merge *merge) {
    array_free(&merge->parts);
    array_free(&merge->inputs);
}
