"""Device arrays stay on the caller's queue, and calls keep their place among its events."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from support import twins
from support.arrays import assert_same_bits, exact, random_index, random_mask

import gradops

X = exact((40, 9))


@pytest.fixture(params=["in-order", "out-of-order"])
def own_queue(request, cl, queue):
    flag = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    if request.param == "in-order":
        return cl.CommandQueue(queue.context)
    if not queue.device.queue_properties & flag:
        pytest.skip("the device has no out-of-order queues")
    return cl.CommandQueue(queue.context, properties=flag)


def test_results_stay_on_the_first_queue_among_the_arguments(cl, queue, own_queue):
    x, index = cl.array.to_device(own_queue, X), gradops.to_device(np.array([3, 1]))
    with gradops.device("cpu"):
        assert gradops.index_select(x, index).queue == own_queue
        assert gradops.index_select(x.with_queue(None), index).queue == queue
        assert gradops.index_select(X, index.with_queue(own_queue)).queue == own_queue


def test_an_out_keeps_one_event_however_often_it_is_written(cl, own_queue):
    """PyOpenCL blocks on an array that has a dozen."""
    x, out = cl.array.to_device(own_queue, X), cl.array.empty(own_queue, X.shape, X.dtype)
    for _ in range(20):
        gradops.expand(x, X.shape, out=out)
        assert len(out.events) == 1
    assert_same_bits(out.get(), X)


def test_arrays_without_a_queue_run_in_their_own_context(cl, queue):
    context = cl.Context([queue.device])
    x = cl.array.to_device(cl.CommandQueue(context), X).with_queue(None)
    result = gradops.expand(x, X.shape)
    assert result.context == result.queue.context == context
    assert_same_bits(result.get(), X)
    with pytest.raises(ValueError, match="contexts"):
        gradops.stack([x, gradops.to_device(X)])


def test_a_device_context_or_queue_names_a_device(queue, own_queue):
    for spec in (queue.device, queue.context, own_queue):
        with gradops.device(spec) as device:
            assert device.queue.device == queue.device
            assert_same_bits(gradops.expand(X, X.shape), X)
    assert gradops.to_device(X, own_queue).queue == own_queue


@pytest.mark.parametrize("gated", ["x", "out"])
def test_a_call_waits_for_events_without_blocking(cl, queue, own_queue, gated):
    """Twice, since a repeated call takes another way."""
    other = cl.CommandQueue(queue.context)
    for _ in range(2):
        x, out = cl.array.to_device(own_queue, X), cl.array.to_device(own_queue, X)
        late, gate = cl.array.to_device(other, -X), cl.UserEvent(queue.context)
        arrays = {"x": x, "out": out}
        target = arrays[gated]
        target.add_event(cl.enqueue_copy(other, target.data, late.data, wait_for=[gate]))
        other.flush()
        with ThreadPoolExecutor(1) as pool:  # on llvmpipe the call itself waits
            try:
                issued = pool.submit(gradops.expand, shape=X.shape, **arrays)
                if wait([issued], 2).done:
                    own_queue.flush()
                    time.sleep(0.05)
                    status = out.events[-1].command_execution_status
                    assert status != cl.command_execution_status.COMPLETE
            finally:
                gate.set_status(cl.command_execution_status.COMPLETE)
            issued.result()
        assert_same_bits(out.with_queue(other).get(), -X if gated == "x" else X)


def test_an_array_whose_event_has_failed_is_refused(cl, queue):
    x, gate = gradops.cumsum(gradops.to_device(X)), cl.UserEvent(queue.context)
    x.add_event(gate)
    gate.set_status(-1)
    for function in (gradops.cumsum, gradops.to_host):
        with pytest.raises(gradops.DeviceError, match="an event of a device array failed"):
            function(x)


def test_an_out_is_not_written_while_an_earlier_call_reads_it(cl, queue, own_queue):
    """That call is held up by its own `out`. The writer is on its queue, or on another."""
    if queue.device.name.startswith("llvmpipe"):
        pytest.skip("every call there has finished when it returns")
    for writer in (own_queue, queue, queue):
        x, copy = cl.array.to_device(own_queue, X), cl.array.to_device(own_queue, 0 * X)
        other, gate = cl.array.to_device(writer, -X), cl.UserEvent(queue.context)
        copy.add_event(gate)
        try:
            gradops.expand(x, X.shape, out=copy)
            gradops.expand(other, X.shape, out=x.with_queue(writer))
            writer.flush()
            time.sleep(0.05)
        finally:
            gate.set_status(cl.command_execution_status.COMPLETE)
        assert_same_bits(copy.get(), X)
        assert_same_bits(x.get(), -X)


@pytest.mark.filterwarnings("error")
def test_queues_that_have_ended_are_not_kept_by_an_array_that_they_read(cl, queue):
    x = gradops.to_device(X)
    for _ in range(100):
        with cl.CommandQueue(queue.context) as brief:
            gradops.expand(x.with_queue(brief), X.shape)
    assert len(x.data.gradops_readers) < 40
    gradops.expand(-X, X.shape, out=x)
    gradops.synchronize()
    assert len(x.data.gradops_readers) == 1


def test_a_chain_of_calls_keeps_its_order(cl, own_queue):
    """Each operation here takes several launches."""
    x, index, mask = exact(70_000), random_index(70_000, 70_000), random_mask(70_000)

    def chain(ops, x, index, mask):
        y = ops.index_add(x, index, x)
        y = ops.masked_select_grad(ops.masked_select(y, mask), mask, x.shape)
        return ops.unstack(ops.stack([y, ops.cumsum_grad(y, 0)]))[1]

    result = chain(gradops, *(cl.array.to_device(own_queue, a) for a in (x, index, mask)))
    result.finish()
    assert_same_bits(gradops.to_host(result), chain(twins, x, index, mask))


def test_a_host_argument_has_been_read_when_the_call_returns(cl, own_queue):
    value, x = X.copy(), cl.array.to_device(own_queue, X)
    result = gradops.index_add(x, np.arange(len(X)), value)
    value[...] = 0
    assert_same_bits(gradops.to_host(result), 2 * X)


def test_synchronize_waits_for_every_queue_that_was_used(cl, own_queue):
    result = gradops.cumsum(cl.array.to_device(own_queue, exact(70_000)))
    gradops.synchronize()
    assert result.events[-1].command_execution_status == cl.command_execution_status.COMPLETE


def test_synchronize_waits_for_a_queue_that_is_no_longer_remembered(cl, queue):
    from gradops._opencl.queues import REMEMBERED_QUEUES

    first, *others = [cl.CommandQueue(queue.context) for _ in range(REMEMBERED_QUEUES + 2)]
    gradops.to_device(X, first)
    gate = cl.UserEvent(queue.context)
    pending = cl.enqueue_marker(first, [gate])
    for other in others:
        gradops.to_device(X, other)
    threading.Timer(0.2, gate.set_status, [cl.command_execution_status.COMPLETE]).start()
    gradops.synchronize()
    assert pending.command_execution_status == cl.command_execution_status.COMPLETE


def test_a_queue_in_use_never_gets_a_second_lock(cl, queue):
    from gradops._opencl.queues import REMEMBERED_QUEUES, state_of

    own = cl.CommandQueue(queue.context)
    with ThreadPoolExecutor(8) as pool:
        in_use = set(pool.map(state_of, [own] * 8))
    for _ in range(REMEMBERED_QUEUES + 1):
        state_of(cl.CommandQueue(queue.context))
    assert in_use == {state_of(cl.CommandQueue.from_int_ptr(own.int_ptr))}


def test_the_queue_that_produces_an_argument_is_flushed(cl, queue):
    """After `with_queue`, only its events know that queue. Twice: planned, then replayed.

    A driver that submits nothing unasked, such as Rusticl, would wait for ever.
    """
    producer = cl.CommandQueue(queue.context)
    for _ in range(2):
        x, source = cl.array.empty(producer, X.shape, X.dtype), cl.array.to_device(producer, X)
        x.add_event(cl.enqueue_copy(producer, x.data, source.data))
        assert_same_bits(gradops.expand(x.with_queue(queue), X.shape).get(), X)


def test_a_result_is_what_pyopencls_public_constructor_makes(cl, queue):
    """gradops uses its private arguments, which are faster."""
    got = gradops.unstack(gradops.to_device(X))[1]
    want = cl.array.Array(queue, (9,), X.dtype, data=got.base_data, offset=X[0].nbytes)
    for field in ("shape", "strides", "dtype", "size", "nbytes", "offset", "context", "queue"):
        assert getattr(got, field) == getattr(want, field), field
    assert (got.flags.c_contiguous, got.allocator) == (True, None)


def test_threads_share_a_queue_its_kernels_and_its_pool(queue):
    """Each thread's numbers are its own, so any mix-up shows."""
    index = gradops.to_device(np.arange(len(X))[::-1])

    def work(number):
        for _ in range(50):
            x = gradops.to_device(X + number, queue)
            result = gradops.index_add(x, index, x)
            assert_same_bits(gradops.to_host(result), X + X[::-1] + 2 * number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
