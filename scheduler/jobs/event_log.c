#include "scheduler/jobs/event_log.h"

#include "proto/limits.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    LOG_BYTES_MAX = 4 * MIB,
    NEWEST_BYTES = 2 * MIB, /* which are never thinned */
    THINNED_BYTES = MIB,    /* that the older ones are left with */
    UNREAD_BYTES_MAX = 32 * MIB,
    STRIDE_MAX = 1 << 24,
    ENTRIES_SHOWN = 1000,
};

static enum event_worth worth_of(const json_t *event) {
    static const char *const marks[] = {"is_loss", "is_handover", "down_since", "trial_count"};
    const char *name = json_get_text(event, "event"), *phase = json_get_text(event, "phase");
    if (strcmp(name, "round") == 0)
        return EVENT_ROUND;
    if (strcmp(name, "checkpoint") == 0)
        return EVENT_CHECKPOINT;
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (json_object_get(event, marks[i]) != NULL)
            return EVENT_LASTING;
    if (phase != NULL)
        return strcmp(phase, "recover") == 0 ? EVENT_LASTING : EVENT_REMARK;
    return strcmp(name, "message") == 0 || strcmp(name, "warning") == 0 ? EVENT_REMARK
                                                                        : EVENT_LASTING;
}

struct thinning {
    uint64_t first_spared, last_checkpoint; /* numbers */
    uint64_t goal_bytes;
    int64_t stride;
    bool drops_remarks;
};

static bool gives_way(const struct event_log *log, const struct logged_event *event,
                      const struct thinning *thinning) {
    if (event->number >= thinning->first_spared)
        return false;
    switch (event->worth) {
    case EVENT_CHECKPOINT: return event->number != thinning->last_checkpoint;
    case EVENT_ROUND:
        return event->round % thinning->stride != 0 &&
               !course_needs_round(&log->course, event->trial, event->round);
    case EVENT_REMARK: return thinning->drops_remarks && log->bytes > thinning->goal_bytes;
    default: return false;
    }
}

static void sweep(struct event_log *log, const struct thinning *thinning) {
    size_t kept = 0;
    array_each (event, &log->events) {
        if (!gives_way(log, event, thinning)) {
            log->events.items[kept++] = *event;
            continue;
        }
        log->bytes -= strlen(event->text);
        free(event->text);
    }
    log->events.count = kept;
}

static struct thinning plan_thinning(const struct event_log *log, uint64_t first_unread) {
    size_t index = log->events.count;
    uint64_t bytes = 0;
    while (index > 1 &&
           (bytes < NEWEST_BYTES ||
            (bytes < UNREAD_BYTES_MAX && log->events.items[index - 1].number >= first_unread)))
        bytes += strlen(log->events.items[--index].text);
    return (struct thinning){log->events.items[index].number, .goal_bytes = bytes + THINNED_BYTES,
                             .stride = 1};
}

/* What is spared may fill the room by itself, and thinning must not then follow every event. */
bool event_log_is_full(const struct event_log *log) {
    return log->bytes > MAX(LOG_BYTES_MAX, log->bytes_after_thinning / 3 * 4);
}

void event_log_thin_out(struct event_log *log, uint64_t first_unread) {
    struct thinning thinning = plan_thinning(log, first_unread);
    array_each (event, &log->events)
        if (event->worth == EVENT_CHECKPOINT)
            thinning.last_checkpoint = event->number;
    for (; log->bytes > thinning.goal_bytes && !thinning.drops_remarks; thinning.stride *= 2) {
        thinning.drops_remarks = thinning.stride == STRIDE_MAX;
        sweep(log, &thinning);
    }
    log->bytes_after_thinning = log->bytes;
    log->was_thinned = true;
}

