"""What only a real GPU shows of PyTorch's tensors: its allocator, streams, graphs and autograd."""

import gc
from functools import partial

import numpy as np
import pytest
from adapters.calls import FORWARD, calls
from support.cuda import LIBRARIES

import gradops

if "torch" not in [library.name for library in LIBRARIES]:
    pytest.skip("needs GRADOPS_TEST_CUDA=torch", allow_module_level=True)

import torch
from adapters.tensors import tensor

import gradops.torch as ops

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
SLEEP_CYCLES = 2 * 10**9  # about a second


def on_gpu(value):
    return tensor(value) if isinstance(value, np.dtype) else tensor(value).cuda()


def passes(name):
    """For each sample: its inputs, and a forward pass whose other arrays are on the GPU already."""
    for call in calls(name, "float32"):
        if name == "masked_select" and "size" not in call.arguments[1]:
            continue
        known = {}

        def convert(x, known=known):
            return known[id(x)] if id(x) in known else known.setdefault(id(x), on_gpu(x))

        inputs = [on_gpu(x).requires_grad_() for x in call.inputs]
        yield inputs, lambda *xs, call=call, convert=convert: call.run(ops, xs, convert)


def step(forward, inputs):
    results = forward(*inputs)
    grads = torch.autograd.grad(results, inputs, [y.detach().clamp(-9, 9) for y in results])
    return [each.detach() for each in (*results, *grads)]


