"""F1 when the camera moves away or nearer: python -m benchmarks.object_sizes RUNS [--data NAME...]

RUNS is a folder with a run for each dataset, as `eight_sets` leaves them. Every picture keeps its size. For
half, it holds its own image four times. For double, it is the quarter of the image around one of its objects.
Objects that are under 12 pixels or much cut count neither way, and nor do they in the figure compared with.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import hdpm_core as hdpm
from benchmarks.common import EIGHT_SETS, SHARED, say
from benchmarks.large_pictures import Scene
from hdpm_core.base.workers import parallel_map, single_threaded
from hdpm_core.model.model import Model
from hdpm_core.ops.boxes import box_area, box_ioa
from hdpm_core.ops.detections import Detections

_SMALLEST, _LEAST_VISIBLE = 12, 0.7


def halved(scene: Scene) -> Scene:
    small = scene.resized(0.5)
    height, width = small.pixels.shape[:2]
    truths = [small.truth.moved(x, y) for x in (0, width) for y in (0, height)]
    return Scene(np.tile(small.pixels, (2, 2, 1)), Detections.merge(truths))


def doubled(scene: Scene) -> Scene:
    """Its boxes are not cut to the picture."""
    large, size = scene.resized(2), np.array(scene.pixels.shape[1::-1])
    centre = large.truth.xyxy[0].reshape(2, 2).mean(axis=0)
    x, y = (centre - size / 2).clip(0, size).astype(int)
    return Scene(large.pixels[y : y + size[1], x : x + size[0]], large.truth.moved(-x, -y))


def tally(model: Model, scene: Scene, smallest: float) -> np.ndarray:
    whole = scene.truth.xyxy
    cut = whole.clip(0, np.tile(scene.pixels.shape[1::-1], 2))
    counts = box_area(cut) >= np.maximum(smallest**2, _LEAST_VISIBLE * box_area(whole))
    found = model.predict(scene.pixels, hdpm.DetectOptions())
    counted, ignored = (replace(scene.truth, xyxy=cut)[mask] for mask in (counts, ~counts))
    on_ignored = (box_ioa(found.xyxy, ignored.xyxy) > 0.5) & (found.class_id[:, None] == ignored.class_id)
    hits, detections, objects = Scene(scene.pixels, counted).tally(found)
    spared = Scene(scene.pixels, counted).tally(found[on_ignored.any(axis=1)])
    return np.array([hits, detections - (spared[1] - spared[0]), objects])


def f1s(model: Model, scenes: list[Scene]) -> list[float]:
    """As trained and at half, on what half keeps; then as trained and at double."""
    cases = (None, 2 * _SMALLEST), (halved, _SMALLEST), (None, _SMALLEST), (doubled, 2 * _SMALLEST)

    def tallies(scene: Scene) -> list[np.ndarray]:
        return [tally(model, change(scene) if change else scene, smallest) for change, smallest in cases]

    return [
        200 * hits / max(found + true, 1)
        for hits, found, true in np.sum(list(parallel_map(tallies, scenes)), 0)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--data", nargs="+", default=EIGHT_SETS)
    parser.add_argument("--images", type=int, default=30, help="at most so many of each dataset")
    parser.add_argument("--split", default="test")
    given, rows = parser.parse_args(), []
    cv2.setNumThreads(1)
    for name in given.data:
        model, dataset = hdpm.load_model(given.runs / name), hdpm.open_dataset(SHARED / "data" / name)
        records = [record for record in dataset.split(given.split) if record.labels]
        records = records[:: max(len(records) // given.images, 1)][: given.images]
        rows.append(f1s(model, [Scene.of(record, model.class_names) for record in records]))
        say("{}: F1 from {:.1f} to {:.1f} at half, from {:.1f} to {:.1f} at double".format(name, *rows[-1]))
    means = np.mean(rows, axis=0)
    say(f"mean: {means[1] / means[0]:.0%} at half, {means[3] / means[2]:.0%} at double")


if __name__ == "__main__":
    with single_threaded():
        main()
