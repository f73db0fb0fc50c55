/* Stand-in GPUs, when loaded as libcuda.so.1 with LD_PRELOAD. XGBoost seems to be a CUDA build, but
 * works on the CPUs. What it is given for a device is checked as its own CUDA code would check it
 * (src/data/device_adapter.cu and columnar.h), and then handed to the same call for the host.
 *
 * Each matrix of a job's rows, and each prediction on a GPU, adds a line to the file "matrices" or
 * "predictions". */
#include "tests/programs/gpu/driver.h"

#include <dlfcn.h>
#include <jansson.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <xgboost/c_api.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
#define NCCL_FAILURE                                                                               \
    "[12:00:00] /src/collective/result.cc:78: \n- [nccl_stub.cc:42]: NCCL failure: unhandled "     \
    "system error. Last error: Error while creating shared memory segment /dev/shm/nccl-x\n"       \
    "Stack trace:\n  [bt] (0) libxgboost.so"

enum { HANDLES_MAX = 256 };

/* The boosters that are on a GPU, and the matrices that were built on one. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct placed {
    const void *handle;
    int gpu;
} placed[HANDLES_MAX];

static _Thread_local const char *last_error;
static _Thread_local bool has_pool;

/* -1 for the host. */
static int gpu_of(const void *handle) {
    int gpu = -1;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < HANDLES_MAX; i++)
        gpu = placed[i].handle == handle ? placed[i].gpu : gpu;
    pthread_mutex_unlock(&lock);
    return gpu;
}

static void place(const void *handle, int gpu) {
    pthread_mutex_lock(&lock);
    struct placed *slot = NULL;
    for (size_t i = 0; i < HANDLES_MAX; i++) {
        placed[i].handle = placed[i].handle == handle ? NULL : placed[i].handle;
        slot = placed[i].handle == NULL ? &placed[i] : slot;
    }
    if (gpu >= 0 && slot != NULL)
        *slot = (struct placed){handle, gpu};
    pthread_mutex_unlock(&lock);
}

/* Only a rehearsal sets an alarm. */
static bool is_rehearsing(void) {
    struct itimerval alarm;
    return getitimer(ITIMER_REAL, &alarm) == 0 && alarm.it_value.tv_sec > 0;
}

static void note(const char *file, const char *what, size_t first, size_t second) {
    FILE *log = is_rehearsing() ? NULL : fopen(file, "ae");
    if (log == NULL)
        return;
    fprintf(log, "%s %s %zu %zu\n", visible_ids(), what, first, second);
    fclose(log);
}

static json_int_t element(const json_t *array, const char *key, size_t index) {
    return json_integer_value(json_array_get(json_object_get(array, key), index));
}

/* Has an array's description lead to the host, and gives that address. */
static void *bring_home(json_t *array, const char *type, size_t dimensions) {
    const char *own_type = json_string_value(json_object_get(array, "typestr"));
    require(own_type != NULL && strncmp(own_type, type, strlen(type)) == 0, "an array's type");
    require(json_array_size(json_object_get(array, "shape")) == dimensions, "an array's shape");
    require(json_integer_value(json_object_get(array, "version")) == 3, "an array's version");
    require(json_object_get(array, "stream") == NULL, "an array has no stream");
    json_int_t item = own_type[2] - '0', address = element(array, "data", 0);
    json_int_t extent = item, packed = item, count = 1;
    for (size_t i = dimensions; i-- > 0; packed *= element(array, "shape", i)) {
        json_int_t stride =
            json_object_get(array, "strides") ? element(array, "strides", i) : packed;
        require(stride % item == 0 && address % item == 0, "an array is aligned");
        extent += (element(array, "shape", i) - 1) * stride;
        count *= element(array, "shape", i);
    }
    void *home = count > 0 ? device_bytes(address, extent) : NULL;
    json_array_set_new(json_object_get(array, "data"), 0, json_integer((json_int_t)home));
    return home;
}

static void bring_names_home(json_t *names) {
    json_t *offsets = json_object_get(names, "offsets"), *text = json_object_get(names, "values");
    if (offsets == NULL) {
        require(bring_home(names, "<", 1) != NULL, "a feature has categories");
        return;
    }
    require(element(offsets, "shape", 0) >= 2, "a feature has categories");
    require(element(text, "shape", 0) == 0, "the text of names on a device has the size 0");
    const int32_t *ends = bring_home(offsets, "<i4", 1);
    json_array_set_new(json_object_get(text, "shape"), 0,
                       json_integer(ends[element(offsets, "shape", 0) - 1]));
    bring_home(text, "<i1", 1);
}

