# cython: binding=True
"""A call on plain tensors, and its backward pass, with no operator between them and gradops.

In Python, this takes as long as PyTorch's whole engine. Arguments are kept in their places.
"""

cimport cython

from gradops._ext.adapters.tensors cimport Borrower

import sys

cdef object ARRAY = sys.intern("array"), ARRAYS = sys.intern("arrays")


cdef inline bint is_option(value):
    """Whether it is immutable, and read by gradops as it stands."""
    kind = type(value)
    return value is None or kind is bool or kind is int or kind is float or kind is complex


@cython.final
cdef class Plain:
    """Tells whether a call can do without the dispatcher, and reads its arguments."""

    cdef Borrower borrower
    cdef tuple observers
    cdef dict dtypes, forward_mode
    cdef object tensor, parameter, dtype_type, is_grad_enabled, set_eval_frame

    def __init__(self, torch, Borrower borrower, dict dtypes, tuple observers):
        """``observers`` are functions that tell whether something has to see every operator."""
        self.borrower, self.dtypes, self.observers = borrower, dtypes, observers
        self.tensor, self.parameter, self.dtype_type = torch.Tensor, torch.nn.Parameter, torch.dtype
        self.forward_mode = vars(torch.autograd.forward_ad)
        self.is_grad_enabled = torch.is_grad_enabled
        self.set_eval_frame = torch._C._dynamo.eval_frame.set_eval_frame

    cdef bint is_observed(self) except -1:
        for observer in self.observers:
            if observer():
                return True
        # torch.compile would trace the planners. In PyTorch 2.7, the getter corrupts a refcount.
        if (compiler := self.set_eval_frame(None)) is not None:
            self.set_eval_frame(compiler)
            return True
        return <long>self.forward_mode["_current_level"] >= 0

    cdef array(self, value):
        kind = type(value)
        return self.borrower.array(value) if kind is self.tensor or kind is self.parameter else None

    cdef arrays(self, values):
        if type(values) is not list and type(values) is not tuple:
            return None
        cdef list arrays = []
        for each in values:
            if (array := self.array(each)) is None:
                return None
            arrays.append(array)
        return arrays or None

    cdef option(self, value):
        if type(value) is not tuple:
            return self.dtypes.get(value) if type(value) is self.dtype_type else None
        for each in <tuple>value:
            if not is_option(each):
                return None
        return value


