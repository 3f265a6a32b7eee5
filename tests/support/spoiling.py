"""Ways to spoil a valid call: its arguments, the options that it left out, and its `out`."""

import inspect
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

import gradops
from support import samples, twins
from support.arrays import DTYPES, poisoned
from support.backends import arrays_in, map_arrays
from support.operations import sample_calls

INTEGERS = [-1, 0, 1, 2, 3, -4, 64, 2**62, -(2**63), 2**64, 1.0, "1", None, True, (0, 0), (9,)]
SHAPES = [
    (),
    (-2,),
    (2**62, 2**62),
    (2**40, 2**23),
    (0, 2**62, 2**62),
    (1,) * 65,
    (1.5,),
    "a",
    None,
]
OFFSETS = [[0, 19], [0, 2, 2, 3], [0, 5], [0], [], [1, 19], [0, 20, 19], [0, -1, 5], [0, 2**64 - 1]]
OPTIONS = {
    "axis": INTEGERS,
    "dtype": ["int32", "float32", "bool", "U1", "O", "nonsense", 3],
    "fill_value": [1, 2**64, 1.5, 1j, "a", None, [1, 2]],
    "mode": ["sum", "mean", "max", "min", "", 1, None],
    "padding_idx": INTEGERS,
    "reduce": ["assign", "sum", "mean", "max", "prod", None],
    "needs": [(), (True,), (False, True), (True, False, True), (True,) * 4, None],
    "num": INTEGERS,
    "offsets": [*OFFSETS, [[0, 19]], [0.0, 19.0], 19],
    "size": INTEGERS,
    "x_shape": [*SHAPES, samples.SHAPE],
}
_ARRAY_CHANGES = [
    lambda x: x[None],
    lambda x: x[..., None],
    lambda x: x.reshape(-1),
    lambda x: x.T,
    lambda x: np.atleast_1d(x)[:0],
    lambda x: np.atleast_1d(x)[1:],
    lambda x: np.atleast_1d(x)[..., :1],
    lambda x: np.atleast_1d(x)[::-1],
    lambda x: np.concatenate([np.atleast_1d(x)] * 2, -1),
    lambda x: np.ones((), x.dtype),
    np.ma.MaskedArray,
    lambda x: None,
]


def _spoil_array(rng, x):
    def with_entry(dtype, value):
        spoiled = np.zeros(x.shape, dtype) if x.dtype.kind not in "iu" else x.astype(dtype)
        if x.dtype.kind in "iu" and x.size:
            spoiled.flat[rng.randrange(x.size)] = value
        return spoiled

    changes = [
        lambda x: np.ones(x.shape, rng.choice(DTYPES)),
        lambda x: np.zeros(x.shape, rng.choice(["U1", "O", "M8[s]", "V2"])),
        lambda _: with_entry(np.int64, rng.choice([-(2**63), 2**63 - 1, 2**32, -20, 19])),
        lambda _: with_entry(np.uint64, 2**64 - 1),
    ]
    return rng.choice(changes + _ARRAY_CHANGES)(x)


def spoil(rng, value):
    if type(value) is np.ndarray and value.dtype in DTYPES:
        return _spoil_array(rng, value)
    if isinstance(value, list) and value:
        place = rng.randrange(len(value))
        return [*value[:place], spoil(rng, value[place]), *value[place + 1 :]]
    if isinstance(value, tuple) and not any(isinstance(entry, bool) for entry in value):
        return rng.choice([*SHAPES, value[1:], (*value, 2), value[::-1], (*value[:-1], 0)])
    return rng.choice(INTEGERS) if value is None or type(value) is int else value


def _blank(x):
    return poisoned(x.shape, x.dtype)


def _read_only(x):
    out = _blank(x)
    out.flags.writeable = False
    return out


_OUTS = [
    _blank,
    _read_only,
    lambda x: poisoned((*x.shape, 2), x.dtype),
    lambda x: poisoned(x.shape, "int16" if x.dtype != "int16" else "float32"),
    lambda x: as_strided(_blank(x), strides=(0,) * x.ndim),
    lambda x: as_strided(_blank(x), strides=(x.itemsize,) * x.ndim),
]


def _overlapping(backend, args, result, choice, shift):
    """The arguments and `out`, with one input and every entry of `out` in the same memory."""
    inputs = [x for x in arrays_in(args) if type(x) is np.ndarray and x.dtype in DTYPES and x.size]
    if not inputs:
        return args, None
    x = inputs[choice % len(inputs)]
    memory = np.zeros(shift + max(each.nbytes for each in arrays_in([x, result])), np.uint8)

    def view(like, start):
        return np.ndarray(like.shape, like.dtype, memory, start)

    view(x, 0)[...] = x
    _, moved, *outs = backend.share(
        memory, view(x, 0), *(view(y, shift) for y in arrays_in(result))
    )
    args = map_arrays(lambda each: moved if each is x else each, args)
    return args, map_arrays(lambda _: outs.pop(0), result)


@cache
def _valid_calls(name):
    signature = inspect.signature(getattr(gradops, name))
    return [
        (args, options, getattr(twins, name)(*args, **options), spare)
        for dtype in ("float32", "int32")
        for args, options in sample_calls(name, dtype)
        for spare in [[key for key in list(signature.parameters)[len(args) :] if key in OPTIONS]]
    ]


def draw(rng, name, has_read_only=True):
    """`args` and `options` on the host, and a function that gives a back end's `args` and `out`."""
    args, options, result, spare = rng.choice(_valid_calls(name))
    args, options = list(args), dict(options)
    places = [*((args, i) for i in range(len(args))), *((options, key) for key in spare)]
    spoilt = rng.choice([0, 1, 1, 1, 2])
    for holder, key in rng.choices(places, k=spoilt):
        is_new = holder is options and (key not in options or rng.random() < 0.5)
        holder[key] = rng.choice(OPTIONS[key]) if is_new else spoil(rng, holder[key])
    make_out = rng.choice([*_OUTS, "overlap", "overlap", *[None] * (8 if spoilt else 0)])
    make_out = _blank if make_out is _read_only and not has_read_only else make_out
    where = rng.randrange(8), rng.choice([0, 16])

    def place(backend):
        if make_out == "overlap":
            return backend.put(_overlapping(backend, args, result, *where))
        return backend.put((args, make_out and map_arrays(make_out, result)))

    return args, options, place
