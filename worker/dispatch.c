/* A run without patience has a thread kept for it, and starts at once. One with patience was sent
 * ahead: it takes the next free thread, or queues inside an executor if it is brief, and goes back
 * to the scheduler if it has not begun in time. */
#include "worker/worker.h"

#include "common/text.h"
#include "proto/python.h"

#include <sys/param.h>

enum {
    WATCH_MS = 5,    /* between looks at patience and time limits */
    MEASURE_MS = 50, /* between looks at a job's memory */
    /* How long an executor may be idle: a spare one, and a client's last. */
    SPARE_IDLE_MS = 1000,
    LAST_IDLE_MS = 30000,
    /* Importing pandas and the like takes seconds, so all of these stay. */
    PYTHON_IDLE_MS = 600000,
};

static struct run *first_run(const struct executor *executor) {
    return LIST_ITEM(executor->runs.first, struct run, link);
}

static uint64_t rank_tag_of(const struct run *run) {
    return run->tenant->id < OWNER_FIRST_CLIENT && run->terms.gang_size > 0 ? run->terms.rank + 1
                                                                            : 0;
}

static uint64_t python_threads_of(const struct run *run) {
    return function_is_python(run->terms.function) ? run->terms.threads : 0;
}

static void send_blob(struct executor *executor, const struct blob *blob) {
    struct bytes resident = {blob->memory, blob->memory ? blob->size : 0};
    channel_encode(&(struct message){MSG_INPUT, .input = {blob->id, blob->size, resident,
                                                          bytes_of_text(blob->path)}},
                   &executor->outgoing);
}

static void send_run(struct executor *executor, struct run *run) {
    struct worker *worker = executor->worker;
    struct bytes unread = buffer_bytes(&run->orders);
    struct message message;
    struct error ignored;
    size_t blob = 0;
    while (unread.size > 0 && message_decode(&unread, &message, &ignored) &&
           message.kind == MSG_INPUT) {
        if (message.input.blob != 0)
            send_blob(executor, run->blobs.items[blob++]);
        else
            channel_encode(&message, &executor->outgoing);
    }
    message = (struct message){MSG_RUN, .run = run->terms};
    /* A size tells the executor that the last input is the plug-in. */
    if (run->terms.plugin != 0 && run->terms.plugin != executor->plugin)
        send_blob(executor, run->blobs.items[blob]);
    else
        message.run.plugin_size = 0;
    executor->plugin = run->terms.plugin;
    bool has_room = worker->store.memory_bytes + RESIDENT_BYTES_MAX <= worker->store.memory_budget;
    message.run.resident_max = has_room ? RESIDENT_BYTES_MAX : INLINE_BYTES_MAX;
    channel_encode(&message, &executor->outgoing);
    buffer_append(&executor->outgoing, run->tells.data, run->tells.size);

    if (rank_tag_of(run) != 0)
        executor->rank_tag = rank_tag_of(run);
    if (executor->run_count++ == 0)
        executor->since_ms = uv_now(&worker->loop.uv);
    run_move(run, &executor->runs);
    run->executor = executor;
    run->number = executor->sent++;
}

/* The one that was this rank, if the run is one, and never another rank's. Otherwise any that was a
 * rank, which stays anyway, or else the one used last, so that the others can retire. */
static struct executor *find_idle(const struct worker *worker, const struct tenant *tenant,
                                  uint64_t rank_tag, uint64_t python_threads) {
    struct executor *best = NULL;
    list_each (executor, &worker->executors, struct executor, link) {
        if (executor->tenant != tenant || executor->dying || executor->is_evicted ||
            executor->gpus != 0 || executor->run_count > 0 ||
            executor->python_threads != python_threads ||
            (rank_tag != 0 && executor->rank_tag != 0 && executor->rank_tag != rank_tag))
            continue;
        if (executor->rank_tag != 0)
            return executor;
        if (best == NULL || executor->since_ms > best->since_ms)
            best = executor;
    }
    return best;
}

