/* What the tables of workers, jobs and datasets show. */
#include "client/top/table.h"

#include "client/cli/cli.h"

#include <string.h>

/* At most five characters. */
static struct short_text brief(double value, double step, const char *const units[6]) {
    struct short_text out;
    size_t unit = 0;
    for (; value >= 999.5 && unit < 5; unit++)
        value /= step;
    snprintf(out.text, sizeof(out.text), "%.*f%s", unit > 0 && value < 9.95, value, units[unit]);
    return out;
}

struct short_text brief_bytes(double bytes) {
    return brief(bytes, 1024, (const char *[]){"", "K", "M", "G", "T", "P"});
}

struct short_text brief_count(double count) {
    return brief(count, 1000, (const char *[]){"", "k", "M", "bn", "tn", "qn"});
}

static struct short_text brief_duration(double seconds) {
    struct short_text out;
    long whole = (long)(seconds + 0.5);
    if (whole < 60)
        snprintf(out.text, sizeof(out.text), "%.*fs", seconds < 9.95, seconds);
    else if (whole < 3600)
        snprintf(out.text, sizeof(out.text), "%ldm%02lds", whole / 60, whole % 60);
    else
        snprintf(out.text, sizeof(out.text), "%ldh%02ldm", whole / 3600, whole / 60 % 60);
    return out;
}

static enum tone tone_of_fullness(double share) {
    return share >= 0.9 ? TONE_BAD : share >= 0.75 ? TONE_WARN : TONE_GOOD;
}

static double number(const json_t *row, const char *member) {
    return json_get_number(row, member, 0);
}

static void print_number(struct pen *pen, const json_t *row, const char *member) {
    pen_print(pen, "%.0f", number(row, member));
}

static void print_count(struct pen *pen, const json_t *row, const char *member) {
    pen_print(pen, "%s", brief_count(number(row, member)).text);
}

static void print_bytes(struct pen *pen, const json_t *row, const char *member) {
    pen_print(pen, "%s", brief_bytes(number(row, member)).text);
}

static void print_worker(struct pen *pen, const json_t *row, const char *member) {
    if (json_get_bool(row, "draining"))
        pen_print_as(pen, TONE_WARN, "draining ");
    pen_print(pen, "%s", json_get_text(row, member));
}

static void print_processor(struct pen *pen, const json_t *row, const char *member) {
    double share = number(row, member) / number(row, "threads");
    pen_bar(pen, 5, share, TONE_GOOD);
    pen_print(pen, "%4.0f%%", 100 * share);
}

static void print_memory(struct pen *pen, const json_t *row, const char *member) {
    double used = number(row, member), limit = number(row, "memory_limit_bytes");
    enum tone tone = tone_of_fullness(limit > 0 ? used / limit : 0);
    pen_bar(pen, 5, limit > 0 ? used / limit : 0, tone);
    pen_print_as(pen, tone == TONE_GOOD ? TONE_PLAIN : tone, " %4s/%s", brief_bytes(used).text,
                 brief_bytes(limit).text);
}

static void print_network(struct pen *pen, const json_t *row, const char *member) {
    pen_print(pen, "%s/%s", brief_bytes(number(row, member)).text,
              brief_bytes(number(row, "sent_bytes_per_second")).text);
}

static void print_gpus(struct pen *pen, const json_t *row, const char *member) {
    if (number(row, "gpus") > 0)
        pen_print(pen, "%.0f/%.0f", number(row, member), number(row, "gpus"));
    else
        pen_print(pen, "-");
}

const struct table_kind workers_kind = {
    "workers",
    (const struct column[]){
        {"WORKER", 0, 0, print_worker, "name"},
        {"THREADS", 8, 110, print_number, "threads"},
        {"CPU", 10, 0, print_processor, "processor_cores", "threads"},
        {"MEMORY/LIMIT", 15, 0, print_memory, "memory_bytes", "memory_limit_bytes"},
        {"SCRATCH", 8, 60, print_bytes, "scratch_bytes"},
        {"FREE", 5, 100, print_bytes, "scratch_free_bytes"},
        {"NET IN/OUT", 11, 72, print_network, "received_bytes_per_second"},
        {"GPUS", 5, 78, print_gpus, "gpus_used"},
        {"ROWS", 5, 50, print_count, "rows"},
        {"TASKS", 6, 90, print_count, "tasks"},
        {"ADDRESS", 0, 130, NULL, "address"},
        {0}},
    "No workers. Start one with: copse-worker --scheduler HOST:PORT"};

