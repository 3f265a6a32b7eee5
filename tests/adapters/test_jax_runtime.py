"""gradops.jax: arguments, errors, meshes, threads and the end of the process."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import fresh_python
from support.arrays import assert_same_bits, cancelling, random_index

import gradops
import gradops.jax as ops

X = np.arange(6, dtype="f4").reshape(3, 2)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda i: ops.index_select(X, i), "IndexError: index_select: index 7 is out of bounds"),
        (lambda i: ops.index_add(X, i, X), "IndexError: index_add: index 7"),
        (lambda i: ops.segment_sum(X, -i, 9), "IndexError: segment_sum: index -7"),
        (lambda i: ops.cumsum(X, 0, offsets=i), "ValueError: cumsum: offsets"),
        (lambda i: ops.masked_scatter(X[:, 0], i > 0, X[:, 0]), "value has 3 elements"),
        (lambda i: jax.grad(lambda x: ops.index_select(x, i).sum())(X), "index 7"),
        (lambda i: jax.vmap(ops.index_select)(X, i[:, None]), "index 7 .* length 2"),
        (lambda i: jax.vmap(lambda i: ops.segment_sum(X[0, :1], -i, 9))(i[:, None]), "index -7"),
        (lambda i: jax.lax.map(lambda k: ops.index_select(X, k), i), "index 7"),
    ],
)
def test_a_bad_value_is_named_under_jit(function, words):
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=words):
        np.asarray(jax.jit(function)(jnp.array([0, 7, 0])))
    assert ops.cumsum([1, 2]).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x: ops.cumsum(x, 2), np.exceptions.AxisError, "cumsum: axis 2"),
        (lambda x: ops.index_add(x, [0], x), ValueError, r"index_add: value .* \(3, 2\)"),
        (lambda x: jax.vmap(lambda x: ops.cumsum(x, 1))(x), np.exceptions.AxisError, "dimension 1"),
        (lambda x: ops.index_select(x, x), TypeError, "index has dtype float32"),
        (lambda x: ops.index_select(x, [2**32]), ValueError, "4294967296, which does not fit"),
        (lambda x: ops.index_select(x, gradops.Index([0], 4)), ValueError, "Index of size 4"),
        (lambda x: ops.put_along_axis(x.astype("i1"), [[0]], 300), ValueError, "holds 300"),
        (lambda x: ops.masked_select(x, x > 0), ValueError, "mask is traced.* a size"),
        (lambda x: ops.segment_sum(x, [0] * 3, x.argmax()), TypeError, "num_segments is traced"),
        (lambda x: ops.cumsum(x.astype(jnp.float8_e5m2)), TypeError, "float8_e5m2"),
        (lambda x: ops.cumsum(np.ma.array(X)), TypeError, "MaskedArray"),
        (
            lambda x: jax.vmap(ops.segment_softmax, (0, 0, None))(x, x.astype(int), 2**30),
            ValueError,
            "x64",
        ),
        (lambda x: ops.stack([]), ValueError, "xs is empty"),
        (lambda x: ops.cumsum(x, out=x), TypeError, "cumsum: .*out"),
    ],
)
def test_any_other_fault_is_raised_while_tracing(function, error, words):
    with pytest.raises(error, match=words):
        jax.eval_shape(function, X)


def test_arguments_as_users_hold_them():
    swapped, index = X.astype(">f4")[::-1], gradops.Index([1, 1, 0], 2)
    assert ops.segment_sum(swapped, index).tolist() == [[0, 1], [6, 8]]
    assert jax.grad(lambda x: ops.sum(ops.cumsum([x, 2 * x])))(1.0) == 4
    assert jax.jit(ops.stack)(jnp.asarray(X)).tolist() == X.tolist()
    assert ops.linear_recurrence(2, X[:, 1], 0, initial=1).tolist() == [3, 9, 23]
    assert ops.masked_select(X, jnp.asarray(X) > 3).tolist() == [4, 5]
    assert ops.index_select(X, []).shape == (0, 2)
    assert ops.unstack(X[:0]) == ()
    assert ops.mean_all(jnp.array([2**30 + 1, -(2**30)])) == 0.5
    assert ops.masked_select(X + 0j, X < 0, size=1, fill_value=1 - 2j).tolist() == [1 - 2j]


def test_python_scalars_through_transforms():
    assert jax.vjp(ops.max, X)[1](1.0)[0].sum() == jax.linear_transpose(ops.mean, X)(1.0)[0].sum()
    assert jax.jit(lambda v: ops.put_along_axis(np.zeros(2, "u1"), [0], v))(200).tolist() == [
        200,
        0,
    ]
    recur = jax.jit(lambda a, h: ops.linear_recurrence(a, X[:, 1], 0, initial=h))
    assert recur(2, 1).tolist() == [3, 9, 23]


def test_a_loop_that_never_runs_checks_nothing():
    def loop(k):
        return jax.lax.fori_loop(k, 3, lambda _, total: total + ops.index_select(X[:, 0], k), 0.0)

    assert [jax.jit(loop)(k) for k in (9, 1)] == [0, 4]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.cumprod(x, offsets=np.array([0, 2, 6])),
        lambda x: ops.linear_recurrence(x[:, :1], x, 0, offsets=np.array([0, 2, 3])),
        lambda x: ops.segment_mean(x, offsets=np.array([0, 1, 2]), axis=1),
        lambda x: ops.embedding_bag(x, np.array([2]), offsets=np.array([0, 1])),
        lambda x: ops.masked_scatter(x, np.array([False, True]), x[:, 0]),
    ],
)
def test_gradients_through_a_batched_cond(function):
    def loss(x, takes):
        return jax.lax.cond(takes, lambda: function(x).sum(), x.sum)

    got = jax.vmap(jax.grad(loss), (None, 0))(jnp.asarray(X), jnp.array([True, False]))
    np.testing.assert_array_equal(got, [jax.grad(loss)(X, takes) for takes in (True, False)])


def test_strict_flags_do_not_reach_the_rules():
    def derivatives():
        x = jnp.asarray(X)
        recur = jax.jvp(lambda a: ops.linear_recurrence(a, x.astype("c8"), 0), [x[0]], [x[1]])
        return recur[1].tolist(), jax.vmap(lambda x: ops.masked_select(x, x > 0, size=1))(
            x
        ).tolist()

    want = derivatives()
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert derivatives() == want


def test_an_exported_function():
    allowed = [jax.export.DisabledSafetyCheck.custom_call("gradops")]
    stored = jax.export.export(jax.jit(ops.cumsum), disabled_checks=allowed)(X)
    assert stored.call(X).tolist() == [0, 1, 3, 6, 10, 15]


def test_large_calls_from_several_threads():
    x, index = cancelling((200_000, 8), "float32"), random_index(200_000, 5000)
    function = jax.jit(lambda x, i: ops.cumsum(ops.index_add(x[:5000], i, x), 0))
    want = gradops.cumsum(gradops.index_add(x[:5000], index, x), 0)
    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(lambda _: np.asarray(function(x, index)), range(8)):
            assert_same_bits(got, want)


def test_an_input_is_not_overwritten():
    x = jnp.asarray(X)
    assert jax.jit(lambda x: ops.index_add(x, [2, 1, 0], x) - x)(x).tolist() == X[::-1].tolist()
    assert ops.put_along_axis(x, [[0]], 9.0)[:, 0].tolist() == [9] * 3
    assert x.tolist() == X.tolist()


def compare_on_four_devices():
    jax.config.update("jax_num_cpu_devices", 4)
    x, index = np.linspace(0, 1, 24, dtype="f4").reshape(8, 3), np.arange(8) % 2

    def part(x, index, table):
        pooled = ops.segment_max(ops.cumprod(x, 1) * ops.index_select(table, index), index, 2)
        return jnp.sin(ops.cumsum(table, 0) * pooled).sum()

    def looped(x, table):
        return sum(part(x[k : k + 2], index[k : k + 2], table) for k in range(0, 8, 2))

    def derivatives(f, *at):
        return jax.tree.leaves(jax.jit(lambda *at: jax.jvp(jax.grad(f, (0, 1)), at, at))(*at))

    def whole(x, table):
        return part(x, index, table)

    def mapped(x, table):
        specs = {"in_specs": (jax.P("d"), jax.P("d"), jax.P()), "out_specs": jax.P()}
        total = jax.shard_map(lambda *own: jax.lax.psum(part(*own), "d"), **specs)
        return total(x, jax.device_put(index, jax.P("d")), table)

    def by_rows(x, table):
        def row(x):
            offsets = jnp.array([0, 1, 3]) + jnp.array([0, 1, 0]) * (x[0] > 0.5)
            own = ops.cumprod(x, offsets=offsets) * ops.masked_select(x, x > 0.5, size=3)
            return jnp.concatenate([own, x])

        x = jax.lax.scan(lambda x, _: (ops.cumsum(x, 1) / 2, 0), x, length=2)[0]
        return jax.vmap(row)(x).sum() * table.sum()

    want = [y for f in (looped, whole, by_rows) for y in derivatives(f, x, x[:2])]
    for kind in (jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit):
        with jax.set_mesh(jax.make_mesh((4,), ("d",), (kind,))):
            at = jax.device_put(x, jax.P("d")), x[:2]
            got = [y for f in (mapped, whole, by_rows) for y in derivatives(f, *at)]
            for pair in zip(got, want, strict=True):
                np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-6)
            np.testing.assert_allclose(jax.grad(mapped)(*at), want[0], rtol=1e-5, atol=1e-6)


def test_meshes():
    fresh_python.run(compare_on_four_devices, JAX_PLATFORMS="cpu")


def test_the_process_ends_while_xla_is_still_calling():
    code = """
        import jax, jax.numpy as jnp
        import gradops.jax as ops
        step = lambda _, x: ops.cumsum(x) / 10**5
        jax.jit(lambda x: jax.lax.fori_loop(0, 10**6, step, x))(jnp.ones(10**5))
        print("ending")
    """
    assert fresh_python.output_of(code) == ["ending"]
