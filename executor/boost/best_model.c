#include "executor/boost/best_model.h"

#include "executor/boost/model.h"

#define ATTRIBUTE "copse_best"

/* booster=dart drops nothing without one of these, and XGBoost 3.4 needs no more than one. */
bool params_drop_trees(const json_t *params) {
    return json_object_get(params, "rate_drop") != NULL ||
           json_object_get(params, "one_drop") != NULL;
}

bool best_model_take(BoosterHandle booster, int rounds, BoosterHandle *best, struct error *error) {
    BoosterHandle copy;
    if (!xgb_ok(XGBoosterSlice(booster, 0, rounds, 1, &copy), error))
        return false;
    xgb_replace(best, copy);
    return best_model_mark(copy, NULL, error);
}

bool best_model_mark(BoosterHandle checkpoint, BoosterHandle best, struct error *error) {
    return xgb_carry(checkpoint, ATTRIBUTE, best, error);
}

bool best_model_read(BoosterHandle checkpoint, BoosterHandle *best, struct error *error) {
    const char *text;
    int found;
    return xgb_ok(XGBoosterGetAttr(checkpoint, ATTRIBUTE, &text, &found), error) &&
           (!found || model_load(bytes_of_text(text), best, error));
}
