/* `copse jobs`, and the table of jobs that `copse status` shares with it. */
#include "client/cli/cli.h"

#include "client/cli/text_table.h"
#include "common/url.h"
#include "proto/job_spec.h"

#include <inttypes.h>
#include <time.h>

static struct short_text format_date(int64_t ms) {
    struct short_text out;
    struct tm parts;
    strftime(out.text, sizeof(out.text), "%Y-%m-%d %H:%M",
             localtime_r(&(time_t){(time_t)(ms / 1000)}, &parts));
    return out;
}

static void describe_detail(const json_t *job, struct buffer *out) {
    const json_t *progress = json_object_get(job, "progress"),
                 *score = json_object_get(job, "score");
    const char *phase = text_or_blank(job, "phase");
    if (json_object_get(job, "message") != NULL)
        buffer_printf(out, "%s", json_get_text(job, "message"));
    else if (progress != NULL)
        buffer_printf(out, "%s %.0f%%", phase,
                      100 * json_get_number(progress, "done", 0) /
                          json_get_number(progress, "total", 1));
    else if (*phase == '\0' && json_is_number(json_object_get(score, "score")))
        buffer_printf(out, "%s %.6g", json_get_text(score, "metric"),
                      json_get_number(score, "score", 0));
    else
        buffer_printf(out, "%s", phase);
}

void tags_describe(struct buffer *out, const json_t *job) {
    const json_t *tag;
    size_t i;
    json_array_foreach (json_object_get(job, "tags"), i, tag)
        buffer_printf(out, "%s%s", i > 0 ? ", " : "", json_string_value(tag));
}

static void add_job(struct text_table *table, const json_t *job, bool shows_tags) {
    struct buffer text = {0};
    text_table_add(table, "%" PRId64, json_get_int(job, "job", 0));
    text_table_add(table, "%s", json_get_text(job, "kind"));
    text_table_add(table, "%s", json_get_text(job, "state"));
    text_table_add(table, "%s", format_date(json_get_int(job, "submitted_ms", 0)).text);
    text_table_add(table, "%s", text_or_blank(job, "user"));
    text_table_add(table, "%s", format_duration(json_get_number(job, "seconds", 0)).text);
    tags_describe(&text, job);
    if (shows_tags)
        text_table_add(table, "%s", buffer_text(&text));
    text_table_add(table, "%s", text_or_blank(job, "data"));
    text.size = 0;
    describe_detail(job, &text);
    text_table_add(table, "%s", buffer_text(&text));
    buffer_free(&text);
}

bool job_is_over(const json_t *job) {
    return !json_text_is(job, "state", "waiting") && !json_text_is(job, "state", "running") &&
           !json_text_is(job, "state", "paused");
}

void jobs_print(const json_t *jobs) {
    if (json_array_size(jobs) == 0) {
        puts("No jobs.");
        return;
    }
    bool shows_tags = false;
    const json_t *job;
    size_t i;
    json_array_foreach (jobs, i, job)
        shows_tags |= json_object_get(job, "tags") != NULL;
    struct text_table table = {shows_tags ? "rllllrlll" : "rllllrll"};
    text_table_add_headings(&table, "JOB\tKIND\tSTATE\tSUBMITTED\tUSER\tTIME");
    text_table_add_headings(&table, shows_tags ? "TAGS\tDATA\tDETAIL" : "DATA\tDETAIL");
    json_array_foreach (jobs, i, job)
        add_job(&table, job, shows_tags);
    text_table_print(&table, stdout, "");
}

static bool read_date(const char *text, int64_t *ms) {
    static const char *const forms[] = {"%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M",
                                        "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S"};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct tm parts = {.tm_isdst = -1};
        const char *rest = strptime(text, forms[i], &parts);
        int day = parts.tm_mday;
        *ms = 1000 * (int64_t)mktime(&parts);
        /* mktime turns the 30th of February into a day of March. */
        if (rest != NULL && *rest == '\0' && parts.tm_mday == day && *ms >= 0)
            return true;
    }
    return false;
}

