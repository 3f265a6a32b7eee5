"""gradops.torch: results, derivatives, tracing, and life beside PyTorch's own threads."""

from functools import partial

import numpy as np
import pytest
import torch
from support.arrays import DTYPES, assert_same_bits
from support.fresh_python import output_of
from torch.autograd import forward_ad, functional, gradcheck, gradgradcheck
from torch.utils._python_dispatch import TorchDispatchMode

import gradops
import gradops.torch as ops
from adapters.calls import FORWARD, LINEAR, NONLINEAR, assert_fits_cox_model, calls, smooth_calls
from gradops._adapters.functions import DERIVATIVES

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


@pytest.fixture(autouse=True)
def _start_afresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def tensor(x):
    if isinstance(x, np.dtype):
        return getattr(torch, x.name)
    return torch.tensor(np.ravel(x).view(np.uint8)).view(tensor(x.dtype)).reshape(x.shape)


def array(x):
    raw = x.detach().reshape(-1).view(torch.uint8).numpy()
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


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", FORWARD)
def test_results_have_the_bits_of_gradops(name, dtype):
    for call in calls(name, dtype):
        for got, want in zip(function_of(call)(*leaves(call)), call.expected(), strict=True):
            assert_same_bits(array(got), want)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", LINEAR)
def test_first_and_second_derivatives(name, dtype):
    for call in calls(name, dtype):
        assert gradcheck(function_of(call), leaves(call), fast_mode=True)
        assert gradgradcheck(function_of(call), leaves(call), fast_mode=True)


@pytest.mark.parametrize("name", NONLINEAR)
def test_a_first_derivative_and_no_second(name):
    for call in smooth_calls(name):

        def finite(*inputs, call=call):
            return function_of(call)(*inputs)[0].clamp(min=-1e6)

        assert gradcheck(finite, leaves(call), fast_mode=True)
        with pytest.raises(NotImplementedError, match=f"{name}: there is no second derivative"):
            functional.hessian(lambda *inputs: finite(*inputs).sum(), tuple(leaves(call)))


@pytest.mark.parametrize("wanted", range(3))
def test_one_gradient_of_a_recurrence_alone(wanted):
    call = calls("linear_recurrence")[0]
    inputs = [tensor(x).requires_grad_(i == wanted) for i, x in enumerate(call.inputs)]
    assert gradcheck(function_of(call), inputs, fast_mode=True)


def test_a_python_float_discount_is_not_rounded():
    b = np.ones(2000, np.float32)
    got = ops.linear_recurrence(0.999, tensor(b), 0)
    assert_same_bits(array(got), gradops.linear_recurrence(0.999, b, 0))


@pytest.mark.parametrize("name", FORWARD)
def test_opcheck(name):
    def fresh(value, has_derivative):
        if isinstance(value, list):
            return [fresh(each, has_derivative) for each in value]
        is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
        return value.detach().clone().requires_grad_(has_derivative) if is_float else value

    samples = calls(name, "float32")
    for call in (samples[0], samples[-1]):
        for operator, args in operator_calls(call):
            has_derivative = name in LINEAR or not operator.name().endswith("_grad")
            torch.library.opcheck(operator, fresh(list(args), has_derivative))


def test_the_samples_reach_every_operator():
    reached = {op.name() for name in FORWARD for op, _ in operator_calls(calls(name)[0])}
    assert reached == {f"gradops::{name}" for name in DERIVATIVES}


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
        return ops.mean_all(kept), ops.sum(mixed, 0), ops.mean(mixed, (0, 1), keepdims=True)

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=compiler)
    for rows, width, stance in [(3, 5, "default"), (6, 7, "fail_on_recompile")]:
        inputs = [torch.randn(shape, requires_grad=True) for shape in [(rows, width), (width,)]]
        with torch.compiler.set_stance(stance):
            assert_same_step(compiled, model, inputs)


