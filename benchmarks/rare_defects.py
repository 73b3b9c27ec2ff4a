"""A few small defects among many good frames: python -m benchmarks.rare_defects --keep FOLDER [--no-search]

The full-HD frames are drawn: a mottled plate, with a dark scratch on the faulty ones. One frame in fifty has
a harmless dark curl, like a hair. It is scored on fresh frames: 30 faulty, and 30 good ones with a curl.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import hdpm_core as hdpm
from benchmarks.common import THREADS, cold_cache, peak_gigabytes, say
from benchmarks.speed import timed
from hdpm_core.base.workers import parallel_map, set_thread_count
from hdpm_core.ops.boxes import box_iou
from tests.data.making import annotation_xml, write

SIZE = 1920, 1080
_FAULTY, _GOOD, _CURL_EVERY, _TESTED = 40, 2000, 50, 30


def frame(seed: int, *, faulty: bool, curl: bool) -> tuple[np.ndarray, list[int]]:
    """Grey pixels, and where the scratch is or would be."""
    rng = np.random.default_rng(seed)
    layers = (rng.normal(0, spread, (side, side)) for side, spread in ((6, 14), (60, 5), (500, 5)))
    plate = 150 + sum(cv2.resize(layer.astype(np.float32), SIZE) for layer in layers)
    plate, angle = plate.clip(0, 255).astype(np.uint8), rng.uniform(0.5, 1.1) * rng.choice([-1, 1])
    centre, other = rng.integers(60, np.subtract(SIZE, 60), (2, 2))
    ends = np.rint(centre + np.outer([-1, 1], [np.cos(angle), np.sin(angle)]) * rng.uniform(16, 28))
    if faulty:
        cv2.line(plate, *ends.astype(int).tolist(), int(rng.integers(60, 100)), 3, cv2.LINE_AA)
    if curl:
        radius, turn = int(rng.integers(16, 24)), rng.uniform(0, 360)
        cv2.ellipse(
            plate, other.tolist(), [radius] * 2, turn, 0, 150, int(rng.integers(60, 100)), 3, cv2.LINE_AA
        )
    return plate, np.r_[ends.min(axis=0) - 2, ends.max(axis=0) + 2].astype(int).tolist()


def write_frame(folder: Path, number: int) -> None:
    pixels, box = frame(number, faulty=number < _FAULTY, curl=number % _CURL_EVERY == _CURL_EVERY - 1)
    write(folder / f"{number}.xml", annotation_xml(*[("scratch", *box)] * (number < _FAULTY), size=SIZE))
    cv2.imwrite(str(folder / f"{number}.jpg"), pixels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path, required=True, help="a folder for the frames")
    parser.add_argument("--no-search", action="store_true", help="train on a random draw of the good frames")
    given = parser.parse_args()
    set_thread_count(THREADS)
    if not (folder := given.keep / "train").exists():
        list(parallel_map(lambda number: write_frame(folder, number), range(_FAULTY + _GOOD)))
    dataset, settings = hdpm.open_dataset(given.keep), hdpm.Settings()
    dataset = replace(dataset, images=tuple(replace(image, split="train") for image in dataset.images))
    if given.no_search:
        settings = hdpm.Settings(data=replace(settings.recipe.data, searched_empty_tokens=0))
    with cold_cache() as scratch:
        model = timed("Training", dataset, scratch / "run", settings=settings).model
        say(f"  {peak_gigabytes():.1f} GB at most")
        hits = false = 0
        for number in range(2 * _TESTED):
            pixels, box = frame(10**6 + number, faulty=number < _TESTED, curl=number >= _TESTED)
            found = model.predict(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB), hdpm.DetectOptions())
            hit = number < _TESTED and bool((box_iou(np.array([box], float), found.xyxy) >= 0.5).any())
            hits, false = hits + hit, false + len(found) - hit
    say(f"  {hits} of {_TESTED} scratches found, and {false} false detections")


if __name__ == "__main__":
    main()
