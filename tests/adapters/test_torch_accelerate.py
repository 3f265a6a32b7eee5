"""accelerate(): what reaches gradops, and that only the rounding can tell."""

import contextlib
import gc
import threading
import weakref

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd
from torch.autograd import forward_ad
from torch.func import grad, jvp, vmap
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from adapters.tensors import Recorder
from gradops.torch import accelerate

INDEX = torch.tensor([2, 0, 2, 5, 1, 2])
WIDE = INDEX[:, None].expand(6, 4)
LANES = torch.arange(24).reshape(6, 4) % 5
MASK = LANES > 1
OFFSETS = torch.tensor([0, 2, 2])


def reduced(index, reduce, include_self):
    """With ties, also between x and what arrives."""

    def function(x):
        steps = x - x.detach() + x.detach().round()
        return steps.clone().scatter_reduce_(
            0, index, steps.flip(1), reduce, include_self=include_self
        )

    return function


SPELLINGS = {
    "cumsum": [lambda x: torch.cumsum(input=x, axis=0), lambda x: x.clone().cumsum_(-1)],
    "cumprod": [lambda x: x.cumprod(0), lambda x: x.clone().cumprod_(1)],
    "logcumsumexp": [lambda x: x.logcumsumexp(1)],
    "index_select": [
        lambda x: x.index_select(-2, INDEX.int()),
        lambda x: x.T.index_select(1, INDEX),
    ],
    "index": [
        lambda x: x[INDEX - 3],
        lambda x: x[1:, LANES % 4],
        lambda x: x[None, ..., INDEX % 4],
    ],
    "gather": [lambda x: x.gather(0, WIDE), lambda x: torch.gather(x, 0, LANES[:, :3])],
    "index_add": [
        lambda x: torch.index_add(x, 0, INDEX, x, alpha=-0.5),
        lambda x: x.repeat(2, 1)[3:9].index_add_(0, INDEX, x),
    ],
    "scatter_add": [
        lambda x: x.new_zeros(7, 4).scatter_add_(0, WIDE, x),
        lambda x: x.scatter_add(0, LANES, x),
        lambda x: x.scatter_add(0, LANES[:1].expand(6, 4), x),
        lambda x: x.scatter_add(1, INDEX[:1, None].expand(6, 4), x),
    ],
    "scatter_reduce": [
        reduced(index, reduce, include_self)
        for index in (WIDE, LANES)
        for reduce in ("sum", "mean", "amax", "amin")
        for include_self in (True, False)
    ],
    "embedding": [lambda x: F.embedding(LANES, x), lambda x: F.embedding(LANES, x, padding_idx=-4)],
    "embedding_bag": [
        lambda x: F.embedding_bag(LANES, x, padding_idx=2),
        lambda x: F.embedding_bag(INDEX, x, OFFSETS, mode="sum", per_sample_weights=x[:, 0]),
    ],
    "segment_reduce": [
        lambda x: torch.segment_reduce(x, "mean", lengths=torch.tensor([2, 0, 4]), initial=1),
    ],
}
SELECTIONS = {
    "masked_select": [lambda x: x.masked_select(MASK[0])],
    "index": [lambda x: x[MASK], lambda x: x[MASK[:, 0]], lambda x: x[:, MASK[0]]],
}


def cases(*tables):
    return [
        pytest.param(name, function, id=f"{name}-{k}{i}")
        for k, table in enumerate(tables)
        for name, functions in table.items()
        for i, function in enumerate(functions)
    ]


def leaf():
    return torch.linspace(-3, 9, 24, dtype=torch.float64).sin().reshape(6, 4).requires_grad_()


def pull_back(y, x, **options):
    return torch.autograd.grad(y.sin().sum(), x, **options)[0]


@pytest.mark.parametrize(("name", "function"), cases(SPELLINGS, SELECTIONS))
def test_both_passes_run_on_gradops_also_after_the_block(name, function):
    x = leaf()
    with accelerate(min_elements=0) as report:
        y = function(x)
    assert (report.accelerated, report.skipped) == ({name: 1}, {})
    with Recorder() as recorder:
        got = pull_back(y, x)
    assert recorder.calls
    torch.testing.assert_close((y, got), (want := function(x), pull_back(want, x)))


