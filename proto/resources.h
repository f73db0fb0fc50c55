/* Named resources, as workers offer them and tasks ask for them: "licence=2,ssd=1". */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "proto/limits.h"

struct resources {
    size_t count;
    struct resource {
        char name[32];
        uint32_t amount;
    } items[RESOURCES_MAX];
};

/* A name without an amount means one. */
bool resources_parse(struct bytes text, struct resources *out, struct error *error);
/* NULL if there is none of that name. */
const struct resource *resources_find(const struct resources *resources, const char *name);
