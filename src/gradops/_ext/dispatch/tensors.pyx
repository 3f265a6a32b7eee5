# cython: binding=False
"""PyTorch's tensors as NumPy arrays over the same memory, through their Python interface alone.

``Tensor.numpy`` takes longer than a small kernel, refuses bfloat16, and leaves the tensor's storage
fixed in size for good.
"""

cimport cython
from cpython.ref cimport Py_INCREF

from gradops._ext.common.array cimport PyArray_NewFromDescr, ndarray


cdef extern from "numpy/arrayobject.h":
    enum:
        NPY_MAXDIMS

    int _import_array() except -1
    int PyArray_SetBaseObject(void* array, void* base) except -1


_import_array()


cdef inline bint is_option(value):
    """Whether it is immutable, and read by gradops as it stands."""
    kind = type(value)
    return value is None or kind is bool or kind is int or kind is float or kind is complex


@cython.final
cdef class Borrower:
    cdef dict dtypes, tensor_types
    cdef set array_names
    cdef tuple observers

    def __init__(self, dtypes, tensor_types, array_names, observers):
        """``observers`` are functions that tell whether something has to see every operator."""
        self.dtypes = {key: (each, each.itemsize, each.kind == "c") for key, each in dtypes.items()}
        self.tensor_types, self.array_names = dict.fromkeys(tensor_types), set(array_names)
        self.observers = tuple(observers)

    cpdef array(self, tensor):
        """A read-only array, or ``None`` if the values do not plainly lie in the host's memory."""
        cdef Py_ssize_t[<int>NPY_MAXDIMS] shape, strides
        cdef Py_ssize_t k, item_size
        cdef size_t address
        cdef bint is_empty = False
        cdef tuple described = self.dtypes.get(tensor.dtype)
        if described is None or not tensor.is_cpu or tensor.is_neg():
            return None
        dtype, item_size, is_complex = described
        if is_complex and tensor.is_conj():
            return None
        try:
            address, steps, lengths = tensor.data_ptr(), tensor.stride(), tensor.shape
        except RuntimeError:  # it is sparse, nested or a wrapper
            return None
        if len(lengths) > NPY_MAXDIMS:
            return None
        for k in range(len(lengths)):
            shape[k], strides[k] = lengths[k], <Py_ssize_t>steps[k] * item_size
            is_empty |= shape[k] == 0
        if not address and not is_empty:
            return None
        Py_INCREF(dtype)  # NumPy keeps this reference, and the next
        result = PyArray_NewFromDescr(
            ndarray, <void*>dtype, len(lengths), shape, strides if address else NULL,
            <void*>address, 0, NULL,
        )
        if address:
            Py_INCREF(tensor)
            PyArray_SetBaseObject(<void*>result, <void*>tensor)
        return result

    cdef plain_array(self, value):
        return self.array(value) if type(value) in self.tensor_types else None

    cdef plain_arrays(self, values):
        if type(values) is not list and type(values) is not tuple:
            return None
        cdef list arrays = []
        for each in values:
            if (array := self.plain_array(each)) is None:
                return None
            arrays.append(array)
        return arrays or None

    cdef plain_option(self, value):
        if type(value) is tuple:
            for each in <tuple>value:
                if not is_option(each):
                    return None
            return value
        for dtype, described in self.dtypes.items():  # the value may have no hash
            if dtype is value:
                return described[0]

    def arguments(self, dict given, /):
        """As gradops takes them, or ``None`` unless all are plain and nothing is observing."""
        for observer in self.observers:
            if observer():
                return None
        cdef dict borrowed = given.copy()
        for name, value in given.items():
            if name == "xs":
                value = self.plain_arrays(value)
            elif is_option(value):
                continue
            elif name in self.array_names:
                value = self.plain_array(value)
            else:
                value = self.plain_option(value)
            if value is None:
                return None
            borrowed[name] = value
        return borrowed
