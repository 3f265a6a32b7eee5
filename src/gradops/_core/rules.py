"""How an operation declares its derivatives and its batching. The rules are in ``_rules/``."""

from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gradops._core.checks import check_broadcasts
from gradops._core.layout import pad_rank
from gradops._core.view import DType, Shape

Arguments: TypeAlias = dict[str, Any]
FUNCTIONS = "conj", "exp", "where", "broadcast_to", "concatenate", "moveaxis", "reshape", "roll"
RESULT_NAMES = "h", "y"  # as gradients call the forward's result


class Framework(Protocol):
    """All that a rule may do to a framework's arrays, beside their arithmetic and comparisons."""

    xp: Any  # has the ``FUNCTIONS`` of NumPy, with positional arguments

    def run(self, name: str, first: Any, known: Arguments) -> Any:
        """An operation. Its other arguments are ``known`` by name, or take their defaults.

        Of several results, it returns only those that are there: no framework traces ``None``.
        """

    def dtype(self, x: Any) -> DType: ...

    def cast(self, x: Any, dtype: DType) -> Any:
        """A real dtype takes the real part."""

    def constant(self, x: Any) -> Any:
        """The same values, with no derivative."""

    def full(self, shape: Shape, value: int, dtype: DType) -> Any: ...
    def arange(self, length: int) -> Any: ...


class Derivative(NamedTuple):
    """In both rules, an input or a result that has no derivative is ``None``, for zeros."""

    # The arguments that have a derivative.
    inputs: tuple[str, ...]
    # From the result's gradient, what ``save`` returned, and which inputs want their gradient, to
    # those gradients. Complex ones follow PyTorch's convention.
    backward: Callable[[Framework, Any, Arguments, Sequence[bool]], Sequence[Any]]
    # From the inputs' tangents, and what ``save`` returned with ``op`` and ``result``, to the
    # result's tangent.
    tangent: Callable[[Framework, Sequence[Any], Arguments], Any]
    # What the rules read the values of: inputs, and one of ``RESULT_NAMES`` for the result.
    keeps: Container[str] = ()
    # If ``backward`` comes to one call, which compiled code can then make: that operation.
    gradient: str | None = None
    # Whether that call is for the second of two inputs, and the first has the result's gradient.
    passes: bool = False

    @property
    def kept_result(self) -> str | None:
        return next((x for x in RESULT_NAMES if x in self.keeps and x not in self.inputs), None)

    def save(self, arguments: Arguments, result: Any) -> Arguments:
        """Of an input ``x`` that is not kept, there is only ``x_shape``."""
        saved = {self.kept_result: result, **arguments} if self.kept_result else arguments.copy()
        for name in self.inputs:
            if name not in self.keeps:
                value = saved.pop(name)
                shape = [np.shape(each) for each in value] if name == "xs" else np.shape(value)
                saved[f"{name}_shape"] = shape
        return saved


class Batch(NamedTuple):
    """A call for each of ``size`` samples. The ``varying`` arguments have those as a first axis."""

    ops: Framework
    op: str
    size: int
    arguments: Arguments
    varying: Container[str]
    # For an adapter that cannot repeat a sample's call: see ``joined_index``.
    check_samples: Callable[[Any, int, bool], Any] | None = None

    def shape(self, name: str) -> Shape:
        """That of a sample."""
        return tuple(self.arguments[name].shape[name in self.varying :])

    def whole(self, name: str, shape: Shape | None = None) -> Any:
        """With the samples' axis, even if it does not vary, and each sample in a new ``shape``."""
        array = self.ops.xp.broadcast_to(self.arguments[name], (self.size, *self.shape(name)))
        return array if shape is None else self.reshaped(array, shape)

    def aligned(self, name: str, target: Shape) -> Any:
        """With the axes to broadcast to samples of the ``target`` shape."""
        shape = check_broadcasts(self.op, f"{name} of shape", self.shape(name), target)
        return self.padded(name, len(shape))

    def padded(self, name: str, rank: int) -> Any:
        shape = self.size if name in self.varying else 1, *pad_rank(self.shape(name), rank)
        return self.ops.xp.reshape(self.arguments[name], shape)

    def reshaped(self, array: Any, shape: Shape) -> Any:
        return self.ops.xp.reshape(array, (self.size, *shape))

    def run(self, **changes: Any) -> Any:
        first = next(iter(self.arguments))
        known = self.arguments | changes
        return self.ops.run(self.op, known[first], known)


# Makes one call for all samples, and returns their results along a first axis. It must refuse what
# the call of any one sample would, in whatever words: the adapter then repeats those calls.
Batching: TypeAlias = Callable[[Batch], Any]
