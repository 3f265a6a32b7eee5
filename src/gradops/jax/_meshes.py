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


def bind(primitive: Any, operands: Sequence[Any], **parameters: Any) -> list[Any]:
    """Each device gets all of every operand."""
    whole = [
        jax.sharding.reshard(x, _replicated(aval)) if any(aval.sharding.spec) else x
        for x, aval in zip(operands, map(jax.typeof, operands), strict=True)
    ]
    return list(primitive.bind(*vary_as(whole, whole), **parameters))
