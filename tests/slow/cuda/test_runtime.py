"""CUDA arrays of any library: streams, threads, captured graphs, and what goes wrong."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gradops._ext.cuda.call import OPENED
from support import every_kernel, fresh_python, plans, shaped, stalled, twins, variants
from support.arrays import assert_same_bits, exact, random_index, random_mask
from support.backends import arrays_in, cuda_backend
from support.cuda import LIBRARIES

import gradops
from gradops._core.context import device_array
from gradops._ext.cuda import launch

X, INDEX = exact((5, 3)), np.array([4, 0, 4])


@pytest.fixture
def limit(cuda, monkeypatch):
    cuda.run("cumsum", X)
    (gpu,) = OPENED.values()
    return lambda **changes: monkeypatch.setattr(gpu, "limits", gpu.limits._replace(**changes))


@pytest.fixture
def waits(monkeypatch):
    """A list that grows whenever a call waits for the GPU."""
    found = []
    for name in ("collect", "wait_for_stream"):
        wait = getattr(launch, name)
        monkeypatch.setattr(launch, name, lambda *x, wait=wait: found.append(x) or wait(*x))
    return found


def assert_as_on_cpu(cuda, got, name, args, options):
    want = getattr(gradops, name)(*args, **options)
    assert all(map(cuda.library.holds, arrays_in(got)))
    for x, y in zip(arrays_in(cuda.get(got)), arrays_in(want), strict=True):
        assert_same_bits(x, y, name)


@pytest.mark.parametrize("case", every_kernel.CASES)
def test_every_kernel_has_the_bits_of_the_cpu(cuda, case, limit):
    changes, calls = every_kernel.limits_and_calls(case)
    limit(**changes | {"float64": True})
    with cuda.enter():
        for name, args, options in every_kernel.share_of(case, calls):
            held = cuda.put((args, options))
            assert_as_on_cpu(cuda, getattr(gradops, name)(*held[0], **held[1]), name, args, options)


def capturable(calls):
    return [each for each in calls if each[0] != "masked_select" or "size" in each[2]]


def test_a_graph_replays_every_operation_on_new_values(cuda):
    calls = capturable(shaped.calls((3, 19, 5)))
    placed = cuda.put(calls)
    results, replay = cuda.library.capture(
        lambda: [getattr(gradops, name)(*args, **options) for name, args, options in placed]
    )
    for array, held in zip(arrays_in(calls), arrays_in(placed), strict=True):
        if array.dtype.kind == "f" and array.flags.c_contiguous and array.flags.writeable:
            cuda.library.assign(held, np.flip(array).copy())
    replay()
    for got, call in zip(results, cuda.get(placed), strict=True):
        assert_as_on_cpu(cuda, got, *call)


def test_a_graph_keeps_its_own_copy_of_host_arguments(cuda):
    x, index = cuda.put(X), random_index(1001, 5)
    want = gradops.linear_recurrence(0.5, X[index], 0, initial=[1, 2, 3])
    got, replay = cuda.library.capture(
        lambda: gradops.linear_recurrence(0.5, gradops.index_select(x, index), 0, initial=[1, 2, 3])
    )
    index[:] = 0
    replay()
    assert_same_bits(cuda.get(got), want)


def test_a_graph_serves_segments_of_any_length(cuda):
    x, offsets = exact(70_000), np.arange(0, 70_001, 700)
    placed = cuda.put((x, offsets))
    names = "cumsum", "logcumsumexp"
    results, replay = cuda.library.capture(
        lambda: [getattr(gradops, name)(placed[0], offsets=placed[1]) for name in names]
    )
    for bounds in (offsets, np.r_[0:100, 70_000]):
        cuda.library.assign(placed[1], bounds)
        replay()
        for got, name in zip(results, names, strict=True):
            assert_as_on_cpu(cuda, got, name, [x], {"offsets": bounds})


def scan(x, offsets):
    return gradops.cumprod(x, 0, offsets=offsets)


MASK = np.array([1, 1, 0, 1, 0], bool)
SPOILED = {
    "gather": (gradops.index_select, INDEX, [4, -(2**62), 0]),
    "scatter": (lambda x, index: gradops.index_add(x, index, x[:3]), INDEX, [1, 5, 1]),
    "segments": (lambda x, index: gradops.segment_max(x[:3], index, 5), INDEX, [1, -1, 1]),
    "start": (scan, [0, 2, 5], [-(2**40), 2, 5]),
    "fall": (scan, [0, 2, 2, 5], [0, 2**40, 3, 5]),
    "end": (lambda x, offsets: gradops.cumsum(x, 0, offsets=offsets), [0, 2, 5], [0, 2, 2**40]),
    "bounds": (
        lambda x, offsets: gradops.segment_softmax(x, offsets=offsets),
        [0, 2, 5],
        [0, 7, 5],
    ),
    "single": (lambda x, offsets: scan(x[:0], offsets), [0], [3]),
    "count": (lambda x, mask: gradops.masked_select_grad(x[0], mask, (5,)), MASK, ~MASK),
}


@pytest.mark.parametrize("next_call", ["synchronize", "cumsum"])
@pytest.mark.parametrize("case", SPOILED)
def test_a_graphs_bad_value_raises_the_cpus_error_later(cuda, case, next_call):
    function, good, bad = SPOILED[case]
    with pytest.raises((IndexError, ValueError)) as on_cpu:
        function(X, np.array(bad))
    x, held = cuda.put((X, np.array(good)))
    got, replay = cuda.library.capture(lambda: function(x, held))
    plans.forget()
    cuda.library.assign(held, np.array(bad))
    replay()
    with pytest.raises(on_cpu.type) as later:
        getattr(gradops, next_call)(*[x] * (next_call == "cumsum"))
    assert str(later.value) == str(on_cpu.value)
    cuda.library.assign(held, np.array(good))
    replay()
    gradops.synchronize()
    assert_same_bits(cuda.get(got), function(X, np.array(good)))


def test_a_selection_of_no_fixed_size_is_refused_and_the_capture_goes_on(cuda):
    x, mask = cuda.put((X, X > 0))

    def captured():
        with pytest.raises(
            gradops.DeviceError, match=r"masked_select: .*captured; expected a size"
        ):
            gradops.masked_select(x, mask)
        return gradops.masked_select(x, mask, size=20, fill_value=7)

    got, replay = cuda.library.capture(captured)
    replay()
    assert_same_bits(cuda.get(got), twins.masked_select(X, X > 0, size=20, fill_value=7))


def test_only_checks_and_unknown_sizes_wait(cuda, waits):
    for name, args, options in shaped.calls((3, 19, 5)):
        checks = (
            name.startswith(("index", "take", "put", "segment", "masked")) or "offsets" in options
        )
        checks = 2 if name.startswith("embedding_bag") else checks  # both once all is queued
        arguments = cuda.put(args), cuda.put(options)
        waits.clear()
        getattr(gradops, name)(*arguments[0], **arguments[1])
        assert len(waits) <= checks * ("size" not in options), name


def test_a_selection_of_a_known_size_from_one_repeated_value_does_not_wait(cuda, waits):
    x, mask = cuda.put((np.broadcast_to(np.float32(1), 3), np.array([True, False, True])))
    waits.clear()
    selected = gradops.masked_select(x, mask, size=2)
    assert not waits
    assert cuda.get(selected).tolist() == [1, 1]


def test_a_call_with_an_index_does_not_wait(cuda, waits):
    x, index = cuda.put(X), gradops.Index(cuda.put(INDEX), 5)
    waits.clear()
    gradops.segment_softmax(gradops.index_select(x, index), index)
    gradops.embedding_bag_grad(
        gradops.embedding_bag(x, index, segments=index), x, index, segments=index
    )
    assert not waits


def test_a_few_rows_are_added_into_a_view_on_the_gpu(cuda):
    memory, value = exact(4000), exact((3, 20))
    held, view = cuda.share(memory, memory.reshape(100, 40)[:, ::2])
    index, terms = cuda.put((INDEX, value))
    _, replay = cuda.library.capture(lambda: gradops.index_add(view, index, terms, out=view))
    replay()
    np.add.at(memory.reshape(100, 40)[:, ::2], INDEX, value)
    assert_same_bits(cuda.get(held), memory)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "int64", "complex128"])
def test_a_fill_of_any_start_and_length(cuda, dtype):
    memory, none = exact(40, dtype), np.zeros(1, bool)
    for start, size in [(0, 1), (1, 2), (3, 37), (5, 16)]:
        held, out = cuda.share(memory, memory[start : start + size])
        gradops.masked_select(out[:0], cuda.put(none[:0]), size=size, fill_value=77, out=out)
        want = memory.copy()
        want[start : start + size] = 77
        assert_same_bits(cuda.get(held), want)


def test_threads_with_streams_of_their_own(cuda):
    x, mask = exact(5000), random_mask(5000)

    def work(seed):
        index = random_index(900 + seed, 5000)
        with cuda.enter():
            for _ in range(5):
                cuda.check("index_add", x, index, x[: len(index)])
                cuda.check("masked_select", x + seed, mask)
                with pytest.raises(IndexError, match=f"index {5000 + seed} is"):
                    cuda.run("index_select", x, np.array([0, 5000 + seed]))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(8)))


def test_host_arguments_are_uploaded_and_the_current_device_is_ignored(cuda):
    got = gradops.index_add(X[::-1], cuda.put(INDEX), [[1, 2, 3]] * 3)
    assert_as_on_cpu(cuda, got, "index_add", (X[::-1], INDEX, [[1, 2, 3]] * 3), {})


def test_two_gpus_are_refused(cuda):
    elsewhere = device_array("", cuda.put(INDEX))
    elsewhere.gpu = 1
    with pytest.raises(ValueError, match="index_select: the arrays are on GPUs 0 and 1"):
        gradops.index_select(cuda.put(X), elsewhere)


def test_cuda_beside_opencl_is_refused(cuda):
    x, index = gradops.to_device(cuda.put(X), variants.best_device()), cuda.put(INDEX)
    for arguments in [(x, index), (cuda.put(X), gradops.to_device(INDEX))]:
        with pytest.raises(ValueError, match="index_select: there are both CUDA and OpenCL"):
            gradops.index_select(*arguments)


def test_an_impossible_size_is_refused_and_the_gpu_goes_on(cuda):
    with pytest.raises(MemoryError, match=r"^expand: "):
        gradops.expand(cuda.put(X), (2**40, 5, 3))
    cuda.check("cumsum", X)


def after_fork(name):
    cuda = cuda_backend(next(each for each in LIBRARIES if each.name == name))
    gradops.cumsum(x := cuda.put(X))
    if not (child := os.fork()):
        try:
            gradops.synchronize()
            gradops.cumsum(x)
        except gradops.DeviceError as error:
            print(error, flush=True)
        os._exit(0)
    os.waitpid(child, 0)
    cuda.check("cumsum", X)


def test_use_after_a_fork_is_refused(cuda):
    names = os.environ["GRADOPS_TEST_CUDA"]
    words = fresh_python.run(after_fork, cuda.library.name, GRADOPS_TEST_CUDA=names)
    assert "cumsum: CUDA cannot be used in a process forked" in " ".join(words)


def test_missing_bindings_are_named():
    error = fresh_python.error_of("""
        import sys; sys.modules["cuda"] = None
        import numpy, gradops
        from gradops._ext.cuda.arrays import CudaArray
        gradops.cumsum(CudaArray(None, 0, 0, None, None))
    """)
    assert error.startswith("gradops.DeviceError: cumsum: CUDA arrays need NVIDIA's cuda-bindings")


@pytest.mark.parametrize("how", stalled.STALLS)
def test_a_scan_whose_work_groups_wait_in_vain(cuda, how, limit, monkeypatch):
    limit(**stalled.LIMITS)
    planned = stalled.stall(monkeypatch, how, "_cuda.compiler")
    stalled.check_sums(cuda, (2, stalled.LONG, 3), exclusive=True, reverse=True)
    assert planned
