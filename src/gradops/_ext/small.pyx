# cython: binding=False
"""Shortcuts for small, ordinary calls on the CPU, which the front end would take far longer to
check than a kernel takes to run.

Each function runs the kernels that the front end would, and returns the operation's result. It
diagnoses nothing: given anything unusual or wrong, it writes nothing and returns ``None``, and the
call goes the usual way.
"""

from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint64_t
from libc.stdlib cimport llabs

from gradops._ext.cache cimport new_array
from gradops._ext.ndarray cimport (
    NPY_ARRAY_ALIGNED, NPY_ARRAY_C_CONTIGUOUS, NPY_ARRAY_WRITEABLE, Layout, address, bytes_of,
    dtype_of, has_flags, layout_of,
)
from gradops._ext.plain cimport (
    MOST_AXES, Dims, as_tuple, broadcasts, dims_of, fold, has_dims, pad_rank, read_axes, read_axis,
    read_shape, reduced, size_of, splice, vector,
)

import numpy as np

from gradops._core import context, dtypes, overlap
from gradops._cpu import device, kernels as kernels_module
from gradops._ext import gather_strided


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        void* kind, void* dtype, int rank, const Py_ssize_t* shape, const Py_ssize_t* strides,
        void* data, int flags, void* parent,
    )
    int PyArray_SetBaseObject(void* array, void* base) except -1
    int _import_array() except -1


cdef enum:
    PACKED = NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_ALIGNED
    PACKED_AT_ONCE = 64 << 10  # bytes whose copy takes less time than the front end

_import_array()
# As C variables, these need no look-up in each call.
cdef object ndarray = np.ndarray, inexact = np.inexact
cdef object current_device = context.current_device
cdef object kernels = kernels_module, CPU = device.CPU
cdef object backend = CPU._backend("")
# Of any one array. Larger calls hardly notice the front end, and need its care for memory.
cdef Py_ssize_t most_bytes = 16 << 20


def set_limit(Py_ssize_t limit):
    """Returns the previous limit. With 0, no call takes a shortcut."""
    global most_bytes
    previous, most_bytes = most_bytes, limit
    return previous


cdef class Number:
    """What is known of a dtype."""

    cdef object dtype, storage, specimen
    cdef Number sum_type, mean_type
    cdef Py_ssize_t size
    cdef int parts
    cdef bint is_inexact, is_unsigned, is_index

    def __init__(self, dtype):
        self.dtype, self.storage, self.size = dtype, kernels.STORAGE[dtype], dtype.itemsize
        self.specimen = np.zeros(1, self.storage)
        self.parts = 2 if dtype.kind == "c" else 1
        self.is_inexact, self.is_unsigned = dtypes.KIND[dtype] >= dtypes.FLOAT, dtype.kind == "u"
        self.is_index = dtype in kernels.resolve_for


cdef dict tabulate_numbers():
    cdef dict numbers = {dtype: Number(dtype) for dtype in dtypes.KIND}
    cdef Number number
    for number in numbers.values():
        number.sum_type = numbers[dtypes.SUM_DTYPE[number.dtype]]
        number.mean_type = number if number.is_inexact else numbers[dtypes.FLOAT64]
    return numbers


cdef dict NUMBERS = tabulate_numbers()
cdef Number POSITION = NUMBERS[np.dtype(np.uint32)]


cdef Number number_at_any_size(x):
    """``None`` unless ``x`` is a non-empty NumPy array of a native, supported dtype."""
    if type(x) is not ndarray or layout_of(x).rank >= MOST_AXES or bytes_of(x) == 0:
        return None
    return NUMBERS.get(dtype_of(x))


cdef Number number_of(x):
    cdef Number number = number_at_any_size(x)
    return number if number is not None and bytes_of(x) <= most_bytes else None


cdef int copy(src, dst) except -1:
    kernels.copy.copy(src, dst, False)
    return 0


