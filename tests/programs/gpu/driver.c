/* A strict stand-in for NVIDIA's driver. Its addresses lead nowhere, so whoever follows one
 * crashes. Ids that start with "gpu" exist, and have $STAND_IN_GPU_BYTES each. */
#include "tests/programs/gpu/driver.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALLOCATIONS_MAX = 256, OUT_OF_MEMORY = 2, NO_DEVICE = 100, SPACING_BITS = 36 };
#define FIRST_ADDRESS (UINT64_C(1) << 56)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation {
    uint64_t address; /* which is never used again */
    uint8_t *bytes;
    size_t size;
} allocations[ALLOCATIONS_MAX];
static uint64_t allocated;

static _Thread_local bool has_context, is_copying, is_computing, is_held;

void violate(const char *rule) {
    FILE *log = fopen("violations", "ae");
    if (log != NULL) {
        fprintf(log, "%s\n", rule);
        fclose(log);
    }
    abort();
}

const char *visible_ids(void) {
    const char *ids = getenv("CUDA_VISIBLE_DEVICES");
    return ids ? ids : "";
}

/* As with CUDA, the list ends at the first id that does not exist. */
int visible_count(void) {
    int count = 0;
    for (const char *id = visible_ids(); strncmp(id, "gpu", 3) == 0; id += *id == ',', count++)
        id = strchrnul(id, ',');
    return count;
}

bool has_fault(const char *fault) {
    const char *wanted = getenv("STAND_IN_FAULT");
    return wanted != NULL && strcmp(wanted, fault) == 0 && strcmp(visible_ids(), "gpu1") == 0;
}

static uint64_t allocate(size_t size) {
    pthread_mutex_lock(&lock);
    struct allocation *slot = allocations;
    while (slot < allocations + ALLOCATIONS_MAX - 1 && slot->bytes != NULL)
        slot++;
    require(slot->bytes == NULL, "memory on the device is freed");
    uint64_t address = FIRST_ADDRESS + (++allocated << SPACING_BITS);
    *slot = (struct allocation){address, malloc(size), size};
    /* What is not copied shows as a huge number. */
    memset(slot->bytes, 0x7e, size);
    pthread_mutex_unlock(&lock);
    return address;
}

static struct allocation *find(uint64_t address, size_t size) {
    struct allocation *found = NULL;
    pthread_mutex_lock(&lock);
    for (struct allocation *each = allocations; each < allocations + ALLOCATIONS_MAX; each++)
        if (each->bytes && address >= each->address && address + size <= each->address + each->size)
            found = each;
    pthread_mutex_unlock(&lock);
    require(found != NULL, "an array lies within memory that is allocated on the device");
    return found;
}

static void *follow(uint64_t address, size_t size) {
    const struct allocation *allocation = find(address, size);
    return allocation->bytes + (address - allocation->address);
}

static void release(uint64_t address) {
    struct allocation *allocation = find(address, 0);
    require(allocation->address == address, "an allocation is freed by its start");
    pthread_mutex_lock(&lock);
    free(allocation->bytes);
    allocation->bytes = NULL;
    pthread_mutex_unlock(&lock);
}

void *device_bytes(uint64_t address, size_t size) {
    require(!is_copying, "copies have ended before XGBoost reads them");
    return follow(address, size);
}

uint64_t device_result(const void *bytes, size_t size) {
    static _Thread_local uint64_t last;
    if (last != 0)
        release(last);
    last = allocate(size);
    memcpy(follow(last, size), bytes, size);
    is_computing = true;
    return last;
}

void batch_is_held(void) {
    is_held = true;
}

void batch_is_given_back(void) {
    is_computing |= is_held;
    is_held = false;
}

static void require_quiet(void) {
    require(has_context, "the primary context is current in the calling thread");
    require(!is_held && !is_computing, "nothing is copied or freed while XGBoost may be using it");
}

#pragma GCC visibility push(default)

int cuInit(unsigned flags) {
    require(flags == 0, "cuInit has no flags");
    return visible_count() > 0 ? 0 : NO_DEVICE;
}

int cuGetErrorString(int status, const char **text) {
    *text = status == NO_DEVICE ? "no CUDA-capable device is detected" : "out of memory";
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = visible_count();
    return 0;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return ordinal < visible_count() ? 0 : NO_DEVICE;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    const char *text = getenv("STAND_IN_GPU_BYTES");
    *bytes = text ? strtoull(text, NULL, 10) : (size_t)16 << 30;
    return device < 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = &lock;
    return device >= visible_count();
}

int cuCtxSetCurrent(void *context) {
    has_context = context == &lock;
    return 0;
}

int cuCtxSynchronize(void) {
    require(has_context, "the primary context is current in the calling thread");
    is_copying = is_computing = false;
    return 0;
}

int cuMemAlloc_v2(uint64_t *address, size_t size) {
    require(has_context && size > 0, "an allocation has a context and a size");
    if (has_fault("allocation"))
        return OUT_OF_MEMORY;
    *address = allocate(size);
    return 0;
}

int cuMemFree_v2(uint64_t address) {
    require_quiet();
    release(address);
    return 0;
}

int cuMemcpyHtoD_v2(uint64_t address, const void *data, size_t size) {
    enum { NAMES_BYTES_MAX = 64 };
    require_quiet();
    require(!has_fault("crash"), "the test asks for a crash");
    void *bytes = memcpy(follow(address, size), data, size);
    if (has_fault("wrong-copy") && size > NAMES_BYTES_MAX)
        memset(bytes, 0, size / 4 / sizeof(float) * sizeof(float));
    is_copying = true;
    return 0;
}

int cuMemcpyDtoH_v2(void *data, uint64_t address, size_t size) {
    require_quiet();
    memcpy(data, follow(address, size), size);
    return 0;
}

#pragma GCC visibility pop
