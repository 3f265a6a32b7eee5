"""What a device must provide for the operations to run on it."""

from collections.abc import Sequence
from typing import Any, Generic, Literal, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]
HostArray: TypeAlias = NDArray[Any]
Operator: TypeAlias = Literal["sum", "product", "logsumexp"]
Reduction: TypeAlias = Literal["sum", "mean", "max", "min"]


class Array(Protocol):
    """The part of ``numpy.ndarray`` that operations use. Nothing here copies or computes."""

    @property
    def shape(self) -> Shape: ...
    @property
    def strides(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...

    def reshape(self, shape: Shape, /) -> "Array":
        """Only ever called on a packed array."""

    def transpose(self, axes: Shape, /) -> "Array": ...


class DeviceArray(Array, Protocol):
    """An array in a device's memory."""

    @property
    def bounds(self) -> tuple[int, int, int]:
        """A number for the allocation, and the range of its bytes within which the array lies."""

    @property
    def offset(self) -> int:
        """Bytes from the start of that allocation to the first element."""

    @property
    def writeable(self) -> bool: ...

    def restride(self, shape: Shape, strides: Shape, /) -> Self:
        """Another view from the same first element."""

    def part(self, first: int, shape: Shape, /) -> "DeviceArray":
        """A packed view that starts ``first`` elements further on."""


class Selection(Protocol):
    """A mask, prepared by a back end for ``compress`` and ``spread``."""

    @property
    def count(self) -> int:
        """The number of true positions in the broadcast mask. A device may have to wait for it."""


A = TypeVar("A", bound=Array)
S = TypeVar("S", bound=Selection)


class Scan(NamedTuple, Generic[A]):
    """What a scan computes. An exclusive one starts each segment at +0, 1 or -inf."""

    operator: Operator
    exclusive: bool
    reverse: bool
    offsets: A | None  # from ``resolve_offsets``: the scan restarts at each


class Recurrence(NamedTuple, Generic[A]):
    """The coefficients of ``h[t] = a[t] * h[t - 1] + b[t]`` (``h[t + 1]`` if ``reverse``).

    They have any real floating dtypes and the rank of the states, to which they broadcast. At
    least one axis lies on each side of ``axis``. There ``initial`` has length 1; ``None`` is +0.
    """

    a: A
    initial: A | None
    axis: int
    reverse: bool


class Gradients(NamedTuple, Generic[A]):
    """Those that are wanted of a recurrence. Each is summed over the axes where it has length 1."""

    a: A | None
    b: A | None
    initial: A | None


class Backend(Protocol[A, S]):
    """Memory and primitives for one call on one device.

    The front end has checked everything. Unless a primitive says otherwise, its arrays are
    *packed* (on this device, C-contiguous, aligned, native byte order, at any offset), not empty,
    of one dtype, and ``dst`` overlaps no input. Three-dimensional arrays are
    ``(outer, length, inner)``, and the work runs along ``length``.
    """

    @property
    def is_remote(self) -> bool:
        """Whether host arrays have to be uploaded."""

    @property
    def can_fail_late(self) -> bool:
        """Whether a primitive may raise after it has written, and so must not get an ``out``."""

    @property
    def wide(self) -> DType:
        """What floating sums are carried in: float64, or float32 on a device without it."""

    def empty(self, shape: Shape, dtype: DType) -> A:
        """A new packed array, possibly of no elements, for use within the call."""

    def empty_result(self, shape: Shape, dtype: DType) -> A:
        """The same, for the caller to keep."""

    def load(self, array: HostArray | A) -> A:
        """``array`` on this device, aligned and in native byte order, with any strides."""

    def is_packed(self, array: HostArray | A) -> bool: ...

    def store(self, src: A, out: HostArray | A) -> None:
        """Copy a finished result into an ``out`` that could not be written directly."""

    def export(self, result: A) -> Any:
        """A new, finished result (possibly empty) as the caller receives it."""

    def export_rows(self, result: A) -> tuple[Any, ...]:
        """``export`` of each ``result[i, ...]``."""

    def commit(self, out: Any) -> None:
        """Called with the caller's own ``out`` object once all that writes it has been issued."""

    def fill(self, dst: A, value: HostArray) -> None:
        """Set every element to the 0-d ``value``."""

    def copy(self, src: A, dst: A) -> None:
        """``dst[...] = src``, for any strides: it broadcasts, and casts under ``same_kind``."""

    def divide(self, src: A, dst: A, divisor: int) -> None:
        """``dst[...] = src / divisor`` in the wide type. ``src`` broadcasts, at equal rank."""

    def split(self, src: A, pieces: Sequence[A]) -> None:
        """``pieces[i] = src[:, i, :]``. A piece has any shape of ``outer * inner`` elements."""

    def join(self, pieces: Sequence[A | None], dst: A) -> None:
        """The inverse of ``split``. ``None`` stands for zeros."""

    def resolve_offsets(self, offsets: A, length: int) -> A | None:
        """What a ``Scan`` takes as ``offsets``, from a 1-D array of any integer dtype.

        ``None`` unless they start at 0, never decrease, and end at ``length``, which may be 0.
        """

    def scan(self, src: A, dst: A, how: Scan[A]) -> None:
        """Running results of an operator in the wide type. ``src`` may be ``dst`` itself.

        Each segment of a sum has the fixed order, from its own start, and ``src`` may hold bools
        or narrower integers if ``dst`` is a 64-bit integer array. The other operators take real
        floats, in any order that keeps finite what is finite when taken one by one.
        """

    def scan_grad(self, grad: A, src: A, dst: A, how: Scan[A]) -> None:
        """The gradient of a scan other than a sum. ``src`` has a floating dtype of its own.

        For a product, zero times infinity is zero, so that no overflow reaches across a zero. For
        logsumexp, -inf gets +0, and the +inf entries of a prefix share its gradient equally. An
        element that no output depends on gets zero, whatever it holds.
        """

    def recur(self, b: A, dst: A, how: Recurrence[A]) -> None:
        """The states ``h``, ordered as freely as a product's. ``b`` may be ``dst`` itself."""

    def recur_grad(self, grad: A, h: A, how: Recurrence[A], grads: Gradients[A]) -> None:
        """One gradient at least is wanted. ``h`` has a floating dtype of its own."""

    def reduce(self, src: A, dst: A, divisor: int) -> None:
        """Sum over the axes on which ``dst`` has length 1, then divide in the wide type.

        The ranks are equal and at least 1, and summed and kept axes alternate. ``src`` may hold
        bools or any integers if ``dst`` is a 64-bit integer array, and any real type if it is
        float64. The divisor of an integer sum is 1.

        ``src`` may also be unpacked (on the CPU, even unaligned). Its axes then need not alternate.
        """

    def resolve_index(self, index: A, length: int, wrap: bool) -> tuple[A, int | None]:
        """Check a 1-D index of any integer dtype against ``[-length if wrap else 0, length)``.

        Returns what ``gather`` and ``scatter`` take as ``positions``, and the first value out of
        range, if any.
        """

    def gather(self, src: A, positions: A, dst: A, duplicate: A | None) -> None:
        """``dst[:, j, :] = src[:, positions[j], :]``; ``duplicate`` receives a copy of ``src``.

        Without a ``duplicate``, ``positions`` may have been reshaped to ``(outer or 1, count,
        inner or 1)``, not both 1. Then ``dst[o, j, i] = src[o, positions[o, j, i], i]``, and the
        primitive may overwrite them. ``src`` may then also be unpacked, in a shape of its own that
        folds to those three axes.
        """

    def scatter(
        self,
        base: A | None,
        positions: A,
        values: A,
        dst: A,
        reduction: Reduction,
        fill: HostArray | None,
    ) -> None:
        """Reduce each ``values[:, j, :]`` into ``dst[:, positions[j], :]``, in order of ``j``.

        A sum starts from ``base``, or +0 for ``None``. If ``base`` is ``dst`` itself, the cost must
        not grow with ``dst``. A sum without a base, or on the CPU in place, also takes the 3-D
        ``positions`` of ``gather``.

        The other reductions take real floats and no base, and put the 0-d ``fill`` where nothing
        arrives. A mean divides the wide sum from +0. An extreme is NaN if any of its values is,
        and counts -0 as less than +0.
        """

    def scatter_grad(
        self, grad: A, positions: A, values: A | None, dst: A, reduction: Reduction
    ) -> None:
        """The gradient of a mean (``values`` is ``None``) or an extreme, for 1-D ``positions``.

        ``grad``, divided by their number in the wide type, goes to all of a mean's values, or to
        those that equal the extreme (the NaNs, if it is NaN; -0 equals +0). The others get +0.
        ``values`` has a floating dtype of its own.
        """

    def select(self, mask: A, shape: Shape, largest: int) -> S:
        """Prepare a one-byte ``mask`` that has the rank of ``shape`` (1 or more) and broadcasts.

        ``largest`` is the bytes in the largest array of values, which bounds what it may borrow.
        """

    def compress(self, src: A, selection: S, dst: A, padding: HostArray | None) -> None:
        """Write the selected elements of ``src``, which broadcasts like the mask, to 1-D ``dst``.

        With a 0-d ``padding``, ``dst`` may have any length: the result is cut or padded to it.
        """

    def spread(self, values: A, selection: S, dst: A) -> None:
        """Put 1-D ``values`` at the selected positions and zeros elsewhere.

        Axes on which ``dst`` broadcasts are summed. Positions beyond the end of ``values`` get
        zero, and surplus values are ignored.
        """


class RemoteBackend(Protocol):
    """What a back end adds if it ``is_remote``.

    It also takes, at any strides, the pieces of ``join``.
    """

    def await_readers(self, out: Any) -> None:
        """Makes the commands to come follow the earlier calls that may still be reading ``out``."""

    def download(self, src: Any) -> HostArray:
        """A copy of a packed array."""

    def checks_late(self, entries: int, results: int) -> bool:
        """Whether ``gather_unchecked`` is quicker than ``resolve_index`` and ``gather``."""

    def gather_unchecked(self, src: Any, index: Any, dst: Any, duplicate: Any, wrap: bool) -> bool:
        """Both at once. Returns whether the index was in range; if not, ``dst`` holds rubbish."""


class Device(Protocol):
    """A place where operations run."""

    @property
    def id(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def has_float64(self) -> bool: ...

    def _backend(self, op: str, resident: bool = False) -> Backend[Any, Any]:
        """A back end for one call of ``op``. Results stay on the device if ``resident``."""

    def _synchronize(self) -> None: ...
