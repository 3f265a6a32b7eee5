"""The declaration of an operation, from which its public function and its adapters are made."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from gradops._core import context
from gradops._core.arguments import decode
from gradops._core.call import Call, ResultRule
from gradops._core.plan import HopelessError, Plan
from gradops._core.roles import Role
from gradops._core.rules import Batching, Derivative
from gradops._core.usage import explain
from gradops._ext.dispatch.dispatcher import Dispatcher

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Operation:
    name: str
    signature: inspect.Signature
    roles: tuple[Role, ...]
    result: ResultRule
    derivative: Derivative | None
    batching: Batching | None
    run: Callable[..., Any]  # its dispatcher


OPERATIONS: dict[str, Operation] = {}


def _signature(planner: Callable[..., Any]) -> inspect.Signature:
    own = inspect.signature(planner)
    return own.replace(parameters=list(own.parameters.values())[1:])


def dispatcher(op: str, planner: Callable[..., Any], result: ResultRule) -> Callable[..., Any]:
    """Takes a tuple and a dict of the planner's arguments but the first, and runs their plan."""
    roles = tuple(map(Role, _signature(planner).parameters.values()))

    def make_plan(slots: list[Any], words: list[int], sizes: list[int]) -> Any:
        # A device's planners need true sizes. The host's hold for all that pass the same guards.
        submission = slots[0]
        has_out = roles[-1].name == "out" and slots[-1] is not None
        plan = Plan(len(slots), () if submission else sizes, has_out)
        arguments = decode(op, roles, slots, words, sizes if submission else plan.trace.sizes())
        try:
            returned = planner(Call(op, plan, submission, result, arguments), **arguments)
        except HopelessError:
            returned = None
        return plan.finish(returned)

    run: Callable[..., Any] = Dispatcher(op, roles, make_plan, context).call
    return run


def operation(
    result: ResultRule, derivative: Derivative | None = None, batching: Batching | None = None
) -> Callable[[Callable[Concatenate[Call, P], R]], Callable[P, R]]:
    """Turns a planner into a public function with its docstring, and its signature but ``call``.

    The planner runs once for calls that are alike. Its arrays are ``View``s, its options have been
    checked by their roles, and it returns what the call will.
    """

    def declare(planner: Callable[Concatenate[Call, P], R]) -> Callable[P, R]:
        name, signature = planner.__name__, _signature(planner)
        run = dispatcher(name, planner, result)

        @wraps(planner)
        def public(*arguments: Any, **options: Any) -> Any:
            try:
                return run(arguments, options)
            except (TypeError, ValueError) as error:
                if type(error) in (TypeError, ValueError):  # an AxisError makes its own message
                    explain(error, name, signature, arguments, options)
                raise

        public.__signature__ = signature  # type: ignore[attr-defined]
        public.__annotations__ = {k: v for k, v in planner.__annotations__.items() if k != "call"}
        roles = tuple(map(Role, signature.parameters.values()))
        OPERATIONS[name] = Operation(name, signature, roles, result, derivative, batching, run)
        return public

    return declare
