/* What each objective asks of labels, and choosing one from them. */
#pragma once

#include "executor/table/settle.h"

enum objective_labels { LABELS_NUMBERS, LABELS_BINARY, LABELS_CLASSES, LABELS_RANKS };
enum intercept { INTERCEPT_XGBOOST, INTERCEPT_MEAN, INTERCEPT_QUANTILES };

struct objective {
    const char *name;
    enum objective_labels labels;
    enum intercept intercept;
    float min, max;
    const char *range; /* the same in words; NULL if any label will do */
};

/* One that Copse does not know takes any numbers. */
const struct objective *objective_find(const char *name);
/* What an unknown name may have meant, or NULL. */
const char *objective_nearest(const char *name);

/* The objective that `params` or the spec's columns imply, or NULL if it depends on the labels. */
const char *objective_implied(const json_t *spec, const json_t *params);
/* Refuses, as ERROR_USAGE, options that do not go with the objective. */
bool objective_check_options(const char *name, const json_t *spec, struct error *error);

/* Sets "objective" and what goes with it in `params`, and the labels and classes of `schema`.
 * With `continued`, both come from an earlier model, and the labels have to fit them. */
bool objective_settle(const struct settling *settling, const json_t *spec, bool continued,
                      json_t *params, struct schema *schema, struct error *error);
