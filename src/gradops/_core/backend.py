"""What a device must provide for the operations to run on it."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from gradops._core.groups import Groups
from gradops._core.plan import Plan, Refusal
from gradops._core.view import DType, HostArray, Pieces, Shape, Value, View

Operator: TypeAlias = Literal["sum", "product", "logsumexp", "max", "min"]
Reduction: TypeAlias = Literal["sum", "mean", "max", "min"]
Extreme: TypeAlias = Literal["max", "min"]
Softmax: TypeAlias = Literal["softmax", "logsumexp", "softmax_grad", "logsumexp_grad"]
PoolMode: TypeAlias = Literal["sum", "mean", "max", "lead", "tied"]
Constant: TypeAlias = HostArray | View  # 0-d; only the host gets one that a step computes
Check: TypeAlias = tuple[bool, Refusal]  # the last two arguments of ``resolve_index``

RUN = 32  # steps, as in cl/recurrence/scan_op.cl
SPARE_BYTES = 8 << 20


def spare_bytes(largest: View) -> int:
    """What a call may hold in states or wide sums, beside its arrays."""
    return SPARE_BYTES + largest.nbytes // 32


class Scan(NamedTuple):
    """What a scan computes. An exclusive one starts each segment at +0, 1 or -inf."""

    operator: Operator
    exclusive: bool
    reverse: bool
    offsets: View | None  # from ``resolve_offsets``: the scan restarts at each


class Recurrence(NamedTuple):
    """The coefficients of ``h[t] = a[t] * h[t - 1] + b[t]`` (``h[t + 1]`` if ``reverse``).

    They have the rank of the states, to which they broadcast, and floating dtypes of their own:
    complex if the states are. At least one axis lies on each side of ``axis``. There ``initial``
    broadcasts to the number of segments; ``None`` is +0.
    """

    a: View
    initial: View | None
    axis: int
    reverse: bool
    offsets: View | None


class Adjoint(NamedTuple):
    """What is wanted of a recurrence's gradient. None of it is summed over a broadcast.

    Some have a *slot* along the axis for each run, in the direction of the recurrence. Segment
    ``s`` begins at slot ``offsets[s] // RUN + s``, and the slots between segments are left alone.
    """

    b: View | None = None
    products: View | None = None  # the gradient of a factor for each element...
    sums: View | None = None  # ...or that added up in each slot, from its last step
    leaving: View | None = None  # the gradient of each segment's initial state
    checkpoints: View | None = None  # what flows into each slot
    entering: View | None = None  # those, as the input for an axis of one run


class Pooling(NamedTuple):
    """How the rows of a group are reduced. Each is first multiplied by its entry's weight.

    "lead" is "max" with two float64 rows for each group: a key for the maximum, and the share of
    ``operand``, a gradient, that each of the values which tie for it gets. "tied" is a sum of such
    shares, where the weighted row of ``operand`` that has the group's number ties.
    """

    mode: PoolMode
    rows: View  # positions: the row that each entry takes
    weights: View | None = None
    # float64. Of a mean: for each group, in place of its length. Otherwise for each row of
    # gradients, by which the weights are divided.
    divisors: View | None = None
    operand: View | None = None
    skipped_row: int = -1  # its entries take no part
    skipped_group: int = -1  # it counts as empty


class Backend(Protocol):
    """Memory and primitives on one device. Each adds its steps to the plan of one call.

    The front end has checked everything. Unless a primitive says otherwise, its arrays are
    *packed* (on this device, C-contiguous, aligned, native byte order, at any offset), not empty,
    of one dtype, and ``dst`` overlaps no input. Three-dimensional arrays are
    ``(outer, length, inner)``, and the work runs along ``length``.

    A check of values takes a ``Refusal``, which it calls before any ``out`` has been written.
    """

    is_remote: bool  # host arrays have to be uploaded
    can_fail_late: bool  # a primitive may raise after it has written, so it must not get an ``out``

    def empty(self, shape: Shape, dtype: DType, is_result: bool = False) -> View:
        """A new packed array, possibly of no elements. A result is for the caller to keep."""

    def load(self, array: View) -> View:
        """``array`` on this device and in native byte order, with any strides."""

    def on_host(self, array: View) -> View:
        """A packed array, or a copy of it."""

    def store(self, src: View, out: View) -> None:
        """Copy a finished result into an ``out`` that could not be written directly."""

    def export(self, result: View) -> Value:
        """A new, finished result (possibly empty) as the caller receives it."""

    def export_rows(self, result: View) -> Value:
        """A tuple with the ``export`` of each ``result[i, ...]``."""

    def await_readers(self, out: View) -> None:
        """Makes the steps to come follow the earlier calls that may still be reading ``out``."""

    def commit(self, out: View) -> None:
        """Follows all the steps that write ``out``."""

    def reserving(self) -> AbstractContextManager[None]:
        """Within it, ``recur_grad`` and ``reduce`` take all their memory before any writes."""

    def fill(self, dst: View, value: Constant) -> None:
        """Set every element to the 0-d ``value``."""

    def copy(self, src: View, dst: View) -> None:
        """``dst[...] = src``, for any strides: it broadcasts, and casts under ``same_kind``."""

    def divide(self, src: View, dst: View, divisor: int) -> None:
        """``dst[...] = src / divisor`` in float64. ``src`` broadcasts, at equal rank."""

    def divide_by_counts(self, src: View, counts: View, dst: View) -> None:
        """Real floats, each by its own int64 count, in float64. A count of 0 is taken for 1."""

    def choose(self, x: View, y: Any, if_tied: Any, otherwise: Any, dst: View) -> None:
        """``dst = if_tied`` where ``x`` equals ``y`` or is NaN, and else ``otherwise``.

        Each but ``x`` may be a 0-d NumPy array, of 8 bytes at most unless it is zero. One of the
        four may broadcast, at equal rank. ``x`` and ``y`` have a real dtype of their own. ``dst``
        may be one of the others.
        """

    def split(self, src: View, pieces: Sequence[View] | Pieces) -> None:
        """``pieces[i] = src[:, i, :]``. A piece has any shape of ``outer * inner`` elements.

        ``Pieces`` whose tuple is packed only go to the host.
        """

    def join(self, pieces: Sequence[View | None] | Pieces, dst: View) -> None:
        """The inverse of ``split``. ``None`` stands for zeros. A device takes any strides."""

    def move_parts(self, whole: View, parts: Sequence[View], joins: bool) -> None:
        """Between a matrix and the non-empty parts that lie side by side in it."""

    def resolve_offsets(self, offsets: View, length: int, refusal: Refusal) -> View:
        """What a ``Scan`` takes as ``offsets``, from a 1-D array of any integer dtype.

        They are refused unless they start at 0, never decrease, and end at ``length``, maybe 0.
        """

    def resolve_bounds(self, offsets: View, length: int, refusal: Refusal) -> View:
        """The same, as the ``bounds`` of ``Groups``."""

    def scan(self, src: View, dst: View, how: Scan) -> None:
        """Running results of an operator, each segment in the fixed order from its own start.

        ``src`` may be ``dst`` itself, unless the scan is exclusive and not a sum. For a sum it may
        hold bools or narrower integers if ``dst`` is a 64-bit integer array. An extreme takes any
        real dtype, and is not exclusive. The others take floats, and a product complex ones too.
        """

    def scan_grad(self, grad: View, src: View, dst: View, how: Scan) -> None:
        """The gradient of a product or a log-sum-exp. ``src`` has a floating dtype of its own.

        For a product, zero times infinity is zero, so that no overflow reaches across a zero. For
        logsumexp, -inf gets +0, and the +inf entries of a prefix share its gradient equally. An
        element that no output depends on gets zero, whatever it holds.
        """

    def recur(self, b: View, dst: View, how: Recurrence) -> None:
        """The states ``h``. ``b`` may be ``dst`` itself."""

    def recur_grad(self, grad: View, h: View, how: Recurrence, wanted: Adjoint) -> None:
        """Each array has a floating dtype of its own. Complex factors and states are conjugated."""

    def reduce(self, src: View, dst: View, divisor: int) -> None:
        """Sum over the axes on which ``dst`` has length 1, in the fixed order, and divide.

        The ranks are equal. ``src`` has any strides, and on the CPU any alignment. It may hold
        bools or any integers if ``dst`` is a 64-bit integer array, and any real type if it is
        float64. It may also be the wide form of a floating ``dst``. An integer sum's divisor is 1.
        """

    def find_extremes(self, src: View, dst: View, which: Extreme) -> None:
        """As ``reduce``, in any real dtype. Extremes are those of ``scatter``."""

    def resolve_index(self, index: View, length: int, wrap: bool, refusal: Refusal | None) -> View:
        """What ``gather`` and ``scatter`` take as ``positions``, from a 1-D index of any integer
        dtype. It is refused unless it lies within ``[-length if wrap else 0, length)``."""

    def sort(self, groups: Groups) -> Groups:
        """Sorted, stably. A primitive that takes groups calls this and the next two itself."""

    def bound(self, groups: Groups) -> Groups:
        """Sorted, and with ``bounds``."""

    def label(self, groups: Groups) -> Groups:
        """With ``positions``, and with ``keys`` if they are sorted."""

    def place_slices(self, x: View, axis: int, positions: View) -> View:
        """As positions in ``span_of(x)``: the elements of these slices of the unpacked ``x``."""

    def checks_late(self, entries: int, results: int) -> bool:
        """Whether ``gather`` had better get the index itself, and check it as it goes."""

    def gather(
        self,
        src: View,
        positions: View,
        dst: View,
        duplicate: View | None,
        check: Check | None = None,
    ) -> None:
        """``dst[:, j, :] = src[:, positions[j], :]``; ``duplicate`` receives a copy of ``src``.

        Without a ``duplicate``, ``positions`` may have been reshaped to ``(outer or 1, count,
        inner or 1)``, not both 1. Then ``dst[o, j, i] = src[o, positions[o, j, i], i]``, and with
        ``inner`` the primitive may overwrite them. ``src`` may then also be unpacked, in a shape of
        its own that folds to those three axes.
        """

    def repeat_rows(self, src: View, groups: Groups, dst: View) -> None:
        """``gather``, for groups that have only bounds."""

    def scatter(
        self,
        base: View | None,
        groups: Groups,
        values: View,
        dst: View,
        reduction: Reduction,
        fill: Constant | None,
    ) -> None:
        """Reduce each ``values[:, j, :]`` into ``dst[:, positions[j], :]``, in order of ``j``.

        A sum starts from ``base``, or +0 for ``None``. If ``base`` is ``dst`` itself, the cost must
        not grow with ``dst``. Without a base, or in place, it also takes the 3-D ``positions`` of
        ``gather``.

        The other reductions take real floats and no base, and put the 0-d ``fill`` where nothing
        arrives. A mean divides the wide sum from +0. An extreme is NaN if any of its values is,
        and counts -0 as less than +0.
        """

    def scatter_grad(
        self, grad: View, groups: Groups, values: View | None, dst: View, reduction: Reduction
    ) -> None:
        """The gradient of a mean (``values`` is ``None``) or an extreme, for 1-D ``positions``.

        ``grad``, divided by their number in float64, goes to all of a mean's values, or to
        those that equal the extreme (the NaNs, if it is NaN; -0 equals +0). The others get +0.
        ``values`` has a floating dtype of its own.
        """

    def put(self, positions: View, values: Any, dst: View, takes: bool) -> None:
        """``dst[:, positions[j], :] = values[:, j, :]``, in order of ``j``, with positions as for
        ``gather``. ``values`` may be a constant, as for ``choose``.

        If it ``takes``, it goes the other way and from the last ``j``, and leaves zeros in ``dst``.
        """

    def pool(self, src: View, groups: Groups, dst: View, how: Pooling) -> None:
        """Reduce rows of the 2-D ``src`` into a row of ``dst`` for each group, in the order of
        pieces. An empty group gives +0. Each array has a real floating dtype of its own, and the
        rows of ``src`` may all be one."""

    def dot_rows(self, table: View, grad: View, labels: View, dst: View, how: Pooling) -> None:
        """For each entry, its row of ``table`` times the row ``labels[j]`` of ``grad``, added up in
        the fixed order. If the mode is "tied", ``grad`` is the result of "lead"."""

    def softmax(self, x: View, grad: View | None, groups: Groups, dst: View, kind: Softmax) -> None:
        """Of real floats, in the order of pieces. For "softmax_grad", ``x`` is the forward's
        result. ``grad`` has the dtype of ``dst``."""

    def select(self, mask: View, shape: Shape, largest: int) -> Any:
        """The *selection* of a one-byte ``mask`` that has the rank of ``shape`` and broadcasts.

        ``largest`` is the bytes in the largest array of values, which bounds what it may borrow.
        """

    def check_count(self, selection: Any, count: int, refusal: Refusal) -> None:
        """Refuses any other number of true positions in the broadcast mask."""

    def compress(self, src: View, selection: Any, dst: View, padding: Constant | None) -> None:
        """Write the selected elements of ``src``, which broadcasts like the mask, to 1-D ``dst``.

        With a 0-d ``padding``, ``dst`` may have any length: the result is cut or padded to it.
        """

    def compress_all(self, src: View, selection: Any) -> Value:
        """The ``export`` of a new array of them, whose length only the running plan knows."""

    def spread(self, values: View, selection: Any, shape: Shape, dst: View) -> None:
        """Put 1-D ``values`` at the selected positions and zeros elsewhere.

        ``shape`` is the selection's, before its axes were merged. Those on which ``dst`` broadcasts
        to it are summed. Positions beyond the end of ``values`` get zero, and surplus values are
        ignored.
        """


class Submission(Protocol):
    """One call on a device other than the host."""

    @property
    def plans(self) -> Any:
        """The ``PlanCache`` of its queue."""

    @property
    def buffers(self) -> Sequence[Any]:
        """The memory of each device array among the arguments."""

    @property
    def layouts(self) -> tuple[Hashable, ...]:
        """Their ``DeviceLayout``s."""

    def bounds(self, array: Any) -> tuple[int, int, int]:
        """A number for an argument's allocation, and the range of its bytes that it lies within."""

    def begin(self) -> None: ...
    def end(self, error: BaseException | None) -> None:
        """After the plan has run or failed. It may raise another error instead."""

    def backend(self, plan: Plan) -> Backend: ...