@pytest.mark.parametrize(("name", "function"), cases(SPELLINGS, SELECTIONS))
def test_second_derivatives(name, function):
    x = leaf()
    if name in ("embedding_bag", "segment_reduce"):  # PyTorch has none
        with accelerate(min_elements=0):
            assert torch.autograd.gradgradcheck(lambda x: function(x)[-1], x, fast_mode=True)
        return
    want = pull_back(pull_back(function(x), x, create_graph=True), x)
    with accelerate(min_elements=0):
        torch.testing.assert_close(pull_back(pull_back(function(x), x, create_graph=True), x), want)


def dual(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x: grad(lambda x: f(x).sin().sum())(x),
        lambda f, x: jvp(f, (x,), (x.cos(),)),
        lambda f, x: vmap(grad(lambda x: f(x).sin().sum()))(torch.stack([x, 1 - x])),
        dual,
    ],
    ids=["grad", "jvp", "vmap", "dual"],
)
@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_transforms(transform):
    x = leaf().detach()
    with accelerate(min_elements=10**9) as report:
        for case in cases(SPELLINGS):
            name, function = case.values
            try:
                want = transform(function, x)
            except (NotImplementedError, RuntimeError):
                continue
            with accelerate(min_elements=0):
                torch.testing.assert_close(transform(function, x), want, msg=lambda m: name + m)  # noqa: B023
    assert {"cumsum", "index", "gather", "scatter_add", "embedding"} <= set(report.accelerated)


def test_compiled_code_is_served_within_the_block_alone():
    functions, x = [case.values[1] for case in cases(SPELLINGS)], leaf()

    def everything(x):
        return torch.cat([function(x).flatten() for function in functions])

    compiled = torch.compile(everything, fullgraph=True, backend="aot_eager")
    want = (y := everything(x)), pull_back(y, x)
    torch.testing.assert_close((y := compiled(x), pull_back(y, x)), want)
    with accelerate() as report:
        y = compiled(x)
    assert set(report.accelerated) == set(SPELLINGS)
    assert report.accelerated["cumsum"] == 2
    with Recorder() as recorder:
        torch.testing.assert_close((y, pull_back(y, x)), want)
    assert recorder.calls


@pytest.mark.parametrize("compiler", ["eager", "inductor"])
def test_compiled_code_has_the_bits_of_gradops(compiler):
    def total(x, index):
        y = x.new_zeros(4).index_add_(0, index, x)
        torch._dynamo.graph_break()
        return y[0] * 2

    x, index = torch.tensor([2.0**30, 1, -(2.0**30)]), torch.zeros(3, dtype=torch.int64)
    compiled = torch.compile(total, backend=compiler, dynamic=True)
    outside = compiled(x, index).item()
    for _ in range(2):
        with accelerate(min_elements=0):
            assert compiled(x, index).item() == 2
            with pytest.raises(IndexError):
                compiled(x, index - 1)
        assert compiled(x, index).item() == outside
        torch.compiler.reset()  # the second turn comes from the cache on disk


@pytest.mark.parametrize(
    ("error", "function"),
    [
        (IndexError, lambda x, i: x.index_select(0, i)),
        (RuntimeError, lambda x, i: x.gather(0, i[:, None])),
        (RuntimeError, lambda x, i: x.scatter_add_(0, i[:, None].expand(6, 4), x + 1)),
        (RuntimeError, lambda x, i: x.scatter_reduce(0, i[:, None], x, "amax")),
        ((IndexError, RuntimeError), lambda x, i: x.index_add(0, i, x)),
        (IndexError, lambda x, i: F.embedding(i, x)),
        (RuntimeError, lambda x, i: F.embedding_bag(i[None], x)),
        (IndexError, lambda x, i: x[i * 7]),
    ],
)
@pytest.mark.parametrize("bad", [-1, 6])
def test_a_bad_index_gets_the_error_of_the_cpu(error, function, bad):
    x, index = leaf().detach(), torch.tensor([bad, 0, 0, 0, 0, 0])
    with pytest.raises(error) as want:
        function(x.to("cpu", copy=True), index.cpu())
    with accelerate(min_elements=0), pytest.raises(error) as got:
        function(x, index)
    assert (got.type, str(got.value)) == (want.type, str(want.value))
    assert torch.equal(x, leaf())


