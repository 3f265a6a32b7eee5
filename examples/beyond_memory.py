"""Run cumsum_grad over a Dask array four times as large as all the workers' memory.

It needs gradops' dask extra and the distributed package.
"""

import sys
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import gradops.dask

WORKERS = 2
WORKER_BYTES = 1 << 29
CHUNK = 1 << 20
LENGTH = 4 * WORKERS * WORKER_BYTES // 4
TERM = np.float32(0.1)


def load(block_id):
    """Stands for reading a chunk. da.full would give views that take no memory."""
    return np.full(CHUNK, TERM)


def worst_error(sums, block_id):
    """Relative to the exact sum of the terms from here to the end."""
    exact = (LENGTH - CHUNK * block_id[0] - np.arange(CHUNK)) * float(TERM)
    return np.max(abs(sums / exact - 1), keepdims=True)


def main():
    out_grad = da.map_blocks(load, chunks=((CHUNK,) * (LENGTH // CHUNK),), meta=np.empty(0, "f4"))
    x_grad = gradops.dask.cumsum_grad(out_grad, 0)
    errors = x_grad.map_blocks(worst_error, chunks=(1,), meta=np.empty(0))

    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=WORKER_BYTES,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        env={"GRADOPS_CACHE_BYTES": str(WORKER_BYTES // 16)},
    )
    with cluster, Client(cluster) as client:
        start = time.perf_counter()
        error = errors.max().compute()
        seconds = time.perf_counter() - start
        peaks = client.run(lambda dask_worker: dask_worker.monitor.range_query(0)["memory"])

    peak = max(max(samples) for samples in peaks.values())
    print(
        f"{out_grad.nbytes >> 30} GiB of float32 on {WORKERS} workers of {WORKER_BYTES >> 20} MiB"
    )
    print(f"{seconds:.0f} s, with the check; the largest worker was seen at {peak >> 20} MiB")
    if not error <= np.finfo(np.float32).eps:
        sys.exit(f"FAILED: a sum has a relative error of {error:.1e}")
    print(f"OK: every sum is within {error:.1e} of the exact one, which is float32's rounding")


if __name__ == "__main__":
    main()
