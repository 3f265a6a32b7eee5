"""gradops' main operations on Dask arrays: lazy, for any chunks, and with the same bits."""

from gradops._adapters import importing

with importing("dask", '"dask[array]"'):
    from gradops.dask._indexing import index_add, index_add_grad, segment_sum, segment_sum_grad
    from gradops.dask._masks import masked_select, masked_select_grad
    from gradops.dask._scan import cumsum, cumsum_grad
    from gradops.dask._stacking import stack, unstack, unstack_grad
    from gradops.dask._sums import mean_all, mean_all_grad

__all__ = [
    "cumsum",
    "cumsum_grad",
    "index_add",
    "index_add_grad",
    "masked_select",
    "masked_select_grad",
    "mean_all",
    "mean_all_grad",
    "segment_sum",
    "segment_sum_grad",
    "stack",
    "unstack",
    "unstack_grad",
]
