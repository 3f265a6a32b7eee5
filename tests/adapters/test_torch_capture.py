"""gradops.torch in graphs that are compiled, exported or traced, and in PyTorch's other modes."""

import io
from functools import partial

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import grad, hessian, jacfwd, jvp, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

import gradops.torch as ops
from adapters.calls import FORWARD, calls
from adapters.tensors import function_of, leaves, operator_calls, tensor
from gradops._adapters.functions import DERIVATIVES

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:torch", "ignore::torch.jit.TracerWarning"
)


@pytest.mark.parametrize("name", FORWARD)
def test_opcheck(name):
    def fresh(value):
        if isinstance(value, list):
            return [fresh(each) for each in value]
        is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
        return value.detach().clone().requires_grad_() if is_float else value

    samples = calls(name, "float32")
    for call in (samples[0], samples[-1]):
        for operator, args in operator_calls(call):
            torch.library.opcheck(operator, fresh(list(args)))


def test_the_samples_reach_every_operator():
    reached = {op.name() for name in FORWARD for op, _ in operator_calls(calls(name)[0])}
    assert {each.removesuffix(".checked") for each in reached} == {
        f"gradops::{name}" for name in DERIVATIVES
    }


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "bfloat16", "complex64"])
@pytest.mark.parametrize("name", FORWARD)
def test_traced_shapes_and_dtypes(name, dtype):
    for call in calls(name, dtype):
        for operator, args in operator_calls(call):
            torch.library.opcheck(operator, args, test_utils="test_faketensor")


def assert_same_step(compiled, eager, inputs):
    got, want = compiled(*inputs), eager(*inputs)
    torch.testing.assert_close(got, want)
    cotangents = [torch.randn_like(y) for y in want]
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs, cotangents) for y in (got, want)))


@pytest.mark.parametrize("name", FORWARD)
def test_each_function_compiles_whole(name):
    call = calls(name)[-1]

    class Compiled:
        def __getattr__(self, name):
            return torch.compile(getattr(ops, name), fullgraph=True, backend="aot_eager")

    assert_same_step(lambda *xs: call.run(Compiled(), xs, tensor), function_of(call), leaves(call))


@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_a_model_compiles_for_any_length(compiler):
    def model(table, bias):
        rows = ops.index_select(table, [2, 0, -1, 2]) + ops.expand(bias, (4, -1))
        first, second, _, last = ops.unstack(ops.cumsum(rows.tanh(), 1, reverse=True))
        mixed = ops.index_add(table, [1, 1], ops.stack([first * second, last]))
        kept = ops.masked_select(mixed, mixed > 0, size=9, fill_value=0.5)
        states = ops.linear_recurrence(0.9, ops.logcumsumexp(ops.cumprod(mixed, 0), 1), 1)
        index = torch.arange(len(table)) % 2
        pooled = ops.segment_max(states, index, len(table)) + ops.segment_sum(table, index, 2)[0]
        pooled = pooled + ops.segment_min(table, index, 2)[1] + ops.segment_mean(table, index, 2)[1]
        taken = ops.take_along_axis(pooled, index[:, None])
        return ops.mean_all(kept), ops.sum(taken, 0), ops.mean(mixed, (0, 1), keepdims=True)

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=compiler)
    for rows, width, stance in [(3, 5, "default"), (6, 7, "fail_on_recompile")]:
        inputs = [torch.randn(shape, requires_grad=True) for shape in [(rows, width), (width,)]]
        with torch.compiler.set_stance(stance):
            assert_same_step(compiled, model, inputs)


def test_take_along_axis_of_a_selection_compiles():
    def taken(x, index):
        selected = ops.masked_select(x, x > 0)
        return ops.take_along_axis(selected[:, None], index[None], 1)

    x, index = torch.tensor([1.0, -2.0, 3.0]), torch.zeros(4, dtype=torch.long)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(taken, fullgraph=True, dynamic=True, backend="aot_eager")
        assert compiled(x, index).tolist() == [[1.0] * 4, [3.0] * 4]


class Model(torch.nn.Module):
    def forward(self, x):
        index = torch.where(x > 0, 1, 0)
        h = ops.linear_recurrence(x.sigmoid(), ops.cumprod(x), 0, initial=x[0])
        return ops.sum(ops.stack(ops.unstack(ops.segment_max(h + x, index, 2)))) * x.sum()


def exported(x, strict=False):
    shapes = {"x": {0: torch.export.Dim("length", min=2)}}
    program = torch.export.export(Model(), (x,), dynamic_shapes=shapes, strict=strict)
    torch.export.save(program.run_decompositions() if strict else program, file := io.BytesIO())
    file.seek(0)
    return torch.export.load(file).module()


