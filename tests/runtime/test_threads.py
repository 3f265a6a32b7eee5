"""How many threads gradops uses, and calling it from threads of one's own."""

import os
import platform
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from support import shaped, twins, variants
from support.arrays import assert_same_bits, cancelling, exact, random_index, random_mask
from support.backends import arrays_in, num_threads
from support.fresh_python import output_of
from support.operations import OPERATIONS, sample_calls
from support.samples import call
from threadpoolctl import threadpool_limits

import gradops
from gradops._cpu.threads import HAS_OPENMP, cpu_quota
from gradops._ext.common import team

needs_openmp = pytest.mark.skipif(not HAS_OPENMP, reason="this build has no OpenMP")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's view of threads")

PRINT_COUNT = "import gradops; print(gradops.get_num_threads())"


@needs_openmp
def test_set_and_restore():
    default = gradops.get_num_threads()
    assert 1 <= default <= os.cpu_count()
    for count in (1, 7, np.int64(3)):
        with num_threads(count), ThreadPoolExecutor(1) as worker:
            assert gradops.get_num_threads() == count
            assert worker.submit(gradops.get_num_threads).result() == count
    assert gradops.get_num_threads() == default


@pytest.mark.parametrize(
    ("count", "error"), [(0, ValueError), (-1, ValueError), (1.5, TypeError), ("2", TypeError)]
)
def test_bad_count_changes_nothing(count, error):
    before = gradops.get_num_threads()
    with pytest.raises(error, match="set_num_threads"):
        gradops.set_num_threads(count)
    assert gradops.get_num_threads() == before


@needs_openmp
def test_threadpoolctl_limits_the_default_but_not_a_set_count():
    default = gradops.get_num_threads()
    with threadpool_limits(1, "openmp"):
        assert gradops.get_num_threads() == 1
        with num_threads(5):
            assert gradops.get_num_threads() == 5
    assert gradops.get_num_threads() == default


@needs_openmp
def test_omp_num_threads_limits_the_default_but_not_a_set_count():
    code = f"{PRINT_COUNT}; gradops.set_num_threads(4); {PRINT_COUNT}"
    assert output_of(code, OMP_NUM_THREADS="1") == ["1", "4"]


@needs_linux
@pytest.mark.parametrize("first", ["pass", "import gradops"], ids=["before", "after-import"])
def test_affinity_caps_the_default(first):
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert output_of(f"{first}; {pin}; {PRINT_COUNT}", OMP_NUM_THREADS="16") == ["1"]


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "300000 100000"}, 3),
        ("0::/a/b", {"a/b/cpu.max": "5000 100000", "a/cpu.max": "300000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("2:cpu,cpuacct:/hidden\n0::/", {"cpu,cpuacct/cpu.cfs_quota_us": "400000"}, 4),
        ("2:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, None),
    ],
)
def test_the_quota_of_a_control_group(tmp_path, groups, files, cores):
    period = {"cpu,cpuacct/cpu.cfs_period_us": "100000"}
    for name, text in ({"groups": groups} | period | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    unlimited = cpu_quota(tmp_path / "none", tmp_path)
    assert cpu_quota(tmp_path / "groups", tmp_path) == (cores or unlimited)


@needs_linux
@needs_openmp
@pytest.mark.parametrize(
    "limit",
    [
        "",
        "threadpoolctl.threadpool_limits(1)",
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])",
        "gradops._cpu.threads.cpu_quota = lambda: 1; gradops.set_num_threads(None)",
    ],
    ids=["none", "threadpoolctl", "affinity", "quota"],
)
def test_a_limit_of_one_starts_no_thread(limit):
    if gradops.get_num_threads() == 1:
        pytest.skip("there is one core")
    code = f"""
        import os, gradops, numpy as np, threadpoolctl
        {limit}
        gradops.cumsum_grad(np.ones(1 << 22, np.float32), 0)
        print(len(os.listdir("/proc/self/task")) == 1)
    """
    assert output_of(code, OPENBLAS_NUM_THREADS="1") == [str(bool(limit))]


@needs_linux
@needs_openmp
def test_small_calls_stay_serial_and_every_large_shape_is_split():
    """OpenMP keeps its threads, so each call that uses a larger team adds to the process."""
    code = """
        import os
        import numpy as np
        import gradops as g

        def splits(function, *args, **options):
            before = len(os.listdir("/proc/self/task"))
            g.set_num_threads(before + 1)
            function(*args, **options)
            return len(os.listdir("/proc/self/task")) > before

        x = np.ones(1 << 23, np.float32)
        print(splits(g.cumsum_grad, x[:64].reshape(8, 8), 0), splits(g.mean_all, x[:1000]))
        for shape in [(1, -1, 1), (2, -1, 1), (-1, 8, 1), (1, -1, 4), (1, 8, -1)]:
            print(splits(g.cumsum_grad, x.reshape(shape), 1))
        print(splits(g.unstack, x.reshape(-1, 8), 1))
        print(splits(g.index_add_grad, x.reshape(-1, 64), np.arange(1 << 17)))
        print(splits(g.mean_all, x), splits(g.mean_all_grad, x[0], x.shape))
        print(splits(g.masked_select_grad, x, np.ones(x.size, bool), x.shape))
    """
    assert output_of(code, OPENBLAS_NUM_THREADS="1") == ["False"] * 2 + ["True"] * 10


@needs_openmp
def test_congestion_suspends_threads_unless_a_count_was_set():
    team.pause_threads(3600)
    try:
        assert team.threads_for(1 << 30) == 1
        with num_threads(3):
            assert team.threads_for(1 << 30) == 3
    finally:
        team.pause_threads(0)
    time.sleep(0.3)  # until the callers of earlier tests are forgotten
    assert team.threads_for(1 << 30) == gradops.get_num_threads()


