"""A call's arguments as its planner gets them, from the words of _ext/dispatch/signature.pyx.

A plan therefore cannot depend on anything that the dispatcher does not compare.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, cast

from gradops._core.groups import CheckedIndex
from gradops._core.roles import Role, VaryingScalar
from gradops._core.sizes import fits, peek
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
        if word in (words.CHECKED, words.CHECKED_WITH_NEGATIVE):
            entries, length = islice(self.sizes, 2)
            storage = cast(View, self.array(array, memory, given, relation))
            return CheckedIndex(storage, entries, length, word != words.CHECKED)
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
        if word < words.ALIKE:
            return self.alike(arrays, memory, given, relation, words.ALIKE - word)
        places = range(word - 1 if word > 0 else 1)
        distinct = [self.array(arrays[i], memory[i], given[i], relation) for i in places]
        if word > 0:
            return Pieces(distinct, word - 1, None, given, arrays=memory)
        count = next(self.sizes)
        spacing = next(self.sizes) if word == words.EVENLY_SPACED else None
        return Pieces(distinct, count, memory, given, spacing, memory)

    def alike(self, arrays: Any, memory: Value, given: Value, relation: int, kinds: int) -> Pieces:
        """The views only tell what kinds of entry there are."""
        found = list(islice(self.words, kinds))
        shape = tuple(islice(self.sizes, max(found) >> words.RANK_SHIFT & 255))
        count, packed = next(self.sizes), words.CONTIGUOUS | words.ALIGNED
        places = [peek(place) for place in islice(self.sizes, kinds)]
        buffers = [Buffer(None, True, ~w & packed, flags=w, relation=relation) for w in found]
        distinct = [
            View(buffer, shape, arrays[i].dtype) if buffer.flags else None
            for buffer, i in zip(buffers, places, strict=True)
        ]
        return Pieces(distinct, count, memory, given, places=places)

    def lengths(self, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(self.lengths, value))
        return next(self.sizes) if type(value) is int and fits(value) else value


def decode(
    op: str, roles: Sequence[Role], slots: list[Any], known: list[int], sizes: Sequence[int]
) -> dict[str, Any]:
    decoder, count = _Decoder(slots, known, sizes), len(roles)
    arguments: dict[str, Any] = {}
    for given, role in enumerate(roles, words.FIRST_ARGUMENT):
        if role.kind <= words.OUTS:
            read = decoder.arrays if role.kind in (words.ARRAYS, words.OUTS) else decoder.array
            relation = known[-1] >> 2 * (given - words.FIRST_ARGUMENT) & 3
            arguments[role.name] = read(
                slots[given + count], slot(given + count), slot(given), relation
            )
            if slots[given] is None and role.kind == words.ARRAYS:
                role.read(op, None)
    for given, role in enumerate(roles, words.FIRST_ARGUMENT):
        if role.kind == words.SCALAR and not slots[0] and not words.is_common(slots[given]):
            arguments[role.name] = VaryingScalar(slot(given), role.read(op, slots[given]))
        elif role.kind > words.OUTS:
            value = decoder.lengths(slots[given]) if role.kind == words.SIZES else slots[given]
            arguments[role.name] = (
                value if value is role.parameter.default else role.read(op, value)
            )
    return arguments
