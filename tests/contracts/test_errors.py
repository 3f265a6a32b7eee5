"""Bad input: the exact exception, a message that says what is wrong, and nothing written."""

import re
from functools import partial
from inspect import signature

import numpy as np
import pytest
from numpy.exceptions import AxisError
from numpy.lib.stride_tricks import as_strided
from support import twins
from support.arrays import assert_same_bits, exact, poisoned, random_index
from support.backends import arrays_in, map_arrays
from support.operations import OPERATIONS
from support.samples import INDEX, MASK, ROW, ROWS, X
from support.twins import OPINFO

import gradops

pytestmark = pytest.mark.front_end

SHAPE = X.shape
# Each fault below changes some arguments of these calls.
VALID = {name: info.valid for name, info in OPINFO.items()}
SEVERAL_RESULTS = [name for name in OPERATIONS if OPINFO[name].returns_tuple]

INDEXING = "index_add index_add_grad index_select index_select_grad"
REDUCING = "sum mean sum_grad mean_grad"
MASKING = "masked_select masked_select_grad"
SCAN_GRADS = "cumprod_grad logcumsumexp_grad"
SCANS = f"cumsum cumsum_grad cumprod logcumsumexp {SCAN_GRADS}"
RECURRING = "linear_recurrence linear_recurrence_grad"
WITH_OFFSETS = f"{SCANS} {RECURRING} cummax cummin cummax_grad cummin_grad"
BAGS, PUTTING = "embedding_bag embedding_bag_grad", "put_along_axis put_along_axis_grad"
SOFTMAXES = "segment_softmax segment_softmax_grad segment_logsumexp"
EXTREMES, EXTREME_GRADS = "segment_max segment_min", "segment_max_grad segment_min_grad"
SEGMENTS = f"segment_sum segment_mean {EXTREMES} {SOFTMAXES}"
SEGMENTING = f"{SEGMENTS} segment_sum_grad segment_mean_grad segment_logsumexp_grad {EXTREME_GRADS}"
TAKING = "take_along_axis take_along_axis_grad"
REAL_X = f"logcumsumexp logcumsumexp_grad segment_mean {EXTREMES} {EXTREME_GRADS}"
REAL_GRADS = f"{SCAN_GRADS} linear_recurrence_grad segment_mean_grad {EXTREME_GRADS}"
PARAMETERS = {name: signature(getattr(gradops, name)).parameters for name in OPERATIONS}
WITH_AXIS = " ".join(name for name, own in PARAMETERS.items() if "axis" in own)
WITH_X_SHAPE = " ".join(name for name, own in PARAMETERS.items() if "x_shape" in own)
NEEDING_X_SHAPE = " ".join(
    name for name in WITH_X_SHAPE.split() if PARAMETERS[name]["x_shape"].default is not None
)
INT8 = X.astype(np.int8)
HUGE = 1 << 46

