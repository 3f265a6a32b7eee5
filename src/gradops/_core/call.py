"""A call while it is planned: its back end, its inputs, and where its results go."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gradops._core import context, dtypes, inputs, overlap, pages
from gradops._core.backend import Backend, Submission
from gradops._core.checks import check_addressable, check_same_shape
from gradops._core.plan import SUBMISSION, Plan
from gradops._core.roles import Scalar, VaryingScalar, read_scalar
from gradops._core.view import Buffer, DType, HostArray, Pieces, Shape, Value, View
from gradops._ext.dispatch import signature as words


class Result(NamedTuple):
    shape: tuple[Any, ...]  # a length is ``None`` if it depends on values
    dtype: DType
    copies: int | None = None  # if there is a sequence of so many


# From the arguments, as attributes, and ``op``, to a ``Result`` or a list of them (or ``None``s).
# Of an array it may read the shape and the dtype. Lengths may be symbolic.
ResultRule: TypeAlias = Callable[[Any], Any]


def like(name: str) -> ResultRule:
    """The rule for a result with the shape and the dtype of an argument."""
    return lambda a: Result(getattr(a, name).shape, getattr(a, name).dtype)


def of_x_shape(a: Any) -> Result:
    """The rule for a gradient that is told its shape."""
    return Result(a.x_shape, a.out_grad.dtype)


def like_x(a: Any) -> Result:
    """The rule for a gradient that is given the forward's input."""
    return Result(a.x.shape, a.out_grad.dtype)


def is_literal(array: View) -> bool:
    """Whether it came as Python numbers, which have no dtype of their own."""
    return bool(array.buffer.flags & words.LITERAL)


def holds_python_integers(array: View) -> bool:
    return bool(array.buffer.flags & words.INTEGERS)


def zero(dtype: DType) -> HostArray:
    return np.zeros((), dtype)


def _cast_scalar(op: str, name: str, value: Any, dtype: DType) -> HostArray:
    value = read_scalar(op, name, value)
    if type(value) is int:
        return (
            inputs.cast_by_value(op, name, value, np.asarray(value), dtype)
            if value
            else zero(dtype)
        )
    array = np.frombuffer(value.data, value.dtype) if type(value) is Scalar else np.asarray(value)
    dtypes.check_cast(op, name, array.dtype, dtype)
    return dtypes.cast(array.reshape(()), dtype)