def dual(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent


def backward(function, x):
    return torch.autograd.grad(function(x := x.clone().requires_grad_()), x)


DERIVED = {
    "backward": backward,
    "dual": dual,
    "jvp": lambda function, x: jvp(function, (x,), (x.cos(),)),
    "hessian": lambda function, x: hessian(function)(x),
    "per-sample": lambda function, x: vmap(grad(function))(torch.stack([x, -x])),
}
CAPTURED = {
    "export": exported,
    "strict-export": partial(exported, strict=True),
    "trace": lambda x: torch.jit.trace(Model(), x),
    "make_fx": lambda x: make_fx(Model())(x),
}


@pytest.mark.parametrize("capture", CAPTURED)
def test_a_captured_graph_keeps_every_derivative(capture):
    function, x = CAPTURED[capture](torch.randn(4)), torch.randn(6 if "export" in capture else 4)
    with torch.jit.optimized_execution(not x.is_cuda):  # whose fused kernels cannot be transformed
        for derive in DERIVED.values():
            assert_close(derive(function, x), derive(Model(), x))


@pytest.mark.parametrize("compiler", ["eager", "aot_eager", "inductor"])
@pytest.mark.parametrize("derived", ["jvp", "hessian", "per-sample"])
def test_transforms_compile_whole(derived, compiler):
    function, x = partial(DERIVED[derived], Model().forward), torch.randn(5)
    assert_close(torch.compile(function, fullgraph=True, backend=compiler)(x), function(x))


@pytest.mark.parametrize("derived", ["dual", "jvp", "per-sample"])
@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_transforms_of_a_compiled_function(derived, compiler):
    compiled, x = torch.compile(Model(), backend=compiler), torch.randn(5)
    before = compiled(x)
    assert_close(DERIVED[derived](compiled, x), DERIVED[derived](Model(), x))
    assert_close(compiled(x), before)


@pytest.mark.parametrize("function", [Model(), lambda x: vmap(ops.cumprod)(x.sin())])
def test_a_whole_graph_refuses_a_dual_tensor(function):
    # PyTorch 2.7 leaves the message out.
    with pytest.raises(RuntimeError, match=r"cannot carry the tangent|Observed exception"):
        dual(torch.compile(function, fullgraph=True, backend="aot_eager"), torch.randn(5))


class Numbers(torch.nn.Module):
    def forward(self, x, discount=0.5):
        length = x.shape[0]
        h = ops.linear_recurrence(discount, x, 0, initial=1 / length, offsets=[0, 2, length])
        return h * ops.index_select(x, length - 1)


def test_python_numbers_may_change_from_call_to_call():
    compiled = torch.compile(Numbers(), fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(torch.randn(4), 0.25)
    shapes = {"x": {0: torch.export.Dim("length", min=3)}}
    program = torch.export.export(Numbers(), (torch.randn(4),), dynamic_shapes=shapes, strict=False)
    # PyTorch 2.7 compiles anew for each float that reaches a custom operator.
    x, discount = torch.randn(7), 0.25 if torch.__version__ < "2.8" else 0.999
    with torch.compiler.set_stance("fail_on_recompile"):
        assert torch.equal(compiled(x, discount), Numbers()(x, discount))
    assert torch.equal(program.module()(x), Numbers()(x))


def test_compiled_autograd():
    def loss(x):
        return Model()(x) + ops.index_add(x.double(), [0] * len(x), x).sum()

    x = torch.randn(5, requires_grad=True)
    total = loss(x)
    compiler = torch.compile(backend="aot_eager", fullgraph=True)
    with torch._dynamo.compiled_autograd._enable(compiler):
        total.backward()
    assert_close(x.grad, backward(loss, x.detach())[0])


def test_a_compiled_graph_may_break_at_a_selection():
    def function(x):
        return ops.cumprod(ops.masked_select(x, x > 0)).sum()

    x = torch.randn(9)
    assert_close(backward(torch.compile(function, backend="aot_eager"), x), backward(function, x))


def test_functionalize_and_linearize():
    x = torch.randn(5)
    assert_close(torch.func.functionalize(Model())(x), Model()(x))
    assert_close(torch.func.linearize(ops.cumprod, x)[1](x), jacfwd(ops.cumprod)(x) @ x)


@pytest.mark.parametrize(
    "options",
    [
        {"use_reentrant": True},
        {"use_reentrant": False},
        {"use_reentrant": False, "context_fn": partial(create_selective_checkpoint_contexts, [])},
    ],
    ids=["reentrant", "plain", "selective"],
)
def test_activation_checkpointing(options):
    x = torch.randn(5, requires_grad=True)
    checkpoint(Model(), x, **options).backward()
    assert torch.equal(x.grad, backward(Model(), x.detach())[0])


@pytest.mark.parametrize("name", FORWARD)
def test_inference_mode_and_autocast_change_no_result(name):
    call = calls(name, "float32")[0]
    function, inputs = function_of(call), leaves(call)
    with torch.inference_mode():
        inferred = function(*inputs)
    with torch.autocast("cpu"):
        cast = function(*inputs)
    assert_close((inferred, cast), (function(*inputs),) * 2, rtol=0, atol=0)
    assert all(y.is_inference() and not y.requires_grad for y in inferred)
    assert all(y.requires_grad for y in cast)


def test_dtypes_under_autocast_are_those_of_pytorch():
    weight, x = torch.randn(3, 3, requires_grad=True), torch.randn(4, 3)
    with torch.autocast("cpu"):
        low = x @ weight
        got = ops.cumsum(low, 0), ops.sum(low, 0), ops.stack([low, x])
        want = low.cumsum(0), low.sum(0), torch.stack([low, x])
    assert_close(got, want)
    losses = [sum(y.float().sum() for y in each) for each in (got, want)]
    assert_close(*[torch.autograd.grad(loss, weight, retain_graph=True) for loss in losses])