def test_changes_in_place():
    x, index = leaf(), INDEX.clone()
    with accelerate(min_elements=0):
        with pytest.raises(RuntimeError, match="leaf Variable"):
            x.index_add_(0, index, x.detach() + 1)
        assert torch.equal(x, leaf())
        base = torch.zeros(2, 6, 4, dtype=x.dtype)
        row = base[1]
        assert row.index_add_(0, index, x) is row
        assert base._version == 1
        assert torch.equal(base.sum((0, 1)).float(), x.sum(0).float())
        index[0] = 1
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            base.sum().backward()
        with pytest.raises(RuntimeError, match="single memory location"):
            (own := x.detach()).index_add_(0, index, own)
        bag = torch.nn.EmbeddingBag(6, 4, max_norm=0.5)
        (bag(LANES) + bag(LANES)).sum().backward()


def test_what_is_left_to_pytorch_is_explained():
    class Own(torch.Tensor):
        pass

    x = leaf()
    with accelerate(min_elements=0) as report:
        assert type(x.as_subclass(Own).cumsum(0)) is Own
        x[INDEX, INDEX % 4], x[1:], x.scatter_reduce(0, WIDE, x, "prod")
        F.embedding(INDEX, x, sparse=True).sum().backward()
    assert x.grad.is_sparse
    assert not report.accelerated
    assert report.skipped == {"cumsum": 1, "index": 1, "scatter_reduce": 1, "embedding": 1}
    for words in ["subclass", "several index tensors", "'prod'", "embedding: 1 skipped: a sparse"]:
        assert words in str(report)


def test_limits_and_nested_blocks():
    x = torch.ones(100)
    with accelerate() as outer:
        x.cumsum(0)
        with accelerate(min_elements=100) as inner:
            x.cumsum(0), x[1:].cumsum(0)
            with pytest.raises(ZeroDivisionError), accelerate(min_elements=0):
                x[2:].cumsum(0), 1 / 0
        x.cumsum(0), torch.ones(1 << 25).cumsum(0)
        (thread := threading.Thread(target=x.cumsum, args=[0])).start()
        thread.join()
    x.cumsum(0)
    assert (inner.accelerated, inner.skipped) == ({"cumsum": 2}, {"cumsum": 1})
    assert (outer.accelerated, outer.skipped) == ({"cumsum": 3}, {"cumsum": 3})
    assert "too small" in str(outer)


