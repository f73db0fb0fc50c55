#include "executor/steps/checkpointing.h"

#include "common/clock.h"
#include "executor/boost/saving.h"
#include "executor/store/store.h"

#include <sys/param.h>

/* After a checkpoint, training goes on for this many times its cost: the time that rank 0 took, and
 * an allowance for sending it. */
#define SPACING 100
#define TRANSFER_NS_PER_BYTE 5
#define INTERVAL_MIN_MS 1000

static uint64_t next_due_ms(uint64_t cost_ns) {
    return clock_ms() + MAX(INTERVAL_MIN_MS, cost_ns * SPACING / 1000000);
}

struct checkpointing checkpointing_start(void) {
    return (struct checkpointing){.due_ms = next_due_ms(0)};
}

/* Failures in a row are told once. */
static void note_outcome(struct task *task, bool ok, bool *is_failing, const char *what,
                         const struct error *error) {
    if (!ok && !*is_failing)
        task_warn(task, "%s: %s", what, error->message);
    *is_failing = !ok;
}

/* Returns the time lost to a failure. It delays only the next write to the folder, since a store
 * may take minutes to give up, and the scheduler's checkpoints matter all the more then. */
static uint64_t write_to_folder(struct checkpointing *state, struct task *task,
                                struct bytes bytes) {
    char *path = checkpoint_path(task_spec(task));
    uint64_t started_ns = clock_ns();
    struct error error;
    bool ok = path == NULL || store_put(path, bytes, &error);
    note_outcome(task, ok, &state->is_folder_failing,
                 "--checkpoint: a checkpoint was not written, and the job goes on", &error);
    free(path);
    uint64_t lost_ns = ok ? 0 : clock_ns() - started_ns;
    state->folder_due_ms = ok ? 0 : next_due_ms(lost_ns);
    return lost_ns;
}

static bool save(struct checkpointing *state, struct task *task, struct trainer *trainer, bool last,
                 struct error *error) {
    uint64_t started_ns = clock_ns();
    struct bytes bytes = {0};
    bool ok = trainer_save_checkpoint(trainer, &bytes, error);
    if (ok && clock_ms() >= state->folder_due_ms)
        started_ns += write_to_folder(state, task, bytes);
    struct note note = {NOTE_CHECKPOINT, .checkpoint = {trainer->progress.round, last}};
    ok = ok && task_attach(task, &note, bytes, error);
    state->due_ms = next_due_ms(clock_ns() - started_ns + bytes.size * TRANSFER_NS_PER_BYTE);
    return ok;
}

void checkpointing_go_on(struct checkpointing *state, struct task *task, struct trainer *trainer) {
    struct error error;
    if (clock_ms() >= state->due_ms)
        note_outcome(task, save(state, task, trainer, false, &error), &state->is_scheduler_failing,
                     "a checkpoint was not sent to the scheduler, and the job goes on", &error);
}

bool checkpointing_hand_over(struct checkpointing *state, struct task *task,
                             struct trainer *trainer, struct error *error) {
    return save(state, task, trainer, true, error) || fail_in(error, "save a checkpoint");
}

void checkpointing_finish(struct checkpointing *state, struct task *task, struct trainer *trainer) {
    struct error error;
    struct bytes bytes;
    if (json_get_text(task_spec(task), "checkpoint") == NULL)
        return;
    if (trainer_save_checkpoint(trainer, &bytes, &error))
        write_to_folder(state, task, bytes);
    else
        note_outcome(task, false, &state->is_folder_failing, "save a checkpoint", &error);
}
