/* What a model says about its inputs. Names and categories are kept XGBoost's own way, so Python
 * sees them. The rest is JSON in the attribute "copse": see docs/training.md. */
#pragma once

#include "executor/boost/model_size.h"
#include "executor/boost/xgb.h"
#include "executor/table/schema.h"

#define MODEL_FORMAT 1
#define MODEL_BYTES_MAX ((size_t)2 << 30)

/* From JSON or UBJSON. Refuses one that would not fit in memory. The caller frees the booster. */
bool model_load(struct bytes model, BoosterHandle *out, struct error *error);
bool model_load_measured(struct bytes model, BoosterHandle *out, struct model_size *size,
                         struct error *error);
/* Also of a model trained elsewhere, which has no labels, classes or markers, and whose plain
 * features are all KIND_REAL. Free the schema also after a failure. */
bool model_read_schema(BoosterHandle booster, struct schema *out, struct error *error);
/* The categories come from the training matrix. */
bool model_write_schema(BoosterHandle booster, const struct schema *schema, struct error *error);
/* The caller frees it. NULL on failure. */
char *model_objective(BoosterHandle booster, struct error *error);

/* The features that gained most, as [{"feature": name, "gain": share of all gain}, ...]. */
json_t *model_importance(BoosterHandle booster, size_t count_max, struct error *error);
/* XGBoost's type of each feature: "c" or "float". The caller frees the array. */
const char **feature_types(const struct schema *schema);
/* NumPy's name of an integer storage. */
const char *integer_type_name(enum column_storage storage);