# (operations, changed arguments, exception, what the message must contain)
FAULTS = [
    (WITH_AXIS, {"axis": 2}, AxisError, ["axis", "2"]),
    (WITH_AXIS, {"axis": -3}, AxisError, ["axis", "-3"]),
    (WITH_AXIS, {"axis": 2**70}, AxisError, ["axis"]),
    (WITH_AXIS, {"axis": 0.0}, TypeError, ["axis"]),
    (WITH_AXIS, {"axis": "0"}, TypeError, ["axis"]),
    (f"unstack stack {INDEXING} {RECURRING} {SEGMENTING}", {"axis": None}, TypeError, ["axis"]),
    ("cumsum unstack index_select", {"axis": (0, 1)}, TypeError, ["axis"]),
    (REDUCING, {"axis": (0, 7)}, AxisError, ["axis", "7"]),
    (REDUCING, {"axis": (0, -2)}, ValueError, ["axis"]),
    ("cumsum", {"x": exact(()), "axis": 1}, AxisError, ["axis", "1"]),
    ("unstack", {"x": exact(())}, AxisError, ["axis"]),
    # Indices
    (INDEXING, {"index": np.array([0, 3])}, IndexError, ["index", "3"]),
    (INDEXING, {"index": np.array([0, -4])}, IndexError, ["index", "-4", "3"]),
    (INDEXING, {"index": np.int8([0, -128])}, IndexError, ["-128"]),
    (INDEXING, {"index": np.array([0, 2**32])}, IndexError, [str(2**32)]),
    (INDEXING, {"index": np.array([0, -(2**63)])}, IndexError, [str(-(2**63))]),
    (INDEXING, {"index": np.uint64([0, 2**64 - 1])}, IndexError, [str(2**64 - 1)]),
    (INDEXING, {"index": np.uint32([0, 2**32 - 1])}, IndexError, [str(2**32 - 1)]),
    (INDEXING, {"index": [0, 2**70]}, IndexError, [str(2**70)]),
    (INDEXING, {"index": [-1, 2**63]}, IndexError, [str(2**63)]),
    (INDEXING, {"index": np.float32([0, 1])}, TypeError, ["index", "float32"]),
    (INDEXING, {"index": np.array([True, False])}, TypeError, ["index", "bool"]),
    (INDEXING, {"index": np.float32([])}, TypeError, ["index", "float32"]),
    (INDEXING, {"index": np.ma.array(INDEX)}, TypeError, ["index"]),
    ("index_add", {"value": ROW}, ValueError, ["value", "(5,)", "(2, 5)"]),
    ("index_add", {"value": ROWS[:1]}, ValueError, ["value", "(1, 5)", "(2, 5)"]),
    ("index_add", {"value": ROWS.reshape(5, 2)}, ValueError, ["value", "(5, 2)", "(2, 5)"]),
    ("index_add", {"value": 1.0}, ValueError, ["value", "(2, 5)"]),
    ("index_add", {"value": ROWS.astype("c8")}, TypeError, ["value", "complex64", "float32"]),
    ("index_add", {"x": INT8}, TypeError, ["value", "float32", "int8"]),
    ("index_add", {"x": INT8, "value": [[0.5] * 5] * 2}, TypeError, ["value", "int8"]),
    ("index_add", {"x": INT8, "value": [[128] * 5] * 2}, ValueError, ["value", "128", "int8"]),
    ("index_add", {"value": np.ma.array(ROWS)}, TypeError, ["value"]),
    ("index_add_grad", {"needs": (True,)}, ValueError, ["needs"]),
    ("index_select_grad", {"out_grad": X}, ValueError, ["out_grad", "(3, 5)", "(2, 5)"]),
    (SEGMENTING, {"index": np.array([0, -1])}, IndexError, ["index -1", "[0, 3)"]),
    (SEGMENTING, {"index": np.int8([3, 0])}, IndexError, ["index 3", "[0, 3)"]),
    (SEGMENTING, {"index": [-1, 2**63]}, IndexError, ["index -1"]),
    (SEGMENTING, {"index": INDEX[:, None]}, ValueError, ["index", "(2, 1)"]),
    (f"{SEGMENTING} {TAKING}", {"index": np.float32([0, 1])}, TypeError, ["index", "float32"]),
    (SEGMENTS, {"index": INDEX[:1]}, ValueError, ["index", "(1,)", "(2,)"]),
    (SEGMENTS, {"num_segments": -1}, ValueError, ["num_segments", "-1"]),
    (SEGMENTS, {"num_segments": 3.0}, TypeError, ["num_segments"]),
    (SEGMENTS.replace("segment_softmax_grad", ""), {"x": exact(())}, AxisError, ["axis"]),
    (
        SEGMENTS.replace("segment_softmax_grad", ""),
        {"x": ROWS[:, :0], "index": INDEX + 1},
        IndexError,
        ["index 3"],
    ),
    (EXTREMES, {"fill_value": 1j}, TypeError, ["fill_value"]),
    (EXTREMES, {"fill_value": [1, 2]}, ValueError, ["fill_value"]),
    (EXTREME_GRADS, {"x": X}, ValueError, ["x", "(3, 5)", "(2, 5)"]),
    (TAKING, {"index": np.array([[0], [3]])}, IndexError, ["index 3", "[-3, 3)"]),
    (TAKING, {"index": np.array([[0], [-4]])}, IndexError, ["index -4"]),
    (TAKING, {"index": INDEX}, ValueError, ["index", "(2,)", "2-D"]),
    (TAKING, {"index": np.zeros((2, 4), int)}, ValueError, ["index", "(2, 4)", "(3, 5)"]),
    (TAKING, {"axis": None}, ValueError, ["index", "(2, 1)", "1-D"]),
    ("take_along_axis", {"x": X[:, :0], "index": [[3]]}, IndexError, ["index 3"]),
    ("take_along_axis_grad", {"out_grad": X}, ValueError, ["out_grad", "(3, 5)", "(2, 5)"]),
    (SEGMENTING, {"offsets": [0, 1, 1, 2]}, TypeError, ["both index and offsets"]),
    (SEGMENTING, {"index": None}, TypeError, ["neither index nor offsets"]),
    (SEGMENTS, {"num_segments": None}, TypeError, ["num_segments is needed"]),
    (SEGMENTS, {"index": None, "offsets": [0, 1, 1, 2]}, TypeError, ["num_segments"]),
    *[
        (names, {"index": None, "offsets": offsets, **more}, error, words)
        for names, more in [
            (SEGMENTS, {"num_segments": None}),
            (f"{EXTREME_GRADS} segment_logsumexp_grad", {}),
            ("segment_sum_grad segment_mean_grad", {"x_shape": ROWS.shape}),
        ]
        for offsets, error, words in [
            (np.array([1, 1, 1, 2]), ValueError, ["offsets starts at 1"]),
            (np.array([0, 2**40, 1, 2]), ValueError, ["offsets falls", str(2**40)]),
            (np.array([0, 1, 1, 9]), ValueError, ["offsets ends at 9", "2"]),
            (np.array([[0, 1, 1, 2]]), ValueError, ["offsets", "1-D"]),
            (np.float32([0, 1, 1, 2]), TypeError, ["offsets", "float32"]),
        ]
    ],
    (EXTREME_GRADS, {"index": None, "offsets": [0, 2]}, ValueError, ["offsets has 2", "4"]),
    ("segment_softmax_grad", {"y": X}, ValueError, ["out_grad", "(2, 5)", "(3, 5)"]),
    (PUTTING, {"index": np.array([[0], [3]])}, IndexError, ["index 3", "[-3, 3)"]),
    (PUTTING, {"index": np.array([[0], [3]]), "reduce": "max"}, IndexError, ["index 3"]),
    (PUTTING, {"index": INDEX}, ValueError, ["index", "(2,)", "2-D"]),
    (PUTTING, {"value": X}, ValueError, ["value", "(3, 5)", "(2, 5)"]),
    (PUTTING, {"value": ROWS.astype("c8")}, TypeError, ["value", "complex64"]),
    (PUTTING, {"reduce": "amax"}, ValueError, ["reduce is 'amax'", "'max' or 'min'"]),
    (PUTTING, {"reduce": None}, TypeError, ["reduce is None"]),
    (PUTTING, {"x": INT8, "reduce": "mean"}, TypeError, ["x has dtype int8"]),
    # Bags
    (BAGS, {"index": np.array([[0, 1], [3, 0]])}, IndexError, ["index 3", "[-3, 3)"]),
    (BAGS, {"index": INDEX}, TypeError, ["neither offsets nor segments"]),
    (BAGS, {"index": None}, TypeError, ["index"]),
    (BAGS, {"offsets": [0, 1, 2]}, ValueError, ["index", "(2, 2)", "1-D"]),
    (BAGS, {"offsets": [0, 1, 2], "segments": INDEX}, TypeError, ["both offsets and segments"]),
    (BAGS, {"table": ROW}, ValueError, ["table", "2-D"]),
    (BAGS, {"table": INT8}, TypeError, ["table has dtype int8"]),
    (BAGS, {"weights": ROW}, ValueError, ["weights", "(5,)", "(2, 2)"]),
    (BAGS, {"mode": "min"}, ValueError, ["mode is 'min'", "'sum', 'mean' or 'max'"]),
    (BAGS, {"mode": 0}, TypeError, ["mode is 0"]),
    (BAGS, {"padding_idx": 3}, IndexError, ["padding_idx is 3", "[-3, 3)"]),
    *[
        (name, {"index": INDEX, "weights": None, **form, **out}, error, words)
        for name, out in [
            ("embedding_bag", {}),
            ("embedding_bag_grad", {"out": (poisoned(SHAPE, X.dtype), None)}),
        ]
        for form, error, words in [
            ({"offsets": np.array([0, 1, 1])}, ValueError, ["offsets ends at 1", "2"]),
            ({"segments": np.array([0, -1]), "num_segments": 2}, IndexError, ["-1", "[0, 2)"]),
            ({"segments": INDEX[1:], "num_segments": 2}, ValueError, ["segments", "(1,)", "(2,)"]),
            ({"segments": INDEX}, TypeError, ["num_segments is needed"]),
        ]
    ],
    ("embedding_bag_grad", {"out_grad": X}, ValueError, ["out_grad", "(3, 5)", "(2, 5)"]),
    ("segment_softmax", {"num_segments": 2**63}, ValueError, ["num_segments", "64 bits"]),
    # Extremes and joins
    ("max min max_grad min_grad", {"x": X[:0]}, ValueError, ["(0, 5)", "empty"]),
    ("max min_grad cummin cummax_grad", {"x": X.astype("c8")}, TypeError, ["complex64"]),
    ("max_grad min_grad", {"keepdims": True}, ValueError, ["out_grad", "(1, 5)"]),
    ("concat", {"xs": []}, ValueError, ["xs is empty"]),
    ("concat", {"xs": [X, None]}, TypeError, ["xs[1]"]),
    ("concat", {"xs": [X, ROW]}, ValueError, ["xs[1]", "(5,)"]),
    ("concat", {"xs": [X, ROWS[:, :4]]}, ValueError, ["xs[1]", "(2, 4)", "(2, 5)"]),
    ("split concat_grad", {"sizes": (2, 2)}, ValueError, ["sizes add up to 4", "3"]),
    ("split concat_grad split_grad", {"sizes": (4, -1)}, ValueError, ["sizes", "-1"]),
    ("split_grad", {"sizes": (1, 2)}, ValueError, ["out_grads[0]", "(2, 5)", "(1, 5)"]),
    ("split_grad", {"sizes": (3,)}, ValueError, ["out_grads has 2"]),
    ("split_grad", {"out_grads": [None, None]}, ValueError, ["x_shape", "dtype"]),
    ("masked_scatter", {"value": exact(12)}, ValueError, ["value has 12", "11"]),
    ("masked_scatter", {"value": exact(0)}, ValueError, ["value has 0", "11"]),
    ("masked_scatter", {"value": exact((11, 1))}, ValueError, ["value", "1-D"]),
    ("masked_scatter masked_scatter_grad", {"mask": MASK[None]}, ValueError, ["mask", "(1, 3, 5)"]),
    ("masked_scatter masked_scatter_grad", {"mask": MASK * 1}, TypeError, ["mask", "int64"]),
    # Offsets
    (WITH_OFFSETS, {"offsets": np.array([1, 3])}, ValueError, ["offsets starts at 1"]),
    (WITH_OFFSETS, {"offsets": np.array([0, 2])}, ValueError, ["offsets ends at 2", "3"]),
    (WITH_OFFSETS, {"offsets": np.uint8([0, 4])}, ValueError, ["offsets ends at 4", "3"]),
    (WITH_OFFSETS, {"offsets": np.array([0])}, ValueError, ["offsets ends at 0", "3"]),
    (WITH_OFFSETS, {"offsets": np.int8([0, -1, 3])}, ValueError, ["offsets falls from 0 to -1"]),
    (
        WITH_OFFSETS,
        {"offsets": np.array([0, 2, 1, 3])},
        ValueError,
        ["falls from 2 to 1 at position 2"],
    ),
    (WITH_OFFSETS, {"offsets": np.array([0, 2**32 + 1, 3])}, ValueError, [str(2**32 + 1)]),
    (WITH_OFFSETS, {"offsets": np.uint64([0, 2**63, 3])}, ValueError, [str(2**63)]),
    (WITH_OFFSETS, {"offsets": [0, 2**70]}, ValueError, [str(2**70)]),
    (WITH_OFFSETS, {"offsets": []}, ValueError, ["offsets is empty"]),
    (WITH_OFFSETS, {"offsets": np.int32([])}, ValueError, ["offsets is empty"]),
    (WITH_OFFSETS, {"offsets": np.array([[0, 3]])}, ValueError, ["offsets", "(1, 2)", "1-D"]),
    (WITH_OFFSETS, {"offsets": 3}, ValueError, ["offsets", "()", "1-D"]),
    (WITH_OFFSETS, {"offsets": [0.0, 3.0]}, TypeError, ["offsets", "float64"]),
    ("cumsum cumprod", {"x": X[:0], "offsets": [0, 1]}, ValueError, ["offsets ends at 1"]),
    # Recurrences
    (RECURRING, {"a": ROWS}, ValueError, ["a of shape (2, 5)", "(3, 5)"]),
    (RECURRING, {"a": X[None]}, ValueError, ["a of shape (1, 3, 5)", "(3, 5)"]),
    (RECURRING, {"initial": X[:1]}, ValueError, ["initial of shape (1, 5)", "(5,)"]),
    (RECURRING, {"a": INT8}, TypeError, ["a has dtype int8"]),
    (RECURRING, {"offsets": [0, 1, 3], "initial": X}, ValueError, ["initial", "(3, 5)", "(2, 5)"]),
    (RECURRING, {"initial": INT8[0]}, TypeError, ["initial", "int8"]),
    ("linear_recurrence", {"b": INT8}, TypeError, ["b has dtype int8"]),
    ("linear_recurrence", {"b": exact(())}, AxisError, ["axis"]),
    ("linear_recurrence_grad", {"h": INT8}, TypeError, ["h has dtype int8"]),
    ("linear_recurrence_grad", {"needs": (True, True)}, ValueError, ["needs", "2", "3"]),
    (f"{SCAN_GRADS} linear_recurrence_grad", {"out_grad": ROWS}, ValueError, ["(2, 5)", "(3, 5)"]),
    (SCAN_GRADS, {"axis": None}, ValueError, ["out_grad", "(3, 5)", "(15,)"]),
    # Shapes
    (WITH_X_SHAPE, {"x_shape": (-3, 5)}, ValueError, ["x_shape", "-3"]),
    (WITH_X_SHAPE, {"x_shape": (3.0, 5)}, TypeError, ["x_shape"]),
    (NEEDING_X_SHAPE, {"x_shape": None}, TypeError, ["x_shape"]),
    ("cumsum_grad", {"x_shape": (5, 3)}, ValueError, ["x_shape", "(5, 3)", "(3, 5)"]),
    ("cumsum_grad", {"out_grad": ROW, "axis": None}, ValueError, ["x_shape"]),
    ("cumsum_grad", {"out_grad": ROW, "axis": None, "x_shape": (2, 3)}, ValueError, ["(5,)"]),
    ("cumsum_grad", {"axis": None, "x_shape": SHAPE}, ValueError, ["out_grad", "(3, 5)"]),
    ("unstack", {"num": 4}, ValueError, ["num", "4", "3"]),
    ("stack", {"xs": []}, ValueError, ["xs"]),
    ("stack", {"xs": [ROW, ROW, ROW[:1]]}, ValueError, ["xs", "(5,)", "(1,)"]),
    ("stack", {"xs": [ROW, None, ROW]}, TypeError, ["xs"]),
    ("stack", {"xs": 3}, TypeError, ["xs"]),
    ("unstack_grad", {"out_grads": [ROW, None, X]}, ValueError, ["out_grads", "(5,)", "(3, 5)"]),
    ("unstack_grad", {"out_grads": [None] * 3}, ValueError, ["x_shape", "dtype"]),
    ("unstack_grad", {"out_grads": [None] * 3, "x_shape": SHAPE}, ValueError, ["dtype"]),
    ("unstack_grad", {"out_grads": [None] * 3, "dtype": "f4"}, ValueError, ["x_shape"]),
    ("unstack_grad", {"x_shape": (4, 5)}, ValueError, ["4", "3"]),
    ("unstack_grad", {"x_shape": (3, 6)}, ValueError, ["6", "5"]),
    ("mean_all_grad", {"out_grad": ROW}, ValueError, ["out_grad", "5"]),
    ("mean_all_grad", {"out_grad": ROW[:0]}, ValueError, ["out_grad", "0"]),
    ("sum_grad mean_grad", {"out_grad": ROW[None]}, ValueError, ["out_grad", "(1, 5)", "(5,)"]),
    ("sum_grad mean_grad", {"keepdims": True}, ValueError, ["out_grad", "(1, 5)", "(5,)"]),
    ("sum_grad mean_grad", {"out_grad": ROW[:1]}, ValueError, ["out_grad", "(1,)", "(5,)"]),
    ("expand", {"shape": (3, 4)}, ValueError, ["(5,)", "(3, 4)"]),
    ("expand", {"shape": (3, 1)}, ValueError, ["(5,)", "(3, 1)"]),
    ("expand", {"shape": ()}, ValueError, ["(5,)", "()"]),
    ("expand", {"shape": (-1, 5)}, ValueError, ["shape", "-1"]),
    ("expand", {"shape": (3, -2)}, ValueError, ["shape", "-2"]),
    ("expand", {"shape": (1,) * 70 + (5,)}, ValueError, ["shape"]),
    ("expand_grad", {"x_shape": (3,)}, ValueError, ["(3,)", "(3, 5)"]),
    ("expand_grad", {"x_shape": (1, 3, 5)}, ValueError, ["(1, 3, 5)", "(3, 5)"]),
    # Masks
    (MASKING, {"mask": MASK[:, 0]}, ValueError, ["mask", "(3,)", "(3, 5)"]),
    (MASKING, {"mask": MASK.astype(np.int32)}, TypeError, ["mask", "int32"]),
    (MASKING, {"mask": MASK.astype(np.float32)}, TypeError, ["mask", "float32"]),
    (MASKING, {"mask": np.ma.array(MASK)}, TypeError, ["mask"]),
    (MASKING, {"size": -1}, ValueError, ["size", "-1"]),
    (MASKING, {"size": 11.0}, TypeError, ["size"]),
    (
        "masked_select",
        {"x": INT8, "size": 20, "fill_value": 300},
        ValueError,
        ["fill_value", "300"],
    ),
    ("masked_select", {"x": INT8.view("u1"), "size": 20, "fill_value": -1}, ValueError, ["-1"]),
    ("masked_select", {"x": INT8, "size": 20, "fill_value": 0.5}, TypeError, ["fill_value"]),
    ("masked_select", {"size": 20, "fill_value": 1j}, TypeError, ["fill_value"]),
    ("masked_select", {"size": 20, "fill_value": [1, 2]}, ValueError, ["fill_value"]),
    ("masked_select_grad", {"out_grad": exact(10)}, ValueError, ["out_grad", "10", "11"]),
    ("masked_select_grad", {"out_grad": exact(12)}, ValueError, ["out_grad", "12", "11"]),
    ("masked_select_grad", {"out_grad": exact(0)}, ValueError, ["out_grad", "0", "11"]),
    ("masked_select_grad", {"mask": np.array(False)}, ValueError, ["out_grad", "0", "11"]),
    ("masked_select_grad", {"mask": MASK[:, :1]}, ValueError, ["out_grad", "15", "11"]),
    ("masked_select_grad", {"out_grad": exact((11, 1))}, ValueError, ["out_grad", "(11, 1)"]),
    ("masked_select_grad", {"size": 12}, ValueError, ["out_grad", "11", "12"]),
    # dtypes
    (REAL_X, {"x": INT8}, TypeError, ["x has dtype int8", "real floating"]),
    ("cumprod cumprod_grad", {"x": INT8}, TypeError, ["x has dtype int8", "floating or complex"]),
    (REAL_X, {"x": X.astype("c8")}, TypeError, ["x has dtype complex64"]),
    (REAL_GRADS, {"out_grad": INT8}, TypeError, ["out_grad has dtype int8"]),
    ("cumsum sum", {"dtype": np.int32}, TypeError, ["float32", "int32"]),
    ("cumsum sum", {"x": INT8, "dtype": np.uint8}, TypeError, ["int8", "uint8"]),
    ("cumsum sum", {"x": INT8, "dtype": bool}, TypeError, ["int8", "bool"]),
    ("cumsum sum mean", {"x": X.astype("c8"), "dtype": "f4"}, TypeError, ["complex64", "float32"]),
    ("cumsum sum mean unstack_grad", {"dtype": object}, TypeError, ["dtype", "object"]),
    ("cumsum sum mean unstack_grad", {"dtype": "no such"}, TypeError, ["dtype"]),
    ("mean", {"x": INT8, "dtype": np.int64}, TypeError, ["dtype", "int64"]),
    ("mean_all_grad", {"out_grad": np.array([1])}, TypeError, ["out_grad", "int64"]),
    ("mean_all_grad", {"out_grad": np.array([True])}, TypeError, ["out_grad", "bool"]),
    ("mean_grad", {"out_grad": INT8[0]}, TypeError, ["out_grad", "int8"]),
    ("cumsum sum unstack", {"x": [[1, 2], [3]]}, ValueError, ["x"]),
]

