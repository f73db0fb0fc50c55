/* The model that --init names. */
#pragma once

#include "executor/boost/kept_params.h"
#include "executor/table/schema.h"

struct earlier_model {
    struct schema schema; /* zeroed if there is no model */
    char *objective;
    int64_t class_count; /* of a multi-class model, or 0 */
    struct kept_params kept;
};

/* `bytes` may be empty. Free the model also after a failure. */
bool earlier_model_read(struct bytes bytes, struct earlier_model *out, struct error *error);
void earlier_model_free(struct earlier_model *model);