cdef object view(array, Dims dims, dtype, const Py_ssize_t* strides=NULL):
    Py_INCREF(dtype)  # NumPy keeps this reference, and the next
    result = PyArray_NewFromDescr(
        <void*>ndarray, <void*>dtype, dims.rank, dims.n, strides, address(array), 0, NULL
    )
    Py_INCREF(array)
    PyArray_SetBaseObject(<void*>result, <void*>array)
    return result


cdef object reals(array, Dims dims, Number number):
    """As a kernel's memoryview takes a packed array."""
    dims.n[dims.rank - 1] *= number.parts
    return view(array, dims, number.storage)


cdef object permuted(array, Dims order):
    cdef Layout layout = layout_of(array)
    cdef Dims dims = order, strides
    cdef int k
    for k in range(order.rank):
        dims.n[k], strides.n[k] = layout.shape[order.n[k]], layout.strides[order.n[k]]
    return view(array, dims, dtype_of(array), strides.n)


cdef object packed(x):
    if has_flags(x, PACKED):
        return x
    cdef Layout layout = layout_of(x)
    result = new_array(layout.rank, layout.shape, dtype_of(x))
    copy(x, result)
    return result


cdef bint lies_apart(array, other) noexcept:
    """Of packed arrays."""
    return (
        address(array) + bytes_of(array) <= address(other)
        or address(other) + bytes_of(other) <= address(array)
    )


cdef object destination(out, Dims dims, Number number, tuple inputs):
    """Where the result goes, if the call is still small, ordinary and on the CPU."""
    if size_of(dims) * number.size > most_bytes or current_device() is not CPU:
        return None
    if out is None:
        return new_array(dims.rank, dims.n, number.dtype)
    if number_of(out) is not number or not has_flags(out, PACKED | NPY_ARRAY_WRITEABLE):
        return None
    for array in inputs:
        if not has_flags(array, PACKED) or not lies_apart(array, out):
            return None
    return out if has_dims(out, dims) else None


def scan(x, axis, bint exclusive, bint reverse, bint widens, out, /):
    cdef Number number = number_of(x)
    cdef Py_ssize_t k = 0
    if number is None or not (axis is None or read_axis(axis, layout_of(x).rank, &k)):
        return None
    cdef Dims dims = vector(size_of(dims_of(x))) if axis is None else dims_of(x)
    cdef Number result = number.sum_type if widens else number
    dst = destination(out, dims, result, (x,))
    if dst is not None:
        src = packed(x)
        kernels.scan_for[number.dtype](
            reals(src, fold(dims, k), number), dst, result.size // result.parts, None, exclusive,
            reverse, False,
        )
    return dst


cdef Dims memory_order(x) noexcept:
    cdef Layout layout = layout_of(x)
    cdef Dims order
    cdef int k, place
    order.rank = layout.rank
    for k in range(layout.rank):
        place = k
        while place and llabs(layout.strides[order.n[place - 1]]) < llabs(layout.strides[k]):
            order.n[place] = order.n[place - 1]
            place -= 1
        order.n[place] = k
    return order


cdef int run_sum(
    terms, Number number, Dims dims, Dims kept, dst, Number result, Py_ssize_t divisor, masked
) except -1:
    if number.parts == 2:
        dims, kept = splice(dims, dims.rank, 0, vector(2)), splice(kept, kept.rank, 0, vector(2))
    strided, src = terms, number.specimen
    if has_flags(terms, PACKED):
        strided, src = None, reals(terms, vector(size_of(dims_of(terms))), number)
    kernels.reduce_for[number.dtype](
        src, as_tuple(dims), as_tuple(kept), dst, result is not number, result.is_inexact,
        number.is_unsigned, divisor, masked, strided,
    )
    return 0


