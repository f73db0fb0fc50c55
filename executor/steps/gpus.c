#include "executor/boost/gpu.h"
#include "executor/boost/xgb.h"
#include "executor/cuda.h"
#include "executor/steps/functions.h"

bool gpus_step(struct task *task, const struct gpus_arguments *arguments, struct error *error) {
    uint64_t bytes = 0;
    xgb_keep_warnings();
    bool ok = gpu_check_xgboost(arguments->ranks > 1, error) &&
              cuda_least_memory((int)arguments->gpus, &bytes, error);
    json_decref(xgb_take_warnings());
    task_report(task, STEP_REPORT(GPUS, bytes));
    return ok || fail_in(error, "-p device=cuda: worker %s", task_worker_name(task));
}
