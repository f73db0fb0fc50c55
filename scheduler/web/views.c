#include "scheduler/web/views.h"

#include "common/text.h"
#include "proto/job_spec.h"
#include "scheduler/daemon/shelf.h"
#include "scheduler/web/log_tail.h"
#include "scheduler/web/page.h"
#include "scheduler/web/server.h"

#include <inttypes.h>
#include <microhttpd.h>

enum { JOBS_LISTED_DEFAULT = 100, CONDITIONS_MAX = 32 };

struct query {
    struct scheduler *scheduler;
    const struct job *job;
    uint64_t from;
    const char *worker;
    struct job_filter filter;
    struct bytes inputs; /* of the job, for its record */
};

static void write_new(struct buffer *out, json_t *value) {
    json_write(out, value);
    json_decref(value);
}

static void write_status(const struct query *query, struct buffer *out) {
    write_new(out, status_describe(query->scheduler));
}

static void write_timeline(const struct query *query, struct buffer *out) {
    write_new(out, timeline_describe(&query->scheduler->recorder.cluster,
                                     scheduler_now_ms(query->scheduler), query->worker));
}

static void write_log(const struct query *query, struct buffer *out) {
    log_tail_write(query->from, out);
}

/* Without secrets, and with times and sizes in words. */
static json_t *describe_options(const char *kind, const json_t *spec) {
    struct error ignored;
    struct job_flags flags = job_flags_of(job_schema_find(kind, &ignored));
    json_t *options = job_spec_shown(spec), *value;
    const char *name;
    json_object_foreach (options, name, value) {
        const struct flag *flag = flags_find(flags.groups, name, &ignored);
        if (flag != NULL && flag->type == OPTION_DURATION)
            json_object_set_new(options, name,
                                json_string(format_duration(json_number_value(value) / 1000).text));
        else if (flag != NULL && flag->type == OPTION_BYTES)
            json_object_set_new(options, name,
                                json_string(format_bytes(json_integer_value(value)).text));
    }
    return options;
}

static void write_job(const struct query *query, struct buffer *out) {
    const struct recorder *recorder = &query->scheduler->recorder;
    uint64_t now_ms = scheduler_now_ms(query->scheduler);
    json_t *job = job_describe(query->job);
    recorder_annotate(recorder, job, now_ms);
    json_object_update_new(
        job, json_pack("{so so*}", "options",
                       describe_options(json_get_text(job, "kind"), job_spec(query->job)),
                       "timeline", recorder_job_timeline(recorder, query->job, now_ms)));
    json_object_update_new(job, job_describe_origin(query->job));
    const struct job *origin = job_dataset_origin(query->job);
    if (origin != NULL)
        json_object_set_new(job, "dataset_options", describe_options("load", job_spec(origin)));
    write_new(out, job);
}

static void write_events(const struct query *query, struct buffer *out) {
    uint64_t next = query->from;
    buffer_printf(out, "{\"events\":[");
    job_read_past_events(query->job, &next, out);
    buffer_printf(out, "],\"next\":%" PRIu64 "}", next);
}

static void annotate_entry(void *context, json_t *entry) {
    struct scheduler *scheduler = context;
    recorder_annotate(&scheduler->recorder, entry, scheduler_now_ms(scheduler));
}

static void write_jobs(const struct query *query, struct buffer *out) {
    jobs_write_list(query->scheduler->jobs, &query->filter, annotate_entry, query->scheduler, out);
}

static void write_course(const struct query *query, struct buffer *out) {
    write_new(out, job_describe_course(query->job));
}

/* The list of inputs is JSON already, and may be too long to parse on the loop. */
static void write_record(const struct query *query, struct buffer *out) {
    write_new(out, job_describe_record(query->job));
    if (query->inputs.size == 0)
        return;
    out->size--;
    buffer_printf(out, ",\"inputs\":%.*s}", BYTES_ARG(query->inputs));
}

static void write_report(const struct query *query, struct buffer *out) {
    struct buffer data = {0};
    buffer_printf(&data, "{\"job\":");
    write_job(query, &data);
    buffer_printf(&data, ",\"course\":");
    write_course(query, &data);
    buffer_printf(&data, "}");
    page_write(buffer_bytes(&data), out);
    buffer_free(&data);
}

static const struct route {
    const char *path; /* for a job's, what follows its number */
    bool is_of_job;
    void (*write)(const struct query *query, struct buffer *out);
    const char *parameters, *type;
} routes[] = {
    {"status", false, write_status, "", TYPE_JSON},
    {"timeline", false, write_timeline, "worker", TYPE_JSON},
    {"log", false, write_log, "from", TYPE_JSON},
    {"jobs", false, write_jobs,
     "state, kind, user, tag, key, model_sha256, find, since_ms, until_ms, limit", TYPE_JSON},
    {"", true, write_job, "", TYPE_JSON},
    {"/course", true, write_course, "", TYPE_JSON},
    {"/record", true, write_record, "", TYPE_JSON},
    {"/events", true, write_events, "from", TYPE_JSON},
    {"/report", true, write_report, "", TYPE_HTML},
};

