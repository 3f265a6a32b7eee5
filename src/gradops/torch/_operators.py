"""Each differentiable operation as the operator ``torch.ops.gradops.<name>``.

Every transform, tracer and compiler reaches gradops through these. Like PyTorch's own operators,
each has a kernel for every layer of the dispatcher. Derivatives call the overload ``checked``,
which does not wait for a GPU to check an index, offsets or a mask once more.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function

from gradops._adapters.functions import DERIVATIVES, returns_several, run
from gradops._core.operation import OPERATIONS
from gradops._core.rules import Framework
from gradops.torch._batching import run_batch, run_older_batch
from gradops.torch._fakes import fake, first_tensor, named, schema
from gradops.torch._nodes import Frameworks
from gradops.torch._tensors import BORROWER, borrow

_LIBRARY = torch.library.Library("gradops", "FRAGMENT")
CHECKING = {
    name
    for name in DERIVATIVES
    if any(role.is_index or role.name in ("offsets", "mask") for role in OPERATIONS[name].roles)
}


def register(name: str, overload: str, framework: Frameworks, record: Callable[..., Any]) -> None:
    operation, is_checked = OPERATIONS[name], overload == "checked"
    has_check = name in CHECKING and not is_checked
    full_name = f"{name}.{overload}".removesuffix(".default")
    _LIBRARY.define(full_name + schema(operation), tags=[torch.Tag.pt2_compliant_tag])
    operator = getattr(getattr(torch.ops.gradops, name), overload)
    if has_check:  # a compiler must keep it, even where only derivatives use its arguments
        torch.fx.node.has_side_effect(operator)
    gives_pieces = returns_several(name) and not name.endswith("_grad")

    def ops_for(args: Sequence[Any]) -> Framework:
        return framework(first_tensor(args).device, is_checked)

    def compute(*args: Any) -> Any:
        arguments = {k: borrow(name, k, x, is_checked) for k, x in named(operation, args).items()}
        if gives_pieces and first_tensor(args).is_cuda:  # no two results may share a storage
            arguments["out"] = fake(operation, *args)
        return BORROWER.tensor(run(name, arguments))

    def differentiate(keys: Any, *args: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            result = operator.redispatch(keys & torch._C._after_autograd_keyset, *args)
        if not (torch.is_grad_enabled() or torch._C._is_fwd_grad_enabled()):
            return result
        result = tuple(result) if isinstance(result, list) else result
        with enable_single_level_autograd_function():
            return record(tuple(named(operation, args).values()), result)

    def batch(info: Any, axes: Any, *args: Any) -> Any:
        return run_batch(ops_for(args), operation, info.batch_size, axes, args), 0

    def older_batch(*args: Any) -> Any:
        return run_older_batch(ops_for(args), operation, *args)

    # Where torch.compile breaks its graph at an operator, it would go on to trace the kernels.
    untraced = torch._disable_dynamo
    for device in ("CPU", "CUDA"):
        _LIBRARY.impl(full_name, untraced(compute), device)
    _LIBRARY.impl(full_name, untraced(differentiate), "Autograd", with_keyset=True)
    _LIBRARY.impl(full_name, older_batch, "Batched")
    torch.library.register_vmap(operator, untraced(batch), lib=_LIBRARY)
    torch.library.register_fake(operator, partial(fake, operation), lib=_LIBRARY)
