/* What a step sees of the task it runs. Only the getters and the notes are for other threads too.
 *
 * An executor serves one job and runs one task at a time, so a step may block, and may keep
 * things in statics for the job's later tasks, but must not count on finding them there.
 * A cancelled task is killed. */
#pragma once

#include "common/json.h"
#include "proto/ports.h"
#include "proto/steps/steps.h"

struct task;

const json_t *task_spec(const struct task *task);
/* The worker's --memory. */
uint64_t task_memory_bytes(const struct task *task);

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
/* What the job learns when the step ends: task_report(task, STEP_REPORT(CUTS, bins)). Reports,
 * notes and arguments are limited to DOCUMENT_BYTES_MAX (512 KiB) as JSON: bulk belongs in results.
 */
void task_report(struct task *task, struct step_report report);
/* Tells the job something now. Notes arrive in order, before the report. */
void task_note(struct task *task, const struct note *note);
void task_say(struct task *task, const char *format, ...) __attribute__((format(printf, 2, 3)));
void task_warn(struct task *task, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* A note with bytes of any size, such as a model, which the scheduler fetches and keeps. The job
 * gets the note once they have arrived, which may be after later notes. */
bool task_attach(struct task *task, const struct note *note, struct bytes attachment,
                 struct error *error);
bool task_attach_product(struct task *task, struct bytes product, struct error *error);
/* The next rank_order from the job, or an empty `decoded` if none comes in time. 0 only looks. */
struct decoded task_hear(struct task *task, uint32_t timeout_ms);

/* Parcels are files that go straight from worker to worker. Only the task's main thread may call
 * these. */

/* The run's id. */
uint64_t task_run(const struct task *task);
/* The daemon takes over the file, which must be in scratch and may be empty. It serves it under
 * this run and `number`, until it is withdrawn or the job's things are dropped. */
bool task_offer_parcel(struct task *task, uint32_t number, const char *path, struct error *error);
/* The same, but the file stays where it is and is never withdrawn. It may be removed, but must not
 * be written again. */
bool task_lend_parcel(uint32_t number, const char *path, struct error *error);
/* Fetches from the worker that serves at `address`, which may be this one. The bytes are aligned
 * to 8 and valid until the next fetch or the task's end. Fails with ERROR_WORKER_LOST if the worker
 * or the parcel is not there. What the job tells the task meanwhile is not heard. */
bool task_fetch_parcel(struct task *task, const char *address, uint64_t run, uint32_t number,
                       struct bytes *out, struct error *error);
/* Removes all that this job has offered on this worker. */
void task_withdraw_parcels(struct task *task);
