#include "scheduler/web/metrics.h"

#include "scheduler/web/views.h"

#include "common/text.h"

#include <inttypes.h>

/* Only so many get series of their own. The sums cover all. */
enum { LABELLED_WORKERS_MAX = 128, LABELLED_JOBS_MAX = 32, SCORES_PER_JOB_MAX = 8 };

/* A member of the status's entries, as a family of series. */
struct family {
    const char *name, *member, *help;
};

static void declare(struct buffer *out, const char *name, const char *help) {
    buffer_printf(out, "# HELP copse_%s %s\n# TYPE copse_%s %s\n", name, help, name,
                  text_ends_with(name, "_total") ? "counter" : "gauge");
}

static void write_label(struct buffer *labels, const char *name, const char *value) {
    buffer_printf(labels, "%s%s=\"", labels->size > 0 ? "," : "", name);
    for (const char *at = value; *at != '\0'; at++)
        buffer_printf(labels, strchr("\\\"\n", *at) ? "\\%c" : "%c", *at == '\n' ? 'n' : *at);
    buffer_printf(labels, "\"");
}

/* Empties `labels`. */
static void write_series(struct buffer *out, const char *name, struct buffer *labels,
                         double value) {
    buffer_printf(out, labels->size > 0 ? "copse_%s{%s}" : "copse_%s%s", name, buffer_text(labels));
    buffer_printf(out, " %.15g\n", value);
    buffer_free(labels);
}

static void write_single(struct buffer *out, const char *name, const char *help, double value) {
    declare(out, name, help);
    write_series(out, name, &(struct buffer){0}, value);
}

/* A series for each of `values`, which ends with NULL, from the member of `counts` of that name. */
static void write_counts(struct buffer *out, const char *name, const char *help, const char *label,
                         const char *const *values, const json_t *counts) {
    declare(out, name, help);
    for (struct buffer labels = {0}; *values != NULL; values++) {
        write_label(&labels, label, *values);
        write_series(out, name, &labels, json_get_number(counts, *values, 0));
    }
}

static void write_states(struct buffer *out, const char *name, const char *help,
                         const char *const *states, const json_t *entries) {
    json_t *counts = json_object(), *entry;
    size_t i;
    json_array_foreach (entries, i, entry) {
        const char *state = json_get_text(entry, "state");
        json_object_set_new(counts, state, json_integer(json_get_int(counts, state, 0) + 1));
    }
    write_counts(out, name, help, "state", states, counts);
    json_decref(counts);
}

static void write_workers(struct buffer *out, const json_t *workers) {
    static const struct family families[] = {
        {"threads", "threads", "Threads for tasks"},
        {"processor_cores", "processor_cores", "Cores in use over the last second"},
        {"memory_bytes", "memory_bytes", "Private memory in use"},
        {"memory_limit_bytes", "memory_limit_bytes", "The limit on memory"},
        {"scratch_bytes", "scratch_bytes", "Scratch in use"},
        {"gpus", "gpus", "GPUs offered"},
        {"gpus_used", "gpus_used", "GPUs given to tasks"},
        {"rows", "rows", "Rows held for training"},
    };
    write_single(out, "workers", "Workers that have joined.", (double)json_array_size(workers));
    for (const struct family *family = families; family < families + COUNT_OF(families); family++) {
        char name[64], help[96];
        double sum = 0;
        snprintf(name, sizeof(name), "worker_%s", family->name);
        snprintf(help, sizeof(help), "%s, by worker.", family->help);
        declare(out, name, help);
        for (size_t i = 0; i < json_array_size(workers); i++) {
            const json_t *worker = json_array_get(workers, i);
            struct buffer labels = {0};
            sum += json_get_number(worker, family->member, 0);
            if (i >= LABELLED_WORKERS_MAX)
                continue;
            write_label(&labels, "worker", json_get_text(worker, "name"));
            write_series(out, name, &labels, json_get_number(worker, family->member, 0));
        }
        snprintf(name, sizeof(name), "cluster_%s", family->name);
        snprintf(help, sizeof(help), "%s, over all workers.", family->help);
        write_single(out, name, help, sum);
    }
}

/* Running jobs first, then the newest. */
static json_t *choose_jobs(const json_t *jobs) {
    json_t *chosen = json_array();
    for (int wants_running = 1; wants_running >= 0; wants_running--)
        for (size_t i = json_array_size(jobs);
             i-- > 0 && json_array_size(chosen) < LABELLED_JOBS_MAX;)
            if ((strcmp(json_get_text(json_array_get(jobs, i), "state"), "running") == 0) ==
                wants_running)
                json_array_append(chosen, json_array_get(jobs, i));
    return chosen;
}

