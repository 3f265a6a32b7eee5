"""Choosing a device: the list, the context manager, and where that choice is visible."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.arrays import DTYPES, LAYOUTS, any_bits, assert_same_bits, lay_out
from support.fresh_python import error_of, output_of

import gradops

CPU = "cpu"


def current():
    return gradops.current_device().id


def test_the_cpu_is_listed_first():
    cpu, *others = gradops.devices()
    assert (cpu.id, cpu.has_float64) == (CPU, True)
    assert isinstance(cpu.name, str)
    assert cpu.name
    assert [entry.id for entry in others] == [f"opencl:{i}" for i in range(len(others))]


def test_a_device_by_entry_or_by_id():
    for entry in gradops.devices():
        for spec in (entry, entry.id):
            with gradops.device(spec):
                assert (current(), gradops.current_device().name) == (entry.id, entry.name)


@pytest.mark.parametrize("spec", ["gpu", "", "cpu:1", "opencl:999", "opencl:-1", "opencl:x"])
def test_no_such_device(spec):
    before = current()
    with pytest.raises(gradops.DeviceError), gradops.device(spec):
        pass
    assert current() == before


@pytest.mark.parametrize("spec", [0, None, b"cpu"], ids=repr)
def test_not_a_device(spec):
    with pytest.raises(TypeError, match="device"), gradops.device(spec):
        pass


@pytest.fixture
def other(backend):
    """The current device, where that can be told from the CPU."""
    if backend.on_cpu:
        pytest.skip("needs a second device")
    return gradops.current_device()


@pytest.mark.front_end
def test_nested_blocks_restore_the_device_even_after_an_error(other):
    with gradops.device(CPU):
        with pytest.raises(KeyError), gradops.device(other):
            raise KeyError
        assert current() == CPU
    assert current() == other.id


@pytest.mark.front_end
def test_the_device_is_local_to_the_thread(other):
    held_open = gradops.device(CPU)
    with ThreadPoolExecutor(1) as worker:
        worker.submit(held_open.__enter__).result()
        assert current() == other.id
        with gradops.device(other):
            assert worker.submit(current).result() == CPU
        worker.submit(held_open.__exit__, None, None, None).result()


@pytest.mark.front_end
def test_the_device_is_local_to_the_task(other):
    async def observe(spec, barrier):
        with gradops.device(spec):
            await barrier.wait()
            seen = current()
            await barrier.wait()
        return seen

    async def both():
        barrier = asyncio.Barrier(2)
        return await asyncio.gather(observe(CPU, barrier), observe(other, barrier))

    assert asyncio.run(both()) == [CPU, other.id]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.front_end
def test_to_device_and_back(backend, layout):
    if backend.library:
        pytest.skip("CUDA arrays come from their own library")
    for dtype in DTYPES:
        x = any_bits((4, 3, 5), dtype)
        there = gradops.to_device(lay_out(x, layout), gradops.current_device())
        assert isinstance(there, np.ndarray) == backend.on_cpu
        gradops.synchronize(gradops.current_device())
        assert_same_bits(gradops.to_host(there), x, nan_payloads=True)


@pytest.mark.parametrize("setting", [{}, {"GRADOPS_DEVICE": CPU}], ids=["unset", CPU])
def test_the_default_device(setting):
    assert output_of("import gradops; print(gradops.current_device().id)", **setting) == [CPU]


@pytest.mark.parametrize("name", ["gpu", "opencl:999"])
def test_a_missing_default_device_is_not_replaced_by_the_cpu(name):
    assert "DeviceError" in error_of("import gradops; gradops.sum([1])", GRADOPS_DEVICE=name)


def test_without_pyopencl_there_is_the_cpu_alone():
    code = """
        import sys
        sys.modules["pyopencl"] = None
        import gradops
        print(*[entry.id for entry in gradops.devices()])
        try:
            with gradops.device("opencl"):
                pass
        except gradops.DeviceError as error:
            print("pyopencl" in str(error).lower())
        gradops.empty_cache()
        gradops.synchronize()
        print(gradops.sum([1, 2]))
    """
    assert output_of(code) == [CPU, "True", "3"]
