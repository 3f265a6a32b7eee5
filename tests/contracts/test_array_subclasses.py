"""An array that is more than its values is refused, however it arrives."""

from collections import deque

import numpy as np
import pandas as pd
import pytest
from support.arrays import assert_same_bits, exact
from support.backends import arrays_in, map_arrays
from support.operations import OPERATIONS, sample_calls

import gradops


class FileVariable:
    """As netCDF4's: it reads to a masked array."""

    def __init__(self, values):
        self._values = values

    def __array__(self, dtype=None, copy=None):
        return np.ma.masked_array(self._values)


class Dataset:
    def __init__(self, values):
        self._values = values

    def __len__(self):
        return len(self._values)

    def __getitem__(self, place):
        return self._values[place]


class Lazy(FileVariable):
    def compute(self):
        raise AssertionError("it was computed")

    def __array__(self, dtype=None, copy=None):
        return self.compute()

    def __array_function__(self, function, types, args, kwargs):
        return NotImplemented


class Quantity(np.ndarray):
    """As Astropy's: a subclass."""

    to_value = np.ndarray.copy
    __array_function__ = Lazy.__array_function__


WRAPPERS = {
    "masked": (np.ma.masked_array, r"MaskedArray.*\.filled\(\)"),
    "list-of-masked": (lambda x: [np.ma.masked_array(x)], "an entry of .*MaskedArray"),
    "nested": (lambda x: (deque([x, np.ma.masked_array(x)]),), "an entry of .*MaskedArray"),
    "dataset": (lambda x: Dataset([np.ma.masked_array(x)]), "an entry of .*MaskedArray"),
    "among-lists": (lambda x: [[1.0], np.ma.masked_array([2.0])], "an entry of .*MaskedArray"),
    "masked-constant": (lambda x: [1.0, np.ma.masked], "MaskedArray"),
    "file-variable": (FileVariable, "FileVariable.*MaskedArray"),
    "list-of-file-variables": (lambda x: [FileVariable(x)], "FileVariable.*MaskedArray"),
    "lazy": (Lazy, r"Lazy.*\.compute\(\)"),
    "list-of-lazy": (lambda x: [Lazy(x)], "Lazy"),
    "quantity": (lambda x: x.view(Quantity), r"Quantity.*\.to_value\(\)"),
}


@pytest.mark.parametrize("kind", WRAPPERS)
@pytest.mark.parametrize("name", OPERATIONS)
def test_every_array_argument(name, kind):
    (wrap, words), (args, options) = WRAPPERS[kind], sample_calls(name)[0]
    for chosen in arrays_in([args, options]):
        spoiled = map_arrays(lambda x, at=chosen: wrap(x) if x is at else x, [args, options])
        with pytest.raises(TypeError, match=f"^{name}: .*{words}"):
            getattr(gradops, name)(*spoiled[0], **spoiled[1])


@pytest.mark.parametrize("kind", ["masked", "quantity"])
def test_an_out(kind):
    wrap, words = WRAPPERS[kind]
    memory = np.zeros(3)
    with pytest.raises(TypeError, match=words):
        gradops.cumsum(np.ones(3), out=wrap(memory))
    assert not memory.any()


def test_a_list_that_holds_itself():
    endless = []
    endless += [endless, endless]
    with pytest.raises(ValueError, match="nested"):
        gradops.sum(endless)


def test_plain_data_in_other_containers_still_works():
    x = exact((4, 3))
    for held in (
        pd.DataFrame(x),
        [pd.Series(row) for row in x],
        deque(x),
        Dataset(x),
        [list(r) for r in x],
    ):
        assert_same_bits(gradops.cumsum(held, 0), np.cumsum(x, 0))