cdef object sum_down(x, Number number, Dims kept, Dims dims, Number result, bint average, out):
    dst = destination(out, dims, result, (x,))
    if dst is None:
        return None
    cdef Py_ssize_t divisor = size_of(dims_of(x)) // size_of(kept) if average else 1
    if has_flags(x, PACKED):
        run_sum(x, number, dims_of(x), kept, dst, result, divisor, None)
        return dst
    cdef Dims order = memory_order(x)
    src, target = permuted(x, order), permuted(view(dst, kept, result.dtype), order)
    kept = dims_of(target)
    sums = target if has_flags(target, PACKED) else new_array(kept.rank, kept.n, result.dtype)
    run_sum(src, number, dims_of(src), kept, sums, result, divisor, None)
    if sums is not target:
        copy(sums, target)
    return dst


def reduce(x, axis, bint keepdims, bint average, out, /):
    cdef Number number = number_of(x)
    cdef uint64_t axes = 0 if number is None else read_axes(axis, layout_of(x).rank)
    if not axes:
        return None
    cdef Dims dims = dims_of(x)
    return sum_down(
        x, number, reduced(dims, axes, True), reduced(dims, axes, keepdims),
        number.mean_type if average else number.sum_type, average, out,
    )


def expand_grad(grad, x_shape, out, /):
    cdef Number number = number_of(grad)
    cdef Dims dims
    if number is None or not read_shape(x_shape, most_bytes, &dims):
        return None
    if not broadcasts(dims, dims_of(grad)):
        return None
    return sum_down(grad, number, pad_rank(dims, layout_of(grad).rank), dims, number, False, out)


def expand(x, shape, out, /):
    cdef Number number = number_of(x)
    cdef Dims dims
    if number is None or not read_shape(shape, most_bytes, &dims):
        return None
    dst = destination(out, dims, number, (x,)) if broadcasts(dims_of(x), dims) else None
    if dst is not None:
        copy(packed(x) if 2 * bytes_of(x) < bytes_of(dst) else x, dst)
    return dst


def reduce_grad(grad, x_shape, axis, bint keepdims, bint average, out, /):
    if type(grad) is not ndarray and isinstance(grad, (float, inexact)):
        grad = np.asarray(grad)
    cdef Number number = number_of(grad)
    cdef Dims dims
    if number is None or not read_shape(x_shape, most_bytes, &dims):
        return None
    cdef uint64_t axes = read_axes(axis, dims.rank)
    if not axes or not has_dims(grad, reduced(dims, axes, keepdims)):
        return None
    dst = destination(out, dims, number, (grad,)) if number.is_inexact or not average else None
    if dst is None:
        return None
    cdef Dims kept = reduced(dims, axes, True)
    values = src = packed(grad)
    if average:
        values = new_array(kept.rank, kept.n, number.dtype)
        kernels.divide_for[number.dtype](
            reals(src, vector(size_of(kept)), number), values, size_of(dims) // size_of(kept)
        )
    copy(view(values, kept, number.dtype), dst)
    return dst


cdef object as_one_array(tuple pieces, Number number):
    """Writable arrays of one layout that lie evenly spaced, as the slices of one."""
    if len(pieces) < 2 or number_at_any_size(pieces[0]) is not number:
        return None
    cdef Layout first = layout_of(pieces[0])
    cdef Dims dims = dims_of(pieces[0]), strides
    cdef Py_ssize_t i, k
    for i, piece in enumerate(pieces):
        if number_at_any_size(piece) is not number or not has_dims(piece, dims):
            return None
        if i == 1:
            strides.n[0] = address(piece) - first.data
        if i > 1 and address(piece) - first.data != i * strides.n[0]:
            return None
        for k in range(first.rank):
            strides.n[k + 1] = first.strides[k]
            if layout_of(piece).strides[k] != first.strides[k]:
                return None
        if not has_flags(piece, NPY_ARRAY_WRITEABLE):
            return None
    return view(pieces[0], splice(dims, 0, 0, vector(len(pieces))), number.dtype, strides.n)


