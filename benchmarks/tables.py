"""Results as Markdown, padded so that it also reads well in a terminal."""

from collections.abc import Callable, Sequence

from . import cases, fixed, further, graphs, sweep, torch_step, working
from .results import Goal, Record, Results

OVERALL = {
    "table": cases.goals,
    "further": further.goals,
    "graphs": graphs.goals,
    "fixed": fixed.goals,
    "working": working.goals,
    "torch-working": torch_step.goals,
}


def figure(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{figure(seconds * 1e6)} µs" if seconds < 1e-4 else f"{figure(seconds * 1e3)} ms"


def _verdict(goal: Goal) -> str:
    return f"{'≥' if goal.at_least else '≤'} {figure(goal.bound)} {'met' if goal.met else 'MISSED'}"


def _peer(record: Record, label: str | None) -> str:
    return f"{duration(record.peers[label])} {label}" if label else ""


def _beside(record: Record) -> str:
    """PyTorch's two ways to scatter, and any faster peer that does not count."""
    ranked = sorted(record.peers, key=record.peers.__getitem__)
    modes = (next((p for p in ranked if mode in p), None) for mode in ("atomic", "deterministic"))
    labels = dict.fromkeys([*ranked[:1], *modes])
    return "; ".join(_peer(record, label) for label in labels if label and label != record.fastest)


def _goals(record: Record, *kinds: str) -> str:
    return "; ".join(_verdict(goal) for goal in record.goals if goal.what in kinds)


def _other_goals(record: Record) -> str:
    others = (goal for goal in record.goals if goal.what not in ("ratio", "floors"))
    return "; ".join(f"{goal.what}: {figure(goal.value)} {_verdict(goal)}" for goal in others)


COLUMNS: dict[str, Callable[[Record], str]] = {
    "Case": lambda record: record.name,
    "gradops": lambda record: duration(record.seconds),
    "Fastest peer": lambda record: _peer(record, record.fastest),
    "Ratio": lambda record: figure(record.ratio),
    "Target": lambda record: _goals(record, "ratio"),
    "Uncached ratio": lambda record: figure(record.ratio_to(record.uncached)),
    "Uncached": lambda record: "" if record.fastest else duration(record.uncached),
    "With out=": lambda record: duration(record.with_out),
    "Floors": lambda record: figure(record.floors),
    "Limit": lambda record: _goals(record, "floors"),
    "Goals": _other_goals,
    "Beside": _beside,
    "Error": lambda record: record.error or "",
}


def progress(record: Record, every_peer: bool) -> str:
    cells = {title: cell(record) for title, cell in COLUMNS.items()}
    name = cells.pop("Case")
    lines = [
        f"{name}: " + ", ".join(f"{title.lower()} {text}" for title, text in cells.items() if text)
    ]
    if every_peer:
        lines += [
            _peer(record, label) for label in sorted(record.peers, key=record.peers.__getitem__)
        ]
        lines += [f"{label}: {note}" for label, note in record.peer_notes.items()]
    elif record.peer_notes:
        lines[0] += f" (raised or inaccurate: {', '.join(record.peer_notes)})"
    return "\n    ".join(lines)


def table(columns: dict[str, list[str]]) -> str:
    filled = [
        [title, *(c.replace("|", r"\|") for c in cells)]
        for title, cells in columns.items()
        if any(cells)
    ]
    widths = [max(map(len, column)) for column in filled]
    head, *body = (list(map(str.ljust, row, widths)) for row in zip(*filled, strict=True))
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["-" * w for w in widths], *body])


def of_records(records: Sequence[Record]) -> str:
    return table({title: [cell(record) for record in records] for title, cell in COLUMNS.items()})


def setting(results: Results) -> str:
    lines = [f"- {key}: {value}" for key, value in results.setting.items()]
    return "\n".join(lines + [f"- command: `{command}`" for command in results.commands])


def _goal_line(goal: Goal) -> str:
    return f"- {goal.what}: {figure(goal.value)} {_verdict(goal)}"


def suite(records: Sequence[Record], device: str) -> str:
    if records[0].suite != "sweep":
        goals = [goal for record in records for goal in record.goals]
        met = f"\n\n{sum(goal.met for goal in goals)} of {len(goals)} goals met." if goals else ""
        summarise = OVERALL.get(records[0].suite)
        overall = summarise(records, device != "cpu") if summarise else []
        return "\n\n".join([of_records(records) + met, *map(_goal_line, overall)])
    groups = {**sweep.worst(records), "Failed": [record for record in records if record.error]}
    parts = [f"{title}:\n\n{of_records(group)}" for title, group in groups.items() if group]
    goals = sweep.goals(records, device != "cpu")
    parts.append("\n".join(map(_goal_line, goals)))
    return "\n\n".join(parts)
