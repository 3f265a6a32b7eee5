"""Shares a scan among threads: by whole lines and strips of columns where that keeps them busy.

A line that is too long for that is cut into *spans*. A thread totals its span, takes the carries
from the span before, passes them on, and scans the span while it is still in cache.
So memory is read once, and the result does not depend on the number of threads.
"""

from cython.parallel cimport prange
from libc.string cimport memcpy

from gradops._ext.common.array cimport Argument, address, kernel
from gradops._ext.common.cache cimport reserved_bytes
from gradops._ext.common.grid cimport (
    TASKS_PER_THREAD, align_to_line, ceil_div, round_up, share, task_count,
)
from gradops._ext.common.team cimport Team, await_turn, claim_task, close_team, open_team, pass_turn


cdef enum:
    SPAN_BYTES = 128 << 10  # this span and the next stay in the second-level cache


cdef struct Plan:
    int threads
    Py_ssize_t strips
    Py_ssize_t span_rows, span_blocks
    Py_ssize_t carry_bytes  # for a strip
    Py_ssize_t thread_bytes  # its scratch, its carries, and those of each block of a span
    char* memory  # that of each thread, then the carries that spans pass on

# The rows that one parallel loop covers, and the parts or spans into which it cuts each strip.
cdef struct Round:
    const Scan* scan
    const Plan* plan
    Line rows
    Py_ssize_t pieces
    Py_ssize_t* turns