def unstack(x, axis, out, /):
    """With ``out``, the work is in the number of pieces, so ``x`` may have any size."""
    cdef Number number = number_of(x) if out is None or not most_bytes else number_at_any_size(x)
    cdef Py_ssize_t k, first
    if number is None or layout_of(x).rank < 2 or not read_axis(axis, layout_of(x).rank, &first):
        return None
    cdef Dims order = dims_of(x)
    for k in range(order.rank):
        order.n[k] = first if k == 0 else k - (k <= first)
    src = permuted(x, order)
    if out is not None:
        block = as_one_array(tuple(out), number) if type(out) in (list, tuple) else None
        if block is None or not has_dims(block, dims_of(src)) or current_device() is not CPU:
            return None
        if overlap.may_overlap(x, block) or overlap.overlaps_itself(block):
            return None
        copy(src, block)
        return tuple(out)
    block = destination(None, dims_of(src), number, ())
    if block is None:
        return None
    copy(src, block)
    return tuple([block[k] for k in range(layout_of(block).shape[0])])


def stack(tuple xs, axis, out, /):
    cdef Number number = number_of(xs[0]) if xs else None
    cdef Py_ssize_t k
    if number is None or not read_axis(axis, layout_of(xs[0]).rank + 1, &k):
        return None
    cdef Dims dims = dims_of(xs[0])
    for x in xs:
        if number_of(x) is not number or not has_dims(x, dims):
            return None
    dims = splice(dims, k, 0, vector(len(xs)))
    dst = destination(out, dims, number, xs)
    if dst is not None:
        pieces = [packed(x) for x in xs]
        kernels.copy.move_stack(view(dst, fold(dims, k), number.dtype), pieces, True, False)
    return dst


cdef struct Indexing:
    Dims folded, taken, taken_folded


cdef object resolve(index, Dims dims, axis, bint wraps, Indexing* self):
    """The positions, if the index is valid."""
    cdef Number number = number_of(index)
    cdef Py_ssize_t k
    if number is None or not number.is_index or not read_axis(axis, dims.rank, &k):
        return None
    cdef Dims index_dims = dims_of(index), flat = vector(size_of(index_dims))
    if dims.rank + index_dims.rank > MOST_AXES or dims.n[k] >= 1LL << 32:
        return None
    self.folded = self.taken_folded = fold(dims, k)
    self.taken, self.taken_folded.n[1] = splice(dims, k, 1, index_dims), flat.n[0]
    positions, src = new_array(1, flat.n, POSITION.dtype), packed(index)
    is_valid = kernels.resolve_for[number.dtype](
        src if index_dims.rank == 1 else view(src, flat, number.dtype), positions, dims.n[k], wraps
    )
    return positions if is_valid else None


def gather(x, index, axis, bint duplicates, out, /):
    """If it ``duplicates``, the result is a copy of ``x`` and what was gathered."""
    cdef Number number = number_of(x) if duplicates else number_at_any_size(x)
    cdef Indexing at
    positions = None if number is None else resolve(index, dims_of(x), axis, True, &at)
    dst = None if positions is None else destination(out, at.taken, number, (x,))
    if dst is None:
        return None
    if not (duplicates or has_flags(x, PACKED)) and bytes_of(dst) < bytes_of(x):
        gather_strided.gather(x, positions, view(dst, at.taken_folded, number.dtype))
        return dst
    src = packed(x)
    duplicate = None
    if duplicates and src is x:
        duplicate = new_array(layout_of(x).rank, layout_of(x).shape, number.dtype)
    duplicated = kernels.gather.gather(
        view(src, at.folded, number.dtype), positions, dst, duplicate, False
    )
    if duplicate is not None and not duplicated:
        copy(x, duplicate)
    return (src if duplicate is None else duplicate, dst) if duplicates else dst