def test_standard_errors_of_the_cox_model():
    def derivative(take):
        return lambda loss, beta: take(loss, torch.tensor(beta)).numpy()

    assert_fits_cox_model(
        ops, torch, derivative(functional.jacobian), derivative(functional.hessian)
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nothing_is_copied_either_way(dtype, monkeypatch):
    seen = []

    def cumsum(x, **options):
        result = original(x, **options)
        seen.extend([x.ctypes.data, result.ctypes.data])
        return result

    original = gradops.cumsum
    monkeypatch.setattr(gradops, "cumsum", cumsum)
    x = ones(6, 5, dtype=dtype).T[1:, ::2]
    y = ops.cumsum(x, 1)
    assert seen == [x.data_ptr(), y.data_ptr()]


def test_a_linear_operation_does_not_keep_its_input():
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        ops.index_select(ops.cumsum(ones(3)), torch.tensor([1]))
    assert [x.dtype for x in saved] == [torch.int64]


def test_missing_cotangents_count_as_zeros():
    x = ones(3, 2)
    hessian = functional.hessian(lambda x: (ops.unstack(x)[1] ** 2).sum(), x)
    assert hessian.reshape(6, 6).tolist() == np.diag([0, 0, 2, 2, 0, 0]).tolist()
    ops.unstack(x)[1].sum().backward()
    assert x.grad.tolist() == [[0, 0], [1, 1], [0, 0]]


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize("name", FORWARD)
def test_zero_stride_and_read_only_cotangents(name):
    call = calls(name)[0]
    inputs = leaves(call)
    results = function_of(call)(*inputs)
    grad = partial(torch.autograd.grad, results, inputs, retain_graph=True)
    got = grad([torch.from_numpy(np.broadcast_to(2.0, y.shape)) for y in results])
    torch.testing.assert_close(got, grad([torch.full_like(y, 2) for y in results]), rtol=0, atol=0)


def test_each_gradient_has_the_dtype_of_its_input():
    half, real = ones(2, dtype=torch.bfloat16), ones(2)
    total = ops.sum(ops.stack([real, ones(2, dtype=torch.complex128)]) * (2 + 3j))
    (total.real + ops.cumsum(half, dtype=torch.complex64).real.sum()).backward()
    assert (real.grad.dtype, real.grad.tolist()) == (torch.float64, [2, 2])
    assert (half.grad.dtype, half.grad.tolist()) == (torch.bfloat16, [2, 1])


def test_lazy_conjugates_and_negations():
    z = torch.tensor([1 + 2j, 3 + 4j]).conj()
    assert ops.cumsum(z).tolist() == [1 - 2j, 4 - 6j]
    assert ops.cumsum(z.imag).tolist() == [-2, -6]


def test_scalars_and_empty_tensors():
    assert gradcheck(lambda x: (ops.cumsum(x, 0), ops.sum(x, 0), ops.expand(x, 3)), ones())
    assert ops.unstack(ones(0, 2)) == ()
    x = ones(2)
    (ops.index_select(x, []).sum() + ops.masked_select(x, [False, False]).sum()).backward()
    assert x.grad.tolist() == [0, 0]


def test_arguments_that_are_not_tensors():
    index = np.array([1, 0, 1], ">i4")[::-1]
    assert ops.index_add(torch.zeros(2).double(), index, [0.1, 0.2, 0.0]).tolist() == [0.2, 0.1]
    assert ops.sum(ones(2, 3), np.int64(1)).tolist() == [3, 3]
    assert ops.expand(ones(1), np.array([2])).tolist() == [1, 1]
    for fill in (np.float32(2), np.float64(2), np.array(2), torch.tensor(2.0)):
        assert ops.masked_select(ones(1), [True], size=2, fill_value=fill).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: ops.cumsum(x.to("meta")), ValueError, "cumsum: x is on the device meta"),
        (lambda x: ops.stack([x, x.to("meta")]), ValueError, r"xs\[1\] is on the device meta"),
        (lambda x: ops.cumsum(x.to_sparse()), TypeError, "expected a dense tensor"),
        (lambda x: ops.cumsum(x.to(torch.float8_e5m2)), TypeError, "cumsum: x has .*float8_e5m2"),
        (lambda x: ops.cumsum(x, out=x), TypeError, "cumsum: .* 'out'"),
        (lambda x: ops.cumsum(x, 1), np.exceptions.AxisError, "cumsum"),
        (lambda x: ops.cumsum(x, True), TypeError, "cumsum: axis is True"),
        (lambda x: ops.cumsum(x, dtype="float32"), TypeError, "cumsum: dtype is 'float32'"),
        (lambda x: ops.expand(x, (2.5, 3)), TypeError, "expand: .*shape is 2.5"),
        (lambda x: ops.index_select(x, [3]), IndexError, "index_select: index 3"),
        (lambda x: ops.stack([]), ValueError, "stack: xs is empty"),
        (
            lambda x: ops.masked_select(x, x > 0, size=4, fill_value=x[0]),
            NotImplementedError,
            "no derivative with respect to fill_value",
        ),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call(ones(3))


