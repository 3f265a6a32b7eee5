"""An Index, through every way into gradops.torch."""

import pytest
import torch
from torch.func import grad, jvp, vmap

import gradops
import gradops.torch as ops
from gradops._ops import indexing

NODES = 7


def graph():
    edges = torch.randint(NODES, (2, 40))
    return tuple(edges), tuple(gradops.Index(each, NODES) for each in edges)


def attend(x, sources, targets):
    scores = ops.index_select(x, sources)[:, 0] * ops.index_select(x, targets)[:, 1]
    weights = ops.segment_softmax(scores, targets, NODES)
    pooled = ops.embedding_bag(x, sources, segments=targets, num_segments=NODES, weights=weights)
    return pooled.square().sum() + ops.segment_max(scores, targets, NODES).sum()


def backward(function, x, order=1):
    x = x.clone().requires_grad_()
    y = function(x)
    for _ in range(order):
        y = torch.autograd.grad(y.sum(), x, create_graph=order > 1)[0]
    return y


WAYS = {
    "plain": lambda f, x: f(x),
    "backward": backward,
    "twice": lambda f, x: backward(f, x, 2),
    "grad": lambda f, x: grad(f)(x),
    "jvp": lambda f, x: jvp(f, (x,), (x,))[1],
    "vmap": lambda f, x: vmap(grad(f))(torch.stack([x, -x])),
    "compiled": lambda f, x: backward(torch.compile(f, fullgraph=True, backend="aot_eager"), x),
}


@pytest.mark.parametrize("way", WAYS)
def test_it_gives_the_bits_of_its_values(way):
    (plain, checked), x = graph(), torch.randn(NODES, 3)
    want = WAYS[way](lambda x: attend(x, *plain), x)
    assert torch.equal(WAYS[way](lambda x: attend(x, *checked), x), want)


@pytest.mark.parametrize("way", ["backward", "grad", "compiled"])
def test_it_is_not_checked_again(way, monkeypatch):
    (_, checked), found = graph(), []
    begin = indexing.Indexing.__init__

    def spy(self, *args, **options):
        begin(self, *args, **options)
        found.append(self.needs_check)

    monkeypatch.setattr(indexing.Indexing, "__init__", spy)
    # A dtype that has no plan yet.
    dtype = {"backward": torch.float64, "grad": torch.float16, "compiled": torch.bfloat16}[way]
    WAYS[way](lambda x: attend(x, *checked), torch.randn(NODES, 3, dtype=dtype))
    assert found
    assert not any(found)


@pytest.mark.parametrize("way", WAYS)
def test_it_knows_the_number_of_segments(way):
    (plain, checked), x = graph(), torch.randn(40)
    want = WAYS[way](lambda x: ops.segment_logsumexp(x, plain[0], NODES).exp().sum(), x)
    assert torch.equal(
        WAYS[way](lambda x: ops.segment_logsumexp(x, checked[0]).exp().sum(), x), want
    )


@pytest.mark.parametrize("way", WAYS)
def test_another_size_is_refused(way):
    index = graph()[1][0]
    with pytest.raises(ValueError, match="Index of size 7, expected 8"):
        WAYS[way](lambda x: ops.index_select(x, index).sum(), torch.randn(NODES + 1))


def test_another_size_is_refused_under_vmap():
    index, x = gradops.Index([0], NODES), torch.ones(2, 3, 1)
    for function in [
        lambda x: ops.embedding_bag(x, index, offsets=[0, 1]),
        lambda x: ops.embedding_bag(x, [0], segments=index, num_segments=3),
        lambda x: ops.take_along_axis(x, index, None),
        lambda x: ops.put_along_axis(x[:, 0], index, 1.0),
    ]:
        with pytest.raises(ValueError, match="Index of size 7, expected 3"):
            vmap(function)(x)
