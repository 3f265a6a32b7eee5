"""A NumPy model of the order in which sums add, to compare bits with. See docs/numerics.md."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from support.twins import cast

CHAIN = 32


def _along_last(terms):
    *kept, length = terms.shape
    interleaved = 1 if length < 8 else 8 if length <= 8 * CHAIN else 32
    chunks = 1 << max(0, (length - 1) // (interleaved * CHAIN)).bit_length()
    padded = np.zeros((*kept, chunks * CHAIN * interleaved))
    padded[..., :length] = terms
    links = padded.reshape(*kept, chunks, CHAIN, interleaved)
    sums = 0.0 + np.add.accumulate(links, axis=-2)[..., -1, :].reshape(*kept, -1)
    while sums.shape[-1] > 1:
        sums = sums[..., ::2] + sums[..., 1::2]
    return sums[..., 0]


def _over(terms, axes):
    lengths = [terms.shape[k] for k in axes]
    if len(axes) > 1 and math.prod(lengths) > 4096 and max(lengths) >= 32:
        longest = max(reversed(axes), key=lambda k: terms.shape[k])
        return _over(_over(terms, [longest]), [k for k in axes if k != longest])
    kept = [1 if k in axes else n for k, n in enumerate(terms.shape)]
    moved = np.moveaxis(terms, axes, range(-len(axes), 0))
    return _along_last(moved.reshape(-1, math.prod(lengths))).reshape(kept)


@np.errstate(all="ignore")
def _quotients(x, axis, keepdims, averages):
    axes = sorted(range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim))
    divisor = math.prod(x.shape[k] for k in axes) if averages else 1

    def real_quotients(part):
        plain, small = (_over(part.astype(np.float64) * s, axes) / divisor for s in (1, 2.0**-64))
        return np.where(np.isfinite(plain), plain, small * 2.0**64)

    wide = real_quotients(x.real)
    if x.dtype.kind == "c":
        wide = wide.astype(complex)
        wide.imag = real_quotients(x.imag)
    dtype = np.float64 if x.dtype.kind in "biu" else x.dtype.newbyteorder("=")
    return cast(wide if keepdims else wide.squeeze(tuple(axes)), dtype)


def sum(x, axis=None, *, keepdims=False):
    return _quotients(x, axis, keepdims, False)


def mean(x, axis=None, *, keepdims=False):
    return _quotients(x, axis, keepdims, True)


def mean_all(x):
    return mean(x)


def expand_grad(out_grad, x_shape):
    own = (1,) * (out_grad.ndim - len(x_shape)) + tuple(x_shape)
    return sum(out_grad, [k for k, n in enumerate(own) if n == 1]).reshape(x_shape)


def masked_select_grad(out_grad, mask, x_shape):
    terms = np.zeros(np.broadcast_shapes(mask.shape, x_shape), out_grad.dtype)
    terms[np.broadcast_to(mask, terms.shape)] = out_grad
    return (
        terms.reshape(x_shape) if terms.size == math.prod(x_shape) else expand_grad(terms, x_shape)
    )
