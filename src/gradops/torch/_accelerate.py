"""The block within which PyTorch's own operators run on gradops."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

from gradops._core.checks import check_count


@dataclass
class Report:
    """What became of the calls in a block. Printing it gives the reasons."""

    accelerated: Counter[str] = field(default_factory=Counter)
    """The calls that ran on gradops, by the name of PyTorch's operator."""
    reasons: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The others, by that name and why."""

    @property
    def skipped(self) -> Counter[str]:
        """The calls that ran in PyTorch, by name."""
        totals: Counter[str] = Counter()
        for (name, _), count in self.reasons.items():
            totals[name] += count
        return totals

    def __str__(self) -> str:
        lines = [f"{name}: {count} accelerated" for name, count in self.accelerated.items()]
        lines += [f"{name}: {count} skipped: {why}" for (name, why), count in self.reasons.items()]
        return "\n".join(sorted(lines)) or "no call that gradops could serve"


def accelerate(*, min_elements: int | None = None) -> AbstractContextManager[Report]:
    """Return a context manager within which PyTorch's scans, gathers and scatters run on gradops.

    They keep PyTorch's shapes, dtypes and errors, and their backward passes use gradops even after
    the block has ended. Like autocast, it holds for the calling thread.

    Parameters
    ----------
    min_elements : int, optional
        A call that moves fewer elements stays in PyTorch. By default, those stay that would not
        gain. 0 sends all, which makes them reproducible.

    Yields
    ------
    report : Report
        Counts the calls, those of inner blocks too.
    """
    least = (
        None if min_elements is None else check_count("accelerate", "min_elements", min_elements)
    )
    return _block(least)


@contextmanager
def _block(least: int | None) -> Iterator[Report]:
    # A program that never comes here leaves PyTorch's dispatcher as it is.
    from gradops.torch._interception import intercepting

    with intercepting(report := Report(), least):
        yield report
