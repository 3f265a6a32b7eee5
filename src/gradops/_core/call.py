"""One call of an operation: its device, its inputs, and where its results go."""

import sys
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from gradops._core import dtypes, inputs, overlap
from gradops._core.backend import Array, Backend, DType, HostArray, RemoteBackend, Shape
from gradops._core.checks import check_addressable, check_same_shape, check_sequence
from gradops._core.context import current_device


def device_array_type() -> type | tuple[()]:
    """For ``isinstance``: PyOpenCL's array class if it has been imported, else nothing."""
    return getattr(sys.modules.get("pyopencl.array"), "Array", ())


class Call:
    """An operation reads each input with ``array``, checks it, asks ``result`` for a packed
    destination, runs primitives of ``backend`` into that, and returns ``finish(...)``.

    ``arguments`` are all that could be device arrays, ``out`` last. They decide the device.
    """

    __slots__ = ("_inputs", "_outs", "_resident", "backend", "op")

    def __init__(self, op: str, *arguments: Any, backend: Backend[Any, Any] | None = None) -> None:
        self.op = op
        self._inputs: list[Array] = []
        # The id of each destination that stands for an ``out``: that object, and its array.
        self._outs: dict[int, tuple[Any, Array]] = {}
        self._resident: dict[int, Array] = {}
        self.backend: Backend[Any, Any]
        if array_type := device_array_type():
            resident = [each for each in arguments if isinstance(each, array_type)]
            if resident:
                from gradops import _opencl

                self.backend, views = _opencl.adopt(op, resident)
                self._resident = dict(zip(map(id, resident), views, strict=True))
                return
        self.backend = backend or current_device()._backend(op)

    def dtype(self, spec: DTypeLike | None) -> DType | None:
        """An optional ``dtype`` argument."""
        return None if spec is None else dtypes.check_dtype(self.op, "dtype", spec)

    def array(self, name: str, value: Any, cast_to: DType | None = None) -> Array:
        """An input where it is, checked to have a supported dtype that can be cast as asked."""
        array: Array
        if type(value) is np.ndarray:
            array = value
        elif id(value) in self._resident:
            array = self._resident[id(value)]
        else:
            array = inputs.host_array(self.op, name, value)
            if cast_to is not None:
                integers = inputs.python_integers(value, array)
                if integers is not None:
                    array = inputs.cast_by_value(self.op, name, integers, cast_to)
        if array.dtype not in dtypes.NATIVE:
            dtypes.check_dtype(self.op, name, array.dtype)
        if cast_to is not None:
            dtypes.check_cast(self.op, name, array.dtype, cast_to)
        self._inputs.append(array)
        return array

    def reals(self, name: str, value: Any, cast_to: DType | None = None) -> Array:
        """An ``array`` that must have a real floating dtype."""
        array = self.array(name, value, cast_to)
        if dtypes.KIND[dtypes.NATIVE[array.dtype]] != dtypes.FLOAT:
            raise TypeError(
                f"{self.op}: {name} has dtype {array.dtype}, expected a real floating dtype"
            )
        return array

    def integers(self, name: str, value: Any) -> Array:
        """An ``array`` that must have an integer dtype."""
        array = self.array(name, value)
        if array.dtype.kind not in "iu":
            raise TypeError(f"{self.op}: {name} has dtype {array.dtype}, expected an integer dtype")
        return array

    def scalar(self, name: str, value: Any, dtype: DType) -> HostArray:
        """One value on the host, cast to ``dtype``."""
        if type(value) is int and value == 0:
            return zero(dtype)
        if isinstance(value, device_array_type()):
            raise TypeError(f"{self.op}: {name} is a device array, expected a scalar")
        array = np.asarray(self.array(name, value, dtype))
        if array.ndim:
            raise ValueError(f"{self.op}: {name} has shape {array.shape}, expected a scalar")
        return dtypes.cast(array, dtype)

    def empty(self, shape: Shape, dtype: DType, is_result: bool = False) -> Array:
        allocate = self.backend.empty_result if is_result else self.backend.empty
        try:
            array: Array = allocate(shape, dtype)
        except (MemoryError, ValueError, OverflowError) as error:
            check_addressable(self.op, shape, dtype.itemsize)
            size = np.prod(shape, dtype=object) * dtype.itemsize
            raise MemoryError(
                f"{self.op}: cannot allocate {size} bytes for shape {shape} of {dtype}"
            ) from error
        return array

    def zeros(self, shape: Shape, dtype: DType) -> HostArray:
        try:
            return np.zeros(shape, dtype)
        except (MemoryError, ValueError):  # this empties the cache, or else names the size
            self.empty(shape, dtype)
        return np.zeros(shape, dtype)

    def copy(self, array: Array, dst: Array) -> None:
        """Broadcast and cast an input into ``dst``."""
        if isinstance(array, np.ndarray) and self.backend.is_remote and array.dtype != dst.dtype:
            # The device may not have the source's type: float64, say, from a Python list.
            array = dtypes.cast(array, dst.dtype)
        self.backend.copy(self.backend.load(array), dst)

    def packed(self, array: Array, dtype: DType | None = None) -> Array:
        """An input as primitives need it: as it is if it can be, else a packed, cast copy."""
        backend = self.backend
        if dtype is None or dtype == dtypes.NATIVE[array.dtype]:
            if backend.is_packed(array):
                return array
            loaded: Array = backend.load(array)
            if backend.is_packed(loaded):
                return loaded
            array, dtype = loaded, loaded.dtype
        copy = self.empty(array.shape, dtype)
        self.copy(array, copy)
        return copy

    def readable(self, array: Array, dtype: DType | None = None) -> Array:
        """``packed``, for the primitives that take any strides on a remote back end."""
        if self.backend.is_remote and (dtype is None or dtype == dtypes.NATIVE[array.dtype]):
            loaded: Array = self.backend.load(array)
            return loaded
        return self.packed(array, dtype)

    def expanded(self, array: Array, shape: Shape) -> Array:
        """``packed``, and broadcast to ``shape``."""
        if array.shape == shape:
            return self.packed(array)
        copy = self.empty(shape, dtypes.NATIVE[array.dtype])
        self.copy(array, copy)
        return copy

    def staged(self, array: Array, dst: Array) -> Array:
        """A packed input for a primitive that can work in place: ``dst`` if that saves a copy."""
        if array.dtype != dst.dtype or not self.backend.is_packed(array):
            if id(dst) in self._outs and self._outs[id(dst)][1] is dst:
                return self.packed(array, dst.dtype)  # the primitive may yet run out of memory
            self.copy(array, dst.reshape(array.shape))
            return dst
        if self._outs and overlap.may_overlap(array, dst):
            return dst  # ``result`` allowed it, so they coincide
        return array

    def result(self, out: Any, shape: Shape, dtype: DType, in_place: Array | None = None) -> Array:
        """A packed destination: ``out`` itself if that is safe, even as the input ``in_place``."""
        if out is None:
            return self.empty(shape, dtype, is_result=True)
        return self._destination(out, self._check_out("out", out, shape, dtype), in_place)

    def apart_from(self, x: Array, small: Array) -> Array:
        """The input ``small``, or a copy if it would keep ``x`` from being written in place."""
        if not small.size or not overlap.may_overlap(small, x):
            return small
        copy = self.empty(small.shape, dtypes.NATIVE[small.dtype])
        self.copy(small, copy)
        self._inputs = [each for each in self._inputs if each is not small]
        return copy

    def strided_in_place(self, out: Any, x: Array) -> Array | None:
        """A destination for a primitive that takes any strides: ``out``, if that is the unpacked
        input ``x`` and no other input overlaps it."""
        if self.backend.is_packed(x) or self.backend.can_fail_late:
            return None
        array = self._check_out("out", out, x.shape, dtypes.NATIVE[x.dtype])
        if array.strides != x.strides or not overlap.coincide(array, x):
            return None
        if sum(overlap.may_overlap(each, array) for each in self._inputs) != 1:
            return None
        self._outs[id(array)] = out, array
        return array

    def results(
        self, outs: Sequence[Any], shapes: Sequence[Shape | None], dtype: DType
    ) -> list[Any]:
        """``result`` for each of several. A shape of ``None`` is a result that is not wanted."""
        given = {}
        for i, (out, shape) in enumerate(zip(outs, shapes, strict=True)):
            if out is not None:
                if shape is None:
                    raise ValueError(f"{self.op}: out[{i}] is not needed, expected None")
                given[i] = self._check_out(f"out[{i}]", out, shape, dtype)
        if len(given) > 1 and (pair := overlap.find_overlap(list(given.values()))):
            first, second = (list(given)[i] for i in pair)
            raise ValueError(f"{self.op}: out[{first}] and out[{second}] overlap")
        return [
            self._destination(outs[i], given[i], None)
            if i in given
            else (None if shape is None else self.empty(shape, dtype, is_result=True))
            for i, shape in enumerate(shapes)
        ]

    @property
    def has_out(self) -> bool:
        """Whether the caller would see what a failed call had written."""
        return bool(self._outs)

    def finish(self, dst: Array) -> Any:
        """What the caller receives for a destination. Only valid once every input has been read."""
        if not self._outs or id(dst) not in self._outs:
            return self.backend.export(dst)
        out, array = self._outs[id(dst)]
        if array is not dst and dst.size:
            self.backend.store(dst, array)
        self.backend.commit(out)
        return out

    def _check_out(self, name: str, out: Any, shape: Shape, dtype: DType) -> Array:
        array: Any
        if id(out) in self._resident:
            array = self._resident[id(out)]
            cast(RemoteBackend, self.backend).await_readers(array)
        elif not isinstance(out, np.ndarray):
            raise TypeError(
                f"{self.op}: {name} is {type(out).__name__}, expected a NumPy or PyOpenCL array"
            )
        elif self._resident and not all(isinstance(each, np.ndarray) for each in self._inputs):
            raise ValueError(f"{self.op}: {name} is on the host, but an input is a device array")
        else:
            array = out if type(out) is np.ndarray else inputs.host_array(self.op, name, out)
        check_same_shape(self.op, name, array.shape, shape)
        if array.dtype != dtype:
            raise TypeError(f"{self.op}: {name} has dtype {array.dtype}, expected {dtype}")
        if not (array.flags.writeable if isinstance(array, np.ndarray) else array.writeable):
            raise ValueError(f"{self.op}: {name} is read-only, expected a writable array")
        if not self.backend.is_packed(array) and overlap.overlaps_itself(array):
            raise ValueError(f"{self.op}: {name} overlaps itself (strides {array.strides})")
        checked: Array = array
        return checked

    def _destination(self, out: Any, array: Array, in_place: Array | None) -> Array:
        direct = self.backend.is_packed(array) and not self.backend.can_fail_late
        harmless = in_place  # once: the same array may have been given as another input too
        for source in self._inputs if direct else ():
            if not overlap.may_overlap(source, array):
                continue
            direct = (
                source is harmless
                and self.backend.is_packed(source)
                and overlap.coincide(source, array)
            )
            if not direct:
                break
            harmless = None
        dst = array if direct else self.empty(array.shape, array.dtype)
        self._outs[id(dst)] = out, array
        return dst


def out_entries(op: str, out: Any) -> tuple[Any, ...]:
    """The entries of an ``out`` for several results; none without one."""
    return () if out is None else check_sequence(op, "out", out)


def zero(dtype: DType) -> HostArray:
    return np.zeros((), dtype)
