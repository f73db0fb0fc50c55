#include "scheduler/trace/recorder.h"

#include "common/storage_usage.h"
#include "proto/python.h"
#include "scheduler/trace/straggler.h"

#include <sys/param.h>

enum { CLUSTER_WINDOW_MS = 5 * 60 * 1000 };
/* No run has this id: it marks a worker's wait at a job's barrier. */
#define BARRIER_RUN(job) (UINT64_MAX - (job))

void recorder_open(struct recorder *recorder, struct jobs *jobs, uint64_t now_ms) {
    *recorder = (struct recorder){{now_ms, CLUSTER_WINDOW_MS}, .jobs = jobs};
}

static void trace_free(struct trace *trace) {
    timeline_free(&trace->timeline);
    free(trace);
}

void recorder_close(struct recorder *recorder) {
    id_map_each (trace, &recorder->traces, struct trace)
        trace_free(trace);
    id_map_free(&recorder->traces);
    timeline_free(&recorder->cluster);
    json_decref(recorder->storage);
}

/* NULL for a client, and for a job that has ended. */
static struct trace *trace_for(struct recorder *recorder, uint64_t owner) {
    if (owner >= OWNER_FIRST_CLIENT)
        return NULL;
    struct error ignored;
    struct trace *trace = id_map_get(&recorder->traces, owner);
    const struct job *job = trace ? NULL : jobs_find(recorder->jobs, owner, &ignored);
    if (job != NULL && json_object_get(job_history(job), "summary") == NULL) {
        trace = NEW(struct trace);
        *trace = (struct trace){{job_submitted_ms(job)}, .saved_ms = job_now_ms(job), .job = job};
        id_map_put(&recorder->traces, owner, trace);
    }
    return trace;
}

static size_t find_running(const struct lane *lane, uint64_t run) {
    for (size_t i = 0; i < lane->running.count; i++)
        if (lane->running.items[i].run == run)
            return i;
    return SIZE_MAX;
}

/* A job's span is in two lanes: the worker's own, and the one in the job's timeline. */
static void begin_span(struct recorder *recorder, struct lane *worker, struct span span) {
    struct trace *trace = trace_for(recorder, span.owner);
    array_push(&worker->running, span);
    if (trace != NULL) {
        struct lane *lane = timeline_lane(&trace->timeline, worker);
        array_push(&lane->running, span);
    }
}

static void end_in(struct timeline *timeline, struct lane *lane, const struct span *ended) {
    size_t index = lane ? find_running(lane, ended->run) : SIZE_MAX;
    if (index == SIZE_MAX)
        return;
    if (ended->state == SPAN_RUNNING) {
        array_remove_unordered(&lane->running, index);
        return;
    }
    struct span *span = &lane->running.items[index];
    span->from_ms = MAX(span->from_ms, ended->from_ms);
    lane_end_span(timeline, lane, index, ended->to_ms, ended->state);
}

/* Ends a run's span, if it has one, no earlier than `from_ms`. SPAN_RUNNING erases it instead. */
static void end_span(struct recorder *recorder, struct lane *worker, uint64_t run, uint64_t from_ms,
                     uint64_t now_ms, enum span_state state) {
    size_t index = find_running(worker, run);
    if (index == SIZE_MAX)
        return;
    struct trace *trace = id_map_get(&recorder->traces, worker->running.items[index].owner);
    struct span ended = {from_ms, now_ms, .run = run, .state = (uint8_t)state};
    end_in(&recorder->cluster, worker, &ended);
    if (trace != NULL)
        end_in(&trace->timeline, id_map_get(&trace->timeline.lanes, worker->id), &ended);
}

static void end_owners_spans(struct recorder *recorder, struct lane *worker, uint64_t owner,
                             uint64_t now_ms, enum span_state state) {
    for (size_t i = worker->running.count; i-- > 0;)
        if (worker->running.items[i].owner == owner)
            end_span(recorder, worker, worker->running.items[i].run, 0, now_ms, state);
}

struct lane *recorder_on_joined(struct recorder *recorder, const struct worker_spec *worker) {
    return timeline_lane(&recorder->cluster,
                         &(struct lane){worker->id, .name = (char *)worker->name,
                                        .threads = worker->has.threads,
                                        .memory_limit_bytes = worker->has.memory_bytes});
}

