"""Tiles: widened pieces of ``(outer, length, inner)`` arrays, in which many chains advance.

A tile is ``steps`` rows of doubles, with a *lane* for each chain. Wide arrays give it a strip of
their columns. Narrow ones give it all the columns of several *runs*, with the runs varying fastest.
Those are the same stretch of neighbouring outer indices or, where these are too few and the axis is
*split*, neighbouring stretches of one. Nothing here depends on the number of threads.
"""

from gradops._ext.common.grid cimport ceil_div, round_up
from gradops._ext.scan.partition cimport COLUMN_UNIT, cut_columns


cdef enum:
    TILE_ITEMS = 2048  # two tiles fit in the first-level cache
    SPLIT_ITEMS = 8192  # threads take turns once a tile, so those of a split axis are larger
    BLOCK_LANES = 16  # enough independent chains to hide the latency of a step
    WIDEST_STRIP = 256
    NARROWEST_STRIP = 128
    MOST_COLUMNS = WIDEST_STRIP + COLUMN_UNIT
    FEWEST_BUNDLES = 8  # with fewer to share among threads, the axis is split
    FEWEST_SPLIT_STEPS = 64  # the state passes from run to run serially, so they must not be short
    LONGEST_UNSPLIT = 512


# A *bundle* is the chains that share tiles: ``tiles`` of them, one after another along the axis.
cdef struct Layout:
    Py_ssize_t outer, length, inner
    Py_ssize_t strips
    Py_ssize_t slots  # for runs: 1 or a multiple of 4, and on a split axis a divisor of a block
    Py_ssize_t steps, pitch  # the most of any tile
    Py_ssize_t bundles, tiles
    bint split

cdef struct Tile:
    const Layout* layout
    Py_ssize_t bundle, number
    Py_ssize_t outer, first, column  # of its first element
    Py_ssize_t slots, runs, width, steps
    Py_ssize_t last_steps  # of the last run, which alone may be shorter
    Py_ssize_t pitch  # from row to row, a multiple of 4. Spare lanes and slots hold anything


cdef inline Layout lay_out(
    Py_ssize_t outer, Py_ssize_t length, Py_ssize_t inner, Py_ssize_t fewest_steps
) noexcept nogil:
    cdef Layout self
    self.outer, self.length, self.inner = outer, length, inner
    self.strips = ceil_div(inner, WIDEST_STRIP)
    cdef Py_ssize_t narrow_strips = ceil_div(inner, NARROWEST_STRIP)
    if WIDEST_STRIP * min(length, fewest_steps) > 2 * TILE_ITEMS or (
        outer * self.strips < FEWEST_BUNDLES
        and (outer * narrow_strips >= FEWEST_BUNDLES or length <= LONGEST_UNSPLIT)
    ):
        self.strips = narrow_strips
    cdef Py_ssize_t width = inner
    if self.strips > 1:
        width = ceil_div(inner // COLUMN_UNIT, self.strips) * COLUMN_UNIT + inner % COLUMN_UNIT
    self.slots = 1 if inner >= BLOCK_LANES else 4 if inner >= 4 else 8 if inner > 1 else BLOCK_LANES
    self.split = (
        ceil_div(outer, self.slots) * self.strips < FEWEST_BUNDLES and length > LONGEST_UNSPLIT
    )
    cdef Py_ssize_t span = self.slots if self.split else 1, lanes = self.slots * width
    if self.split:
        self.steps = max(fewest_steps, <Py_ssize_t>FEWEST_SPLIT_STEPS, SPLIT_ITEMS // lanes)
    else:
        self.steps = max(fewest_steps, TILE_ITEMS // lanes)
    # Tiles share the axis evenly, in whole lines of memory if they can.
    self.steps = ceil_div(length, ceil_div(length, span * self.steps) * span)
    self.steps = min(length, round_up(self.steps, 16 if inner == 1 else 4))
    self.tiles = ceil_div(length, span * self.steps)
    cdef bint is_small = 16 * length * inner < TILE_ITEMS
    if not self.split and self.strips == 1 and (self.slots > 1 or is_small):
        self.slots = max(self.slots, TILE_ITEMS // (self.steps * inner) & -4)
        self.slots = min(self.slots, round_up(outer, 4)) if outer > 1 else 1
    self.pitch = round_up(self.slots * width, 4)
    self.bundles = (outer if self.split else ceil_div(outer, self.slots)) * self.strips
    return self


cdef inline Tile open_bundle(const Layout* layout, Py_ssize_t bundle) noexcept nogil:
    """Not yet at any place along the axis."""
    cdef Tile self
    cdef Py_ssize_t strip = 0
    self.layout, self.bundle, self.slots = layout, bundle, layout.slots
    self.outer, self.column, self.width = bundle, 0, layout.inner
    if layout.strips > 1:
        self.outer, strip = bundle // layout.strips, bundle % layout.strips
        self.column = cut_columns(layout.inner, strip, layout.strips)
        self.width = cut_columns(layout.inner, strip + 1, layout.strips) - self.column
    if not layout.split:
        self.outer *= layout.slots
    self.runs = min(layout.slots, layout.outer - self.outer)
    self.pitch = (self.slots * self.width + 3) & -4
    return self


cdef inline void move_tile(Tile* self, Py_ssize_t number) noexcept nogil:
    cdef const Layout* layout = self.layout
    self.number = number
    self.first = number * layout.steps * (layout.slots if layout.split else 1)
    cdef Py_ssize_t left = layout.length - self.first
    self.steps = self.last_steps = min(layout.steps, left)
    if layout.split:
        self.runs = min(layout.slots, ceil_div(left, self.steps))
        self.last_steps = min(self.steps, left - (self.runs - 1) * self.steps)


cdef inline Tile one_row(const Tile* tile) noexcept nogil:
    cdef Tile row = tile[0]
    row.steps = row.last_steps = 1
    return row


cdef inline Tile state_row(const Tile* tile) noexcept nogil:
    """One step of the tile's chains, each chain once: the shape of an initial state."""
    cdef Tile row = one_row(tile)
    if tile.layout.split:
        row.slots, row.runs, row.pitch = 1, 1, (tile.width + 3) & -4
    return row


cdef inline Py_ssize_t steps_of(const Tile* tile, Py_ssize_t run) noexcept nogil:
    return tile.last_steps if run == tile.runs - 1 else tile.steps


cdef inline void pad_tile(const Tile* tile, double* values, double padding) noexcept nogil:
    cdef Py_ssize_t step, column
    for step in range(tile.last_steps, tile.steps):
        for column in range(tile.width):
            values[step * tile.pitch + column * tile.slots + tile.runs - 1] = padding


cdef inline void fill(double* values, double value, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        values[i] = value
