"""FFLD2, the fastest peer: python -m benchmarks.peer FFLD2 times its training, which takes half an hour.

FFLD2 is the folder that holds its `train` and `test` programs, with its `models` folder in or beside it.
"""

import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.common import THREADS, VOC_MINI, Stopwatch, say
from hdpm_core.data.boxes import Box
from hdpm_core.data.opening import open_dataset
from hdpm_core.metrics.average_precision import Matches
from hdpm_core.metrics.matching import GroundTruth
from hdpm_core.ops.detections import Detections

# Measured on two cores of an AMD EPYC (Zen 4). They stand in where FFLD2 is not at hand.
STATED_DETECTION_MS = 164
STATED_TRAINING_SECONDS = 1803


def detection_ms(folder: Path | None) -> float:
    """Per image, with its own bicycle model on voc-mini's test split."""
    if folder is None:
        say(f"FFLD2 was not given, so its stated {STATED_DETECTION_MS} ms an image stands in.")
        return STATED_DETECTION_MS
    model = next(path for place in (folder, folder.parent) for path in place.glob("models/bicycle_2d.txt"))
    seconds, _ = _test(folder, model)
    return 1000 * seconds / len(open_dataset(VOC_MINI).split("test"))


def _run(program: Path, scratch: str, split: str, *options: object) -> float:
    command = [
        program.resolve(),
        "--name",
        "bicycle",
        *map(str, options),
        VOC_MINI / f"ImageSets/Main/{split}.txt",
    ]
    environment = os.environ | {"OMP_NUM_THREADS": str(THREADS)}
    with Stopwatch() as watch:
        subprocess.run(command, cwd=scratch, env=environment, stdout=subprocess.DEVNULL, check=True)
    return watch.seconds


def _test(folder: Path, model: Path) -> tuple[float, float]:
    """Seconds, and the all-point AP of its detections by our own count."""
    found = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        options = "--model", model.resolve(), "--interval", 10, "--threshold=-1.1", "--result", "found.txt"
        seconds = _run(folder / "test", scratch, "test", *options)
        for name, score, *box, _ in map(str.split, Path(scratch, "found.txt").read_text().splitlines()):
            found[name].append([*Box.from_voc(*map(float, box)), float(score)])
    records = open_dataset(VOC_MINI).split("test")
    rows = [np.array(found[record.name]).reshape(-1, 5) for record in records]
    truths = [GroundTruth.of(record, "bicycle") for record in records]
    return seconds, Matches.of([Detections.of(row[:, :4], row[:, 4]) for row in rows], truths).curve.ap


def main() -> None:
    folder = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        seconds = _run(folder / "train", scratch, "trainval", "--nb-negatives", 200, "--seed", 1)
        say(f"FFLD2 trains bicycle in {seconds:.0f} s")
        say(f"Its test AP: {_test(folder, Path(scratch, 'model.txt'))[1]:.1f}")


if __name__ == "__main__":
    main()
