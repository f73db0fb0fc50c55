#include "scheduler/trace/timeline.h"

#include "proto/message.h"

#include <sys/param.h>

enum {
    /* Shorter tasks that follow each other this closely are one span from the start. */
    GRAIN_MS = 20,
    SAMPLE_STEP_MS = 500,
};

static const char *const span_states[] = {"running", "done", "failed", "stopped", "lost"};
static const char *const leavings[] = {"lost", "drained", "restart"};

static struct lane *revive(struct timeline *timeline, const struct lane *model) {
    list_each (lane, &timeline->gone, struct lane, link) {
        if (lane->leaving != LEAVING_RESTART || strcmp(lane->name, model->name) != 0)
            continue;
        list_remove(&timeline->gone, &lane->link);
        timeline->gone_count--;
        free(lane->farewell);
        lane->farewell = NULL;
        lane->id = model->id;
        return lane;
    }
    return NULL;
}

struct lane *timeline_lane(struct timeline *timeline, const struct lane *model) {
    struct lane *lane = id_map_get(&timeline->lanes, model->id);
    if (lane != NULL)
        return lane;
    if ((lane = revive(timeline, model)) == NULL) {
        lane = NEW(struct lane);
        *lane = (struct lane){
            model->id, .name = xstrdup(model->name), .threads = model->threads,
            .memory_limit_bytes = model->memory_limit_bytes,
            .step_ms = MAX(SAMPLE_STEP_MS, timeline->window_ms / (LANE_SAMPLES_MAX - 10))};
    }
    id_map_put(&timeline->lanes, lane->id, lane);
    list_append(&timeline->present, &lane->link);
    return lane;
}

static void lane_free(struct lane *lane) {
    array_free(&lane->spans);
    array_free(&lane->running);
    array_free(&lane->samples);
    free(lane->name);
    free(lane->farewell);
    free(lane);
}

void timeline_retire(struct timeline *timeline, struct lane *lane, uint64_t now_ms,
                     enum leaving leaving, const char *farewell) {
    while (lane->running.count > 0)
        lane_end_span(timeline, lane, 0, now_ms, SPAN_LOST);
    lane->farewell = xstrdup(farewell);
    lane->leaving = leaving;
    lane->left_ms = now_ms;
    id_map_take(&timeline->lanes, lane->id);
    list_remove(&timeline->present, &lane->link);
    list_append(&timeline->gone, &lane->link);
    if (++timeline->gone_count > LANES_GONE_MAX) {
        struct lane *oldest = LIST_ITEM(timeline->gone.first, struct lane, link);
        list_remove(&timeline->gone, &oldest->link);
        timeline->gone_count--;
        lane_free(oldest);
    }
}

void timeline_free(struct timeline *timeline) {
    list_each (lane, &timeline->present, struct lane, link)
        lane_free(lane);
    list_each (lane, &timeline->gone, struct lane, link)
        lane_free(lane);
    id_map_free(&timeline->lanes);
    *timeline = (struct timeline){0};
}

static uint64_t oldest_ms(const struct timeline *timeline, uint64_t now_ms) {
    bool slides = timeline->window_ms != 0 && now_ms > timeline->origin_ms + timeline->window_ms;
    return slides ? now_ms - timeline->window_ms : timeline->origin_ms;
}

void span_set_work(struct span *span, struct bytes work) {
    memset(span->work, 0, sizeof(span->work));
    memcpy(span->work, work.data, MIN(work.size, sizeof(span->work) - 1));
}

static bool are_alike(const struct span *a, const struct span *b) {
    return a->owner == b->owner && a->state == b->state && strcmp(a->work, b->work) == 0;
}

