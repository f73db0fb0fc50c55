/* Which workers get the shares of one that the job no longer has. */
#include "scheduler/data/scan.h"

#include <sys/param.h>

/* A lost share is not cut for less than this part of it. */
#define SLIVER 0.02
/* Each cut costs requests and a step, and the shuffle evens out what is left. */
enum { HEIRS_PER_SHARE_MAX = 16 };

struct heir {
    const struct job_worker *worker;
    double held; /* bytes */
    double room; /* for more */
};

static double held_per_thread(const struct heir *heir) {
    return heir->held / heir->worker->threads;
}

static int emptiest_first(const void *left, const void *right) {
    const struct heir *a = left, *b = right;
    if (held_per_thread(a) != held_per_thread(b))
        return held_per_thread(a) < held_per_thread(b) ? -1 : 1;
    return (a->worker > b->worker) - (a->worker < b->worker);
}

/* Pours `lost` bytes over the emptiest heirs until they are level. Returns how many get any. */
static size_t make_room(struct heir *heirs, size_t count, double lost) {
    double bytes = lost, threads = 0;
    size_t taken = 0;
    for (; taken < count && (taken == 0 || held_per_thread(&heirs[taken]) < bytes / threads);
         taken++) {
        bytes += heirs[taken].held;
        threads += heirs[taken].worker->threads;
    }
    for (size_t i = 0; i < taken; i++)
        heirs[i].room = bytes / threads * heirs[i].worker->threads - heirs[i].held;
    return taken;
}

static void cut_lost_shares(struct scan *scan, struct heir *heirs, size_t count, double lost) {
    struct heir *heir = heirs, *last = heirs + make_room(heirs, count, lost) - 1;
    __typeof__(scan->shares) before = scan->shares;
    memset(&scan->shares, 0, sizeof(scan->shares));
    array_each (item, &before) {
        struct share *rest = *item;
        if (rest->worker != 0) {
            array_push(&scan->shares, rest);
            continue;
        }
        double sliver = share_bytes(rest) * SLIVER;
        while (rest->from < rest->to) {
            while (heir < last && heir->room <= sliver)
                heir++;
            struct share *part = share_new(scan, rest->plan, heir->worker->id);
            part->from = rest->from;
            part->to = heir < last && heir->room + sliver < share_bytes(rest)
                           ? rest->from + heir->room / (double)rest->plan.bytes
                           : rest->to;
            heir->room -= share_bytes(part);
            rest->from = part->to;
            array_push(&scan->shares, part);
        }
        share_free(rest);
    }
    array_free(&before);
}

/* A share that is copied, or of a frame, has to stay whole. The shuffle evens out what that leaves.
 */
static void move_whole_shares(const struct job *job, struct scan *scan, struct heir *heirs,
                              size_t count) {
    array_each (share, &scan->shares) {
        bool is_cut = scan->may_cut && !share_is_of_frame(*share);
        if ((*share)->worker != 0 || (is_cut && !share_has_replica(job, *share)))
            continue;
        struct heir *emptiest = heirs;
        for (struct heir *heir = heirs; heir < heirs + count; heir++)
            emptiest = emptiest_first(heir, emptiest) < 0 ? heir : emptiest;
        (*share)->worker = emptiest->worker->id;
        emptiest->held += MAX(share_bytes(*share), 1);
    }
}

void scan_reassign(struct job *job, struct scan *scan) {
    size_t count = job_worker_count(job), lost_shares = 0, lost_partitions = 0;
    struct heir *heirs = xcalloc(count, sizeof(*heirs));
    double lost = 0;
    for (size_t i = 0; i < count; i++)
        heirs[i].worker = job_worker_at(job, i);
    array_each (item, &scan->shares) {
        struct share *share = *item;
        size_t index = job_worker_index(job, share->worker);
        if (share->is_delivered)
            continue;
        if (index == SIZE_MAX || (share_is_read(share) && !job_has_result(job, share->task, NULL)))
            share_unread(job, share);
        if (index != SIZE_MAX) {
            heirs[index].held += share_bytes(share);
            continue;
        }
        share->worker = 0;
        if (share_has_replica(job, share))
            continue;
        lost_partitions += share_is_of_frame(share);
        lost_shares += !share_is_of_frame(share);
        lost += share_is_of_frame(share) ? 0 : share_bytes(share);
    }
    if (lost_partitions > 0)
        job_say(job, "asking the client for %s partition%s again",
                format_count(lost_partitions).text, plural(lost_partitions));
    if (lost_shares > 0)
        job_say(job, "reading %s again", format_bytes((uint64_t)lost).text);
    move_whole_shares(job, scan, heirs, count);
    if (lost_shares > 0 && scan->may_cut) {
        qsort(heirs, count, sizeof(*heirs), emptiest_first);
        cut_lost_shares(scan, heirs, MIN(count, lost_shares * HEIRS_PER_SHARE_MAX), lost);
    }
    free(heirs);
}
