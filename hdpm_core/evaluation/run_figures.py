"""The figures by which runs are told apart: mAP on today's test split, and speed on this computer.

The mAP is kept with the run, and so travels with it. The speed is this computer's alone, and is cached.
"""

import hashlib
import json
import platform
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from hdpm_core.backbones.weights import missing
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event, Progress
from hdpm_core.base.files import cache_folder, write_file
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.project import is_writable, path_digest
from hdpm_core.evaluation.scoring import NothingToFind, evaluate, mean_aps
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.model.model_file import RUN_MODEL, load_model
from hdpm_core.runs.project_runs import RunEntry
from hdpm_core.runs.run_folder import SCORE_FILE, is_run

_FORMAT, _VERSION = "HDPM run score", 1
_MOST_TIMED_IMAGES, _ENOUGH_SECONDS = 8, 1.0


@dataclass(frozen=True)
class Score:
    map50: float | None  # None if the test split shows none of the model's classes
    map: float | None  # mAP50:95
    test_digest: str


@dataclass(frozen=True)
class RunFigures:
    images: int | None = None  # that it learnt from
    score: Score | None = None
    milliseconds: float | None = None
    is_current: bool = False  # the score is on the test split as it is now
    trained_on_test: int = 0  # images, which the user has since moved or listed there

    @staticmethod
    def stored(run: RunEntry, dataset: Dataset, test_digest: str) -> "RunFigures":
        """What is known without running the model. Whatever cannot be read is measured again."""
        scores = []
        for file in _score_files(run.folder) if run.finished else ():
            with suppress(OSError, ValueError, KeyError, TypeError):
                stored = json.loads(file.read_bytes())
                if (stored["format"], stored["version"]) == (_FORMAT, _VERSION):
                    aps = [None if stored[key] is None else float(stored[key]) for key in ("map50", "map")]
                    scores.append(Score(aps[0], aps[1], stored["test_digest"]))
        score = max(scores, key=lambda score: score.test_digest == test_digest, default=None)
        current = score is not None and score.test_digest == test_digest
        learnt = run.image_names()
        seen = sum(image.split == "test" and image.name in learnt for image in dataset.images)
        return RunFigures(len(learnt) or None, score, _known_speed(run.folder, dataset), current, seen)

    @property
    def is_complete(self) -> bool:
        return self.is_current and self.milliseconds is not None

    @property
    def aps(self) -> tuple[float, float] | None:
        score = self.score
        return None if score is None or score.map50 is None or score.map is None else (score.map50, score.map)


def digest_of_test_split(dataset: Dataset) -> str:
    """Of all that scoring sees, wherever the dataset lies and whether or not its edits are saved."""
    digest = hashlib.sha256()
    for image in sorted(dataset.images, key=lambda image: image.digest):
        if image.split == "test" and image.checked:
            labels = [(b.class_name, [round(float(e), 1) for e in b.box], b.ignored) for b in image.labels]
            complete = sorted(filter(image.is_complete_for, dataset.census.boxes))
            digest.update(ascii((image.digest, image.upright, complete, sorted(labels))).encode())
    return digest.hexdigest()


def can_measure(run: RunEntry) -> bool:
    """Without a download, which nobody has asked for."""
    return run.header is not None and run.finished and not missing(run.header.settings.weights)


def measure_run(run: RunEntry, dataset: Dataset, monitor: Monitor) -> RunFigures:
    """Measure and keep what is missing or out of date."""
    test_digest = digest_of_test_split(dataset)
    known = RunFigures.stored(run, dataset, test_digest)
    if known.is_complete or not can_measure(run):
        return known
    model, score = load_model(run.folder), known.score

    def progress(event: Event) -> None:
        if isinstance(event, Progress):
            monitor.report(replace(event, task=f"Measuring {run.name}"))

    if score is None or not known.is_current:
        score = Score(None, None, test_digest)
        if "test" in dataset.split_counts():
            with suppress(NothingToFind):
                score = Score(
                    *mean_aps(evaluate(model, dataset, "test", replace(monitor, listener=progress))),
                    test_digest,
                )
        content = {"format": _FORMAT, "version": _VERSION, **asdict(score)}
        with suppress(HdpmError, OSError):  # it is measured again next time
            if is_run(run.folder):  # and has not been deleted meanwhile
                file = _score_files(run.folder)[not is_writable(run.folder)]
                write_file(file, json.dumps(content, indent=1).encode(), durable=False)
    milliseconds = detection_time(model, run.folder, dataset, monitor)
    return replace(known, score=score, milliseconds=milliseconds, is_current=True)


def detection_time(model: Model, path: Path, dataset: Dataset, monitor: Monitor) -> float:
    """Milliseconds from pixels to boxes, for the model from the run or the file at `path`.

    It is processor time on one thread, which other work does not lengthen.
    """
    if (milliseconds := _known_speed(path, dataset)) is None:
        milliseconds = _timed(model, dataset, monitor)
        with suppress(HdpmError):
            write_file(_speed_file(path, dataset), repr(milliseconds).encode(), durable=False)
    return milliseconds


def _timed(model: Model, dataset: Dataset, monitor: Monitor) -> float:
    images = [image for image in dataset.images if image.split == "test"] or list(dataset.images)
    images = images[:: -(-len(images) // _MOST_TIMED_IMAGES)]

    def timed(_: None) -> float:
        seconds: list[float] = []
        model.predict(images[0].read(), DetectOptions())  # the first loads the network and the kernels
        for pixels in (image.read() for image in images):
            monitor.check()
            began = time.thread_time()
            model.predict(pixels, DetectOptions())
            seconds.append(time.thread_time() - began)
            if sum(seconds) > _ENOUGH_SECONDS and len(seconds) > 1:
                break
        return 1000 * sum(seconds) / len(seconds)

    (milliseconds,) = monitor.map(timed, [None])  # within a task of the pool, all work stays on its thread
    return milliseconds


def speed_text(milliseconds: float) -> str:
    return f"{float(f'{milliseconds:.2g}'):,g} ms"


def _score_files(run: Path) -> tuple[Path, Path]:
    """Beside the model, and for a read-only run in the cache."""
    return run / SCORE_FILE, _cached(run, ".score")


def _known_speed(path: Path, dataset: Dataset) -> float | None:
    with suppress(OSError, ValueError):
        return float(_speed_file(path, dataset).read_text())
    return None


def _speed_file(path: Path, dataset: Dataset) -> Path:
    """One home folder may serve several computers."""
    return _cached(path, ".speed", platform.node(), dataset.root)


def _cached(path: Path, suffix: str, *conditions: object) -> Path:
    written = 0
    with suppress(OSError):
        written = (path / RUN_MODEL if path.is_dir() else path).stat().st_mtime_ns
    return cache_folder() / "runs" / (path_digest(ascii((path, written, *conditions))) + suffix)
