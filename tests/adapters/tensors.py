"""What the tests of gradops.torch share."""

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import gradops.torch as ops


def tensor(x):
    if isinstance(x, np.dtype):
        return getattr(torch, x.name)
    return torch.tensor(np.ravel(x).view(np.uint8)).view(tensor(x.dtype)).reshape(x.shape)


def array(x):
    raw = x.detach().reshape(-1).view(torch.uint8).cpu().numpy()
    return raw.view(str(x.dtype).removeprefix("torch.")).reshape(x.shape)


def leaves(call):
    return [tensor(x).requires_grad_() for x in call.inputs]


def function_of(call):
    return lambda *inputs: call.run(ops, inputs, tensor)


def ones(*shape, dtype=torch.float64):
    return torch.ones(shape, dtype=dtype, requires_grad=True)


class Recorder(TorchDispatchMode):
    """Notes each call of one of gradops' operators."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "gradops":
            self.calls.append((operator, args))
        return operator(*args, **(kwargs or {}))


def operator_calls(call):
    """Those of the forward and the backward pass."""
    with Recorder() as recorder:
        inputs = leaves(call)
        results = function_of(call)(*inputs)
        if results[0].requires_grad:
            torch.autograd.grad(results, inputs, [torch.ones_like(y) for y in results])
    return recorder.calls
