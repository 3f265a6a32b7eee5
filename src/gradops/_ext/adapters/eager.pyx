# cython: binding=True
"""A call on plain tensors, and its backward pass, with no operator between them and gradops.

In Python, this takes as long as PyTorch's whole engine. Arguments are kept in their places, and a
set of places is a mask of bits.
"""

cimport cython
from cpython.dict cimport PyDict_Next
from cpython.ref cimport PyObject

from gradops._ext.adapters.calling cimport (
    call_with, call_with_none, call_with_tuple, item, new_tuple, set_item, tuple_size,
)
from gradops._ext.adapters.tensors cimport Borrower
from gradops._ext.dispatch.signature cimport Checked


cdef enum:
    MOST_PLACES = 16
    ON_HOST = 1, ON_GPU = 2


cdef inline bint is_option(void* value) noexcept:
    """Whether it is immutable, and read by gradops as it stands."""
    cdef void* kind = (<PyObject*>value).ob_type
    return (
        value == <void*>None or kind == <void*>bool or kind == <void*>int or kind == <void*>float
        or kind == <void*>complex or kind == <void*>str or isinstance(<object>value, Checked)
    )


@cython.final
cdef class Plain:
    """Tells whether a call can do without PyTorch's dispatcher, and reads its arguments."""

    cdef Borrower borrower
    cdef dict dtypes, forward_mode
    cdef object tensor, parameter, dtype_type, is_grad_enabled, set_eval_frame, count_modes
    cdef object has_functorch, has_function_mode, is_tracing, cuda_array

    def __init__(self, torch, Borrower borrower, dict dtypes, cuda_array):
        self.borrower, self.dtypes, self.cuda_array = borrower, dtypes, cuda_array
        self.tensor, self.parameter, self.dtype_type = torch.Tensor, torch.nn.Parameter, torch.dtype
        self.forward_mode = vars(torch.autograd.forward_ad)
        self.is_grad_enabled, self.is_tracing = torch.is_grad_enabled, torch._C._is_tracing
        self.set_eval_frame = torch._C._dynamo.eval_frame.set_eval_frame
        self.count_modes = torch._C._len_torch_dispatch_stack
        self.has_functorch = torch._C._are_functorch_transforms_active
        self.has_function_mode = torch._C._is_torch_function_mode_enabled

    cdef bint is_transformed(self) except -1:
        """Whether something has to see the operators of a forward pass."""
        return (
            call_with_none(self.has_functorch) or call_with_none(self.has_function_mode)
            or call_with_none(self.is_tracing)
        )

    cdef bint is_observed(self) except -1:
        """Whether something has to see those of either pass."""
        if call_with_none(self.count_modes):
            return True
        # torch.compile would trace the planners. In PyTorch 2.7, the getter corrupts a refcount.
        compiler = call_with(self.set_eval_frame, <void*>None, NULL)
        if compiler is not None:
            self.set_eval_frame(compiler)
            return True
        return <long>self.forward_mode["_current_level"] >= 0

    cdef array(self, value, bint is_checked, int* devices):
        """It adds where that lies to a set of ``devices``."""
        kind = type(value)
        if kind is not self.tensor and kind is not self.parameter:
            return None
        if value.is_cuda:
            devices[0] |= ON_GPU
            op, flag = "", <object>is_checked
            try:
                return call_with(self.cuda_array, <void*>op, <void*>value, <void*>flag, NULL)
            except (TypeError, RuntimeError):  # the operator has more to say
                return None
        devices[0] |= ON_HOST
        return self.borrower.array(value)

    cdef arrays(self, values, bint is_checked, int* devices):
        if type(values) is not list and type(values) is not tuple:
            return None
        cdef list arrays = []
        for each in values:
            if (array := self.array(each, is_checked, devices)) is None:
                return None
            arrays.append(array)
        return arrays or None

    cdef option(self, value):
        if type(value) is not tuple:
            return self.dtypes.get(value) if type(value) is self.dtype_type else None
        for each in <tuple>value:
            if not is_option(<void*>each):
                return None
        return value


@cython.final
cdef class Recording:
    """What a node's ``forward`` is to do."""

    cdef object result, to_save, call
    cdef bint may_be_dual


