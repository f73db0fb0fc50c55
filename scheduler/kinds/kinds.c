#include "scheduler/kinds/kinds.h"

static const struct job_kind *const kinds[] = {
#define JOB_KIND(name, summary, groups, check) &name##_job,
#include "proto/job_kinds.def"
#undef JOB_KIND
};

const struct job_kind *job_kind_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(kinds[i]->name, name) == 0)
            return kinds[i];
    return NULL;
}