/* Whether the path is about one job. If so, moves it past that job's number. */
static bool take_job_number(const char **path, uint64_t *job) {
    char *rest;
    if (!text_starts_with(*path, "jobs/") || strspn(*path + 5, "0123456789") == 0)
        return false;
    *job = strtoull(*path + 5, &rest, 10);
    *path = rest;
    return true;
}

static const struct route *find_route(const char *path, struct query *query, struct error *error) {
    uint64_t job;
    bool is_of_job = take_job_number(&path, &job);
    if (is_of_job && (query->job = jobs_find(query->scheduler->jobs, job, error)) == NULL)
        return NULL;
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++)
        if (route->is_of_job == is_of_job && strcmp(route->path, path) == 0)
            return route;
    error_set(error, ERROR_FAILED,
              "there is no such view: ask for status, timeline, log, jobs, jobs/N, jobs/N/course, "
              "jobs/N/record, jobs/N/events or jobs/N/report");
    return NULL;
}

bool view_is_ready(struct scheduler *scheduler, const char *target) {
    uint64_t id;
    if (!take_job_number(&target, &id))
        return true;
    if (!jobs_have_at_hand(scheduler->jobs, id))
        return false;
    const struct job *job = jobs_find(scheduler->jobs, id, &(struct error){0});
    return job == NULL || !text_starts_with(target, "/record") || job_inputs(job) == 0 ||
           shelf_has_blob_at_hand(scheduler, job_inputs(job));
}

static bool takes_parameter(const struct route *route, const char *name) {
    size_t size = strlen(name);
    for (const char *at = route->parameters; size > 0 && *at != '\0'; at += strspn(at, ", ")) {
        size_t own_size = strcspn(at, ",");
        if (own_size == size && strncmp(at, name, size) == 0)
            return true;
        at += own_size;
    }
    return false;
}

static bool take_number(const char *name, const char *text, uint64_t *out, struct error *error) {
    int64_t number;
    if (!text_to_integer(text, &number) || number < 0)
        return fail_usage(error, "%s must be a whole number%s", name,
                          strcmp(name, "from") == 0 ? ": the last answer's \"next\"" : "");
    *out = (uint64_t)number;
    return true;
}

static bool take_parameter(const char *name, const char *text, struct query *query,
                           struct error *error) {
    struct job_filter *filter = &query->filter;
    const struct {
        const char *name;
        uint64_t *place;
    } numbers[] = {{"from", &query->from},
                   {"since_ms", &filter->since_ms},
                   {"until_ms", &filter->until_ms},
                   {"limit", &filter->limit}};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (strcmp(name, numbers[i].name) == 0)
            return take_number(name, text, numbers[i].place, error);
    if (strcmp(name, "worker") == 0) {
        query->worker = text;
        return true;
    }
    const char *member = strcmp(name, "tag") == 0 ? "tags" : name;
    array_push(&filter->conditions,
               (struct job_condition){strcmp(name, "find") == 0 ? NULL : member, text});
    return filter->conditions.count <= CONDITIONS_MAX ||
           fail_usage(error, "jobs can be chosen by at most %d conditions", CONDITIONS_MAX);
}

/* Decodes `text` in place. */
static bool read_parameters(const struct route *route, char *text, struct query *query,
                            struct error *error) {
    for (char *value; text != NULL && *text != '\0' && (value = strsep(&text, "&")) != NULL;) {
        const char *name = strsep(&value, "=");
        if (value == NULL || !takes_parameter(route, name))
            return fail_usage(error, "this view takes %s%s",
                              !*route->parameters              ? "no parameter"
                              : strchr(route->parameters, ',') ? "only the parameters "
                                                               : "only the parameter ",
                              route->parameters);
        for (char *plus = value; (plus = strchr(plus, '+')) != NULL;)
            *plus = ' ';
        MHD_http_unescape(value);
        if (!take_parameter(name, value, query, error))
            return false;
    }
    return true;
}

const char *view_render(struct scheduler *scheduler, const char *target, struct buffer *out,
                        struct error *error) {
    char *copy = xstrdup(target), *parameters = copy;
    struct query query = {scheduler, .worker = "",
                          .filter = {.until_ms = UINT64_MAX, .limit = JOBS_LISTED_DEFAULT}};
    const struct route *route = find_route(strsep(&parameters, "?"), &query, error);
    bool ok = route != NULL && read_parameters(route, parameters, &query, error);
    if (ok && route->write == write_record && job_inputs(query.job) != 0)
        ok = shelf_read_blob(scheduler, job_inputs(query.job), &query.inputs, error);
    if (ok)
        route->write(&query, out);
    array_free(&query.filter.conditions);
    free(copy);
    return ok ? route->type : NULL;
}
