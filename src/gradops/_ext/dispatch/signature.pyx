# cython: binding=False
"""All that a plan may depend on, read from a call's arguments. _core/arguments.py decodes it.

*Words* hold each array's dtype, rank and flags, then the options, and last how ``out`` lies to the
inputs. Lengths and strides, and the options that are lengths, go apart into *sizes*.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.list cimport PyList_CheckExact
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.tuple cimport PyTuple_GetItem, PyTuple_New, PyTuple_SetItem
from libc.math cimport isfinite
from libc.stdlib cimport llabs, qsort
from libc.string cimport memcmp, memcpy

from gradops._ext.common.array cimport PyArrayObject, address, product
from gradops._ext.common.cache cimport new_array

import numpy as np


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArray_Descr:
        int type_num
        char byteorder

    enum:
        NPY_ARRAY_ALIGNED, NPY_ARRAY_C_CONTIGUOUS, NPY_ARRAY_WRITEABLE

    bint PyArray_CheckExact(object)
    bint PyArray_DescrCheck(object)
    bint is_numpy_scalar "PyArray_CheckAnyScalarExact"(object)
    object PyArray_FROM_O(object)
    object PyArray_NewCopy(PyArrayObject*, int order)
    int PyArray_NDIM(PyArrayObject*)
    int PyArray_FLAGS(PyArrayObject*)
    Py_ssize_t* PyArray_DIMS(PyArrayObject*)
    Py_ssize_t* PyArray_STRIDES(PyArrayObject*)
    Py_ssize_t PyArray_ITEMSIZE(PyArrayObject*)
    PyArray_Descr* PyArray_DESCR(PyArrayObject*)
    bint PyDataType_HASFIELDS(PyArray_Descr*)
    int _import_array() except -1


cpdef enum:
    # The kinds of parameter.
    ARRAY, ARRAYS, OUT, OUTS, SIZES, OPTION, SCALAR
    # The word of an array is 0 for ``None``. Otherwise it has these flags, and its rank.
    ON_HOST = 1, ON_DEVICE = 2, CONTIGUOUS = 4, ALIGNED = 8, WRITEABLE = 16
    LITERAL = 32, INTEGERS = 64  # it came as Python numbers; they are all integers
    RANK_SHIFT = 8
    # An ``Index`` has one of these, and its two lengths, before the word and sizes of its storage.
    CHECKED = -1, CHECKED_WITH_NEGATIVE = -2
    # The word of a sequence is 0 for ``None``, or its length plus 1, unless it is summed up. Outs
    # may have one layout, which is then given once, and may lie the same number of bytes apart.
    UNIFORM = -1, EVENLY_SPACED = -2
    # Inputs may have one shape. This, less the number of their distinct words, then precedes those.
    # The sizes are the shape, the length, and the place of an entry for each word.
    ALIKE = -2
    # The last word has two bits for each parameter. For ``out``, they tell if its entries meet.
    APART = 0, SAME_BYTES = 1, MEETS = 2

cdef enum:
    DEFAULT, NOTHING, INTEGER, SIZE, TRUTH, REAL, TUPLE, OBJECT, LATE  # what an option is
    LITTLE_BYTES = 4096

ADOPTERS = {}  # for each type of device array that has been met, the fields of its ``Adopter``
cdef dict adopters = ADOPTERS
cdef object FLOAT64 = np.dtype(np.float64)
_import_array()


cdef int reserve(Words* self, Py_ssize_t room) except -1:
    if room > self.room:
        room = max(2 * room, <Py_ssize_t>64)
        moved = PyMem_Realloc(self.data, room * sizeof(Py_ssize_t))
        if moved == NULL:
            raise MemoryError("cannot allocate the description of the arguments")
        self.data, self.room = <Py_ssize_t*>moved, room
    return 0


cdef inline int extend(Words* self, const Py_ssize_t* words, Py_ssize_t count) except -1:
    cdef Py_ssize_t i
    if self.count + count > self.room:
        reserve(self, self.count + count)
    for i in range(count):
        self.data[self.count + i] = words[i]
    self.count += count
    return 0


cdef inline int append(Words* self, Py_ssize_t word) except -1:
    return extend(self, &word, 1)


cdef object read(const Parameters* parameters, Py_ssize_t i, value):
    return (<tuple>parameters.roles)[i].read(<object>parameters.op, value)


cdef object borrow(op, value):
    cdef tuple adopter = adopters.get(type(value))
    return None if adopter is None else value if adopter[0] is None else adopter[0](op, value)


cpdef bint is_common(scalar):
    """Whether it is worth a plan of its own. On the host, a step reads any other."""
    if type(scalar) is float:
        return scalar == 0 or not isfinite(scalar)
    return type(scalar) is int and -1 <= scalar <= 1


cdef bint has_shape_of(PyArrayObject* array, PyArrayObject* like) noexcept:
    cdef Py_ssize_t k, rank = PyArray_NDIM(like)
    cdef bint is_same = PyArray_NDIM(array) == rank
    for k in range(rank * is_same):
        is_same &= PyArray_DIMS(array)[k] == PyArray_DIMS(like)[k]
    return is_same


cdef bint is_little(PyArrayObject* array) noexcept:
    cdef Py_ssize_t size = product(PyArray_DIMS(array), 0, PyArray_NDIM(array))
    return size * PyArray_ITEMSIZE(array) <= LITTLE_BYTES


cdef struct Span:
    Py_ssize_t space, low, high


cdef Span span_of(value, submission) except *:
    cdef PyArrayObject* array = <PyArrayObject*>value
    cdef Span span = Span(0, 0, 0)
    cdef Py_ssize_t k, reach
    if not PyArray_CheckExact(value):
        if value is not None:
            span.space, span.low, span.high = submission.bounds(value)
        return span
    span.low = <Py_ssize_t>address(value)
    span.high = span.low + PyArray_ITEMSIZE(array)
    for k in range(PyArray_NDIM(array)):
        if PyArray_DIMS(array)[k] == 0:
            return Span(0, 0, 0)
        reach = (PyArray_DIMS(array)[k] - 1) * PyArray_STRIDES(array)[k]
        span.low, span.high = span.low + min(reach, 0), span.high + max(reach, 0)
    return span


cdef inline int relation(Span a, Span b) noexcept:
    if a.space != b.space or max(a.low, b.low) >= min(a.high, b.high):
        return APART
    return SAME_BYTES if a.low == b.low and a.high == b.high else MEETS


cdef int compare_starts(const void* first, const void* second) noexcept nogil:
    cdef Span a = (<const Span*>first)[0], b = (<const Span*>second)[0]
    if a.space != b.space:
        return -1 if a.space < b.space else 1
    return (a.low > b.low) - (a.low < b.low)


cdef int relate(const Span* outs, Py_ssize_t count, value, submission) except -1:
    cdef int found = APART
    cdef Py_ssize_t i
    if type(value) is tuple:
        for each in <tuple>value:
            found |= relate(outs, count, each, submission)
        return found
    cdef Span span = span_of(value, submission)
    for i in range(count):
        found |= relation(outs[i], span)
    return found


cdef class Checked:
    """What a call reads of an ``Index``."""

    def __cinit__(self, storage, Py_ssize_t entries, Py_ssize_t length, bint has_negative):
        self.storage, self.entries, self.length = storage, entries, length
        self.has_negative, self.is_on_host = has_negative, PyArray_CheckExact(storage)


@cython.final
cdef class Signature:
    def __cinit__(self):
        self.objects, self.on_device = [], []

    def __dealloc__(self):
        PyMem_Free(self.words.data)
        PyMem_Free(self.sizes.data)
        PyMem_Free(self.kept.data)
        PyMem_Free(self.slots.data)

    cdef int clear(self) except -1:
        """After every call."""
        while self.kept.count:
            self.kept.count -= 1
            Py_DECREF(<object><void*>self.kept.data[self.kept.count])
        if self.has_objects or self.has_device:
            self.objects, self.on_device = [], []
        self.has_objects = self.has_device = False
        return 0

    cdef void* keep(self, value) except NULL:
        append(&self.kept, <Py_ssize_t><void*>value)
        Py_INCREF(value)
        return <void*>value

    cdef int describe_arrays(self, bint sums_up) except -1:
        """Fills their slots. Only a plan for the host can take a sequence that it ``sums_up``."""
        cdef const char* kind = self.parameters.kinds
        cdef Py_ssize_t i, head, first, count = self.parameters.count
        cdef void** given = <void**>self.slots.data + FIRST_ARGUMENT
        self.words.count = self.sizes.count = self.pattern = self.has_summary = 0
        for i in range(count):
            given[count + i] = <void*>None
            if kind[i] <= OUTS and given[i] == <void*>None:
                append(&self.words, 0)
            elif kind[i] == ARRAY or kind[i] == OUT:
                given[count + i] = self.add_array(given[i], i, -1)
            elif kind[i] <= OUTS:
                value, head, first = <object>given[i], self.words.count, self.sizes.count
                if type(value) is not tuple and type(value) is not list:
                    value = read(self.parameters, i, value)
                given[i] = self.keep(tuple(value))
                given[count + i] = self.keep(self.add_arrays(<tuple>given[i], i))
                if sums_up and kind[i] == OUTS:
                    self.sum_up_outs(given[count + i], head, first)
                elif sums_up:
                    self.sum_up_pieces(given[count + i], head, first)
        return 0

    cdef int describe_options(self, bint on_host) except -1:
        """Leaves each in a form that cannot change."""
        cdef const char* kind = self.parameters.kinds
        cdef Py_ssize_t i, words, sizes
        cdef void** given = <void**>self.slots.data + FIRST_ARGUMENT
        for i in range(self.parameters.count):
            if kind[i] == OPTION and given[i] == self.parameters.defaults[i]:
                append(&self.words, DEFAULT)
            elif kind[i] == SCALAR and on_host and not is_common(<object>given[i]):
                append(&self.words, LATE)
            elif kind[i] > OUTS:
                value, words, sizes = <object>given[i], self.words.count, self.sizes.count
                if PyList_CheckExact(value):
                    given[i] = self.keep(tuple(<list>value))
                if not self.add_option(<object>given[i], kind[i] == SIZES):
                    self.words.count, self.sizes.count = words, sizes
                    given[i] = self.keep(read(self.parameters, i, value))
                    if not self.add_option(<object>given[i], kind[i] == SIZES):
                        self.add_object(<object>given[i])
        return 0

    cdef void* add_array(self, void* given, Py_ssize_t parameter, Py_ssize_t entry) except NULL:
        cdef Py_ssize_t j, k, word = 0
        cdef Checked index
        if not PyArray_CheckExact(<object>given):
            value = <object>given
            if value is None:
                append(&self.words, 0)
                return given
            if isinstance(value, Checked) and (<tuple>self.parameters.roles)[parameter].is_index:
                index = <Checked>value
                append(&self.words, CHECKED_WITH_NEGATIVE if index.has_negative else CHECKED)
                append(&self.sizes, index.entries)
                append(&self.sizes, index.length)
                return self.add_array(<void*>index.storage, parameter, entry)
            if type(value) is float and self.parameters.kinds[parameter] < OUT:
                word, value = LITERAL, new_array(0, NULL, FLOAT64)
                (<double*>address(value))[0] = <object>given
            elif is_numpy_scalar(value) and self.parameters.kinds[parameter] < OUT:
                word, value = LITERAL if isinstance(value, float) else 0, PyArray_FROM_O(value)
            elif (borrowed := borrow(<object>self.parameters.op, value)) is not None:
                value, word = borrowed, ON_DEVICE
            else:
                role = (<tuple>self.parameters.roles)[parameter]
                value, word = role.read_array(<object>self.parameters.op, value, entry)
            if word == ON_DEVICE:
                self.add_device_array(value, (<tuple>adopters[type(<object>given)])[1])
                return <void*>value
            given = self.keep(value)
        cdef PyArrayObject* array = <PyArrayObject*>given
        cdef PyArray_Descr* dtype = PyArray_DESCR(array)
        cdef int flags = PyArray_FLAGS(array), rank = PyArray_NDIM(array)
        word |= ON_HOST | rank << RANK_SHIFT | <Py_ssize_t>dtype.byteorder << 16
        word |= <Py_ssize_t>dtype.type_num << 24 | <Py_ssize_t>PyDataType_HASFIELDS(dtype) << 7
        word |= (ALIGNED if flags & NPY_ARRAY_ALIGNED else 0)
        word |= (WRITEABLE if flags & NPY_ARRAY_WRITEABLE else 0)
        append(&self.words, word | (CONTIGUOUS if flags & NPY_ARRAY_C_CONTIGUOUS else 0))
        extend(&self.sizes, PyArray_DIMS(array), rank)
        cdef const Py_ssize_t* strides = PyArray_STRIDES(array)
        if not flags & NPY_ARRAY_C_CONTIGUOUS:
            extend(&self.sizes, strides, rank)
            for j in range(rank):
                for k in range(j):
                    self.pattern = 3 * self.pattern + (llabs(strides[j]) > llabs(strides[k]))
        return given

    cdef int add_device_array(self, borrowed, submit) except -1:
        if self.has_device and submit is not self.submit:
            raise ValueError(
                f"{<object>self.parameters.op}: there are both CUDA and OpenCL arrays, expected "
                "one kind"
            )
        self.on_device.append(borrowed)
        self.submit, self.has_device = submit, True
        return append(&self.words, ON_DEVICE)

    cdef tuple add_arrays(self, tuple values, Py_ssize_t parameter):
        cdef Py_ssize_t i, count = len(values)
        cdef tuple arrays = PyTuple_New(count)
        append(&self.words, count + 1)
        for i in range(count):
            array = <object>self.add_array(PyTuple_GetItem(values, i), parameter, i)
            Py_INCREF(array)
            PyTuple_SetItem(arrays, i, array)
        return arrays

    cdef int sum_up_pieces(self, void* arrays, Py_ssize_t head, Py_ssize_t first) except -1:
        """Rewrites their words from ``head`` and their sizes from ``first``, if they are ``ALIKE``.

        Small ones are packed here, in less time than a step would take.
        """
        cdef Py_ssize_t i, k, word, kinds = 0, count = self.words.data[head] - 1
        cdef Py_ssize_t* words = self.words.data + head + 1
        cdef PyArrayObject* like = NULL
        cdef PyArrayObject* array
        for i in range(count):
            array = <PyArrayObject*>PyTuple_GetItem(<object>arrays, i)
            like = array if words[i] and like == NULL else like
            if words[i] and not (words[i] & ON_HOST and has_shape_of(array, like)):
                return 0
        if like == NULL:
            return 0
        self.sizes.count, self.pattern, self.has_summary = first, 0, True
        extend(&self.sizes, PyArray_DIMS(like), PyArray_NDIM(like))
        append(&self.sizes, count)
        for i in range(count):
            word = words[i] & ~<Py_ssize_t>WRITEABLE
            array = <PyArrayObject*>PyTuple_GetItem(<object>arrays, i)
            if word and not word & CONTIGUOUS and is_little(array):
                packed, word = PyArray_NewCopy(array, 0), word | CONTIGUOUS | ALIGNED
                Py_INCREF(packed)
                PyTuple_SetItem(<object>arrays, i, packed)
            k = 0
            while k < kinds and words[k] != word:
                k += 1
            if k == kinds:
                words[k], kinds = word, kinds + 1
                append(&self.sizes, i)
        self.words.data[head], self.words.count = ALIKE - kinds, head + 1 + kinds
        return 0

    cdef int sum_up_outs(self, void* arrays, Py_ssize_t head, Py_ssize_t first) except -1:
        """Likewise, if they are ``UNIFORM``."""
        cdef const Py_ssize_t* words = self.words.data + head + 1
        cdef Py_ssize_t i, count = self.words.data[head] - 1
        if count < 2 or not words[0] & ON_HOST:
            return 0
        cdef const Py_ssize_t* sizes = self.sizes.data + first
        cdef Py_ssize_t each = (self.sizes.count - first) // count
        if memcmp(words, words + 1, (count - 1) * sizeof(Py_ssize_t)) or (
            each and memcmp(sizes, sizes + each, (count - 1) * each * sizeof(Py_ssize_t))
        ):
            return 0
        self.words.count, self.sizes.count, self.words.data[head] = head + 2, first + each, UNIFORM
        self.pattern, self.has_summary, outs = 0, True, <tuple>arrays
        append(&self.sizes, count)
        cdef Py_ssize_t spacing = address(outs[1]) - address(outs[0])
        for i in range(2, count):
            if address(outs[i]) - address(outs[i - 1]) != spacing:
                return 0
        self.words.data[head] = EVENLY_SPACED
        return append(&self.sizes, spacing)

    cdef bint add_option(self, value, bint are_sizes) except -1:
        """Whether it is of a plain type. Values that are merely equal get different words."""
        cdef int overflow = 0
        cdef double real
        cdef Py_ssize_t word
        if value is None:
            append(&self.words, NOTHING)
        elif value is True or value is False:
            append(&self.words, TRUTH | (value is True) << 8)
        elif type(value) is int:
            word = PyLong_AsLongLongAndOverflow(value, &overflow)
            if overflow:
                self.add_object(value)
            else:
                append(&self.words, SIZE if are_sizes else INTEGER)
                append(&self.sizes if are_sizes else &self.words, word)
        elif type(value) is tuple:
            append(&self.words, TUPLE | len(<tuple>value) << 8)
            for each in <tuple>value:
                if not (type(each) is int or type(each) is bool):
                    return False
                self.add_option(each, are_sizes)
        elif type(value) is float:
            real = value
            memcpy(&word, &real, sizeof(double))
            append(&self.words, REAL)
            append(&self.words, word)
        elif type(value) is str or type(value) is type or PyArray_DescrCheck(value):
            self.add_object(value)
        else:
            return False
        return True

    cdef int add_object(self, value) except -1:
        self.objects.append(value)
        self.has_objects = True
        return append(&self.words, OBJECT)

    cdef int relate_to_out(self, submission) except -1:
        """``out`` is the last parameter, if there is one."""
        cdef const char* kind = self.parameters.kinds
        cdef Py_ssize_t i, word = 0, count = 0, last = self.parameters.count - 1
        cdef void** arrays = <void**>self.slots.data + FIRST_ARGUMENT + last + 1
        if arrays[last] == <void*>None or kind[last] < OUT:
            return append(&self.words, 0)
        cdef tuple outs = <tuple>arrays[last] if kind[last] == OUTS else (<object>arrays[last],)
        # Their spans are kept for the moment behind the words.
        reserve(&self.words, self.words.count + len(outs) * sizeof(Span) // sizeof(Py_ssize_t))
        cdef Span* spans = <Span*>(self.words.data + self.words.count)
        for out in outs:
            spans[count] = span_of(out, submission)
            count += spans[count].low < spans[count].high
        if count > 1:
            qsort(spans, count, sizeof(Span), compare_starts)
        for i in range(1, count):  # if any two meet, two neighbours do
            if relation(spans[i - 1], spans[i]):
                word |= <Py_ssize_t>MEETS << 2 * last
        for i in range(last):
            if arrays[i] != <void*>None:
                word |= <Py_ssize_t>relate(spans, count, <object>arrays[i], submission) << 2 * i
        return append(&self.words, word)

    cdef object key(self, Py_ssize_t operation, submission):
        """A plan for a device holds for its own sizes alone. On the host, the order of strides and
        the lengths of 0 and 1 would fail most guards, so a hash of those keeps plans apart."""
        cdef Py_ssize_t i, count = self.words.count
        for i in range(self.sizes.count):
            self.pattern = 3 * self.pattern + min(<size_t>self.sizes.data[i], <size_t>2)
        append(&self.words, self.pattern)
        append(&self.words, operation)
        if submission is not None:
            extend(&self.words, self.sizes.data, self.sizes.count)
        key = PyBytes_FromStringAndSize(<char*>self.words.data, self.words.count * sizeof(void*))
        self.words.count = count
        if submission is not None:
            key = key, submission.layouts
        return (key, *self.objects) if self.has_objects else key
