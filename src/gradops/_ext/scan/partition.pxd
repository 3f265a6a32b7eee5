"""How a scan is shared among threads, and the pieces that all scans use. See partition.pyx.

The array is ``(rows, inner)``, with its rows numbered in the order of the scan: from the last in
memory if it is reversed, so that memory is always walked one way. The rows fall into *lines*, at
each of which the scan starts anew, and a line falls into *blocks*.
"""

from libc.stdint cimport int64_t


cdef enum:
    BLOCK = 2048  # rows
    COLUMN_UNIT = 16  # columns are cut at multiples of this, and no part is narrower


cdef struct Lines:
    const int64_t* offsets  # count + 1 bounds within each outer index; NULL for just its ends
    Py_ssize_t count
    Py_ssize_t length
    bint reverse

cdef struct Line:
    Py_ssize_t start, end
    Py_ssize_t number  # within its outer index

# Rows ``row`` to ``stop`` of some columns. ``row`` starts ``line``, or a block or a span of it.
cdef struct Sweep:
    Py_ssize_t row, stop
    Line line
    Py_ssize_t column, width
    Py_ssize_t next_rows  # how far on this thread goes next, if the rows are in cache; else 0
    bint write
    # If threads share the line and there is no ``fold``, they share the carries too. Each of two
    # counters reaches ``turn`` when the spans before this one have passed it.
    Py_ssize_t* turns
    Py_ssize_t turn

cdef struct Scan:
    Lines lines
    Py_ssize_t rows, inner
    Py_ssize_t item_size
    Py_ssize_t widest_strip, narrowest_strip
    Py_ssize_t span_rows  # if there is no ``fold``
    bint backward  # likewise: spans are taken from the last
    Py_ssize_t carry_bytes  # for 8 columns, a multiple of 64
    Py_ssize_t scratch_bytes  # for a thread, likewise. It begins with a null pointer
    # Goes on from ``carries``, unless ``row`` starts a line, and leaves them as at ``stop``.
    void (*sweep)(const Scan* scan, Sweep part, char* carries, char* scratch) noexcept nogil
    # Takes ``carries`` past a block, given those that it leaves as a line of its own.
    void (*fold)(
        const Scan* scan, char* carries, const char* alone, Py_ssize_t width, Py_ssize_t block
    ) noexcept nogil


cdef int run_scan(const Scan* scan, int threads, list reserve, bint rehearses) except -1
cdef Py_ssize_t line_start(const Lines* lines, Py_ssize_t number) noexcept nogil
cdef Line line_at(const Lines* lines, Py_ssize_t row) noexcept nogil
cdef Py_ssize_t cut_columns(Py_ssize_t width, Py_ssize_t part, Py_ssize_t parts) noexcept nogil


cdef inline Lines open_lines(Py_ssize_t length, const int64_t[::1] offsets, bint reverse) noexcept:
    """``offsets`` are none, or a checked copy that nobody else can change."""
    if not offsets.shape[0]:
        return Lines(NULL, 1, length, reverse)
    return Lines(&offsets[0], offsets.shape[0] - 1, length, reverse)


cdef inline void next_line(const Lines* lines, Line* line) noexcept nogil:
    """Lines may be empty. After the last comes a line that lies outside the array."""
    cdef Py_ssize_t k
    line.start = line.end
    if lines.offsets == NULL:
        line.end += lines.length
    else:
        line.number = line.number + 1 if line.number + 1 < lines.count else 0
        k = lines.count - 1 - line.number if lines.reverse else line.number
        line.end += lines.offsets[k + 1] - lines.offsets[k]
