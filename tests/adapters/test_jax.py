"""gradops.jax: results, derivatives and transforms, in 32- and in 64-bit mode."""

import autograd
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from support.arrays import assert_same_bits
from support.backends import arrays_in, map_arrays

import gradops.autograd
import gradops.jax as ops
from adapters.calls import FORWARD, WIDE_CASES, assert_fits_cox_model, calls, smooth_calls


@pytest.fixture(params=[False, True], ids=["32-bit", "64-bit"])
def real(request):
    with jax.enable_x64(request.param):
        yield "float64" if request.param else "float32"


@pytest.fixture
def _x64():
    with jax.enable_x64(True):
        yield


def results_of(own, inputs, module=ops):
    return [call.run(module, each) for call, each in zip(own, inputs, strict=True)]


def loss_of(own, module=ops, xp=jnp):
    """An exclusive log-sum-exp starts at -inf, which has no finite difference."""

    def loss(inputs):
        results = [y for each in results_of(own, inputs, module) for y in each]
        finite = [xp.where(xp.isinf(y), 0, y) for y in results]
        return sum(xp.sum(xp.real(xp.sin(y / 8))) for y in finite)

    return loss


@pytest.mark.parametrize("name", FORWARD)
def test_results_have_the_bits_of_gradops(name, real):
    dtypes = [real, "bool", "uint8", "int32", "float16", "bfloat16", "complex64"]
    own = [call for dtype in dtypes for call in calls(name, dtype)]
    own = [x for x in own if all(y.dtype == jnp.result_type(y) for y in x.inputs)]
    found = jax.jit(lambda inputs: results_of(own, inputs))([call.inputs for call in own])
    found[0] = own[0].run(ops, own[0].inputs)  # without jit
    for call, results in zip(own, found, strict=True):
        for got, want in zip(results, call.expected(), strict=True):
            assert_same_bits(np.asarray(got), want.astype(jnp.result_type(want)))


