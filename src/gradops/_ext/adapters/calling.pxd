"""Calls and tuples without Cython's own helpers, which are slow under the limited API."""

from cpython.ref cimport Py_INCREF


cdef extern from "Python.h":
    object call_with_none "PyObject_CallNoArgs"(object function)
    object call_with_tuple "PyObject_CallObject"(object function, object arguments)
    object call_with "PyObject_CallFunctionObjArgs"(object function, ...)  # ending in NULL
    tuple new_tuple "PyTuple_New"(Py_ssize_t size)
    Py_ssize_t tuple_size "PyTuple_Size"(object) except -1
    void* item "PyTuple_GetItem"(object, Py_ssize_t place) except NULL
    int PyTuple_SetItem(void* target, Py_ssize_t place, void* value) except -1


cdef inline int set_item(target, Py_ssize_t place, value) except -1:
    """In a tuple that no one else holds yet."""
    Py_INCREF(value)
    return PyTuple_SetItem(<void*>target, place, <void*>value)
