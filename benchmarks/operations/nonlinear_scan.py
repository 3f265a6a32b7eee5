"""cumprod, logcumsumexp and their gradients, and scans that restart at offsets."""

from collections.abc import Callable
from typing import Any

import numpy as np

import gradops

from ..case import Case
from ..data import Draw, Input
from .description import Arguments, Idiom, Operation, Run, numba_loop, on_cpu
from .kits import Kit, formula
from .scan import LONG_SERIAL_SCAN, WIDE_SLICE

SEGMENT_LENGTH = 64  # the mean
NEAR_ONE = (1 - 1e-4, 1 + 1e-4)  # even 2^28 such factors have a product within float32's range
LOGITS = (0, 8)


def _forward(name: str, bounds: tuple[float, float], ufunc: str, in_jax: str) -> Operation:
    def numpy_loop(xp: Any, a: Any) -> Any:
        out = xp.empty_like(a.x)
        terms, results = a.x.swapaxes(0, a.axis), out.swapaxes(0, a.axis)
        results[0] = terms[0]
        for before, term, result in zip(results, terms[1:], results[1:], strict=False):
            getattr(xp, ufunc)(before, term, out=result)
        return out

    def torch_transposed(xp: Any, a: Any) -> Any:
        return getattr(xp, name)(a.x.swapaxes(a.axis, -1).contiguous(), -1).swapaxes(a.axis, -1)

    def jax_loop(xp: Any, a: Any) -> Any:
        terms, step = a.x.swapaxes(0, a.axis), getattr(xp.numpy, ufunc)
        start = xp.numpy.full_like(terms[0], getattr(np, ufunc).identity)
        _, results = xp.lax.scan(lambda state, term: (step(state, term),) * 2, start, terms)
        return results.swapaxes(0, a.axis)

    def is_wide(case: Case, on_gpu: bool) -> bool:
        return not on_gpu and case.inner >= WIDE_SLICE

    def torch_copes(case: Case, on_gpu: bool) -> bool:
        return not (on_gpu and case.inner > 1 and case.length > LONG_SERIAL_SCAN)

    def jax_copes(case: Case, on_gpu: bool) -> bool:
        """On the CPU, its own loop is five to fifty times faster than its cumlogsumexp."""
        return on_gpu or name == "cumprod"

    def is_narrow(case: Case, on_gpu: bool) -> bool:
        return not is_wide(case, on_gpu)

    def accumulate(xp: Any, a: Any) -> Any:
        return getattr(xp, ufunc).accumulate(a.x, a.axis)

    return Operation(
        name,
        lambda case, draw: {"x": draw.values(case.shape, *bounds), "axis": case.axis},
        [
            Idiom("numpy", f"loop of {ufunc}", numpy_loop, is_wide),
            Idiom("numpy", "accumulate", accumulate, is_narrow),
            *[Idiom("cupy", name, lambda xp, a: a.x.cumprod(a.axis))][: name == "cumprod"],
            Idiom("torch", name, lambda xp, a: getattr(xp, name)(a.x, a.axis), torch_copes),
            Idiom("torch", f"transposed {name}", torch_transposed, lambda case, _: case.inner > 1),
            Idiom("paddle", name, lambda xp, a: getattr(xp, name)(a.x, a.axis)),
            Idiom("jax", in_jax, lambda xp, a: getattr(xp.lax, in_jax)(a.x, a.axis), jax_copes),
            Idiom("jax", "scan", jax_loop, on_cpu),
            *[numba_loop(lambda xp, a: xp.cumprod(a.x, a.axis))][: name == "cumprod"],
        ],
        rounds=True,
        kinds="fc" if name == "cumprod" else "f",
    )


def _backward(forward: Operation, idioms: list[Idiom], reference: Run) -> Operation:
    """Peers get the forward's result for free, as their tapes would keep it."""

    def saved(arguments: Arguments) -> Arguments:
        with gradops.device("cpu"):
            scan = getattr(gradops, forward.name)
            return {"y": Input(scan(arguments["x"].array, arguments["axis"]))}

    return Operation(
        f"{forward.name}_grad",
        lambda case, draw: {"out_grad": draw.values(case.shape), **forward.arguments(case, draw)},
        idioms,
        reference,
        saved=saved,
        rounds=True,
        kinds=forward.kinds,
    )


def _divided(kit: Any, a: Any) -> Any:
    """Wrong at a zero, but the quickest way."""
    return kit.cumsum_back(a.out_grad * a.y.conj()) / a.x.conj()


def _divided_unrounded(xp: Any, a: Any) -> Any:
    a.y = a.x.cumprod(a.axis)
    return _divided(Kit(xp, a), a)


def _in_logarithms(kit: Any, a: Any) -> Any:
    """As the frameworks do it: each sign of the gradient on its own, so that nothing overflows."""

    def part(grad: Any) -> Any:
        with np.errstate(divide="ignore"):
            return kit.np.exp(kit.logcumsumexp_back(kit.np.log(kit.at_least(grad, 0)) - a.y) + a.x)

    return part(a.out_grad) - part(-a.out_grad)


