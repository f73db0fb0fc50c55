#include "executor/steps/earlier_model.h"

#include "executor/boost/model.h"
#include "executor/boost/params.h"

bool earlier_model_read(struct bytes bytes, struct earlier_model *out, struct error *error) {
    BoosterHandle booster;
    *out = (struct earlier_model){0};
    if (bytes.size == 0)
        return true;
    if (!model_load(bytes, &booster, error))
        return false;
    json_t *config = xgb_config(booster, error);
    out->class_count = params_integer(
        json_object_get(json_object_get(config, "learner"), "learner_model_param"), "num_class", 0);
    bool ok = config != NULL && model_read_schema(booster, &out->schema, error) &&
              kept_params_read(booster, &out->kept, error) &&
              (out->objective = model_objective(booster, error)) != NULL;
    json_decref(config);
    XGBoosterFree(booster);
    return ok;
}

void earlier_model_free(struct earlier_model *model) {
    schema_free(&model->schema);
    free(model->objective);
    json_decref(model->kept.params);
}
