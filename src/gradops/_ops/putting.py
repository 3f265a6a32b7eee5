"""The steps of put_along_axis and of its gradient."""

import math
from typing import Any, cast

import numpy as np

from gradops._core import dtypes
from gradops._core.backend import Extreme
from gradops._core.call import Call, zero
from gradops._core.checks import check_broadcasts
from gradops._core.groups import grouped_by
from gradops._core.layout import permute
from gradops._core.view import DType, View
from gradops._ops.take import AlongAxis

_ONE = np.ones((), dtypes.INT64)


class Putting:
    """Its arrays are packed, and folded as the *targets* in ``x`` or as the *entries* are."""

    def __init__(
        self, call: Call, indexing: AlongAxis, positions: View, include_self: bool
    ) -> None:
        self.call, self.backend, self.indexing = call, call.backend, indexing
        self._positions, self._include_self = positions, include_self

    def targets(self, dtype: DType) -> View:
        return self.call.empty(self.indexing.folded, dtype)

    def entries(self, dtype: DType) -> View:
        return self.call.empty(self.indexing.taken_folded, dtype)

    def spread(self, value: View, dtype: DType) -> View:
        """An input, as entries."""
        call, order, shape = self.call, self.indexing.order, self.indexing.taken_shape
        padded = check_broadcasts(call.op, "value of shape", value.shape, shape)
        value = value.restride(padded, (*[0] * (len(shape) - value.ndim), *value.strides))
        if padded != shape:
            call.copy(value.transpose(order), value := call.empty(permute(shape, order), dtype))
            return value.reshape(self.indexing.taken_folded)
        return call.packed(value.transpose(order), dtype).reshape(self.indexing.taken_folded)

    def _fresh_positions(self) -> View:
        """For a primitive that may overwrite them."""
        if self._positions.ndim == 1 or self._positions.shape[2] == 1 or self.backend.is_remote:
            return self._positions
        copy = self.call.empty(self._positions.shape, self._positions.dtype)
        self.backend.copy(self._positions, copy)
        return copy

    def assign(self, values: Any, dst: View, takes: bool = False) -> None:
        self.backend.put(self._positions, values, dst, takes)

    def exclude_self(self, dst: View, neutral: Any) -> None:
        if not self._include_self:
            self.assign(neutral, dst)

    def gather(self, src: View, dst: View) -> View:
        self.backend.gather(src, self._fresh_positions(), dst, None)
        return dst

    def _scatter(
        self, base: View | None, values: View, dst: View, reduction: Any, fill: Any
    ) -> None:
        groups = grouped_by(self._fresh_positions(), dst.shape[1])
        self.backend.scatter(base, groups, values, dst, reduction, fill)

    def add(self, values: View, dst: View) -> View:
        """``dst`` holds ``x``."""
        self.exclude_self(dst, zero(dst.dtype))
        self._scatter(dst, values, dst, "sum", None)
        return dst

    def count(self) -> View:
        """The terms of each mean."""
        counts, ones = self.targets(dtypes.INT64), self.entries(dtypes.INT64)
        for each in (counts, ones):
            self.backend.fill(each, _ONE)
        return self.add(ones, counts)

    def find_extremes(self, x: View, values: View, dst: View, which: Extreme) -> View:
        """Returns ``x`` as it takes part."""
        neutral = np.array(-math.inf if which == "max" else math.inf, dst.dtype)
        both = self.call.empty((2, dst.size), dst.dtype)
        own, arrived = both.part(0, dst.shape), both.part(dst.size, dst.shape)
        self.call.copy(x, own.reshape(x.shape))
        self.exclude_self(own, neutral)
        self._scatter(None, values, arrived, which, neutral)
        self.backend.find_extremes(both, dst.reshape((1, dst.size)), which)
        return own

    def share_among_ties(self, grad: View, x: View, value: View, which: Extreme, dsts: Any) -> None:
        dtype, backend = dtypes.NATIVE[x.dtype], self.backend
        values, best = self.spread(value, dtype), self.targets(dtype)
        own = self.find_extremes(x, values, best, which)
        marks = self.targets(dtypes.INT64), self.entries(dtypes.INT64)
        backend.choose(own, best, _ONE, zero(_ONE.dtype), marks[0])
        self.exclude_self(marks[0], zero(_ONE.dtype))
        rivals = self.gather(best, self.entries(dtype))
        backend.choose(values, rivals, _ONE, zero(_ONE.dtype), marks[1])
        backend.copy(marks[0], counts := self.targets(dtypes.INT64))
        self._scatter(counts, marks[1], counts, "sum", None)
        backend.divide_by_counts(grad, counts, shares := self.targets(grad.dtype))
        x_grad, value_grad = cast(list[View | None], dsts)
        if value_grad:
            backend.choose(
                marks[1], _ONE, self.gather(shares, value_grad), zero(grad.dtype), value_grad
            )
        if x_grad:
            backend.choose(marks[0], _ONE, shares, zero(grad.dtype), x_grad)
