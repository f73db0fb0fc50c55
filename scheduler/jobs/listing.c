/* Jobs as lists show them: each one's entry, and the choice among all. */
#include "scheduler/jobs/internal.h"

#include "common/text.h"
#include "common/url.h"
#include "scheduler/jobs/details.h"

enum { FINISHED_IN_STATUS = 256 };

static const char *state_shown(const struct job *job) {
    if (job_has_ended(job) || job->turn.held_with_groups > 0)
        return job_stage_names[job->stage];
    if (job->is_paused)
        return "paused";
    bool is_queued = job->phase != NULL && strcmp(job->phase, "wait") == 0;
    return job_stage_names[is_queued ? JOB_WAITING : job->stage];
}

static json_t *describe_data(const struct job *job) {
    const char *path = json_string_value(json_array_get(json_object_get(job->spec, "data"), 0));
    if (path == NULL)
        path = json_get_text(job->spec, "out");
    return path ? json_readable(bytes_of_text(url_shown(path).text)) : NULL;
}

const json_t *job_workers_of_record(const struct job *job) {
    const json_t *workers = json_object_get(job->log.course.end, "workers");
    return workers ? workers : json_object_get(job->facts, "workers");
}

json_t *job_describe(const struct job *job) {
    static const char *const facts[] = {"user", "host", "rows", "features"};
    size_t workers = job_has_ended(job) ? json_array_size(job_workers_of_record(job))
                                        : job->turn.held_with_groups;
    json_t *entry = json_pack(
        "{sI ss ss ss sb ss* so* sf so* so* sb sI}", "job", (json_int_t)job->id, "kind",
        job->kind->name, "state", state_shown(job), "priority", priority_names[job->priority],
        "paused", job->is_paused && !job_has_ended(job), "phase", job->phase, "progress",
        job_describe_progress(job), "seconds", job_seconds(job), "data", describe_data(job),
        "message", job->remark ? json_readable(bytes_of_text(job->remark)) : NULL, "has_model",
        job->model != 0, "events", (json_int_t)job->log.events.count);
    json_object_update_new(entry,
                           json_pack("{sI sI sI sO* sO*}", "next_event", (json_int_t)job->log.next,
                                     "submitted_ms", (json_int_t)job->submitted_ms, "workers",
                                     (json_int_t)workers, "tags", json_object_get(job->spec, "tag"),
                                     "key", json_object_get(job->spec, "job-key")));
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        json_object_set(entry, facts[i], json_object_get(job->facts, facts[i]));
    json_object_update_new(entry, course_summarise(&job->log.course));
    json_object_update_missing(entry, json_object_get(job->history, "summary"));
    return entry;
}

static json_t *entry_of(const struct card *card) {
    return card->job ? job_describe(card->job) : json_loads(card->entry, 0, NULL);
}

json_t *jobs_describe(const struct jobs *jobs) {
    size_t first = jobs->cards.count;
    for (size_t finished = 0; first > 0 && finished < FINISHED_IN_STATUS;)
        finished += jobs->cards.items[--first]->is_filed;
    json_t *all = json_array();
    for (size_t i = 0; i < jobs->cards.count; i++)
        if (i >= first || !jobs->cards.items[i]->is_filed)
            json_array_append_new(all, entry_of(jobs->cards.items[i]));
    return all;
}

json_t *jobs_count_by_state(const struct jobs *jobs) {
    static const char *const states[] = {"waiting", "running",   "done",
                                         "failed",  "cancelled", "paused"};
    json_int_t counts[COUNT_OF(states)] = {0};
    array_each (at, &jobs->cards) {
        const struct card *card = *at;
        const char *state = card->job ? state_shown(card->job) : job_stage_names[card->stage];
        for (size_t i = 0; i < COUNT_OF(states); i++)
            counts[i] += strcmp(state, states[i]) == 0;
    }
    json_t *all = json_object();
    for (size_t i = 0; i < COUNT_OF(states); i++)
        json_object_set_new(all, states[i], json_integer(counts[i]));
    return all;
}

static bool holds_word(const json_t *value, const char *word) {
    for (size_t i = 0; i < json_array_size(value); i++)
        if (strcasestr(json_string_value(json_array_get(value, i)), word) != NULL)
            return true;
    return json_is_string(value) && strcasestr(json_string_value(value), word) != NULL;
}

static bool mentions(const json_t *entry, const char *word) {
    static const char *const members[] = {"kind", "user", "tags", "key", "data", "message"};
    int64_t number;
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (holds_word(json_object_get(entry, members[i]), word))
            return true;
    return text_to_integer(word, &number) && number == json_get_int(entry, "job", 0);
}

static bool meets(const json_t *entry, const struct job_condition *condition) {
    if (condition->member == NULL)
        return mentions(entry, condition->text);
    const json_t *value = json_object_get(entry, condition->member);
    return json_has_text(value, condition->text) ||
           (json_is_string(value) && strcmp(json_string_value(value), condition->text) == 0);
}

/* Parsing every entry would hold up the loop, and most lack the words altogether. */
static bool may_meet(const char *entry, const struct job_filter *filter) {
    array_each (condition, &filter->conditions) {
        bool is_escaped = false;
        for (const char *at = condition->text; *at != '\0'; at++)
            is_escaped |= *at == '"' || *at == '\\' || (unsigned char)*at < ' ';
        if (!is_escaped && strcasestr(entry, condition->text) == NULL)
            return false;
    }
    return true;
}

static bool is_wanted(const struct card *card, const struct job_filter *filter) {
    uint64_t submitted_ms = card->job ? card->job->submitted_ms : card->submitted_ms;
    if (submitted_ms < filter->since_ms || submitted_ms >= filter->until_ms ||
        (card->job == NULL && !may_meet(card->entry, filter)))
        return false;
    json_t *entry = filter->conditions.count > 0 ? entry_of(card) : NULL;
    bool meets_all = true;
    array_each (condition, &filter->conditions)
        meets_all &= meets(entry, condition);
    json_decref(entry);
    return meets_all;
}

void jobs_write_list(const struct jobs *jobs, const struct job_filter *filter,
                     void (*annotate)(void *context, json_t *entry), void *context,
                     struct buffer *out) {
    ARRAY(const struct card *) chosen = {0};
    uint64_t filed = 0;
    for (size_t i = jobs->cards.count; i-- > 0;) {
        const struct card *card = jobs->cards.items[i];
        if ((card->is_filed && filed > filter->limit) || !is_wanted(card, filter))
            continue;
        filed += card->is_filed;
        if (!card->is_filed || filed <= filter->limit)
            array_push(&chosen, card);
    }
    bool has_older = filed > filter->limit;
    buffer_printf(out, "{\"has_older\":%s,\"jobs\":[", has_older ? "true" : "false");
    for (size_t i = chosen.count; i-- > 0;) {
        const struct card *card = chosen.items[i];
        json_t *entry = card->job ? job_describe(card->job) : NULL;
        if (entry != NULL) {
            annotate(context, entry);
            json_write(out, entry);
        }
        buffer_printf(out, "%s%s", entry ? "" : card->entry, i > 0 ? "," : "");
        json_decref(entry);
    }
    buffer_printf(out, "]}");
    array_free(&chosen);
}