class Call:
    """A planner reads each input with ``array``, checks it, asks ``result`` for a packed
    destination, runs primitives of ``backend`` into that, and returns ``finish(...)``."""

    def __init__(
        self,
        op: str,
        plan: Plan,
        submission: Submission | None,
        rule: ResultRule,
        arguments: dict[str, Any],
    ) -> None:
        self.op, self.plan = op, plan
        self.backend: Backend = (
            submission.backend(plan) if submission else context.host_backend(plan)
        )
        self._rule, self._arguments, self._declared = rule, arguments, None
        self._inputs: list[View] = []
        self._outs: dict[View, View] = {}  # the ``out`` that each destination stands for

    def declared(self) -> Any:
        """What the operation's rule says of its results."""
        self._declared = self._declared or self._rule(
            SimpleNamespace(op=self.op, **self._arguments)
        )
        return self._declared

    @property
    def host(self) -> Backend:
        return context.host_backend(self.plan)

    def array(self, name: str, array: Any, cast_to: Any = None) -> View:
        """An input where it is, checked to have a supported dtype that can be cast as asked."""
        if not isinstance(array, View):
            dtypes.check_dtype(self.op, name, object)  # which is how NumPy reads ``None``
        if cast_to is not None and holds_python_integers(array):
            cast = inputs.cast_by_value, self.op, name, array.buffer.given, array, cast_to
            return self.computed(array.shape, cast_to, *cast)
        if array.dtype not in dtypes.NATIVE:
            dtypes.check_dtype(self.op, name, array.dtype)
        if cast_to is not None:
            dtypes.check_cast(self.op, name, array.dtype, cast_to)
        self._inputs.append(array)
        return self._inputs[-1]

    def reals(self, name: str, value: Any, cast_to: DType | None = None) -> View:
        """An ``array`` that must have a real floating dtype."""
        array = self.array(name, value, cast_to)
        if dtypes.NATIVE[array.dtype] not in dtypes.REAL:
            raise TypeError(
                f"{self.op}: {name} has dtype {array.dtype}, expected a real floating dtype"
            )
        return array

    def floats(self, name: str, value: Any, cast_to: DType | None = None) -> View:
        """An ``array`` that must have a floating or complex dtype."""
        array = self.array(name, value, cast_to)
        if dtypes.NATIVE[array.dtype] not in dtypes.INEXACT:
            raise TypeError(
                f"{self.op}: {name} has dtype {array.dtype}, expected a floating or complex dtype"
            )
        return array

    def ordered(self, name: str, value: Any) -> View:
        """An ``array`` that must not be complex."""
        array = self.array(name, value)
        if array.dtype.kind == "c":
            raise TypeError(f"{self.op}: {name} has dtype {array.dtype}, expected a real dtype")
        return array

    def integers(self, name: str, value: Any) -> View:
        """An ``array`` that must have an integer dtype."""
        array = self.array(name, value)
        if array.dtype.kind not in "iu":
            raise TypeError(f"{self.op}: {name} has dtype {array.dtype}, expected an integer dtype")
        return array

    def scalar(self, name: str, value: Any, dtype: DType) -> HostArray | View:
        """One value, cast to ``dtype``. On the host, it may be left to a step."""
        if type(value) is not VaryingScalar:
            return _cast_scalar(self.op, name, value, dtype)
        _cast_scalar(self.op, name, value.present, dtype)  # so faults are found in one order
        return self.computed((), dtype, _cast_scalar, self.op, name, value.operand, dtype)

    def computed(self, shape: Shape, dtype: DType, function: Any, *arguments: Value) -> View:
        """The packed NumPy array that a Python function will return."""
        return View(Buffer(self.plan.run(function, *arguments), True), shape, dtype)

    def on_host(self) -> "Call":
        """For work that stays there, whatever the device."""
        call = object.__new__(Call)
        vars(call).update(vars(self), backend=self.host)
        return call

    def is_packed(self, array: View) -> bool:
        """As primitives need it, and on their device."""
        return array.on_host != self.backend.is_remote and array.is_packed

    def empty(self, shape: Shape, dtype: DType, is_result: bool = False) -> View:
        check_addressable(self.op, shape, dtype.itemsize)
        return self.backend.empty(shape, dtype, is_result)

    def zeros(self, shape: Shape, dtype: DType) -> View:
        """A result on the host, whose pages are untouched."""
        check_addressable(self.op, shape, dtype.itemsize)
        return self.computed(shape, dtype, pages.zeros, shape, dtype)

    def copy(self, array: View, dst: View) -> None:
        """Broadcast and cast an input into ``dst``."""
        if array.on_host and self.backend.is_remote and array.dtype != dst.dtype:
            # The source is often the wider: float64, say, from a Python list.
            array, source = self.host.empty(array.shape, dst.dtype), array
            self.host.copy(source, array)
        self.backend.copy(self.backend.load(array), dst)

    def packed(self, array: View, dtype: DType | None = None) -> View:
        """An input as primitives need it: as it is if it can be, else a packed, cast copy."""
        if dtype is None or dtype == dtypes.NATIVE[array.dtype]:
            array = self.backend.load(array)
            if array.is_packed:
                return array
            dtype = array.dtype
        dst = self.empty(array.shape, dtype)
        self.copy(array, dst)
        return dst

    def readable(self, array: View, dtype: DType | None = None) -> View:
        """``packed``, for the primitives that take any strides on a remote back end."""
        if self.backend.is_remote and (dtype is None or dtype == dtypes.NATIVE[array.dtype]):
            return self.backend.load(array)
        return self.packed(array, dtype)

    def expanded(self, array: View, shape: Shape) -> View:
        """``packed``, and broadcast to ``shape``."""
        if array.shape == shape:
            return self.packed(array)
        dst = self.empty(shape, dtypes.NATIVE[array.dtype])
        self.copy(array, dst)
        return dst

    def staged(self, array: View, dst: View) -> View:
        """A packed input for a primitive that can work in place: ``dst`` if that saves a copy."""
        is_out = self._outs.get(dst) is dst
        if array.dtype != dst.dtype or not self.is_packed(array):
            if is_out:
                return self.packed(array, dst.dtype)  # the primitive may yet run out of memory
            self.copy(array, dst.reshape(array.shape))
            return dst
        return dst if self.is_in_place(array, dst) else array

    def is_in_place(self, array: View, dst: View) -> bool:
        """Whether ``result`` has let ``dst`` be the very memory of this input."""
        return self._outs.get(dst) is dst and bool(array.buffer.relation)

    def result(self, out: Any, in_place: View | None = None, shape: Shape | None = None) -> View:
        """A packed destination: ``out`` itself if that is safe, even as the input ``in_place``.

        ``shape`` is for one whose rule leaves a length open.
        """
        declared = self.declared()
        shape, dtype = declared.shape if shape is None else shape, dtypes.NATIVE[declared.dtype]
        if out is None:
            return self.empty(shape, dtype, is_result=True)
        return self._destination(self.check_out("out", out, shape, dtype), in_place)

    def results(self, out: Any, declared: Sequence[Result | None]) -> list[Any]:
        """``result`` for each of several, or ``None`` for one that is not wanted."""
        if out is not None and out.count != len(declared):
            raise ValueError(f"{self.op}: out has {out.count} entries, expected {len(declared)}")
        entries = [None] * len(declared) if out is None else out.entries()
        dsts: list[View | None] = []
        for i, (entry, wanted) in enumerate(zip(entries, declared, strict=True)):
            if wanted is None and entry is not None:
                raise ValueError(f"{self.op}: out[{i}] is not needed, expected None")
            if wanted is None:
                dsts.append(None)
            elif entry is None:
                dsts.append(self.empty(wanted.shape, dtypes.NATIVE[wanted.dtype], is_result=True))
            else:
                self.check_out(f"out[{i}]", entry, wanted.shape, dtypes.NATIVE[wanted.dtype])
                dsts.append(self._destination(entry, None))
        if out is not None:
            self.keep_apart(out)
        return dsts

    def keep_apart(self, out: Pieces) -> None:
        """Refuses entries that share a byte."""
        if any(each and each.buffer.relation for each in out.distinct):
            self.plan.run(overlap.refuse_overlap, self.op, SUBMISSION, out.arrays)

    def apart_from_out(self, small: View) -> View:
        """An input, or a copy if it would keep another from being written in place."""
        if not small.buffer.relation:
            return small
        dst = self.empty(small.shape, dtypes.NATIVE[small.dtype])
        self.copy(small, dst)
        self._inputs.remove(small)
        return dst

    def is_strided_in_place(self, out: View, x: View) -> bool:
        """Whether ``out`` is the unpacked input ``x``, and no other input overlaps it. If so, it is
        a destination, for a primitive that takes any strides."""
        if self.is_packed(x) or self.backend.can_fail_late:
            return False
        self.check_out("out", out, x.shape, dtypes.NATIVE[x.dtype])
        if not self._coincides(x, out) or out.strides != x.strides:
            return False
        if any(each.buffer.relation for each in self._inputs if each is not x):
            return False
        self._outs[out] = out
        return True

    def finish(self, dst: View) -> Value:
        """What the caller receives for a destination. Only valid once every input has been read."""
        if (out := self._outs.get(dst)) is None:
            return self.backend.export(dst)
        if out is not dst and dst.size:
            self.backend.store(dst, out)
        self.backend.commit(out)
        return out.buffer.given

    def check_out(self, name: str, out: View, shape: Shape, dtype: DType) -> View:
        if not out.on_host:
            self.backend.await_readers(out)
        elif not all(each.on_host for each in self._inputs):
            raise ValueError(f"{self.op}: {name} is on the host, but an input is a device array")
        check_same_shape(self.op, name, out.shape, shape)
        if out.dtype != dtype:
            raise TypeError(f"{self.op}: {name} has dtype {out.dtype}, expected {dtype}")
        if not out.buffer.writeable:
            raise ValueError(f"{self.op}: {name} is read-only, expected a writable array")
        if overlap.overlaps_itself(out):
            raise ValueError(f"{self.op}: {name} overlaps itself (strides {out.strides})")
        return out

    def _coincides(self, source: View, out: View) -> bool:
        """Of arrays that are both packed, or have the same strides."""
        return bool(source.buffer.relation == words.SAME_BYTES) and source.dtype == out.dtype

    def _destination(self, out: View, in_place: View | None) -> View:
        direct = self.is_packed(out) and not self.backend.can_fail_late
        for source in self._inputs:
            if direct and source.buffer.relation:
                direct = source is in_place and source.is_packed and self._coincides(source, out)
        dst = out if direct else self.empty(out.shape, out.dtype)
        self._outs[dst] = out
        return dst
