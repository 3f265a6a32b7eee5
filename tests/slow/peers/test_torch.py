"""Results and gradients against PyTorch and its autograd."""

import numpy as np
import pytest
import torch

import gradops
from slow.peers.cases import CASES, FLOATS, assert_agrees


def cumsum(x, axis, exclusive, reverse):
    if axis is None:
        x, axis = x.flatten(), 0
    if reverse:
        return cumsum(x.flip(axis), axis, exclusive, False).flip(axis)
    if exclusive:
        first = torch.zeros_like(x.narrow(axis, 0, 1))
        x = torch.cat([first, x.narrow(axis, 0, x.shape[axis] - 1)], axis)
    return x.cumsum(axis)


FORWARD = {
    "cumsum": cumsum,
    "unstack": lambda x, axis: x.unbind(axis),
    "stack": lambda xs, axis: torch.stack(xs, axis),
    "index_add": lambda x, index, value, axis: x.index_add(axis, index, value),
    "index_select": lambda x, index, axis: x.index_select(axis, index),
    "mean_all": lambda x: x.mean(),
    "mean": lambda x, axis, keepdims: x.mean(axis, keepdims),
    "sum": lambda x, axis, keepdims: x.sum(axis, keepdims),
    "expand": lambda x, shape: x.expand(shape),
    "masked_select": lambda x, mask: x.masked_select(mask),
}


def tensor(x):
    return torch.tensor(x, requires_grad=x.dtype.kind == "f")


@pytest.mark.parametrize("precision", FLOATS)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_results_and_gradients(case, precision):
    assert_agrees(case, precision, FORWARD[case.name], tensor, torch.autograd.grad)


def test_tensors_as_arguments():
    x = torch.arange(12.0).reshape(3, 4).T
    np.testing.assert_array_equal(gradops.cumsum(x, 0), x.cumsum(0))
    np.testing.assert_array_equal(gradops.masked_select(x, x > 4), x[x > 4])