IMPOSSIBLE = [
    ("expand", {"shape": (HUGE, 5)}),
    ("expand", {"shape": (HUGE, HUGE, 5)}),
    ("mean_all_grad", {"x_shape": (HUGE, 5)}),
    ("mean_all_grad", {"x_shape": (2**70,)}),
    ("sum_grad", {"x_shape": (HUGE, 5)}),
    ("mean_grad", {"x_shape": (HUGE, 5)}),
    ("index_select_grad", {"x_shape": (HUGE, 5)}),
    ("take_along_axis_grad", {"x_shape": (HUGE, 5)}),
    ("segment_sum", {"num_segments": HUGE}),
    ("segment_max", {"num_segments": 2**70}),
    ("segment_logsumexp", {"num_segments": HUGE}),
    ("embedding_bag", {"index": INDEX, "weights": None, "segments": INDEX, "num_segments": HUGE}),
    ("masked_select", {"size": HUGE}),
    ("masked_select_grad", {"x_shape": (HUGE, 5), "mask": np.array(False), "size": 11}),
    ("unstack_grad", {"out_grads": [None], "x_shape": (1, HUGE), "dtype": "float32"}),
    ("cumsum", {"x": np.broadcast_to(ROW, (HUGE, 5))}),
]


def assert_refused(backend, name, arguments, error, words):
    """`arguments` are already where the back end takes them from."""
    outs = arrays_in(arguments.get("out"))
    before = [backend.get(out).copy() for out in outs]
    with pytest.raises(error) as raised:
        getattr(gradops, name)(**arguments)
    message = str(raised.value)
    assert raised.type is error
    assert re.search(rf"\b{name}\b", message), message
    assert all(word in message.replace(name, "", 1) for word in words), message
    for out, original in zip(outs, before, strict=True):
        assert backend.get(out).tobytes() == original.tobytes()


