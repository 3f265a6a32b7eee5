"""stack, unstack and their gradients over numbers of pieces, axes and missing pieces."""

import numpy as np
import pytest
from support import twins
from support.arrays import LAYOUTS, ONE_PER_ITEM_SIZE, any_bits, exact, lay_out
from support.backends import thread_counts

COUNTS = [1, 2, 3, 4, 8, 16, 17, 300]


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.dtypes(ONE_PER_ITEM_SIZE)
def test_pieces_keep_their_bits(backend, dtype, count):
    for shape in [(1, count, 67), (67, count, 1), (13, count, 2), (5, count, 19)]:
        x = any_bits(shape, dtype)
        backend.check("unstack", x, 1, num=count)
        backend.check("stack", twins.unstack(x, 1), 1)


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("inner", [1, 3, None], ids=["last", "middle", "first"])
def test_large_at_every_thread_count(backend, count, inner):
    rest = 500_009 // count
    x = any_bits((1, count, rest) if inner is None else (rest // inner, count, inner))
    pieces = twins.unstack(x, 1)
    for _ in thread_counts(backend):
        backend.check("stack_grad", x, 1)
        backend.check("unstack_grad", pieces, 1)


@pytest.mark.parametrize("count", COUNTS[1:])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_missing_gradients_are_zeros(backend, count, axis):
    pieces = [exact((35, 3), seed=i) if i % 3 == 1 else None for i in range(count)]
    backend.check("unstack_grad", pieces, axis)


@pytest.mark.parametrize(("count", "x_shape"), [(3, (2, 3)), (0, (2, 0))])
def test_no_gradient_at_all(backend, count, x_shape):
    backend.check("unstack_grad", [None] * count, 1, x_shape=x_shape, dtype=np.float16)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_each_piece_in_its_own_layout(backend, axis):
    pieces = [lay_out(exact((9, 20), seed=i), layout) for i, layout in enumerate(LAYOUTS)]
    backend.check("stack", pieces, axis)


@pytest.mark.cpu_only
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_large_pieces_in_their_own_layouts(backend, axis):
    pieces = [lay_out(exact((3, 9, 70), seed=i), layout) for i, layout in enumerate(LAYOUTS)]
    for own in (pieces, [each for each in pieces if each.dtype.isnative]):
        backend.check("stack", own, axis)
        backend.check("concat", own, axis)


def test_one_array_many_times(backend):
    backend.check("stack", [exact(50)] * 4, 1)


@pytest.mark.parametrize(("outer", "inner"), [(1, 1), (1, 4), (67, 1), (5, 3), (9, 8)])
@pytest.mark.dtypes(ONE_PER_ITEM_SIZE)
def test_many_unequal_parts(backend, dtype, outer, inner):
    sizes = [k * k % 11 for k in range(39)] + [700]
    x = any_bits((outer, sum(sizes), inner), dtype)
    backend.check("split", x, sizes, 1)
    backend.check("concat", [each.copy() for each in np.split(x, np.cumsum(sizes)[:-1], 1)], 1)
