#include "executor/boost/gpu.h"

#include "executor/boost/xgb.h"
#include "executor/cuda.h"

#include <stdlib.h>
#include <string.h>

static bool check_build(bool needs_nccl, struct error *error) {
    const char *text;
    json_t *build =
        xgb_ok(XGBuildInfo(&text), error) ? json_from_bytes(bytes_of_text(text), error) : NULL;
    bool ok = build != NULL &&
              (json_get_bool(build, "USE_CUDA") ||
               fail(error, "its XGBoost is built for CPUs only; see `make GPU=1`")) &&
              (json_get_bool(build, "USE_NCCL") || !needs_nccl ||
               fail(error, "its XGBoost is built without NCCL, so it can use only one GPU"));
    json_decref(build);
    return ok;
}

bool gpu_check_xgboost(bool needs_nccl, struct error *error) {
    BoosterHandle booster;
    if (!check_build(needs_nccl, error) || !cuda_count_gpus(&(int){0}, error) ||
        !xgb_ok(XGBoosterCreate(NULL, 0, &booster), error))
        return false;
    XGBoosterSetParam(booster, "num_feature", "1");
    XGBoosterSetParam(booster, "device", "cuda");
    json_t *config = xgb_config(booster, error);
    const char *used = json_get_text(
        json_object_get(json_object_get(config, "learner"), "generic_param"), "device");
    bool ok = config != NULL &&
              ((used != NULL && strcmp(used, "cpu") != 0) ||
               fail(error, "XGBoost finds no GPU with the id %s, or the driver is too old for it",
                    getenv("CUDA_VISIBLE_DEVICES")));
    json_decref(config);
    XGBoosterFree(booster);
    return ok;
}
