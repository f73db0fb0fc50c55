/* XGBoost's C API, with Copse's errors. */
#pragma once

#include "common/json.h"
#include "common/text.h"

#include <xgboost/c_api.h>

/* Sets XGBoost's last error, without its time, source line and stack trace. */
void xgb_set_error(struct error *error);

/* For `xgb_ok(XGBoosterCreate(...), error)`. */
static inline bool xgb_ok(int status, struct error *error) {
    if (status != 0)
        xgb_set_error(error);
    return status == 0;
}

/* Whether this thread failed to join the other ranks, or a link to one of them was broken when
 * XGBoost last failed. Any other error would only come again. */
bool xgb_lost_a_peer(void);
void xgb_set_lost_a_peer(bool has_lost);

struct short_text xgb_release(void);
/* Whether it is that release or a later one. */
bool xgb_is_at_least(int major, int minor);

/* From now on, this thread's warnings are kept instead of printed. */
void xgb_keep_warnings(void);
/* An array of the different warnings since the last call. */
json_t *xgb_take_warnings(void);

/* The JSON by which XGBoost borrows an array. `type` is NumPy's, such as "<f4". With no `columns`
 * it has one dimension; otherwise it is laid out by rows. */
struct xgb_array {
    char text[160];
};
struct xgb_array xgb_array(const void *data, const char *type, size_t rows, size_t columns);

/* Sets labels, weights or the like. An array of no rows removes them. */
bool xgb_set_info(DMatrixHandle matrix, const char *field, const void *data, const char *type,
                  size_t rows, size_t columns, struct error *error);
/* A matrix in which every feature is missing. */
bool xgb_empty_rows(size_t rows, size_t width, DMatrixHandle *out, struct error *error);

/* The bounds of a quantile matrix's bins: those of feature i are from `starts[i]` up to
 * `starts[i + 1]`. They are valid until the matrix is used again. */
bool xgb_bin_bounds(DMatrixHandle matrix, const uint64_t **starts, const float **bounds,
                    struct error *error);
/* The data of an array that XGBoost has described in JSON. */
const void *xgb_array_data(const json_t *array);

/* As JSON or UBJSON. The bytes are valid until the booster is used again. */
bool xgb_save(BoosterHandle booster, bool as_json, struct bytes *out, struct error *error);
/* Puts `model` into an attribute of `carrier`, or removes that if `model` is NULL. */
bool xgb_carry(BoosterHandle carrier, const char *attribute, BoosterHandle model,
               struct error *error);
/* Frees the booster, if there is one, and puts `next` in its place. */
void xgb_replace(BoosterHandle *booster, BoosterHandle next);

/* Applies the parameters set so far, and gives the whole configuration. */
json_t *xgb_config(BoosterHandle booster, struct error *error);
/* Margins by row, valid until this thread's next prediction. */
bool xgb_margins(BoosterHandle booster, DMatrixHandle matrix, const float **out, size_t *count,
                 struct error *error);
/* The same for what the objective makes of them. */
bool xgb_predictions(BoosterHandle booster, DMatrixHandle matrix, const float **out, size_t *count,
                     struct error *error);
/* The margins that a round starts from, without the trees that dropout leaves out of it. */
bool xgb_training_margins(BoosterHandle booster, DMatrixHandle matrix, const float **out,
                          size_t *outputs, struct error *error);
