"""Turns the JSON files of runs into one summary table and one plot for each device."""

import argparse
import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from . import graphs, sweep, tables
from .cases import MAIN_OPERATIONS
from .results import Record, Results

SEGMENTS = tuple(f"segment_{name}" for name in ("sum", "mean", "max", "min"))
# The rows of the summary: a suite, and how the names of its cases begin.
ROWS: dict[str, tuple[str, tuple[str, ...]]] = {
    **{f"Large `{name}`": ("table", (f"{name} ",)) for name in MAIN_OPERATIONS},
    "Large products and log-sum-exps": ("further", ("cumprod", "logcumsumexp")),
    "Large recurrences": ("further", ("linear_recurrence", "discounted")),
    "Segment reductions": ("further", SEGMENTS),
    "The same by `offsets` or an `Index`": ("graphs", graphs.names_in("sorted segments")),
    "Softmaxes and log-sum-exps of segments": ("graphs", graphs.names_in("softmax")),
    "`embedding_bag`": ("graphs", graphs.names_in("bag")),
    "Extremes, assignments, concatenation": ("others", ("",)),
    "10² to 10⁶ elements": ("working", ("",)),
    "The same, both passes in PyTorch": ("torch-working", ("",)),
    "(8, 8) arrays, beside `numpy.cumsum`": ("fixed", ("",)),
    "Random cases of every operation": ("sweep", ("",)),
}


def merge(runs: Sequence[Results]) -> Results:
    """Of one device. Where a case or a setting occurs twice, the later file wins."""
    records = {(record.suite, record.name): record for run in runs for record in run.records}
    return Results(
        runs[0].device,
        {key: value for run in runs for key, value in run.setting.items()},
        list(records.values()),
        list(dict.fromkeys(command for run in runs for command in run.commands)),
    )


def _ratios(records: Sequence[Record], time: str) -> list[float]:
    return [ratio for each in records if (ratio := each.ratio_to(getattr(each, time)))]


def _summarised(how: Callable[[list[float]], float], time: str, records: Sequence[Record]) -> str:
    return f"{how(ratios):.2f}" if (ratios := _ratios(records, time)) else ""


def _share_at_par(records: Sequence[Record]) -> str:
    return f"{statistics.mean(x >= sweep.PAR for x in _ratios(records, 'seconds')):.0%}"


COLUMNS: dict[str, Callable[[Sequence[Record]], str]] = {
    "Cases": lambda records: str(len(records)),
    "Ratio": partial(_summarised, statistics.geometric_mean, "seconds"),
    "Least": partial(_summarised, min, "seconds"),
    f"At {sweep.PAR} or more": _share_at_par,
    "Cache off": partial(_summarised, statistics.geometric_mean, "uncached"),
    "Least, cache off": partial(_summarised, min, "uncached"),
}


def markdown(results: Results) -> str:
    raced = [record for record in results.records if record.ratio]
    groups = {
        title: [each for each in raced if each.suite == suite and each.name.startswith(names)]
        for title, (suite, names) in ROWS.items()
    }
    groups = {title: group for title, group in groups.items() if group}
    if not groups:
        raise SystemExit(f"No case for {results.device} belongs to a row of the summary.")
    columns = {title: list(map(cell, groups.values())) for title, cell in COLUMNS.items()}
    return f"{tables.table({'Work': list(groups), **columns})}\n\n{tables.setting(results)}\n"


def draw_plot(records: Sequence[Record], title: str, path: Path) -> None:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    sizes = [record.elements for record in records]
    axes.loglog(sizes, _ratios(records, "seconds"), ".", color="#7fb2dd", label="a case")
    decades: dict[int, list[Record]] = {}
    for record in sorted(records, key=lambda record: record.elements):
        decades.setdefault(math.ceil(math.log10(record.elements)), []).append(record)
    middles = [10 ** (decade - 0.5) for decade in decades]
    for time, style, label in (("seconds", "-", "geometric mean"), ("uncached", "--", "cache off")):
        means = [statistics.geometric_mean(_ratios(group, time)) for group in decades.values()]
        axes.plot(middles, means, style, color="#1b4a73", label=label)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_yscale("log", base=2)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="elements", ylabel="the fastest peer's time ÷ gradops' time", title=title)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gradops"}):
        figure.savefig(path, metadata={"Date": None})


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks report", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="of whole or partial runs")
    parser.add_argument("--into", type=Path, required=True, help="gets DEVICE.md and DEVICE.svg")
    options = parser.parse_args(argv)
    runs = [Results.load(path) for path in options.files]
    options.into.mkdir(parents=True, exist_ok=True)
    for device in dict.fromkeys(run.device for run in runs):
        results = merge([run for run in runs if run.device == device])
        page = options.into / f"{device}.md"
        page.write_text(markdown(results), encoding="utf-8")
        print(page)
        if raced := [record for record in results.suites().get("sweep", []) if record.ratio]:
            draw_plot(raced, results.setting["device"], page.with_suffix(".svg"))
            print(page.with_suffix(".svg"))
    return 0