cdef Py_ssize_t cut_columns(Py_ssize_t width, Py_ssize_t part, Py_ssize_t parts) noexcept nogil:
    """The first column of one of at most ``width // COLUMN_UNIT`` parts."""
    return width if part == parts else share(width // COLUMN_UNIT, part, parts) * COLUMN_UNIT


cdef Py_ssize_t line_start(const Lines* lines, Py_ssize_t number) noexcept nogil:
    if lines.offsets == NULL:
        return number * lines.length
    if lines.reverse:
        return lines.length - lines.offsets[lines.count - number]
    return lines.offsets[number]


cdef Line line_at(const Lines* lines, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t within = row % lines.length, middle, low = 0, high = lines.count
    while high - low > 1:
        middle = (low + high) // 2
        if line_start(lines, middle) <= within:
            low = middle
        else:
            high = middle
    row -= within
    return Line(row + line_start(lines, low), row + line_start(lines, high), low)


cdef Sweep strip_of(const Scan* scan, const Plan* plan, Py_ssize_t strip, Line line) noexcept nogil:
    cdef Py_ssize_t column = cut_columns(scan.inner, strip, plan.strips)
    cdef Py_ssize_t width = cut_columns(scan.inner, strip + 1, plan.strips) - column
    return Sweep(line.start, line.end, line, column, width, 0, True, NULL, 0)


cdef void sweep_lines(const Round* round, Py_ssize_t task, int thread) noexcept nogil:
    """The lines that end after ``row``, but not after ``stop``."""
    cdef const Scan* scan = round.scan
    cdef const Plan* plan = round.plan
    cdef Py_ssize_t strip = task % plan.strips, rows = round.rows.end - round.rows.start
    cdef Py_ssize_t row = round.rows.start + share(rows, task // plan.strips, round.pieces)
    cdef Py_ssize_t stop = round.rows.start + share(rows, task // plan.strips + 1, round.pieces)
    cdef char* scratch = plan.memory + thread * plan.thread_bytes
    cdef Sweep part = strip_of(scan, plan, strip, line_at(&scan.lines, row))
    part.stop = stop if stop == scan.rows else line_at(&scan.lines, stop).start
    if part.row < part.stop:
        scan.sweep(scan, part, scratch + scan.scratch_bytes, scratch)


cdef void share_lines(
    const Scan* scan, const Plan* plan, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    if start == stop:
        return
    cdef Py_ssize_t task, tasks = task_count((stop - start) * plan.strips, plan.threads)
    cdef Line rows = Line(start, stop, 0)
    cdef Round round = Round(scan, plan, rows, ceil_div(tasks, plan.strips), NULL)
    cdef Team team
    cdef int thread
    if open_team(&team, round.pieces * plan.strips, plan.threads):
        for thread in prange(team.threads, num_threads=team.size, schedule="static"):
            while claim_task(&team, thread):
                sweep_lines(&round, team.work[thread].start, thread)
    else:
        for task in range(round.pieces * plan.strips):
            sweep_lines(&round, task, 0)
    close_team(&team)


cdef void sweep_span(Round* round, Py_ssize_t task, int thread) noexcept nogil:
    cdef const Scan* scan = round.scan
    cdef const Plan* plan = round.plan
    cdef Line line = round.rows
    cdef Py_ssize_t spans = round.pieces
    cdef Py_ssize_t i, size = plan.carry_bytes, span_rows = plan.span_rows
    cdef char* scratch = plan.memory + thread * plan.thread_bytes
    cdef char* carries = scratch + scan.scratch_bytes
    cdef char* totals = carries + size
    cdef char* relay = plan.memory + plan.threads * plan.thread_bytes
    cdef Sweep block, span = strip_of(scan, plan, task // spans, line)
    span.row += (spans - 1 - task % spans if scan.backward else task % spans) * span_rows
    span.stop = min(span.row + span_rows, line.end)
    if scan.fold == NULL:
        span.next_rows, span.turns, span.turn = plan.threads * span_rows, round.turns, task
        scan.sweep(scan, span, relay, scratch)
        return
    cdef Py_ssize_t blocks = plan.span_blocks if span.stop < line.end else 0
    block = span
    block.write = False
    for i in range(blocks):
        block.row = block.line.start = span.row + i * BLOCK
        block.stop = block.row + BLOCK
        scan.sweep(scan, block, totals + i * size, scratch)

    await_turn(round.turns, task)
    memcpy(carries, relay, size)
    for i in range(blocks):
        if span.row == line.start and i == 0:
            memcpy(relay, totals, size)
        else:
            scan.fold(
                scan, relay, totals + i * size, span.width, task % spans * plan.span_blocks + i
            )
    pass_turn(round.turns)
    span.next_rows = plan.threads * span_rows if blocks else 0
    scan.sweep(scan, span, carries, scratch)


cdef void share_spans(const Scan* scan, const Plan* plan, Line line) noexcept nogil:
    cdef Py_ssize_t task, spans = ceil_div(line.end - line.start, plan.span_rows)
    cdef Py_ssize_t turns[2]
    turns[0] = turns[1] = 0
    cdef Round round = Round(scan, plan, line, spans, &turns[0])
    cdef Team team
    cdef int thread
    if open_team(&team, plan.strips * spans, plan.threads):
        for thread in prange(team.threads, num_threads=team.size, schedule="static"):
            while claim_task(&team, thread):
                sweep_span(&round, team.work[thread].start, thread)
    else:
        for task in range(plan.strips * spans):
            sweep_span(&round, task, 0)
    close_team(&team)


cdef void share_scan(const Scan* scan, const Plan* plan, Py_ssize_t longest) noexcept nogil:
    """Any line of more than ``longest`` rows holds a multiple of that, so it is found at once."""
    cdef Py_ssize_t done = 0, probe = 0
    cdef Line line
    while longest < scan.lines.length and probe < scan.rows:
        line = line_at(&scan.lines, probe)
        if line.end - line.start > longest:
            share_lines(scan, plan, done, line.start)
            share_spans(scan, plan, line)
            done = line.end
        probe = max(probe + longest, done)
    share_lines(scan, plan, done, scan.rows)


cdef bint shares_evenly(Py_ssize_t units, int threads) noexcept:
    """Whether whole units keep the threads busier than passing over everything twice would."""
    return 4 * units >= 3 * round_up(units, threads)


cdef int run_scan(const Scan* scan, int threads, list reserve, bint rehearses) except -1:
    cdef Plan plan = Plan(threads, ceil_div(scan.inner, scan.widest_strip), 0, 0, 0, 0, NULL)
    cdef Py_ssize_t outer = scan.rows // scan.lines.length, longest = scan.lines.length
    while (
        not shares_evenly(outer * plan.strips, threads)
        and scan.inner >= (plan.strips + 1) * scan.narrowest_strip
    ):
        plan.strips += 1
    cdef Py_ssize_t thread, width = scan.inner
    if plan.strips > 1:
        width = scan.inner // plan.strips + 2 * COLUMN_UNIT
    if not shares_evenly(outer * plan.strips, threads):
        if scan.fold != NULL:
            plan.span_blocks = max(1, SPAN_BYTES // (BLOCK * width * scan.item_size))
        plan.span_rows = scan.span_rows or plan.span_blocks * BLOCK
        longest = max(2 * plan.span_rows, scan.rows * plan.strips // (threads * TASKS_PER_THREAD))
    plan.carry_bytes = ceil_div(width, 8) * scan.carry_bytes
    plan.thread_bytes = scan.scratch_bytes + (1 + plan.span_blocks) * plan.carry_bytes

    scratch = reserved_bytes(
        reserve, threads * plan.thread_bytes + plan.carry_bytes + 64, rehearses
    )
    if rehearses or scratch is None:
        return threads > 1 and run_scan(scan, 1, reserve, rehearses)
    plan.memory = <char*>align_to_line(address(scratch))
    for thread in range(threads):
        (<void**>(plan.memory + thread * plan.thread_bytes))[0] = NULL
    with nogil:
        share_scan(scan, &plan, longest)
    return 0


cdef object check_offsets(const Argument* a, const int64_t* offsets):
    """Whether they fail to rise from 0 to a length."""
    cdef Py_ssize_t i, last = a[0].array.shape[0] - 1
    cdef bint is_bad = offsets[0] != 0 or offsets[last] != a[1].number
    for i in range(last):
        is_bad |= offsets[i] > offsets[i + 1]
    return is_bad


CHECK_OFFSETS = kernel(<void*>check_offsets)
