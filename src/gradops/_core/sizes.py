"""Lengths that note what is computed from them, so that one plan serves many shapes.

A planner uses a ``Size`` as it would an ``int``. Arithmetic becomes an instruction, and a
comparison a guard, which the dispatcher evaluates for a later call's lengths. Whatever needs the
very value, such as ``range`` or a hash, pins it with a guard.
"""

import operator
import sys
from array import array
from collections.abc import Callable, Sequence
from typing import Any

from gradops._ext.dispatch.plan import ADD, DIVIDE, EQUAL, LESS, MOVE, MULTIPLY, SUBTRACT

_MEANING: dict[int, Callable[[int, int], int]] = {
    ADD: operator.add,
    SUBTRACT: operator.sub,
    MULTIPLY: operator.mul,
    DIVIDE: operator.floordiv,
    LESS: operator.lt,
    EQUAL: operator.eq,
}


def fits(number: int) -> bool:
    return -sys.maxsize - 1 <= number <= sys.maxsize


def peek(size: Any) -> int:
    """Its value in this call, with no guard: the plan must not depend on it."""
    value: int = size.trace.registers[size.register]
    return value


class Trace:
    """The registers of one call, and the instructions that derive them from its sizes."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.registers, self.code = array("l", sizes), array("i")
        self._known: dict[tuple[int, ...], int] = {}

    def sizes(self) -> list[Any]:
        return [Size(self, register) for register in range(len(self.registers))]

    def pack(self) -> tuple[bytes, bytes]:
        """Ends the trace: a step that had kept a ``Size`` would see another call's value."""
        registers, code = self.registers, self.code
        del self.registers
        return registers.tobytes(), code.tobytes()

    def _register(self, number: Any) -> int:
        if type(number) is Size:
            return number.register
        return self._add((number,), number)

    def _add(self, key: tuple[int, ...], value: int) -> int:
        """``key`` is a constant, or an operator and the registers of its operands."""
        register = self._known.setdefault(key, len(self.registers))
        if register == len(self.registers):
            self.registers.append(value)
            self.code.extend((key[0], register, *key[1:]) if len(key) > 1 else ())
        return register

    def lay_out(self, numbers: Sequence[Any]) -> int:
        """Puts them in consecutive registers, and returns the first."""
        first = len(self.registers)
        for number in numbers:
            if type(number) is Size:
                self.code.extend((MOVE, len(self.registers), number.register, 0))
                number = self.registers[number.register]
            self.registers.append(number)
        return first

    def apply(self, code: int, a: Any, b: Any) -> Any:
        if not (isinstance(a, Size | int) and isinstance(b, Size | int)):
            return NotImplemented
        left, right = (self.registers[n.register] if isinstance(n, Size) else n for n in (a, b))
        value = _MEANING[code](left, right)
        if not (fits(left) and fits(right) and fits(value)) or (code == DIVIDE and right < 0):
            return _MEANING[code](operator.index(a), operator.index(b))
        register = self._add((code, self._register(a), self._register(b)), value)
        return value if code in (LESS, EQUAL) else Size(self, register)


class Size:
    __slots__ = ("register", "trace")

    def __init__(self, trace: Trace, register: int) -> None:
        self.trace, self.register = trace, register

    def __add__(self, other: Any) -> Any:
        return self if type(other) is int and other == 0 else self.trace.apply(ADD, self, other)

    def __mul__(self, other: Any) -> Any:
        if type(other) is int and other in (0, 1):
            return self if other else 0
        return self.trace.apply(MULTIPLY, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Any:
        return self.trace.apply(SUBTRACT, self, other)

    def __rsub__(self, other: Any) -> Any:
        return self.trace.apply(SUBTRACT, other, self)

    def __floordiv__(self, other: Any) -> Any:
        return self.trace.apply(DIVIDE, self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return self.trace.apply(DIVIDE, other, self)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __lt__(self, other: Any) -> Any:
        return self.trace.apply(LESS, self, other)

    def __gt__(self, other: Any) -> Any:
        return self.trace.apply(LESS, other, self)

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __eq__(self, other: Any) -> Any:
        return self is other or self.trace.apply(EQUAL, self, other)

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        value = self.trace.registers[self.register]
        self.trace.apply(EQUAL, self, value)
        return value

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return repr(int(self))
