/* What a built-in function sees of the task it runs. All of it is for the calling thread only.
 *
 * An executor serves one job and runs one task at a time, so a function may block, and may keep
 * things in statics for the job's later tasks, but must not count on finding them there.
 * A cancelled task is killed. */
#pragma once

#include "common/json.h"
#include "proto/ports.h"

struct task;

/* On failure, `error` goes to the job as it is. */
typedef bool builtin_function(struct task *task, struct error *error);
/* NULL if there is none of that name. */
builtin_function *builtin_find(const char *name);

const json_t *task_arguments(const struct task *task);
/* The results of the tasks named as inputs, in order. Large ones are mapped from scratch. They
 * are aligned to 8 bytes and valid until the function returns. A barrier's is empty. */
size_t task_input_count(const struct task *task);
struct bytes task_input(const struct task *task, size_t index);

/* The job's folder on this worker, shared by its tasks there and removed when the job ends. */
const char *task_scratch(const struct task *task);
uint32_t task_threads(const struct task *task);
const char *task_worker_name(const struct task *task);
/* The address at which other workers reach this one. */
const char *task_host(const struct task *task);
/* Those that it may listen on. */
struct ports task_ports(const struct task *task);
/* 0 and 1 outside a gang. */
uint32_t task_rank(const struct task *task);
uint32_t task_gang_size(const struct task *task);

/* Appends to the result, which stays on this worker for later tasks. It may be of any size: past
 * a small buffer it goes to scratch. A failed write fails the task when the function returns. */
void task_write(struct task *task, const void *data, size_t size);
/* What the job in the scheduler learns when the task ends. Takes the reference. Reports, notes
 * and arguments are limited to DOCUMENT_BYTES_MAX (512 KiB) as JSON: bulk belongs in results. */
void task_report(struct task *task, json_t *report);
/* Tells the job something now. Takes the reference. Notes arrive in order, before the report. */
void task_note(struct task *task, json_t *note);
/* The same with bytes of any size, such as a model, which the scheduler fetches and keeps. The
 * job gets this note once they have arrived, which may be after later notes and the report. */
bool task_note_with(struct task *task, json_t *note, struct bytes attachment, struct error *error);
/* The next thing the job said with job_tell, or NULL if none comes in time. 0 only looks. */
json_t *task_hear(struct task *task, uint32_t timeout_ms);

/* Parcels are files that go straight from worker to worker. Only the task's main thread may call
 * these. */

/* The run's id. */
uint64_t task_run(const struct task *task);
/* The daemon takes over the file, which must be in scratch and may be empty. It serves it under
 * this run and `destination`, which is below GANG_SIZE_MAX, until it is withdrawn or the job's
 * things are dropped. */
bool task_offer_parcel(struct task *task, uint32_t destination, const char *path,
                       struct error *error);
/* Fetches from the worker that serves at `address`, which may be this one. The bytes are aligned
 * to 8 and valid until the next fetch or the task's end. Fails with ERROR_WORKER_LOST if the worker
 * or the parcel is not there. What the job tells the task meanwhile is not heard. */
bool task_fetch_parcel(struct task *task, const char *address, uint64_t run, uint32_t destination,
                       struct bytes *out, struct error *error);
/* Removes all that this job has offered on this worker. */
void task_withdraw_parcels(struct task *task);
