#include "executor/boost/gpu.h"

#include "executor/boost/xgb.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static bool check_build(bool needs_nccl, struct error *error) {
    const char *text;
    json_t *build =
        xgb_ok(XGBuildInfo(&text), error) ? json_from_bytes(bytes_of_text(text), error) : NULL;
    bool ok = build != NULL &&
              (json_get_bool(build, "USE_CUDA") ||
               fail(error, "its XGBoost is built for processors only; see `make GPU=1`")) &&
              (json_get_bool(build, "USE_NCCL") || !needs_nccl ||
               fail(error, "its XGBoost is built without NCCL, so it can use only one GPU"));
    json_decref(build);
    return ok;
}

bool gpu_check_xgboost(bool needs_nccl, struct error *error) {
    BoosterHandle booster;
    if (!check_build(needs_nccl, error) || !xgb_ok(XGBoosterCreate(NULL, 0, &booster), error))
        return false;
    XGBoosterSetParam(booster, "num_feature", "1");
    XGBoosterSetParam(booster, "device", "cuda");
    json_t *config = xgb_config(booster, error);
    const char *used = json_get_text(
        json_object_get(json_object_get(config, "learner"), "generic_param"), "device");
    bool ok =
        config != NULL &&
        ((used != NULL && strcmp(used, "cpu") != 0) ||
         fail(error, "XGBoost finds no GPU with the id %s, or the driver is absent or too old",
              getenv("CUDA_VISIBLE_DEVICES")));
    json_decref(config);
    XGBoosterFree(booster);
    return ok;
}

/* The driver belongs to the machine, so it is not linked. Its calls return 0 on success. */
bool gpu_least_memory(int count, uint64_t *bytes, struct error *error) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (driver == NULL)
        return fail(error, "NVIDIA's driver does not load: %s", dlerror());
    int (*init)(unsigned) = dlsym(driver, "cuInit");
    int (*get_device)(int *, int) = dlsym(driver, "cuDeviceGet");
    int (*get_memory)(size_t *, int) = dlsym(driver, "cuDeviceTotalMem_v2");
    *bytes = UINT64_MAX;
    for (int i = 0, device; i < count; i++) {
        size_t total;
        if (init(0) != 0 || get_device(&device, i) != 0 || get_memory(&total, device) != 0)
            return fail(error, "the driver has only %d of the GPUs %s (see --gpus)", i,
                        getenv("CUDA_VISIBLE_DEVICES"));
        *bytes = total < *bytes ? total : *bytes;
    }
    return true;
}
