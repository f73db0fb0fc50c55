/* copse._executor: an executor's loop, inside a Python process. _executor.pyi has its interface.
 * It links neither ZeroMQ, Arrow nor XGBoost, so tasks may load any of their own. */
#include "python/native/memory.h"

#include "common/clock.h"
#include "executor/executor.h"

#include <malloc.h>

/* Until the process rests, a task reuses the last one's memory, and has no page faults for it. */
enum { HEAP_BLOCK_BYTES_MAX = 32 * MIB, HEAP_SPARE_BYTES_MAX = 128 * MIB };

static PyObject *runner;
static PyThreadState *thread; /* while the loop runs without the interpreter's lock */
static struct task *running;

/* A fault in the package itself. A task's own exception is an outcome like any other. */
static bool fail_from_python(struct error *error) {
    PyErr_Print();
    return fail(error, "the Python package failed, for the reason in the worker's log");
}

static void remember_session(uint64_t id, struct bytes session) {
    PyEval_RestoreThread(thread);
    PyObject *none = PyObject_CallMethod(runner, "remember", "Ky#", (unsigned long long)id,
                                         session.data, (Py_ssize_t)session.size);
    if (none == NULL)
        PyErr_Print();
    Py_XDECREF(none);
    thread = PyEval_SaveThread();
}

/* Python may keep a view of an input for longer than the task lasts, so it takes them over. */
static PyObject *take_inputs(struct task *task) {
    PyObject *inputs = PyTuple_New((Py_ssize_t)task->inputs.count);
    for (size_t i = 0; inputs != NULL && i < task->inputs.count; i++) {
        struct input *input = &task->inputs.items[i];
        PyObject *memory =
            memory_adopt((void *)input->bytes.data, input->bytes.size, input->mapped);
        *input = (struct input){0};
        if (memory == NULL || PyTuple_SetItem(inputs, (Py_ssize_t)i, memory) != 0)
            Py_CLEAR(inputs);
    }
    return inputs;
}

static bool write_parts(struct task *task, PyObject *parts, struct error *error) {
    for (Py_ssize_t i = 0; i < PyList_Size(parts); i++) {
        Py_buffer part;
        if (PyObject_GetBuffer(PyList_GetItem(parts, i), &part, PyBUF_SIMPLE) != 0)
            return fail_from_python(error);
        task_write(task, part.buf, (size_t)part.len);
        PyBuffer_Release(&part);
    }
    return true;
}

static bool take_outcome(struct task *task, PyObject *outcome, struct error *error) {
    int code;
    const char *text;
    if (outcome != NULL && PyList_Check(outcome))
        return write_parts(task, outcome, error);
    if (outcome == NULL || !PyArg_ParseTuple(outcome, "iy", &code, &text))
        return fail_from_python(error);
    return fail_as(error, (enum error_code)code, "%s", text);
}

static bool call_python(struct task *task, uint64_t *began_ns, struct error *error) {
    PyEval_RestoreThread(thread);
    *began_ns = clock_ns();
    running = task;
    PyObject *outcome = PyObject_CallMethod(runner, "run", "y#N", buffer_text(&task->argument),
                                            (Py_ssize_t)task->argument.size, take_inputs(task));
    running = NULL;
    bool ok = take_outcome(task, outcome, error);
    Py_XDECREF(outcome);
    thread = PyEval_SaveThread();
    return ok;
}

/* A process that stays warm would otherwise keep its last task's peak, all through training. */
static void give_memory_back(void) {
    PyEval_RestoreThread(thread);
    PyObject *none = PyObject_CallMethod(runner, "rest", NULL);
    if (none == NULL)
        PyErr_Print();
    Py_XDECREF(none);
    thread = PyEval_SaveThread();
    malloc_trim(0);
}

static PyObject *serve(PyObject *module, PyObject *arguments) {
    (void)module;
    static const struct runtime python = {remember_session, call_python, give_memory_back};
    struct executor_setting setting;
    if (!PyArg_ParseTuple(arguments, "Oyyyyy", &runner, &setting.worker_name, &setting.host,
                          &setting.folder, &setting.gpus, &setting.ports))
        return NULL;
    mallopt(M_MMAP_THRESHOLD, HEAP_BLOCK_BYTES_MAX);
    mallopt(M_TRIM_THRESHOLD, HEAP_SPARE_BYTES_MAX);
    thread = PyEval_SaveThread();
    int status = executor_serve(&python, &setting);
    PyEval_RestoreThread(thread);
    return PyLong_FromLong(status);
}

/* The interpreter's lock keeps the notes of several threads apart. */
static PyObject *note(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *json;
    if (!PyArg_ParseTuple(arguments, "s", &json))
        return NULL;
    bool is_sent = running != NULL && strlen(json) <= DOCUMENT_BYTES_MAX;
    if (is_sent)
        line_send(&(struct message){MSG_NOTE, .note = {running->terms.run, bytes_of_text(json)}});
    return PyBool_FromLong(is_sent);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python chooses the name
PyMODINIT_FUNC PyInit__executor(void) {
    static PyMethodDef functions[] = {
        {"serve", serve, METH_VARARGS}, {"note", note, METH_VARARGS}, {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_executor", .m_size = -1, functions};
    return memory_type_create() ? PyModule_Create(&module) : NULL;
}
