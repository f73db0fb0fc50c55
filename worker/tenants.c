#include "worker/worker.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

struct tenant *tenant_for(struct worker *worker, uint64_t id) {
    struct tenant *tenant = id_map_get(&worker->tenants, id);
    if (tenant == NULL) {
        tenant = NEW(struct tenant);
        tenant->id = id;
        /* The executor makes the folder. Ids start over with a new scheduler; the serial does not.
         */
        tenant->folder = xasprintf("%s/%s-%" PRIu64, worker->scratch.path,
                                   id < OWNER_FIRST_CLIENT ? "job" : "client", ++worker->serial);
        id_map_put(&worker->tenants, id, tenant);
    }
    return tenant;
}

/* Not before its executors have ended, or they could still be writing there. */
static void free_if_unused(struct worker *worker, struct tenant *tenant) {
    if (!tenant->dropped || tenant->executors > 0)
        return;
    remove_later(&worker->loop, tenant->folder);
    free(tenant->folder);
    free(tenant);
}

void tenant_drop(struct worker *worker, struct tenant *tenant) {
    id_map_each (run, &worker->runs, struct run)
        if (run->tenant == tenant)
            run_free(worker, run);
    list_each (executor, &worker->executors, struct executor, link)
        if (executor->tenant == tenant)
            executor_kill(executor, NULL);
    holdings_drop(worker, tenant);
    id_map_take(&worker->tenants, tenant->id);
    tenant->dropped = true;
    free_if_unused(worker, tenant);
}

void tenant_executor_ended(struct worker *worker, struct tenant *tenant) {
    tenant->executors--;
    free_if_unused(worker, tenant);
}

/* What is resident and not backed by a file, so cannot be given back under pressure. */
static uint64_t private_bytes(int pid) {
    char path[48];
    snprintf(path, sizeof(path), "/proc/%d/statm", pid);
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return 0;
    uint64_t resident, shared;
    bool ok = fscanf(file, "%*u %" SCNu64 " %" SCNu64, &resident, &shared) == 2;
    fclose(file);
    return ok ? (resident - shared) * (uint64_t)getpagesize() : 0;
}

uint64_t tenants_measure(struct worker *worker) {
    uint64_t total = private_bytes(getpid());
    list_each (executor, &worker->executors, struct executor, link)
        executor->tenant->memory_bytes = 0;
    list_each (executor, &worker->executors, struct executor, link) {
        struct tenant *tenant = executor->tenant;
        uint64_t bytes = private_bytes(executor->process.pid);
        total += bytes;
        tenant->memory_bytes += bytes;
        tenant->peak_bytes = MAX(tenant->peak_bytes, tenant->memory_bytes);
    }
    worker->measured_ms = uv_now(&worker->loop.uv);
    return total;
}
