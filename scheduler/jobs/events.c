/* What jobs tell their followers. */
#include "scheduler/jobs/record.h"

#include "common/text.h"
#include "common/url.h"
#include "scheduler/jobs/details.h"

enum { EVENT_BYTES_PER_READ = 64 * KIB };

const char *const job_stage_names[] = {"waiting", "running", "done", "failed", "cancelled"};

static double job_seconds(const struct job *job) {
    return (double)((job_has_ended(job) ? job->ended_ms : job->jobs->now_ms) - job->submitted_ms) /
           1000;
}

static json_t *event_new(const struct job *job, const char *name, json_t *fields) {
    json_t *event = json_pack("{ss sI}", "event", name, "job", (json_int_t)job->id);
    json_object_update_new(event, fields);
    json_object_set_new(event, "seconds", json_real(job_seconds(job)));
    return event;
}

static void drop_older_half(struct job *job) {
    size_t count = job->events.count / 2;
    for (size_t i = 0; i < count; i++) {
        job->event_bytes -= strlen(job->events.items[i]);
        free(job->events.items[i]);
    }
    job->events.count -= count;
    job->events_dropped += count;
    memmove(job->events.items, job->events.items + count, job->events.count * sizeof(char *));
}

void job_add_event(struct job *job, char *text) {
    if ((job->event_bytes += strlen(text)) > JOB_EVENT_BYTES_MAX)
        drop_older_half(job);
    array_push(&job->events, text);
}

void job_retract_event(struct job *job) {
    char *text = array_pop(&job->events);
    job->event_bytes -= strlen(text);
    free(text);
}

void job_emit(struct job *job, const char *name, json_t *fields) {
    job = job_leader(job);
    json_t *event = event_new(job, name, fields);
    if (job->recheck != NULL) {
        recheck_hear(job->recheck, event);
        return;
    }
    /* This is a group whose leader has just ended. */
    if (job->id >= OWNER_FIRST_UNLISTED) {
        json_decref(event);
        return;
    }
    struct buffer text = {0};
    json_write(&text, event);
    job_add_event(job, bytes_to_text(buffer_bytes(&text)));
    if (job->jobs->host.changed != NULL)
        job->jobs->host.changed(job->jobs->host.context, job->id);
    job->jobs->host.spoke(job->jobs->host.context, job->id, event);
    buffer_free(&text);
    json_decref(event);
}

json_t *job_past_events(const struct job *job, const char *name) {
    json_t *events = json_array();
    array_each (text, &job->events) {
        json_t *event = json_from_bytes(bytes_of_text(*text), &(struct error){0});
        const char *found = json_get_text(event, "event");
        if (found != NULL && strcmp(found, name) == 0)
            json_array_append(events, event);
        json_decref(event);
    }
    return events;
}

void job_free_events(struct job *job) {
    array_each (event, &job->events)
        free(*event);
    array_free(&job->events);
}

static void emit_text(struct job *job, const char *name, struct buffer *text) {
    job_emit(job, name, json_pack("{so}", "message", json_readable(buffer_bytes(text))));
    buffer_free(text);
}

void job_say(struct job *job, const char *format, ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    emit_text(job, "message", &text);
}

void job_warn(struct job *job, const char *format, ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    emit_text(job, "warning", &text);
}

void job_set_remark(struct job *job, const char *text) {
    free(job->remark);
    job->remark = text ? xstrdup(text) : NULL;
}

void job_explain_wait(struct job *job, const char *format, ...) {
    struct job *leader = job_leader(job);
    if (leader->turn.held_with_groups > job->turn.held)
        return;
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    const char *remark = buffer_text(&text);
    /* The jobs ahead of a long queue change often, so only the first of them are announced. */
    bool is_update = leader->remark != NULL && text_starts_with(leader->remark, "queued") &&
                     text_starts_with(remark, "queued");
    if (leader->stage == JOB_RUNNING && leader->turn.held_with_groups == 0 &&
        !job->selection.follows_loss)
        job_phase(leader, "wait");
    job_set_remark(leader, remark);
    if (!is_update && (leader->said_remark == NULL || strcmp(leader->said_remark, remark) != 0)) {
        free(leader->said_remark);
        leader->said_remark = xstrdup(remark);
        job_say(leader, "%s", remark);
    }
    buffer_free(&text);
}

void job_close_phase(struct job *job) {
    if (job->phase == NULL)
        return;
    job_note_change(job);
    double before_ms = 1000 * json_get_number(job->phase_seconds, job->phase, 0);
    uint64_t total_ms = (uint64_t)(before_ms + 0.5) + job->jobs->now_ms - job->phase_began_ms;
    json_object_set_new(job->phase_seconds, job->phase, json_real((double)total_ms / 1000));
    free(job->phase);
    job->phase = NULL;
    job->progress.total = 0;
}

