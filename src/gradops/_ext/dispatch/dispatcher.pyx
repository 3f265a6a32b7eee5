# cython: binding=False
"""A call of an operation: bind its arguments, find or make its plan, and run that.

No Python code runs while a list of plans is read or changed, so the GIL guards the caches.
"""

cimport cython
from cpython.dict cimport PyDict_Next
from cpython.ref cimport PyObject
from cpython.tuple cimport PyTuple_GetItem

from gradops._ext.common.team cimport default_float_mode, restore_float_mode
from gradops._ext.dispatch.plan cimport Plan
from gradops._ext.dispatch.signature cimport FIRST_ARGUMENT, Parameters, Signature, reserve

import itertools
from collections import deque


cdef extern from "common/threads.h":
    enum:
        LEAST_STACK

    bint has_enough_stack()


cdef enum:
    MOST_BYTES = 8 << 20  # of the plans of a device
    MOST_VARIANTS = 32  # plans of one key, for sizes that pass different guards
    MOST_PARAMETERS = 24  # each has two bits of a word
    MOST_SPARE_WORDS = 1 << 14

cdef object numbers = itertools.count()
cdef object usual = None  # the default device, once it has been found
cdef Signature spare = None  # that of the last call, whose memory the next one takes


@cython.final
cdef class PlanCache:
    """The oldest plans make room for a new one."""

    cdef dict variants
    cdef object order
    cdef readonly Py_ssize_t weight

    def __init__(self):
        self.clear()

    def clear(self):
        self.weight, self.variants, self.order = 0, {}, deque()

    cdef int add(self, key, Plan plan, Py_ssize_t key_words) except -1:
        plan.weight += key_words * sizeof(void*)
        if plan.weight > MOST_BYTES // 2:
            return 0
        cdef list plans, evicted = []  # to free one may run Python code
        entry, plans = (key, plan), self.variants.setdefault(key, [])
        self.order.append(entry)
        plans.insert(0, plan)
        self.weight += plan.weight
        del plans[MOST_VARIANTS:]  # their weight counts until they are the oldest
        while self.weight > MOST_BYTES:
            key, plan = entry = self.order.popleft()
            evicted.append(entry)
            self.weight -= plan.weight
            plans = self.variants.get(key)
            if plans and plan in plans:
                plans.remove(plan)
            if not plans:
                self.variants.pop(key, None)
        return 0


HOST_PLANS = PlanCache()
cdef PlanCache host_plans = HOST_PLANS


@cython.final
cdef class Dispatcher:
    cdef Parameters parameters
    cdef void* defaults[MOST_PARAMETERS]
    cdef Py_ssize_t number, positional
    cdef dict places
    cdef object op, kept, make_plan, chosen_device, default_device, host

    def __init__(self, op, tuple roles, make_plan, context):
        """``make_plan(slots, words, sizes)`` is called for a call that no plan admits."""
        kinds, parameters = bytes([role.kind for role in roles]), [each.parameter for each in roles]
        assert len(roles) <= MOST_PARAMETERS
        self.op, self.kept, self.make_plan = op, (kinds, roles), make_plan
        self.number = next(numbers)
        self.parameters = Parameters(kinds, NULL, len(roles), <void*>op, <void*>roles)
        self.parameters.defaults = &self.defaults[0]
        self.places = {each.name: i for i, each in enumerate(parameters)}
        self.positional = sum([each.kind != each.KEYWORD_ONLY for each in parameters])
        for i, each in enumerate(parameters):
            default = each.default
            self.defaults[i] = NULL if default is each.empty else <void*>default
        self.chosen_device, self.default_device = context.chosen.get, context.default_device
        self.host = context.host

    cdef int bind(self, void** given, tuple arguments, dict options) except -1:
        cdef Py_ssize_t i, count = len(arguments), turn = 0
        cdef PyObject* name
        cdef PyObject* value
        cdef bint fits = count <= (self.parameters.count if options is None else self.positional)
        for i in range(self.parameters.count):
            given[i] = PyTuple_GetItem(arguments, i) if i < count else self.defaults[i]
        while options is not None and PyDict_Next(options, &turn, &name, &value):
            i = self.places.get(<object>name, -1)
            given[max(i, 0)], fits = value, fits and i >= count
        for i in range(count, self.parameters.count):
            fits &= given[i] != NULL
        if not fits:
            raise TypeError(f"{self.op}: the arguments do not fit its signature")
        return 0

    def call(self, tuple arguments, dict options, device=None, bint only_plans=False, /):
        """On the device of the arrays, else on the current one. Results stay on a ``device``.

        Without ``options``, even those that are keywords come in their places. If it
        ``only_plans``, for the host, it finds every fault but those of values, and reads none.
        """
        global spare, usual
        if not has_enough_stack():
            raise MemoryError(
                f"this thread's stack is too small, expected {<int>LEAST_STACK} bytes or more; "
                "see threading.stack_size"
            )
        cdef Signature signature = Signature() if spare is None else spare
        spare, signature.parameters, mode = None, &self.parameters, default_float_mode()
        try:
            signature.slots.count = FIRST_ARGUMENT + 2 * self.parameters.count
            reserve(&signature.slots, signature.slots.count)
            self.bind(<void**>signature.slots.data + FIRST_ARGUMENT, arguments, options)
            signature.describe_arrays(True)
            if signature.has_device:
                submission = signature.submit(self.op, signature.on_device)
            else:
                chosen = self.chosen_device() if device is None else device
                if chosen is None:
                    chosen = usual = self.default_device() if usual is None else usual
                if chosen is self.host:
                    return self.run(host_plans, signature, None, None, only_plans)
                submission = chosen._submit(self.op, device is not None)
            if signature.has_summary:
                signature.on_device = []
                signature.describe_arrays(False)
            submission.begin()
            try:
                result = self.run(submission.plans, signature, submission, submission.buffers, 0)
            except BaseException as failure:
                submission.end(failure)
                raise
            submission.end(None)
            return result
        except MemoryError as error:  # memory is taken where the operation is not known
            if str(error).startswith(self.op):
                raise
            raise MemoryError(f"{self.op}: {error}") from error
        finally:
            restore_float_mode(mode)
            signature.clear()
            room = signature.words.room + signature.sizes.room + signature.slots.room
            spare = signature if room <= MOST_SPARE_WORDS else None

    cdef object run(
        self, PlanCache cache, Signature signature, submission, buffers, bint only_plans
    ):
        cdef const Py_ssize_t* registers = NULL
        cdef Py_ssize_t i
        cdef Plan plan
        cdef void** slots = <void**>signature.slots.data
        slots[0], slots[1] = <void*>submission, <void*>buffers
        signature.describe_options(submission is None)
        signature.relate_to_out(submission)
        key = signature.key(self.number, submission)
        cdef list plans = cache.variants.get(key)
        for i in range(0 if plans is None else len(plans)):
            plan = <Plan>plans[i]
            reserve(&signature.sizes, plan.register_count + 1)
            registers = plan.admit(signature.sizes.data)
            if registers != NULL:
                if i:
                    plans.insert(0, plans.pop(i))
                break
        if registers == NULL:
            given = [<object>slots[i] for i in range(signature.slots.count)]
            words = [signature.words.data[i] for i in range(signature.words.count)]
            sizes = [signature.sizes.data[i] for i in range(signature.sizes.count)]
            plan = self.make_plan(given, words, sizes)
            registers = plan.registers
            cache.add(key, plan, len(words) + len(sizes))
        if only_plans:
            return None
        reserve(&signature.slots, plan.slots)
        return plan.run(<void**>signature.slots.data, registers)
