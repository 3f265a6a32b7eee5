"""Both modes of differentiation, from the rules of the operations.

JAX transposes a tangent to get a gradient. So a tangent is a primitive too, which runs as the
operation's forward rule and whose transpose is the backward one: one call of the ``_grad`` kernel.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.interpreters import ad, batching, mlir

from gradops._adapters.functions import DERIVATIVES, returns_several
from gradops._adapters.widening import widened
from gradops._core import dtypes
from gradops._core.rules import Arguments
from gradops.jax._calls import decode
from gradops.jax._meshes import bind, gathered, like, vary_as
from gradops.jax._primitives import (
    OPS,
    PRIMITIVES,
    Form,
    forms_of,
    new_primitive,
    standard_promotion,
)


def _fit(x: Any, form: Form) -> Any:
    return jnp.zeros(*form) if x is None else OPS.cast(x, form[1])


def _conjugate(arrays: Sequence[Any]) -> list[Any]:
    return [x.conj() if x is not None and x.dtype.kind == "c" else x for x in arrays]


def _mended(op: str, arguments: Arguments) -> Arguments:
    """A batched ``cond`` also runs the derivative of the branch not taken, on zeros."""
    if op == "masked_scatter":
        mask, shape = arguments["mask"], arguments["x"].shape
        first = jnp.arange(math.prod(shape)).reshape(shape) < arguments["value"].shape[0]
        return arguments | {"mask": jnp.where(mask.any(), mask != 0, first)}
    if (offsets := arguments.get("offsets")) is None or offsets.size < 2:
        return arguments
    if "table" in arguments:
        length = arguments["index"].shape[0]
    else:
        name = next(x for x in ("x", "b", "x_shape", "out_grad") if arguments.get(x) is not None)
        shape = arguments[name] if name == "x_shape" else arguments[name].shape
        axis = arguments["axis"]
        length = math.prod(shape) if axis is None or not shape else shape[axis]
    is_last = jnp.arange(offsets.size) == offsets.size - 1
    return arguments | {"offsets": jnp.where(is_last & ~offsets.any(), length, offsets)}


class _Tangent(NamedTuple):
    """Places count a call's operands, and then its results."""

    call: str
    forms: tuple[Form, ...]
    kept: tuple[int, ...]  # the places whose values the rules read
    live: tuple[int, ...]  # those that have a tangent
    batches: tuple[tuple[int, tuple[Any, ...]], ...] = ()  # each vmap's size, and axes of the kept

    @property
    def results(self) -> tuple[Form, ...]:
        return self.forms[len(decode(self.call).operands) :]

    def _saved(self, kept: Sequence[Any]) -> Arguments:
        call, values = decode(self.call), dict(zip(self.kept, kept, strict=True))
        arrays = [values.get(i, jax.ShapeDtypeStruct(*form)) for i, form in enumerate(self.forms)]
        count = len(call.operands)
        result = arrays[count:] if returns_several(call.op) else arrays[count]
        saved = DERIVATIVES[call.op].save(_mended(call.op, call.arguments(arrays[:count])), result)
        return saved | {"op": call.op, "result": result}

    def _push(self, kept: Sequence[Any], tangents: Sequence[Any]) -> list[Any]:
        call, given = decode(self.call), dict(zip(self.live, tangents, strict=True))
        rule = DERIVATIVES[call.op]
        named = call.arguments([given.get(i) for i in range(len(call.operands))])
        found = rule.tangent(OPS, [named[name] for name in rule.inputs], self._saved(kept))
        return list(map(_fit, found if returns_several(call.op) else [found], self.results))

    def _pull(self, kept: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        """JAX's complex gradients are the conjugates of ours. A linear rule cannot tell."""
        call, forms = decode(self.call), [self.forms[i] for i in self.live]
        rule, names = DERIVATIVES[call.op], [call.operands[i] for i in self.live]
        convert: Callable[[Any], Any] = _conjugate if rule.keeps else list
        g = convert(cotangents)
        if not returns_several(call.op):
            g = g[0] if "xs" in names else widened(OPS, g[0], [dtype for _, dtype in forms])
        found = rule.backward(OPS, g, self._saved(kept), [name in names for name in rule.inputs])
        if "xs" in names:
            found = [found[0][i] for i in self.live]
        else:
            found = [found[rule.inputs.index(name)] for name in names]
        return list(map(_fit, convert(found), forms))

    def _batched(self, function: Callable[..., Any], kept: Any, given: Any) -> list[Any]:
        for size, axes in self.batches:
            function = jax.vmap(function, (list(axes), 0), axis_size=size)
        with standard_promotion():
            found = function(list(map(gathered, kept)), jax.tree.map(gathered, list(given)))
        return vary_as(list(map(gathered, found)), jax.tree.leaves(given))

    def push(self, *operands: Any) -> list[Any]:
        return self._batched(self._push, operands[: len(self.kept)], operands[len(self.kept) :])

    def pull(self, kept: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        given = [None if type(each) is ad.Zero else jnp.asarray(each) for each in cotangents]
        if all(each is None for each in given):
            return [None] * len(self.live)
        return self._batched(self._pull, kept, given)


def _zeros(arrays: Sequence[Any]) -> list[Any]:
    return [ad.Zero(jax.typeof(each).to_tangent_aval()) for each in arrays]


def _places(arrays: Sequence[Any], holds: Callable[[Any], bool]) -> tuple[int, ...]:
    return tuple([i for i, each in enumerate(arrays) if holds(each)])


def _is_live(tangent: Any) -> bool:
    return type(tangent) is not ad.Zero and tangent.dtype in dtypes.INEXACT


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, call: str) -> tuple[Any, Any]:
    own, live = decode(call), _places(tangents, _is_live)
    rule, results = DERIVATIVES[own.op], PRIMITIVES[own.op].bind(*primals, call=call)
    if not (live and results and results[0].dtype in dtypes.INEXACT):
        return results, _zeros(results)
    kept = _places(own.operands, lambda name: name in rule.keeps or name not in rule.inputs)
    kept, arrays = kept + (len(primals),) * bool(rule.kept_result), [*primals, *results]
    operands = [*[arrays[i] for i in kept], *[tangents[i] for i in live]]
    return results, bind(_TANGENT, operands, of=_Tangent(call, forms_of(arrays), kept, live))


def _transpose_linear(cotangents: Sequence[Any], *operands: Any, call: str) -> list[Any]:
    live, own = _places(operands, ad.is_undefined_primal), decode(call)
    kept = _places(own.operands, lambda name: name not in DERIVATIVES[own.op].inputs)
    arrays = *operands, *cotangents
    forms = forms_of([each.aval if hasattr(each, "aval") else jax.typeof(each) for each in arrays])
    found = _Tangent(call, forms, kept, live).pull([operands[i] for i in kept], cotangents)
    return list(map(dict(zip(live, found, strict=True)).get, range(len(operands))))


def _abstract(*avals: Any, of: _Tangent) -> list[Any]:
    sizes = [size for size, _ in reversed(of.batches)]
    return [like(avals[-1], (*sizes, *shape), dtype) for shape, dtype in of.results]


def _transpose(cotangents: Sequence[Any], *operands: Any, of: _Tangent) -> list[Any]:
    kept, tangents = operands[: len(of.kept)], operands[len(of.kept) :]
    pairs = zip(tangents, of.pull(kept, cotangents), strict=True)
    return [*[None] * len(kept), *[g if ad.is_undefined_primal(x) else None for x, g in pairs]]


def _jvp_of_tangent(primals: Sequence[Any], changes: Sequence[Any], *, of: _Tangent) -> Any:
    count, results, terms = len(of.kept), _TANGENT.bind(*primals, of=of), []
    if any(map(_is_live, changes[count:])):
        operands = [*primals[:count], *map(ad.instantiate_zeros, changes[count:])]
        terms.append(bind(_TANGENT, operands, of=of))
    if moving := _places(changes[:count], _is_live):

        def push(*values: Any) -> list[Any]:
            given = dict(zip(moving, values, strict=True))
            return of.push(*[given.get(i, each) for i, each in enumerate(primals)])

        terms.append(jax.jvp(push, [primals[i] for i in moving], [changes[i] for i in moving])[1])
    return results, [sum(own[1:], own[0]) for own in zip(*terms, strict=True)] or _zeros(results)


def _batch(operands: Sequence[Any], axes: Sequence[Any], *, of: _Tangent) -> Any:
    count, pairs = len(of.kept), list(zip(operands, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    tangents = [batching.bdim_at_front(x, axis, size) for x, axis in pairs[count:]]
    batched = of._replace(batches=(*of.batches, (size, tuple(axes[:count]))))
    results = bind(_TANGENT, [*operands[:count], *tangents], of=batched)
    return results, [0] * len(results)


_TANGENT = new_primitive("tangent")
_TANGENT.def_abstract_eval(_abstract)
mlir.register_lowering(_TANGENT, mlir.lower_fun(lambda *operands, of: of.push(*operands)))
ad.primitive_jvps[_TANGENT], ad.primitive_transposes[_TANGENT] = _jvp_of_tangent, _transpose
batching.primitive_batchers[_TANGENT] = _batch
for _name, _primitive in PRIMITIVES.items():
    ad.primitive_jvps[_primitive] = _jvp
    if not DERIVATIVES[_name].keeps:
        ad.primitive_transposes[_primitive] = _transpose_linear
