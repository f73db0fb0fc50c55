/* How the scheduler scales: idle, with a million tasks, and with a thousand workers. */
#include "bench/rig.h"

#include "common/flags.h"
#include "proto/dialer.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void measure_idle(void) {
    enum { SECONDS = 5 };
    struct rig rig;
    rig_start(&rig, 1);
    rig_gather_map(&rig, rig_submit_map(&rig, 1000), 1000);
    const pid_t *daemons = rig.cluster.daemons.items;
    double before[] = {process_seconds(daemons[0]), process_seconds(daemons[1])};
    sleep(SECONDS);
    for (int i = 0; i < 2; i++)
        printf("{\"idle\": \"%s\", \"resident_mb\": %.1f, \"percent_of_a_core\": %.2f}\n",
               i == 0 ? "scheduler" : "worker", process_bytes(daemons[i], "VmRSS:") / 1e6,
               100 * (process_seconds(daemons[i]) - before[i]) / SECONDS);
    rig_stop(&rig);
}

/* The peak is taken while the scheduler holds every task. */
static void measure_map(size_t count, size_t workers) {
    struct rig rig;
    rig_start(&rig, workers);
    rig_gather_map(&rig, rig_submit_map(&rig, workers * 100), workers * 100);
    pid_t scheduler = rig.cluster.daemons.items[0];
    double bytes_before = process_bytes(scheduler, "VmRSS:"), start = seconds_now();
    copse_future *futures = rig_submit_map(&rig, count);
    if (workers > 0) {
        rig_gather_map(&rig, futures, count);
    } else {
        rig_await_workers(&rig, 0);
        free(futures);
    }
    printf("{\"tasks\": %zu, \"workers\": %zu, \"seconds\": %.3f, \"scheduler_bytes_per_task\": "
           "%.0f}\n",
           count, workers, seconds_now() - start,
           (process_bytes(scheduler, "VmHWM:") - bytes_before) / (double)count);
    rig_stop(&rig);
}

/* Answers each run with the sum of its argument, without an executor. */
static void serve(struct dialer *worker) {
    struct message message;
    while (dialer_receive(worker, &message)) {
        int64_t pair[2], sum;
        if (message.kind == MSG_PING && message.ping.tick % 8 < 2)
            outbox_add(&worker->outbox, &(struct message){MSG_PULSE});
        if (message.kind != MSG_RUN || message.run.argument.size != sizeof(pair))
            continue;
        memcpy(pair, message.run.argument.data, sizeof(pair));
        sum = pair[0] + pair[1];
        outbox_add(&worker->outbox,
                   &(struct message){MSG_DONE, .done = {message.run.run,
                                                        sizeof(sum),
                                                        {(uint8_t *)&sum, sizeof(sum)},
                                                        .duration_us = 1}});
    }
    if (worker->state == DIALER_TRYING)
        dialer_update(worker);
    dialer_flush(worker);
}

/* Each stand-in has an encrypted connection of its own, and speaks the real protocol. */
_Noreturn static void be_stand_ins(const struct local_cluster *cluster, size_t count) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors.rlim_max, descriptors.rlim_max});
    void *context = zmq_ctx_new();
    zmq_ctx_set(context, ZMQ_MAX_SOCKETS, (int)(4 * count));
    struct key key;
    struct address address;
    struct error error;
    check_that(key_load(cluster->key_file, &key, &error) &&
                   address_of_scheduler(cluster->address, &address, &error),
               error.message);
    struct dialer *workers = xcalloc(count, sizeof(*workers));
    zmq_pollitem_t *items = xcalloc(count, sizeof(*items));
    for (size_t i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof(name), "stand-in-%zu", i);
        check_that(dialer_open(&workers[i], context, &key, &address, &error), error.message);
        outbox_add(&workers[i].outbox,
                   &(struct message){MSG_JOIN, .join = {bytes_of_text(name),
                                                        bytes_of_text("127.0.0.1:0"), 1, 1 << 30}});
        items[i] = (zmq_pollitem_t){workers[i].socket, 0, ZMQ_POLLIN};
    }
    for (;;) {
        zmq_poll(items, (int)count, 20);
        for (size_t i = 0; i < count; i++)
            if (items[i].revents != 0 || workers[i].outbox.size > 0)
                serve(&workers[i]);
    }
}

static void measure_stand_ins(size_t workers, size_t count, bool holds) {
    struct rig rig;
    rig_start(&rig, 0);
    fflush(stdout);
    pid_t crowd = fork(), scheduler = rig.cluster.daemons.items[0];
    check_that(crowd >= 0, "cannot fork");
    if (crowd == 0)
        be_stand_ins(&rig.cluster, workers);
    rig_await_workers(&rig, workers);
    double start = seconds_now(), spent_before = process_seconds(scheduler);
    rig_gather_map(&rig, rig_submit_map(&rig, count), count);
    printf("{\"tasks\": %zu, \"stand_in_workers\": %zu, \"seconds\": %.3f, "
           "\"scheduler_us_per_task\": %.2f, \"scheduler_mb\": %.0f}\n",
           count, workers, seconds_now() - start,
           1e6 * (process_seconds(scheduler) - spent_before) / (double)count,
           process_bytes(scheduler, "VmHWM:") / 1e6);
    if (holds)
        rig_hold(&rig);
    kill(crowd, SIGKILL);
    waitpid(crowd, NULL, 0);
    rig_stop(&rig);
}

int main(int argc, char **argv) {
    (void)argc;
    static const struct flag flags[] = {
        {"hold", NULL, "only run a million tasks on 1,000 stand-ins, and stay until input comes",
         OPTION_SWITCH},
        {0}};
    json_t *given = flags_or_exit("scale", "Measure how the scheduler scales",
                                  (const struct flag *const[]){flags, NULL}, argv);
    bool holds = json_get_bool(given, "hold");
    json_decref(given);
    if (holds) {
        measure_stand_ins(1000, 1000000, true);
        return 0;
    }
    measure_idle();
    measure_map(100000, 2);
    measure_map(1000000, 2);
    measure_map(1000000, 0);
    for (size_t workers = 10; workers <= 1000; workers *= 10)
        measure_stand_ins(workers, 100000, false);
    return 0;
}
