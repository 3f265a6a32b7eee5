# cython: binding=False
"""PyTorch's tensors as NumPy arrays over the same memory, and back, through DLPack.

``Tensor.numpy`` takes longer than a small kernel, refuses bfloat16, and leaves the tensor's storage
fixed in size for good.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

from gradops._ext.adapters cimport dlpack
from gradops._ext.adapters.calling cimport call_with
from gradops._ext.common.array cimport PyArray_BYTES, PyArray_NewFromDescr, PyArrayObject, ndarray


cdef extern from "numpy/arrayobject.h":
    enum:
        NPY_MAXDIMS

    int _import_array() except -1
    int PyArray_SetBaseObject(void* array, void* base) except -1
    bint PyArray_CheckExact(object)
    int PyArray_NDIM(PyArrayObject*)
    Py_ssize_t PyArray_DIM(PyArrayObject*, int)
    void* PyArray_DESCR(PyArrayObject*)

cdef extern from "Python.h":
    bint is_running "Py_IsInitialized"() nogil


_import_array()
KINDS = {"i": dlpack.SIGNED, "u": dlpack.UNSIGNED, "f": dlpack.FLOAT, "V": dlpack.BFLOAT}
KINDS |= {"c": dlpack.COMPLEX, "b": dlpack.BOOL}


cdef void release(dlpack.Managed* managed) noexcept nogil:
    if is_running():
        with gil:
            Py_DECREF(<object>managed.owner)
    free(managed)


@cython.final
cdef class Borrower:
    def __init__(self, torch, dtypes):
        self.codes = {each: KINDS[each.kind] << 8 | 8 * each.itemsize for each in dtypes}
        self.dtypes = [None] * (dlpack.KINDS << 8)
        for dtype, code in self.codes.items():
            self.dtypes[code] = dtype
        self.to_dlpack, self.from_dlpack = torch._C._to_dlpack, torch._C._from_dlpack
        self.is_neg, self.is_conj = torch.Tensor.is_neg, torch.Tensor.is_conj

    cpdef array(self, tensor):
        """A read-only array, or ``None`` if the values do not plainly lie in the host's memory."""
        cdef Py_ssize_t[<int>NPY_MAXDIMS] shape, strides
        cdef int k
        cdef bint is_empty = False
        try:
            capsule = call_with(self.to_dlpack, <void*>tensor, NULL)
        except (RuntimeError, BufferError, ValueError):  # it is sparse or a wrapper, say
            return None
        cdef dlpack.Tensor* own = <dlpack.Tensor*>PyCapsule_GetPointer(capsule, b"dltensor")
        if own.device_type != dlpack.ON_HOST or own.kind >= dlpack.KINDS or own.rank > NPY_MAXDIMS:
            return None
        dtype = self.dtypes[own.kind << 8 | own.bits]
        if dtype is None or call_with(self.is_neg, <void*>tensor, NULL):
            return None
        if own.kind == dlpack.COMPLEX and self.is_conj(tensor):
            return None
        for k in range(own.rank):
            shape[k], strides[k] = own.shape[k], own.strides[k] * (own.bits // 8)
            is_empty |= shape[k] == 0
        if not is_empty and not dlpack.has_memory(own, tensor):
            return None
        Py_INCREF(dtype)  # NumPy keeps this reference, and the next
        if is_empty:
            return PyArray_NewFromDescr(ndarray, <void*>dtype, own.rank, shape, NULL, NULL, 0, NULL)
        result = PyArray_NewFromDescr(
            ndarray, <void*>dtype, own.rank, shape, strides, own.data + own.offset, 0, NULL
        )
        Py_INCREF(capsule)
        PyArray_SetBaseObject(<void*>result, <void*>capsule)
        return result

    cpdef tensor(self, result):
        """Of a packed array, or of each in a tuple that is not ``None``. A tensor stays one."""
        if type(result) is tuple:
            return tuple([self.tensor(each) for each in <tuple>result if each is not None])
        if not PyArray_CheckExact(result):
            return result
        cdef PyArrayObject* array = <PyArrayObject*>result
        cdef int k, rank = PyArray_NDIM(array), code = self.codes[<object>PyArray_DESCR(array)]
        cdef dlpack.Managed* managed = <dlpack.Managed*>malloc(sizeof(dlpack.Managed) + 16 * rank)
        if managed == NULL:
            raise MemoryError
        cdef int64_t* shape = <int64_t*>(managed + 1)
        cdef int64_t step = 1
        for k in reversed(range(rank)):
            shape[k], shape[rank + k] = PyArray_DIM(array, k), step
            step *= max(1, shape[k])
        managed.tensor = dlpack.Tensor(
            PyArray_BYTES(array), dlpack.ON_HOST, 0, rank, code >> 8, code & 255, 1, shape,
            shape + rank, 0,
        )
        Py_INCREF(result)
        managed.owner, managed.release = <void*>result, release
        capsule = PyCapsule_New(managed, b"dltensor", NULL)
        return call_with(self.from_dlpack, <void*>capsule, NULL)
