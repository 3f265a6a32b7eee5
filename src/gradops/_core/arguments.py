"""A call's arguments as its planner gets them, from the words of _ext/dispatch/signature.pyx.

A plan therefore cannot depend on anything that the dispatcher does not compare.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from gradops._core.roles import Role
from gradops._core.sizes import fits
from gradops._core.view import Buffer, Pieces, Value, View
from gradops._ext.dispatch import signature as words
from gradops._ext.dispatch.plan import slot


class _Decoder:
    def __init__(self, slots: list[Any], known: list[int], sizes: Sequence[int]) -> None:
        self.words, self.sizes = iter(known), iter(sizes)
        self.layouts: Iterator[Any] = enumerate(slots[0].layouts if slots[0] else ())

    def array(self, array: Any, memory: Value, given: Value, relation: int) -> View | None:
        if not (word := next(self.words)):
            return None
        if word == words.ON_DEVICE:
            place, own = next(self.layouts)
            address, origin, writeable = own.of_buffer
            buffer = Buffer(
                slot(1)[place], False, address, origin, writeable, given, word, relation
            )
            return View(buffer, own.shape, own.dtype, own.start, own.strides)
        rank = word >> words.RANK_SHIFT & 255
        shape = tuple(islice(self.sizes, rank))
        strides = None if word & words.CONTIGUOUS else tuple(islice(self.sizes, rank))
        address, writeable = int(not word & words.ALIGNED), bool(word & words.WRITEABLE)
        buffer = Buffer(memory, True, address, 0, writeable, given, word, relation)
        return View(buffer, shape, array.dtype, strides=strides)

    def arrays(self, arrays: Any, memory: Value, given: Value, relation: int) -> Pieces | None:
        if not (word := next(self.words)):
            return None
        places = range(word - 1 if word > 0 else 1)
        distinct = [self.array(arrays[i], memory[i], given[i], relation) for i in places]
        if word > 0:
            return Pieces(distinct, word - 1, None, given)
        count = next(self.sizes)
        spacing = next(self.sizes) if word == words.EVENLY_SPACED else None
        return Pieces(distinct, count, memory, given, spacing)

    def lengths(self, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(self.lengths, value))
        return next(self.sizes) if type(value) is int and fits(value) else value


def decode(
    op: str, roles: Sequence[Role], slots: list[Any], known: list[int], sizes: Sequence[int]
) -> dict[str, Any]:
    decoder, arguments = _Decoder(slots, known, sizes), {}
    for i, role in sorted(enumerate(roles), key=lambda pair: pair[1].kind > words.OUTS):
        given = words.FIRST_ARGUMENT + i
        if role.kind > words.OUTS:
            value = decoder.lengths(slots[given]) if role.kind == words.SIZES else slots[given]
            arguments[role.name] = role.read(op, value)
            continue
        read = decoder.array if role.kind in (words.ARRAY, words.OUT) else decoder.arrays
        memory, relation = given + len(roles), known[-1] >> 2 * i & 3
        arguments[role.name] = read(slots[memory], slot(memory), slot(given), relation)
        if role.kind == words.ARRAYS and slots[given] is None:
            role.read(op, None)
    return arguments
