/* copse._client.JobLink: a connection of libcopse's for jobs, which outlive it, and which it finds
 * again after a scheduler's restart. Its calls block, so it is for one thread at a time. */
#include "python/native/session.h"

#include "client/spec.h"

struct job_link {
    PyObject base;
    copse_client *client;
};

static PyObject *raise_public(const copse_error *failure) {
    struct error error;
    error_set(&error, (enum error_code)failure->status, "%s", failure->message);
    return session_raise(&error);
}

/* Takes `json`. */
static PyObject *text_of(json_t *json) {
    struct buffer text = {0};
    json_write(&text, json);
    PyObject *bytes = bytes_object(buffer_bytes(&text));
    buffer_free(&text);
    json_decref(json);
    return bytes;
}

static bool set_option(copse_spec *spec, PyObject *setting) {
    const char *name, *value, *contents;
    Py_ssize_t size;
    struct error error;
    copse_error failure;
    if (!PyArg_ParseTuple(setting, "szz#", &name, &value, &contents, &size))
        return false;
    if (contents == NULL)
        return copse_spec_set(spec, name, value, &failure) == COPSE_OK || raise_public(&failure);
    return spec_set_contents(spec, name, value,
                             (struct bytes){(const uint8_t *)contents, (size_t)size}, &error) ||
           session_raise(&error);
}

/* NULL if it has raised. */
static copse_spec *read_spec(PyObject *arguments) {
    const char *kind;
    PyObject *settings;
    copse_spec *spec;
    copse_error failure;
    if (!PyArg_ParseTuple(arguments, "sO!", &kind, &PyList_Type, &settings))
        return NULL;
    bool ok = copse_spec_new(kind, &spec, &failure) == COPSE_OK || raise_public(&failure);
    for (Py_ssize_t i = 0; ok && i < PyList_Size(settings); i++)
        ok = set_option(spec, PyList_GetItem(settings, i));
    if (!ok)
        copse_spec_free(spec);
    return ok ? spec : NULL;
}

PyObject *jobs_complete_spec(PyObject *module, PyObject *arguments) {
    (void)module;
    struct error error;
    copse_spec *spec = read_spec(arguments);
    if (spec == NULL)
        return NULL;
    PyObject *text = job_spec_complete(spec->schema, spec->values, &error)
                         ? text_of(json_incref(spec->values))
                         : session_raise(&error);
    copse_spec_free(spec);
    return text;
}

static json_t *describe_option(const struct flag *flag) {
    static const char *const types[] = {
        [OPTION_SWITCH] = "switch",     [OPTION_INTEGER] = "number", [OPTION_NUMBER] = "number",
        [OPTION_DURATION] = "duration", [OPTION_BYTES] = "number",   [OPTION_TEXT] = "text",
        [OPTION_PATH] = "path",         [OPTION_UPLOAD] = "upload",  [OPTION_CODE] = "code",
        [OPTION_DOWNLOAD] = "download"};
    return json_pack("{ss ss ss sb sb}", "name", flag->name, "type", types[flag->type], "help",
                     flag->help, "repeats", (flag->traits & OPTION_REPEATS) != 0, "splits",
                     (flag->traits & OPTION_COMMAS) != 0);
}

PyObject *jobs_list_options(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *kind;
    struct error error;
    if (!PyArg_ParseTuple(arguments, "s", &kind))
        return NULL;
    const struct job_schema *schema = job_schema_find(kind, &error);
    if (schema == NULL)
        return session_raise(&error);
    struct job_flags flags = job_flags_of(schema);
    json_t *options = json_array();
    for (size_t group = 0; group < flags.count; group++)
        for (const struct flag *flag = flags.groups[group]; flag->name != NULL; flag++)
            if (!(flag->traits & OPTION_INTERNAL))
                json_array_append_new(options, describe_option(flag));
    return text_of(options);
}

