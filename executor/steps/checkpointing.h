/* How the first rank hands checkpoints to the scheduler, and to the folder of --checkpoint. One
 * that cannot be saved costs only the rounds that it would have kept, so it draws a warning. */
#pragma once

#include "executor/boost/trainer.h"
#include "executor/task.h"

struct checkpointing {
    uint64_t due_ms;
    uint64_t folder_due_ms; /* later than that after a write has failed */
    bool is_folder_failing, is_scheduler_failing;
};

struct checkpointing checkpointing_start(void);
/* Saves one if it is time to. */
void checkpointing_go_on(struct checkpointing *state, struct task *task, struct trainer *trainer);
/* Saves the one that the next attempt starts from. Fails unless the scheduler gets it. */
bool checkpointing_hand_over(struct checkpointing *state, struct task *task,
                             struct trainer *trainer, struct error *error);
/* Writes a last one to the folder, if there is one, so that the same command has nothing left to
 * train. */
void checkpointing_finish(struct checkpointing *state, struct task *task, struct trainer *trainer);
