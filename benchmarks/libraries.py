"""The contestants: how each library takes an array, runs an idiom, waits, and frees its memory."""

import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest import mock

import ml_dtypes
import numpy as np

import gradops
from gradops._ext.common import cache

from .case import Case, Layout
from .data import Array, Input, Prepared
from .operations.description import Arguments, Idiom, Run

Call = Callable[[], Any]


def pieces_of(result: Any) -> list[Any]:
    pieces = result if isinstance(result, tuple | list) else [result]
    return [piece for piece in pieces if piece is not None]


def map_arrays(function: Callable[[Any], Any], value: Any) -> Any:
    return [function(piece) for piece in value] if isinstance(value, list) else function(value)


@contextmanager
def cache_off() -> Iterator[None]:
    """The host's, as with GRADOPS_CACHE_BYTES=0."""
    cap = cache.get_cap()
    cache.set_cap(0)
    try:
        yield
    finally:
        cache.set_cap(cap)


class Library:
    """NumPy itself, and what the others do unless they differ."""

    name = "numpy"

    def __init__(self, on_gpu: bool = False) -> None:
        self.on_gpu = on_gpu
        self.xp: Any = importlib.import_module(self.name)

    def version(self) -> str:
        return str(self.xp.__version__)

    def runs(self, idiom: Idiom, case: Case) -> bool:
        return self.name in idiom.libraries.split() and idiom.when(case, self.on_gpu)

    def upload(self, array: Array) -> Any:
        return array

    def download(self, array: Any) -> Array:
        return np.asarray(array)

    def dtype(self, dtype: np.dtype[Any]) -> Any:
        return dtype

    def transpose(self, array: Any) -> Any:
        return array.T

    def is_contiguous(self, array: Any) -> bool:
        return bool(array.flags.c_contiguous)

    def contiguous(self, array: Any) -> Any:
        return self.xp.ascontiguousarray(array)

    def waiting(self, call: Call) -> Call:
        """`call`, returning only once its result is in memory."""
        return call

    def release(self) -> None:
        """Gives back the memory that the library keeps for reuse."""

    def view(self, memory: Any, layout: Layout) -> Any:
        if layout == "fortran":
            return self.transpose(memory)
        return (
            memory[(*[slice(None)] * (memory.ndim - 1), slice(None, None, 2))]
            if layout == "strided"
            else memory
        )

    def place(self, arguments: Arguments) -> Arguments:
        def place_one(value: Any) -> Any:
            if isinstance(value, Prepared) and self.name == "gradops":
                return gradops.Index(self.upload(value.memory), value.size)
            if isinstance(value, Input):
                return self.view(self.upload(value.memory), value.layout)
            return value

        return {name: map_arrays(place_one, value) for name, value in arguments.items()}

    def bind(self, run: Run, placed: Arguments) -> Call:
        return partial(run, self.xp, SimpleNamespace(**placed))


def _then(call: Call, wait: Callable[[], object]) -> Call:
    def call_and_wait() -> Any:
        result = call()
        wait()
        return result

    return call_and_wait


class Gradops(Library):
    """On the current device. OpenCL data stays there."""

    name = "gradops"

    def __init__(self, on_gpu: bool = False) -> None:
        super().__init__(on_gpu)
        self.queue: Any = self.xp.current_device().queue if on_gpu else None

    def upload(self, array: Array) -> Any:
        return gradops.to_device(array) if self.on_gpu else array

    def download(self, array: Any) -> Array:
        return np.asarray(gradops.to_host(array) if self.on_gpu else array)

    def waiting(self, call: Call) -> Call:
        return _then(call, self.queue.finish) if self.on_gpu else call

    def release(self) -> None:
        gradops.empty_cache()


class TensorLibrary(Library):
    """What PyTorch and Paddle spell alike."""

    def dtype(self, dtype: np.dtype[Any]) -> Any:
        return getattr(self.xp, dtype.name)

    def is_contiguous(self, array: Any) -> bool:
        return bool(array.is_contiguous())

    def contiguous(self, array: Any) -> Any:
        return array.contiguous()


class Torch(TensorLibrary):
    name = "torch"

    def __init__(self, on_gpu: bool) -> None:
        super().__init__(on_gpu)
        self.device = "cuda" if on_gpu and self.xp.cuda.is_available() else "cpu"
        # Deterministic mode would otherwise also pay for filling every new tensor.
        importlib.import_module("torch.utils.deterministic").fill_uninitialized_memory = False  # type: ignore[attr-defined]

    def version(self) -> str:
        return f"{super().version()} on {self.device}, {self.xp.get_num_threads()} threads"

    def upload(self, array: Array) -> Any:
        bits = array.view(np.int16) if array.dtype == ml_dtypes.bfloat16 else array
        return self.xp.from_numpy(bits).view(self.dtype(array.dtype)).to(self.device)

    def download(self, array: Any) -> Array:
        if array.dtype == self.xp.bfloat16:
            return np.asarray(array.cpu().view(self.xp.int16).numpy().view(ml_dtypes.bfloat16))
        return np.asarray(array.cpu().numpy())

    def transpose(self, array: Any) -> Any:
        return array.permute(list(range(array.ndim))[::-1])

    def waiting(self, call: Call) -> Call:
        return _then(call, self.xp.cuda.synchronize) if self.device == "cuda" else call

    def release(self) -> None:
        self.xp.cuda.empty_cache()


