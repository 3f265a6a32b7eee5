"""Each operation, described once: its arguments, the bytes it must move, and the peers' idioms."""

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
