/* The module, and the methods that only a session's own thread calls. */
#include "python/native/session.h"

#include "common/machine.h"
#include "common/text.h"
#include "proto/python.h"

#include <sys/eventfd.h>
#include <sys/param.h>

/* These are in _client.pyi too. */
enum { NEWS_NOTE = -1, NEWS_ANSWER = -2 };

static PyObject *failure_type;

PyObject *session_raise(const struct error *error) {
    PyObject *details = Py_BuildValue("(iy)", (int)error->code, error->message);
    if (details != NULL)
        PyErr_SetObject(failure_type, details);
    Py_XDECREF(details);
    return NULL;
}

bool session_check(const struct session *session) {
    if (session->client == NULL)
        session_raise(&(struct error){ERROR_UNAVAILABLE, "the client is closed"});
    else if (session->client->broken.code != ERROR_NONE)
        session_raise(&session->client->broken);
    return session->client != NULL && session->client->broken.code == ERROR_NONE;
}

void session_wake(struct session *session) {
    if (!session->is_woken)
        eventfd_write(session->wake_fd, 1);
    session->is_woken = true;
}

static void wait_unlocked(copse_client *client, zmq_pollitem_t *items, int count, long timeout_ms) {
    struct session *session = client->observer_context;
    zmq_pollitem_t all[4] = {[0] = {.fd = session->wake_fd, .events = ZMQ_POLLIN}};
    memcpy(all + 1, items, (size_t)count * sizeof(*items));
    PyThreadState *thread = PyEval_SaveThread();
    zmq_poll(all, count + 1, timeout_ms);
    PyEval_RestoreThread(thread);
    memcpy(items, all + 1, (size_t)count * sizeof(*items));
    if (session->is_woken)
        eventfd_read(session->wake_fd, &(eventfd_t){0});
    session->is_woken = false;
}

/* Takes the references to `token` and `payload`, either of which may be NULL. */
static void add_news(struct session *session, PyObject *token, uint64_t task, int code,
                     PyObject *payload) {
    PyObject *item = Py_BuildValue("(OKiO)", token ? token : Py_None, (unsigned long long)task,
                                   code, payload ? payload : Py_None);
    if (item == NULL || PyList_Append(session->news, item) != 0)
        Py_FatalError("copse: out of memory");
    Py_DECREF(item);
    Py_XDECREF(token);
    Py_XDECREF(payload);
}

PyObject *bytes_object(struct bytes bytes) {
    return PyBytes_FromStringAndSize((const char *)bytes.data, (Py_ssize_t)bytes.size);
}

static void on_news(copse_client *client, struct future *future) {
    /* A scheduler that is far behind leaves out the text of an error. */
    if (future->code != ERROR_NONE && future->data == NULL && !future->released) {
        download_begin(client, future);
        return;
    }
    PyObject *token = future->watcher, *payload = NULL;
    future->watcher = NULL;
    if (token == NULL && future->code != ERROR_FAILED)
        return;
    if (future->data != NULL && future->size <= ERROR_MESSAGE_BYTES) {
        payload = bytes_object((struct bytes){future->data, future->size});
        free(future->data);
    } else if (future->data != NULL) {
        payload = memory_adopt(future->data, future->size, false);
    }
    future->data = NULL;
    add_news(client->observer_context, token, future->task, future->code, payload);
}

static void on_note(copse_client *client, const struct msg_note *note) {
    add_news(client->observer_context, NULL, note->run, NEWS_NOTE, bytes_object(note->json));
}

static PyObject *session_start_cluster(struct session *session, PyObject *arguments) {
    unsigned long long workers, threads, memory_bytes;
    struct local_cluster_shape shape = {0};
    if (!PyArg_ParseTuple(arguments, "KKKzss", &workers, &threads, &memory_bytes, &shape.scratch,
                          &shape.program_folder, &shape.python))
        return NULL;
    shape.workers = workers;
    shape.threads = threads ? threads : MAX(machine_threads() / workers, 1);
    shape.memory_bytes = memory_bytes ? memory_bytes : machine_memory_bytes() / workers;
    struct error error;
    PyThreadState *thread = PyEval_SaveThread();
    bool ok = local_cluster_start(&session->cluster, &shape, &error);
    PyEval_RestoreThread(thread);
    return ok ? Py_BuildValue("(ss)", session->cluster.address, session->cluster.key_file)
              : session_raise(&error);
}

static PyObject *session_check_cluster(struct session *session, PyObject *unused) {
    (void)unused;
    struct error error;
    if (!session_check(session))
        return NULL;
    return local_cluster_check(&session->cluster, &error) ? Py_NewRef(Py_None)
                                                          : session_raise(&error);
}

static PyObject *session_connect(struct session *session, PyObject *arguments) {
    static const struct client_observer observer = {wait_unlocked, on_news, on_note};
    const char *address, *key_file;
    unsigned timeout_ms;
    if (!PyArg_ParseTuple(arguments, "zzI", &address, &key_file, &timeout_ms))
        return NULL;
    copse_client *client;
    copse_error failure;
    PyThreadState *thread = PyEval_SaveThread();
    copse_status status = copse_connect(address, key_file, timeout_ms, &client, &failure);
    PyEval_RestoreThread(thread);
    if (status != COPSE_OK) {
        struct error error;
        error_set(&error, (enum error_code)status, "%s", failure.message);
        return session_raise(&error);
    }
    client->observer = &observer;
    client->observer_context = session;
    session->client = client;
    return PyUnicode_FromString(address_format(&client->address).text);
}

