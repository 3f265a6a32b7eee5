"""Takes the operators of ``SPELLINGS`` out of PyTorch's dispatcher, on a thread within a block.

Like autocast, it switches on a dispatch key that all other operators fall through, at no cost. A
``TorchFunctionMode`` would see every call, and make a small model's step half as long again.
"""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import checkpoint
from torch.utils._pytree import tree_map_only

from gradops._version import __version__
from gradops.torch._accelerate import Report
from gradops.torch._servable import UnservedError, is_traced, require
from gradops.torch._spellings import SPELLINGS, Gain, Spelling, serve

_C, _FRAMES = torch._C, torch._C._dynamo.eval_frame
# PyTorch has this key for an extension's mode, and no kernel of its own for it. It comes before
# autograd, so the calls that take an operator's place bring their own derivatives.
_KEY_NAME, _BLOCK = "DeferredInit", "gradops.accelerate"
_KEY = _C._parse_dispatch_key(_KEY_NAME)
_TAG = f"{_BLOCK} {__version__}"
_EAGER, _TOO_SMALL = (torch.Tensor, torch.nn.Parameter), "too small to gain"
# Elements to a position. Beyond it PyTorch's CPU loops do well, and below it a GPU's atomics.
_WIDE = 16
_VECTOR_BYTES = 16
_AUTOGRAD = _C.DispatchKey.AutogradFunctionality
_FALLBACK, _LIBRARY = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")


class _Block(NamedTuple):
    reports: tuple[Report, ...]  # its own, and those of the blocks around it
    least: int | None


_OUTSIDE = _Block((), None)


def _attempt(spelling: Spelling, operator: Any, args: Any, options: Any) -> Any:
    try:
        return serve(spelling, args, options)
    except GuardOnDataDependentSymNode:
        raise UnservedError("a size that depends on data") from None
    except (IndexError, ValueError) as error:  # nothing has been written
        if hasattr(error, "is_earlier"):
            raise
        is_on_gpu = args[0].is_cuda
    if is_on_gpu:  # there PyTorch would not raise its error, but end the process's use of CUDA
        copies = tree_map_only(torch.Tensor, lambda x: x.detach().cpu(), (args, options))
        operator(*copies[0], **copies[1])
    raise UnservedError("an index or bounds that gradops refuses")


def _is_recorded(x: Any) -> bool:
    """For later use, and so without the hooks and Functions that give PyTorch's gradients."""
    if torch._guards.CompileContext.try_get() and not torch.compiler.is_exporting():
        return False
    return bool(_C._is_tracing() or is_traced(x) or get_proxy_mode())


def _lack_of_gain(gain: Gain, work: int, width: int, x: Any) -> str | None:
    if not x.is_cuda:
        return _TOO_SMALL if width > _WIDE and work < 1 << gain.cpu_if_wide else None
    if work >= width << gain.cuda_rows and not width * x.itemsize % _VECTOR_BYTES:
        return None
    if work < 1 << gain.cuda:
        return _TOO_SMALL
    return "rows too narrow to gain on a GPU" if width < _WIDE else None


