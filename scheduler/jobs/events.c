/* What jobs tell their followers. */
#include "scheduler/jobs/internal.h"

#include "common/text.h"

enum { EVENT_BYTES_PER_READ = 64 * KIB };

const char *const job_stage_names[] = {"waiting", "running", "done", "failed", "cancelled"};

enum job_stage job_stage_named(const char *name) {
    for (enum job_stage stage = JOB_DONE; stage <= JOB_CANCELLED; stage++)
        if (strcmp(name, job_stage_names[stage]) == 0)
            return stage;
    return JOB_WAITING;
}

double job_seconds(const struct job *job) {
    return (double)((job_has_ended(job) ? job->ended_ms : job->jobs->now_ms) - job->submitted_ms) /
           1000;
}

static json_t *event_new(const struct job *job, const char *name, json_t *fields) {
    json_t *event = json_pack("{ss sI}", "event", name, "job", (json_int_t)job->id);
    json_object_update_new(event, fields);
    json_object_set_new(event, "seconds", json_real(job_seconds(job)));
    return event;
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
    const struct jobs_host *host = &job->jobs->host;
    if (event_log_is_full(&job->log))
        event_log_thin_out(&job->log, host->first_unread
                                          ? host->first_unread(host->context, job->id)
                                          : UINT64_MAX);
    event_log_add(&job->log, event);
    job->is_stored = false;
    if (host->changed != NULL)
        host->changed(host->context, job->id);
    host->spoke(host->context, job->id, event);
    json_decref(event);
}

int64_t job_rounds_announced(const struct job *job, int64_t trial) {
    return course_rounds(&job->log.course, trial);
}

static void emit_text(struct job *job, const char *name, const char *mark, struct buffer *text) {
    json_t *fields = json_pack("{so}", "message", json_readable(buffer_bytes(text)));
    if (mark != NULL)
        json_object_set_new(fields, mark, json_true());
    job_emit(job, name, fields);
    buffer_free(text);
}

void job_say(struct job *job, const char *format, ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    emit_text(job, "message", NULL, &text);
}

void job_warn(struct job *job, const char *format, ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    emit_text(job, "warning", NULL, &text);
}

void job_emit_marked(struct job *job, const char *name, const char *mark, const char *format, ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    emit_text(job, name, mark, &text);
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
        job_emit_marked(leader, "message", leader->turn.held_with_groups == 0 ? "is_wait" : NULL,
                        "%s", remark);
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

json_t *job_describe_progress(const struct job *job) {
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
    for (size_t i = event_log_find(&job->log, cursor->next); i < job->log.events.count; i++) {
        const struct logged_event *event = &job->log.events.items[i];
        /* What a follower has seen must still be so after a restart. */
        bool is_unsaved = job->jobs->host.changed != NULL && event->number >= job->events_saved;
        if (is_unsaved || out->size - start >= EVENT_BYTES_PER_READ)
            return out->size > start;
        buffer_printf(out, "%s%s", out->size > start ? "," : "", event->text);
        cursor->next = event->number + 1;
    }
    if (cursor->progress != job->progress.shown_version && job->progress.total > 0) {
        json_t *event = event_new(job, "progress", job_describe_progress(job));
        buffer_printf(out, "%s", out->size > start ? "," : "");
        json_write(out, event);
        json_decref(event);
        cursor->progress = job->progress.shown_version;
    }
    return out->size > start;
}

bool job_has_no_more(const struct job *job, const struct event_cursor *cursor) {
    return job_has_ended(job) && cursor->next >= job->log.next;
}
