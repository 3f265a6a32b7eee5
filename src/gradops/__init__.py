"""Forward and gradient kernels for scans, stacking, indexing, reductions and masks."""

from gradops._backends import empty_cache, show_config
from gradops._core.errors import DeviceError
from gradops._cpu.threads import get_num_threads, set_num_threads
from gradops._ops.bag import embedding_bag, embedding_bag_grad
from gradops._ops.checked_index import Index
from gradops._ops.concat import concat, concat_grad, split, split_grad
from gradops._ops.devices import current_device, device, devices
from gradops._ops.extremes import max, max_grad, min, min_grad
from gradops._ops.index import index_add, index_add_grad, index_select, index_select_grad
from gradops._ops.mask import masked_select, masked_select_grad
from gradops._ops.masked_scatter import masked_scatter, masked_scatter_grad
from gradops._ops.nonlinear_scan import cumprod, cumprod_grad, logcumsumexp, logcumsumexp_grad
from gradops._ops.put import put_along_axis, put_along_axis_grad
from gradops._ops.recurrence import linear_recurrence, linear_recurrence_grad
from gradops._ops.reduce import (
    expand,
    expand_grad,
    mean,
    mean_all,
    mean_all_grad,
    mean_grad,
    sum,
    sum_grad,
)
from gradops._ops.running_extremes import cummax, cummax_grad, cummin, cummin_grad
from gradops._ops.scan import cumsum, cumsum_grad
from gradops._ops.segment import (
    segment_max,
    segment_max_grad,
    segment_mean,
    segment_mean_grad,
    segment_min,
    segment_min_grad,
    segment_sum,
    segment_sum_grad,
)
from gradops._ops.softmax import (
    segment_logsumexp,
    segment_logsumexp_grad,
    segment_softmax,
    segment_softmax_grad,
)
from gradops._ops.stack import stack, unstack_grad
from gradops._ops.take import take_along_axis, take_along_axis_grad
from gradops._ops.transfer import synchronize, to_device, to_host
from gradops._ops.unstack import stack_grad, unstack
from gradops._version import __version__ as __version__

__all__ = [
    "DeviceError",
    "Index",
    "concat",
    "concat_grad",
    "cummax",
    "cummax_grad",
    "cummin",
    "cummin_grad",
    "cumprod",
    "cumprod_grad",
    "cumsum",
    "cumsum_grad",
    "current_device",
    "device",
    "devices",
    "embedding_bag",
    "embedding_bag_grad",
    "empty_cache",
    "expand",
    "expand_grad",
    "get_num_threads",
    "index_add",
    "index_add_grad",
    "index_select",
    "index_select_grad",
    "linear_recurrence",
    "linear_recurrence_grad",
    "logcumsumexp",
    "logcumsumexp_grad",
    "masked_scatter",
    "masked_scatter_grad",
    "masked_select",
    "masked_select_grad",
    "max",
    "max_grad",
    "mean",
    "mean_all",
    "mean_all_grad",
    "mean_grad",
    "min",
    "min_grad",
    "put_along_axis",
    "put_along_axis_grad",
    "segment_logsumexp",
    "segment_logsumexp_grad",
    "segment_max",
    "segment_max_grad",
    "segment_mean",
    "segment_mean_grad",
    "segment_min",
    "segment_min_grad",
    "segment_softmax",
    "segment_softmax_grad",
    "segment_sum",
    "segment_sum_grad",
    "set_num_threads",
    "show_config",
    "split",
    "split_grad",
    "stack",
    "stack_grad",
    "sum",
    "sum_grad",
    "synchronize",
    "take_along_axis",
    "take_along_axis_grad",
    "to_device",
    "to_host",
    "unstack",
    "unstack_grad",
]