void job_phase(struct job *job, const char *name) {
    if (job->leader != NULL && !group_sets_phase(job))
        return;
    job = job_leader(job);
    if (job->phase != NULL && strcmp(job->phase, name) == 0)
        return;
    job_close_phase(job);
    job->phase = xstrdup(name);
    job->phase_began_ms = job->jobs->now_ms;
    job_emit(job, "phase", json_pack("{ss}", "phase", name));
}

void job_progress(struct job *job, uint64_t done, uint64_t total, const char *unit) {
    done = done < total ? done : total;
    if (job->progress.total == 0 || done < job->progress.first_done) {
        job->progress.first_done = done;
        job->progress.first_ms = job->jobs->now_ms;
    }
    job->progress.done = done;
    job->progress.total = total;
    job->progress.version++;
    snprintf(job->progress.unit, sizeof(job->progress.unit), "%s", unit);
}

static json_t *describe_progress(const struct job *job) {
    if (job->progress.total == 0)
        return NULL;
    double done = (double)(job->progress.done - job->progress.first_done),
           spent = (double)(job->jobs->now_ms - job->progress.first_ms);
    double left_ms =
        done > 0 ? spent * (double)(job->progress.total - job->progress.done) / done : 0;
    return json_pack("{ss* sI sI ss so*}", "phase", job->phase, "done",
                     (json_int_t)job->progress.done, "total", (json_int_t)job->progress.total,
                     "unit", job->progress.unit, "seconds_left",
                     done > 0 ? json_real((double)(uint64_t)left_ms / 1000) : NULL);
}

bool job_read_events(const struct job *job, struct event_cursor *cursor, struct buffer *out) {
    size_t start = out->size;
    if (cursor->next < job->events_dropped)
        cursor->next = job->events_dropped;
    for (; cursor->next - job->events_dropped < job->events.count; cursor->next++) {
        /* What a follower has seen must still be so after a restart. */
        bool is_unsaved = job->jobs->host.changed != NULL && cursor->next >= job->events_saved;
        if (is_unsaved || out->size - start >= EVENT_BYTES_PER_READ)
            return out->size > start;
        buffer_printf(out, "%s%s", out->size > start ? "," : "",
                      job->events.items[cursor->next - job->events_dropped]);
    }
    if (cursor->progress != job->progress.shown_version && job->progress.total > 0) {
        json_t *event = event_new(job, "progress", describe_progress(job));
        buffer_printf(out, "%s", out->size > start ? "," : "");
        json_write(out, event);
        json_decref(event);
        cursor->progress = job->progress.shown_version;
    }
    return out->size > start;
}

bool job_has_no_more(const struct job *job, const struct event_cursor *cursor) {
    return job_has_ended(job) && cursor->next >= job->events_dropped + job->events.count;
}

static const char *state_shown(const struct job *job) {
    if (job_has_ended(job) || job->turn.held_with_groups > 0)
        return job_stage_names[job->stage];
    if (job->is_paused)
        return "paused";
    bool is_queued = job->phase != NULL && strcmp(job->phase, "wait") == 0;
    return job_stage_names[is_queued ? JOB_WAITING : job->stage];
}

json_t *job_describe(const struct job *job) {
    const char *path = json_string_value(json_array_get(json_object_get(job->spec, "data"), 0));
    if (path == NULL)
        path = json_get_text(job->spec, "out");
    return json_pack("{sI ss ss ss sb ss* so* sf so* so* sb sI}", "job", (json_int_t)job->id,
                     "kind", job->kind->name, "state", state_shown(job), "priority",
                     priority_names[job->priority], "paused", job->is_paused && !job_has_ended(job),
                     "phase", job->phase, "progress", describe_progress(job), "seconds",
                     job_seconds(job), "data",
                     path ? json_readable(bytes_of_text(url_shown(path).text)) : NULL, "message",
                     job->remark ? json_readable(bytes_of_text(job->remark)) : NULL, "has_model",
                     job->model != 0, "events", (json_int_t)job->events.count);
}

static int by_id(const void *a, const void *b) {
    return (*(struct job *const *)a)->id < (*(struct job *const *)b)->id ? -1 : 1;
}

json_t *jobs_describe(const struct jobs *jobs) {
    json_t *all = json_array();
    void **sorted = id_map_values(&jobs->by_id);
    qsort(sorted, jobs->by_id.count, sizeof(*sorted), by_id);
    for (void **job = sorted; *job != NULL && job_id(*job) < OWNER_FIRST_UNLISTED; job++)
        json_array_append_new(all, job_describe(*job));
    free(sorted);
    return all;
}
