"""Times gradops against its peers and the memory floor.

Ratio: the fastest peer's time ÷ gradops' time. Floors: gradops' time with out= ÷ the time that
its inputs and results need at the best copy, fill or read rate of this run.
The exit status is 1 if gradops raised or was wrong; a missed target is only reported.
`python -m benchmarks report --help` tells how to publish the JSON files, and
`python -m benchmarks.compare OLD NEW` compares two of them.
"""

import argparse
import gc
import platform
import re
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import gradops

from . import sweep, tables
from .case import Case
from .contest import Contest
from .floor import measure_floor
from .libraries import CPU_PEERS, GPU_PEERS, PEERS, Gradops, GradopsOnCuda, Library
from .results import Record, Results, describe
from .suites import SUITES

CPU_FLOOR_ELEMENTS, GPU_FLOOR_ELEMENTS = 2**25, 2**28
CPU_BUDGET, SHORT_BUDGET = 0.2, 0.03


def _numbers(text: str) -> range:
    start, _, stop = text.partition(":")
    return range(int(start), int(stop or int(start) + 1))


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    listing = [f"  {name:15}{s.about} ({', '.join(s.devices)})" for name, s in SUITES.items()]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["suites:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", default=["table"], help="from the list below, or all (default: table)")
    add("--device", default="cpu", help="cpu, cuda, opencl or opencl:N")
    add(
        "-k",
        action="append",
        metavar="TEXT",
        help="cases with all of its comma-separated parts in their name; repeat it for more",
    )
    add("--peers", nargs="+", choices=[*PEERS, "none"], help="default: all for the device")
    add("--scale", type=float, default=1, help="multiplies every size, for a smoke test")
    add("--budget", type=float, help="seconds for each contestant in each case")
    add(
        "--stop-after",
        type=float,
        default=float("inf"),
        metavar="SECONDS",
        help="start no case after this",
    )
    add("--seed", type=int, default=0, help="of the sweep")
    add("--cases", type=_numbers, metavar="N[:STOP]", help="one case of the sweep, or a slice")
    add("--json", type=Path, metavar="FILE", help="written anew after every case")
    add("--list", action="store_true", help="print the cases and run nothing")
    add(
        "-v",
        "--verbose",
        action="store_true",
        help="print every idiom's time and every peer's error",
    )
    options = parser.parse_args(argv)
    options.kind = options.device.partition(":")[0]
    offered = [name for name, suite in SUITES.items() if options.kind in suite.devices]
    if options.suites == ["all"]:
        options.suites = offered
    if not offered or not set(options.suites) <= set(offered):
        parser.error(f"the suites for {options.device} are: {', '.join(offered) or 'none'}")
    return options


def _select(options: argparse.Namespace, on_gpu: bool) -> list[tuple[str, Case]]:
    def cases_of(suite: str) -> list[Case]:
        if suite != "sweep":
            return SUITES[suite].cases(on_gpu)
        numbers = options.cases or range(sweep.CASES)
        return [sweep.draw_case(options.seed, number, on_gpu) for number in numbers]

    patterns = [[part.strip() for part in text.split(",")] for text in options.k or [""]]
    return [
        (suite, case.scaled(options.scale))
        for suite in options.suites
        for case in cases_of(suite)
        if any(all(part in case.name for part in parts) for parts in patterns)
    ]


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    match = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    return match[1] if match else platform.machine()


def _setting(ours: Gradops) -> dict[str, str]:
    host = _processor()
    setting = {"device": f"{host}, {gradops.get_num_threads()} threads"}
    if isinstance(ours, GradopsOnCuda):
        name, driver = ours.xp.cuda.get_device_name(), f"CUDA {ours.xp.version.cuda}"
        setting = {"device": name, "driver": driver, "host": host}
    elif ours.on_gpu:
        device = ours.queue.device
        setting = {
            "device": device.name,
            "driver": f"{device.version}, {device.driver_version}",
            "host": host,
        }
    return setting | {
        "system": f"{platform.system()}, Python {platform.python_version()}",
        "gradops": ours.version(),
        "numpy": np.__version__,
    }


def _load_peers(names: Sequence[str], on_gpu: bool, setting: dict[str, str]) -> list[Library]:
    peers = []
    for name in (name for name in PEERS if name in names):
        try:
            peer = PEERS[name](on_gpu)
            setting[name] = peer.version()
            peers.append(peer)
        except Exception as error:
            setting[name] = f"not run ({describe(error)})"
    return peers


def _run(options: argparse.Namespace, selected: list[tuple[str, Case]], results: Results) -> None:
    start = time.perf_counter()
    on_gpu = options.kind != "cpu"
    ours = GradopsOnCuda() if options.kind == "cuda" else Gradops(on_gpu)
    results.setting |= _setting(ours)
    raced = any(SUITES[suite].has_peers for suite, _ in selected)
    names = (options.peers or (GPU_PEERS if on_gpu else CPU_PEERS)) if raced else []
    peers = _load_peers(names, on_gpu, results.setting)
    elements = (GPU_FLOOR_ELEMENTS if on_gpu else CPU_FLOOR_ELEMENTS) * options.scale
    floor = measure_floor([ours, *peers], max(1, round(elements)))
    if raced:
        results.setting["best rates"] = str(floor)
    print(tables.setting(results), end="\n\n", flush=True)
    gc.freeze()  # a collection need not walk through the frameworks' modules

    for place, (suite, case) in enumerate(selected, 1):
        if time.perf_counter() - start > options.stop_after:
            print(f"Out of time: {len(selected) - place + 1} cases were not run.")
            break
        budget = options.budget or (SHORT_BUDGET if on_gpu or SUITES[suite].brief else CPU_BUDGET)
        record = Record(suite, case.name)
        try:
            SUITES[suite].measure(Contest(ours, peers, floor, budget), case, record)
        except Exception as error:
            record = Record(suite, case.name, error=describe(error))
        gc.collect()
        results.records.append(record)
        stamp = f"[{place}/{len(selected)} {time.perf_counter() - start:.0f}s]"
        print(stamp, tables.progress(record, options.verbose), flush=True)
        if options.json:
            results.save(options.json)


def main(argv: Sequence[str]) -> int:
    options = _parse(argv)
    selected = _select(options, on_gpu=options.kind != "cpu")
    if not selected:
        raise SystemExit("No case matches: --list without -k shows their names.")
    if options.list:
        print("\n".join(f"{suite}: {case.name}" for suite, case in selected))
        return 0
    # The folder of the JSON file says nothing to a reader of the report.
    words = [options.json.name if options.json and Path(w) == options.json else w for w in argv]
    results = Results(
        options.kind, {}, commands=[shlex.join(["python", "-m", "benchmarks", *words])]
    )
    current = "cpu" if options.kind == "cuda" else options.device  # CUDA goes by the arrays
    with gradops.device(current), np.errstate(over="ignore"):  # long float16 sums do
        _run(options, selected, results)
    for name, records in results.suites().items():
        print(f"\n{SUITES[name].about}\n\n{tables.suite(records, results.device)}")
    return int(any(record.error for record in results.records))