/* Merges a span no longer than the grain into the latest one like it, if that is as near. */
static bool merge(struct span *spans, size_t count, const struct span *span, uint64_t grain_ms) {
    if (span->to_ms - span->from_ms > grain_ms)
        return false;
    while (count > 0 && spans[--count].to_ms + grain_ms >= span->from_ms) {
        struct span *earlier = &spans[count];
        if (are_alike(earlier, span)) {
            earlier->from_ms = MIN(earlier->from_ms, span->from_ms);
            earlier->to_ms = MAX(earlier->to_ms, span->to_ms);
            earlier->tasks += MIN(span->tasks, UINT32_MAX - earlier->tasks);
            return true;
        }
    }
    return false;
}

static void make_room(struct lane *lane, uint64_t from_ms, uint64_t now_ms) {
    enum { KEPT = LANE_SPANS_MAX * 3 / 4 };
    struct span *spans = lane->spans.items;
    for (uint64_t grain_ms = GRAIN_MS; lane->spans.count > KEPT; grain_ms *= 2) {
        /* Where all differ, no grain helps, and the oldest go. */
        size_t first = grain_ms / 2 > now_ms - from_ms ? lane->spans.count - KEPT : 0, kept = 0;
        for (size_t i = first; i < lane->spans.count; i++)
            if (spans[i].to_ms >= from_ms && !merge(spans, kept, &spans[i], grain_ms))
                spans[kept++] = spans[i];
        lane->spans.count = kept;
    }
}

void lane_add_span(const struct timeline *timeline, struct lane *lane, const struct span *span) {
    if (span->tasks > 0 && !span->is_rank)
        lane->worked_ms += span->to_ms - span->from_ms;
    if (merge(lane->spans.items, lane->spans.count, span, GRAIN_MS))
        return;
    if (lane->spans.count == LANE_SPANS_MAX)
        make_room(lane, oldest_ms(timeline, span->to_ms), span->to_ms);
    array_push(&lane->spans, *span);
}

void lane_end_span(const struct timeline *timeline, struct lane *lane, size_t index,
                   uint64_t now_ms, enum span_state state) {
    struct span span = lane->running.items[index];
    array_remove_unordered(&lane->running, index);
    span.to_ms = now_ms;
    span.state = (uint8_t)state;
    lane_add_span(timeline, lane, &span);
}

/* Peaks of memory are what matters, so they survive. */
static void fold(struct sample *into, const struct sample *sample) {
    into->memory_bytes = MAX(into->memory_bytes, sample->memory_bytes);
    into->millicores = (into->millicores + sample->millicores) / 2;
}

static void thin_out(struct lane *lane, bool slides) {
    struct sample *samples = lane->samples.items;
    if (slides) {
        memmove(samples, samples + 1, --lane->samples.count * sizeof(*samples));
        return;
    }
    lane->samples.count /= 2;
    lane->step_ms = MAX(2 * lane->step_ms, samples[2].at_ms - samples[0].at_ms);
    for (size_t i = 0; i < lane->samples.count; i++) {
        samples[i] = samples[2 * i];
        fold(&samples[i], &samples[2 * i + 1]);
    }
}

void lane_add_sample(const struct timeline *timeline, struct lane *lane, struct sample sample) {
    size_t count = lane->samples.count;
    lane->peak_memory_bytes = MAX(lane->peak_memory_bytes, sample.memory_bytes);
    if (count > 0 && sample.at_ms < lane->samples.items[count - 1].at_ms + lane->step_ms) {
        fold(&lane->samples.items[count - 1], &sample);
        return;
    }
    if (count == LANE_SAMPLES_MAX)
        thin_out(lane, timeline->window_ms != 0);
    array_push(&lane->samples, sample);
}

static json_int_t since_origin(const struct timeline *timeline, uint64_t at_ms) {
    return (json_int_t)(MAX(at_ms, timeline->origin_ms) - timeline->origin_ms);
}

