"""Calls that between them launch every kernel, on arrays so small that even Oclgrind gets through.

The planners are told that they are not small.
"""

import re
from importlib.resources import files

import numpy as np

from support import shaped
from support.arrays import exact, random_index, random_mask
from support.samples import call

SMALL = {"few_lanes": 0, "units": 1, "local_bytes": 32768, "looks": 2}
LARGE = SMALL | {"small": 100, "huge": 1600}
HUGE = SMALL | {"small": 0, "huge": 0}
MODEST = LARGE | {"float64": False, "narrow": 0, "group": 32}
SHAPES = {
    "small": (SMALL, (3, 19, 5), "float32"),
    "large-lines": (LARGE, (2, 520, 1), "float32"),
    "large-short": (LARGE, (9, 4, 3), "float64"),
    "huge-rows": (HUGE, (1, 41, 16), "float16"),
    "huge-lines": (HUGE, (2, 301, 1), "float32"),
    "modest-device": (MODEST, (1, 131, 3), "float32"),
}


def _calls_of_long_axes():
    """These take several passes, or several work-groups."""
    long, mask = exact(66_000, "int8"), random_mask(8300)
    for terms in (long, long.repeat(2)[::2]):  # once packed, those are summed in place: two passes
        yield "cumsum_grad", call(terms, 0)
    yield "cumsum_grad", call(long[:4500], 0, offsets=np.array([0, 3, 4500]))
    x = exact((2100, 1))
    yield "linear_recurrence", call(0.5, exact(33_000), 0)
    yield "masked_select", call(long[:8300], mask)
    yield "masked_select_grad", call(long[:8300][mask], mask, mask.shape)
    yield "cumsum", call(exact((8300, 16))[:, ::2], 0)
    yield "cumsum", call(exact((90, 4, 3)), 1)  # a device without float64 has no other short scan
    yield "logcumsumexp", call(exact(9000), 0)
    yield "segment_logsumexp", call(exact(4300), offsets=np.array([0, 4200, 4300]))
    yield "segment_sum", call(x[:, 0], offsets=np.arange(2101))
    yield "masked_select", call(exact((150, 64)), random_mask((150, 1)))
    yield "stack", call([long[:2100], x[:, 0]])
    yield "index_add", call(exact(300), random_index(2100, 300), x[:, 0])
    yield "index_add", call(exact(2), random_index(2100, 2), x[:, 0])
    yield "index_add", call(exact(300, "int64"), random_index(2100, 300), -x[:, 0].astype("int64"))
    view = exact((300, 4))[:, ::2]
    yield "index_add", call(view, random_index(2, 300), exact((2, 2)), out=view)


CASES = [*SHAPES, "long-axes"]


def limits_and_calls(case):
    if case == "long-axes":
        return LARGE, [(name, *each) for name, each in _calls_of_long_axes()]
    limits, shape, dtype = SHAPES[case]
    return limits, shaped.calls(shape, dtype)


def share_of(case, calls):
    """Some drivers take 20 s to build a generic scan, so the cases take turns at those calls."""
    generic = [each for each in calls if each[0].startswith(("cumprod", "logcum", "linear"))]
    if case not in SHAPES:
        return calls
    own = generic[list(SHAPES).index(case) :: len(SHAPES)]
    return [each for each in calls if not any(each is x for x in generic)] + own


def note_launches(names, monkeypatch):
    from gradops._opencl.commands import Commands

    def noting(commands, run, *rest):
        names.add(run.kernel.function_name)
        return launch(commands, run, *rest)

    launch = Commands.launch
    monkeypatch.setattr(Commands, "launch", noting)


def kernel_names(on_cuda=False):
    sources = [path.read_text() for path in files("gradops.cl").glob("*/*.cl")]
    names = set(re.findall(r"^KERNEL (\w+)", "\n".join(sources), re.MULTILINE))
    return names if on_cuda else names - {"fill", "deliver"}