def assert_equal(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", FORWARD)
def test_both_passes_in_a_cuda_graph(name):
    for inputs, forward in passes(name):
        with LIBRARIES[0].side_stream():
            step(forward, inputs)
        got, replay = LIBRARIES[0].capture(partial(step, forward, inputs))
        for x in inputs:
            x.data.mul_(0.75)
        replay()
        assert_equal(got, step(forward, inputs))


def model(table, index, offsets):
    rows = ops.linear_recurrence(0.9, ops.index_select(table, index), 0, offsets=offsets)
    first, second, third = ops.unstack(ops.segment_max(ops.cumsum(rows, 0), index, 9), 1)
    return (ops.masked_select(first * second, third > 0, size=5),)


def model_arguments(seed=0):
    torch.manual_seed(seed)
    index, offsets = torch.randint(9, (40,)).cuda(), torch.tensor([0, seed, 40]).cuda()
    return torch.randn(9, 3, device="cuda", requires_grad=True), index, offsets


def test_reduce_overhead_replays_graphs_and_reports_a_bad_index():
    compiled = torch.compile(model, mode="reduce-overhead", fullgraph=True)
    torch._dynamo.utils.counters.clear()
    for seed in range(5):
        table, *rest = model_arguments(seed)
        got = [x.clone() for x in step(lambda x, rest=rest: compiled(x, *rest), [table])]
        assert_equal(got, step(lambda x, rest=rest: model(x, *rest), [table]))
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    rest[0][3] = 9
    step(lambda x: compiled(x, *rest), [table])  # only a replay gets past this
    with pytest.raises(IndexError, match="index_select: index 9 is out of bounds"):
        gradops.synchronize()


def returns_while_the_gpu_is_busy(function):
    torch.cuda._sleep(SLEEP_CYCLES // 4)
    (event := torch.cuda.Event()).record()
    function()
    is_busy = not event.query()
    torch.cuda.synchronize()
    return is_busy


@pytest.mark.parametrize("way", ["eager", "create_graph", "compiled"])
def test_a_backward_pass_does_not_wait(way):
    function = torch.compile(model, fullgraph=True) if way == "compiled" else model
    for is_warm in (False, True):
        table, *rest = model_arguments()
        loss = function(table, *rest)[0].sum() + ops.masked_select(table, table > 0).sum()

        def backward(loss=loss, table=table):
            torch.autograd.grad(loss, table, create_graph=way == "create_graph")

        assert returns_while_the_gpu_is_busy(backward) or not is_warm
    assert not returns_while_the_gpu_is_busy(lambda: ops.index_select(table, rest[0]))


@pytest.mark.parametrize("initial", [0, np.float32(2), 0.5])
def test_a_backward_pass_with_scalars_and_casts_is_captured(initial):
    inputs = [torch.ones(5, dtype=x).cuda().requires_grad_() for x in (torch.float32, torch.half)]
    passes = partial(step, lambda a, b: [ops.linear_recurrence(a, b, 0, initial=initial)], inputs)
    with LIBRARIES[0].side_stream():
        want = passes()
    got, replay = LIBRARIES[0].capture(passes)
    replay()
    assert_equal(got, want)


def test_the_derivative_of_a_selections_gradient_does_not_wait():
    x, mask = torch.ones(3, device="cuda", requires_grad=True), torch.tensor([1, 0, 1]).cuda() > 0
    for is_warm in (False, True):
        (grad,) = torch.autograd.grad((ops.masked_select(x, mask) ** 2).sum(), x, create_graph=True)
        # Not `backward`, whose second call adds to x.grad: to load a new kernel can wait.
        backward = partial(torch.autograd.grad, grad.sum(), x)
        assert returns_while_the_gpu_is_busy(backward) or not is_warm


def test_a_compiled_gradient_checks_the_index_of_its_unused_forward():
    gradient = torch.func.grad(lambda x, index: ops.index_select(x, index).sum())
    with pytest.raises(IndexError, match="index 7 is"):
        torch.compile(gradient, fullgraph=True)(torch.ones(3).cuda(), torch.tensor([1, 7]).cuda())


def test_an_eager_call_raises_a_graphs_bad_offsets():
    x, offsets = torch.ones(5, device="cuda"), torch.tensor([0, 2, 5]).cuda()
    _, replay = LIBRARIES[0].capture(lambda: ops.cumsum(x, 0, offsets=offsets))
    offsets[1] = 6
    replay()
    with pytest.raises(ValueError, match="offsets"):
        ops.cumsum(x)


def test_a_lazy_zero_with_an_offset_is_a_gradient():
    a, b = (torch.ones(2, device="cuda", requires_grad=True) for _ in range(2))
    torch.cat([a, ops.cumsum(b, 0)]).sgn().sum().backward()
    assert b.grad.tolist() == [0, 0]


def test_pinned_arguments_are_read_and_a_bad_index_is_seen_on_a_busy_stream():
    a, b = torch.ones(1 << 16, device="cpu").pin_memory(), torch.ones(1 << 16, device="cuda")
    out, index = torch.zeros(2, device="cuda"), torch.tensor([0, 1 << 16]).cuda()
    for _ in range(2):
        torch.cuda._sleep(SLEEP_CYCLES // 8)
        h = gradops.linear_recurrence(a.fill_(1), b, 0)
        a.zero_()
        with pytest.raises(IndexError, match="index 65536 is"):
            gradops.index_select(b, index, out=out)
        assert (h[-1].item(), out.tolist()) == (1 << 16, [0, 0])


def test_work_goes_on_the_current_stream():
    x, side = torch.zeros(1000, device="cuda"), torch.cuda.Stream()
    gradops.cumsum(x.add_(0))
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLEEP_CYCLES // 4)
        y = gradops.cumsum(x.add_(1))
        assert not side.query()
        assert y[-1].item() == 1000


def test_memory_is_pytorchs_and_scratch_goes_back():
    x, index = torch.ones(1 << 20, device="cuda"), torch.randint(1 << 19, (1 << 20,)).cuda()

    def requested():
        """What is allocated also depends on the free blocks and the garbage of earlier tests."""
        return torch.cuda.memory_stats()["requested_bytes.all.current"]

    gc.collect()
    before = requested()
    y = gradops.segment_sum(x, index, 1 << 19)
    assert requested() - before == y.nbytes
    assert y.resize_(5).is_contiguous() and not y._is_view()


def test_lack_of_memory_is_both_kinds_of_error():
    most = torch.cuda.get_device_properties(0).total_memory - (1 << 20)
    with pytest.raises(MemoryError, match=r"^expand: CUDA out of memory") as caught:
        gradops.expand(torch.ones(1, dtype=torch.uint8, device="cuda"), most)
    assert isinstance(caught.value, torch.OutOfMemoryError)
    assert gradops.sum(torch.ones(3, device="cuda")).item() == 3


def test_the_plain_functions_do_not_lose_a_gradient():
    x = torch.ones(3, device="cuda", requires_grad=True)
    with pytest.raises(TypeError, match=r"cumsum: .*requires a gradient"):
        gradops.cumsum(x)
    y = x.exp()
    with torch.no_grad():
        assert gradops.cumsum(x, out=y) is y
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_lazy_and_sparse_tensors():
    z = torch.tensor([1 + 2j, 3 + 4j], device="cuda")
    assert gradops.cumsum(z.conj()).tolist() == [1 - 2j, 4 - 6j]
    assert gradops.cumsum(z.conj().imag).tolist() == [-2, -6]
    with pytest.raises(ValueError, match="out is read-only"):
        gradops.cumsum(z, out=torch.empty_like(z).conj())
    with pytest.raises(TypeError, match=r"cumsum: .*no plain memory"):
        gradops.cumsum(z.to_sparse())
    with pytest.raises(TypeError, match=r"cumsum: .*float8"):
        gradops.cumsum(z.real.to(torch.float8_e5m2))


def test_a_host_tensor_beside_cuda_ones_gets_its_gradient_on_the_host():
    a, b = torch.full((3,), 2.0, device="cpu", requires_grad=True), torch.ones(3, device="cuda")
    (h := ops.linear_recurrence(a, b, 0)).sum().backward()
    assert (h.is_cuda, a.grad.is_cuda, a.grad.tolist()) == (True, False, [0, 3, 3])


def test_rocm_is_refused(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "6.4")
    for module in (gradops, ops):
        with pytest.raises(gradops.DeviceError, match=r"mean: .* ROCm"):
            module.mean(torch.ones(13, 17, device="cuda"))


@pytest.mark.parametrize(
    ("rows", "width", "taken"), [(2**21, 4, 1), (2**21, 5, 0), (2**20, 64, 0), (2**20, 129, 1)]
)
def test_accelerate_takes_many_rows_or_many_elements(rows, width, taken):
    x, index = torch.ones(9, width, device="cuda"), torch.arange(rows, device="cuda") % 9
    with gradops.torch.accelerate() as report:
        x.index_select(0, index)
    assert report.accelerated["index_select"] == taken