def test_narrow_rows_are_taken_sooner_than_wide_ones_on_the_cpu():
    for width, taken in [(4, 1), (64, 0)]:
        x, index = torch.ones(9, width, device="cpu"), torch.arange(2**18 // width, device="cpu")
        with accelerate() as report:
            x.index_select(0, index % 9)
        assert (report.accelerated.total(), report.skipped.total()) == (taken, 1 - taken)


@pytest.mark.parametrize(("limit", "error"), [(-1, ValueError), (0.5, TypeError), ("0", TypeError)])
def test_a_bad_limit(limit, error):
    with pytest.raises(error, match="accelerate: min_elements"):
        accelerate(min_elements=limit)


def test_autocast_and_inference():
    x = leaf().detach().bfloat16()
    functions = [case.values[1] for case in cases(SPELLINGS)]
    functions.append(lambda x: x.float().scatter_add(0, LANES, x if x.is_cuda else x.float()))
    for mode in (lambda: torch.autocast(x.device.type, torch.bfloat16), torch.inference_mode):
        for function in functions[: None if mode is not torch.inference_mode else -1]:
            with mode():
                want = function(x)
                with accelerate(min_elements=0) as report:
                    torch.testing.assert_close(function(x), want, atol=0.05, rtol=0.05)
            assert (report.accelerated.total(), report.skipped) == (1, {})


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpoint_is_recomputed_on_gradops(reentrant):
    x = leaf()
    with accelerate(min_elements=0) as report:
        checkpoint(lambda x: x[INDEX].cumprod(0).sin(), x, use_reentrant=reentrant).sum().backward()
    assert report.accelerated == {"index": 2, "cumprod": 2}
    torch.testing.assert_close(x.grad, pull_back(x[INDEX].cumprod(0), x))


@pytest.mark.parametrize("forward_is_inside", [True, False])
def test_a_checkpoint_whose_passes_lie_on_either_side(forward_is_inside):
    def function(x):
        return (x.cumprod(0) * 2).sin()

    x, blocks = leaf(), [contextlib.nullcontext(), accelerate(min_elements=0)]
    with blocks[forward_is_inside]:
        y = checkpoint(function, x, use_reentrant=False)
    with blocks[not forward_is_inside]:
        got = pull_back(y, x)
    torch.testing.assert_close(got, pull_back(function(x), x))


def test_checkpoints_neither_free_nor_keep_the_state_of_a_block():
    def recompute_often():
        for _ in range(20):
            pull_back(checkpoint(torch.sin, x := leaf(), use_reentrant=False), x)

    with accelerate() as report:
        recompute_often()
    kept = weakref.ref(report)
    del report
    recompute_often()
    with accelerate(min_elements=0) as report:
        leaf().cumsum(0)
    gc.collect()
    assert (kept(), report.accelerated) == (None, {"cumsum": 1})


def test_higher_order_operators():
    x = leaf().detach()
    with accelerate(min_elements=0):
        got = torch.cond(x.sum() < 99, lambda x: x.cumsum(0), lambda x: x.sin(), (x,))
    torch.testing.assert_close(got, x.cumsum(0))


@pytest.mark.filterwarnings("ignore")
def test_a_recorded_program_is_pytorchs():
    table = torch.nn.Embedding(6, 3, padding_idx=2)
    with accelerate(min_elements=0) as report:
        exported = torch.export.export(table, (INDEX,)).run_decompositions().module()
        traced = torch.jit.trace(table, INDEX, check_trace=False)
    assert not report.accelerated
    for module in (exported, traced):
        assert not torch.autograd.grad(module(INDEX).sum(), module.weight)[0][2].any()


def test_one_graph_serves_every_length():
    def function(x, index):
        offsets, kept = torch.tensor([0, 1, 3]), index > 0
        bags = F.embedding_bag(index, x, offsets)
        return x.index_add(0, index, x[index]), x.index_add(0, index[kept], x[index][kept]), bags

    graphs, x = [], leaf().detach()
    counting = aot_autograd(fw_compiler=lambda graph, _: graphs.append(graph) or graph)
    compiled = torch.compile(function, dynamic=True, fullgraph=True, backend=counting)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        for index in [torch.arange(n) % 6 for n in (7, 8, 9)]:
            with accelerate():
                got = compiled(x, index)
            torch.testing.assert_close(got, function(x, index))
    (graph,) = graphs
    assert "gradops.index_add" in graph.code


def test_a_compiled_bag_may_leave_entries_out():
    def bags(x):
        return F.embedding_bag(
            INDEX, x, OFFSETS + torch.arange(3), mode="sum", include_last_offset=True
        )

    x = leaf()
    with accelerate():
        got = torch.compile(bags, fullgraph=True, backend="aot_eager")(x)
    torch.testing.assert_close(got, torch.stack([x[INDEX[:3]].sum(0), x[INDEX[3]]]))


def test_unusual_tensors_and_numbers():
    with torch.inference_mode():
        frozen = leaf().detach()
    x, whole = leaf(), torch.zeros(6)
    with accelerate(min_elements=0):
        whole.unfold(0, 3, 1).index_add_(0, INDEX[1:2], torch.ones(1, 3))
        frozen.scatter_add(0, LANES, x).sum().backward()
        assert torch.equal(x.index_select(0, torch._neg_view(-INDEX)), x[INDEX])
        assert x.scatter_add(0, LANES[:, :2], x[:, :2])._version == 0
        with pytest.raises(RuntimeError, match="overflow"):
            torch.segment_reduce(x.half(), "sum", offsets=torch.tensor([0, 6]), initial=1e6)
    assert whole.tolist() == [1, 1, 1, 0, 0, 0]