void recorder_on_left(struct recorder *recorder, struct lane *worker, uint64_t now_ms,
                      enum leaving leaving, const char *farewell) {
    id_map_each (trace, &recorder->traces, struct trace) {
        struct lane *lane = id_map_get(&trace->timeline.lanes, worker->id);
        if (lane != NULL)
            timeline_retire(&trace->timeline, lane, now_ms, leaving, farewell);
    }
    recorder->workers_left++;
    timeline_retire(&recorder->cluster, worker, now_ms, leaving, farewell);
}

static void on_run(struct recorder *recorder, struct lane *worker, uint64_t now_ms,
                   const struct msg_run *run) {
    uint64_t owner = jobs_owner_user(recorder->jobs, run->owner);
    const struct trace *trace = trace_for(recorder, owner);
    struct span span = {now_ms, .owner = owner, run->run, 1,
                        .is_rank = trace != NULL && run->gang_size > 0};
    /* A rank is one long task, so it is shown by what its job is doing. */
    span_set_work(&span, span.is_rank && trace->phase[0] ? bytes_of_text(trace->phase)
                                                         : function_shown(run->function));
    if (trace != NULL)
        end_span(recorder, worker, BARRIER_RUN(owner), 0, now_ms, SPAN_DONE);
    begin_span(recorder, worker, span);
}

void recorder_on_sent(struct recorder *recorder, struct lane *worker, uint64_t now_ms,
                      const struct message *message) {
    if (message->kind == MSG_RUN &&
        (!message->run.brief || message->run.owner < OWNER_FIRST_CLIENT))
        on_run(recorder, worker, now_ms, &message->run);
    else if (message->kind == MSG_STOP)
        end_span(recorder, worker, message->stop.run, 0, now_ms, SPAN_STOPPED);
    else if (message->kind == MSG_DROP && !message->drop.only_ranks)
        end_owners_spans(recorder, worker, message->drop.owner, now_ms, SPAN_STOPPED);
}

static void after_load(struct recorder *recorder, struct lane *worker, uint64_t job,
                       uint64_t now_ms) {
    struct trace *trace = id_map_get(&recorder->traces, job);
    struct lane *lane = trace ? id_map_get(&trace->timeline.lanes, worker->id) : NULL;
    if (lane == NULL || lane->running.count > 0)
        return;
    lane->loaded_ms = now_ms;
    begin_span(recorder, worker,
               (struct span){now_ms, .owner = job, BARRIER_RUN(job), .work = "barrier"});
}

static void on_done(struct recorder *recorder, struct lane *worker, uint64_t now_ms,
                    const struct msg_done *done) {
    uint64_t from_ms = now_ms - MIN(done->duration_us / 1000, now_ms);
    size_t index = find_running(worker, done->run);
    if (index == SIZE_MAX) {
        /* There can be a million of these in a second, so their starts are not noted. */
        lane_add_span(&recorder->cluster, worker,
                      &(struct span){from_ms, now_ms, OWNER_FIRST_CLIENT, .tasks = 1, SPAN_DONE,
                                     .work = "brief tasks"});
        return;
    }
    struct span span = worker->running.items[index];
    /* A client's task may have queued on its worker. */
    end_span(recorder, worker, span.run, span.owner < OWNER_FIRST_CLIENT ? 0 : from_ms, now_ms,
             SPAN_DONE);
    if (strcmp(span.work, "load") == 0 && !span.is_rank)
        after_load(recorder, worker, span.owner, now_ms);
}

static void on_pulse(struct recorder *recorder, struct lane *worker, uint64_t now_ms,
                     const struct msg_pulse *pulse) {
    enum { PULSE_MS = 1000 };
    struct sample sample = {now_ms, pulse->memory_bytes, pulse->millicores};
    lane_add_sample(&recorder->cluster, worker, sample);
    id_map_each (trace, &recorder->traces, struct trace) {
        struct lane *lane = id_map_get(&trace->timeline.lanes, worker->id);
        if (lane == NULL)
            continue;
        lane_add_sample(&trace->timeline, lane, sample);
        if (pulse->rank_awake_permille != 0 && lane->running.count > 0 && trace->has_rounds &&
            now_ms >= trace->phase_began_ms + PULSE_MS) {
            lane->awake_permille_sum += pulse->rank_awake_permille;
            lane->awake_count++;
        }
    }
}

