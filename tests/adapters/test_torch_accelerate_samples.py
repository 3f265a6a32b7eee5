"""accelerate() on the samples and errors with which PyTorch tests its own operators."""

import contextlib

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from gradops.torch import accelerate

with torch.backends.__allow_nonbracketed_mutation():
    from torch.testing._internal.common_methods_invocations import op_db

NAMES = {"cumsum", "cumprod", "logcumsumexp", "index_add", "index_select", "__getitem__", "gather"}
NAMES |= {"scatter_add", "scatter_reduce", "masked_select", "_segment_reduce"}
NAMES |= {"nn.functional.embedding", "nn.functional.embedding_bag"}
INFOS = [info for info in op_db if info.name in NAMES and info.variant_test_name != "prod"]
DEVICE = torch.empty(0).device.type
WIDE = dict.fromkeys([torch.float16, torch.bfloat16, torch.float32], torch.float64)
WIDE[torch.complex64] = torch.complex128


def outcome(function, sample, block, dtypes=()):
    """The results, the inputs afterwards, their versions and gradients; or the type of error."""
    leaves = []

    def fresh(x):
        own = x.detach().to(dict(dtypes).get(x.dtype, x.dtype), copy=True)
        leaves.append(own.requires_grad_(x.requires_grad))
        return leaves[-1].clone()

    args, options = tree_map_only(
        torch.Tensor, fresh, ((sample.input, *sample.args), sample.kwargs)
    )
    inputs = [x for x in tree_leaves((args, options)) if torch.is_tensor(x)]
    try:
        with block:
            y = function(*args, **options)
        if y.requires_grad:
            y.backward((torch.arange(y.numel()) % 7 - 2).reshape(y.shape).to(y.dtype))
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        return type(error)
    tensors = [y, *inputs, *[x.grad for x in leaves]]
    forms = [x if x is None else (x.shape, x.dtype, x.layout, x.requires_grad) for x in tensors]
    return (y is args[0], [x._version > 0 for x in inputs], forms), tensors


def assert_same_outcome(function, sample):
    """Returns whether gradops served it. Values are compared with PyTorch's in float64."""
    want = outcome(function, sample, contextlib.nullcontext())
    with accelerate(min_elements=10**18) as report:
        got = outcome(function, sample, accelerate(min_elements=0))
    if isinstance(want, type) or isinstance(got, type):
        assert got is want, sample
        return False
    assert got[0] == want[0], sample
    if report.accelerated and "dtype" not in sample.kwargs:
        want = outcome(function, sample, contextlib.nullcontext(), WIDE)
    for x, y in zip(got[1], want[1], strict=True):
        atol = 0
        if (
            report.accelerated
            and y is not None
            and y.numel()
            and x.dtype in {*WIDE, *WIDE.values()}
        ):
            # PyTorch's own logcumsumexp loses 13 bits on these samples.
            units = 4 if x.dtype in WIDE else 2**14
            scale = max(1, y.detach().abs().nan_to_num(0, 0, 0).max().item())
            atol = units * torch.finfo(x.dtype).eps * scale
            y = y.to(x.dtype)
        torch.testing.assert_close(x, y, rtol=0, atol=atol, equal_nan=True)
    return bool(report.accelerated)


@pytest.mark.parametrize("info", INFOS, ids=lambda info: info.full_name)
@pytest.mark.filterwarnings("ignore")
def test_samples(info):
    served = 0
    for dtype in sorted(info.supported_dtypes(DEVICE), key=str):
        differentiates = dtype in info.supported_backward_dtypes(DEVICE)
        for sample in info.reference_inputs(DEVICE, dtype, requires_grad=differentiates):
            for function in filter(None, [info.op, info.method_variant, info.inplace_variant]):
                served += assert_same_outcome(function, sample)
    assert served


@pytest.mark.parametrize(
    "info", [info for info in INFOS if info.error_inputs_func], ids=lambda info: info.full_name
)
@pytest.mark.filterwarnings("ignore")
def test_errors(info):
    for case in info.error_inputs(DEVICE):
        sample = case.sample_input
        with accelerate(min_elements=0), pytest.raises(case.error_type, match=case.error_regex):
            info.op(sample.input, *sample.args, **sample.kwargs)
