"""Turns the JSON files of runs into MyST Markdown tables and an SVG chart for each device."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from . import tables
from .results import Record, Results
from .suites import SUITES


def merge(runs: Sequence[Results]) -> Results:
    """Of one device. Where a case or a setting occurs twice, the later file wins."""
    records = {(record.suite, record.name): record for run in runs for record in run.records}
    return Results(
        runs[0].device,
        {key: value for run in runs for key, value in run.setting.items()},
        list(records.values()),
        list(dict.fromkeys(command for run in runs for command in run.commands)),
    )


def draw_chart(records: Sequence[Record], title: str, path: Path) -> None:
    figure = Figure(figsize=(10, 1.6 + 0.3 * len(records)), layout="constrained")
    axes = figure.subplots()
    rows = range(len(records))
    ratios = [record.ratio or 1 for record in records]
    uncached = [record.ratio_to(record.uncached) or 1 for record in records]
    targets = [next((g.bound for g in r.goals if g.at_least), float("nan")) for r in records]
    # Bars start at 1, so a loss points left.
    axes.barh(rows, [ratio - 1 for ratio in ratios], 0.6, left=1, color="#7fb2dd", label="ratio")
    axes.plot(uncached, rows, "o", color="#1b4a73", markersize=4, label="without the cache")
    axes.plot(targets, rows, "|", color="#c0392b", markersize=14, markeredgewidth=2, label="target")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.use_sticky_edges = False
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(rows, [record.name for record in records])
    axes.set_ylim(len(records) - 0.4, -0.6)
    axes.secondary_yaxis("right").set_yticks(rows, [f"{tables.figure(r)}x" for r in ratios])
    axes.set_xlabel("the fastest peer's time ÷ gradops' time")
    axes.set_title(title)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gradops"}):
        figure.savefig(path, metadata={"Date": None})


def markdown(results: Results) -> str:
    """A fragment to include below a heading of the second level."""
    parts = [tables.setting(results)]
    measured = results.suites()
    for name in (name for name in SUITES if name in measured):
        parts += [f"### {SUITES[name].about}", tables.suite(measured[name], results.device)]
        if name == "sweep":
            parts += ["Every case:", tables.of_records(measured[name])]
    return "\n\n".join(parts) + "\n"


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
        if raced := [record for record in results.suites().get("table", []) if record.ratio]:
            draw_chart(raced, results.setting["device"], page.with_suffix(".svg"))
            print(page.with_suffix(".svg"))
    return 0