static void print_state(struct pen *pen, const json_t *row, const char *member) {
    static const struct {
        const char *state;
        enum tone tone;
    } tones[] = {{"running", TONE_ACCENT}, {"loading", TONE_ACCENT}, {"done", TONE_GOOD},
                 {"ready", TONE_GOOD},     {"failed", TONE_BAD},     {"cancelled", TONE_FAINT}};
    const char *state = json_get_text(row, member);
    enum tone tone = TONE_WARN;
    for (size_t i = 0; i < COUNT_OF(tones); i++)
        if (strcmp(tones[i].state, state) == 0)
            tone = tones[i].tone;
    pen_print_as(pen, tone, "%s", state);
}

static void print_time(struct pen *pen, const json_t *row, const char *member) {
    pen_print(pen, "%s", brief_duration(number(row, member)).text);
}

static void print_time_left(struct pen *pen, const json_t *row, const char *member) {
    const json_t *left = json_object_get(json_object_get(row, member), "seconds_left");
    if (left != NULL)
        pen_print(pen, "%s", brief_duration(json_number_value(left)).text);
}

void job_print_progress(struct pen *pen, const json_t *job, const char *unused) {
    (void)unused;
    const json_t *progress = json_object_get(job, "progress");
    const char *message = json_get_text(job, "message"), *phase = json_get_text(job, "phase"),
               *unit = json_get_text(progress, "unit");
    double done = number(progress, "done"), total = number(progress, "total");
    if (message != NULL) {
        pen_print_as(pen, job_is_over(job) ? TONE_PLAIN : TONE_WARN, "%s", message);
    } else if (progress != NULL) {
        pen_print(pen, "%-6s ", phase ? phase : "");
        pen_bar(pen, 10, done / total, TONE_GOOD);
        if (strcmp(unit, "bytes") == 0)
            pen_print(pen, " %s/%s", brief_bytes(done).text, brief_bytes(total).text);
        else
            pen_print(pen, " %.0f/%.0f %s", done, total, unit);
    } else if (phase != NULL) {
        pen_print(pen, "%s", phase);
    } else if (number(job, "rounds") > 0) {
        pen_print(pen, "%.0f round%s", number(job, "rounds"),
                  plural((uint64_t)number(job, "rounds")));
        if (json_get_bool(job, "stopped_early"))
            pen_print(pen, ", stopped early");
    }
}

static int job_tier(const json_t *job) {
    return job_is_over(job) ? 2 : strcmp(json_get_text(job, "state"), "running") != 0;
}

const struct table_kind jobs_kind = {
    "jobs",
    (const struct column[]){{"JOB", 5, 0, print_number, "job"},
                            {"KIND", 8, 50, NULL, "kind"},
                            {"STATE", 9, 0, print_state, "state"},
                            {"TIME", 6, 60, print_time, "seconds"},
                            {"LEFT", 6, 0, print_time_left, "progress"},
                            {"PROGRESS", 0, 0, job_print_progress, "phase"},
                            {"DATA", 0, 120, NULL, "data"},
                            {0}},
    "No jobs. Start one with: copse train DATA --label COL --model model.ubj", job_tier};

static void print_names(struct pen *pen, const json_t *row, const char *member) {
    const json_t *names = json_object_get(row, member);
    for (size_t i = 0; i < json_array_size(names); i++)
        pen_print(pen, "%s%s", i > 0 ? ", " : "", json_string_value(json_array_get(names, i)));
}

const struct table_kind datasets_kind = {
    "datasets",
    (const struct column[]){{"DATASET", 0, 0, NULL, "name"},
                            {"STATE", 9, 0, print_state, "state"},
                            {"ROWS", 6, 0, print_count, "rows"},
                            {"FEATURES", 9, 50, print_number, "features"},
                            {"SIZE", 6, 0, print_bytes, "bytes"},
                            {"WORKERS", 0, 60, print_names, "workers"},
                            {0}},
    "No datasets. Keep one loaded with: copse load DATA --label COL --name NAME"};