def valid_out(name, make=poisoned):
    return map_arrays(lambda x: make(x.shape, x.dtype), getattr(twins, name)(**VALID[name]))


@pytest.mark.parametrize(
    ("names", "changes", "error", "words"),
    FAULTS,
    ids=[f"{names.split()[0]}-{'-'.join(changes)}-" for names, changes, *_ in FAULTS],
)
def test_bad_argument(backend, names, changes, error, words):
    for name in names.split():
        arguments = VALID[name] | changes
        assert_refused(backend, name, backend.put(arguments), error, words)
        if "x" not in changes and "size" not in changes:
            arguments.setdefault("out", valid_out(name))
            assert_refused(backend, name, backend.put(arguments), error, words)


@pytest.mark.parametrize("kind", ["O", "U3", "S3", "M8[s]", "m8[s]", "V4", "f4,f4", "masked"])
def test_data_of_another_kind(backend, kind):
    def convert(x):
        return np.ma.array(x) if kind == "masked" else np.zeros(x.shape, kind)

    for name in OPERATIONS:
        argument, data = next(iter(VALID[name].items()))
        arguments = VALID[name] | {argument: map_arrays(convert, data), "out": valid_out(name)}
        assert_refused(backend, name, backend.put(arguments), TypeError, [argument])


@pytest.mark.skipif(np.dtype(np.longdouble).itemsize == 8, reason="long double is float64 here")
def test_long_double(backend):
    assert_refused(backend, "cumsum", {"x": X.astype(np.longdouble)}, TypeError, ["x"])


