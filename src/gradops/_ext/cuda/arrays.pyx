# cython: binding=False
"""A CUDA array of any library, as a call sees it, and the quick way from a tensor to one."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_Clear
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int64_t

from gradops._ext.adapters cimport dlpack
from gradops._ext.adapters.calling cimport call_with, call_with_none

import math

from gradops._core.view import packed_strides


cdef enum:
    MOST_RANK = 16, MOST_LAYOUTS = 4096
    ALIGNMENT = 64  # as in _gpu/launch.py


cdef class CudaArray:
    def __init__(self, library, int gpu, address, layout, owner, bint is_checked=False):
        """``is_checked`` says that an earlier call has checked the index, the offsets or the mask
        of the call that takes this."""
        self.library, self.gpu, self.address = library, gpu, address
        self.layout, self.owner, self.is_checked = layout, owner, is_checked

    @property
    def shape(self):
        return self.layout.shape

    @property
    def dtype(self):
        return self.layout.dtype

    @property
    def strides(self):
        return self.layout.strides or packed_strides(self.shape, self.dtype.itemsize)

    @property
    def size(self):
        return math.prod(self.shape)


@cython.final
cdef class TensorReader:
    """Remembers the layouts that ``describe`` gives PyTorch's tensors. It knows one again through
    DLPack's exchange API, in a tenth of the time, where PyTorch has that."""

    cdef const dlpack.Exchange* exchange
    cdef dict layouts
    cdef object describe, library, is_neg, is_conj, is_grad_enabled, refuse_gradient

    def __init__(self, torch, library, describe, refuse_gradient):
        capsule = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        if PyCapsule_IsValid(capsule, b"dlpack_exchange_api"):
            self.exchange = <dlpack.Exchange*>PyCapsule_GetPointer(capsule, b"dlpack_exchange_api")
            self.exchange = self.exchange if self.exchange.major == 1 else NULL
        self.library, self.describe, self.refuse_gradient = library, describe, refuse_gradient
        self.is_neg, self.is_conj = torch.Tensor.is_neg, torch.Tensor.is_conj
        self.is_grad_enabled, self.layouts = torch.is_grad_enabled, {}

    def borrow(self, op, tensor, /):
        """For the plain functions."""
        if not tensor.is_cuda:
            return None
        if tensor.requires_grad and call_with_none(self.is_grad_enabled):
            self.refuse_gradient(op)
        return self.read(op, tensor, False)

    cpdef read(self, op, tensor, bint is_checked):
        """Of a CUDA tensor."""
        cdef dlpack.Tensor own
        cdef int64_t[1 + 2 * MOST_RANK] words
        cdef int k
        if self.exchange == NULL or self.exchange.view(<void*>tensor, &own):
            PyErr_Clear()
            return self.describe(op, tensor, is_checked)
        if (
            not dlpack.has_memory(&own, tensor) or own.rank > MOST_RANK
            or call_with(self.is_neg, <void*>tensor, NULL)
            or (own.kind == dlpack.COMPLEX and self.is_conj(tensor))
        ):
            return self.describe(op, tensor, is_checked)
        cdef size_t address = <size_t>own.data + own.offset
        words[0] = ((own.lanes << 8 | own.kind) << 8 | own.bits) * ALIGNMENT + address % ALIGNMENT
        for k in range(own.rank):
            words[1 + 2 * k], words[2 + 2 * k] = own.shape[k], own.strides[k]
        key = PyBytes_FromStringAndSize(<char*>words, (1 + 2 * own.rank) * sizeof(int64_t))
        cdef CudaArray array
        if (layout := self.layouts.get(key)) is None:
            if len(self.layouts) >= MOST_LAYOUTS:
                self.layouts.clear()
            array = self.describe(op, tensor, is_checked)
            self.layouts[key] = array.layout
            return array
        array = CudaArray.__new__(CudaArray)
        array.library, array.gpu, array.address = self.library, own.device_id, address
        array.layout, array.owner, array.is_checked = layout, tensor, is_checked
        return array