static json_t *describe_span(const struct timeline *timeline, const struct span *span,
                             uint64_t to_ms) {
    return json_pack(
        "{so ss sI sI sI so*}", "work", json_readable(bytes_of_text(span->work)), "state",
        span_states[span->state], "from_ms", since_origin(timeline, span->from_ms), "to_ms",
        since_origin(timeline, to_ms), "tasks", (json_int_t)span->tasks, "job",
        span->owner < OWNER_FIRST_UNLISTED ? json_integer((json_int_t)span->owner) : NULL);
}

static json_t *describe_lane(const struct timeline *timeline, const struct lane *lane,
                             uint64_t now_ms) {
    uint64_t from_ms = oldest_ms(timeline, now_ms);
    json_t *spans = json_array(), *times = json_array(), *memory = json_array(),
           *load = json_array();
    array_each (span, &lane->spans)
        if (span->to_ms >= from_ms)
            json_array_append_new(spans, describe_span(timeline, span, span->to_ms));
    for (size_t i = 0; i < MIN(lane->running.count, LANE_SPANS_MAX); i++)
        json_array_append_new(spans, describe_span(timeline, &lane->running.items[i], now_ms));
    array_each (sample, &lane->samples) {
        if (sample->at_ms < from_ms)
            continue;
        json_array_append_new(times, json_integer(since_origin(timeline, sample->at_ms)));
        json_array_append_new(memory, json_integer((json_int_t)sample->memory_bytes));
        json_array_append_new(load, json_integer((json_int_t)sample->millicores));
    }
    json_t *left = lane->farewell == NULL
                       ? NULL
                       : json_pack("{sI ss so}", "at_ms", since_origin(timeline, lane->left_ms),
                                   "cause", leavings[lane->leaving], "reason",
                                   json_readable(bytes_of_text(lane->farewell)));
    json_t *waiting =
        lane->awake_count == 0
            ? NULL
            : json_real(1 - (double)lane->awake_permille_sum / (double)lane->awake_count / 1000);
    return json_pack("{ss sI sI sI sI sb so* so* so s{so so so}}", "name", lane->name, "threads",
                     (json_int_t)lane->threads, "rows", (json_int_t)lane->rows,
                     "memory_limit_bytes", (json_int_t)lane->memory_limit_bytes,
                     "peak_memory_bytes", (json_int_t)lane->peak_memory_bytes, "is_own_peak",
                     lane->is_own_peak, "waiting_share", waiting, "left", left, "spans", spans,
                     "samples", "at_ms", times, "memory_bytes", memory, "millicores", load);
}

static int by_interest(const void *left, const void *right) {
    const struct lane *a = *(struct lane *const *)left, *b = *(struct lane *const *)right;
    /* By powers of two, so that the choice does not change with every look. */
    int a_zeros = __builtin_clzll(a->worked_ms | 1), b_zeros = __builtin_clzll(b->worked_ms | 1);
    return a_zeros != b_zeros ? a_zeros - b_zeros : a->id < b->id ? -1 : 1;
}

static int by_name(const void *left, const void *right) {
    const struct lane *a = *(struct lane *const *)left, *b = *(struct lane *const *)right;
    int order = strverscmp(a->name, b->name);
    return order != 0 ? order : a->id < b->id ? -1 : 1;
}

json_t *timeline_describe(const struct timeline *timeline, uint64_t now_ms, const char *filter) {
    uint64_t from_ms = oldest_ms(timeline, now_ms);
    ARRAY(struct lane *) chosen = {0}, gone = {0};
    list_each (lane, &timeline->present, struct lane, link)
        if (strcasestr(lane->name, filter) != NULL)
            array_push(&chosen, lane);
    list_each (lane, &timeline->gone, struct lane, link)
        if (lane->left_ms >= from_ms && strcasestr(lane->name, filter) != NULL)
            array_push(&gone, lane);
    size_t matching = chosen.count + gone.count;
    array_sort(&chosen, by_interest);
    chosen.count = MIN(chosen.count, LANES_SHOWN - MIN(gone.count, LANES_SHOWN / 4));
    while (chosen.count < LANES_SHOWN && gone.count > 0)
        array_push(&chosen, array_pop(&gone));
    array_sort(&chosen, by_name);
    json_t *lanes = json_array();
    array_each (lane, &chosen)
        json_array_append_new(lanes, describe_lane(timeline, *lane, now_ms));
    array_free(&chosen);
    array_free(&gone);
    return json_pack("{sI sI sI so}", "from_ms", since_origin(timeline, from_ms), "to_ms",
                     since_origin(timeline, now_ms), "workers", (json_int_t)matching, "lanes",
                     lanes);
}

