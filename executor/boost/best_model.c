#include "executor/boost/best_model.h"

#include "common/alloc.h"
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
    if (*best != NULL)
        XGBoosterFree(*best);
    *best = copy;
    return best_model_mark(copy, NULL, error);
}

/* As JSON, since an attribute is text. */
bool best_model_mark(BoosterHandle checkpoint, BoosterHandle best, struct error *error) {
    const char *data = NULL;
    bst_ulong size = 0;
    if (best != NULL &&
        !xgb_ok(XGBoosterSaveModelToBuffer(best, "{\"format\":\"json\"}", &size, &data), error))
        return false;
    char *text = best ? xstrndup(data, size) : NULL;
    bool ok = xgb_ok(XGBoosterSetAttr(checkpoint, ATTRIBUTE, text), error);
    free(text);
    return ok;
}

bool best_model_read(BoosterHandle checkpoint, BoosterHandle *best, struct error *error) {
    const char *text;
    int found;
    return xgb_ok(XGBoosterGetAttr(checkpoint, ATTRIBUTE, &text, &found), error) &&
           (!found || model_load(bytes_of_text(text), best, error));
}
