"""FFLD2, the fastest classic DPM, for `detection.py`.

FFLD2 is the folder that holds its `test` program, with its `models` folder in or beside it.
"""

import os
import subprocess
import tempfile
from pathlib import Path

from benchmarks.common import THREADS, VOC_MINI, Stopwatch, say
from hdpm_core.data.opening import open_dataset

# Measured on two cores of an AMD EPYC (Zen 4). It stands in where FFLD2 is not at hand.
STATED_DETECTION_MS = 164


def detection_ms(folder: Path | None) -> float:
    """Per image, with its own bicycle model on voc-mini's test split."""
    if folder is None:
        say(f"FFLD2 was not given, so its stated {STATED_DETECTION_MS} ms an image stands in.")
        return STATED_DETECTION_MS
    model = next(path for place in (folder, folder.parent) for path in place.glob("models/bicycle_2d.txt"))
    with tempfile.TemporaryDirectory() as scratch:
        options = "--model", model.resolve(), "--interval", 10, "--threshold=-1.1", "--result", "found.txt"
        seconds = _run(folder / "test", scratch, "test", *options)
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
