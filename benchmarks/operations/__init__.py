"""Each operation, described once: its arguments, the bytes it must move, and the peers' idioms."""

from . import index, mask, reduce, scan, stack

OPERATIONS = {
    operation.name: operation
    for family in (scan, stack, index, reduce, mask)
    for operation in family.OPERATIONS
}
