#pragma once

#include "scheduler/jobs/job.h"

#define JOB_KIND(name, summary, groups, check) extern const struct job_kind name##_job;
#include "proto/job_kinds.def"
#undef JOB_KIND

/* NULL if there is none of that name. */
const struct job_kind *job_kind_find(const char *name);
