"""The terms of a sum where its kernels can read them: as they lie, or else on a stage."""

from libc.stdint cimport int64_t, uint64_t

from gradops._ext.common.grid cimport Cursor, seek
from gradops._ext.copy.packing cimport Strided, pack_range
from gradops._ext.mask.selection cimport Selection, Walk, spread_items, start_walk
from gradops._ext.reduce.sum_kernels cimport Block
from gradops._ext.simd.vec8 cimport wide


cdef enum Conversion:
    NONE
    FROM_SIGNED
    FROM_UNSIGNED
    SHRINKING  # float64, by 2^64

# They count in reals, as ``(outer, length, inner)``.
cdef struct Terms:
    const char* packed  # if it is NULL...
    Strided strided  # ...they are these items...
    const Selection* selection  # ...or, unless this is NULL, what it spreads to those places
    Py_ssize_t size  # of a real
    int shift  # 1 if two make an item
    Conversion conversion
    void (*widen)(wide* dst, const void* src, Py_ssize_t n, Py_ssize_t ahead) noexcept nogil

# A thread's own.
cdef struct Stage:
    char* items
    wide* converted
    Walk walk
    Py_ssize_t mask_start, dense_start  # of the last jump, in bytes


cdef inline void spread_range(
    const Terms* self, Stage* stage, char* dst, Py_ssize_t at, Py_ssize_t count
) noexcept nogil:
    cdef const Selection* selection = self.selection
    cdef Walk* walk = &stage.walk
    cdef Py_ssize_t n, mask_start, dense_start
    cdef Cursor place
    while count:
        seek(&place, &self.strided.axes, at)
        n = 1
        if self.strided.axes.axes[0].src_step == 1:
            n = min(count, self.strided.axes.axes[0].length - place.index[0])
        if walk.position != place.src:
            start_walk(selection, walk, place.src)
            mask_start, dense_start = walk.row.src + walk.column, walk.rank * selection.item_size
            if stage.mask_start >= 0:  # the next jump is likely to be as long as this one
                walk.mask_ahead = mask_start - stage.mask_start
                walk.items_ahead = dense_start - stage.dense_start
            stage.mask_start, stage.dense_start = mask_start, dense_start
        spread_items(selection, walk, dst, n, False)
        dst, at, count = dst + n * selection.item_size, at + n, count - n


cdef inline void convert(
    const Terms* self, wide* dst, const char* src, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    self.widen(dst, src, n, 2048)
    if self.conversion == FROM_UNSIGNED:
        for i in range(n):
            dst[i].real = <double><uint64_t>dst[i].integer
    elif self.conversion == FROM_SIGNED:
        for i in range(n):
            dst[i].real = <double><int64_t>dst[i].integer
    else:
        for i in range(n):
            dst[i].real *= 2.0**-64


cdef inline void fetch(const Terms* self, Stage* stage, Block* block, Py_ssize_t at) noexcept nogil:
    """Points ``block`` at the terms from ``at``. If its rows lie apart, it is a single matrix."""
    cdef Py_ssize_t piece, first, pieces = block.rows, n = block.width
    cdef const char* src
    cdef char* items
    if self.packed != NULL and self.conversion == NONE:
        block.terms = self.packed + at * self.size
        return
    if block.step == block.width:
        pieces, n = 1, block.count * block.rows * block.width
    for piece in range(pieces):
        first, items = at + piece * block.step, stage.items + piece * n * self.size
        src = items
        if self.packed != NULL:
            src = self.packed + first * self.size
        elif self.selection != NULL:
            spread_range(self, stage, items, first >> self.shift, n >> self.shift)
        else:
            pack_range(&self.strided, items, first >> self.shift, n >> self.shift)
        if self.conversion != NONE:
            convert(self, stage.converted + piece * n, src, n)
    block.terms = stage.items if self.conversion == NONE else <char*>stage.converted
    block.step, block.ahead = block.width, 0
