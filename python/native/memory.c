#include "python/native/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

struct memory {
    PyObject base;
    void *data;
    size_t size;
    bool is_mapped;
};

static PyObject *memory_type;

static void give_back(void *data, size_t size, bool is_mapped) {
    if (is_mapped)
        munmap(data, size);
    else
        free(data);
}

static void destroy(PyObject *self) {
    const struct memory *memory = (struct memory *)self;
    give_back(memory->data, memory->size, memory->is_mapped);
    PyObject_Free(self);
    Py_DECREF(memory_type);
}

static int lend(PyObject *self, Py_buffer *view, int flags) {
    const struct memory *memory = (struct memory *)self;
    return PyBuffer_FillInfo(view, self, memory->data, (Py_ssize_t)memory->size, 0, flags);
}

bool memory_type_create(void) {
    static PyType_Slot slots[] = {{Py_tp_dealloc, destroy}, {Py_bf_getbuffer, lend}, {0}};
    static PyType_Spec spec = {"copse.Memory", sizeof(struct memory), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (memory_type = PyType_FromSpec(&spec)) != NULL;
}

PyObject *memory_adopt(void *data, size_t size, bool is_mapped) {
    struct memory *memory = (struct memory *)PyType_GenericAlloc((PyTypeObject *)memory_type, 0);
    if (memory == NULL) {
        give_back(data, size, is_mapped);
        return NULL;
    }
    /* The mapping is private, so a page that is written to becomes a copy. */
    if (is_mapped)
        mprotect(data, size, PROT_READ | PROT_WRITE);
    memory->data = data;
    memory->size = size;
    memory->is_mapped = is_mapped;
    return (PyObject *)memory;
}
