"""Sending entries to the chunks that they are meant for, with few inputs to any task.

A parcel is a tuple of arrays with an item for each entry. The first has the entries' addresses.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import gradops
from gradops._core.view import HostArray, Shape
from gradops.dask._graph import Graph, Key

Parcel: TypeAlias = tuple[HostArray, ...]
FAN = 4


class Stretch(NamedTuple):
    """Of an axis, within one chunk."""

    chunk: int
    origin: int  # where that begins
    start: int
    stop: int


def stretches(lengths: Shape, senders: int) -> list[Stretch]:
    """About as many as the senders, so that none gets more than a chunk of evenly spread entries.

    Few chunks are left whole: they take their entries from as few senders at a time.
    """
    cuts, found = 1 if len(lengths) <= FAN else -(-senders // len(lengths)), []
    for chunk, (origin, end) in enumerate(pairwise(accumulate(lengths, initial=0))):
        count = max(1, min(cuts, end - origin))
        bounds = [origin + (end - origin) * i // count for i in range(count + 1)]
        found += [Stretch(chunk, origin, *pair) for pair in pairwise(bounds)]
    return found


def _collect(start: int, stop: int, parcels: list[Parcel]) -> Parcel:
    chosen = [np.flatnonzero((own[0] >= start) & (own[0] < stop)) for own in parcels]
    taken = [
        [gradops.index_select(each, places) for each in own]
        for own, places in zip(parcels, chosen, strict=True)
    ]
    return tuple([np.concatenate(each) for each in zip(*taken, strict=True)])


def shuffle(graph: Graph, parcels: Sequence[Key], bounds: Sequence[int]) -> list[Key]:
    """For each range of addresses, the entries in it, in the order in which they were sent.

    In every round, a task serves FAN times as many senders, and a range as much narrower.
    """
    count, senders = len(bounds) - 1, [[each] for each in parcels]
    edges = [0, count]
    while True:
        ranges = min(FAN * (len(edges) - 1), count)
        finer = [count * i // ranges for i in range(ranges + 1)]
        wider = np.searchsorted(edges, finer[:-1], "right") - 1
        senders = [
            [
                graph.add(
                    "shuffle",
                    partial(_collect, bounds[low], bounds[high]),
                    [own[source] for own in senders[first : first + FAN]],
                )
                for source, (low, high) in zip(wider, pairwise(finer), strict=True)
            ]
            for first in range(0, len(senders), FAN)
        ]
        edges = finer
        if len(senders) == 1 and ranges == count:
            return senders[0]


def bounds_of(parts: Sequence[Stretch]) -> list[int]:
    return [parts[0].start, *[each.stop for each in parts]]


def _rows(axis: int, chunk: HostArray, positions: HostArray) -> Any:
    return gradops.index_select(np.moveaxis(chunk, axis, 0), positions)


def _take(axis: int, positions: HostArray, chunks: list[HostArray]) -> Any:
    return _rows(axis, np.concatenate(chunks, axis) if chunks[1:] else chunks[0], positions)


def _request(sender: int, positions: HostArray) -> Parcel:
    return positions, np.full(len(positions), sender), np.arange(len(positions))


def _answer(axis: int, origin: int, requests: Parcel, chunk: HostArray) -> Parcel:
    return *requests[1:], _rows(axis, chunk, requests[0] - origin)


def _in_order(answers: Parcel) -> HostArray:
    rows = np.empty_like(answers[2])
    rows[answers[1]] = answers[2]
    return rows


def gather(
    graph: Graph, table: Sequence[Key], lengths: Shape, axis: int, positions: Sequence[Key]
) -> list[Key]:
    """For each array of positions, those slices of the table's chunks, along a first axis."""
    if len(table) <= FAN:
        return [graph.add("take", partial(_take, axis), each, list(table)) for each in positions]
    parts = stretches(lengths, len(positions))
    requests = [graph.add("request", partial(_request, i), x) for i, x in enumerate(positions)]
    answers = [
        graph.add("answer", partial(_answer, axis, part.origin), own, table[part.chunk])
        for part, own in zip(parts, shuffle(graph, requests, bounds_of(parts)), strict=True)
    ]
    received = shuffle(graph, answers, range(len(positions) + 1))
    return [graph.add("order", _in_order, each) for each in received]