/* Takes `text`. */
static void append(struct event_log *log, uint64_t number, char *text, const json_t *event) {
    array_push(&log->events, (struct logged_event){number, text, worth_of(event),
                                                   (int32_t)json_get_int(event, "trial", 0),
                                                   json_get_int(event, "round", 0)});
    log->next = number + 1;
    log->bytes += strlen(text);
    course_take(&log->course, event);
}

void event_log_add(struct event_log *log, const json_t *event) {
    struct buffer text = {0};
    json_write(&text, event);
    append(log, log->next, bytes_to_text(buffer_bytes(&text)), event);
    buffer_free(&text);
}

void event_log_restore(struct event_log *log, const json_t *rows) {
    const json_t *row;
    size_t i;
    json_array_foreach (rows, i, row) {
        const char *text = json_string_value(json_array_get(row, 1));
        json_t *event = json_from_bytes(bytes_of_text(text), &(struct error){0});
        append(log, (uint64_t)json_integer_value(json_array_get(row, 0)), xstrdup(text), event);
        json_decref(event);
    }
}

json_t *event_log_since(const struct event_log *log, uint64_t first) {
    json_t *rows = json_array();
    for (size_t i = event_log_find(log, first); i < log->events.count; i++)
        json_array_append_new(rows, json_pack("[Is]", (json_int_t)log->events.items[i].number,
                                              log->events.items[i].text));
    return rows;
}

void event_log_retract(struct event_log *log) {
    struct logged_event last = array_pop(&log->events);
    log->next = last.number;
    log->bytes -= strlen(last.text);
    free(last.text);
    json_decref(log->course.end);
    log->course.end = NULL;
}

size_t event_log_find(const struct event_log *log, uint64_t number) {
    size_t low = 0, high = log->events.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (log->events.items[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void describe_trial(const json_t *event, struct buffer *text) {
    const char *metric = json_get_text(event, "metric"), *message = json_get_text(event, "message");
    buffer_printf(text, "trial %" PRId64 ": %s", json_get_int(event, "trial", 0),
                  json_get_text(event, "state"));
    if (metric != NULL && json_is_number(json_object_get(event, "score")))
        buffer_printf(text, ", %s %.6g", metric, json_get_number(event, "score", 0));
    buffer_printf(text, ", ");
    json_write(text, json_object_get(event, "params"));
    if (message != NULL)
        buffer_printf(text, ": %s", message);
}

static json_t *describe_entry(const json_t *event) {
    const char *name = json_get_text(event, "event"), *message = json_get_text(event, "message");
    const char *level = strcmp(name, "warning") == 0 ? "warning" : "info";
    struct buffer text = {0};
    if (strcmp(name, "failed") == 0 && json_get_int(event, "status", 0) != ERROR_CANCELLED)
        level = "error";
    if (strcmp(name, "trial") == 0)
        describe_trial(event, &text);
    else if (strcmp(name, "phase") == 0)
        buffer_printf(&text, "phase: %s", json_get_text(event, "phase"));
    else
        buffer_printf(&text, "%s", message ? message : name);
    json_t *entry =
        json_pack("{sf ss ss so}", "seconds", json_get_number(event, "seconds", 0), "event", name,
                  "level", level, "text", json_readable(buffer_bytes(&text)));
    buffer_free(&text);
    return entry;
}

json_t *event_log_describe(const struct event_log *log) {
    size_t first = log->events.count;
    for (size_t count = 0; first > 0 && count < ENTRIES_SHOWN;)
        count += log->events.items[--first].worth > EVENT_ROUND;
    json_t *entries = json_array();
    for (size_t i = first; i < log->events.count; i++) {
        if (log->events.items[i].worth <= EVENT_ROUND)
            continue;
        json_t *event = json_loads(log->events.items[i].text, 0, NULL);
        json_array_append_new(entries, describe_entry(event));
        json_decref(event);
    }
    return entries;
}

void event_log_free(struct event_log *log) {
    array_each (event, &log->events)
        free(event->text);
    array_free(&log->events);
    course_free(&log->course);
}