@pytest.mark.usefixtures("_x64")
@pytest.mark.parametrize(("name", "dtype"), WIDE_CASES)
def test_two_derivatives_in_every_order_are_those_of_autograd(name, dtype):
    own = [call for call in calls(name, dtype) if call.inputs]
    x = [call.inputs for call in own]
    v = jax.tree.map(lambda x: np.cos(np.arange(x.size)).reshape(x.shape) + 0 * x, x)
    loss, gradient = loss_of(own), autograd.grad(loss_of(own, gradops.autograd, autograd.numpy))

    def along(f):
        return lambda x: jax.jvp(f, [x], [v])[1]

    def derivatives(x):
        g, pull_back = jax.vjp(jax.grad(loss), x)
        second = along(jax.grad(loss))(x), jax.grad(along(loss))(x), pull_back(v)[0]
        return g, second, along(along(loss))(x)

    g, second, curvature = jax.jit(derivatives)(x)
    pull_back, want_g = autograd.make_vjp(gradient)(x)
    want = pull_back(v)
    for pair in [(g, want_g), *[(each, want) for each in second]]:
        for got, expected in zip(*map(jax.tree.leaves, pair), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-9)
    products = jax.tree.map(lambda h, v: np.sum(h * v).real, want, v)
    np.testing.assert_allclose(curvature, sum(jax.tree.leaves(products)), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", FORWARD)
def test_finite_differences_to_order_two(name, real):
    own = [call for call in smooth_calls(name, real) if call.inputs][-1:]
    x = [[each.astype(real) for each in own[0].inputs]]
    options = {"eps": 1e-3, "atol": 2e-2, "rtol": 2e-2} if real == "float32" else {"eps": 1e-6}
    check_grads(jax.jit(loss_of(own)), [x], 2, ["fwd", "rev"], **options)


@pytest.mark.parametrize("name", FORWARD)
def test_vmap_has_the_bits_of_a_loop(name):
    rng, functions, batches = np.random.default_rng(0), [], []

    def another(call, x):
        if x is call.arguments[1].get("offsets"):
            return np.r_[0, np.sort(rng.integers(0, x[-1] + 1, len(x) - 2)), x[-1]].astype(x.dtype)
        return rng.permutation(x.ravel()).reshape(x.shape)

    def both_passes(call, arrays):
        def function(floats):
            given = iter(floats)
            own = iter([next(given) if x.dtype.kind == "f" else x for x in arrays])
            args, options = map_arrays(lambda _: next(own), call.arguments)
            return getattr(ops, name)(*args, **options)

        results, pull_back = jax.vjp(function, [x for x in arrays if x.dtype.kind == "f"])
        return results, pull_back(jax.tree.map(lambda y: y.clip(-9, 9), results))

    for call in calls(name, "float32"):
        arrays = arrays_in(call.arguments)
        is_ragged = name == "masked_select" and "size" not in call.arguments[1]
        for count in {1, 1 if is_ragged else len(arrays)}:
            functions.append(lambda *x, c=call, rest=arrays[count:]: both_passes(c, [*x, *rest]))
            batches.append([np.stack([x, another(call, x)], -1) for x in arrays[:count]])

    def run(batches):
        pairs = list(zip(functions, batches, strict=True))
        samples = [[f(*[x[..., i] for x in own]) for f, own in pairs] for i in range(2)]
        looped = jax.tree.map(lambda *each: jnp.stack(each), *samples)
        return [jax.vmap(f, -1)(*own) for f, own in pairs], looped

    for got, want in zip(*map(jax.tree.leaves, jax.jit(run)(batches)), strict=True):
        assert_same_bits(np.asarray(got), np.asarray(want))


@pytest.mark.usefixtures("_x64")
def test_hessians_fit_a_cox_model():
    assert_fits_cox_model(
        ops, jnp, lambda f, x: jax.jit(jax.grad(f))(x), lambda f, x: jax.jit(jax.hessian(f))(x)
    )


def test_a_first_gradient_is_one_call_of_its_kernel():
    x = np.float32([2, 0, 3, 1e-3])
    pull_back = jax.vjp(ops.cumprod, x)[1]
    assert_same_bits(np.asarray(pull_back(x)[0]), gradops.cumprod_grad(x, x, 0))
    (step,) = jax.make_jaxpr(pull_back)(x).eqns
    assert step.primitive.name == "gradops_cumprod_grad"


def test_scan_and_checkpoint(real):
    xs, index = np.linspace(0, 1, 30).reshape(5, 6).astype(real), np.arange(30).reshape(5, 6) % 4

    def loss(xs, add, product):
        def step(table, inputs):
            return add(table / 2, inputs[1], product(inputs[0] + table[0])), table.sum()

        return jax.lax.scan(jax.checkpoint(step), jnp.zeros(4), (xs, index))[1].sum()

    for derivative in (jax.grad, jax.hessian):
        want = derivative(loss)(xs, lambda x, i, v: x.at[i].add(v), jnp.cumprod)
        got = derivative(loss)(xs, ops.index_add, ops.cumprod)
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def test_linear_operations_transpose():
    x, index = jnp.arange(3.0), np.array([2, 2, 0])
    function = jax.linear_transpose(lambda x: ops.cumsum(ops.index_add(x, index, x)), x)
    assert function(jnp.ones(3))[0].tolist() == [4, 3, 4]


def test_a_batch_of_tangents_transposes():
    x, v = jnp.arange(1.0, 4), jnp.eye(3)
    tangents = jax.vmap(jax.linearize(ops.cumprod, x)[1])
    want = jax.jacrev(jnp.cumprod)(x)
    np.testing.assert_array_equal(jax.linear_transpose(tangents, v)(v)[0], want)


def test_a_fill_value_has_a_derivative_and_a_wider_input_its_own_precision():
    def filled(fill):
        return ops.segment_max(jnp.ones(2), [0, 0], 4, fill_value=fill).sum()

    assert jax.jit(jax.value_and_grad(filled))(2.0) == (7, 3)
    assert np.isnan(filled(np.nan))
    terms = jnp.full(1000, 0.5, "float16")
    total = jax.grad(lambda a: ops.linear_recurrence(a, terms, 0).astype("f4").sum())(1.0)
    np.testing.assert_allclose(total, sum(t * (t + 1) / 4 for t in range(1000)), rtol=1e-6)