static bool add_moment(const struct cli *cli, const char *flag, struct buffer *view,
                       struct error *error) {
    const char *text = json_get_text(cli->flags, flag);
    int64_t ms, now_ms = 1000 * (int64_t)time(NULL);
    uint64_t age_ms;
    if (text == NULL)
        return true;
    /* A bare number could be a year. */
    if (!text_to_integer(text, &ms) && text_to_duration_ms(text, &age_ms))
        ms = (int64_t)age_ms < now_ms ? now_ms - (int64_t)age_ms : 0;
    else if (!read_date(text, &ms))
        return fail_usage(error,
                          "--%s %s: give a date such as 2026-03-31 or \"2026-03-31 14:00\", or an "
                          "age such as 12h or 7d",
                          flag, text);
    buffer_printf(view, "&%s_ms=%" PRId64, flag, ms);
    return true;
}

static void add_condition(struct buffer *view, const char *name, const char *text) {
    if (text == NULL)
        return;
    buffer_printf(view, "&%s=", name);
    url_append_escaped(view, text, "");
}

static bool write_view(const struct cli *cli, struct buffer *view, struct error *error) {
    static const char *const conditions[] = {"state", "kind", "user", "find"};
    const json_t *tags = json_object_get(cli->flags, "tag");
    buffer_printf(view, "jobs?limit=%" PRId64, json_get_int(cli->flags, "limit", 0));
    for (size_t i = 0; i < COUNT_OF(conditions); i++)
        add_condition(view, conditions[i], json_get_text(cli->flags, conditions[i]));
    for (size_t i = 0; i < json_array_size(tags); i++)
        add_condition(view, "tag", json_string_value(json_array_get(tags, i)));
    return add_moment(cli, "since", view, error) && add_moment(cli, "until", view, error);
}

json_t *jobs_find_latest(struct cli *cli, const char *member, const char *text,
                         struct error *error) {
    struct buffer view = {0};
    buffer_printf(&view, "jobs?limit=2");
    add_condition(&view, member, text);
    json_t *list = cli_view(cli, buffer_text(&view), error);
    buffer_free(&view);
    return list;
}

static bool run_jobs(struct cli *cli, struct error *error) {
    const char *kind = json_get_text(cli->flags, "kind");
    struct buffer view = {0};
    json_t *list = (kind == NULL || job_schema_find(kind, error) != NULL) &&
                           write_view(cli, &view, error) && cli_connect(cli, error)
                       ? cli_view(cli, buffer_text(&view), error)
                       : NULL;
    json_t *jobs = json_object_get(list, "jobs");
    for (size_t i = 0; cli->json && i < json_array_size(jobs); i++)
        cli_print_json(json_incref(json_array_get(jobs, i)));
    if (list != NULL && !cli->json)
        jobs_print(jobs);
    if (json_get_bool(list, "has_older"))
        fprintf(stderr,
                "Of the finished jobs, these are the latest %s; for older ones, give --until or "
                "--limit.\n",
                format_count(json_get_int(cli->flags, "limit", 0)).text);
    buffer_free(&view);
    json_decref(list);
    return list != NULL;
}

static const struct flag jobs_flags[] = {
    {"state", "STATE", "only jobs in this state", OPTION_TEXT,
     .choices = "waiting|running|paused|done|failed|cancelled"},
    {"kind", "KIND", "only jobs of this command, such as train", OPTION_TEXT},
    {"user", "NAME", "only this user's", OPTION_TEXT},
    {"tag", "TEXT", "only those with this tag", OPTION_TEXT, OPTION_REPEATS},
    {"find", "TEXT", "only those with this text in their data, tags, key, user or message",
     OPTION_TEXT},
    {"since", "WHEN", "only those submitted from then on: a date, or an age such as 7d",
     OPTION_TEXT},
    {"until", "WHEN", "only those submitted before then", OPTION_TEXT},
    {"limit", "N", "list so many of the finished jobs, the latest", OPTION_INTEGER, 0, "256", 1,
     1e6},
    {0},
};
const struct command jobs_command = {
    "jobs", "List the jobs", (const struct flag *const[]){jobs_flags, connection_flags, NULL},
    run_jobs};
