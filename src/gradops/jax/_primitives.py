"""A primitive for each differentiable operation: its results, its lowering and its batching."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import batching, mlir, xla

from gradops._adapters.filling import with_traced_fill
from gradops._adapters.functions import DERIVATIVES, pick, returns_several
from gradops._core import context
from gradops._core.dtypes import NATIVE
from gradops._core.operation import OPERATIONS
from gradops._core.rules import Arguments, Batch
from gradops._core.view import DType, Pieces, Shape
from gradops.jax._arguments import read
from gradops.jax._calls import decode, encode
from gradops.jax._handlers import TARGET
from gradops.jax._meshes import bind, gathered, is_partitioned, like, sharded_as

Form = tuple[Shape, DType]
_CHECKED = {"index", "segments", "offsets", "mask"}
_LONGEST_NAMED = 1 << 24
_IN_PLACE = "index_add", "put_along_axis"  # in a loop, these then cost only what they change


class _Jax:
    """Without ``jax_enable_x64``, 32 bits take the place of 64."""

    xp = jnp

    def run(self, name: str, first: Any, known: Arguments) -> Any:
        return apply(name, pick(name, first, known))

    def dtype(self, x: Any) -> DType:
        dtype: DType = np.dtype(x.dtype)
        return dtype

    def cast(self, x: Any, dtype: DType) -> Any:
        x = x.real if x.dtype.kind == "c" and dtype.kind != "c" else x
        return jnp.asarray(x, jax.dtypes.canonicalize_dtype(dtype))

    def constant(self, x: Any) -> Any:
        return jax.lax.stop_gradient(x)

    def full(self, shape: Shape, value: int, dtype: DType) -> Any:
        return jnp.full(shape, value, jax.dtypes.canonicalize_dtype(dtype))

    def arange(self, length: int) -> Any:
        return jnp.arange(length)


OPS = _Jax()


@contextmanager
def standard_promotion() -> Iterator[None]:
    """For the rules, whatever the caller's flags."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def _check_samples(index: Any, length: int, wraps: bool) -> Any:
    """Before they are joined, so that an error names the caller's own value."""
    if len(index) * length > np.iinfo(jax.dtypes.canonicalize_dtype(np.int64)).max:
        raise ValueError(
            f"vmap: {len(index)} samples of {length} positions each are too many for 32 bits; "
            "expected jax_enable_x64"
        )
    if length > _LONGEST_NAMED:
        return index
    op, positions = "index_select" if wraps else "segment_sum_grad", jnp.arange(length)
    return OPS.run(op, positions, {"index": index.reshape(-1)}).reshape(index.shape)


def forms_of(arrays: Sequence[Any]) -> tuple[Form, ...]:
    return tuple([(tuple(each.shape), np.dtype(each.dtype)) for each in arrays])


@lru_cache(maxsize=4096)
def _declare(text: str, operands: tuple[Form, ...]) -> list[Form]:
    """Raises what the plain function would for any values."""
    call = decode(text)
    operation = OPERATIONS[call.op]
    arguments = call.arguments([np.broadcast_to(np.zeros((), t), shape) for shape, t in operands])
    operation.run((), arguments, context.host, True)
    arguments = call.arguments([SimpleNamespace(shape=shape, dtype=t) for shape, t in operands])
    if "xs" in arguments:
        arguments["xs"] = Pieces(list(arguments["xs"]), len(operands))
    declared = operation.result(SimpleNamespace(op=call.op, **arguments))
    if not isinstance(declared, list):
        declared = [declared] * (1 if declared.copies is None else declared.copies)
    return [(tuple(each.shape), NATIVE[each.dtype]) for each in declared if each]


def apply(name: str, arguments: Arguments) -> Any:
    if isinstance(arguments.get("fill_value"), jax.Array):
        call, operands = read(name, arguments | {"fill_value": 0})
        known = call.arguments(operands) | {"fill_value": arguments["fill_value"]}
        return with_traced_fill(OPS, name, known)
    call, operands = read(name, arguments)
    results = bind(PRIMITIVES[name], operands, call=encode(call))
    results = [sharded_as(each, operands) for each in results]
    return tuple(results) if returns_several(name) else results[0]


def _abstract(*avals: Any, call: str) -> list[Any]:
    declared, canonical = _declare(call, forms_of(avals)), jax.dtypes.canonicalize_dtype
    return [like(avals[0], shape, canonical(dtype)) for shape, dtype in declared]


def _convert(value: Any, aval: Any) -> Any:
    wanted = value.type.get(aval.shape, mlir.dtype_to_ir_type(aval.dtype))
    return value if value.type == wanted else stablehlo.convert(wanted, value)


def _lower(ctx: Any, *operands: Any, call: str) -> Sequence[Any]:
    """A result of 64 bits is computed as that, and then converted if JAX has none."""
    pairs = zip(ctx.avals_out, _declare(call, forms_of(ctx.avals_in)), strict=True)
    own = replace(ctx, avals_out=[aval.update(dtype=dtype) for aval, (_, dtype) in pairs])
    op, _, names = decode(call)
    options: Arguments = {"operand_output_aliases": {0: 0}} if op in _IN_PLACE else {}
    # Or XLA would move a check out of a loop that never runs. Its partitioner refuses any effect.
    has_check = not _CHECKED.isdisjoint(names)
    options["has_side_effect"] = has_check and not is_partitioned(ctx.module_context.axis_context)
    lower = jax.ffi.ffi_lowering(TARGET, **options)
    results = lower(own, *operands, call=call) if own.avals_out else []
    return list(map(_convert, results, ctx.avals_out))


def _batch(operands: Sequence[Any], axes: Sequence[Any], *, call: str) -> Any:
    own, pairs = decode(call), list(zip(operands, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    varying = {name for name, axis in zip(own.operands, axes, strict=True) if axis is not None}
    arrays = [
        batching.bdim_at_front(x, axis, size) if name in varying else x
        for name, (x, axis) in zip(own.operands, pairs, strict=True)
    ]
    shapes = [x.shape[name in varying :] for name, x in zip(own.operands, arrays, strict=True)]
    _declare(call, tuple(zip(shapes, [x.dtype for x in arrays], strict=True)))  # a sample's errors
    arguments = own.arguments(list(map(gathered, arrays)))
    ordered = {role.name: arguments[role.name] for role in OPERATIONS[own.op].roles[:-1]}
    rule: Any = OPERATIONS[own.op].batching
    with standard_promotion():
        found = rule(Batch(OPS, own.op, size, ordered, varying, _check_samples))
    results = list(found) if returns_several(own.op) else [found]
    return [sharded_as(x, arrays, 1) for x in results], [0] * len(results)


def new_primitive(name: str) -> Primitive:
    primitive = Primitive(f"gradops_{name}")
    primitive.multiple_results = True
    primitive.def_impl(partial(xla.apply_primitive, primitive))
    return primitive


PRIMITIVES = {name: new_primitive(name) for name in DERIVATIVES}
for _primitive in PRIMITIVES.values():
    _primitive.def_abstract_eval(_abstract)
    batching.primitive_batchers[_primitive] = _batch
    for _platform in ("cpu", "cuda"):
        mlir.register_lowering(_primitive, _lower, _platform)