void recorder_on_heard(struct recorder *recorder, struct lane *worker, uint64_t now_ms,
                       const struct message *message) {
    switch (message->kind) {
    case MSG_DONE: on_done(recorder, worker, now_ms, &message->done); break;
    case MSG_FAILED: end_span(recorder, worker, message->failed.run, 0, now_ms, SPAN_FAILED); break;
    case MSG_RETURNED:
        end_span(recorder, worker, message->returned.run, 0, now_ms, SPAN_RUNNING);
        break;
    case MSG_PULSE: on_pulse(recorder, worker, now_ms, &message->pulse); break;
    default: break;
    }
}

static void add_rows(void *context, const struct job_worker *worker) {
    struct lane *lane = id_map_get(&((struct recorder *)context)->cluster.lanes, worker->id);
    if (lane != NULL)
        lane->rows += worker->rows;
}

void recorder_count_rows(struct recorder *recorder) {
    list_each (lane, &recorder->cluster.present, struct lane, link)
        lane->rows = 0;
    jobs_count_rows(recorder->jobs, add_rows, recorder);
}

static void note_rows(void *context, const struct job_worker *worker) {
    struct lane *lane = id_map_get(&((struct trace *)context)->timeline.lanes, worker->id);
    if (lane != NULL && worker->rows > 0)
        lane->rows = worker->rows;
}

static void cut_ranks(struct recorder *recorder, const struct trace *trace, struct lane *worker,
                      uint64_t now_ms) {
    for (size_t i = worker->running.count; i-- > 0;) {
        struct span span = worker->running.items[i];
        if (!span.is_rank || span.owner != job_id(trace->job))
            continue;
        end_span(recorder, worker, span.run, 0, now_ms, SPAN_DONE);
        span.from_ms = now_ms;
        span_set_work(&span, bytes_of_text(trace->phase));
        begin_span(recorder, worker, span);
    }
}

static void on_phase(struct recorder *recorder, struct trace *trace, uint64_t now_ms,
                     const char *phase) {
    bool is_load = strcmp(phase, "load") == 0;
    snprintf(trace->phase, sizeof(trace->phase), "%s", phase);
    trace->phase_began_ms = now_ms;
    if (is_load)
        trace->load_began_ms = now_ms;
    job_count_rows(trace->job, note_rows, trace);
    list_each (lane, &trace->timeline.present, struct lane, link) {
        struct lane *worker = id_map_get(&recorder->cluster.lanes, lane->id);
        end_span(recorder, worker, BARRIER_RUN(job_id(trace->job)), 0, now_ms, SPAN_DONE);
        cut_ranks(recorder, trace, worker, now_ms);
        if (is_load)
            lane->loaded_ms = lane->awake_count = lane->awake_permille_sum = 0;
    }
}

static void on_round(struct recorder *recorder, struct trace *trace, const json_t *event) {
    bool is_of_trial = json_object_get(event, "trial") != NULL;
    if (is_of_trial && json_get_int(event, "round", 0) == 0)
        job_count_rows(trace->job, note_rows, trace);
    trace->has_rounds = true;
    recorder->rounds++;
}

static json_t *summarise(const struct trace *trace, uint64_t now_ms) {
    return json_pack("{so* so*}", "straggler",
                     straggler_find(&trace->timeline, trace->load_began_ms, now_ms), "storage",
                     json_deep_copy(job_storage(trace->job)));
}

/* The timeline is kept as text, which takes a tenth of the memory. `summary` may be NULL. */
static void save_timeline(struct trace *trace, uint64_t now_ms, json_t *summary) {
    struct buffer text = {0};
    json_t *timeline = timeline_describe(&trace->timeline, now_ms, "");
    json_write(&text, timeline);
    job_set_history((struct job *)trace->job,
                    json_pack("{so* ss sf}", "summary", summary, "timeline", buffer_text(&text),
                              "seconds", json_get_number(timeline, "to_ms", 0) / 1000));
    trace->saved_ms = now_ms;
    json_decref(timeline);
    buffer_free(&text);
}

void recorder_tick(struct recorder *recorder, uint64_t now_ms) {
    enum { PAUSE_MS_MIN = 1000, PAUSE_MS_MAX = 60000, PAUSES_PER_AGE = 20 };
    id_map_each (trace, &recorder->traces, struct trace) {
        uint64_t pause_ms = trace->timeline.present.first == NULL
                                ? PAUSE_MS_MAX
                                : (now_ms - trace->timeline.origin_ms) / PAUSES_PER_AGE;
        if (now_ms >= trace->saved_ms + MIN(MAX(pause_ms, PAUSE_MS_MIN), PAUSE_MS_MAX))
            save_timeline(trace, now_ms, NULL);
    }
}

