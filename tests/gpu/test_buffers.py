"""Where results are allocated, and which buffers an argument may lie in."""

import numpy as np
import pytest
from support import variants
from support.arrays import assert_same_bits, exact
from support.fresh_python import output_of

import gradops

X = exact((40, 8))


@pytest.fixture
def pool(queue):
    from gradops._opencl.memory import pool_for

    gradops.empty_cache()
    return pool_for(queue.device)


def test_results_come_from_the_arguments_allocator(cl, queue):
    allocator = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
    x = cl.array.to_device(queue, X, allocator=allocator)
    results = [gradops.expand(x, X.shape) for _ in range(3)]
    assert allocator.active_blocks == 4
    assert all(result.allocator is allocator for result in results)
    assert_same_bits(results[-1].get(), X)


def test_temporaries_do_not_come_from_the_arguments_allocator(cl, queue):
    sizes, immediate = [], cl.tools.ImmediateAllocator(queue)
    x = cl.array.to_device(queue, X.ravel())[::2]
    x.allocator = lambda size: sizes.append(size) or immediate(size)
    result = gradops.masked_select(x, np.ones(x.size, bool), size=3)
    assert sizes == [result.nbytes]


def test_a_buffer_is_reused_only_once_its_last_view_is_gone(pool):
    x = gradops.to_device(X)
    piece = gradops.unstack(x)[3]
    address = piece.base_data.int_ptr
    assert gradops.expand(x, X.shape).base_data.int_ptr != address
    assert_same_bits(gradops.to_host(piece), X[3])
    del piece
    assert gradops.expand(x, X.shape).base_data.int_ptr == address


def test_a_buffer_that_another_queue_has_used_is_not_reused(cl, queue, pool):
    x = gradops.to_device(X)
    result = gradops.expand(x.with_queue(cl.CommandQueue(queue.context)), X.shape)
    held = pool.held
    del x
    assert pool.held == held
    assert_same_bits(result.get(), X)


def test_the_pool_keeps_to_its_cap_and_can_be_emptied(pool, monkeypatch):
    monkeypatch.setattr(pool, "cap", 1 << 20)
    results = [gradops.to_device(np.zeros(n, np.uint8)) for n in (300_000, 400_000, 2_000_000) * 3]
    del results
    assert 300_000 <= pool.held <= 1 << 20
    gradops.empty_cache()
    assert pool.held == 0


@pytest.mark.parametrize("setting", [{}, {"GRADOPS_CACHE_BYTES": "0"}], ids=["default", "off"])
def test_the_cap_comes_from_the_environment(queue, setting):
    code = """
        import gradops
        from gradops._opencl.memory import pool_for
        pool = pool_for(gradops.to_device([1, 2]).queue.device)
        print(pool.cap, pool.held > 0)
    """
    cap = 0 if setting else queue.device.global_mem_size // 8
    reported_cap, holds = output_of(code, **setting)
    # PoCL derives its memory from what the system has free.
    assert int(reported_cap) == pytest.approx(cap, rel=0.5)
    assert holds == str(not setting)


def test_a_failed_allocation_empties_the_pool_and_tries_again(cl, queue, pool):
    gradops.to_device(X)
    seen = []

    def allocate(size):
        seen.append(pool.held)
        return cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 0)  # which every driver refuses

    x = cl.array.to_device(queue, X)
    x.allocator = allocate
    with pytest.raises(MemoryError, match=rf"expand.*\b{X.nbytes}\b"):
        gradops.expand(x, X.shape)
    assert [held > 0 for held in seen] == [True, False]


def test_a_result_beyond_the_largest_buffer(queue):
    size = queue.device.max_mem_alloc_size + 1
    with pytest.raises(MemoryError, match=rf"expand.*\b{size}\b"):
        gradops.expand(gradops.to_device(np.uint8(1)), (size,))


def test_a_sub_buffer_overlaps_its_parent(cl, queue):
    skipped = queue.device.mem_base_addr_align // 32  # the least offset, in float32
    count = 4 * skipped
    for _ in range(2):
        whole = cl.array.to_device(queue, np.arange(skipped + count, dtype=np.float32))
        region = whole.data.get_sub_region(4 * skipped, 4 * count)
        out = cl.array.Array(queue, (count,), np.float32, data=region)
        gradops.index_select(whole, np.arange(count)[::-1], out=out)
        assert gradops.to_host(out).tolist() == list(range(count))[::-1]


@pytest.mark.parametrize("cut", [lambda b: b.get_sub_region(0, 4096), lambda b: b[0:4096]])
def test_a_sub_buffer_outlives_its_result(cl, queue, cut):
    one = gradops.to_device(np.float32(1))
    part = cl.array.Array(queue, (1024,), np.float32, data=cut(gradops.expand(one, (2048,)).data))
    gradops.expand(gradops.to_device(np.float32(2)), (2048,)).finish()
    assert (part.get() == 1).all()


def test_memory_of_the_host_at_an_odd_address(cl, queue):
    memory = exact(70_001)
    flags = cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR
    buffer = cl.Buffer(queue.context, flags, hostbuf=memory[1:])
    x = cl.array.Array(queue, (70_000,), np.float32, data=buffer)
    assert_same_bits(gradops.expand(x, x.shape).get(), memory[1:])
    with pytest.raises(ValueError, match="read-only"):
        gradops.expand(np.float32(1), x.shape, out=x)


@pytest.mark.parametrize(
    ("layout", "word"),
    [
        ({"dtype": ">f4"}, "byte-swapped"),
        ({"dtype": "f4", "offset": 2}, "misaligned"),
        ({"dtype": "f4", "strides": (6,)}, "misaligned"),
    ],
    ids=["byte-swapped", "offset", "stride"],
)
def test_layouts_that_no_kernel_can_read(cl, queue, layout, word):
    x = cl.array.Array(queue, (4,), data=gradops.to_device(X).base_data, **layout)
    with pytest.raises(TypeError, match=f"cumsum.*{word}"):
        gradops.cumsum(x)


def test_shared_virtual_memory_is_refused(cl, queue):
    from pyopencl.characterize import has_coarse_grain_buffer_svm

    if not has_coarse_grain_buffer_svm(queue.device):
        pytest.skip("the device has no shared virtual memory")
    allocator = cl.tools.SVMAllocator(queue.context, queue=queue)
    with pytest.raises(TypeError, match=r"cumsum.*shared virtual memory"):
        gradops.cumsum(cl.array.empty(queue, 4, np.float32, allocator=allocator))


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "complex64"])
def test_a_fill_that_reaches_too_far_for_the_driver(dtype):
    """slow/huge/test_opencl.py has the real size."""
    with variants.limited(fill_bytes=64):
        nothing = gradops.to_device(np.ones(0, dtype))
    got = gradops.masked_select(nothing, np.ones(0, bool), size=1001, fill_value=7)
    assert_same_bits(gradops.to_host(got), np.full(1001, 7, dtype))
