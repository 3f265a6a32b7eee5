"""Joining and splitting parts of unequal widths, many in one launch."""

import math
from collections.abc import Sequence
from itertools import accumulate

from gradops._core.layout import ceil_div
from gradops._core.view import View
from gradops._gpu.copy import BYTES_OF_A_LANE, pieces_at_once, room_for
from gradops._gpu.defines import BITS
from gradops._gpu.launch import LOADS_IN_FLIGHT, VECTOR_BYTES, Launch, divisor_of, longs, program_of
from gradops._gpu.stream import Stream


def move_parts(stream: Stream, whole: View, parts: Sequence[View], joins: bool) -> None:
    limits, rows, column = stream.limits, whole.shape[0], 0
    pitch, most = whole.nbytes // rows, pieces_at_once(whole, len(parts), limits)
    for first in range(0, len(parts), most):
        some, window = parts[first : first + most], whole.part(column, ())
        widths = [each.nbytes // rows for each in some]
        addresses = [each.address for each in (window, *some)]
        word = math.gcd(VECTOR_BYTES, pitch * (rows > 1), *widths, *addresses)
        room, batch = room_for(len(some)), min(LOADS_IN_FLIGHT, BYTES_OF_A_LANE // word)
        program = program_of(
            "copy/parts",
            item_t=BITS[word],
            index_t=limits.index_type(whole.nbytes // word),
            JOIN=joins,
            SPLIT=not joins,
            PIECES=room,
            BATCH=batch,
        )
        missing = room - len(some)
        cuts = list(accumulate([n // word for n in widths] + [0] * missing, initial=0))
        size = rows * cuts[-1]
        scalars = longs(*cuts), divisor_of(cuts[-1]), pitch // word, size
        launch = Launch(program, "move_parts", ceil_div(size, limits.group * batch), scalars)
        stream.launch(launch, window, *some, *[None] * missing)
        column += sum(each.size for each in some) // rows