def _dual(x):
    with forward_ad.dual_level():
        return ops.cumsum(forward_ad.make_dual(x, x))


def _dual_cotangent(x):
    y = ops.cumsum(x.requires_grad_())
    with forward_ad.dual_level():
        return torch.autograd.grad(y, x, forward_ad.make_dual(x.detach(), x.detach()))


def _outer_tangent(x):
    return torch.func.jacfwd(lambda a: torch.func.jacfwd(lambda b: b * ops.cumsum(a))(x))(x)


@pytest.mark.parametrize(
    "derivative",
    [
        _dual,
        _dual_cotangent,
        _outer_tangent,
        lambda x: torch.func.jvp(ops.cumsum, (x,), (x,)),
        torch.func.jacfwd(lambda x: ops.stack([x, x])),
        torch.func.hessian(ops.mean_all),
        torch.func.grad(ops.mean_all),
    ],
)
def test_unsupported_derivatives_raise_instead_of_being_zero(derivative):
    with pytest.raises(NotImplementedError, match=r"torch\.func"):
        derivative(torch.ones(3))


class Scan(torch.nn.Module):
    def forward(self, x):
        return ops.cumsum(2 * x) + x


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    "capture",
    [
        lambda x: torch.export.export(Scan(), (x,)).module(),
        lambda x: torch.jit.trace(Scan(), x),
        lambda x: torch.compile(Scan(), backend="aot_eager"),
        lambda x: lambda x: torch.ops.gradops.stack([x, x], 0),
    ],
    ids=["export", "trace", "compile", "bare"],
)
def test_forward_mode_through_a_captured_graph_raises(capture):
    x = torch.ones(3)
    function = capture(x)
    before = function(x)
    with pytest.raises(RuntimeError, match="tangent"), forward_ad.dual_level():
        function(forward_ad.make_dual(x, x))
    with pytest.raises(RuntimeError, match="tangent"):
        torch.func.jvp(function, (x,), (x,))
    assert torch.equal(function(x), before)


def test_a_gradient_is_summed_in_its_own_inputs_dtype():
    a, x = torch.tensor(1.0, requires_grad=True), torch.zeros(70_000, requires_grad=True)
    ops.linear_recurrence(a, torch.ones(80, dtype=torch.float16), 0).sum().backward()
    ops.cumsum(x, dtype=torch.float16).sum().backward()
    assert (a.grad.item(), a.grad.dtype, x.grad[0].item()) == (85320, torch.float32, 70_000)


@pytest.mark.parametrize("modules", ["torch, gradops", "gradops, torch"])
def test_either_order_of_imports_and_data_loader_workers(modules):
    code = f"""
        import {modules}
        import gradops.torch

        def last_sum(batch):
            return gradops.torch.cumsum(torch.ones(1 << 20) * batch[0])[-1:].clone()

        last_sum([1])  # both libraries start their threads before the fork
        loader = torch.utils.data.DataLoader(
            [1, 2, 3], num_workers=2, collate_fn=last_sum, multiprocessing_context="fork"
        )
        print(*[int(total) >> 20 for total in loader])
    """
    assert output_of(code) == ["1", "2", "3"]


def test_first_import_in_workers_forked_after_pytorch_ran_threads():
    code = """
        import multiprocessing, sys
        import numpy as np
        import torch

        def last_sum(value):
            import gradops
            gradops.set_num_threads(3)
            return gradops.cumsum(np.full(1 << 20, value))[-1] >> 20

        torch.set_num_threads(3)
        torch.ones(1 << 22).exp()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(*pool.map_async(last_sum, [1, 2, 3]).get(timeout=60), "gradops" in sys.modules)
    """
    assert output_of(code) == ["1", "2", "3", "False"]


def test_take_along_axis_of_a_selection_compiles():
    def taken(x, index):
        selected = gradops.torch.masked_select(x, x > 0)
        return gradops.torch.take_along_axis(selected[:, None], index[None], 1)

    x, index = torch.tensor([1.0, -2.0, 3.0]), torch.zeros(4, dtype=torch.long)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(taken, fullgraph=True, dynamic=True, backend="aot_eager")
        assert compiled(x, index).tolist() == [[1.0] * 4, [3.0] * 4]
