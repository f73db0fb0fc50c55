#include "executor/boost/cpu_sharing.h"

#include "common/alloc.h"
#include "common/machine.h"
#include "executor/boost/collective.h"

#include <dirent.h>

/* What a double holds exactly. */
#define ID_BITS 52

/* The threads of the ranks that have the same CPUs as this one. */
struct neighbours {
    size_t threads;
    size_t threads_before; /* of lower ranks */
};

static bool count_neighbours(size_t own_threads, struct neighbours *out, struct error *error) {
    struct rank_cpus {
        double id, threads;
    };
    size_t ranks = XGCommunicatorGetWorldSize();
    struct rank_cpus *all = xcalloc(ranks, sizeof(*all)), *own = all + XGCommunicatorGetRank();
    *own = (struct rank_cpus){.id = (double)(machine_cpus_id() >> (64 - ID_BITS)),
                              .threads = (double)own_threads};
    bool ok = sum_over_ranks((double *)all, 2 * ranks, error);
    *out = (struct neighbours){0};
    for (const struct rank_cpus *other = all; other < all + ranks; other++) {
        if (other == own)
            out->threads_before = out->threads;
        out->threads += other->id == own->id ? (size_t)other->threads : 0;
    }
    free(all);
    return ok;
}

/* This is only for speed, so a refusal is of no account. */
static void move_all_threads(const cpu_set_t *cpus) {
    DIR *threads = opendir("/proc/self/task");
    if (threads == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(threads)) != NULL;)
        if (entry->d_name[0] != '.')
            sched_setaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof(*cpus), cpus);
    closedir(threads);
}

static void keep_to(const cpu_set_t *all, size_t first, size_t count) {
    cpu_set_t own;
    CPU_ZERO(&own);
    for (size_t cpu = 0, seen = 0; cpu < CPU_SETSIZE && seen < first + count; cpu++)
        if (CPU_ISSET(cpu, all) && seen++ >= first)
            CPU_SET(cpu, &own);
    move_all_threads(&own);
}

bool cpu_sharing_agree(size_t threads, struct cpu_sharing *out, struct error *error) {
    struct neighbours here;
    if (!count_neighbours(threads, &here, error))
        return false;
    /* A single thread waits for no other. */
    if (threads > 1 && here.threads > machine_threads())
        out->spin_limit = spin_limit_new();
    /* Ranks wake each other at every level of a tree, and left to the kernel they then get in each
     * other's way. With CPUs to spare, it knows better which of them are free. */
    out->is_pinned = here.threads > threads &&
                     sched_getaffinity(0, sizeof(out->all_cpus), &out->all_cpus) == 0 &&
                     here.threads == (size_t)CPU_COUNT(&out->all_cpus);
    if (out->is_pinned)
        keep_to(&out->all_cpus, here.threads_before, threads);
    return true;
}

void cpu_sharing_end(struct cpu_sharing *sharing) {
    spin_limit_free(sharing->spin_limit);
    if (sharing->is_pinned)
        move_all_threads(&sharing->all_cpus);
    *sharing = (struct cpu_sharing){0};
}
