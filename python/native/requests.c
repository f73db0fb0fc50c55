#include "python/native/session.h"

static struct future *find(const struct session *session, uint64_t task) {
    struct error error;
    if (!session_check(session))
        return NULL;
    struct future *future = future_find(session->client, session->client->brand | task, &error);
    if (future == NULL)
        session_raise(&error);
    return future;
}

/* The token comes back with the next news of the future. */
static PyObject *watch(struct session *session, struct future *future, PyObject *token) {
    Py_XDECREF(future->watcher);
    future->watcher = token == Py_None ? NULL : Py_NewRef(token);
    session_wake(session);
    return PyLong_FromUnsignedLongLong(future->task);
}

static bool read_options(PyObject *options, copse_task *task) {
    unsigned long long memory_bytes;
    bool ok = PyArg_ParseTuple(options, "iIIIIKzz", &task->priority, &task->retries,
                               &task->timeout_ms, &task->threads, &task->gpus, &memory_bytes,
                               &task->resources, &task->worker);
    task->memory_bytes = ok ? memory_bytes : 0;
    return ok;
}

PyObject *session_submit(struct session *session, PyObject *arguments) {
    copse_task task = {0};
    unsigned long long plugin;
    Py_ssize_t size;
    PyObject *inputs, *options, *token;
    if (!PyArg_ParseTuple(arguments, "Ksy#O!O!O", &plugin, &task.function, &task.argument.data,
                          &size, &PyList_Type, &inputs, &PyTuple_Type, &options, &token) ||
        !read_options(options, &task) || !session_check(session))
        return NULL;
    copse_client *client = session->client;
    if (client_window_is_full(client, 1))
        Py_RETURN_NONE;
    task.plugin = client->brand | plugin;
    task.argument.size = (size_t)size;
    task.input_count = (size_t)PyList_Size(inputs);
    copse_future *handles = xcalloc(task.input_count + 1, sizeof(*handles));
    for (size_t i = 0; i < task.input_count; i++)
        handles[i] =
            client->brand | PyLong_AsUnsignedLongLong(PyList_GetItem(inputs, (Py_ssize_t)i));
    task.inputs = handles;
    struct error error;
    struct future *future = PyErr_Occurred() ? NULL : client_queue_task(client, &task, &error);
    free(handles);
    if (future == NULL)
        return PyErr_Occurred() ? NULL : session_raise(&error);
    return watch(session, future, token);
}

PyObject *session_upload(struct session *session, PyObject *arguments) {
    const char *data;
    Py_ssize_t size;
    int is_plugin;
    PyObject *token;
    if (!PyArg_ParseTuple(arguments, "y#pO", &data, &size, &is_plugin, &token) ||
        !session_check(session))
        return NULL;
    if (client_window_is_full(session->client, 1))
        Py_RETURN_NONE;
    struct future *future =
        upload_begin(session->client, (struct bytes){(const uint8_t *)data, (size_t)size});
    future->is_plugin = is_plugin;
    return watch(session, future, token);
}

PyObject *session_fetch(struct session *session, PyObject *arguments) {
    unsigned long long task;
    PyObject *token;
    struct future *future =
        PyArg_ParseTuple(arguments, "KO", &task, &token) ? find(session, task) : NULL;
    if (future == NULL)
        return NULL;
    download_begin(session->client, future);
    return watch(session, future, token);
}

PyObject *session_ask(struct session *session, PyObject *arguments) {
    const char *text;
    PyObject *token;
    if (!PyArg_ParseTuple(arguments, "sO", &text, &token) || !session_check(session))
        return NULL;
    struct error error;
    json_t *request = json_from_bytes(bytes_of_text(text), &error);
    if (request == NULL ||
        !client_queue_request(session->client, request, &session->client->answer, &error))
        return session_raise(&error);
    PyObject *earlier = session->asker;
    session->asker = Py_NewRef(token);
    Py_XDECREF(earlier);
    session_wake(session);
    Py_RETURN_NONE;
}

PyObject *session_cancel(struct session *session, PyObject *task) {
    uint64_t number = PyLong_AsUnsignedLongLong(task);
    if (PyErr_Occurred())
        return NULL;
    if (session->client != NULL)
        client_queue(session->client, &(struct message){MSG_CANCEL, .cancel = {number}});
    session_wake(session);
    Py_RETURN_NONE;
}

/* The garbage collector may call this in the middle of anything, so the work is left for later. */
PyObject *session_release(struct session *session, PyObject *task) {
    uint64_t number = PyLong_AsUnsignedLongLong(task);
    if (PyErr_Occurred())
        return NULL;
    if (session->client != NULL)
        array_push(&session->dropped, number);
    session_wake(session);
    Py_RETURN_NONE;
}
