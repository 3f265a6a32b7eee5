"""The host's cache of large freed results."""

import ctypes
import gc
import os
import pickle

import numpy as np
import pytest
from gradops._ext.common.cache import held_bytes
from support import twins
from support.arrays import assert_same_bits, exact, random_mask
from support.fresh_python import error_of, output_of

import gradops

MIB = 1 << 20
COUNT = 4 * MIB // 4


@pytest.fixture(autouse=True)
def empty_host_cache():
    gc.collect()
    gradops.empty_cache()
    with gradops.device("cpu"):
        yield


def filled(count=COUNT):
    return gradops.expand(np.float32(7), (count,))


def test_a_freed_result_is_kept_reused_and_given_back():
    result = filled()
    address = result.ctypes.data
    assert held_bytes() == 0
    del result
    assert held_bytes() >= 4 * MIB

    result = filled()
    assert (result.ctypes.data, held_bytes()) == (address, 0)
    del result
    gradops.empty_cache()
    assert held_bytes() == 0


def test_small_results_and_numpys_own_arrays_are_not_kept():
    filled(1000)
    np.ones(COUNT)
    assert held_bytes() == 0
    result = filled()
    result + 1
    result.copy()
    assert held_bytes() == 0


def test_memory_is_not_reused_or_released_under_a_view():
    view = filled()[5:]
    other = gradops.expand(np.float32(1), (COUNT,))
    gradops.empty_cache()
    assert not np.shares_memory(view, other)
    assert (view == 7).all()


@pytest.mark.cpu_only
def test_reused_memory_does_not_show_through_zeros(backend):
    mask, row = random_mask(COUNT, 0.001), exact(COUNT // 2)
    for name, args, options in [
        ("masked_select_grad", (exact(mask.sum()), mask, mask.shape), {}),
        ("masked_select_grad", (exact(0), np.array(False), mask.shape), {}),
        ("masked_select", (row, np.array(False)), {"size": COUNT}),
        ("index_select_grad", (exact(1), np.array([5]), (COUNT,)), {}),
        ("unstack_grad", ([None, row],), {}),
        ("sum", (exact((0, COUNT)), 0), {}),
    ]:
        filled()
        want = getattr(twins, name)(*args, **options)
        assert_same_bits(backend.run(name, *args, **options), want, name)


def test_a_result_is_an_ordinary_array():
    result = filled()
    assert_same_bits(pickle.loads(pickle.dumps(result)), result)
    result.resize(2 * COUNT, refcheck=False)
    assert (result[:COUNT] == 7).all()
    assert not result[COUNT:].any()


def test_a_failed_allocation_empties_the_cache():
    filled()
    assert held_bytes() > 0
    with pytest.raises(MemoryError):
        filled(1 << 50)
    assert held_bytes() == 0


@pytest.mark.parametrize(
    ("cap", "mebibytes", "least", "most"),
    [(None, 200, 200, 512), (0, 4, 0, 0), (10 * MIB, 4, 4, 10), (3 * MIB, 4, 0, 0)],
)
def test_the_cap(cap, mebibytes, least, most):
    code = f"""
        import gradops, numpy as np
        from gradops._ext.common.cache import held_bytes
        results = [gradops.expand(np.uint8(1), ({mebibytes * MIB},)) for _ in range(3)]
        del results
        print(held_bytes())
    """
    [held] = output_of(code, **({} if cap is None else {"GRADOPS_CACHE_BYTES": str(cap)}))
    assert least * MIB <= int(held) <= most * MIB


def test_without_a_cache_modest_results_come_from_numpys_allocator():
    code = f"""
        import gradops, numpy as np
        for size in {4 * MIB, 40 * MIB}:
            print(np._core.multiarray.get_handler_name(gradops.expand(np.uint8(1), (size,))))
    """
    assert output_of(code, GRADOPS_CACHE_BYTES="0") == ["default_allocator", "gradops"]


@pytest.mark.parametrize("cap", ["1GB", "-1"])
def test_a_bad_cap_is_named(cap):
    assert "GRADOPS_CACHE_BYTES" in error_of("import gradops", GRADOPS_CACHE_BYTES=cap)


@pytest.mark.skipif("libasan" not in os.environ.get("LD_PRELOAD", ""), reason="needs the sanitizer")
@pytest.mark.parametrize("count", [100_003, COUNT - 16])
def test_the_cache_hides_nothing_from_address_sanitizer(count):
    def forbidden(*offsets):
        is_poisoned = ctypes.CDLL(None)["__asan_address_is_poisoned"]
        return [is_poisoned(ctypes.c_void_p(start + offset)) for offset in offsets]

    for size in (4 * count, 4 * count - 400):  # new, then reused
        result = filled(size // 4)
        start = result.ctypes.data
        assert forbidden(-1, 0, size - 1, size, size + 63) == [1, 0, 0, 1, 1]
        del result
        assert forbidden(0) == [1]


@pytest.mark.uninstrumented
@pytest.mark.skipif(not os.path.exists("/sys/kernel/mm/transparent_hugepage"), reason="none here")
@pytest.mark.parametrize("setting", ["0", "1"])
def test_huge_pages_follow_numpys_setting_and_do_not_pad_a_result(setting):
    code = f"""
        import re, gradops, numpy as np
        def advised():
            text = open("/proc/self/smaps").read()
            maps = re.findall(r"(?ms)^Size: +(\\d+).*?^VmFlags:(.*?)$", text)
            return sum(int(size) for size, flags in maps if "hg" in flags.split())
        before = advised()
        result = gradops.expand(np.uint8(1), ({2 * MIB},))
        print((advised() - before) // 1024)
    """
    assert output_of(code, NUMPY_MADVISE_HUGEPAGE=setting) == [str(2 * int(setting))]
