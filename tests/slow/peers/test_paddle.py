"""Results and gradients against PaddlePaddle, whose kernels the five main ones are named after."""

import numpy as np
import paddle
import pytest

import gradops
from slow.peers.cases import CASES, FLOATS, assert_agrees


def cumsum(x, axis, exclusive, reverse):
    """The kernel itself: `paddle.cumsum` does not offer its flags."""
    return paddle._C_ops.cumsum(x, axis or 0, axis is None, exclusive, reverse)


FORWARD = {
    "cumsum": cumsum,
    "unstack": paddle.unstack,
    "stack": paddle.stack,
    "index_add": paddle.index_add,
    "index_select": paddle.index_select,
    "mean_all": lambda x: paddle._C_ops.mean_all(x),
    "mean": lambda x, axis, keepdims: paddle.mean(x, axis, keepdim=keepdims),
    "sum": lambda x, axis, keepdims: paddle.sum(x, axis, keepdim=keepdims),
    "expand": paddle.expand,
    "masked_select": paddle.masked_select,
}


def tensor(x):
    return paddle.to_tensor(x, stop_gradient=x.dtype.kind != "f")


@pytest.mark.parametrize("precision", FLOATS)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_results_and_gradients(case, precision):
    assert_agrees(case, precision, FORWARD[case.name], tensor, paddle.grad)


def test_tensors_as_arguments():
    x = paddle.arange(12.0).reshape([3, 4])
    np.testing.assert_array_equal(gradops.cumsum(x, 0), x.cumsum(0).numpy())