@dataclass(slots=True, eq=False)
class DeviceLayout:
    shape: Shape
    strides: Shape | None
    dtype: DType
    start: int
    # The ``address``, ``origin`` and ``writeable`` of a ``Buffer``.
    of_buffer: tuple[int, int, bool]
    reach: tuple[int, int]  # the range of its bytes, from its first element; empty if it is


class Device(Protocol):
    """A place where operations run."""

    @property
    def id(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def has_float64(self) -> bool: ...

    def _synchronize(self) -> None: ...


class RemoteDevice(Device, Protocol):
    def _submit(self, op: str, keeps_results: bool) -> Submission: ...


class Adopter(NamedTuple):
    """How a platform takes arrays of some type. Both functions first get the operation's name."""

    # Gives what stands for an array during a call, or ``None`` if it is on the host.
    borrow: Callable[[str, Any], Any] | None
    submit: Callable[[str, Sequence[Any]], Submission]  # takes all those of a call


class Platform(Protocol):
    """A module that provides devices. It imports its driver only when it has to."""

    def find_adopter(self, array_type: type) -> Adopter | None: ...
    def find_device(self, op: str, spec: Any) -> RemoteDevice | None: ...
    def list_devices(self) -> Sequence[RemoteDevice]: ...
    def synchronize_all(self) -> None: ...
    def empty_cache(self) -> None: ...
