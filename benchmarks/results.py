"""What a run found, and its JSON form."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"


@contextmanager
def noting_failure(notes: dict[str, str], label: str) -> Iterator[None]:
    """A library that raises is a finding, and the run goes on."""
    try:
        yield
    except Exception as error:
        notes[label] = describe(error)


@dataclass(frozen=True)
class Goal:
    what: str
    value: float
    bound: float
    at_least: bool = False

    @property
    def met(self) -> bool:
        return self.value >= self.bound if self.at_least else self.value <= self.bound


@dataclass
class Record:
    """One case. Times are in seconds."""

    suite: str
    name: str
    seconds: float | None = None
    uncached: float | None = None
    with_out: float | None = None
    floor: float | None = None
    elements: int = 0
    bytes_moved: int = 0
    peers: dict[str, float] = field(default_factory=dict)  # by "library idiom"
    fastest: str | None = None  # of the peers that count
    peer_notes: dict[str, str] = field(default_factory=dict)  # what raised, or was inaccurate
    goals: list[Goal] = field(default_factory=list)
    error: str | None = None  # gradops raised, or was wrong

    def ratio_to(self, seconds: float | None) -> float | None:
        return self.peers[self.fastest] / seconds if self.fastest and seconds else None

    @property
    def ratio(self) -> float | None:
        return self.ratio_to(self.seconds)

    @property
    def floors(self) -> float | None:
        return self.with_out / self.floor if self.with_out and self.floor else None


@dataclass
class Results:
    device: str  # "cpu", "cuda" or "opencl"
    setting: dict[str, str]  # hardware, versions, options
    records: list[Record] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)

    def suites(self) -> dict[str, list[Record]]:
        names = dict.fromkeys(record.suite for record in self.records)
        return {name: [r for r in self.records if r.suite == name] for name in names}

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> "Results":
        fields = json.loads(path.read_text(encoding="utf-8"))
        records = [
            Record(**{**record, "goals": [Goal(**goal) for goal in record["goals"]]})
            for record in fields["records"]
        ]
        return cls(**{**fields, "records": records})
