"""The Hypothesis strategies that random calls are made of."""

import math

from hypothesis import strategies as st

from support import arrays

_LENGTHS = st.sampled_from([2, 1, 3, 4, 5, 7, 8, 9, 16, 17, 33, 130, 0])
_LAYOUTS = st.sampled_from(arrays.LAYOUTS)
_SEEDS = st.integers(0, 99)
_MOST_ELEMENTS = 20_000


class Drawer:
    """Draws the parts of one call."""

    def __init__(self, draw, dtype):
        self.draw, self.dtype = draw, dtype

    def one_of(self, options):
        return self.draw(st.sampled_from(options))

    def flag(self):
        return self.draw(st.booleans())

    def seed(self):
        return self.draw(_SEEDS)

    def layout(self):
        return self.draw(_LAYOUTS)

    def shape(self, least_rank=0, most_rank=4):
        shape = self.draw(st.lists(_LENGTHS, min_size=least_rank, max_size=most_rank))
        while math.prod(shape) > _MOST_ELEMENTS:
            shape[shape.index(max(shape))] //= 3
        return tuple(shape)

    def axis(self, rank):
        return self.draw(st.integers(-rank, rank - 1))

    def axes(self, rank):
        chosen = [a - rank * self.flag() for a in range(rank) if self.flag()]
        return self.one_of([tuple(chosen[::-1]), None, *chosen])

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        dropped = self.one_of([0, *range(len(shape) + 1)])
        return tuple(1 if self.flag() else n for n in shape[dropped:])

    def laid_out(self, x):
        x = arrays.lay_out(x, self.layout())
        if x.ndim and self.one_of([False, False, False, True]):
            return arrays.with_zero_stride(x, self.axis(x.ndim))
        return x

    def data(self, shape):
        return self.laid_out(arrays.exact(shape, self.dtype, self.seed()))

    def mask(self, shape):
        mask = arrays.random_mask(shape, self.one_of([0.5, 0.05, 0.95, 0, 1]), self.seed())
        return self.laid_out(mask.astype(self.one_of(["bool", "int8", "uint8"])))

    def factors(self, shape):
        return self.laid_out(arrays.factors(shape, self.dtype, self.seed()))