def _jax_loop_back(xp: Any, a: Any) -> Any:
    """Each result's gradient passes to the one before, by the ratio of their sums."""

    def step(later: Any, own: Any) -> Any:
        (carried, later_y), (grad, x, y) = later, own
        carried = grad + carried * xp.numpy.exp(y - later_y)
        return (carried, y), carried * xp.numpy.exp(x - y)

    grad, x, y = (each.swapaxes(0, a.axis) for each in (a.out_grad, a.x, a.y))
    start = xp.numpy.zeros_like(grad[0]), y[-1]
    return xp.lax.scan(step, start, (grad, x, y), reverse=True)[1].swapaxes(0, a.axis)


def _in_exponentials(xp: Any, a: Any) -> Any:
    """No peer could do without logarithms, but LOGITS are too small to overflow."""
    terms, order = xp.exp(a.x), (*[slice(None)] * a.axis, slice(None, None, -1))
    shares = terms.cumsum(a.axis)
    xp.divide(a.out_grad, shares, out=shares)
    shares[order].cumsum(a.axis, out=shares[order])
    return xp.multiply(terms, shares, out=terms)


def _segmented(
    name: str, bounds: tuple[float, float], kinds: str, idioms: list[Idiom]
) -> Operation:
    def arguments(case: Case, draw: Draw) -> Arguments:
        x, offsets = draw.values(case.shape, *bounds), draw.offsets(SEGMENT_LENGTH)
        return {"x": x, "axis": case.axis, "offsets": offsets}

    def saved(arguments: Arguments) -> Arguments:
        """The first position of each element's segment, and whether that is the element."""
        offsets = arguments["offsets"].memory
        firsts = np.repeat(offsets[:-1], np.diff(offsets)).astype(np.int32)
        return {"firsts": Input(firsts), "heads": Input(firsts == np.arange(len(firsts)))}

    return Operation(
        name, arguments, idioms, saved=saved, rounds=True, kinds=kinds, prefix="segmented "
    )


def _subtracting(kit: Any, terms: Any) -> Any:
    """One scan of the whole axis, less its value where each segment starts. It loses digits."""
    sums = terms.cumsum(kit.axis)
    return sums - kit.take(sums - terms, kit.a.firsts)


def _flagged(step: Callable[[Any, Any], Any]) -> list[Idiom]:
    def combine(where: Any) -> Any:
        return lambda left, right: (
            where(right[1], right[0], step(left[0], right[0])),
            left[1] | right[1],
        )

    def associative(xp: Any, a: Any) -> Any:
        terms = a.x.swapaxes(0, a.axis)
        heads = a.heads.reshape(-1, *[1] * (terms.ndim - 1))
        return xp.lax.associative_scan(combine(xp.numpy.where), (terms, heads))[0].swapaxes(
            0, a.axis
        )

    def loop(xp: Any, a: Any) -> Any:
        def advance(state: Any, pair: Any) -> Any:
            return (xp.numpy.where(pair[1], pair[0], step(state, pair[0])),) * 2

        terms = a.x.swapaxes(0, a.axis)
        return xp.lax.scan(advance, terms[0], (terms, a.heads))[1].swapaxes(0, a.axis)

    return [Idiom("jax", "scan", loop, on_cpu), Idiom("jax", "associative_scan", associative)]


_EVERYWHERE = "numpy cupy torch jax"
_CUMPROD = _forward("cumprod", NEAR_ONE, "multiply", "cumprod")
_LOGCUMSUMEXP = _forward("logcumsumexp", LOGITS, "logaddexp", "cumlogsumexp")

OPERATIONS = [
    _CUMPROD,
    _backward(_CUMPROD, formula(_EVERYWHERE, "cumsum and divide", _divided), _divided_unrounded),
    _LOGCUMSUMEXP,
    _backward(
        _LOGCUMSUMEXP,
        [
            *formula("numpy torch", "logcumsumexp", _in_logarithms),
            *formula("jax", "logcumsumexp", _in_logarithms, lambda _, on_gpu: on_gpu),
            Idiom("jax", "scan", _jax_loop_back, on_cpu),
        ],
        _in_exponentials,
    ),
    _segmented(
        "cumsum",
        (1, 2),
        "fc",
        [
            *formula(_EVERYWHERE, "cumsum and subtract", lambda kit, a: _subtracting(kit, a.x)),
            *_flagged(lambda x, y: x + y),
        ],
    ),
    _segmented(
        "cumprod",
        (0.9, 1.1),
        "f",
        [
            *formula(
                _EVERYWHERE,
                "cumsum of logarithms",
                lambda kit, a: kit.np.exp(_subtracting(kit, kit.np.log(a.x))),
            ),
            *_flagged(lambda x, y: x * y),
        ],
    ),
]
