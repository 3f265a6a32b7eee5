"""The forward operations as primitives of HIPS Autograd.

Each has the arguments of the gradops function of its name, without ``out``.
"""

from functools import partial

from gradops._adapters import importing
from gradops._adapters.functions import differentiable

with importing("autograd", "autograd"):
    from gradops.autograd._primitives import apply

__all__ = [
    "cumprod",
    "cumsum",
    "expand",
    "index_add",
    "index_select",
    "linear_recurrence",
    "logcumsumexp",
    "masked_select",
    "mean",
    "mean_all",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_sum",
    "stack",
    "sum",
    "take_along_axis",
    "unstack",
]

_offer = partial(differentiable, apply=apply, module=__name__)

cumprod = _offer("cumprod")
cumsum = _offer("cumsum")
expand = _offer("expand")
index_add = _offer("index_add")
index_select = _offer("index_select")
linear_recurrence = _offer("linear_recurrence")
logcumsumexp = _offer("logcumsumexp")
masked_select = _offer("masked_select")
mean = _offer("mean")
mean_all = _offer("mean_all")
segment_max = _offer("segment_max")
segment_mean = _offer("segment_mean")
segment_min = _offer("segment_min")
segment_sum = _offer("segment_sum")
stack = _offer("stack")
sum = _offer("sum")
take_along_axis = _offer("take_along_axis")
unstack = _offer("unstack")
