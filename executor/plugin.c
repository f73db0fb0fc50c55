/* Users' shared objects: loading them, and calling their functions. */
#include "executor/executor.h"

#include "common/clock.h"
#include "common/files.h"
#include "common/id_map.h"

#include <copse_plugin.h>
#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>

struct plugin {
    int fd; /* of the object, in memory: scratch may be mounted noexec */
    void *handle;
    char *function_name; /* the last one looked up */
    int (*function)(copse_call *);
};

struct call {
    copse_call public;
    struct task *task;
    struct error *error;
};

static struct id_map plugins;

void plugin_remember(uint64_t id, struct bytes object) {
    if (id_map_get(&plugins, id) != NULL)
        return;
    struct plugin *plugin = NEW(struct plugin);
    plugin->fd = memfd_create("copse-plugin", MFD_CLOEXEC);
    fd_write_all(plugin->fd, object.data, object.size);
    id_map_put(&plugins, id, plugin);
}

static bool load(struct plugin *plugin, struct error *error) {
    char path[40];
    size_t path_size = (size_t)snprintf(path, sizeof(path), "/proc/self/fd/%d", plugin->fd);
    if ((plugin->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL)) != NULL)
        return true;
    const char *why = dlerror();
    return fail_usage(error, "its plug-in does not load: %s",
                      strncmp(why, path, path_size) == 0 ? why + path_size + 2 : why);
}

static bool find_function(struct plugin *plugin, const char *name, struct error *error) {
    if (plugin->function != NULL && strcmp(plugin->function_name, name) == 0)
        return true;
    if (plugin->handle == NULL && !load(plugin, error))
        return false;
    char *symbol = xasprintf("copse_function_%s", name);
    *(void **)&plugin->function = dlsym(plugin->handle, symbol);
    free(symbol);
    free(plugin->function_name);
    plugin->function_name = xstrdup(name);
    return plugin->function != NULL ||
           fail_usage(error,
                      "its plug-in has no function \"%s\": define one with COPSE_FUNCTION(%s)",
                      name, name);
}

static void call_write(copse_call *call, const void *data, size_t size) {
    task_write(((struct call *)call)->task, data, size);
}

__attribute__((format(printf, 2, 3))) static int call_fail(copse_call *call, const char *format,
                                                           ...) {
    struct buffer text = {0};
    BUFFER_FORMAT(&text, format);
    error_set(((struct call *)call)->error, ERROR_FAILED, "%s", buffer_text(&text));
    buffer_free(&text);
    return 1;
}

bool plugin_call(struct task *task, uint64_t *began_ns, struct error *error) {
    struct plugin *plugin = id_map_get(&plugins, task->terms.plugin);
    if (plugin == NULL)
        return fail(error, "its plug-in did not arrive");
    if (!find_function(plugin, buffer_text(&task->function), error))
        return false;
    copse_bytes *inputs = xcalloc(task->inputs.count, sizeof(*inputs));
    for (size_t i = 0; i < task->inputs.count; i++)
        inputs[i] =
            (copse_bytes){task->inputs.items[i].bytes.data, task->inputs.items[i].bytes.size};
    const char **hosts = xcalloc(task->gang_size, sizeof(*hosts));
    char *rest = buffer_text(&task->hosts);
    for (uint32_t i = 0; i < task->gang_size; i++)
        hosts[i] = strsep(&rest, ",");
    struct call call = {{{buffer_text(&task->argument), task->argument.size},
                         inputs,
                         task->inputs.count,
                         task_threads(task),
                         task_rank(task),
                         task->gang_size,
                         hosts,
                         task->worker_name,
                         task->scratch,
                         call_write,
                         call_fail},
                        task,
                        error};
    error->code = ERROR_NONE;
    *began_ns = clock_ns();
    int status = plugin->function(&call.public);
    /* An idle executor is killed, with whatever it has not printed yet. */
    fflush(stdout);
    free(inputs);
    free(hosts);
    if (status != 0 && error->code == ERROR_NONE)
        error_set(error, ERROR_FAILED, "it returned %d", status);
    return error->code == ERROR_NONE;
}
