"""Detection in large pictures: python -m benchmarks.large_pictures MODEL DATASET [--megapixels 100] [CASE...]

The pictures are made of the dataset's test images, which must all have one size. Each case is compared with
the same images one by one, in F1 at the model's thresholds and in processor time.

dense, sparse   a mosaic; in the sparse one, nine cells in ten are a noisy grey
half, double    a dense mosaic, resized
enlarged        single images, enlarged to 24 megapixels
file            `hdpm detect` on a JPEG of 500 megapixels that holds twelve images, and its memory
"""

import argparse
import json
import math
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

import hdpm_core as hdpm
from benchmarks.common import PEAK_UNIT, cold_cache, peak_gigabytes, say
from hdpm_core.base.workers import set_thread_count, single_threaded
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.model.model import Model
from hdpm_core.ops.boxes import box_iou
from hdpm_core.ops.detections import Detections

CASES = ("dense", "sparse", "half", "double", "enlarged", "file")
_GREY, _NOISE = 114, 2.0  # grey levels
_ENLARGED_PHOTOS = 10


@dataclass(frozen=True)
class Scene:
    pixels: np.ndarray
    truth: Detections

    @staticmethod
    def of(record: ImageRecord, names: Sequence[str]) -> "Scene":
        labels = [label for label in record.labels if label.class_name in names]
        classes = [names.index(label.class_name) for label in labels]
        return Scene(record.read(), Detections.of([x.box for x in labels], np.ones(len(labels)), classes))

    def resized(self, factor: float) -> "Scene":
        method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
        pixels = cv2.resize(self.pixels, None, fx=factor, fy=factor, interpolation=method)
        return Scene(pixels, replace(self.truth, xyxy=self.truth.xyxy * factor))

    def tally(self, found: Detections) -> np.ndarray:
        """Hits at an IoU of 0.5, detections and objects."""
        missing = np.ones(len(self.truth), bool)
        for box, class_id in zip(found.xyxy, found.class_id, strict=True):
            ious = box_iou(box[None], self.truth.xyxy)[0] * missing * (self.truth.class_id == class_id)
            if ious.max(initial=0) >= 0.5:
                missing[ious.argmax()] = False
        return np.array([(~missing).sum(), len(found), len(self.truth)])


def mosaic(scenes: Sequence[Scene], megapixels: float, share: float = 1.0) -> tuple[Scene, np.ndarray]:
    """With that `share` of its cells filled, and which scene each of those holds."""
    (height, width), rng = scenes[0].pixels.shape[:2], np.random.default_rng(0)
    columns = round(math.sqrt(megapixels * 1e6 / (width * height)))
    rows = round(megapixels * 1e6 / (width * height) / columns)
    blank = rng.normal(_GREY, _NOISE, (height, width, 3)).round().astype(np.uint8)
    pixels, truths = np.tile(blank, (rows, columns, 1)), []
    cells = rng.permutation(rows * columns)[: math.ceil(share * rows * columns)]
    used = np.arange(len(cells)) % len(scenes)
    for cell, index in zip(cells, used, strict=True):
        x, y = cell % columns * width, cell // columns * height
        pixels[y : y + height, x : x + width] = scenes[index].pixels
        truths.append(scenes[index].truth.moved(x, y))
    return Scene(pixels, Detections.merge(truths)), used


def measure(model: Model, scene: Scene) -> tuple[np.ndarray, Detections]:
    """The `tally`, followed by the seconds."""
    start = time.process_time()
    found = model.predict(scene.pixels, hdpm.DetectOptions())
    seconds = time.process_time() - start
    return np.append(scene.tally(found), seconds), found


def compared(own: np.ndarray, apart: np.ndarray) -> str:
    f1, usual = (200 * row[0] / (row[1] + row[2]) for row in (own, apart))
    return f"F1 {f1:.1f} against {usual:.1f} on {own[2]:,.0f} objects, {own[3]:.1f} s"


def through_a_file(path: Path, scene: Scene, names: Sequence[str]) -> tuple[np.ndarray, float]:
    """As `measure`, and the command's memory beyond the picture's pixels in GB."""
    # A process inherits its parent's peak, so a small one starts the command and reports on it.
    reporter = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3], file=sys.stderr)"
    )
    with cold_cache() as folder:
        cv2.imwrite(picture := str(folder / "picture.jpg"), scene.pixels[..., ::-1])
        command = [sys.executable, "-m", "hdpm_app", "detect", str(path), picture, "--json"]
        done = subprocess.run([sys.executable, "-c", reporter, *command], capture_output=True, check=True)
    rows, (user, system, peak) = json.loads(done.stdout), map(float, done.stderr.split()[-3:])
    found = Detections.of(
        [Box.from_voc(*row["box"]) for row in rows],
        [row["score"] for row in rows],
        [names.index(row["class"]) for row in rows],
    )
    return np.append(scene.tally(found), user + system), (peak * PEAK_UNIT - scene.pixels.nbytes) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--megapixels", type=float, default=100, help="of the dense and sparse mosaics")
    parser.add_argument("--resized", type=float, default=8, help="megapixels before halving and doubling")
    parser.add_argument("--images", type=int, default=40, help="at most so many different ones")
    parser.add_argument("--split", default="test")
    parser.add_argument("--threads", type=int, default=2)
    given = parser.parse_intermixed_args()
    if unknown := set(given.cases) - set(CASES):
        parser.error(f"There is no case {unknown.pop()!r}.")
    set_thread_count(given.threads)
    model, records = hdpm.load_model(given.model), hdpm.open_dataset(given.dataset).split(given.split)
    records = records[:: max(len(records) // given.images, 1)][: given.images]
    scenes = [Scene.of(record, model.class_names) for record in records]
    model.detect(scenes[0].pixels)  # loads the networks
    apart = np.array([measure(model, scene)[0] for scene in scenes])
    area, largest = scenes[0].pixels[..., 0].size, 0
    say(f"{len(scenes)} images, {apart[:, 3].mean():.2f} s each")

    for case in given.cases or CASES:
        if case == "enlarged":
            photos = (scene.resized(math.sqrt(24e6 / area)) for scene in scenes[:_ENLARGED_PHOTOS])
            own, usual = (
                sum(measure(model, photo)[0] for photo in photos),
                apart[:_ENLARGED_PHOTOS].sum(axis=0),
            )
            say(f"{case}: {compared(own, usual)}, {own[3] / usual[3]:.1f} times the originals'")
        elif case == "file":
            scene, used = mosaic(scenes, 490, 12 * area / 490e6)
            own, memory = through_a_file(given.model, scene, model.class_names)
            say(f"{case}: {compared(own, apart[used].sum(axis=0))}, {memory:.2f} GB beyond its pixels")
        else:
            factor = {"half": 0.5, "double": 2}.get(case, 1)
            megapixels = given.megapixels if factor == 1 else given.resized
            scene, used = mosaic(scenes, megapixels, 0.1 if case == "sparse" else 1)
            cells, scene = scene.pixels[..., 0].size / area, scene if factor == 1 else scene.resized(factor)
            (own, found), largest = measure(model, scene), max(largest, scene.pixels.nbytes)
            say(
                f"{case}, {scene.pixels[..., 0].size / 1e6:.0f} megapixels: "
                f"{compared(own, apart[used].sum(axis=0))}, "
                f"{own[3] / apart[:, 3].mean() / cells:.2f} times that of an image in each cell; "
                f"{peak_gigabytes() - largest / 1e9:.2f} GB beyond the pixels so far; {found.search}"
            )


if __name__ == "__main__":
    with single_threaded():
        main()
