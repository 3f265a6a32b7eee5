"""Run gradops' main kernels over Dask arrays four times as large as all the workers' memory.

It needs gradops' dask extra and the distributed package. Name some kernels to run only those.
"""

import sys
import time

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import gradops.dask as gd

WORKERS = 2
WORKER_BYTES = 1 << 29
CHUNK, WIDTH = 1 << 20, 64
LENGTH = 4 * WORKERS * WORKER_BYTES // 4
ROWS = LENGTH // WIDTH
TERM = np.float32(0.1)


def load(block_id):
    """Stands for reading a chunk. da.full would give views that take no memory."""
    return np.full(CHUNK, TERM)


def cases():
    """For each kernel, a result and its exact value."""
    x = da.map_blocks(load, chunks=((CHUNK,) * (LENGTH // CHUNK),), meta=np.empty(0, "f4"))
    places, term = da.arange(LENGTH, chunks=CHUNK), float(TERM)
    rows, row_numbers = x.reshape(ROWS, WIDTH), da.arange(ROWS, chunks=CHUNK // WIDTH)
    table = rows * (1 + row_numbers[:, None]).astype("f4")
    scattered = row_numbers * 1_000_003 % ROWS  # each row once, and every chunk's from all over
    mask = places % 3 == 0
    selected = gd.masked_select(x, mask)
    return {
        "cumsum_grad": (gd.cumsum_grad(x, 0), (LENGTH - places) * term),
        "unstack": (gd.unstack(rows, 1)[7], term),
        "mean_all": (gd.mean_all(x), term),
        "mean_all_grad": (gd.mean_all_grad(TERM, LENGTH), term / LENGTH),
        "masked_select_grad": (gd.masked_select_grad(selected, mask, LENGTH), mask * term),
        "segment_sum": (gd.segment_sum(rows, row_numbers % 1024, 1024), ROWS // 1024 * term),
        "index_add_grad": (gd.index_add_grad(table, scattered)[1], (1 + scattered[:, None]) * term),
        "index_add": (gd.index_add(rows, scattered, rows), 2 * term),
    }


def main(names):
    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=WORKER_BYTES,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        env={"GRADOPS_CACHE_BYTES": str(WORKER_BYTES // 16)},
    )
    print(f"{4 * LENGTH >> 30} GiB of float32 on {WORKERS} workers of {WORKER_BYTES >> 20} MiB")
    with cluster, Client(cluster), dask.config.set({"array.chunk-size": 4 * CHUNK}):
        for name, (result, exact) in cases().items():
            if names and name not in names:
                continue
            start = time.perf_counter()
            if not (abs(result - exact) <= np.finfo(np.float32).eps * exact).all().compute():
                sys.exit(f"FAILED: {name} is further from the exact result than float32 rounds")
            print(f"OK: {name}, every element checked, in {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main(sys.argv[1:])
