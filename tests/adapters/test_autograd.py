"""gradops.autograd: results, and derivatives of the first and second order."""

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from autograd.test_util import check_grads
from support.arrays import DTYPES, FLOATS, assert_same_bits

import gradops.autograd as ops
from adapters.calls import FORWARD, LINEAR, NONLINEAR, assert_fits_cox_model, calls, smooth_calls


def function_of(call):
    return lambda inputs: autograd.tuple(call.run(ops, inputs))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", FORWARD)
def test_results_have_the_bits_of_gradops(name, dtype):
    for call in calls(name, dtype):
        for got, want in zip(call.run(ops, call.inputs), call.expected(), strict=True):
            assert_same_bits(got, want)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", LINEAR)
def test_first_and_second_derivatives(name, dtype):
    np.random.seed(0)
    for call in calls(name, dtype):
        check_grads(function_of(call), modes=["rev"], order=2)(call.inputs)


@pytest.mark.parametrize("name", NONLINEAR)
def test_a_first_derivative_and_no_second(name):
    np.random.seed(0)
    for call in smooth_calls(name):

        def total(inputs, call=call):
            return anp.sum(anp.tanh(call.run(ops, inputs)[0] / 100))

        check_grads(total, modes=["rev"], order=1)(call.inputs)
        with pytest.raises(NotImplementedError, match=f"{name}: there is no second derivative"):
            autograd.grad(lambda inputs: anp.sum(autograd.grad(total)(inputs)[0]))(call.inputs)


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
    assert autograd.grad(ops.mean_all)([1.0, 2.0]) == [0.5, 0.5]
    assert autograd.grad(lambda x: ops.stack(x, 1)[0, 1])(np.ones((2, 2))).tolist() == [
        [0, 0],
        [1, 0],
    ]


def test_unsupported_derivatives_raise_instead_of_being_zero():
    x = np.ones(3)
    with pytest.raises(NotImplementedError, match="JVP of cumsum"):
        autograd.make_jvp(ops.cumsum)(x)(x)
    with pytest.raises(NotImplementedError, match="with respect to fill_value"):
        autograd.jacobian(lambda a: ops.masked_select(x, x > 0, size=4, fill_value=a))(1.0)


@pytest.mark.parametrize(("dtype", "want"), [("float32", 85320), ("bfloat16", 85504)])
def test_a_gradient_is_summed_in_its_own_inputs_dtype(dtype, want):
    def loss(a):
        return ops.sum(ops.linear_recurrence(a, np.ones(80, np.float16), 0))

    assert_same_bits(autograd.grad(loss)(np.ones((), dtype)), np.array(want, dtype))
