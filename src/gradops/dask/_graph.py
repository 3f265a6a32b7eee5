"""The tasks of one call, and the Dask array that they make."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from gradops._core.view import DType, Shape

Key: TypeAlias = tuple[Any, ...]


def _name_in_graph(x: Any) -> Any:
    return next(flatten(x.__dask_keys__()))[0]


class Graph:
    def __init__(self, op: str, *identity: Any) -> None:
        """``identity`` is all that the result depends on."""
        self._op, self._token = op, tokenize(op, *identity)
        self._tasks: dict[Key, Any] = {}
        self._sources: list[Any] = []

    def blocks(self, x: Any) -> Callable[[Shape], Key]:
        """From the place of a chunk to its key."""
        self._sources.append(x)
        name = _name_in_graph(x)
        return lambda place: (name, *place)

    def add(self, label: str, function: Callable[..., Any], *arguments: Any) -> Key:
        """The arguments are keys and lists of them. ``partial`` binds anything else."""
        key = f"{label}-{self._token}", len(self._tasks)
        self._tasks[key] = function, *arguments
        return key

    def array(self, chunks: tuple[Any, ...], dtype: DType, blocks: dict[Shape, Key]) -> Any:
        """Dask has two kinds of array, and its protocol for collections is the one way to give
        either a graph. Of ``form``, only the keys and the layout are used."""
        counts = tuple(map(len, chunks))
        form = da.zeros(counts, chunks=1).map_blocks(
            np.empty_like,
            name=f"{self._op}-{self._token}",
            chunks=tuple([tuple([n if math.isnan(n) else int(n) for n in own]) for own in chunks]),
            dtype=dtype,
            meta=np.empty((0,) * len(chunks), dtype),
        )
        name = _name_in_graph(form)
        self._tasks |= {(name, *place): self._tasks.pop(key) for place, key in blocks.items()}
        graph = HighLevelGraph.from_collections(name, self._tasks, dependencies=self._sources)
        rebuild, arguments = form.__dask_postpersist__()
        return rebuild(graph, *arguments)
