"""gradops.autograd: results, and derivatives in both modes."""

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from autograd.test_util import check_grads
from support.arrays import DTYPES, FLOATS, assert_same_bits

import gradops
import gradops.autograd as ops
from adapters.calls import FORWARD, WIDE_CASES, assert_fits_cox_model, calls, smooth_calls


def function_of(call):
    return lambda inputs: autograd.tuple(call.run(ops, inputs))


def finite(call):
    """An exclusive log-sum-exp starts at -inf, which has no finite difference."""
    return lambda x: autograd.tuple([anp.where(anp.isinf(y), 0, y) for y in call.run(ops, x)])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", FORWARD)
def test_results_have_the_bits_of_gradops(name, dtype):
    for call in calls(name, dtype):
        for got, want in zip(call.run(ops, call.inputs), call.expected(), strict=True):
            assert_same_bits(got, want)


@pytest.mark.parametrize(("name", "dtype"), WIDE_CASES)
def test_first_and_second_derivatives(name, dtype):
    np.random.seed(0)
    for call in smooth_calls(name, dtype):
        check_grads(finite(call), modes=["fwd", "rev"], order=2)(call.inputs)


@pytest.mark.parametrize("name", ["cumprod", "logcumsumexp", "linear_recurrence"])
def test_third_derivatives(name):
    np.random.seed(0)
    call = smooth_calls(name)[-1]
    check_grads(finite(call), modes=["fwd", "rev"], order=3)(call.inputs)


def test_zeros_ties_and_minus_infinity():
    def hessian(function, x):
        return autograd.hessian(lambda x: ops.sum(function(x)))(np.array(x)).tolist()

    assert hessian(ops.cumprod, [2.0, 0, 3]) == [[0, 4, 0], [4, 0, 2], [0, 2, 0]]
    assert hessian(lambda x: ops.segment_max(x, [0, 0], 1) ** 2, [3.0, 3]) == [[0.5, 0.5]] * 2
    want = [[0, 0, 0], [0, 0.25, -0.25], [0, -0.25, 0.25]]
    np.testing.assert_allclose(hessian(ops.logcumsumexp, [-np.inf, 1, 1]), want, atol=1e-15)


def test_a_scalar_discount_alone_is_traced():
    # The last state is a ** 2 + a + 1.
    assert autograd.grad(lambda a: ops.linear_recurrence(a, np.ones(3), 0)[-1])(0.5) == 2


def test_standard_errors_of_the_cox_model():
    def derivative(take):
        return lambda loss, beta: take(loss)(beta)

    assert_fits_cox_model(ops, anp, derivative(autograd.grad), derivative(autograd.hessian))


def test_missing_cotangents_count_as_zeros():
    x = np.ones((3, 2))
    vjp, _ = autograd.make_vjp(ops.unstack)(x)
    assert vjp((None, [1, 2], None)).tolist() == [[0, 0], [1, 2], [0, 0]]
    hessian = autograd.hessian(lambda x: anp.sum(ops.unstack(x)[1] ** 2))(x)
    assert hessian.reshape(6, 6).tolist() == np.diag([0, 0, 2, 2, 0, 0]).tolist()


@pytest.mark.parametrize("name", FORWARD)
def test_zero_stride_and_read_only_cotangents(name):
    call = calls(name)[0]
    vjp, results = autograd.make_vjp(function_of(call))(call.inputs)
    got = vjp(tuple(np.broadcast_to(2.0, y.shape) for y in results))
    for pair in zip(got, vjp(tuple(np.full_like(y, 2) for y in results)), strict=True):
        assert_same_bits(*pair)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_gradient_has_the_dtype_of_its_input(dtype):
    gradient = autograd.grad(lambda x: anp.real(ops.sum(ops.cumsum(x, dtype="complex128") * 2j**2)))
    assert_same_bits(gradient(np.ones(2, dtype)), np.array([-8, -4], dtype))


def test_keywords_scalars_and_lists_are_traced():
    def loss(a):
        return ops.sum(ops.index_add(x=[a, 1.0], index=[1, 1], value=ops.stack([a * a, a])))

    assert autograd.grad(loss)(3.0) == 8
    assert autograd.grad(autograd.grad(loss))(3.0) == 2
    assert autograd.deriv(lambda a: ops.stack([a, 1]))(0.5).tolist() == [1, 0]
    assert autograd.deriv(lambda x: ops.cumprod(x, np.uint8(0)))(np.ones(2)).tolist() == [1, 2]
    assert autograd.grad(ops.mean_all)([1.0, 2.0]) == [0.5, 0.5]
    assert autograd.grad(lambda x: ops.stack(x, 1)[0, 1])(np.ones((2, 2))).tolist() == [
        [0, 0],
        [1, 0],
    ]


def test_a_fill_value_has_derivatives():
    def padded(fill):
        return ops.masked_select([1.0, 2.0], [True, False], size=3, fill_value=fill)

    assert autograd.jacobian(padded)(1.0).tolist() == [0, 1, 1]
    assert autograd.deriv(padded)(1.0).tolist() == [0, 1, 1]


def test_what_has_no_derivative_raises_instead_of_being_zero():
    with pytest.raises(NotImplementedError, match="with respect to exclusive"):
        autograd.jacobian(lambda flag: ops.cumsum([1.0], exclusive=flag))(1.0)


@pytest.mark.parametrize(("dtype", "want"), [("float32", 85320), ("bfloat16", 85504)])
def test_a_gradient_is_summed_in_its_own_inputs_dtype(dtype, want):
    def loss(a):
        return ops.sum(ops.linear_recurrence(a, np.ones(80, np.float16), 0))

    assert_same_bits(autograd.grad(loss)(np.ones((), dtype)), np.array(want, dtype))


def test_an_index_stands_for_its_values():
    index, x = np.array([2, 0, 2, 2]), np.arange(4.0)

    def loss(x, index):
        return ops.sum(ops.segment_softmax(x, index, 3) * ops.index_select(x[:3], index))

    for derivative in (autograd.grad, autograd.hessian):
        want = derivative(loss)(x, index)
        np.testing.assert_array_equal(derivative(loss)(x, gradops.Index(index, 3)), want)
