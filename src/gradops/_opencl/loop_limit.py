"""llvmpipe, Mesa's device on the processor, silently ends a lane's loops after 65,535 turns in all
(LP_MAX_TGSI_LOOP_ITERATIONS). A serial sum can need more, so there every kernel says if it did."""

import re

import numpy as np
import pyopencl as cl

from gradops._core.errors import DeviceError
from gradops._core.view import HostArray

_KERNEL = re.compile(r"^(KERNEL \w+\()([^{]*\{)(.*?)^\}", re.MULTILINE | re.DOTALL)

MOST_TILES = 64  # of a recurrence, each of which takes some hundreds of turns
NEW_WATCH = np.array([2, 0], np.int32).view(np.int64).reshape(())  # as loop_watch.cl takes it


def applies_to(device: cl.Device) -> bool:
    return device.name.startswith("llvmpipe")


def watched(source: str) -> str:
    """Each kernel takes the watch as a further, first array."""

    def rewrite(kernel: re.Match[str]) -> str:
        name, parameters, body = kernel.groups()
        body = f"{body}return;".replace("return;", "{ close_watch(watch); return; }")
        return f"{name}ARRAY(int, watch), {parameters} OPEN(int, watch);{body}}}"

    return _KERNEL.sub(rewrite, source)


def check(op: str, watch: HostArray) -> None:
    if watch != NEW_WATCH:
        raise DeviceError(
            f"{op}: llvmpipe ends loops after 65,535 turns, and this call needs more; use another "
            "OpenCL driver, such as PoCL, or the device 'cpu'"
        )