def scatter_add(x, x_shape, index, value, axis, out, bint wraps=True, /):
    """Into ``x``, or if that is ``None`` into zeros of ``x_shape``."""
    cdef Number number = number_of(value)
    cdef Dims dims
    cdef Indexing at
    if number is None:
        return None
    if number_of(x) is number:
        dims = dims_of(x)
    elif x is not None or not read_shape(x_shape, most_bytes, &dims):
        return None
    positions = resolve(index, dims, axis, wraps, &at)
    if positions is None or not has_dims(value, at.taken):
        return None
    dst = destination(out, dims, number, (value,) if x is None or x is out else (x, value))
    if dst is None:
        return None
    base, values = None if x is None else packed(x), packed(value)
    target = view(dst, at.folded, number.dtype)
    start = target if base is dst else base
    cdef Py_ssize_t length = at.folded.n[1], row = at.folded.n[2] * number.parts
    if kernels.scatter_sparse.suits(length, len(positions), row, number.size // number.parts):
        kernels.scatter_sparse_for[number.dtype](
            reals(values, at.taken_folded, number), start, positions, target, "sum"
        )
    elif kernels.scatter_direct.suits(length, len(positions), row):
        kernels.scatter_direct_for[number.dtype](
            reals(values, at.taken_folded, number), start, positions, target, "sum", False, False
        )
    else:
        backend.scatter(
            start, positions, view(values, at.taken_folded, number.dtype), target, "sum", None
        )
    return dst


def segment_sum(x, index, num_segments, axis, out, /):
    cdef Number number = number_of(x)
    cdef Py_ssize_t k
    if number is None or number.sum_type is not number or number_of(index) is None:
        return None
    if layout_of(index).rank != 1 or not read_axis(axis, layout_of(x).rank, &k):
        return None
    shape = (*x.shape[:k], num_segments, *x.shape[k + 1:])
    return scatter_add(None, shape, index, x, axis, out, False)


cdef tuple select(mask, Dims* x_dims):
    """As the CPU back end's ``select``. Pads ``x_dims`` to the rank of the result."""
    cdef Number number = number_of(mask)
    if number is None or number.size != 1:
        return None
    cdef int k, rank = max(layout_of(mask).rank, x_dims.rank)
    cdef Dims mask_dims = pad_rank(dims_of(mask), rank), dims = mask_dims
    x_dims[0] = pad_rank(x_dims[0], rank)
    for k in range(rank):
        dims.n[k] = max(dims.n[k], x_dims.n[k])
    if not (broadcasts(mask_dims, dims) and broadcasts(x_dims[0], dims)):
        return None
    if size_of(dims) > most_bytes:
        return None
    mask, shape = packed(mask), as_tuple(dims)
    if layout_of(mask).rank < rank:
        mask = mask.reshape(as_tuple(mask_dims))
    counts, count = kernels.mask.count(mask)
    return mask, counts, shape, <Py_ssize_t>count * (size_of(dims) // size_of(mask_dims))


def masked_select(x, mask, out, /):
    cdef Number number = number_of(x)
    if number is None or (bytes_of(x) > PACKED_AT_ONCE and not has_flags(x, PACKED)):
        return None  # the front end may find that it need not be packed
    cdef Dims dims = dims_of(x)
    cdef tuple selection = select(mask, &dims)
    dst = selection and destination(out, vector(selection[3]), number, (x, mask))
    if dst is not None and selection[3]:
        src = packed(x)
        kernels.mask.compress(view(src, dims, number.dtype), selection, dst, False)
    return dst


def masked_select_grad(grad, mask, x_shape, out, /):
    cdef Number number = number_of(grad)
    cdef Dims dims, padded, full
    if number is None or not read_shape(x_shape, most_bytes, &dims):
        return None
    padded = dims
    cdef tuple selection = select(mask, &padded)
    if selection is None or not has_dims(grad, vector(selection[3])):
        return None
    dst = destination(out, dims, number, (grad, mask))
    if dst is None:
        return None
    values = packed(grad)
    read_shape(selection[2], most_bytes, &full)
    if size_of(full) == size_of(dims):
        kernels.mask.spread(values, selection, view(dst, padded, number.dtype), False)
    else:
        run_sum(values, number, full, padded, dst, number, 1, (selection, values))
    return dst
