"""Each differentiable operation as the operator ``torch.ops.gradops.<name>``.

Every transform, tracer and compiler reaches gradops through these. Like PyTorch's own operators,
each has a kernel for every layer of the dispatcher.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function

from gradops._adapters.functions import run
from gradops._core.operation import OPERATIONS
from gradops._core.rules import Framework
from gradops.torch._batching import run_batch, run_older_batch
from gradops.torch._fakes import fake, named, schema
from gradops.torch._tensors import BORROWER, to_numpy

_LIBRARY = torch.library.Library("gradops", "FRAGMENT")


def register(name: str, ops: Framework, record: Callable[..., Any]) -> None:
    operation = OPERATIONS[name]
    _LIBRARY.define(name + schema(operation), tags=[torch.Tag.pt2_compliant_tag])
    operator = getattr(torch.ops.gradops, name).default

    def compute(*args: Any) -> Any:
        arguments = named(operation, args)
        return BORROWER.tensor(run(name, {k: to_numpy(name, k, x) for k, x in arguments.items()}))

    def differentiate(keys: Any, *args: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            result = operator.redispatch(keys & torch._C._after_autograd_keyset, *args)
        if not (torch.is_grad_enabled() or torch._C._is_fwd_grad_enabled()):
            return result
        result = tuple(result) if isinstance(result, list) else result
        with enable_single_level_autograd_function():
            return record(tuple(named(operation, args).values()), result)

    def batch(info: Any, axes: Any, *args: Any) -> Any:
        return run_batch(ops, operation, info.batch_size, axes, args), 0

    # Where torch.compile breaks its graph at an operator, it would go on to trace the kernels.
    untraced = torch._disable_dynamo
    _LIBRARY.impl(name, untraced(compute), "CPU")
    _LIBRARY.impl(name, untraced(differentiate), "Autograd", with_keyset=True)
    _LIBRARY.impl(name, partial(run_older_batch, ops, operation), "Batched")
    torch.library.register_vmap(operator, untraced(batch), lib=_LIBRARY)
    torch.library.register_fake(operator, partial(fake, operation), lib=_LIBRARY)
