/* The jobs of one world, in the order in which they are submitted, and what each must come to. */
#pragma once

#include "tests/simulator/daemon.h"
#include "tests/simulator/steps.h"

enum { TRIALS_MAX = 100 };

struct scripted_job {
    const char *kind;
    json_t *spec;
    bool is_eager;     /* it is submitted without waiting for those before to end */
    uint64_t pause_us; /* otherwise, it is submitted no sooner than this after the last event */
    uint64_t due_us;   /* it is submitted no sooner than this */
    bool uploads_model;

    uint64_t id; /* 0 until it is submitted */
    uint64_t losses_before, attempts_lost;
    int64_t rounds_announced[TRIALS_MAX + 1]; /* by trial; the first is for a job without */
    uint64_t paused_us;                       /* since when, or 0 */
    /* When it was last seen not to be queued, and to be so with good reason. */
    uint64_t unqueued_us, outranked_us;
    bool was_cancelled, has_ended, is_done, is_checked;
};

struct script {
    struct daemon daemon;
    struct step_world steps;
    ARRAY(struct scripted_job) jobs;
    uint64_t last_event_us;
};

/* Call it before any worker joins. */
void script_open(struct world *world, struct script *script, struct source source);
/* Takes the reference to `spec`. The result is valid until the next call. */
struct scripted_job *script_add(struct script *script, const char *kind, json_t *spec);
/* Checks the jobs that have ended, and submits those that are due. Returns whether it did that. */
bool script_advance(struct world *world);
void script_cancel(struct world *world, struct scripted_job *job);
bool script_has_ended(const struct script *script);
/* Checks that the jobs have left nothing on the workers or in the graph, and frees the script. */
void script_close(struct world *world);
