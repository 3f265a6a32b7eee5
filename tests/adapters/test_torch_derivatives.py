"""gradops.torch: derivatives of every order, in both modes, and at their hard points."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, functional, gradcheck, gradgradcheck
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vmap
from torch.testing import assert_close

import gradops.torch as ops
from adapters.calls import FORWARD, WIDE_CASES, calls, smooth_calls
from adapters.tensors import function_of, leaves, ones, tensor

INF = math.inf
THIRD_ORDER = ["cumprod", "logcumsumexp", "linear_recurrence", "segment_max", "index_add"]
# PyTorch warns of its own use of TorchScript, in forward mode.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
check_first = partial(
    gradcheck,
    fast_mode=True,
    check_forward_ad=True,
    check_batched_grad=True,
    check_batched_forward_grad=True,
)
check_second = partial(
    gradgradcheck, fast_mode=True, check_fwd_over_rev=True, check_batched_grad=True
)


def f64(*values):
    return torch.tensor(values, dtype=torch.float64)


def finite(call):
    """An exclusive log-sum-exp starts at -inf, which has no finite difference."""
    function = function_of(call)
    return lambda *inputs: tuple(torch.where(y.isinf(), 0, y) for y in function(*inputs))


@pytest.mark.parametrize(("name", "dtype"), WIDE_CASES)
def test_first_and_second_derivatives(name, dtype):
    for call in smooth_calls(name, dtype):
        assert check_first(finite(call), leaves(call))
        assert check_second(finite(call), leaves(call))


@pytest.mark.parametrize(("name", "dtype"), [c for c in WIDE_CASES if c[0] in THIRD_ORDER])
def test_third_derivatives(name, dtype):
    call = smooth_calls(name, dtype)[-1]

    def gradient(g, *inputs):
        return torch.autograd.grad(finite(call)(*inputs), inputs, g, create_graph=True)

    g = torch.randn_like(finite(call)(*leaves(call))[0], requires_grad=True)
    assert check_second(gradient, [g, *leaves(call)])


@pytest.mark.parametrize("kinds", list(itertools.product("rc-", repeat=3))[:-1], ids="".join)
def test_any_of_a_recurrences_inputs_real_complex_or_constant(kinds):
    def make(kind, *shape):
        dtype = torch.complex128 if kind == "c" else torch.float64
        return torch.randn(shape, dtype=dtype, requires_grad=kind != "-")

    def function(a, b, initial):
        return ops.linear_recurrence(a, b, 0, initial=initial, offsets=[0, 2, 2, 5], reverse=True)

    inputs = make(kinds[0], 5, 1), make(kinds[1], 5, 2), make(kinds[2], 3, 1)
    assert check_first(function, inputs)
    assert check_second(function, inputs)


def loop(step, x, exclusive, first):
    states = list(itertools.accumulate(x, step))
    return torch.stack([x.new_tensor(first), *states[:-1]] if exclusive else states)


def assert_same_derivatives(function, reference, x, order=3):
    for transforms in itertools.product((jacfwd, jacrev), repeat=order):
        got, want = function, reference
        for transform in transforms:
            got, want = transform(got), jacrev(want)
        assert_close(got(x), want(x), msg=lambda text, t=transforms: f"{t}: {text}")


def test_the_hessian_of_a_product_at_a_zero():
    want, x = [[0, 4, 0], [4, 0, 2], [0, 2, 0]], f64(2, 0, 3)
    assert hessian(lambda x: ops.cumprod(x).sum())(x).tolist() == want
    for vectorize in (False, True):
        got = functional.hessian(lambda x: ops.cumprod(x).sum(), x, vectorize=vectorize)
        assert got.tolist() == want


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_product_with_zeros(exclusive, order):
    reference = partial(loop, torch.mul, exclusive=exclusive, first=1)
    function = partial(ops.cumprod, exclusive=exclusive)
    assert_same_derivatives(function, reference, f64(2, 0, -3, 0, 5), order)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_recurrence_with_zero_factors(order):
    def reference(x):
        steps = zip(x[:3], x[3:6], strict=True)
        states = itertools.accumulate(steps, lambda h, s: s[0] * h + s[1], initial=x[6])
        return torch.stack(list(states))

    def function(x):
        return torch.cat([x[6:], ops.linear_recurrence(x[:3], x[3:6], 0, initial=x[6])])

    assert_same_derivatives(function, reference, f64(2, 0, -3, 1, 0, 5, 7), order)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_entries_of_minus_infinity_take_no_part(order):
    def reference(x):
        first, both = loop(torch.logaddexp, x[[2, 4]], False, 0)
        return torch.stack([0 * first, 0 * first, first, first, both])

    assert_same_derivatives(ops.logcumsumexp, reference, f64(-INF, -INF, 1, -INF, 2), order)


@pytest.mark.parametrize("level", [1e30, -1e30, INF])
def test_equal_logarithms_of_any_size_share_alike(level):
    for transform in (jacfwd, jacrev):
        got = transform(ops.logcumsumexp)(f64(level, level))
        assert got.tolist() == [[1, 0], [0.5, 0.5]]
    got = hessian(lambda x: ops.logcumsumexp(x)[1])(f64(level, level))
    assert got.tolist() == [[0.25, -0.25], [-0.25, 0.25]]


@pytest.mark.parametrize(("name", "extreme"), [("max", torch.amax), ("min", torch.amin)])
@pytest.mark.parametrize("order", [1, 2])
def test_ties_share_every_derivative(name, extreme, order):
    def function(x):
        return getattr(ops, f"segment_{name}")(x, [0, 0, 0, 0, 0, 2], 3) ** 3

    def reference(x):
        return torch.stack([extreme(x[:5]), 0 * x[0], x[5]]) ** 3

    assert_same_derivatives(function, reference, f64(2, -1, 2, 2, -1, 4), order)


def test_what_is_not_finite_stays_out_of_tangents_that_it_has_no_part_in():
    x, direction = f64(1, -INF, 3), f64(1, math.nan, 0)
    assert jvp(lambda x: ops.segment_max(x, [0, 0, 1], 2), (x,), (direction,))[1].tolist() == [1, 0]
    assert jvp(ops.logcumsumexp, (x[:2],), (direction[:2],))[1].tolist() == [1, 1]
    recur = partial(ops.linear_recurrence, axis=0)
    _, tangent = jvp(recur, (f64(1, 0), f64(INF, 1)), (f64(0, 0), f64(1, 1)))
    assert tangent.tolist() == [1, 1]


@pytest.mark.parametrize("name", FORWARD)
def test_transforms_nest_in_any_order(name):
    call = smooth_calls(name)[-1]
    inputs = list(map(tensor, call.inputs))
    directions = [torch.randn(2, *x.shape, dtype=x.dtype) / 9 for x in inputs]

    def loss(z):
        moved = [
            x + z[0] * d[0] + z[1] ** 2 * d[1] for x, d in zip(inputs, directions, strict=True)
        ]
        return sum(y.sin().sum() for y in finite(call)(*moved))

    points = torch.randn(2, 2, dtype=torch.float64) / 100
    want = torch.stack([functional.hessian(loss, z) for z in points])
    assert want.abs().sum()
    for outer, inner in itertools.product((jacfwd, jacrev), (jacfwd, grad)):
        assert_close(vmap(outer(inner(loss)))(points), want)
    for outer in (jacfwd, jacrev):
        assert_close(outer(vmap(grad(loss)))(points).sum(2), want)


def test_an_outer_tangent_reaches_through_an_inner_one():
    x = f64(1, 2, 3)
    got = jacfwd(lambda a: jacfwd(lambda b: b * ops.cumprod(a))(x))(x)
    assert_close(got, jacfwd(lambda a: torch.diag(torch.cumprod(a, 0)))(x))


def test_tensors_within_a_list_keep_their_derivatives():
    def function(x):
        return ops.cumprod([[x[0], 2.0], x[1:]])

    assert check_first(function, f64(1, 2, 3).requires_grad_())
    assert jacfwd(function)(f64(1, 2, 3))[-1].tolist() == [12, 6, 4]


@pytest.mark.parametrize("name", ["cumprod", "linear_recurrence"])
def test_batched_second_derivatives_through_complex_numbers(name):
    def loss(x):
        z = torch.view_as_complex(x)
        h = ops.cumprod(z) if name == "cumprod" else ops.linear_recurrence(z, z, 0)
        return torch.view_as_real(h).square().sum() + h.real.sum()

    x = torch.randn(3, 2, dtype=torch.float64)
    for outer in (jacfwd, jacrev):
        assert_close(outer(jacrev(loss))(x), functional.hessian(loss, x))


def test_a_dual_cotangent_of_an_earlier_call():
    y = ops.cumsum(x := ones(3))
    with forward_ad.dual_level():
        (got,) = torch.autograd.grad(y, x, forward_ad.make_dual(f64(0, 0, 0), f64(1, 2, 3)))
        assert forward_ad.unpack_dual(got).tangent.tolist() == [6, 5, 3]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, fill: ops.masked_select(x, [True, False, True], size=4, fill_value=fill),
        lambda x, fill: ops.segment_min(x, [0, 3, 0], 4, fill_value=fill),
    ],
)
def test_a_fill_value_has_derivatives(function):
    inputs = f64(1, 2, 3).requires_grad_(), ones()
    assert check_first(function, inputs)
    assert check_second(lambda *inputs: function(*inputs) ** 2, inputs)
    for fills in (f64(7, 8), torch.tensor([7, 8])):
        assert vmap(function, (None, 0))(inputs[0], fills)[:, 2].tolist() == [7, 8]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("name", THIRD_ORDER)
def test_tangents_are_rounded_once(name, dtype):
    call = calls(name, dtype)[-1]
    inputs = tuple(map(tensor, call.inputs))
    wide = tuple(x.double() for x in inputs)
    (h,), (got,) = jvp(function_of(call), inputs, inputs)
    (want,) = jvp(function_of(call), wide, wide)[1]
    if name == "linear_recurrence":  # whose rule reads the rounded states
        assert_close(
            got, want.to(h.dtype), rtol=0, atol=torch.finfo(h.dtype).eps * want.abs().max()
        )
    else:
        assert_close(got, want.to(h.dtype), rtol=0, atol=0)


def test_a_second_derivative_is_summed_in_its_own_inputs_dtype():
    def loss(a):
        return ops.linear_recurrence(a, torch.ones(80, dtype=torch.float16), 0).sum()

    want = np.sum([k * (k - 1) for t in range(80) for k in range(t + 1)])
    got = grad(grad(loss))(torch.tensor(1.0))
    assert (got.dtype, got.item()) == (torch.float32, want)


@pytest.mark.parametrize("wanted", range(3))
def test_one_gradient_of_a_recurrence_alone(wanted):
    call = calls("linear_recurrence")[0]
    inputs = [tensor(x).requires_grad_(i == wanted) for i, x in enumerate(call.inputs)]
    assert gradcheck(function_of(call), inputs, fast_mode=True)