/* Takes the description. */
static int set_data(int (*set)(DMatrixHandle, const char *), DMatrixHandle proxy, json_t *data) {
    char *text = json_dumps(data, 0);
    int status = set(proxy, text);
    free(text);
    json_decref(data);
    place(proxy, 0);
    return status;
}

struct iteration {
    DataIterHandle iterator;
    DMatrixHandle proxy;
    DataIterResetCallback *reset;
    XGDMatrixCallbackNext *next;
    size_t batches, most_batches, on_device, on_host;
};

static void watched_reset(DataIterHandle handle) {
    struct iteration *iteration = handle;
    batch_is_given_back();
    iteration->batches = 0;
    iteration->reset(iteration->iterator);
}

static int watched_next(DataIterHandle handle) {
    struct iteration *iteration = handle;
    batch_is_given_back();
    place(iteration->proxy, -1);
    if (!iteration->next(iteration->iterator))
        return 0;
    bool is_on_device = gpu_of(iteration->proxy) >= 0;
    ++*(is_on_device ? &iteration->on_device : &iteration->on_host);
    require(!iteration->on_device || !iteration->on_host, "all batches come the same way");
    if (++iteration->batches > iteration->most_batches)
        iteration->most_batches = iteration->batches;
    if (is_on_device)
        batch_is_held();
    return 1;
}

static int build(__typeof__(&XGQuantileDMatrixCreateFromCallback) create,
                 struct iteration iteration, DataIterHandle reference, const char *config,
                 const char *where, DMatrixHandle *out) {
    int status =
        create(&iteration, iteration.proxy, reference, watched_reset, watched_next, config, out);
    batch_is_given_back();
    if (status != 0)
        return status;
    bst_ulong rows;
    REAL(XGDMatrixNumRow)(*out, &rows);
    place(*out, iteration.on_device ? 0 : -1);
    if (reference != NULL || iteration.on_device)
        note("matrices", iteration.on_device ? where : "host", rows, iteration.most_batches);
    return 0;
}

static void require_same_place(BoosterHandle booster, DMatrixHandle matrix) {
    require(gpu_of(matrix) < 0 || gpu_of(booster) >= 0,
            "no booster on the CPUs has a device's matrix copied to the host");
}

#pragma GCC visibility push(default)

int XGBuildInfo(const char **out) {
    *out = "{\"USE_CUDA\":true,\"USE_NCCL\":true}";
    return 0;
}

/* $STAND_IN_RELEASE makes it seem to be of another major release. */
void XGBoostVersion(int *major, int *minor, int *patch) {
    REAL(XGBoostVersion)(major, minor, patch);
    const char *release = getenv("STAND_IN_RELEASE");
    if (release != NULL)
        *major = (int)strtol(release, NULL, 10);
}

const char *XGBGetLastError(void) {
    return last_error ? last_error : REAL(XGBGetLastError)();
}

int XGBSetGlobalConfig(const char *config) {
    has_pool = strcmp(config, "{\"use_cuda_async_pool\":true}") == 0;
    return has_pool ? 0 : REAL(XGBSetGlobalConfig)(config);
}

int XGBoosterSetParam(BoosterHandle handle, const char *name, const char *value) {
    if (strcmp(name, "device") != 0)
        return REAL(XGBoosterSetParam)(handle, name, value);
    int gpu = strchr(value, ':') ? (int)strtol(strchr(value, ':') + 1, NULL, 10) : 0;
    place(handle, strcmp(value, "cpu") != 0 && gpu < visible_count() ? gpu : -1);
    return 0;
}

int XGBoosterSlice(BoosterHandle handle, int begin_layer, int end_layer, int step,
                   BoosterHandle *out) {
    int status = REAL(XGBoosterSlice)(handle, begin_layer, end_layer, step, out);
    if (status == 0)
        place(*out, gpu_of(handle));
    return status;
}

int XGBoosterFree(BoosterHandle handle) {
    place(handle, -1);
    return REAL(XGBoosterFree)(handle);
}

int XGDMatrixFree(DMatrixHandle handle) {
    place(handle, -1);
    return REAL(XGDMatrixFree)(handle);
}

int XGBoosterSaveJsonConfig(BoosterHandle handle, bst_ulong *out_len, const char **out_str) {
    int status = REAL(XGBoosterSaveJsonConfig)(handle, out_len, out_str);
    char *device = status == 0 && gpu_of(handle) >= 0 ? strstr(*out_str, "\"cpu\"") : NULL;
    if (device != NULL)
        device[1] = 'g';
    return status;
}

int XGProxyDMatrixSetDataCudaArrayInterface(DMatrixHandle handle, const char *data) {
    json_t *array = json_loads(data, 0, NULL);
    bring_home(array, "<f4", 2);
    return set_data(REAL(XGProxyDMatrixSetDataDense), handle, array);
}