static void release_dropped(struct session *session) {
    for (size_t i = 0; i < session->dropped.count; i++) {
        struct future *future = id_map_get(&session->client->futures, session->dropped.items[i]);
        if (future == NULL || future->released)
            continue;
        /* One that has ended is freed at once, and gives no more news. */
        PyObject *token = future->finished ? future->watcher : NULL;
        future_release(session->client, future);
        Py_XDECREF(token);
    }
    session->dropped.count = 0;
}

static PyObject *take_news(struct session *session) {
    PyObject *fresh = PyList_New(0), *news = session->news;
    if (fresh == NULL)
        return NULL;
    session->news = fresh;
    return news;
}

static void tell_asker(struct session *session, enum error_code code, struct bytes text) {
    PyObject *asker = session->asker;
    session->asker = NULL;
    add_news(session, asker, code, NEWS_ANSWER, bytes_object(text));
}

static PyObject *session_turn(struct session *session, PyObject *unused) {
    (void)unused;
    if (!session_check(session))
        return NULL;
    release_dropped(session);
    client_await(session->client, NO_DEADLINE, &(struct error){0});
    const struct answer *answer = &session->client->answer;
    if (session->asker != NULL && answer->whole)
        tell_asker(session, answer->code, buffer_bytes(&answer->text));
    return take_news(session);
}

/* Returns news of all that is still awaited, which fails now. */
static PyObject *session_close(struct session *session, PyObject *unused) {
    (void)unused;
    copse_client *client = session->client;
    session->client = NULL;
    if (client != NULL) {
        struct error why = client->broken;
        if (why.code == ERROR_NONE)
            error_set(&why, ERROR_CANCELLED, "the client was closed");
        id_map_each (future, &client->futures, struct future)
            if (future->watcher != NULL)
                add_news(session, future->watcher, future->task, why.code,
                         bytes_object(bytes_of_text(why.message)));
        if (session->asker != NULL)
            tell_asker(session, ERROR_UNAVAILABLE, bytes_of_text(why.message));
    }
    PyThreadState *thread = PyEval_SaveThread();
    copse_close(client);
    local_cluster_stop(&session->cluster);
    PyEval_RestoreThread(thread);
    return take_news(session);
}

static PyObject *session_interrupt(struct session *session, PyObject *unused) {
    (void)unused;
    session_wake(session);
    Py_RETURN_NONE;
}

static PyObject *session_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)arguments, (void)keywords;
    struct session *session = (struct session *)PyType_GenericAlloc(type, 0);
    if (session == NULL)
        return NULL;
    session->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (session->wake_fd < 0)
        PyErr_SetFromErrno(PyExc_OSError);
    else if ((session->news = PyList_New(0)) != NULL)
        return (PyObject *)session;
    Py_DECREF(session);
    return NULL;
}

static void session_destroy(struct session *session) {
    PyTypeObject *type = Py_TYPE((PyObject *)session);
    close(session->wake_fd);
    array_free(&session->dropped);
    Py_XDECREF(session->news);
    PyObject_Free(session);
    Py_DECREF(type);
}

static PyObject *parse_size(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *text;
    uint64_t bytes;
    if (!PyArg_ParseTuple(arguments, "s", &text))
        return NULL;
    return text_to_bytes(text, &bytes) ? PyLong_FromUnsignedLongLong(bytes) : Py_NewRef(Py_None);
}

static bool add_members(PyObject *module) {
#define METHOD(name, flags)                                                                        \
    { #name, (PyCFunction)session_##name, flags }
    static PyMethodDef methods[] = {METHOD(start_cluster, METH_VARARGS),
                                    METHOD(check_cluster, METH_NOARGS),
                                    METHOD(connect, METH_VARARGS),
                                    METHOD(turn, METH_NOARGS),
                                    METHOD(close, METH_NOARGS),
                                    METHOD(interrupt, METH_NOARGS),
                                    METHOD(submit, METH_VARARGS),
                                    METHOD(upload, METH_VARARGS),
                                    METHOD(fetch, METH_VARARGS),
                                    METHOD(ask, METH_VARARGS),
                                    METHOD(cancel, METH_O),
                                    METHOD(release, METH_O),
                                    {0}};
    static PyType_Slot slots[] = {
        {Py_tp_new, session_new}, {Py_tp_dealloc, session_destroy}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"copse._client.Session", sizeof(struct session), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    failure_type = PyErr_NewException("copse._client.Failure", NULL, NULL);
    return memory_type_create() && PyModule_AddObjectRef(module, "Failure", failure_type) == 0 &&
           PyModule_AddObject(module, "Session", PyType_FromSpec(&spec)) == 0 &&
           PyModule_AddObject(module, "JobLink", job_link_type_create()) == 0 &&
           PyModule_AddStringMacro(module, PYTHON_PREFIX) == 0 &&
           PyModule_AddIntMacro(module, NEWS_NOTE) == 0 &&
           PyModule_AddIntMacro(module, NEWS_ANSWER) == 0;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python chooses the name
PyMODINIT_FUNC PyInit__client(void) {
    static PyMethodDef functions[] = {{"parse_size", parse_size, METH_VARARGS},
                                      {"list_options", jobs_list_options, METH_VARARGS},
                                      {"complete_spec", jobs_complete_spec, METH_VARARGS},
                                      {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_client", .m_size = -1, functions};
    PyObject *module = PyModule_Create(&definition);
    if (module != NULL && !add_members(module))
        Py_CLEAR(module);
    return module;
}