/* Returns false while killed executors still hold some of those it needs. */
static bool choose_gpus(const struct worker *worker, uint64_t count, uint64_t *chosen) {
    *chosen = 0;
    for (size_t i = 0; count > 0 && i < json_array_size(worker->settings.gpus); i++) {
        if (!(worker->gpus_used >> i & 1)) {
            *chosen |= (uint64_t)1 << i;
            count--;
        }
    }
    return count == 0;
}

/* Between runs, a rank keeps its matrices on its GPU. */
static bool idles_on_gpu(const struct executor *executor) {
    return executor->gpus != 0 && executor->run_count == 0 && !executor->dying;
}

static struct executor *find_on_gpu(const struct worker *worker, const struct run *run) {
    list_each (executor, &worker->executors, struct executor, link)
        if (idles_on_gpu(executor) && !executor->is_evicted && executor->tenant == run->tenant &&
            executor->rank_tag == rank_tag_of(run))
            return executor;
    return NULL;
}

static void start(struct worker *worker, struct run *run) {
    uint64_t gpus = 0;
    struct executor *executor =
        run->terms.gpus > 0
            ? find_on_gpu(worker, run)
            : find_idle(worker, run->tenant, rank_tag_of(run), python_threads_of(run));
    if (executor == NULL && !choose_gpus(worker, run->terms.gpus, &gpus)) {
        list_each (idler, &worker->executors, struct executor, link)
            idler->is_evicted |= idles_on_gpu(idler);
        return;
    }
    struct error error;
    if (executor != NULL || (executor = executor_spawn(worker, run->tenant, gpus,
                                                       python_threads_of(run), &error)) != NULL)
        send_run(executor, run);
    else
        run_fail(worker, run, &error);
}

void dispatch_ready(struct worker *worker, struct run *run) {
    run->ready_ms = uv_now(&worker->loop.uv);
    run_move(run, &worker->queued);
}

static uint64_t threads_taken(const struct worker *worker) {
    uint64_t threads = 0;
    list_each (executor, &worker->executors, struct executor, link)
        threads += executor->run_count > 0 ? first_run(executor)->terms.threads : 0;
    list_each (run, &worker->fetching, struct run, link)
        threads += run->terms.patience_ms == 0 ? run->terms.threads : 0;
    return threads;
}

static struct executor *find_shortest_line(const struct worker *worker, const struct run *run) {
    struct executor *best = NULL;
    list_each (executor, &worker->executors, struct executor, link) {
        const struct run *last = LIST_ITEM(executor->runs.last, struct run, link);
        if (run->terms.brief && executor->tenant == run->tenant && !executor->dying &&
            executor->python_threads == python_threads_of(run) && last != NULL &&
            last->terms.brief && (best == NULL || executor->run_count < best->run_count))
            best = executor;
    }
    return best;
}

static void start_queued(struct worker *worker, uint64_t now_ms) {
    list_each (run, &worker->queued, struct run, link)
        if (run->terms.patience_ms == 0)
            start(worker, run);
    uint64_t taken = worker->queued.first ? threads_taken(worker) : 0;
    bool in_turn = true; /* nothing older has had to wait */
    list_each (run, &worker->queued, struct run, link) {
        struct executor *executor;
        if (run->terms.patience_ms == 0)
            continue;
        if (taken < worker->settings.threads) {
            taken++;
            start(worker, run);
        } else if (in_turn && (executor = find_shortest_line(worker, run)) != NULL) {
            send_run(executor, run);
        } else if (now_ms - run->ready_ms > run->terms.patience_ms) {
            run_hand_back(worker, run);
        } else {
            in_turn = false;
        }
    }
}

/* Takes back the runs that have not begun. The last one left is then the one under way, if any is.
 */
static void take_back(struct executor *executor) {
    struct worker *worker = executor->worker;
    uint64_t begun = atomic_exchange(executor->counter, executor->sent);
    list_each (run, &executor->runs, struct run, link) {
        if (run->number < begun)
            continue;
        executor->plugin = 0;
        if (run->terms.patience_ms > 0)
            run_hand_back(worker, run);
        else
            run_move(run, &worker->queued);
    }
    loop_wake_within(&worker->loop, 0);
}

