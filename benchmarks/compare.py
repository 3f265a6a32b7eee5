"""Compares gradops' times in the JSON files of two runs, case by case.

Speed-up: the old time ÷ the new time. The runs may have met the machine at different speeds, so
each one's ratio to its own fastest peer is shown too, where it has one.
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from .results import Record, Results
from .tables import duration, figure, table

WORST = 10

Pair = tuple[Record, Record]


def _speed_up(pair: Pair, time: str = "seconds") -> float | None:
    old, new = (getattr(record, time) for record in pair)
    return old / new if old and new else None


COLUMNS: dict[str, Callable[[Pair], str]] = {
    "Case": lambda pair: pair[0].name,
    "Old": lambda pair: duration(pair[0].seconds),
    "New": lambda pair: duration(pair[1].seconds),
    "Speed-up": lambda pair: figure(_speed_up(pair)),
    "Uncached speed-up": lambda pair: figure(_speed_up(pair, "uncached")),
    "Old ratio": lambda pair: figure(pair[0].ratio),
    "New ratio": lambda pair: figure(pair[1].ratio),
}


def _of_pairs(pairs: Sequence[Pair]) -> str:
    return table({title: [cell(pair) for pair in pairs] for title, cell in COLUMNS.items()})


def _suite(name: str, pairs: Sequence[Pair], worst: int) -> str:
    parts = [f"### {name}", _of_pairs(pairs)]
    if len(pairs) > worst > 0:
        parts += ["Worst:", _of_pairs(sorted(pairs, key=lambda p: _speed_up(p) or 0)[:worst])]
    lines = [
        f"- geometric mean of {len(values)} {what}: {figure(statistics.geometric_mean(values))}, "
        f"least {figure(min(values))}"
        for what, time in (("speed-ups", "seconds"), ("uncached speed-ups", "uncached"))
        if (values := [value for pair in pairs if (value := _speed_up(pair, time))])
    ]
    return "\n\n".join([*parts, "\n".join(lines)])


def markdown(old: Results, new: Results, worst: int = WORST) -> str:
    runs = {
        side: {(record.suite, record.name): record for record in results.records}
        for side, results in (("old", old), ("new", new))
    }
    suites: dict[str, list[Pair]] = {}
    left_out = []
    for key in runs["old"] | runs["new"]:
        reasons = [
            f"{side}: {run[key].error or 'not timed' if key in run else 'not run'}"
            for side, run in runs.items()
            if key not in run or not run[key].seconds
        ]
        if reasons:
            left_out.append(f"- {': '.join(key)} ({'; '.join(reasons)})")
        else:
            suites.setdefault(key[0], []).append((runs["old"][key], runs["new"][key]))
    parts = [_suite(name, pairs, worst) for name, pairs in suites.items()]
    return "\n\n".join(parts + (["### Not compared", "\n".join(left_out)] if left_out else []))


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("--worst", type=int, default=WORST, metavar="N", help="cases to list again")
    options = parser.parse_args(argv)
    old, new = Results.load(options.old), Results.load(options.new)
    if old.device != new.device:
        parser.error(f"one run is on {old.device} and the other on {new.device}")
    print(markdown(old, new, options.worst))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