@pytest.mark.parametrize(("name", "changes"), IMPOSSIBLE)
def test_impossible_size(backend, name, changes):
    with pytest.raises(MemoryError, match=rf"\b{name}\b.*\d"):
        backend.run(name, **VALID[name] | changes)
    assert backend.run("cumsum", np.arange(3)).tolist() == [0, 1, 3]


@pytest.mark.parametrize("name", ["sum", "mean", "mean_all", "cumsum"])
def test_an_impossibly_long_broadcast_view(backend, name):
    with pytest.raises(MemoryError, match=name):
        getattr(gradops, name)(np.broadcast_to(np.float32(1), (2**50,)))


@pytest.mark.parametrize("position", [0, 77_777, -1])
@pytest.mark.parametrize("name", INDEXING.split())
def test_one_bad_index_among_many(backend, name, position):
    index = random_index(300_001, 3)
    index[position] = 123_456
    rows = exact((len(index), 5))
    changes = {"index_add": {"value": rows}, "index_select_grad": {"out_grad": rows}}
    out = {"index_select": rows, "index_add_grad": (X, rows)}.get(name, X)
    arguments = VALID[name] | changes.get(name, {}) | {"index": index}
    arguments["out"] = map_arrays(lambda x: poisoned(x.shape, x.dtype), out)
    assert_refused(backend, name, backend.put(arguments), IndexError, ["123456"])


