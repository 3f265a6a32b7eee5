"""gradops.torch: arguments, results, dtypes, and life beside PyTorch's own threads."""

import weakref
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.arrays import DTYPES, assert_same_bits
from support.fresh_python import output_of
from torch.autograd import functional, gradcheck

import gradops
import gradops.torch as ops
from adapters.calls import FORWARD, assert_fits_cox_model, calls
from adapters.tensors import array, function_of, leaves, ones, tensor


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", FORWARD)
def test_results_have_the_bits_of_gradops(name, dtype):
    for call in calls(name, dtype):
        for got, want in zip(function_of(call)(*leaves(call)), call.expected(), strict=True):
            assert_same_bits(array(got), want)


def test_a_python_float_discount_is_not_rounded():
    b = np.ones(2000, np.float32)
    got = ops.linear_recurrence(0.999, tensor(b), 0)
    assert_same_bits(array(got), gradops.linear_recurrence(0.999, b, 0))


def test_standard_errors_of_the_cox_model():
    def derivative(take):
        return lambda loss, beta: take(loss, torch.tensor(beta)).cpu().numpy()

    xp = SimpleNamespace(asarray=torch.tensor, exp=torch.exp, log=torch.log)
    assert_fits_cox_model(ops, xp, derivative(functional.jacobian), derivative(functional.hessian))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nothing_is_copied_either_way(dtype, monkeypatch):
    seen = []

    def cumsum(x, **options):
        result = original(x, **options)
        on_host = isinstance(x, np.ndarray)
        seen.extend(
            [x.ctypes.data, result.ctypes.data] if on_host else [x.address, result.data_ptr()]
        )
        return result

    original = gradops.cumsum
    monkeypatch.setattr(gradops, "cumsum", cumsum)
    x = ones(6, 5, dtype=dtype).T[1:, ::2]
    y = torch.ops.gradops.cumsum(x, 1, False, False, None, None)
    assert seen == [x.data_ptr(), y.data_ptr()]
    too_large_to_copy = ones(1, dtype=dtype).expand(1 << 50)
    assert ops.index_select(too_large_to_copy, torch.tensor([-1])).tolist() == [1]


def test_an_argument_can_still_be_resized():
    x = torch.ones(3)
    ops.cumsum(x)
    assert x.resize_(1000).shape == (1000,)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_results_can_be_changed_in_place(dtype):
    x = ones(2, 2, dtype=dtype)
    first, _ = ops.unstack(ops.cumsum(x, 1).mul_(2))
    first.mul_(3).sum().backward()
    assert x.grad.tolist() == [[12, 6], [0, 0]]
    h = ops.linear_recurrence(x, x, 0).mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        h.sum().backward()


def test_arguments_that_are_changed_after_the_call():
    x, index, axes = ones(2, 3), [0, 0], [0]
    y = ops.sum(ops.index_select(x, index), axes)
    index[0] = axes[0] = 1
    y.sum().backward()
    assert x.grad.tolist() == [[2, 2, 2], [0, 0, 0]]
    y = ops.index_select(x, index := torch.tensor(index))
    index.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_graph_is_freed_without_the_garbage_collector():
    h = ops.linear_recurrence(ones(3), ones(3), 0)
    alive = weakref.ref(h)
    del h
    assert alive() is None


def test_a_subclass_is_kept():
    class Tagged(torch.Tensor):
        pass

    x = ones(3).as_subclass(Tagged)
    assert type(y := ops.cumprod(x)) is Tagged
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [3, 2, 1]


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
    two = torch.from_numpy(np.broadcast_to(2.0, ())).to(results[0].device)
    got = grad([two.expand(y.shape) for y in results])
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


def test_a_lazy_zero_with_an_offset_is_a_gradient():
    a, b = (torch.ones(2, requires_grad=True) for _ in range(2))
    torch.cat([a, ops.cumsum(b, 0)]).sgn().sum().backward()
    assert b.grad.tolist() == [0, 0]


def test_the_plain_functions_take_the_host_tensors_of_an_old_pytorch():
    program = """
import torch, gradops
torch.__version__ = "2.1.0+cpu"
del torch.OutOfMemoryError
print(gradops.cumsum(torch.ones(2)))
"""
    assert output_of(program) == ["[1.", "2.]"]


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
    assert ops.sum(ones(2, 3), np.array(1)).tolist() == [3, 3]
    for shape in (np.array([2]), np.array(2), torch.tensor([2]), torch.Size([2]), [2], 2):
        assert ops.expand(ones(1), shape).tolist() == [1, 1]
    assert ops.linear_recurrence([2**70], ones(1), 0, initial=2**63).item() == 2.0**133
    (got,) = torch.autograd.grad(ops.index_add(1.0, 0, value := ones()), value)
    assert got == 1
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
        (lambda x: ops.segment_max(x, [0] * 3, 2, fill_value=x), ValueError, "expected a scalar"),
        (lambda x: ops.masked_select(x.int(), x > 0, fill_value=x[0]), TypeError, "fill_value"),
        (lambda x: ops.stack(None), TypeError, "stack: xs is NoneType"),
        (lambda x: ops.index_add(x, None, x), TypeError, "index_add: index has .* object"),
        (lambda x: ops.cumsum(x, torch.tensor(0.0)), TypeError, "cumsum: axis is 0.0"),
        (lambda x: ops.cumsum(x, torch.tensor([0])), TypeError, "cumsum: axis is tensor"),
        (lambda x: ops.cumsum(x, 2**70), ValueError, "cumsum: axis is 1180"),
        (lambda x: ops.cumsum(x, dtype=[]), TypeError, r"cumsum: dtype is \[\]"),
        (lambda x: ops.segment_sum(x, [0] * 3), TypeError, "segment_sum: .*num_segments is needed"),
        (lambda x: ops.index_select(x), TypeError, "index_select: missing .*index"),
        (lambda x: ops.stack([]), ValueError, "stack: xs is empty"),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call(ones(3))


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


def test_python_integers_are_cast_by_value():
    x = torch.zeros(2, dtype=torch.uint8)
    assert ops.masked_scatter(x, [True, False], [200]).tolist() == [200, 0]
    assert ops.masked_scatter(x, [False, False], []).tolist() == [0, 0]
    assert ops.put_along_axis(x.bool(), [0], 1).tolist() == [True, False]
    for function in (ops.index_add, ops.put_along_axis):
        for value in (200, [200]):
            with pytest.raises(ValueError, match="value holds 200, which does not fit in int8"):
                function(x.char(), [0], value)
