"""How an operation is described to the benchmark."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..case import Case, Shape
from ..data import Draw, Input

Arguments = dict[str, Any]
Run = Callable[[Any, Any], Any]
When = Callable[[Case, bool], bool]


def anywhere(case: Case, on_gpu: bool) -> bool:
    return True


@dataclass(frozen=True)
class Idiom:
    """One way in which peers compute an operation.

    `run(xp, a)` gets the library's module, and as attributes of `a` the operation's arguments
    and hints, the `case`, and the result's `dtype`. A result that is not C-contiguous is made so,
    on the clock. `when(case, on_gpu)` says where the idiom applies and has a chance to win.
    """

    libraries: str
    name: str
    run: Run
    when: When = anywhere


def inputs_of(arguments: Arguments) -> list[Input]:
    values = (
        v for value in arguments.values() for v in (value if type(value) is list else [value])
    )
    return [value for value in values if isinstance(value, Input)]


def every_input_once(case: Case, arguments: Arguments) -> int:
    return sum(array.nbytes for array in inputs_of(arguments))


@dataclass(frozen=True)
class Operation:
    name: str  # of the gradops function
    arguments: Callable[[Case, Draw], Arguments]  # by the names of its parameters
    idioms: Sequence[Idiom]
    # In NumPy, for the benchmark's data alone. By default, its first idiom that applies.
    reference: Run | None = None
    # What must be read. What must be written is always the result.
    bytes_read: Callable[[Case, Arguments], int] = every_input_once
    # Python values that peers get for free, although gradops has to work them out.
    hints: Callable[[Case, Arguments], Arguments] = lambda case, arguments: {}
    # Arrays that peers get for free: what their tapes would have kept from the forward pass, say.
    saved: Callable[[Arguments], Arguments] = lambda arguments: {}
    prefix: str = ""  # tells apart several descriptions of one function
    rounds: bool = False  # so the reference is computed in float64
    widens_integers: bool = False  # as numpy.sum does
    kinds: str = "ifc"  # the dtypes that it takes: integers and bool, floating, complex
    is_rows: bool = False  # it takes a matrix, along axis 0
    has_layout: bool = True  # it takes an array of more than one element
    near_floor: bool = False  # it is held to a floor limit on 4- and 8-byte types
    scatters: bool = False  # on a GPU, peers add with atomics unless told not to

    def takes(self, dtype: str) -> bool:
        return ("c" if "complex" in dtype else "f" if "float" in dtype else "i") in self.kinds


@lru_cache(maxsize=1)
def blank(paddle: Any, shape: Shape, dtype: Any) -> Any:
    """Stands for the forward input that Paddle's gradient kernels take only for its shape."""
    return paddle.empty(shape, dtype)


def on_cpu(case: Case, on_gpu: bool) -> bool:
    return not on_gpu


def is_plain_float(case: Case, on_gpu: bool) -> bool:
    """What the peers that are compiled by Numba take."""
    return case.dtype in ("float32", "float64") and not on_gpu


def numba_loop(run: Run, when: When = anywhere, name: str = "loop") -> Idiom:
    """`run(loops, a)` calls a function of the module `loops`, on the arrays that those take."""

    def applies(case: Case, on_gpu: bool) -> bool:
        return is_plain_float(case, on_gpu) and case.layout == "C" and when(case, on_gpu)

    return Idiom("numba", name, run, applies)