/* Prometheus itself gives every series a label called "job". */
static struct buffer job_labels(const json_t *job) {
    struct buffer labels = {0};
    buffer_printf(&labels, "job_id=\"%" PRId64 "\"", json_get_int(job, "job", 0));
    write_label(&labels, "kind", json_get_text(job, "kind"));
    return labels;
}

/* `within` names the member of a job that holds the family's, or is NULL. */
static void write_job_family(struct buffer *out, const json_t *jobs, const char *within,
                             struct family family) {
    size_t i;
    const json_t *job;
    declare(out, family.name, family.help);
    json_array_foreach (jobs, i, job) {
        const json_t *value =
            json_object_get(within ? json_object_get(job, within) : job, family.member);
        if (json_is_number(value)) {
            struct buffer labels = job_labels(job);
            write_series(out, family.name, &labels, json_number_value(value));
        }
    }
}

static void write_scores(struct buffer *out, const json_t *jobs) {
    size_t i;
    const json_t *job, *value;
    const char *metric;
    declare(out, "job_score", "A job's metrics after its latest round.");
    json_array_foreach (jobs, i, job) {
        size_t written = 0;
        json_object_foreach (json_object_get(job, "metrics"), metric, value) {
            if (!json_is_number(value) || written++ >= SCORES_PER_JOB_MAX)
                continue;
            struct buffer labels = job_labels(job);
            write_label(&labels, "metric", metric);
            write_series(out, "job_score", &labels, json_number_value(value));
        }
    }
}

static void write_jobs(struct buffer *out, const json_t *status) {
    json_t *jobs = choose_jobs(json_object_get(status, "jobs"));
    write_counts(
        out, "jobs", "Jobs that the scheduler remembers.", "state",
        (const char *[]){"waiting", "running", "paused", "done", "failed", "cancelled", NULL},
        json_object_get(status, "job_counts"));
    write_job_family(out, jobs, NULL,
                     (struct family){"job_rounds", "rounds", "Rounds that a job has trained."});
    write_job_family(
        out, jobs, NULL,
        (struct family){"job_seconds", "seconds", "From submission to now, or the end."});
    write_job_family(
        out, jobs, "progress",
        (struct family){"job_seconds_left", "seconds_left", "Estimated, for its phase."});
    write_scores(out, jobs);
    json_decref(jobs);
}

static void write_storage(struct buffer *out, const json_t *storage) {
    static const struct family families[] = {
        {"storage_retries_total", "retries", "Requests to object stores that were repeats."},
        {"storage_read_bytes_total", "bytes_read", "Bytes from object stores."},
        {"storage_written_bytes_total", "bytes_written", "Bytes to object stores."},
        {"storage_cost_usd_total", "cost_usd", "What the requests cost at list prices."},
    };
    write_counts(out, "storage_requests_total", "Requests to object stores.", "kind",
                 (const char *[]){"list", "read", "write", "delete", NULL},
                 json_object_get(storage, "requests"));
    for (const struct family *family = families; family < families + COUNT_OF(families); family++)
        write_single(out, family->name, family->help, json_get_number(storage, family->member, 0));
}

void metrics_write(struct scheduler *scheduler, struct buffer *out) {
    json_t *status = status_describe(scheduler), *tasks = json_object_get(status, "tasks");
    struct buffer release = {0};
    write_label(&release, "version", json_get_text(status, "version"));
    declare(out, "build_info", "The scheduler's release.");
    write_series(out, "build_info", &release, 1);
    write_single(out, "uptime_seconds", "Since the scheduler started.",
                 json_get_number(status, "seconds", 0));
    write_single(out, "clients", "Connected clients.", json_get_number(status, "clients", 0));
    write_single(out, "workers_left_total", "Workers that were lost, drained or shut down.",
                 (double)scheduler->recorder.workers_left);
    write_single(out, "workers_wanted", "Further workers that waiting or growing work could use.",
                 json_get_number(status, "workers_wanted", 0));
    write_workers(out, json_object_get(status, "workers"));
    write_counts(out, "tasks", "Unfinished tasks.", "state",
                 (const char *[]){"waiting", "ready", "running", NULL}, tasks);
    write_counts(out, "tasks_ended_total", "Tasks that have ended.", "state",
                 (const char *[]){"done", "failed", NULL}, tasks);
    write_single(out, "rounds_total", "Rounds trained by all jobs.",
                 (double)scheduler->recorder.rounds);
    write_jobs(out, status);
    write_states(out, "datasets", "Named datasets.",
                 (const char *[]){"loading", "ready", "evicted", NULL},
                 json_object_get(status, "datasets"));
    write_storage(out, json_object_get(status, "storage"));
    json_decref(status);
}
