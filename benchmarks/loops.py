"""The Numba peer: plain serial loops over C-contiguous floats, each allocating its result.

As is usual in Numba, they check no index and add in the array's own dtype. The last axis gets
a branch of its own, as an inner loop of one step would cost more than its work.
"""

from typing import Any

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


def _scan(is_product: bool, is_reversed: bool) -> Any:
    @njit
    def scan(values: Array, axis: int) -> Array:
        outer, length, inner = shape = _around(values.shape, axis)
        out = np.empty_like(values)
        if inner == 1:
            for i in range(outer):
                terms, line = values.reshape(outer, length)[i], out.reshape(outer, length)[i]
                state = out.dtype.type(is_product)
                for step in range(length):
                    t = length - 1 - step if is_reversed else step
                    line[t] = state = state * terms[t] if is_product else state + terms[t]
            return out
        x, y = values.reshape(shape), out.reshape(shape)
        states = np.empty(inner, out.dtype)
        for i in range(outer):
            states[:] = is_product
            for step in range(length):
                t = length - 1 - step if is_reversed else step
                for k in range(inner):
                    term = x[i, t, k]
                    y[i, t, k] = states[k] = states[k] * term if is_product else states[k] + term
        return out

    return scan


cumsum, cumsum_grad, cumprod = _scan(False, False), _scan(False, True), _scan(True, False)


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
def linear_recurrence_grad(out_grad: Array, a: Array, h: Array, axis: int) -> tuple[Array, Array]:
    outer, length, inner = shape = _around(h.shape, axis)
    a_grad, b_grad = np.empty_like(h), np.empty_like(h)
    grads, factors, states = out_grad.reshape(shape), a.reshape(shape), h.reshape(shape)
    of_a, of_b = a_grad.reshape(shape), b_grad.reshape(shape)
    carried = np.empty(inner, h.dtype)
    for i in range(outer):
        carried[:] = 0
        if inner == 1:
            later = carried[0]
            for t in range(length - 1, 0, -1):
                of_b[i, t, 0] = adjoint = grads[i, t, 0] + later
                of_a[i, t, 0], later = adjoint * states[i, t - 1, 0], adjoint * factors[i, t, 0]
            carried[0] = later
        else:
            for t in range(length - 1, 0, -1):
                for k in range(inner):
                    of_b[i, t, k] = adjoint = grads[i, t, k] + carried[k]
                    of_a[i, t, k] = adjoint * states[i, t - 1, k]
                    carried[k] = adjoint * factors[i, t, k]
        for k in range(inner):
            of_a[i, 0, k], of_b[i, 0, k] = 0, grads[i, 0, k] + carried[k]
    return a_grad, b_grad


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
def index_add(x: Array, index: Array, value: Array, axis: int) -> Array:
    return _add_into(x.copy(), value, index, axis)


@njit
def segment_sum(x: Array, index: Array, axis: int, out_shape: Shape) -> Array:
    return _add_into(np.zeros(out_shape, x.dtype), x, index, axis)


@njit
def _add_into(out: Array, x: Array, index: Array, axis: int) -> Array:
    outer, length, inner = shape = _around(x.shape, axis)
    terms, sums = x.reshape(shape), out.reshape(outer, out.shape[axis], inner)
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