class GradopsOnCuda(Torch, Gradops):
    """On PyTorch's tensors."""

    name = "gradops"

    def __init__(self) -> None:
        self.on_gpu, self.device, self.queue = True, "cuda", None
        self.xp = importlib.import_module("torch")

    def version(self) -> str:
        return f"{gradops.__version__} on the tensors of PyTorch {self.xp.__version__}"

    def bind(self, run: Run, placed: Arguments) -> Call:
        return partial(run, gradops, SimpleNamespace(**placed))


class Paddle(TensorLibrary):
    name = "paddle"

    def __init__(self, on_gpu: bool) -> None:
        # Unless this is set, importing Paddle limits it, and all that starts later, to one thread.
        with mock.patch.dict(os.environ, OMP_NUM_THREADS=str(gradops.get_num_threads())):
            super().__init__(on_gpu)
        self.xp.set_device("cpu")

    def upload(self, array: Array) -> Any:
        bfloat16 = array.dtype == ml_dtypes.bfloat16  # which Paddle spells uint16
        return self.xp.to_tensor(array.view(np.uint16) if bfloat16 else array)

    def download(self, array: Any) -> Array:
        host = array.numpy()
        return np.asarray(host.view(ml_dtypes.bfloat16) if host.dtype == np.uint16 else host)


class Jax(Library):
    """It has no strided arrays, so the view is taken inside the compiled function."""

    name = "jax"

    def __init__(self, on_gpu: bool) -> None:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        super().__init__(on_gpu)
        self.xp.config.update("jax_enable_x64", True)
        if not on_gpu:
            self.xp.config.update("jax_platforms", "cpu")
        self.xp.tree_util.register_dataclass(Input, data_fields=["memory"], meta_fields=["layout"])

    def version(self) -> str:
        return f"{super().version()} on {self.xp.default_backend()}"

    def runs(self, idiom: Idiom, case: Case) -> bool:
        """A loop over bfloat16 takes time in its length times the whole array: minutes."""
        is_hopeless = case.dtype == "bfloat16" and case.length * case.elements > 10**9
        return super().runs(idiom, case) and not (idiom.name == "scan" and is_hopeless)

    def is_contiguous(self, array: Any) -> bool:
        return True

    def waiting(self, call: Call) -> Call:
        def call_and_wait() -> Any:
            result = call()
            # The results of one compiled function are ready together.
            pieces_of(result)[-1].block_until_ready()
            return result

        return call_and_wait

    def place(self, arguments: Arguments) -> Arguments:
        for name in {"index", "segments"} & set(arguments):  # JAX's usual and quicker index type
            arguments = {**arguments, name: Input(arguments[name].memory.astype(np.int32))}
        arrays = {name: value for name, value in arguments.items() if _holds_inputs(value)}
        return {**arguments, **self.xp.block_until_ready(self.xp.device_put(arrays))}

    def bind(self, run: Run, placed: Arguments) -> Call:
        inputs = {name: value for name, value in placed.items() if _holds_inputs(value)}
        constants = {name: value for name, value in placed.items() if name not in inputs}
        arrays, structure = self.xp.tree.flatten(inputs)

        def function(*arrays: Any) -> Any:
            views = {
                name: map_arrays(lambda x: self.view(x.memory, x.layout), value)
                for name, value in structure.unflatten(arrays).items()
            }
            return run(self.xp, SimpleNamespace(**constants, **views))

        return partial(self.xp.jit(function).lower(*arrays).compile(), *arrays)


def _holds_inputs(value: Any) -> bool:
    return isinstance(value, Input | list)


class Numba(Library):
    """Its idioms get the loops in place of the library's module."""

    name = "numba"

    def bind(self, run: Run, placed: Arguments) -> Call:
        modules = [
            importlib.import_module(name, __package__) for name in (".loops", ".graph_loops")
        ]
        loops = SimpleNamespace(**vars(modules[0]) | vars(modules[1]))
        call = partial(run, loops, SimpleNamespace(**placed))
        call()  # compiles it
        return call


class Scipy(Library):
    name = "scipy"

    def bind(self, run: Run, placed: Arguments) -> Call:
        call = partial(run, importlib.import_module("scipy.sparse"), SimpleNamespace(**placed))
        call()  # builds the matrix that it may keep
        return call


class Compiled(Library):
    """One that has Numba compile each kind of call when it first comes."""

    def bind(self, run: Run, placed: Arguments) -> Call:
        call = super().bind(run, placed)
        call()
        return call

    def contiguous(self, array: Any) -> Any:
        return np.ascontiguousarray(array)


class Groupies(Compiled):
    name = "numpy_groupies"


class Numbagg(Compiled):
    name = "numbagg"


class Cupy(Library):
    name = "cupy"

    def upload(self, array: Array) -> Any:
        return self.xp.asarray(array)

    def download(self, array: Any) -> Array:
        return np.asarray(array.get())

    def waiting(self, call: Call) -> Call:
        return _then(call, self.xp.cuda.runtime.deviceSynchronize)

    def release(self) -> None:
        self.xp.get_default_memory_pool().free_all_blocks()
        self.xp.get_default_pinned_memory_pool().free_all_blocks()


PEERS: dict[str, type[Library]] = {
    peer.name: peer for peer in (Library, Numba, Scipy, Groupies, Numbagg, Torch, Paddle, Jax, Cupy)
}
CPU_PEERS = [name for name in PEERS if name != "cupy"]
GPU_PEERS = ["torch", "jax", "cupy"]
