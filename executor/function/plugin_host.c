/* The child of process.h, for a function in a shared object. */
#include "executor/function/process.h"

#include "common/files.h"

#include <copse_plugin.h>
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <sys/mman.h>

#define CODE_PATH "/proc/self/fd/0"

struct host {
    copse_rows rows; /* first, so that `fail` can find the rest */
    const char *name;
    int (*objective)(copse_rows *, float *, float *); /* or */
    int (*metric)(copse_rows *, double *);
    uint8_t *memory;
    size_t memory_bytes;
    struct error error;
};

/* Takes `scores`, which may be NULL. */
static void reply(struct host *host, json_t *scores) {
    struct function_reply reply = {host->error.code ? host->error.message : NULL, scores};
    struct buffer line = {0};
    /* This process is killed when training ends, with whatever it has not printed yet. */
    fflush(stdout);
    record_write_text(function_reply_layout(), &reply, &line);
    buffer_append(&line, "\n", 1);
    fd_write_all(FUNCTION_SOCKET_FD, line.data, line.size);
    buffer_free(&line);
    json_decref(scores);
}

static bool load(struct host *host, const char *role) {
    void *plugin = dlopen(CODE_PATH, RTLD_NOW | RTLD_LOCAL);
    if (plugin == NULL)
        return fail(&host->error, "its plug-in does not load: %s", dlerror());
    bool is_objective = strcmp(role, "objective") == 0;
    char *symbol = xasprintf("copse_%s_%s", role, host->name);
    void *function = dlsym(plugin, symbol);
    free(symbol);
    *(is_objective ? (void **)&host->objective : (void **)&host->metric) = function;
    return function != NULL ||
           fail(&host->error, "its plug-in has no such function: define one with COPSE_%s(%s)",
                is_objective ? "OBJECTIVE" : "METRIC", host->name);
}

__attribute__((format(printf, 2, 3))) static int fail_rows(copse_rows *rows, const char *format,
                                                           ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    error_set(&((struct host *)rows)->error, ERROR_FAILED, "%s", buffer_text(&text));
    buffer_free(&text);
    return 1;
}

static bool map_memory(struct host *host, size_t bytes) {
    if (bytes == host->memory_bytes)
        return true;
    if (host->memory_bytes > 0)
        munmap(host->memory, host->memory_bytes);
    host->memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, FUNCTION_MEMORY_FD, 0);
    host->memory_bytes = host->memory != MAP_FAILED ? bytes : 0;
    return host->memory_bytes > 0 || fail_errno(&host->error, "cannot map the rows");
}

static void *array_at(const struct host *host, uint64_t start) {
    return start > 0 ? host->memory + start : NULL;
}

/* Gives a metric's scores. */
static json_t *call_function(struct host *host, const struct function_call *call) {
    host->rows = (copse_rows){.count = call->rows,
                              .outputs = call->outputs,
                              .label_count = call->label_count,
                              .predictions = array_at(host, call->predictions),
                              .labels = array_at(host, call->labels),
                              .upper_labels = array_at(host, call->upper_labels),
                              .weights = array_at(host, call->weights),
                              .query_sizes = array_at(host, call->query_sizes),
                              .query_count = call->query_count,
                              .threads = (uint32_t)call->threads,
                              .fail = fail_rows};
    double score = NAN;
    int status = host->metric != NULL
                     ? host->metric(&host->rows, &score)
                     : host->objective(&host->rows, array_at(host, call->gradients),
                                       array_at(host, call->hessians));
    if (status != 0 && host->error.code == ERROR_NONE)
        error_set(&host->error, ERROR_FAILED, "it returned %d", status);
    return host->metric != NULL ? json_pack("{so}", host->name, json_finite(score)) : NULL;
}

int function_host_main(const char *role, const char *name) {
    struct host host = {.name = name};
    FILE *calls = fdopen(FUNCTION_SOCKET_FD, "r");
    if (calls == NULL)
        return 2;
    bool ok = load(&host, role);
    reply(&host, NULL);
    char *line = NULL;
    for (size_t room = 0; ok && getline(&line, &room, calls) > 0;) {
        struct decoded decoded;
        ok = record_read_text(function_call_layout(), bytes_of_text(line), &decoded, &host.error);
        const struct function_call *call = decoded.record;
        ok = ok && map_memory(&host, call->bytes);
        reply(&host, ok ? call_function(&host, call) : NULL);
        decoded_free(&decoded);
    }
    free(line);
    fclose(calls);
    return 0;
}
