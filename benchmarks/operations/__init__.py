"""Each operation, described once: its arguments, the bytes it must move, and the peers' idioms."""

import inspect

import gradops

from . import index, mask, nonlinear_scan, recurrence, reduce, scan, segment, stack

# The core.
OPERATIONS = {
    operation.name: operation
    for family in (scan, stack, index, reduce, mask)
    for operation in family.OPERATIONS
}
ALL_OPERATIONS = OPERATIONS | {
    operation.prefix + operation.name: operation
    for family in (nonlinear_scan, recurrence, segment)
    for operation in family.OPERATIONS
}


def public_operations() -> list[str]:
    """The keys of the descriptions that can be checked, of every public function with `out`."""
    public = {
        name
        for name in gradops.__all__
        if callable(function := getattr(gradops, name))
        and not inspect.isclass(function)
        and "out" in inspect.signature(function).parameters
    }
    described = {
        key: operation.name
        for key, operation in ALL_OPERATIONS.items()
        if operation.name in public and (operation.idioms or operation.reference)
    }
    if missing := sorted(public - set(described.values())):
        raise LookupError(f"benchmarks/operations/ does not describe {', '.join(missing)}")
    return list(described)
