"""What the benchmarks share: their data, two threads and a cold cache."""

import os
import resource
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

SHARED = Path(__file__).resolve().parents[2] / "shared"
VOC_MINI = SHARED / "data/voc-mini"
EIGHT_SETS = ("raccoon", "bccd", "aquarium", "chess", "safety", "football", "steel", "tables")
THREADS = 2
PEAK_UNIT = 1 if sys.platform == "darwin" else 1024  # bytes, of `ru_maxrss`


@contextmanager
def cold_cache() -> Iterator[Path]:
    """An empty feature cache, none of the user's edits, and a scratch folder."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HDPM_CACHE_DIR"], os.environ["HDPM_DATA_DIR"] = f"{folder}/cache", f"{folder}/data"
        yield Path(folder)


class Stopwatch:
    seconds = 0.0

    def __enter__(self) -> "Stopwatch":
        self._start = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = time.perf_counter() - self._start


def peak_gigabytes() -> float:
    """The most that this process has had resident."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * PEAK_UNIT / 1e9


def say(line: str) -> None:
    print(line, flush=True)


def say_draws(sets: Iterable[tuple[str, Iterable[Sequence[float]]]]) -> None:
    """A table's rows as they are measured: each set's draws and their mean, and then the mean of the sets."""

    def show(name: str, draw: object, figures: Sequence[float]) -> Sequence[float]:
        say(f"| {name} | {draw} | " + " | ".join(f"{figure:.1f}" for figure in figures) + " |")
        return figures

    def mean(rows: Iterable[Sequence[float]]) -> list[float]:
        return [fmean(column) for column in zip(*rows, strict=True)]

    means = []
    for name, draws in sets:
        rows = [show(name, number, figures) for number, figures in enumerate(draws, start=1)]
        means.append(show(name, "mean", mean(rows)))
    show("all", "mean", mean(means))
