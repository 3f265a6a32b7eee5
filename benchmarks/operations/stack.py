"""unstack, stack and their gradients."""

from typing import Any

from .description import Idiom, Operation, numba_loop


def _split(name: str, argument: str) -> Operation:
    def moved(xp: Any, a: Any) -> Any:
        return xp.moveaxis(getattr(a, argument), a.axis, 0)

    def clone(torch: Any, x: Any) -> Any:
        return x.clone(memory_format=torch.contiguous_format)

    return Operation(
        name,
        lambda case, draw: {argument: draw.values(case.shape), "axis": case.axis},
        [
            Idiom("numpy cupy", "one copy", lambda xp, a: tuple(moved(xp, a).copy())),
            Idiom("numpy cupy", "copy each", lambda xp, a: [x.copy() for x in moved(xp, a)]),
            Idiom("torch", "one copy", lambda xp, a: clone(xp, moved(xp, a)).unbind()),
            Idiom(
                "torch", "unbind_copy", lambda xp, a: xp.unbind_copy(getattr(a, argument), a.axis)
            ),
            Idiom("paddle", "unstack", lambda xp, a: xp.unstack(getattr(a, argument), a.axis)),
            Idiom(
                "jax", "unstack", lambda xp, a: xp.numpy.unstack(getattr(a, argument), axis=a.axis)
            ),
            numba_loop(
                lambda xp, a: tuple(xp.unstack(getattr(a, argument), a.axis, a.piece_shape))
            ),
        ],
        hints=lambda case, arguments: {"piece_shape": case.with_length()},
        near_floor=name == "unstack",
    )


def _join(name: str, argument: str) -> Operation:
    return Operation(
        name,
        lambda case, draw: {
            argument: [draw.values(case.with_length()) for _ in range(case.length)],
            "axis": case.axis,
        },
        [
            Idiom(
                "numpy cupy torch paddle",
                "stack",
                lambda xp, a: xp.stack(getattr(a, argument), a.axis),
            ),
            Idiom(
                "numpy torch",
                "stack, transpose",
                lambda xp, a: xp.moveaxis(xp.stack(getattr(a, argument)), 0, a.axis),
                lambda case, _: case.axis > 0 and case.inner < 16,
            ),
            Idiom("jax", "stack", lambda xp, a: xp.numpy.stack(getattr(a, argument), a.axis)),
        ],
    )


OPERATIONS = [
    _split("unstack", "x"),
    _join("unstack_grad", "out_grads"),
    _join("stack", "xs"),
    _split("stack_grad", "out_grad"),
]
