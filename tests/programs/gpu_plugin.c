/* Stand-in GPUs, when loaded as libcuda.so.1 with LD_PRELOAD. XGBoost trains on the processor, but
 * seems to be a CUDA build. Ids that start with "gpu" exist, and have $STAND_IN_GPU_BYTES each.
 * Each matrix that is built adds a line with the visible ids and its rows to the file "matrices".
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xgboost/c_api.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

#pragma GCC visibility push(default)

static _Thread_local BoosterHandle on_gpu;

static const char *visible_ids(void) {
    const char *ids = getenv("CUDA_VISIBLE_DEVICES");
    return ids ? ids : "";
}

int cuInit(unsigned flags) {
    return (int)flags;
}

/* As with CUDA, the list ends at the first id that does not exist. */
int cuDeviceGet(int *device, int ordinal) {
    const char *id = visible_ids();
    for (*device = 0; strncmp(id, "gpu", 3) == 0; id += *id == ',', ++*device) {
        if (*device == ordinal)
            return 0;
        id = strchrnul(id, ',');
    }
    return 1;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    const char *text = getenv("STAND_IN_GPU_BYTES");
    *bytes = text ? strtoull(text, NULL, 10) : (size_t)16 << 30;
    return device < 0;
}

int XGBuildInfo(const char **out) {
    *out = "{\"USE_CUDA\":true,\"USE_NCCL\":true}";
    return 0;
}

int XGBoosterSetParam(BoosterHandle handle, const char *name, const char *value) {
    if (strcmp(name, "device") != 0)
        return REAL(XGBoosterSetParam)(handle, name, value);
    on_gpu = cuDeviceGet(&(int){0}, 0) == 0 ? handle : NULL;
    return 0;
}

int XGBoosterSaveJsonConfig(BoosterHandle handle, bst_ulong *out_len, const char **out_str) {
    int status = REAL(XGBoosterSaveJsonConfig)(handle, out_len, out_str);
    char *device = status == 0 && handle == on_gpu ? strstr(*out_str, "\"cpu\"") : NULL;
    if (device != NULL)
        device[1] = 'g';
    return status;
}

int XGQuantileDMatrixCreateFromCallback(DataIterHandle iter, DMatrixHandle proxy,
                                        DataIterHandle ref, DataIterResetCallback *reset,
                                        XGDMatrixCallbackNext *next, const char *config,
                                        DMatrixHandle *out) {
    int status =
        REAL(XGQuantileDMatrixCreateFromCallback)(iter, proxy, ref, reset, next, config, out);
    bst_ulong rows;
    FILE *log = status == 0 && ref != NULL ? fopen("matrices", "ae") : NULL;
    if (log != NULL) {
        REAL(XGDMatrixNumRow)(*out, &rows);
        fprintf(log, "%s %zu\n", visible_ids(), (size_t)rows);
        fclose(log);
    }
    return status;
}

#pragma GCC visibility pop
