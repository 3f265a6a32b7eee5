"""The Numba peer: plain serial loops over C-contiguous floats, each allocating its result.

As is usual in Numba, they check no index and add in the array's own dtype. The last axis gets
a branch of its own, as an inner loop of one step would cost more than its work.
"""

import numpy as np
from numba import njit

from .case import Shape
from .data import Array


@njit
def _around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """The shape as (outer, length, inner)."""
    outer = inner = 1
    for k in range(axis):
        outer *= shape[k]
    for k in range(axis + 1, len(shape)):
        inner *= shape[k]
    return outer, shape[axis], inner


@njit
def cumsum_grad(out_grad: Array, axis: int) -> Array:
    outer, length, inner = shape = _around(out_grad.shape, axis)
    out = np.empty_like(out_grad)
    if inner == 1:
        for i in range(outer):
            terms, sums = out_grad.reshape(outer, length)[i], out.reshape(outer, length)[i]
            total = out.dtype.type(0)
            for t in range(length - 1, -1, -1):
                total += terms[t]
                sums[t] = total
        return out
    x, y = out_grad.reshape(shape), out.reshape(shape)
    totals = np.empty(inner, out.dtype)
    for i in range(outer):
        totals[:] = 0
        for t in range(length - 1, -1, -1):
            for k in range(inner):
                totals[k] += x[i, t, k]
                y[i, t, k] = totals[k]
    return out


@njit
def linear_recurrence(a: Array, b: Array, axis: int) -> Array:
    outer, length, inner = shape = _around(b.shape, axis)
    out = np.empty_like(b)
    factors, terms, h = a.reshape(shape), b.reshape(shape), out.reshape(shape)
    if inner == 1:
        for i in range(outer):
            state = out.dtype.type(0)
            for t in range(length):
                state = factors[i, t, 0] * state + terms[i, t, 0]
                h[i, t, 0] = state
        return out
    states = np.empty(inner, out.dtype)
    for i in range(outer):
        states[:] = 0
        for t in range(length):
            for k in range(inner):
                states[k] = factors[i, t, k] * states[k] + terms[i, t, k]
                h[i, t, k] = states[k]
    return out


@njit
def unstack(x: Array, axis: int, piece_shape: Shape) -> Array:
    """The pieces as the rows of one array, which Python splits faster than Numba returns many."""
    outer, length, inner = shape = _around(x.shape, axis)
    out = np.empty((length, *piece_shape), x.dtype)
    if inner == 1:
        columns, rows = x.reshape(outer, length), out.reshape(length, outer)
        for t in range(length):
            for i in range(outer):
                rows[t, i] = columns[i, t]
        return out
    whole, pieces = x.reshape(shape), out.reshape(length, outer, inner)
    for i in range(outer):
        for t in range(length):
            for k in range(inner):
                pieces[t, i, k] = whole[i, t, k]
    return out


@njit
def index_add_grad(
    out_grad: Array, index: Array, axis: int, value_shape: Shape
) -> tuple[Array, Array]:
    outer, _, inner = shape = _around(out_grad.shape, axis)
    x_grad, value_grad = np.empty_like(out_grad), np.empty(value_shape, out_grad.dtype)
    flat, copy = out_grad.ravel(), x_grad.ravel()
    for i in range(flat.size):
        copy[i] = flat[i]
    source, taken = out_grad.reshape(shape), value_grad.reshape(outer, index.size, inner)
    for i in range(outer):
        if inner == 1:
            for t in range(index.size):
                taken[i, t, 0] = source[i, index[t], 0]
        else:
            for t in range(index.size):
                row = index[t]
                for k in range(inner):
                    taken[i, t, k] = source[i, row, k]
    return x_grad, value_grad


@njit
def segment_sum(x: Array, index: Array, axis: int, out_shape: Shape) -> Array:
    outer, length, inner = shape = _around(x.shape, axis)
    out = np.zeros(out_shape, x.dtype)
    terms, sums = x.reshape(shape), out.reshape(outer, out_shape[axis], inner)
    for i in range(outer):
        if inner == 1:
            for t in range(length):
                sums[i, index[t], 0] += terms[i, t, 0]
        else:
            for t in range(length):
                row = index[t]
                for k in range(inner):
                    sums[i, row, k] += terms[i, t, k]
    return out


@njit
def mean_all_grad(out_grad: Array, x_shape: Shape) -> Array:
    out = np.empty(x_shape, out_grad.dtype)
    flat = out.ravel()
    share = out.dtype.type(out_grad.item() / flat.size)
    for i in range(flat.size):
        flat[i] = share
    return out


@njit
def masked_select_grad(out_grad: Array, mask: Array, x_shape: Shape) -> Array:
    """The mask has an entry for each element, or for each row."""
    out = np.zeros(x_shape, out_grad.dtype)
    flags, width = mask.ravel(), out.size // mask.size
    used = 0
    if width == 1:
        flat = out.ravel()
        for i in range(flags.size):
            if flags[i]:
                flat[i] = out_grad[used]
                used += 1
        return out
    rows, selected = out.reshape(-1, width), out_grad.reshape(-1, width)
    for i in range(flags.size):
        if flags[i]:
            for k in range(width):
                rows[i, k] = selected[used, k]
            used += 1
    return out


@njit
def masked_select_grad_branchless(out_grad: Array, mask: Array) -> Array:
    """Quicker where the mask is too long and too random for the branch predictor."""
    if out_grad.size == 0:
        return np.zeros(mask.shape, out_grad.dtype)
    out = np.empty(mask.shape, out_grad.dtype)
    flags, flat, last = mask.ravel(), out.ravel(), out_grad.size - 1
    used, zero = 0, out.dtype.type(0)
    for i in range(flags.size):
        value = out_grad[min(used, last)]
        flat[i] = value if flags[i] else zero
        used += flags[i]
    return out