def _kernel(spelling: Spelling) -> Callable[..., Any]:
    name, _, overload = spelling.operator.partition(".")
    operator = getattr(getattr(torch.ops.aten, name), overload or "default")
    # These take half the time of an operator, and those of the base class know no override.
    own = getattr(_C.TensorBase, name, None) or getattr(_C._VariableFunctions, name, operator._op)
    casts = [
        device
        for device in ("cpu", "cuda")
        if _C._dispatch_has_kernel_for_dispatch_key(operator.name(), f"Autocast{device.upper()}")
    ]
    name, work = name.removesuffix("_"), spelling.work
    gain, width = spelling.gain, spelling.gain.width
    least = 1 << gain.cpu, 1 << min(gain.cuda, gain.cuda_rows)
    exclude, find = _C._dispatch_tls_set_dispatch_key_excluded, _C._get_obj_in_tls

    def take(block: _Block, args: Any, options: Any) -> Any:
        x = args[0]
        # One of PyTorch's kernels is calling, or only a shape is wanted.
        is_inner = _C._dispatch_tls_is_dispatch_key_excluded(_AUTOGRAD)
        if type(x) is FakeTensor or (is_inner and not torch.is_inference_mode_enabled()):
            return own(*args, **options)
        reports = () if is_traced(x) and not get_proxy_mode() else block.reports
        if x.device.type in casts and torch.is_autocast_enabled(x.device.type):
            exclude(_KEY, False)  # autocast comes back here with the dtypes that it wants
            key = getattr(_C.DispatchKey, f"Autocast{x.device.type.upper()}")
            return operator._op_dk(key, *args, **options)
        try:
            require(not _is_recorded(x), "a traced or exported program")
            result = _attempt(spelling, operator, args, options)
        except UnservedError as unserved:
            reason = name, str(unserved)
        else:
            for report in reports:
                report.accelerated[name] += 1
            return result
        for report in reports:
            report.reasons[reason] += 1
        return own(*args, **options)

    def kernel(*args: Any, **options: Any) -> Any:
        block, x = find(_BLOCK), args[0]
        exclude(_KEY, True)
        try:
            why = None
            if type(x) in _EAGER:  # a compiled graph is kept for later blocks, whatever their limit
                size = work(args)
                if size < (least[x.is_cuda] if block.least is None else block.least):
                    why = _TOO_SMALL
                elif width and block.least is None:
                    why = _lack_of_gain(gain, size, width(args), x)
            if why is None:
                return take(block, args, options)
            for report in block.reports:
                report.reasons[name, why] += 1
            return own(*args, **options)
        finally:
            exclude(_KEY, False)

    # Where torch.compile has broken its graph, it would go on to trace this.
    skip = _FRAMES._FrameAction.SKIP
    _FRAMES.set_code_exec_strategy(kernel.__code__, _FRAMES._FrameExecStrategy(skip, skip))
    return kernel


_FALLBACK.fallback(torch.library.fallthrough_kernel, _KEY_NAME)
for _spelling in SPELLINGS:
    _LIBRARY.impl(_spelling.operator, _kernel(_spelling), _KEY_NAME)


# Higher-order operators, such as ``torch.cond``, dispatch in Python and have lists of their own.
torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(_KEY)
for _operator in torch._ops._higher_order_ops.values():
    _operator.fallthrough(_KEY)


def _stash_steals() -> bool:
    """Older versions release a reference that they never took. Only an object that replaces none,
    and that no other thread knows, shows that by its count."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(probe := _Block((), None)))
    held = sys.getrefcount(probe)
    _C._stash_obj_in_tls(_BLOCK, probe)
    return sys.getrefcount(probe) == held


_STASH_STEALS = _stash_steals()


def _stash(block: _Block) -> None:
    """The state is PyTorch's, which hands it on to the threads of a backward pass."""
    if _STASH_STEALS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(block))
    _C._stash_obj_in_tls(_BLOCK, block)


def _current() -> _Block:
    block: _Block = _C._get_obj_in_tls(_BLOCK) if _C._is_key_in_tls(_BLOCK) else _OUTSIDE
    return block


@contextmanager
def _within(block: _Block) -> Iterator[None]:
    outer = _current()
    # Compiled graphs are guarded by the dispatch keys, but their cache on disk is not.
    tag = torch.compiler.config.cache_key_tag.removesuffix(_TAG) + _TAG * bool(block.reports)
    _stash(block)
    _C._dispatch_tls_set_dispatch_key_included(_KEY, bool(block.reports))
    try:
        with torch.compiler.config.patch(cache_key_tag=tag):
            yield
    finally:
        _C._dispatch_tls_set_dispatch_key_included(_KEY, bool(outer.reports))
        _stash(outer)


def intercepting(report: Report, least: int | None) -> AbstractContextManager[None]:
    return _within(_Block((*_current().reports, report), least))


def _keep_recomputation(frame: Any, function: Any) -> None:
    vars(frame).update({"recompute_fn": function, _BLOCK: _current()})


def _recomputation(frame: Any) -> Any:
    return _within(vars(frame).get(_BLOCK, _OUTSIDE))(vars(frame)["recompute_fn"])


# A checkpoint pairs the tensors that its two runs save by their order. So the second must be in the
# block of the first, or in none, wherever the backward pass is.
checkpoint._CheckpointFrame.recompute_fn = property(_recomputation, _keep_recomputation)
