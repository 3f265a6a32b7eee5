"""Offsets, an index and an Index are three ways to say the same segments."""

import copy
import math
import pickle

import numpy as np
import pytest
from support import twins
from support.arrays import assert_same_bits, cancelling, exact, poisoned, random_index
from support.backends import arrays_in, thread_counts
from support.graphs import DEGREES, forms
from support.operations import OPERATIONS, sample_calls

import gradops

X = exact((3, 5))


@pytest.mark.parametrize("row", [(), (3,), (70,)], ids=str)
@pytest.mark.parametrize("degrees", DEGREES)
def test_every_form_has_the_same_bits(backend, degrees, row):
    (offsets, index, order), count = forms(DEGREES[degrees]), len(DEGREES[degrees])
    x, g = cancelling((len(index), *row)), cancelling((count, *row), seed=1)
    x[::5] = x[0]
    checked = gradops.Index(backend.put(index), count)
    for name in ("segment_sum", "segment_mean", "segment_max"):
        want = getattr(twins, name)(x, index, count)
        tied = [x] if name == "segment_max" else []
        want_grad = getattr(twins, f"{name}_grad")(g, *tied, index)
        for _ in thread_counts(backend):
            assert_same_bits(backend.run(name, x[order], offsets=offsets), want, name)
            assert_same_bits(backend.run(name, x, checked), want, name)
            got = backend.run(f"{name}_grad", g, *[y[order] for y in tied], offsets=offsets)
            assert_same_bits(got, want_grad[order], name)
            assert_same_bits(backend.run(f"{name}_grad", g, *tied, checked), want_grad, name)


def with_checked_indices(backend, name, args, options):
    """The first size that the call accepts is that of its axis."""
    given = dict(
        zip(gradops._core.operation.OPERATIONS[name].signature.parameters, args, strict=False)
    )
    given |= options
    sizes = {n for x in arrays_in(given) for n in x.shape} | {given.get("num_segments") or 0}
    x_shape = given.get("x_shape") or ()
    sizes |= {*x_shape, math.prod(x_shape), *[x.size for x in arrays_in(given)]}
    keys = [k for k in ("index", "segments") if given.get(k) is not None and given[k].ndim == 1]
    for key in keys:
        for size in sorted(sizes):
            try:
                own = {key: gradops.Index(backend.put(given[key]), size)}
                yield backend.run(name, **given | own)
                break
            except (IndexError, ValueError) as error:
                assert "Index" in str(error), error
        else:
            pytest.fail(f"{name} takes no Index")


@pytest.mark.front_end
def test_an_index_is_accepted_wherever_a_vector_of_positions_is(backend):
    took = set()
    for name in OPERATIONS:
        for args, options in sample_calls(name):
            for got in with_checked_indices(backend, name, args, options):
                want = backend.run(name, *args, **options)
                for x, y in zip(arrays_in(got), arrays_in(want), strict=True):
                    assert_same_bits(x, y, name)
                took.add(name)
    assert took == {
        x for x in OPERATIONS if x.startswith(("index", "take", "segment", "emb", "put"))
    }


@pytest.mark.front_end
def test_an_index_is_a_copy_and_serves_arrays_anywhere(backend):
    given = backend.put(np.array([2, -3, 2]))
    index, on_host = gradops.Index(given, 3), gradops.Index([2, -3, 2], 3)
    backend.overwrite(given, 1)
    np.asarray(index)[:] = 1
    assert (len(index), index.size, np.asarray(index).tolist()) == (3, 3, [2, -3, 2])
    for own in (index, on_host, gradops.Index(index, 3), pickle.loads(pickle.dumps(on_host))):
        for x in (X, backend.put(X)):
            got = backend.get(gradops.index_add(x, own, x))
            assert_same_bits(got, twins.index_add(X, [2, 0, 2], X))
    assert np.asarray(copy.deepcopy(index)).tolist() == [2, -3, 2]
    with pytest.raises(AttributeError):
        index.size = 4


@pytest.mark.front_end
def test_an_empty_index(backend):
    for size in (0, 4):
        index = gradops.Index(backend.put(np.zeros(0, int)), size)
        assert_same_bits(backend.run("segment_sum", X[:0], index), np.zeros((size, 5), "f4"))


@pytest.mark.front_end
@pytest.mark.parametrize(
    ("index", "size", "error", "words"),
    [
        (np.array([0, 3]), 3, IndexError, r"index 3 is out .* \[-3, 3\)"),
        (np.int8([-4]), 3, IndexError, "index -4"),
        (np.array([0]), 0, IndexError, "index 0"),
        ([2**70], 3, IndexError, str(2**70)),
        (np.zeros((2, 2), int), 3, ValueError, "1-D"),
        (np.zeros(2), 3, TypeError, "float64"),
        (np.array([0]), -1, ValueError, "size is -1"),
        (np.array([0]), 2**64, ValueError, "64 bits"),
        (np.array([0]), None, TypeError, "size is None"),
    ],
)
def test_a_bad_index(backend, index, size, error, words):
    with pytest.raises(error, match=f"^Index: .*{words}"):
        gradops.Index(backend.put(index), size)


@pytest.mark.front_end
def test_an_index_for_another_call(backend):
    out = backend.put(poisoned((4, 5), "float32"))
    with pytest.raises(ValueError, match="index is an Index of size 3, expected 4"):
        gradops.segment_sum(X, gradops.Index(backend.put(np.arange(3)), 3), 4, out=out)
    with pytest.raises(IndexError, match="index holds a negative value"):
        gradops.segment_sum(X, gradops.Index(backend.put(np.arange(-1, 2)), 4), 4, out=out)
    assert_same_bits(backend.get(out), poisoned((4, 5), "float32"))


@pytest.mark.cpu_only
def test_an_index_spares_the_check_and_the_sort(backend, monkeypatch):
    from gradops._cpu import backend as host
    from gradops._cpu import grouping

    index, x = random_index(500, 50, dtype="uint8"), exact((500, 40))
    checked = gradops.Index(index, 50)
    want = (
        gradops.segment_sum(x, index, 50),
        gradops.embedding_bag(x[:50], index, segments=index, num_segments=50),
    )
    monkeypatch.setattr(grouping, "SORT", None)
    monkeypatch.setattr(host.CpuBackend, "resolve_index", None)
    got = gradops.segment_sum(x, checked), gradops.embedding_bag(x[:50], checked, segments=checked)
    for pair in zip(got, want, strict=True):
        assert_same_bits(*pair)
    gradops.embedding_bag_grad(x[:50], x[:50], checked, segments=checked)
    with pytest.raises(TypeError, match="not callable"):
        gradops.segment_sum(x, index, 50)


@pytest.mark.parametrize("segments", [2047, 2048, 9000])
def test_one_bad_offset_among_many(backend, segments):
    x, offsets = exact(segments), np.arange(segments + 1)
    backend.check("segment_sum", x, offsets=offsets)
    offsets[-300] = 2**40
    with pytest.raises(ValueError, match=f"offsets falls.*{2**40}"):
        backend.run("segment_sum", x, offsets=offsets)
