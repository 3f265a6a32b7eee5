"""Lazy cumulative sums of Dask arrays, with gradops' kernels on the chunks."""

from gradops._adapters import importing

with importing("dask", '"dask[array]"'):
    from gradops.dask._scan import cumsum, cumsum_grad

__all__ = ["cumsum", "cumsum_grad"]
