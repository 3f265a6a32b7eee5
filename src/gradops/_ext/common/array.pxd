"""Arrays as the dispatcher hands them to a kernel.

Acquiring a typed memoryview from a NumPy array takes as long as a small kernel, so ``vector`` and
``cube`` fill one in from the plan. Arrays of any rank, or of a dtype that only the call knows, stay
an ``Array``.
"""

from cpython.bytes cimport PyBytes_CheckExact
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArrayObject:
        pass

    char* PyArray_BYTES(PyArrayObject*)
    char* PyBytes_AsString(object)
    # These two need NumPy's ``_import_array``.
    void* ndarray "(void *)&PyArray_Type"
    object PyArray_NewFromDescr(
        void* kind, void* dtype, int rank, const Py_ssize_t* shape, const Py_ssize_t* strides,
        void* data, int flags, void* parent,
    )


cdef struct Array:
    char* data  # NULL for ``None``
    int rank
    const Py_ssize_t* shape
    const Py_ssize_t* strides
    Py_ssize_t item_size
    char code  # ``dtype.char``

# Of a step of a plan: an array, an integer, or any other object.
cdef struct Argument:
    Array array
    Py_ssize_t number
    void* value

# ``typed`` is the first array's data, which gives a fused function its type.
ctypedef object (*Entry)(const Argument* arguments, const void* typed)


# Types that C lacks arrive as unsigned integers. As structs they get their own specialisations.
cdef struct Boolean:
    uint8_t byte

cdef struct Float16:
    uint16_t bits

cdef struct BFloat16:
    uint16_t bits

# A fused ``def`` function takes a const view of a struct only through a typedef.
ctypedef Boolean boolean
ctypedef Float16 float16
ctypedef BFloat16 bfloat16

ctypedef fused item:
    boolean
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t
    uint64_t
    float16
    bfloat16
    float
    double


cdef inline object kernel(void* entry):
    """An ``Entry`` as a plan holds it."""
    return PyCapsule_New(entry, b"gradops.kernel", NULL)


cdef inline char* address(memory) noexcept:
    """Of a NumPy array, or of scratch from ``new_bytes``."""
    if PyBytes_CheckExact(memory):
        return PyBytes_AsString(memory)
    return PyArray_BYTES(<PyArrayObject*>memory)


cdef inline Py_ssize_t product(const Py_ssize_t* lengths, int start, int stop) noexcept nogil:
    cdef Py_ssize_t k, size = 1
    for k in range(start, stop):
        size *= lengths[k]
    return size


cdef inline Py_ssize_t size_of(Array array) noexcept nogil:
    return product(array.shape, 0, array.rank)


cdef inline Py_ssize_t bytes_of(Array array) noexcept nogil:
    return size_of(array) * array.item_size


cdef inline Py_ssize_t distinct_items(Array array) noexcept nogil:
    cdef Py_ssize_t k, size = 1
    for k in range(array.rank):
        size *= array.shape[k] if array.strides[k] else 1
    return size


cdef inline item[::1] vector(Array array, const item* typed):
    """All of a packed array. A complex number is two items."""
    cdef item[::1] view = None
    view._data, view.shape[0], view.strides[0] = array.data, bytes_of(array), sizeof(item)
    view.shape[0] //= sizeof(item)
    return view


cdef inline item[:, :, ::1] cube(Array array, const item* typed):
    """A packed ``(outer, length, inner)``, whose rows are counted in items."""
    cdef item[:, :, ::1] view = None
    view._data, view.shape[0], view.shape[1] = array.data, array.shape[0], array.shape[1]
    view.shape[2] = array.shape[2] * array.item_size // sizeof(item)
    view.strides[0], view.strides[1] = array.strides[0], array.strides[1]
    view.strides[2] = sizeof(item)
    return view
