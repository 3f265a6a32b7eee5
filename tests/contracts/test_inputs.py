"""Arguments as users hold them: any container, and NumPy integers where an integer is meant."""

import array
import enum
import warnings

import numpy as np
import pytest
from support import twins
from support.arrays import assert_same_bits, exact
from support.backends import arrays_in, map_arrays
from support.operations import OPERATIONS, sample_calls

import gradops

pytestmark = pytest.mark.front_end


class Foreign:
    """Offers only `__array__`, as a pandas column or a CPU tensor does."""

    def __init__(self, values):
        self._values = values

    def __array__(self, dtype=None, copy=None):
        return self._values


class Subclass(np.ndarray):
    pass


CONTAINERS = {
    "list": np.ndarray.tolist,
    "foreign": Foreign,
    "memoryview": memoryview,
    "subclass": lambda x: x.view(Subclass),
    "numpy-scalar": lambda x: x[()],
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_argument_in_a_container(backend, container):
    for name in OPERATIONS:
        for args, options in sample_calls(name, "int64" if container == "list" else "float32"):
            got = getattr(gradops, name)(*map_arrays(CONTAINERS[container], args), **options)
            assert all(type(x) is np.ndarray for x in arrays_in(got)), name
            backend.compare(name, got, getattr(twins, name)(*args, **options), args, options)


def test_numpy_integers_and_lists_as_axes_and_shapes(backend):
    x = exact((2, 3))
    backend.check("cumsum", x, np.int8(-1))
    backend.check("sum", x, (np.int64(0), np.uint8(1)))
    backend.check("unstack", x, np.intp(1), num=np.int32(3))
    backend.check("expand", x, [np.int64(4), 2, 3])
    backend.check("masked_select", x, np.array(True), size=np.int64(4))
    assert gradops.mean_all_grad(np.float32(6), np.array([2, 3])).shape == (2, 3)


def test_memory_mapped_file(backend, tmp_path):
    x = exact((50, 3))
    np.save(tmp_path / "x.npy", x)
    got = gradops.cumsum(np.load(tmp_path / "x.npy", mmap_mode="r"), 0)
    assert type(got) is np.ndarray
    backend.compare("cumsum", got, twins.cumsum(x, 0), (x, 0), {})


def test_matrix_is_a_plain_array(backend):
    with warnings.catch_warnings(category=PendingDeprecationWarning, action="ignore"):
        matrix = np.matrix([[1, 2], [3, 4]])
    assert gradops.cumsum(matrix).tolist() == [1, 3, 6, 10]
    assert gradops.unstack(matrix)[1].tolist() == [3, 4]


def test_standard_library_sequences(backend):
    for x in (range(1, 4), (1, 2, 3), array.array("i", [1, 2, 3]), bytearray([1, 2, 3])):
        assert gradops.cumsum(x).tolist() == [1, 3, 6]
    assert gradops.cumsum(5).tolist() == [5]


def test_an_empty_list_is_an_empty_index(backend):
    x = exact((3, 2))
    assert backend.run("index_select", x, []).shape == (0, 2)
    assert_same_bits(backend.run("index_add", x, [], x[:0]), x)


def test_overlapping_windows(backend):
    windows = np.lib.stride_tricks.sliding_window_view(exact(40), 9)
    for name in ("cumsum", "sum", "unstack"):
        for axis in (0, 1):
            backend.check(name, windows, axis)


def test_lists_nested_deeper_than_numpys_iterators_go():
    def nested(value):
        return np.full((1,) * 40, value, object).tolist()

    with pytest.raises(IndexError, match="index_select"):
        gradops.index_select([1, 2], nested(2**70))
    assert gradops.index_add([1.0], nested(0), nested(0.5)).tolist() == [1.5]


def test_a_member_of_an_enumeration_is_a_number():
    level = enum.IntEnum("Level", ["LOW", "HIGH"])
    assert gradops.index_select([5, 6, 7], level.HIGH) == 7
