"""Each operation, described once: its arguments, the bytes it must move, and the peers' idioms."""

import inspect

import gradops

from . import (
    bag,
    extremes,
    index,
    mask,
    nonlinear_scan,
    put,
    recurrence,
    reduce,
    scan,
    segment,
    softmax,
    sorted_segments,
    stack,
)

ALL_OPERATIONS = {
    operation.prefix + operation.name: operation
    for family in (
        *(scan, stack, index, reduce, mask, nonlinear_scan, recurrence, segment),
        *(sorted_segments, softmax, bag, put, extremes),
    )
    for operation in family.OPERATIONS
}
# The five main kernels and their relatives.
_CORE = (
    "cumsum cumsum_grad unstack unstack_grad stack stack_grad index_add index_add_grad "
    "index_select index_select_grad mean_all mean_all_grad mean mean_grad sum sum_grad expand "
    "expand_grad masked_select masked_select_grad"
)
OPERATIONS = {name: ALL_OPERATIONS[name] for name in _CORE.split()}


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
