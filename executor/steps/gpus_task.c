#include "executor/boost/gpu.h"
#include "executor/boost/xgb.h"
#include "executor/steps/builtins.h"

bool gpus_task(struct task *task, struct error *error) {
    const json_t *arguments = task_arguments(task);
    uint64_t bytes = 0;
    xgb_keep_warnings();
    bool ok = gpu_check_xgboost(json_get_int(arguments, "ranks", 1) > 1, error) &&
              gpu_least_memory((int)json_get_int(arguments, "gpus", 1), &bytes, error);
    json_decref(xgb_take_warnings());
    task_report(task, json_pack("{sI}", "gpu_bytes", (json_int_t)bytes));
    return ok || fail_in(error, "-p device=cuda: worker %s", task_worker_name(task));
}