@pytest.mark.parametrize("shape", [(3, 0), (0, 2)], ids=str)
def test_bad_index_even_where_the_result_is_empty(backend, shape):
    x, index, value = exact(shape), np.array([shape[0]]), exact((1, shape[1]))
    for name, arguments in [
        ("index_select", {"x": x}),
        ("index_add", {"x": x, "value": value}),
        ("index_add_grad", {"out_grad": x}),
        ("index_select_grad", {"out_grad": value, "x_shape": shape}),
    ]:
        assert_refused(backend, name, backend.put(arguments | {"index": index}), IndexError, [])


def read_only(shape, dtype):
    return np.broadcast_to(poisoned(shape, dtype), shape)


BAD_OUTS = {
    "longer": (lambda shape, dtype: poisoned((*shape[:-1], 77), dtype), ValueError),
    "extra-axis": (lambda shape, dtype: poisoned((1, *shape), dtype), ValueError),
    "narrower": (lambda shape, dtype: poisoned(shape, np.float16), TypeError),
    "integer": (lambda shape, dtype: poisoned(shape, np.int32), TypeError),
    "byte-swapped": (lambda shape, dtype: poisoned(shape, dtype.newbyteorder()), TypeError),
    "masked": (lambda shape, dtype: np.ma.array(poisoned(shape, dtype)), TypeError),
    "buffer": (lambda shape, dtype: memoryview(poisoned(shape, dtype)), TypeError),
    "read-only": (read_only, ValueError),
}


