"""Forward calls to compare with a framework, each with gradops' backward pass for it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from support.arrays import random_mask
from support.samples import SCAN_FLAGS

import gradops

SHAPE = (6, 150, 7)
FLOATS = ["float32", "float64"]


class Case(NamedTuple):
    name: str
    shapes: list  # Of the inputs that get a gradient.
    options: dict
    backward: Callable  # From out_grad to the gradient of each input.

    def __str__(self):
        options = [f"{k}={getattr(v, 'shape', v)}" for k, v in self.options.items()]
        return "-".join([self.name, str(self.shapes[0]), *options]).replace(" ", "")


def _case(name, shapes, options, *grad_args, **grad_options):
    def backward(out_grad):
        return getattr(gradops, f"{name}_grad")(out_grad, *grad_args, **grad_options)

    return Case(name, shapes, options, backward)


def _cases():
    for axis in (0, 1, -1, None):
        for flags in SCAN_FLAGS:
            yield _case("cumsum", [SHAPE], {"axis": axis, **flags}, axis, x_shape=SHAPE, **flags)
    for axis in (0, 1, -1):
        yield _case("unstack", [SHAPE], {"axis": axis}, axis)
        yield _case("stack", [SHAPE[1:]] * 3, {"axis": axis}, axis)
        # Not negative: torch refuses such indices, and paddle's gradient misplaces them.
        index = np.random.default_rng(0).integers(0, SHAPE[axis], 40)
        value_shape = np.take(np.empty(SHAPE), index, axis).shape
        options = {"index": index, "axis": axis}
        yield _case("index_add", [SHAPE, value_shape], options, index, axis=axis)
        yield _case("index_select", [SHAPE], options, index, SHAPE, axis=axis)
    yield _case("mean_all", [SHAPE], {}, SHAPE)
    for name in ("sum", "mean"):
        for axis, keepdims in [(None, False), (1, False), (-1, True), ((0, 2), False)]:
            options = {"axis": axis, "keepdims": keepdims}
            yield _case(name, [SHAPE], options, SHAPE, **options)
    for x_shape, shape in [((150, 1), SHAPE), ((6, 1, 7), (-1, 150, -1)), ((1,), SHAPE)]:
        yield _case("expand", [x_shape], {"shape": shape}, x_shape)
    for x_shape, mask_shape in [(SHAPE, SHAPE), (SHAPE, (150, 1)), ((1, 7), SHAPE), (SHAPE, (7,))]:
        mask = random_mask(mask_shape)
        yield _case("masked_select", [x_shape], {"mask": mask}, mask, x_shape)


CASES = list(_cases())


def _as_list(value):
    return list(value) if isinstance(value, list | tuple) else [value]


def assert_agrees(case, dtype, forward, tensor, gradients):
    """Compare the results and gradients of gradops and a framework.

    `forward` is the framework's operation, `tensor` its constructor from an array, and
    `gradients(results, inputs, out_grads)` its reverse-mode differentiation.
    """
    rng = np.random.default_rng(0)

    def apply(function, inputs, options):
        if case.name == "stack":
            return function(inputs, **options)
        return function(**dict(zip(("x", "value"), inputs, strict=False)), **options)

    inputs = [rng.standard_normal(shape).astype(dtype) for shape in case.shapes]
    results = _as_list(apply(getattr(gradops, case.name), inputs, case.options))
    out_grads = [rng.standard_normal(result.shape).astype(dtype) for result in results]
    grads = _as_list(case.backward(out_grads if case.name == "unstack" else out_grads[0]))

    their_inputs = [tensor(x) for x in inputs]
    options = {k: tensor(v) if isinstance(v, np.ndarray) else v for k, v in case.options.items()}
    their_results = _as_list(apply(forward, their_inputs, options))
    their_grads = gradients(their_results, their_inputs, [tensor(g) for g in out_grads])

    # The frameworks add float32 in float32, so the tolerance is for their error.
    epsilon = np.finfo(dtype).eps
    for ours, theirs in zip([*results, *grads], [*their_results, *their_grads], strict=True):
        theirs = theirs.detach().numpy()
        scale = abs(theirs).max()
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=200 * epsilon * scale, strict=True)


def normal(shape, seed=0):
    return np.asarray(np.random.default_rng(seed).standard_normal(shape))


def assert_same_derivatives(tensor, gradients, inputs, theirs, result, backward):
    """`result` and `backward` are gradops'; `theirs` maps tensors of the inputs to the result."""
    tensors = [tensor(x) for x in inputs]
    for each in tensors:
        each.requires_grad = True
    out_grad, wanted = normal(result.shape, 9), theirs(*tensors)
    pairs = zip(
        [result, *_as_list(backward(out_grad))],
        [wanted, *gradients(wanted, tensors, tensor(out_grad))],
        strict=True,
    )
    for got, want in pairs:
        np.testing.assert_allclose(got, want.detach().numpy(), rtol=1e-9, atol=1e-11, strict=True)
