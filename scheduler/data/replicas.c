#include "scheduler/data/replicas.h"

struct replicas {
    ARRAY(struct replica) all;
    size_t references;
};

struct replicas *replicas_new(void) {
    return replicas_share(NEW(struct replicas));
}

struct replicas *replicas_share(struct replicas *replicas) {
    replicas->references++;
    return replicas;
}

void replicas_leave(struct replicas *replicas, const void *owner) {
    for (size_t i = replicas->all.count; i-- > 0;)
        if (replicas->all.items[i].owner == owner)
            array_remove_unordered(&replicas->all, i);
    if (--replicas->references > 0)
        return;
    array_free(&replicas->all);
    free(replicas);
}

void replicas_add(struct replicas *replicas, struct replica replica) {
    array_each (earlier, &replicas->all) {
        if (earlier->worker == replica.worker && earlier->owner == replica.owner) {
            *earlier = replica;
            return;
        }
    }
    array_push(&replicas->all, replica);
}

void replicas_forget(struct replicas *replicas, uint64_t run) {
    for (size_t i = replicas->all.count; i-- > 0;)
        if (replicas->all.items[i].run == run)
            array_remove_unordered(&replicas->all, i);
}

struct replica *replicas_choose(const struct replicas *replicas, const struct job *job,
                                worker_id worker) {
    struct replica *best = NULL;
    array_each (replica, &replicas->all) {
        if (job_address_of(job, replica->worker) == NULL)
            continue;
        if (replica->worker == worker)
            return replica;
        if (best == NULL || replica->uses < best->uses)
            best = replica;
    }
    return best;
}