int XGProxyDMatrixSetDataCudaColumnar(DMatrixHandle handle, const char *data) {
    json_t *columns = json_loads(data, 0, NULL), *column;
    size_t index;
    json_int_t rows = -1;
    json_array_foreach (columns, index, column) {
        json_t *values = json_is_array(column) ? json_array_get(column, 1) : column;
        require(rows < 0 || rows == element(values, "shape", 0), "all columns have the same rows");
        rows = element(values, "shape", 0);
        if (json_is_array(column))
            bring_names_home(json_array_get(column, 0));
        bring_home(values, "<f4", 1);
    }
    return set_data(REAL(XGProxyDMatrixSetDataColumnar), handle, columns);
}

int XGQuantileDMatrixCreateFromCallback(DataIterHandle iter, DMatrixHandle proxy,
                                        DataIterHandle ref, DataIterResetCallback *reset,
                                        XGDMatrixCallbackNext *next, const char *config,
                                        DMatrixHandle *out) {
    return build(REAL(XGQuantileDMatrixCreateFromCallback),
                 (struct iteration){iter, proxy, reset, next}, ref, config, "device", out);
}

int XGExtMemQuantileDMatrixCreateFromCallback(DataIterHandle iter, DMatrixHandle proxy,
                                              DataIterHandle ref, DataIterResetCallback *reset,
                                              XGDMatrixCallbackNext *next, const char *config,
                                              DMatrixHandle *out) {
    /* That is all that the NaN at its start keeps from being JSON. */
    char *rest = strdup(strchr(config, ','));
    *rest = '{';
    json_t *options = json_loads(rest, 0, NULL),
           *share = json_object_get(options, "cache_host_ratio");
    require(json_is_true(json_object_get(options, "on_host")) && has_pool,
            "a GPU's external memory is on the host, and has a pool");
    require(json_is_real(share) && json_real_value(share) > 0 && json_real_value(share) <= 1 &&
                json_is_integer(json_object_get(options, "min_cache_page_bytes")),
            "the types of the options of external memory");
    json_decref(options);
    free(rest);
    return build(REAL(XGQuantileDMatrixCreateFromCallback),
                 (struct iteration){iter, proxy, reset, next}, ref, config, "external", out);
}

int XGBoosterUpdateOneIter(BoosterHandle handle, int iter, DMatrixHandle dtrain) {
    require_same_place(handle, dtrain);
    require(!REAL(XGCommunicatorIsDistributed)() || getenv("NCCL_DEBUG") != NULL,
            "NCCL_DEBUG is set");
    if (has_fault("nccl") || (has_fault("nccl-later") && !is_rehearsing())) {
        last_error = NCCL_FAILURE;
        return -1;
    }
    return REAL(XGBoosterUpdateOneIter)(handle, iter, dtrain);
}

int XGBoosterPredictFromDMatrix(BoosterHandle handle, DMatrixHandle dmat, const char *config,
                                const bst_ulong **out_shape, bst_ulong *out_dim,
                                const float **out_result) {
    require_same_place(handle, dmat);
    int status =
        REAL(XGBoosterPredictFromDMatrix)(handle, dmat, config, out_shape, out_dim, out_result);
    if (status == 0 && gpu_of(handle) >= 0 && gpu_of(dmat) < 0)
        note("predictions", "host", **out_shape, gpu_of(handle));
    return status;
}

int XGBoosterPredictFromColumnar(BoosterHandle handle, const char *values, const char *config,
                                 DMatrixHandle m, const bst_ulong **out_shape, bst_ulong *out_dim,
                                 const float **out_result) {
    require(gpu_of(handle) < 0, "the host's columns are predicted in place only by the CPUs");
    return REAL(XGBoosterPredictFromColumnar)(handle, values, config, m, out_shape, out_dim,
                                              out_result);
}

int XGBoosterPredictFromCudaArray(BoosterHandle handle, const char *values, const char *config,
                                  DMatrixHandle proxy, const bst_ulong **out_shape,
                                  bst_ulong *out_dim, const float **out_result) {
    require(gpu_of(handle) >= 0, "a device's array is predicted on the device");
    json_t *array = json_loads(values, 0, NULL);
    bring_home(array, "<f4", 2);
    char *text = json_dumps(array, 0);
    int status = REAL(XGBoosterPredictFromDense)(handle, text, config, proxy, out_shape, out_dim,
                                                 out_result);
    free(text);
    json_decref(array);
    if (status != 0)
        return status;
    const bst_ulong *shape = *out_shape;
    note("predictions", "device", shape[0], gpu_of(handle));
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    *out_result = (const float *)device_result(*out_result, shape[0] * shape[1] * sizeof(float));
    return 0;
}

#pragma GCC visibility pop