/* The index of the name, or `absent`. */
static size_t find_name(const char *const *names, size_t count, const char *name, size_t absent) {
    for (size_t i = 0; name != NULL && i < count; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return absent;
}

static void restore_span(const struct timeline *timeline, struct lane *lane,
                         const json_t *described, uint64_t down_ms) {
    struct span span = {timeline->origin_ms + (uint64_t)json_get_int(described, "from_ms", 0),
                        timeline->origin_ms + (uint64_t)json_get_int(described, "to_ms", 0),
                        (uint64_t)json_get_int(described, "job", 0),
                        .tasks = (uint32_t)json_get_int(described, "tasks", 0),
                        (uint8_t)find_name(span_states, COUNT_OF(span_states),
                                           json_get_text(described, "state"), SPAN_DONE)};
    span_set_work(&span, bytes_of_text(json_get_text(described, "work")));
    if (span.state == SPAN_RUNNING) {
        span.state = SPAN_STOPPED;
        span.to_ms = MAX(span.to_ms, down_ms);
    }
    lane_add_span(timeline, lane, &span);
}

static void restore_samples(const struct timeline *timeline, struct lane *lane,
                            const json_t *samples) {
    const json_t *times = json_object_get(samples, "at_ms"),
                 *memory = json_object_get(samples, "memory_bytes"),
                 *load = json_object_get(samples, "millicores");
    for (size_t i = 0; i < json_array_size(times); i++)
        lane_add_sample(timeline, lane,
                        (struct sample){timeline->origin_ms +
                                            (uint64_t)json_integer_value(json_array_get(times, i)),
                                        (uint64_t)json_integer_value(json_array_get(memory, i)),
                                        (uint64_t)json_integer_value(json_array_get(load, i))});
}

static void restore_lane(struct timeline *timeline, const json_t *described, uint64_t down_ms) {
    const json_t *left = json_object_get(described, "left"), *span;
    const char *reason = json_get_text(left, "reason");
    struct lane *lane = NEW(struct lane);
    *lane = (struct lane){
        .name = xstrdup(json_get_text(described, "name")),
        .farewell = xstrdup(reason ? reason : "the scheduler was restarted"),
        .leaving = (enum leaving)find_name(leavings, COUNT_OF(leavings),
                                           json_get_text(left, "cause"), LEAVING_RESTART),
        .threads = (uint64_t)json_get_int(described, "threads", 0),
        .memory_limit_bytes = (uint64_t)json_get_int(described, "memory_limit_bytes", 0),
        .left_ms = left ? timeline->origin_ms + (uint64_t)json_get_int(left, "at_ms", 0) : down_ms,
        .step_ms = SAMPLE_STEP_MS,
        .rows = (uint64_t)json_get_int(described, "rows", 0)};
    size_t i;
    json_array_foreach (json_object_get(described, "spans"), i, span)
        restore_span(timeline, lane, span, down_ms);
    restore_samples(timeline, lane, json_object_get(described, "samples"));
    list_append(&timeline->gone, &lane->link);
    timeline->gone_count++;
}

void timeline_restore(struct timeline *timeline, const json_t *described, uint64_t down_ms) {
    const json_t *lane;
    size_t i;
    json_array_foreach (json_object_get(described, "lanes"), i, lane)
        restore_lane(timeline, lane, down_ms);
}
