/* How much memory each worker will need, and whether that calls for external memory. */
#pragma once

#include "scheduler/data/dataset.h"

struct memory_plan {
    const struct schema_report *schema;
    uint64_t bins; /* 0 if XGBoost is yet to choose them */
    /* By worker. The plans must have their rows, and get the rest. */
    const struct job_worker **workers;
    struct worker_plan *plans;
    size_t count;
    bool wants_gpus;
    bool has_feed_fault; /* so the matrices for GPUs are built on the host */
    bool was_killed;     /* a rank, so the estimate may be too low */

    /* What has been decided: */
    const char *why_external; /* NULL unless it is external memory */
    int cached_histograms;    /* a limit for XGBoost, or 0 */
};

/* Fails, saying how much is needed and how much there is, if the rows fit in no way. */
bool memory_plan_make(struct memory_plan *memory, struct error *error);

/* The part of a limit that plans may fill. */
double memory_usable(uint64_t memory_bytes);
/* The limit that a plan calls for. */
struct short_text memory_format_needed(double planned_bytes);
/* What a rank needs whatever its rows. */
double memory_besides_rows(const struct memory_needs *needs, double bins, double histograms,
                           uint32_t threads);
