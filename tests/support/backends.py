"""The back ends that the one suite runs on, and how a result on each is judged."""

import contextlib
import dataclasses
from collections.abc import Callable
from functools import partial
from unittest import mock

import numpy as np
import pytest

import gradops
from gradops._cpu import host as cpu_host
from gradops._cpu import kernels
from support import cuda, twins, variants
from support.arrays import DTYPES, INEXACT, assert_close, assert_same_bits
from support.opinfo import Compare
from support.twins import OPINFO

FEW_DTYPES = [np.dtype(name) for name in ("int64", "float16", "float32")]


def map_arrays(function, value):
    """Apply `function` to each array in nested lists, tuples and dicts."""
    if isinstance(value, dict):
        return {key: map_arrays(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_arrays(function, item) for item in value)
    is_array = isinstance(value, np.ndarray) or hasattr(value, "base_data")
    is_array = is_array or any(library.holds(value) for library in cuda.LIBRARIES)
    return function(value) if is_array else value


def arrays_in(value):
    found = []
    map_arrays(found.append, value)
    return found


def _fits_device(x):
    """Whether a PyOpenCL array can have the dtype and strides of `x`."""
    whole_items = all(stride % x.itemsize == 0 for stride in x.strides)
    return x.dtype in DTYPES and x.flags.aligned and whole_items


def _sum_of_magnitudes(name, args, options):
    """A sum of products has errors on the scale of its twin's result for absolute values."""
    info = OPINFO[name]
    if info.error_scale:
        return info.error_scale(*args, **options)

    def unsigned(place, x):
        return twins.magnitude(x) if place in info.signed else x

    args = [unsigned(i, x) for i, x in enumerate(args)]
    return info.twin(*args, **{k: unsigned(k, x) for k, x in options.items() if k != "dtype"})


@dataclasses.dataclass(frozen=True)
class Backend:
    name: str
    enter: Callable
    resident: bool = False  # Arguments are device arrays.
    every_dtype: bool = True  # False where each dtype would cost another compilation.
    main: bool = False  # Stands for its kind in tests of the front end.
    library: object = None  # Whose CUDA arrays those are, if they are not PyOpenCL's.

    @property
    def on_cpu(self):
        return self.name.startswith("cpu")

    @property
    def dtypes(self):
        return DTYPES if self.every_dtype else FEW_DTYPES

    def holds(self, array):
        """Whether it is one of this back end's device arrays."""
        return self.library.holds(array) if self.library else hasattr(array, "base_data")

    def overwrite(self, array, value):
        """Without gradops. The array is contiguous."""
        if self.holds(array) and self.library:
            self.library.assign(array, np.full_like(self.get(array), value))
        else:
            array.fill(array.dtype.type(value))

    def put(self, value):
        """`value` with its arrays where this back end takes them from, each one once."""
        held = {}

        def upload(x):
            if type(x) is not np.ndarray or not _fits_device(x):
                return x
            if id(x) not in held:
                held[id(x)] = (
                    cuda.resident(self.library, x) if self.library else variants.resident(x)
                )
            return held[id(x)]

        return map_arrays(upload, value) if self.resident else value

    def get(self, value):
        """`value` with its arrays on the host."""
        return map_arrays(lambda x: x if isinstance(x, np.ndarray) else gradops.to_host(x), value)

    def share(self, memory, *views):
        """`put` the 1-D array `memory` and some views of it, so that they still overlap."""
        if not self.resident:
            return memory, *views
        held = self.put(memory)

        def view_of(x):
            if self.library and not cuda.can_view(self.library, x):
                pytest.skip(f"{self.library.name} has no such view")
            if self.library:
                return self.library.view(held, x.ctypes.data - memory.ctypes.data, x)
            offset = held.offset + x.ctypes.data - memory.ctypes.data
            where = {"data": held.base_data, "offset": offset, "events": held.events}
            return type(held)(held.queue, x.shape, x.dtype, strides=x.strides, **where)

        return held, *map(view_of, views)

    def run(self, name, *args, **options):
        """Call an operation on host arrays and return host arrays."""
        return self.get(getattr(gradops, name)(*self.put(args), **self.put(options)))

    def check(self, name, *args, reference=twins, **options):
        """Run an operation and compare it with its twin.

        Sums are compared by bits, so they need `arrays.exact` data or a `reference` of the same
        order. `out`, if given, must be returned with the result in it.
        """
        out = options.pop("out", None)
        want = getattr(reference, name)(*args, **options)
        held, placed = self.put((args, {} if out is None else {"out": out}))
        got = getattr(gradops, name)(*held, **options, **placed)
        if out is not None:
            assert list(map(id, arrays_in(got))) == list(map(id, arrays_in(placed)))
        self.compare(name, self.get(got), want, args, options)

    def compare(self, name, got, want, args, options):
        label = f"{name}({map_arrays(lambda x: f'{x.dtype}{x.shape}{x.strides}', args)}, {options})"
        if isinstance(want, tuple):
            assert type(got) is tuple, label
            assert [x is None for x in got] == [x is None for x in want], label
        kind = OPINFO[name].compare
        if kind is Compare.CHAIN:
            self._compare_chains(got, want, _sum_of_magnitudes(name, args, options), label)
            return
        for x, y in zip(arrays_in(got), arrays_in(want), strict=True):
            if kind is Compare.MOVE or y.dtype not in INEXACT:
                assert_same_bits(x, y, label, nan_payloads=True)
            elif kind is Compare.MEAN:
                # 64-bit integers are rounded as they are added, and the twin has another order.
                rounds = np.asarray(args[0]).dtype.kind in "iu"
                slack = 1e-13 * _sum_of_magnitudes(name, args, options) if rounds else 0
                assert_close(x, y, label, slack=slack)
            else:
                assert_same_bits(x, y, label)

    def _compare_chains(self, got, want, scales, label):
        for x, y, scale in zip(*map(arrays_in, (got, want, scales)), strict=True):
            assert_close(x, y, label, slack=1e-12 * np.nan_to_num(abs(scale), posinf=0) + 1e-300)


@contextlib.contextmanager
def cpu_at(level, streaming=False):
    previous = kernels.level
    kernels.use(level)  # which also forgets the plans
    try:
        threshold = 0 if streaming else cpu_host.STREAM_BYTES
        with gradops.device("cpu"), mock.patch.object(cpu_host, "STREAM_BYTES", threshold):
            yield
    finally:
        kernels.use(previous)


@contextlib.contextmanager
def num_threads(count):
    gradops.set_num_threads(count)
    try:
        yield
    finally:
        gradops.set_num_threads(None)


def _opencl_backends():
    """The first variant in full, with host and with device arguments; the others in brief."""
    (name, enter), *others = variants.VARIANTS.items()
    return [
        Backend(name, enter, main=True),
        Backend(f"{name}-resident", enter, resident=True, main=True),
        *(Backend(name, enter, every_dtype=False) for name, enter in others),
    ]


def cuda_backend(library):
    return Backend(f"cuda-{library.name}", library.side_stream, True, main=True, library=library)


LEVELS = list(kernels.available_levels())
BEST = kernels.level
THREAD_COUNTS = (1, 2, 3, 8)
BACKENDS = [
    *(Backend(f"cpu-{x}", partial(cpu_at, x), main=x == BEST) for x in LEVELS),
    Backend(f"cpu-{BEST}-streaming", partial(cpu_at, BEST, streaming=True), every_dtype=False),
    *_opencl_backends(),
    *map(cuda_backend, cuda.LIBRARIES),
]


def thread_counts(backend):
    """Set each thread count in turn, if `backend` uses threads."""
    for count in THREAD_COUNTS if backend.on_cpu else (None,):
        with num_threads(count):
            yield count