@pytest.mark.parametrize("fault", BAD_OUTS)
def test_bad_out(backend, fault):
    make, error = BAD_OUTS[fault]
    place = backend.put if fault in ("longer", "extra-axis", "narrower", "integer") else dict
    for name in OPERATIONS:
        out = valid_out(name, make)
        if isinstance(out, tuple):
            out = (*valid_out(name)[:-1], out[-1])
        assert_refused(backend, name, place(VALID[name] | {"out": out}), error, ["out"])


@pytest.mark.parametrize("stride", [0, 4], ids=["zero-stride", "windows"])
def test_out_that_overlaps_itself(backend, stride):
    def overlapping(shape, dtype):
        memory = poisoned(64, dtype)
        return backend.share(memory, as_strided(memory, shape, [stride] * len(shape)))[1]

    for name in OPERATIONS:
        out = valid_out(name, overlapping)
        if arrays_in(out)[0].ndim > (1 if stride else 0):
            arguments = backend.put(VALID[name]) | {"out": out}
            assert_refused(backend, name, arguments, ValueError, ["out", "overlap"])


@pytest.mark.parametrize("name", SEVERAL_RESULTS)
def test_bad_sequence_of_outs(backend, name):
    refused = partial(assert_refused, backend, name, error=ValueError, words=["out"])
    arguments, outs = backend.put(VALID[name]), backend.put(valid_out(name))
    refused(arguments | {"out": outs[:-1]})
    refused(arguments | {"out": (*outs, None)})

    memory = poisoned(64, np.float32)
    first, last = backend.get((outs[0], outs[-1]))
    _, first, last = backend.share(
        memory,
        memory[: first.size].reshape(first.shape),
        memory[first.size - 1 :][: last.size].reshape(last.shape),
    )
    refused(arguments | {"out": (first, *outs[1:-1], last)})


