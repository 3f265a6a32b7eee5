# cython: binding=False
"""A finished plan, and the loop that runs its steps. _core/plan.py writes one.

A run has *slots* for objects: the call's arguments, then what each step returns. It has *registers*
for integers: the call's sizes, then what the plan's instructions derive from them. The loop
keeps to C structs, since in the stable ABI even to count a reference takes a call.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.pycapsule cimport PyCapsule_CheckExact, PyCapsule_GetPointer
from cpython.ref cimport PyObject, Py_INCREF, Py_XDECREF
from cpython.tuple cimport PyTuple_GetItem, PyTuple_New, PyTuple_SetItem
from libc.string cimport memcmp, memcpy, memset

from gradops._ext.common.array cimport (
    Argument, Array, Entry, PyArray_NewFromDescr, address, kernel, ndarray,
)
from gradops._ext.common.cache cimport new_array, new_bytes


cdef extern from "numpy/arrayobject.h":
    enum:
        NPY_ARRAY_WRITEABLE

    int PyArray_SetBaseObject(void* array, void* base) except -1
    int _import_array() except -1

cdef extern from *:
    bint add_overflows "__builtin_add_overflow"(Py_ssize_t, Py_ssize_t, Py_ssize_t*)
    bint subtract_overflows "__builtin_sub_overflow"(Py_ssize_t, Py_ssize_t, Py_ssize_t*)
    bint multiply_overflows "__builtin_mul_overflow"(Py_ssize_t, Py_ssize_t, Py_ssize_t*)


# An instruction is one of these, and the registers of its result and its two operands. A comparison
# is a *guard*: the plan only holds if it comes out as its result's register says.
cpdef enum:
    MOVE, ADD, SUBTRACT, MULTIPLY, DIVIDE, LESS, EQUAL

cdef enum:
    CONSTANT, SLOT, ENTRY, NUMBER, VIEW, SEVERAL  # the sorts of operand
    MOST_ARGUMENTS = 16  # of a kernel
    MOST_SLOTS = 64  # of a plan that is called from Python
    STEP_BYTES = 768, OPERAND_BYTES = 128  # about what each keeps alive

_import_array()


cdef struct Source:
    int sort
    void* content  # a constant, a view's dtype, or the operands of a tuple
    const Source* owner  # of an entry, or of a view's memory
    Py_ssize_t place  # the slot, entry or register; an integer constant; a tuple's length
    Array like  # a view's rank and type


@cython.final
@cython.no_gc
cdef class Operand:
    """Where a step finds one of its arguments."""

    cdef Source source
    cdef Py_ssize_t count  # of the operands that it keeps alive
    cdef object content, owner

    def __getitem__(self, Py_ssize_t entry):
        return new_operand(ENTRY, None, self, entry)


cdef Operand new_operand(int sort, content, Operand owner, Py_ssize_t place):
    cdef Operand self = Operand.__new__(Operand)
    self.content, self.owner, self.count = content, owner, 1 if owner is None else 1 + owner.count
    self.source.sort, self.source.content, self.source.place = sort, <void*>content, place
    self.source.owner = NULL if owner is None else &owner.source
    return self


cdef tuple FIRST_SLOTS = tuple([new_operand(SLOT, None, None, k) for k in range(MOST_SLOTS)])
cdef Operand NONE = new_operand(CONSTANT, None, None, 0)
cdef Operand FALSE = new_operand(CONSTANT, False, None, 0)
# For the types that stand for something in a run: from the trace and one of them to an operand.
CONVERTERS = {}
cdef dict converters = CONVERTERS


def slot(Py_ssize_t place):
    return FIRST_SLOTS[place] if place < MOST_SLOTS else new_operand(SLOT, None, None, place)


def number(Py_ssize_t register):
    return new_operand(NUMBER, None, None, register)


def view(owner, dtype, int rank, Py_ssize_t register):
    """Its offset in bytes, its shape and its strides are in consecutive registers."""
    cdef Operand self = new_operand(VIEW, dtype, as_operand(owner, None), register)
    self.source.like = Array(NULL, rank, NULL, NULL, dtype.itemsize, ord(dtype.char))
    return self


cdef tuple operands(values, trace):
    return tuple([as_operand(each, trace) for each in values])


cdef Operand several(values, trace):
    cdef Operand self = new_operand(SEVERAL, operands(values, trace), None, len(values))
    for each in <tuple>self.content:
        self.count += (<Operand>each).count
    return self


cdef bint are_integers(tuple values) noexcept:
    for each in values:
        if type(each) is not int:
            return False
    return True


cdef Operand as_operand(value, trace):
    kind = type(value)
    if kind is Operand:
        return value
    if value is None or value is False:
        return NONE if value is None else FALSE
    if kind is int or kind is bool:
        return new_operand(CONSTANT, value, None, value if value.bit_length() < 64 else 0)
    if kind is list or (kind is tuple and not are_integers(value)):
        return several(value, trace)
    convert = converters.get(kind)
    return new_operand(CONSTANT, value, None, 0) if convert is None else convert(trace, value)


cdef object new_view(base, char* data, dtype, int rank, const Py_ssize_t* shape, const void* steps):
    Py_INCREF(dtype)  # NumPy keeps this reference, and the next
    result = PyArray_NewFromDescr(
        ndarray, <void*>dtype, rank, shape, <Py_ssize_t*>steps, data, NPY_ARRAY_WRITEABLE, NULL
    )
    Py_INCREF(base)
    PyArray_SetBaseObject(<void*>result, <void*>base)
    return result


cdef object value_of(const Source* self, void** slots, const Py_ssize_t* registers):
    cdef Py_ssize_t i
    cdef const Source* own
    if self.sort == SLOT:
        return <object>slots[self.place]
    if self.sort == CONSTANT:
        return <object>self.content
    if self.sort == ENTRY:
        return value_of(self.owner, slots, registers)[self.place]
    if self.sort == NUMBER:
        return registers[self.place]
    if self.sort == SEVERAL:
        entries = PyTuple_New(self.place)
        for i in range(self.place):
            own = &(<Operand>PyTuple_GetItem(<object>self.content, i)).source
            entry = value_of(own, slots, registers)
            Py_INCREF(entry)  # the tuple keeps this reference
            PyTuple_SetItem(entries, i, entry)
        return entries
    cdef const Py_ssize_t* shape = registers + self.place + 1
    owner = value_of(self.owner, slots, registers)
    cdef char* data = address(owner) + registers[self.place]
    cdef int rank = self.like.rank
    return new_view(owner, data, <object>self.content, rank, shape, shape + rank)


cdef struct Action:
    Entry entry  # NULL for a Python function
    void* function
    const Source* arguments
    const Source* each[MOST_ARGUMENTS]
    int count
    const Source* found  # NULL, or what is compared with ``expected``
    const Source* expected
    Py_ssize_t target


@cython.final
@cython.no_gc
cdef class Step:
    """A call of a kernel or of a Python function, unless two operands are equal."""

    cdef Action action
    cdef tuple kept

    def __init__(self, function, arguments, Py_ssize_t target, trace, unless=None):
        cdef Operand given = several(arguments, trace), pair = unless and several(unless, trace)
        cdef Action* action = &self.action
        self.kept = function, given, pair
        action.function, action.arguments, action.target = <void*>function, &given.source, target
        if pair is not None:
            action.found = &(<Operand>pair.content[0]).source
            action.expected = &(<Operand>pair.content[1]).source
        if PyCapsule_CheckExact(function):
            assert len(arguments) <= MOST_ARGUMENTS
            action.entry = <Entry>PyCapsule_GetPointer(function, b"gradops.kernel")
            for each in given.content:
                action.each[action.count] = &(<Operand>each).source
                action.count += 1


cdef object run_kernel(const Action* action, void** slots, const Py_ssize_t* registers):
    cdef Argument arguments[MOST_ARGUMENTS]
    cdef Argument* argument
    cdef const Source* source
    cdef object held = None
    cdef int i
    for i in range(action.count):
        source, argument = action.each[i], arguments + i
        argument.array = source.like
        if source.sort == VIEW:
            argument.array.shape = registers + source.place + 1
            argument.array.strides = argument.array.shape + source.like.rank
            if source.owner.sort == SLOT:
                argument.array.data = address(<object>slots[source.owner.place])
            elif source.owner != &NONE.source:
                argument.array.data = address(value_of(source.owner, slots, registers))
            argument.array.data += registers[source.place]
        elif source.sort == CONSTANT:
            argument.number, argument.value = source.place, source.content
        elif source.sort == NUMBER:
            argument.number = registers[source.place]
        elif source.sort == SLOT:
            argument.value = slots[source.place]
        else:
            held = value_of(source, slots, registers), held
            argument.value = <void*>(<tuple>held)[0]
    return action.entry(arguments, arguments[0].array.data)


@cython.final
cdef class Plan:
    def __init__(self, trace, sizes, given, slots, list steps, result):
        """It takes so many sizes, and ``given`` slots of ``slots`` in all."""
        cdef Py_ssize_t i
        cdef bytes traced, code
        self.kept, self.result = steps, as_operand(result, trace)
        self.traced, self.code = traced, code = trace.pack()
        self.size_count, self.given, self.slots, self.step_count = sizes, given, slots, len(steps)
        self.register_count = len(traced) // sizeof(void*)
        self.code_count = len(code) // sizeof(int)
        self.registers, self.instructions = <Py_ssize_t*><char*>traced, <int*><char*>code
        self.order = PyBytes_FromStringAndSize(NULL, self.step_count * sizeof(void*))
        self.steps = <void**><char*>self.order
        self.weight = len(traced) + len(code) + STEP_BYTES * (1 + len(steps))
        self.weight += OPERAND_BYTES * (<Operand>self.result).count
        for i in range(self.step_count):
            self.steps[i] = &(<Step?>steps[i]).action
            self.weight += OPERAND_BYTES * (<Operand>(<Step>steps[i]).kept[1]).count

    def __call__(self, *arguments):
        """For a short plan of fixed sizes."""
        cdef void* slots[MOST_SLOTS]
        cdef Py_ssize_t i
        assert len(arguments) == self.given and self.slots <= MOST_SLOTS
        for i in range(self.given):
            slots[i] = <void*>arguments[i]
        return self.run(slots, self.registers)

    cdef const Py_ssize_t* admit(self, Py_ssize_t* r) noexcept:
        """``r`` holds a call's sizes, and has room. Returns its registers, if the guards hold."""
        cdef Py_ssize_t a, b, count = self.size_count
        if memcmp(r, self.registers, count * sizeof(void*)) == 0:
            return self.registers
        memcpy(r + count, self.registers + count, (self.register_count - count) * sizeof(void*))
        cdef const int* at = self.instructions
        cdef const int* end = at + self.code_count
        cdef bint fails = False
        while at < end and not fails:
            a, b = r[at[2]], r[at[3]]
            if at[0] == MOVE:
                r[at[1]] = a
            elif at[0] == MULTIPLY:
                fails = multiply_overflows(a, b, r + at[1])
            elif at[0] == LESS or at[0] == EQUAL:
                fails = r[at[1]] != (a < b if at[0] == LESS else a == b)
            elif at[0] == ADD:
                fails = add_overflows(a, b, r + at[1])
            elif at[0] == SUBTRACT:
                fails = subtract_overflows(a, b, r + at[1])
            elif b > 0:
                r[at[1]] = a // b - (a % b < 0)
            else:
                fails = True
            at += 4
        return NULL if fails else r

    cdef object run(self, void** slots, const Py_ssize_t* registers):
        """The given slots are borrowed, and there is room for the others."""
        cdef const Action* step
        cdef Py_ssize_t i
        memset(slots + self.given, 0, (self.slots - self.given) * sizeof(void*))
        try:
            for i in range(self.step_count):
                step = <const Action*>self.steps[i]
                if step.found != NULL and (
                    value_of(step.found, slots, registers)
                    == value_of(step.expected, slots, registers)
                ):
                    continue
                if step.entry != NULL:
                    returned = run_kernel(step, slots, registers)
                else:
                    returned = (<object>step.function)(*value_of(step.arguments, slots, registers))
                Py_INCREF(returned)
                slots[step.target] = <void*>returned
            return value_of(&(<Operand>self.result).source, slots, registers)
        finally:
            for i in range(self.given, self.slots):
                Py_XDECREF(<PyObject*>slots[i])


cdef object enter_empty(const Argument* a, const void* typed):
    return new_array(a[0].array.rank, a[0].array.shape, <object>a[1].value)


cdef object enter_scratch(const Argument* a, const void* typed):
    return new_bytes(a[0].number)


cdef object enter_rows(const Argument* a, const void* typed):
    """The slices of a packed array along its first axis, given its owner and its dtype."""
    cdef Array block = a[0].array
    cdef Py_ssize_t i
    return tuple([
        new_view(
            <object>a[1].value, block.data + i * block.strides[0], <object>a[2].value,
            block.rank - 1, block.shape + 1, NULL,
        )
        for i in range(block.shape[0])
    ])


EMPTY, SCRATCH = kernel(<void*>enter_empty), kernel(<void*>enter_scratch)
ROWS = kernel(<void*>enter_rows)
