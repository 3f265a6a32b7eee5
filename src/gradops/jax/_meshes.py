"""Where a primitive's operands and results lie on a mesh of devices."""

from collections.abc import Sequence
from typing import Any

import jax

from gradops._core.view import DType, Shape


def _replicated(aval: Any) -> Any:
    return aval.sharding.update(spec=jax.P())


def like(aval: Any, shape: Shape, dtype: DType) -> Any:
    """On the same mesh, and varying over the same axes of a ``shard_map``."""
    return aval.update(shape=shape, dtype=dtype, weak_type=False, sharding=_replicated(aval))


def _varying(x: Any) -> Any:
    return jax.typeof(x).manual_axis_type.varying


def vary_as(arrays: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """Over every axis of a ``shard_map`` that any of the others does."""
    axes = frozenset().union(*map(_varying, others))
    return [
        jax.lax.pcast(x, tuple(sorted(more)), to="varying") if (more := axes - _varying(x)) else x
        for x in arrays
    ]


def gathered(x: Any) -> Any:
    """Each device gets all of it."""
    aval = jax.typeof(x)
    return jax.sharding.reshard(x, _replicated(aval)) if any(aval.sharding.spec) else x


def sharded_as(x: Any, others: Sequence[Any], axes: int | None = None) -> Any:
    """As the first sharded one of these that has its shape, or its first ``axes``."""
    for aval in map(jax.typeof, others):
        if aval.shape[:axes] == x.shape[:axes] and any(spec := tuple(aval.sharding.spec)[:axes]):
            return jax.sharding.reshard(x, aval.sharding.update(spec=jax.P(*spec)))
    return x


def bind(primitive: Any, operands: Sequence[Any], **parameters: Any) -> list[Any]:
    whole = list(map(gathered, operands))
    return list(primitive.bind(*vary_as(whole, whole), **parameters))


def is_partitioned(context: Any) -> bool:
    """Whether XLA will yet divide the code that is being lowered among devices."""
    if hasattr(context, "manual_axes"):
        return set(context.manual_axes) != set(context.mesh.axis_names)
    return bool(context.num_devices > 1)
