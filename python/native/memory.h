/* Bytes that C hands to Python without a copy. They are writable, and last as long as any view. */
#pragma once

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>

/* Once, when the module is loaded. */
bool memory_type_create(void);
/* Takes over what malloc or mmap gave, also if it fails. */
PyObject *memory_adopt(void *data, size_t size, bool is_mapped);