static PyObject *link_submit(struct job_link *link, PyObject *arguments) {
    copse_spec *spec = read_spec(arguments);
    copse_job job;
    copse_error failure;
    if (spec == NULL)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    copse_status status = copse_job_submit(link->client, spec, &job, &failure);
    PyEval_RestoreThread(thread);
    copse_spec_free(spec);
    return status == COPSE_OK ? PyLong_FromUnsignedLongLong(job) : raise_public(&failure);
}

static PyObject *link_next_event(struct job_link *link, PyObject *arguments) {
    unsigned long long job;
    unsigned timeout_ms;
    copse_event event;
    copse_error failure;
    if (!PyArg_ParseTuple(arguments, "KI", &job, &timeout_ms))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    copse_status status = copse_job_next_event(link->client, job, timeout_ms, &event, &failure);
    PyEval_RestoreThread(thread);
    if (status == COPSE_TIMEOUT)
        Py_RETURN_NONE;
    return status == COPSE_OK ? PyBytes_FromString(event.json) : raise_public(&failure);
}

static PyObject *link_ask(struct job_link *link, PyObject *arguments) {
    const char *text;
    struct error error;
    if (!PyArg_ParseTuple(arguments, "s", &text))
        return NULL;
    json_t *request = json_from_bytes(bytes_of_text(text), &error);
    PyThreadState *thread = PyEval_SaveThread();
    json_t *answer = request ? client_insist(link->client, request, &error) : NULL;
    PyEval_RestoreThread(thread);
    return answer ? text_of(answer) : session_raise(&error);
}

static PyObject *link_fetch_model(struct job_link *link, PyObject *arguments) {
    unsigned long long job;
    const char *path;
    copse_bytes model;
    copse_error failure;
    if (!PyArg_ParseTuple(arguments, "Kz", &job, &path))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    copse_status status = path ? copse_job_save_model(link->client, job, path, &failure)
                               : copse_job_fetch_model(link->client, job, &model, &failure);
    PyEval_RestoreThread(thread);
    return status == COPSE_OK ? bytes_object(buffer_bytes(&link->client->lent))
                              : raise_public(&failure);
}

static PyObject *link_collect(struct job_link *link, PyObject *arguments) {
    const char *frame;
    struct error error;
    if (!PyArg_ParseTuple(arguments, "s", &frame))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    bool ok = client_collect_frame(link->client, frame, &error);
    PyEval_RestoreThread(thread);
    return ok ? bytes_object(buffer_bytes(&link->client->lent)) : session_raise(&error);
}

static PyObject *link_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    const char *address, *key_file;
    unsigned timeout_ms;
    copse_client *client;
    copse_error failure;
    if (!PyArg_ParseTuple(arguments, "szI", &address, &key_file, &timeout_ms))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    copse_status status = copse_connect(address, key_file, timeout_ms, &client, &failure);
    PyEval_RestoreThread(thread);
    if (status != COPSE_OK)
        return raise_public(&failure);
    struct job_link *link = (struct job_link *)PyType_GenericAlloc(type, 0);
    if (link != NULL)
        link->client = client;
    else
        copse_close(client);
    return (PyObject *)link;
}

static void link_destroy(struct job_link *link) {
    PyTypeObject *type = Py_TYPE((PyObject *)link);
    copse_close(link->client);
    PyObject_Free(link);
    Py_DECREF(type);
}

PyObject *job_link_type_create(void) {
    static PyMethodDef methods[] = {{"submit", (PyCFunction)link_submit, METH_VARARGS},
                                    {"next_event", (PyCFunction)link_next_event, METH_VARARGS},
                                    {"ask", (PyCFunction)link_ask, METH_VARARGS},
                                    {"fetch_model", (PyCFunction)link_fetch_model, METH_VARARGS},
                                    {"collect", (PyCFunction)link_collect, METH_VARARGS},
                                    {0}};
    static PyType_Slot slots[] = {
        {Py_tp_new, link_new}, {Py_tp_dealloc, link_destroy}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"copse._client.JobLink", sizeof(struct job_link), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    return PyType_FromSpec(&spec);
}