void dispatch_interrupt(struct worker *worker, uint64_t id, const struct error *verdict) {
    struct run *run = id_map_get(&worker->runs, id);
    if (run != NULL && run->executor != NULL)
        take_back(run->executor);
    if ((run = id_map_get(&worker->runs, id)) == NULL)
        return;
    if (run->executor == NULL)
        run_fail(worker, run, verdict);
    else if (run->link.next == NULL)
        executor_kill(run->executor, verdict);
}

void dispatch_stop(struct worker *worker, uint64_t run) {
    struct error verdict;
    error_set(&verdict, ERROR_CANCELLED, "stopped");
    dispatch_interrupt(worker, run, &verdict);
}

void dispatch_evict(struct worker *worker, const struct tenant *tenant) {
    list_each (executor, &worker->executors, struct executor, link)
        executor->is_evicted |= executor->tenant == tenant && executor->rank_tag != 0;
}

void dispatch_on_exit(struct executor *executor, const struct error *cause) {
    struct run *first = first_run(executor);
    /* One that never got as far as a run would fail the same way again. */
    if (first != NULL && (run_has_begun(first) || executor->answered == 0))
        run_fail(executor->worker, first, cause);
    /* Whatever the dead process left in the counter, it has begun none of the rest. */
    *executor->counter = 0;
    take_back(executor);
}

static bool is_overdue(const struct run *run, uint64_t now_ms) {
    return run != NULL && run->terms.patience_ms > 0 &&
           now_ms - run->ready_ms > run->terms.patience_ms;
}

static void watch_busy(struct executor *executor, uint64_t now_ms) {
    struct worker *worker = executor->worker;
    const struct run *run = first_run(executor);
    uint64_t timeout_ms = run->terms.timeout_ms, spent_ms = now_ms - executor->since_ms;
    if (run->link.next != NULL)
        loop_wake_within(&worker->loop, WATCH_MS);
    if (executor->tenant->id < OWNER_FIRST_CLIENT) {
        if (now_ms - worker->measured_ms >= MEASURE_MS)
            tenants_measure(worker);
        loop_wake_within(&worker->loop, MEASURE_MS);
    }
    /* The time an executor takes to start is not the task's. */
    if (timeout_ms > 0 && !run_has_begun(run)) {
        executor->since_ms = now_ms;
        loop_wake_within(&worker->loop, WATCH_MS);
    } else if (timeout_ms > 0 && spent_ms >= timeout_ms) {
        struct error verdict;
        error_set(&verdict, ERROR_TIMEOUT, "it ran past its time limit of %s",
                  format_duration((double)timeout_ms / 1000).text);
        dispatch_interrupt(worker, run->terms.run, &verdict);
        return;
    } else if (timeout_ms > 0) {
        loop_wake_within(&worker->loop, timeout_ms - spent_ms);
    }
    if (is_overdue(LIST_ITEM(run->link.next, struct run, link), now_ms))
        take_back(executor);
}

static void watch_idle(struct executor *executor, uint64_t now_ms) {
    uint64_t idle_ms = now_ms - executor->since_ms;
    bool is_client = executor->tenant->id >= OWNER_FIRST_CLIENT;
    bool is_spare = executor->python_threads == 0 && executor->rank_tag == 0 &&
                    idle_ms > SPARE_IDLE_MS &&
                    find_idle(executor->worker, executor->tenant, 0, 0) != executor;
    uint64_t idle_ms_max = executor->python_threads > 0 ? PYTHON_IDLE_MS : LAST_IDLE_MS;
    if (executor->is_evicted || is_spare || (is_client && idle_ms > idle_ms_max))
        executor_kill(executor, NULL);
}

void dispatch_turn(struct worker *worker) {
    uint64_t now_ms = uv_now(&worker->loop.uv);
    start_queued(worker, now_ms);
    if (worker->queued.first != NULL)
        loop_wake_within(&worker->loop, WATCH_MS);
    list_each (executor, &worker->executors, struct executor, link) {
        if (executor->dying)
            continue;
        executor_flush(executor);
        if (executor->run_count > 0)
            watch_busy(executor, now_ms);
        else
            watch_idle(executor, now_ms);
    }
}