@cython.final
cdef class Eager:
    cdef Plain plain
    cdef object layout, run, gradient
    cdef dict places
    cdef void* defaults[MOST_PLACES]
    cdef void* gradient_defaults[MOST_PLACES]
    cdef int[MOST_PLACES] inputs, sources
    cdef int count, gradient_count, input_count, positional, passes, needs
    cdef int arrays, kept, dropped, choices
    cdef bint takes_pieces, gives_several
    cdef public object apply  # the node's

    def __init__(self, Plain plain, layout):
        """The fields of ``layout`` are described in torch/_layouts.py."""
        self.plain, self.layout = plain, layout
        self.run, self.gradient = layout.run, layout.gradient
        self.places = {name: i for i, name in enumerate(layout.names)}
        self.count, self.gradient_count = len(layout.names), len(layout.sources)
        assert max(self.count, self.gradient_count) < MOST_PLACES
        for i, default in enumerate(layout.defaults):
            self.defaults[i] = <void*>default
        for i, default in enumerate(layout.gradient_defaults):
            self.gradient_defaults[i], self.sources[i] = <void*>default, layout.sources[i]
        for i, place in enumerate(layout.inputs):
            self.inputs[i], self.input_count = place, i + 1
        self.arrays, self.kept, self.dropped = layout.arrays, layout.kept, layout.dropped
        self.choices = layout.choices
        self.positional, self.passes, self.needs = layout.positional, layout.passes, layout.needs
        self.takes_pieces, self.gives_several = layout.takes_pieces, layout.gives_several

    cdef bint bind(self, void** values, args, kwargs) except -1:
        cdef Py_ssize_t i, count = tuple_size(args), turn = 0
        cdef PyObject* name
        cdef PyObject* value
        if count > self.positional:
            return False
        for i in range(self.count):
            values[i] = item(args, i) if i < count else self.defaults[i]
        while PyDict_Next(kwargs, &turn, &name, &value):
            i = self.places.get(<object>name, -1)
            if i < count:
                return False
            values[i] = value
        return True

    def call(self, tuple args, dict kwargs, bint is_checked=False, /):
        """Returns ``None`` if the call needs more care, or is wrong."""
        cdef Plain plain = self.plain
        cdef void* values[MOST_PLACES]
        cdef int i, devices = 0
        if not self.bind(values, args, kwargs) or plain.is_transformed() or plain.is_observed():
            return None
        arrays = new_tuple(self.count)
        for i in range(self.count):
            value = <object>values[i]
            if self.takes_pieces and not i:
                value = plain.arrays(value, is_checked, &devices)
            elif self.arrays >> i & 1 and not is_option(values[i]):
                value = plain.array(value, is_checked, &devices)
            elif not is_option(values[i]):
                value = plain.option(value)
            elif type(value) is str and not self.choices >> i & 1:
                return None
            elif isinstance(value, Checked):
                devices |= ON_HOST if (<Checked>value).is_on_host else ON_GPU
            if (value is None and values[i] != <void*>None) or devices == ON_HOST | ON_GPU:
                return None
            set_item(arrays, i, value)
        try:
            result = plain.borrower.tensor(call_with(self.run, <void*>arrays, <void*>None, NULL))
        except (TypeError, ValueError) as error:
            if hasattr(error, "is_earlier"):
                raise
            return None  # the public function has more to say
        operands = self.operands(values)
        for i in range(1, tuple_size(operands)):
            if not is_option(item(operands, i)) and (<object>item(operands, i)).requires_grad:
                if call_with_none(plain.is_grad_enabled):
                    return self.attach(values, arrays, operands, result, False)
                break
        return result

    def record(self, tuple arguments, result, /):
        """For a result that came through the operator."""
        cdef void* values[MOST_PLACES]
        for i in range(self.count):
            values[i] = item(arguments, i)
        return self.attach(values, arguments, self.operands(values), result, True)

    cdef operands(self, void** values):
        """Of the node: a recording, and then the inputs."""
        cdef int i
        recording = Recording.__new__(Recording)
        if self.takes_pieces:
            return (recording, *<object>values[0])
        operands = new_tuple(1 + self.input_count)
        set_item(operands, 0, recording)
        for i in range(self.input_count):
            set_item(operands, 1 + i, <object>values[self.inputs[i]])
        return operands

    cdef attach(self, void** values, shaped, operands, result, bint may_be_dual):
        """The node's ``call`` has the arguments and the result, with a shape for each input that is
        dropped; the places of those that are saved tensors; and the inputs' dtypes, unless they are
        that of the result."""
        cdef int i, places = 0
        cdef Recording recording = <Recording>item(operands, 0)
        saved, tensors, dtypes = new_tuple(self.count + 1), (), None
        values[self.count] = <void*>result if self.kept >> self.count else <void*>None
        for i in range(self.count + 1):
            value = <object>values[i]
            if self.dropped >> i & 1:
                is_shaped = not (self.takes_pieces or is_option(values[i]))
                value = tuple((<object>item(shaped, i)).shape) if is_shaped else ()
                if self.takes_pieces and self.gradient is None:
                    value = [tuple(each.shape) for each in <object>values[i]]
            elif self.kept >> i & 1 and not is_option(values[i]):
                tensors, places, value = tensors + (value,), places | 1 << i, None
            set_item(saved, i, value)
        own = (result[0].dtype if result else None) if self.gives_several else result.dtype
        for i in range(1, tuple_size(operands)):
            each = <object>item(operands, i)
            if may_be_dual or (not is_option(<void*>each) and each.dtype is not own):
                dtypes = [getattr(each, "dtype", None) for each in operands[1:]]
                break
        recording.result, recording.to_save, recording.may_be_dual = result, tensors, may_be_dual
        recording.call = saved, places, dtypes
        return call_with_tuple(self.apply, operands)

    def forward(self, *arguments):
        """Of the node."""
        ctx = <object>item(arguments, 0)
        cdef Recording recording = <Recording?><object>item(arguments, 1)
        if recording.to_save:
            ctx.to_save = recording.to_save
        if recording.may_be_dual:
            results = recording.result if self.gives_several else [recording.result]
            ctx.save_for_forward(*recording.to_save, *results)
        if recording.may_be_dual or self.gives_several:
            ctx.set_materialize_grads(False)
        ctx.call = recording.call
        return recording.result

    cdef backward(self, ctx, saved, int places, tensors, grads):
        """Returns ``None`` if the pass needs more care."""
        cdef Plain plain = self.plain
        cdef int i, source, devices = 0
        cdef void* values[MOST_PLACES]
        if call_with_none(plain.is_grad_enabled) or plain.is_observed():
            return None
        if self.gives_several:
            g = plain.arrays(grads, True, &devices)
        else:
            g = plain.array(<object>item(grads, 0), True, &devices)
        if g is None:
            return None
        source = 0
        for i in range(self.count + 1):
            values[i] = item(tensors, source) if places >> i & 1 else item(saved, i)
            source += places >> i & 1
        wanted = ctx.needs_input_grad if self.input_count > 1 else None
        arguments = new_tuple(self.gradient_count)
        set_item(arguments, 0, g)
        for i in range(1, self.gradient_count):
            source = self.sources[i]
            value = <object>(self.gradient_defaults[i] if source < 0 else values[source])
            if source >= 0 and places >> source & 1:
                if (value := plain.array(value, True, &devices)) is None:
                    return None
            set_item(arguments, i, wanted[1:] if i == self.needs else value)
        if self.passes and not wanted[2]:
            return None, grads[0], None
        results = call_with(self.gradient, <void*>arguments, <void*>None, NULL)
        if type(results) is tuple:
            return (None, *[x if x is None else plain.borrower.tensor(x) for x in <tuple>results])
        result = plain.borrower.tensor(results)
        return (None, grads[0] if wanted[1] else None, result) if self.passes else (None, result)

    def shortcut(self, general):
        """The method that the engine calls. ``general`` takes over where more care is needed."""
        def apply(ctx, *grads):
            call = ctx.call
            cdef int places = <object>item(call, 1)
            tensors = ctx.saved_tensors if places else ()  # checkpointing lets them be read once
            found = None
            if item(call, 2) == <void*>None and self.gradient is not None:
                found = self.backward(ctx, <object>item(call, 0), places, tensors, grads)
            return general(ctx, tensors, grads) if found is None else found

        return apply
