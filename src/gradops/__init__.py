"""Forward and gradient kernels for scans, stacking, indexing, reductions and masks."""

from gradops._backends import empty_cache, show_config
from gradops._core.errors import DeviceError
from gradops._cpu.threads import get_num_threads, set_num_threads
from gradops._ops.devices import current_device, device, devices
from gradops._ops.index import index_add, index_add_grad, index_select, index_select_grad
from gradops._ops.mask import masked_select, masked_select_grad
from gradops._ops.nonlinear_scan import cumprod, cumprod_grad, logcumsumexp, logcumsumexp_grad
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
from gradops._ops.stack import stack, unstack_grad
from gradops._ops.take import take_along_axis, take_along_axis_grad
from gradops._ops.transfer import synchronize, to_device, to_host
from gradops._ops.unstack import stack_grad, unstack
from gradops._version import __version__ as __version__

__all__ = [
    "DeviceError",
    "cumprod",
    "cumprod_grad",
    "cumsum",
    "cumsum_grad",
    "current_device",
    "device",
    "devices",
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
    "masked_select",
    "masked_select_grad",
    "mean",
    "mean_all",
    "mean_all_grad",
    "mean_grad",
    "segment_max",
    "segment_max_grad",
    "segment_mean",
    "segment_mean_grad",
    "segment_min",
    "segment_min_grad",
    "segment_sum",
    "segment_sum_grad",
    "set_num_threads",
    "show_config",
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
