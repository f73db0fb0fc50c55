#include "scheduler/web/views.h"

#include "common/text.h"
#include "proto/job_spec.h"
#include "scheduler/web/log_tail.h"
#include "scheduler/web/page.h"
#include "scheduler/web/server.h"

#include <inttypes.h>
#include <microhttpd.h>

struct query {
    struct scheduler *scheduler;
    const struct job *job;
    uint64_t from;
    const char *worker;
};

static void write_new(struct buffer *out, json_t *value) {
    json_write(out, value);
    json_decref(value);
}

void view_annotate_status(struct scheduler *scheduler, json_t *status) {
    const struct recorder *recorder = &scheduler->recorder;
    uint64_t now_ms = scheduler_now_ms(scheduler), started_ms = recorder->cluster.origin_ms;
    size_t i;
    json_t *entry;
    json_array_foreach (json_object_get(status, "jobs"), i, entry)
        recorder_annotate(recorder, entry, now_ms);
    json_object_update_new(status,
                           json_pack("{ss* sI sf so*}", "dashboard", server_url(scheduler->server),
                                     "started_ms", (json_int_t)started_ms, "seconds",
                                     (double)(now_ms - started_ms) / 1000, "storage",
                                     recorder_storage(recorder)));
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
        job,
        json_pack("{sI so so*}", "submitted_ms", (json_int_t)job_submitted_ms(query->job),
                  "options", describe_options(json_get_text(job, "kind"), job_spec(query->job)),
                  "timeline", recorder_job_timeline(recorder, query->job, now_ms)));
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

static void write_report(const struct query *query, struct buffer *out) {
    struct buffer data = {0};
    buffer_printf(&data, "{\"job\":");
    write_job(query, &data);
    buffer_printf(&data, ",\"events\":[");
    bool any = false;
    for (uint64_t next = 0; job_read_past_events(query->job, &next, &data); any = true)
        buffer_printf(&data, ",");
    data.size -= any;
    buffer_printf(&data, "]}");
    page_write(buffer_bytes(&data), out);
    buffer_free(&data);
}

static const struct route {
    const char *path; /* for a job's, what follows its number */
    bool is_of_job;
    void (*write)(const struct query *query, struct buffer *out);
    const char *parameter, *type;
} routes[] = {
    {"status", false, write_status, "", TYPE_JSON},
    {"timeline", false, write_timeline, "worker", TYPE_JSON},
    {"log", false, write_log, "from", TYPE_JSON},
    {"", true, write_job, "", TYPE_JSON},
    {"/events", true, write_events, "from", TYPE_JSON},
    {"/report", true, write_report, "", TYPE_HTML},
};

static const struct route *find_route(char *path, struct query *query, struct error *error) {
    bool is_of_job = text_starts_with(path, "jobs/") && strspn(path + 5, "0123456789") > 0;
    char *rest = path;
    if (is_of_job && (query->job = jobs_find(query->scheduler->jobs, strtoull(path + 5, &rest, 10),
                                             error)) == NULL)
        return NULL;
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++)
        if (route->is_of_job == is_of_job && strcmp(route->path, rest) == 0)
            return route;
    error_set(error, ERROR_FAILED,
              "there is no such view: ask for status, timeline, log, jobs/N, jobs/N/events or "
              "jobs/N/report");
    return NULL;
}

/* Decodes `text` in place. */
static bool read_parameters(const struct route *route, char *text, struct query *query,
                            struct error *error) {
    for (char *value; text != NULL && *text != '\0' && (value = strsep(&text, "&")) != NULL;) {
        const char *name = strsep(&value, "=");
        int64_t from;
        if (value == NULL || *name == '\0' || strcmp(name, route->parameter) != 0)
            return fail_usage(error, "this view takes %s%s",
                              *route->parameter ? "only the parameter " : "no parameter",
                              route->parameter);
        for (char *plus = value; (plus = strchr(plus, '+')) != NULL;)
            *plus = ' ';
        MHD_http_unescape(value);
        if (strcmp(name, "worker") == 0)
            query->worker = value;
        else if (text_to_integer(value, &from) && from >= 0)
            query->from = (uint64_t)from;
        else
            return fail_usage(error, "from must be a whole number: the last answer's \"next\"");
    }
    return true;
}

const char *view_render(struct scheduler *scheduler, const char *target, struct buffer *out,
                        struct error *error) {
    char *copy = xstrdup(target), *parameters = copy;
    struct query query = {scheduler, .worker = ""};
    const struct route *route = find_route(strsep(&parameters, "?"), &query, error);
    bool ok = route != NULL && read_parameters(route, parameters, &query, error);
    if (ok)
        route->write(&query, out);
    free(copy);
    return ok ? route->type : NULL;
}