@cython.final
cdef class Eager:
    cdef Plain plain
    cdef object run, gradient
    cdef dict places
    cdef tuple forms, inputs, kept, dropped, sources
    cdef list defaults, gradient_defaults
    cdef Py_ssize_t positional, passes, needs
    cdef bint takes_pieces, gives_several
    cdef public object record  # the node's ``apply``

    def __init__(self, Plain plain, layout):
        """The fields of ``layout`` are described in torch/_layouts.py."""
        self.plain, self.run, self.gradient = plain, layout.run, layout.gradient
        self.places = {name: i for i, name in enumerate(layout.names)}
        self.forms, self.defaults = tuple(map(sys.intern, layout.forms)), layout.defaults
        self.inputs, self.kept, self.dropped = layout.inputs, layout.kept, layout.dropped
        self.sources, self.gradient_defaults = layout.sources, layout.gradient_defaults
        self.positional, self.passes, self.needs = layout.positional, layout.passes, layout.needs
        self.takes_pieces, self.gives_several = layout.takes_pieces, layout.gives_several

    cdef list bind(self, tuple args, dict kwargs):
        cdef Py_ssize_t i, count = len(args)
        if count > self.positional:
            return None
        cdef list values = self.defaults[:]
        for i in range(count):
            values[i] = args[i]
        for name, value in kwargs.items():
            i = self.places.get(name, -1)
            if i < count:
                return None
            values[i] = value
        return values

    def call(self, tuple args, dict kwargs, /):
        """Returns ``None`` if the call needs more care, or is wrong."""
        cdef Plain plain = self.plain
        cdef Py_ssize_t i
        cdef list values = self.bind(args, kwargs)
        if values is None or plain.is_observed():
            return None
        cdef list arrays = values[:]
        for i in range(len(values)):
            if is_option(value := values[i]):
                continue
            if self.forms[i] is ARRAY:
                value = plain.array(value)
            else:
                value = plain.arrays(value) if self.forms[i] is ARRAYS else plain.option(value)
            if value is None:
                return None
            arrays[i] = value
        try:
            computed = self.run(tuple(arrays), None)
        except (TypeError, ValueError):  # the public function has more to say
            return None
        result = plain.borrower.tensor(computed)
        inputs = values[0] if self.takes_pieces else [values[i] for i in self.inputs]
        for each in inputs:
            if not is_option(each) and each.requires_grad:
                break
        else:
            return result
        if not plain.is_grad_enabled():
            return result
        return self.record((values, result, False), *inputs)

    def forward(self, ctx, tuple call, *inputs):
        """Of the node. ``call`` has the arguments, the result, and whether tangents may come.

        It leaves in ``ctx.call`` the arguments and the result, with a shape for each input that is
        dropped; the places of those that are saved tensors; and the inputs' dtypes, if they differ
        from the result's.
        """
        cdef list saved, places = [], tensors = []
        cdef Py_ssize_t i
        saved, result, may_be_dual = call
        saved.append(result)
        for i in self.kept:
            if not is_option(value := saved[i]):
                places.append(i)
                tensors.append(value)
                saved[i] = None
        saved[len(saved) - 1] = dtypes = None
        for i in self.dropped:
            value = saved[i]
            saved[i] = () if self.takes_pieces or is_option(value) else tuple(value.shape)
        results = result if self.gives_several else (result,)
        own = results[0].dtype if results else None
        for each in inputs:
            if may_be_dual or (not is_option(each) and each.dtype is not own):
                dtypes = [None if is_option(x) else x.dtype for x in inputs]
                break
        if tensors:
            ctx.to_save = tuple(tensors)
        if may_be_dual:
            ctx.save_for_forward(*tensors, *results)
        if may_be_dual or self.gives_several:
            ctx.set_materialize_grads(False)
        ctx.call = saved, places, dtypes
        return result

    cdef tuple backward(self, ctx, list saved, list places, tuple grads):
        """Returns ``None`` if the pass needs more care."""
        cdef Plain plain = self.plain
        cdef Py_ssize_t i, source
        if plain.is_grad_enabled() or plain.is_observed():
            return None
        cdef list arguments = self.gradient_defaults[:], found = [None]
        arguments[0] = plain.arrays(grads) if self.gives_several else plain.array(grads[0])
        if arguments[0] is None:
            return None
        for i, source in self.sources:
            if source not in places:
                arguments[i] = saved[source]
            elif (array := plain.array(saved[source])) is not None:
                arguments[i] = array
            else:
                return None
        if len(self.inputs) == 1:
            result = plain.borrower.tensor(self.gradient(tuple(arguments), None))
            return (None, *result) if self.takes_pieces else (None, result)
        wanted = ctx.needs_input_grad
        for i in range(self.passes):
            found.append(grads[0] if wanted[1 + i] else None)
        wanted = wanted[1 + self.passes:]
        if self.needs:
            arguments[self.needs] = wanted
        results = self.gradient(tuple(arguments), None) if True in wanted else (None,) * len(wanted)
        for each in results if type(results) is tuple else (results,):
            found.append(None if each is None else plain.borrower.tensor(each))
        return tuple(found)

    def shortcut(self, general):
        """The method that the engine calls. ``general`` takes over where more care is needed."""
        def apply(ctx, *grads):
            cdef list saved, places
            cdef Py_ssize_t i
            saved, places, dtypes = <tuple>ctx.call
            if places:
                saved, tensors = saved[:], <tuple>ctx.saved_tensors
                for i in range(len(places)):
                    saved[places[i]] = tensors[i]
            if dtypes is None and self.gradient is not None:
                if (found := self.backward(ctx, saved, places, grads)) is not None:
                    return found
            return general(ctx, saved, grads)

        return apply