def large_calls():
    x, mask = exact((700, 1000)), random_mask((700, 1000))
    return {
        "cumsum_grad": call(x, 0),
        "unstack": call(x.reshape(-1, 8), 1),
        "index_add": call(x, random_index(700, 700), x),
        "index_add_grad": call(x, random_index(700, 700)),
        "sum": call(x, 0),
        "mean_all_grad": call(exact(()), x.shape),
        "masked_select_grad": call(x[mask], mask, x.shape),
    }


@pytest.mark.parametrize("kind", ["cpu", "cpu-and-opencl"])
def test_eight_threads_on_shared_inputs_get_the_bits_of_one(kind):
    """Each has a device context of its own. Sums of this data show any change of order."""
    jobs = shaped.calls((3, 19, 5), data=partial(cancelling, axis=1))
    if kind == "cpu":
        specs = ["cpu"] * 8
        jobs += shaped.calls((2, 5000, 7), data=partial(cancelling, axis=1))
    else:
        queue = variants.best_device().queue
        import pyopencl as cl

        specs = ["cpu", "opencl", cl.CommandQueue(queue.context), cl.Context([queue.device])] * 2

    def work(spec, order, start):
        with gradops.device(spec) as device:
            start()
            results = {i: getattr(gradops, jobs[i][0])(*jobs[i][1], **jobs[i][2]) for i in order}
            assert gradops.current_device() is device
        return [results[i] for i in range(len(jobs))]

    orders = [np.random.default_rng(seed).permutation(len(jobs)) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(work, specs, orders, [threading.Barrier(8).wait] * 8))
    with num_threads(1):
        alone = {spec: work(spec, range(len(jobs)), lambda: None) for spec in set(specs)}
    for spec, results in zip(specs, together, strict=True):
        for (name, *_), got, want in zip(jobs, results, alone[spec], strict=True):
            for x, y in zip(arrays_in(got), arrays_in(want), strict=True):
                assert_same_bits(x, y, f"{name} on {spec}")


@pytest.mark.front_end
def test_calls_from_many_threads(backend):
    jobs = [(name, *each) for name in OPERATIONS for each in sample_calls(name)]
    jobs += [(name, *each) for name, each in large_calls().items() for _ in range(4)]
    device = gradops.current_device()

    def work(job):
        name, args, options = job
        with gradops.device(device):
            return backend.run(name, *args, **options)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, jobs))
    for (name, args, options), got in zip(jobs, results, strict=True):
        backend.compare(name, got, getattr(twins, name)(*args, **options), args, options)


def test_the_gil_is_released():
    """With switching all but off, this thread resumes only if the worker lets go of the GIL."""

    def work(function, args, resumed, gave_up):
        with gradops.device("cpu"):
            for _ in range(2000):
                function(*args)
                if resumed.is_set():
                    return
        gave_up.set()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        for name, (args, _) in large_calls().items():
            resumed, gave_up = threading.Event(), threading.Event()
            worker = threading.Thread(
                target=work, args=(getattr(gradops, name), args, resumed, gave_up)
            )
            # A set count, since looking up the default may itself release the GIL.
            with num_threads(1):
                worker.start()
                resumed.set()
                worker.join()
            assert not gave_up.is_set(), name
    finally:
        sys.setswitchinterval(interval)


@needs_linux
@needs_openmp
@pytest.mark.uninstrumented
@pytest.mark.parametrize(
    ("spare_mib", "stack"), [(2, "8M"), (30, "8M"), (100, "64M"), (100, "16K")]
)
@pytest.mark.parametrize("variable", ["OMP_STACKSIZE", "GOMP_STACKSIZE"])
def test_threads_that_cannot_start_are_done_without(variable, spare_mib, stack):
    code = f"""
        import mmap, resource, gradops, numpy as np
        x, out = np.ones((2, 1 << 22), np.float32)
        gradops.sum(gradops.cumsum(x[:8]))  # maps their kernels' libraries, and starts no thread
        mapped = int(open("/proc/self/statm").read().split()[0]) * mmap.PAGESIZE
        resource.setrlimit(resource.RLIMIT_AS, (mapped + ({spare_mib} << 20),) * 2)
        gradops.set_num_threads(32)
        print(gradops.cumsum(x, out=out)[-1] == gradops.sum(x) == x.size)
    """
    assert output_of(code, **{variable: stack}) == ["True"]


@needs_linux
@pytest.mark.uninstrumented
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the least stack is large enough")
def test_a_thread_whose_stack_is_too_small_is_told_so():
    code = """
        import threading, gradops, numpy as np
        from concurrent.futures import ThreadPoolExecutor
        for size in (64 << 10, 128 << 10):
            threading.stack_size(size)
            error = ThreadPoolExecutor(1).submit(gradops.cumsum, np.ones((500, 500)).T).exception()
            print(type(error).__name__, "stack_size" in str(error))
    """
    assert output_of(code) == ["MemoryError", "True", "NoneType", "False"]


@needs_openmp
def test_callers_at_once_share_the_cores():
    cores, stop, x = gradops.get_num_threads(), threading.Event(), np.ones(1 << 22)

    def keep_busy():
        while not stop.is_set():
            gradops.sum(x)

    def share():
        team.pause_threads(0)  # which would give one thread too
        return team.threads_for(1 << 30)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(keep_busy)
        shared = any(time.sleep(0.001) or share() == max(1, cores // 2) for _ in range(10_000))
        stop.set()
    assert shared
    time.sleep(0.3)
    assert share() == cores