void recorder_save_timelines(struct recorder *recorder, uint64_t now_ms) {
    id_map_each (trace, &recorder->traces, struct trace)
        save_timeline(trace, now_ms, NULL);
}

static void on_restart(struct trace *trace, const json_t *event) {
    const char *text = json_get_text(job_history(trace->job), "timeline");
    json_t *earlier = json_from_bytes(bytes_of_text(text), &(struct error){0});
    timeline_restore(&trace->timeline, earlier,
                     trace->timeline.origin_ms +
                         (uint64_t)(1000 * json_get_number(event, "down_since", 0)));
    json_decref(earlier);
}

/* Samples are of a whole worker, which may hold much else. The job's last event has its own
 * figures. */
static void take_final_figures(struct trace *trace, const json_t *event) {
    json_t *by_name = json_object(), *worker;
    size_t i;
    json_array_foreach (json_object_get(event, "workers"), i, worker)
        json_object_set(by_name, json_get_text(worker, "name"), worker);
    list_each (lane, &trace->timeline.present, struct lane, link) {
        if ((worker = json_object_get(by_name, lane->name)) == NULL)
            continue;
        lane->threads = (uint64_t)json_get_int(worker, "threads", 0);
        lane->rows = (uint64_t)json_get_int(worker, "rows", 0);
        lane->peak_memory_bytes = (uint64_t)json_get_int(worker, "peak_memory_bytes", 0);
        lane->is_own_peak = true;
    }
    json_decref(by_name);
}

static void on_end(struct recorder *recorder, struct trace *trace, uint64_t now_ms,
                   const json_t *event) {
    uint64_t job = job_id(trace->job);
    json_t *summary = summarise(trace, now_ms);
    bool is_done = strcmp(json_get_text(event, "event"), "done") == 0;
    list_each (lane, &trace->timeline.present, struct lane, link) {
        struct lane *worker = id_map_get(&recorder->cluster.lanes, lane->id);
        end_owners_spans(recorder, worker, job, now_ms, is_done ? SPAN_DONE : SPAN_STOPPED);
    }
    take_final_figures(trace, event);
    storage_usage_add(&recorder->storage, job_storage(trace->job));
    save_timeline(trace, now_ms, summary);
    trace_free(id_map_take(&recorder->traces, job));
}

void recorder_on_event(struct recorder *recorder, uint64_t job, uint64_t now_ms,
                       const json_t *event) {
    struct trace *trace = trace_for(recorder, job);
    const char *name = json_get_text(event, "event");
    if (trace == NULL)
        return;
    if (strcmp(name, "phase") == 0)
        on_phase(recorder, trace, now_ms, json_get_text(event, "phase"));
    else if (json_object_get(event, "down_since") != NULL)
        on_restart(trace, event);
    else if (strcmp(name, "round") == 0)
        on_round(recorder, trace, event);
    else if (strcmp(name, "done") == 0 || strcmp(name, "failed") == 0)
        on_end(recorder, trace, now_ms, event);
}

void recorder_annotate(const struct recorder *recorder, json_t *entry, uint64_t now_ms) {
    const struct trace *trace =
        id_map_get(&recorder->traces, (uint64_t)json_get_int(entry, "job", 0));
    if (trace != NULL)
        json_object_update_new(entry, summarise(trace, now_ms));
}

json_t *recorder_job_timeline(const struct recorder *recorder, const struct job *job,
                              uint64_t now_ms) {
    struct error ignored;
    const struct trace *trace = id_map_get(&recorder->traces, job_id(job));
    if (trace != NULL)
        return timeline_describe(&trace->timeline, now_ms, "");
    return json_from_bytes(bytes_of_text(json_get_text(job_history(job), "timeline")), &ignored);
}

json_t *recorder_storage(const struct recorder *recorder) {
    json_t *total = NULL;
    storage_usage_add(&total, recorder->storage);
    id_map_each (trace, &recorder->traces, struct trace)
        storage_usage_add(&total, job_storage(trace->job));
    return total;
}
