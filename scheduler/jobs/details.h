/* One job at length, for those who watch it. */
#pragma once

#include "common/array.h"
#include "scheduler/jobs/table.h"

/* Its entry in jobs_describe. */
json_t *job_describe(const struct job *job);
/* The Course of api.d.ts. */
json_t *job_describe_course(const struct job *job);
/* Its "versions", "attempts" and what it has "read". */
json_t *job_describe_origin(const struct job *job);
/* Its JobRecord, but for the inputs, which are the JSON in that blob unless it is 0. */
json_t *job_describe_record(const struct job *job);
blob_id job_inputs(const struct job *job);

struct job_condition {
    const char *member; /* of the entry, which is or has the text. NULL: part of any of its words */
    const char *text;
};
struct job_filter {
    ARRAY(struct job_condition) conditions;
    uint64_t since_ms, until_ms; /* of the submission */
    uint64_t limit;              /* of the finished ones */
};
/* Appends a JobList of the latest jobs that meet all conditions. `annotate` may add to the entry of
 * each job that is still in memory. */
void jobs_write_list(const struct jobs *jobs, const struct job_filter *filter,
                     void (*annotate)(void *context, json_t *entry), void *context,
                     struct buffer *out);

/* The job that loaded the dataset that is this one's DATA, or NULL if there is none now. */
const struct job *job_dataset_origin(const struct job *job);
/* What it has asked of object stores so far; NULL if nothing, or once it has been cleared up. */
const json_t *job_storage(const struct job *job);
/* Like job_read_events, for its lasting events alone. */
bool job_read_past_events(const struct job *job, uint64_t *next, struct buffer *out);

/* What the daemon has recorded of a job: its "timeline" up to so many "seconds", and at its end a
 * "summary" of members for its entry. It is kept and journaled with the job, and is NULL until set.
 * Setting it takes the reference. */
const json_t *job_history(const struct job *job);
void job_set_history(struct job *job, json_t *history);

/* Calls `count` for each worker of the job and of its groups. */
void job_count_rows(const struct job *job,
                    void (*count)(void *context, const struct job_worker *worker), void *context);
/* Calls `count` for each worker of each job and dataset; its `rows` are what that one has there. */
void jobs_count_rows(const struct jobs *jobs,
                     void (*count)(void *context, const struct job_worker *worker), void *context);
