"""The forward operations as primitives of HIPS Autograd.

Each has the arguments of the gradops function of its name, without ``out``.
"""

from functools import partial

from gradops._adapters import importing
from gradops._adapters.functions import differentiable

with importing("autograd", "autograd"):
    from gradops.autograd._primitives import apply

__all__ = [
    "cumsum",
    "expand",
    "index_add",
    "index_select",
    "masked_select",
    "mean",
    "mean_all",
    "stack",
    "sum",
    "unstack",
]

_offer = partial(differentiable, apply=apply, module=__name__)

cumsum = _offer("cumsum")
expand = _offer("expand")
index_add = _offer("index_add")
index_select = _offer("index_select")
masked_select = _offer("masked_select")
mean = _offer("mean")
mean_all = _offer("mean_all")
stack = _offer("stack")
sum = _offer("sum")
unstack = _offer("unstack")
