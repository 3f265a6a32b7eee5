"""The Numba peer for segments and bags, in the manner of loops.py. Segments lie along axis 0.

A function is compiled for the width of its rows, as someone who knows that width would write it.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import njit

from .data import Array


def _on_rows(make: Callable[[int], Any]) -> Callable[..., Any]:
    """The first argument is made 2-D, and the result has its trailing axes again."""
    compiled = cache(lambda width: njit(make(width)))

    def run(x: Array, *others: Any) -> Any:
        rows = [
            each.reshape(len(each), -1) if getattr(each, "dtype", 0) == x.dtype else each
            for each in (x, *others)
        ]
        return compiled(rows[0].shape[1])(*rows).reshape(-1, *x.shape[1:])

    return run


@_on_rows
def _reduce_stretches(width: int) -> Any:
    def loop(x: Array, offsets: Array, is_max: bool, is_mean: bool) -> Array:
        out = np.zeros((len(offsets) - 1, width), x.dtype)
        for s in range(len(out)):
            for j in range(offsets[s], offsets[s + 1]):
                for k in range(width):
                    out[s, k] = max(out[s, k], x[j, k]) if is_max else out[s, k] + x[j, k]
            if is_mean:
                for k in range(width):
                    out[s, k] /= max(1, offsets[s + 1] - offsets[s])
        return out

    return loop


def reduce_stretches(x: Array, offsets: Array, reduction: str) -> Any:
    return _reduce_stretches(x, offsets, reduction == "max", reduction == "mean")


@_on_rows
def _softmax(width: int) -> Any:
    def loop(x: Array, index: Array, count: int, takes_log: bool) -> Array:
        peaks, sums = np.full((count, width), -np.inf, x.dtype), np.zeros((count, width), x.dtype)
        y = np.empty_like(x[: 0 if takes_log else len(x)])
        for j, s in enumerate(index):
            for k in range(width):
                peaks[s, k] = max(peaks[s, k], x[j, k])
        for j, s in enumerate(index):
            for k in range(width):
                term = np.exp(x[j, k] - peaks[s, k])
                sums[s, k] += term
                if not takes_log:
                    y[j, k] = term
        for j in range(len(y)):
            for k in range(width):
                y[j, k] /= sums[index[j], k]
        return peaks + np.log(sums) if takes_log else y

    return loop


def softmax(a: Any) -> Any:
    return _softmax(a.x, a.index, a.case.length, False)


def logsumexp(a: Any) -> Any:
    return _softmax(a.x, a.index, a.case.length, True)


@_on_rows
def _softmax_grad(width: int) -> Any:
    def loop(g: Array, y: Array, index: Array, count: int) -> Array:
        dots, out = np.zeros((count, width), g.dtype), np.empty_like(g)
        for j, s in enumerate(index):
            for k in range(width):
                dots[s, k] += g[j, k] * y[j, k]
        for j, s in enumerate(index):
            for k in range(width):
                out[j, k] = y[j, k] * (g[j, k] - dots[s, k])
        return out

    return loop


def softmax_grad(a: Any) -> Any:
    return _softmax_grad(a.out_grad, a.y, a.index, a.case.length)


@_on_rows
def _logsumexp_grad(width: int) -> Any:
    def loop(x: Array, g: Array, y: Array, index: Array) -> Array:
        out = np.empty_like(x)
        for j, s in enumerate(index):
            for k in range(width):
                out[j, k] = g[s, k] * np.exp(x[j, k] - y[s, k])
        return out

    return loop


def logsumexp_grad(a: Any) -> Any:
    return _logsumexp_grad(a.x, a.out_grad, a.y, a.index)


@_on_rows
def _sorted_softmax(width: int) -> Any:
    def loop(x: Array, g: Array, offsets: Array, is_grad: bool) -> Array:
        out = np.empty_like(x)
        for s in range(len(offsets) - 1):
            for k in range(width):
                entries, peak, total = range(offsets[s], offsets[s + 1]), -np.inf, x.dtype.type(0)
                if is_grad:
                    for j in entries:
                        total += g[j, k] * x[j, k]
                    for j in entries:
                        out[j, k] = x[j, k] * (g[j, k] - total)
                    continue
                for j in entries:
                    peak = max(peak, x[j, k])
                for j in entries:
                    out[j, k] = np.exp(x[j, k] - x.dtype.type(peak))
                    total += out[j, k]
                for j in entries:
                    out[j, k] /= total
        return out

    return loop


def sorted_softmax(a: Any) -> Any:
    return _sorted_softmax(a.x, a.x, a.offsets, False)


def sorted_softmax_grad(a: Any) -> Any:
    return _sorted_softmax(a.y, a.out_grad, a.offsets, True)


@njit
def bag(table: Array, index: Array, segments: Array, weights: Array | None) -> Array:
    out = np.zeros_like(table)
    for j in range(len(index)):
        row, total = table[index[j]], out[segments[j]]
        for k in range(len(row)):
            total[k] += row[k] if weights is None else weights[j] * row[k]
    return out


@njit(fastmath=True)
def _dots(g: Array, table: Array, index: Array, segments: Array) -> Array:
    dots = np.empty(len(index), g.dtype)
    for j in range(len(index)):
        row, own, total = table[index[j]], g[segments[j]], g.dtype.type(0)
        for k in range(len(row)):
            total += row[k] * own[k]
        dots[j] = total
    return dots


def bag_grad(g: Array, table: Array, index: Array, segments: Array, weights: Array | None) -> Any:
    dots = None if weights is None else _dots(g, table, index, segments)
    return bag(g, segments, index, weights), dots
