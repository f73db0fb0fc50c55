/* Which worker loads what. */
#include "scheduler/jobs/train.h"

/* A lost share is not cut for less than this part of it. */
#define SLIVER 0.02

size_t worker_index(const struct job *job, worker_id id) {
    size_t count;
    const struct job_worker *workers = job_workers(job, &count);
    for (size_t i = 0; i < count; i++)
        if (workers[i].id == id)
            return i;
    return SIZE_MAX;
}

static double share_bytes(const struct share *share) {
    return (double)json_get_int(share->part, "bytes", 0) * (share->to - share->from);
}

void shares_from_listing(struct job *job) {
    struct train *train = job_state(job);
    const json_t *parts = json_object_get(train->loaded->listing, "shares");
    size_t count, next = 0;
    const struct job_worker *workers = job_workers(job, &count);
    for (size_t i = 0; i < count; i++) {
        for (size_t thread = 0; thread < workers[i].threads; thread++) {
            json_t *part = json_array_get(parts, next++);
            if (json_get_int(part, "bytes", 0) > 0)
                array_push(&train->loaded->shares,
                           (struct share){part, 0, 1, workers[i].id, ++train->loaded->last_share});
        }
    }
}

void share_unload(struct job *job, struct share *share) {
    if (share->load != 0) {
        job_cancel_task(job, share->load);
        job_release_task(job, share->load);
    }
    share->load = share->bytes_read = share->bytes_spooled = 0;
    share->is_loaded = false;
}

double shares_unread_bytes(struct job *job, worker_id worker) {
    const struct train *train = job_state(job);
    double bytes = 0;
    array_each (share, &train->loaded->shares)
        if (share->worker == worker && share->bytes_spooled == 0)
            bytes += share_bytes(share);
    return bytes;
}

struct share *share_loaded_by(struct job *job, task_id task) {
    struct train *train = job_state(job);
    array_each (share, &train->loaded->shares)
        if (share->load == task)
            return share;
    return NULL;
}

void shares_show_progress(struct job *job) {
    const struct train *train = job_state(job);
    uint64_t bytes = 0;
    array_each (share, &train->loaded->shares)
        bytes += share->bytes_read;
    if (train->stage == STAGE_LOAD)
        job_progress(job, bytes, json_get_int(train->loaded->listing, "bytes", 0), "bytes");
}

/* The bytes per thread that the emptier workers reach when `lost` is poured over them. */
static double fill_level(const struct job_worker *workers, const double *held, size_t count,
                         double lost) {
    double level = 0;
    for (size_t i = 0; i < count; i++)
        level += held[i] + lost;
    /* Each step leaves out the workers that are above the level already. */
    for (size_t step = 0; step < count; step++) {
        double bytes = lost, threads = 0;
        for (size_t i = 0; i < count; i++) {
            bytes += held[i] / workers[i].threads <= level ? held[i] : 0;
            threads += held[i] / workers[i].threads <= level ? workers[i].threads : 0;
        }
        if (threads == 0 || bytes / threads >= level)
            break;
        level = bytes / threads;
    }
    return level;
}

/* What one thread of a worker is to take on. */
struct room {
    worker_id worker;
    double bytes;
};

typedef ARRAY(struct room) room_list;

static room_list find_room(struct job *job, double *lost) {
    struct train *train = job_state(job);
    size_t count;
    const struct job_worker *workers = job_workers(job, &count);
    double *held = xcalloc(count, sizeof(double));
    array_each (share, &train->loaded->shares) {
        size_t index = worker_index(job, share->worker);
        if (index == SIZE_MAX) {
            share_unload(job, share);
            share->worker = 0;
        }
        *(index == SIZE_MAX ? lost : &held[index]) += share_bytes(share);
    }
    room_list rooms = {0};
    double level = fill_level(workers, held, count, *lost);
    for (size_t i = 0; i < count; i++) {
        double bytes = level - held[i] / workers[i].threads;
        for (size_t thread = 0; bytes > 0 && thread < workers[i].threads; thread++)
            array_push(&rooms, (struct room){workers[i].id, bytes});
    }
    if (rooms.count == 0)
        array_push(&rooms, (struct room){workers[0].id, *lost});
    free(held);
    return rooms;
}

uint64_t shares_replace_lost(struct job *job) {
    struct train *train = job_state(job);
    double lost = 0;
    room_list rooms = find_room(job, &lost);
    struct room *room = rooms.items, *last = rooms.items + rooms.count - 1;
    __typeof__(train->loaded->shares) old = train->loaded->shares;
    memset(&train->loaded->shares, 0, sizeof(train->loaded->shares));
    array_each (share, &old) {
        if (share->worker != 0)
            array_push(&train->loaded->shares, *share);
        double sliver = share_bytes(share) * SLIVER;
        for (struct share rest = *share; share->worker == 0 && rest.from < rest.to;) {
            while (room < last && room->bytes <= sliver / (double)rooms.count)
                room++;
            struct share piece = {rest.part, rest.from, rest.to, room->worker,
                                  ++train->loaded->last_share};
            if (room < last && room->bytes + sliver < share_bytes(&rest))
                piece.to = rest.from + room->bytes / (double)json_get_int(rest.part, "bytes", 1);
            room->bytes -= share_bytes(&piece);
            rest.from = piece.to;
            array_push(&train->loaded->shares, piece);
        }
    }
    array_free(&old);
    array_free(&rooms);
    return (uint64_t)lost;
}
