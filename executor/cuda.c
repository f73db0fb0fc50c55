#include "executor/cuda.h"

#include "common/array.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/param.h>

/* Each call returns 0 on success. The driver takes a device's address as a 64-bit integer. */
static struct {
    int (*init)(unsigned flags);
    int (*get_error_text)(int status, const char **text);
    int (*count_devices)(int *count);
    int (*get_device)(int *device, int ordinal);
    int (*get_memory)(size_t *bytes, int device);
    int (*retain_context)(void **context, int device);
    int (*set_context)(void *context);
    int (*synchronize)(void);
    int (*allocate)(uint64_t *address, size_t size);
    int (*release)(uint64_t address);
    int (*copy_in)(uint64_t address, const void *data, size_t size);
    int (*copy_out)(void *data, uint64_t address, size_t size);
} driver;

static pthread_once_t loading = PTHREAD_ONCE_INIT;
static struct error load_failure;

static bool cuda_ok(int status, const char *action, struct error *error) {
    const char *text = NULL;
    if (status == 0)
        return true;
    driver.get_error_text(status, &text);
    return fail(error, "NVIDIA's driver cannot %s: %s (%d)", action, text ? text : "unknown error",
                status);
}

static void load_driver(void) {
    const struct {
        const char *name;
        void *slot;
    } functions[] = {{"cuInit", &driver.init},
                     {"cuGetErrorString", &driver.get_error_text},
                     {"cuDeviceGetCount", &driver.count_devices},
                     {"cuDeviceGet", &driver.get_device},
                     {"cuDeviceTotalMem_v2", &driver.get_memory},
                     {"cuDevicePrimaryCtxRetain", &driver.retain_context},
                     {"cuCtxSetCurrent", &driver.set_context},
                     {"cuCtxSynchronize", &driver.synchronize},
                     {"cuMemAlloc_v2", &driver.allocate},
                     {"cuMemFree_v2", &driver.release},
                     {"cuMemcpyHtoD_v2", &driver.copy_in},
                     {"cuMemcpyDtoH_v2", &driver.copy_out}};
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        void *function = library ? dlsym(library, functions[i].name) : NULL;
        if (function == NULL) {
            error_set(&load_failure, ERROR_FAILED,
                      "NVIDIA's driver does not load (%s). Install it or, in a container, ask for "
                      "GPUs and put the driver's folder in LD_LIBRARY_PATH",
                      dlerror());
            return;
        }
        memcpy(functions[i].slot, &function, sizeof(function));
    }
    if (!cuda_ok(driver.init(0), "start", &load_failure))
        error_prefix(&load_failure, "with the GPU id %s (see --gpus)",
                     getenv("CUDA_VISIBLE_DEVICES"));
}

static bool have_driver(struct error *error) {
    pthread_once(&loading, load_driver);
    if (load_failure.code != ERROR_NONE)
        *error = load_failure;
    return load_failure.code == ERROR_NONE;
}

bool cuda_count_gpus(int *count, struct error *error) {
    return have_driver(error) && cuda_ok(driver.count_devices(count), "count the GPUs", error);
}

bool cuda_least_memory(int count, uint64_t *bytes, struct error *error) {
    if (!have_driver(error))
        return false;
    *bytes = UINT64_MAX;
    for (int i = 0, device; i < count; i++) {
        size_t total;
        if (driver.get_device(&device, i) != 0 || driver.get_memory(&total, device) != 0)
            return fail(error, "the driver has only %d of the GPUs %s (see --gpus)", i,
                        getenv("CUDA_VISIBLE_DEVICES"));
        *bytes = MIN(*bytes, total);
    }
    return true;
}

/* XGBoost's runtime uses the primary context, which is kept until the process ends. */
bool cuda_use_gpu(int ordinal, struct error *error) {
    int device;
    void *context;
    return have_driver(error) &&
           cuda_ok(driver.get_device(&device, ordinal), "find the GPU", error) &&
           cuda_ok(driver.retain_context(&context, device), "open the GPU", error) &&
           cuda_ok(driver.set_context(context), "use the GPU", error);
}

bool device_memory_reserve(struct device_memory *memory, size_t size, struct error *error) {
    uint64_t address;
    if (memory->address != NULL && memory->size >= size)
        return true;
    device_memory_free(memory);
    /* The driver refuses a size of 0. */
    if (!cuda_ok(driver.allocate(&address, MAX(size, 1)), "allocate room for rows", error))
        return false;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    *memory = (struct device_memory){(uint8_t *)address, size};
    return true;
}

void device_memory_free(struct device_memory *memory) {
    if (memory->address != NULL) {
        driver.synchronize();
        driver.release((uintptr_t)memory->address);
    }
    *memory = (struct device_memory){0};
}

bool cuda_wait(struct error *error) {
    return cuda_ok(driver.synchronize(), "finish its work", error);
}

bool cuda_copy_in(void *device_address, struct bytes bytes, struct error *error) {
    return bytes.size == 0 ||
           cuda_ok(driver.copy_in((uintptr_t)device_address, bytes.data, bytes.size),
                   "copy rows to the GPU", error);
}

bool cuda_copy_out(void *out, const void *device_address, size_t size, struct error *error) {
    return cuda_wait(error) && cuda_ok(driver.copy_out(out, (uintptr_t)device_address, size),
                                       "copy scores from the GPU", error);
}

bool device_memory_fill(struct device_memory *memory, struct bytes bytes, struct error *error) {
    return cuda_wait(error) && device_memory_reserve(memory, bytes.size, error) &&
           cuda_copy_in(memory->address, bytes, error) && cuda_wait(error);
}