def test_host_out_beside_a_device_input(backend):
    if not backend.resident:
        pytest.skip("needs device arrays")
    for name in OPERATIONS:
        arguments = backend.put(VALID[name]) | {"out": valid_out(name)}
        assert_refused(backend, name, arguments, ValueError, ["out"])


def test_a_refusal_leaves_the_device_usable(backend):
    for _ in range(3):
        with pytest.raises(IndexError):
            backend.run("index_select", X, np.array([9]))
        assert_same_bits(backend.run("index_select", X, INDEX), X[INDEX])


@pytest.mark.parametrize(
    ("name", "args", "options", "shown"),
    [
        ("index_select", (np.ones(3), 0, [1]), {}, "index_select(x, index, *, axis=0, out=None)"),
        ("index_select", (np.ones(3), [1]), {"dim": 0}, "index_select(x, index, *, axis=0"),
        ("index_add", (np.ones(3), 0, [1], [1]), {}, "index_add(x, index, value, *, axis=0"),
        ("take_along_axis", (np.ones(3), 0, np.array([1])), {}, "take_along_axis(x, index, axis="),
        ("sum_grad", (np.ones(3), 1), {}, "sum_grad(out_grad, x_shape, axis=None"),
        ("mean_grad", (np.ones(3), -1), {}, "mean_grad(out_grad, x_shape, axis=None"),
    ],
)
def test_another_librarys_order_of_arguments_shows_the_right_call(name, args, options, shown):
    with pytest.raises((TypeError, ValueError), match=f"^{name}: ") as caught:
        getattr(gradops, name)(*args, **options)
    assert f"the call is {shown}" in str(caught.value)
