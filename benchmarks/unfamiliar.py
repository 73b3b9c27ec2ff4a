"""What rejecting unfamiliar objects gains and costs: python -m benchmarks.unfamiliar --keep FOLDER

Each model runs with and without that rejection, on its own test split and on test photos of the other sets.
With --hold-out, a class and all its images are left out of training, and its test objects are counted.
A later call takes up the runs in the folder.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import EIGHT_SETS, SHARED, THREADS, VOC_MINI, say
from hdpm_core.backbones.store import Store
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.workers import set_thread_count
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation.scoring import ClassAccuracy, mean_aps, predictions
from hdpm_core.evaluation.sub_categories import LeafFinder
from hdpm_core.metrics.matching import MIN_IOU, GroundTruth
from hdpm_core.model.inference import detect_images
from hdpm_core.model.model import DetectOptions
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import is_within
from hdpm_core.ops.boxes import box_iou
from hdpm_core.ops.detections import Detections
from hdpm_core.runs.run_folder import Run, is_run, load_run
from hdpm_core.runs.training import train

_OTHER_PHOTOS, _VOC_PHOTOS = 4, 24  # of each other set; and of VOC, without people
_WITH_PEOPLE = {"safety", "football"}  # which are no false detections for each other


def without_and_with(run: Run, images: Sequence[ImageRecord]) -> list[list[Detections]]:
    models = replace(run.model, familiarity=None), run.model
    return [list(predictions(detect_images(m, images, DetectOptions(0), Monitor()))) for m in models]


def boxes_of(image: ImageRecord, name: str) -> np.ndarray:
    return np.reshape([e.box for e in image.labels if e.class_name == name and not e.ignored], (-1, 4))


def shows(image: ImageRecord, name: str) -> bool:
    return any(label.class_name == name for label in image.labels)


def other_photos(name: str) -> list[ImageRecord]:
    rng, alike = np.random.default_rng(0), _WITH_PEOPLE if name in _WITH_PEOPLE else {name}
    pools = [
        (open_dataset(SHARED / "data" / e).split("test"), _OTHER_PHOTOS) for e in EIGHT_SETS if e not in alike
    ]
    voc = [image for image in open_dataset(VOC_MINI).split("test") if not shows(image, "person")]
    return [pool[i] for pool, most in [(voc, _VOC_PHOTOS), *pools] for i in rng.permutation(len(pool))[:most]]


def in_tails(run: Run, images: Sequence[ImageRecord]) -> list[tuple[int, str, np.ndarray]]:
    """The image, class and box of each object whose nearest leaf is in its class's tail."""
    trees = {name: tree for name, tree in run.trees.items() if "root.tail" in tree.nodes}
    leaves, options = (
        LeafFinder(run.model, trees).centroids(Monitor()),
        DetectOptions(store=Store()),
    )
    return [
        (number, name, box)
        for number, image in enumerate(images)
        for name in leaves
        if len(boxes := boxes_of(image, name))
        for box, embedding in zip(boxes, run.model.embed(image.read(), boxes, options), strict=True)
        if is_within(leaves[name].nearest(embedding), "root.tail")
    ]


def measure(name: str, keep: Path, settings: Settings) -> np.ndarray:
    """Rows without and with the rejection, of the figures that `report` names."""
    dataset, folder = open_dataset(SHARED / "data" / name), keep / name
    is_trained = is_run(folder) and load_run(folder).finished
    run = load_run(folder) if is_trained else train(dataset, None, folder, settings)
    images, thresholds, rows = dataset.split("test"), run.model.thresholds, []
    truths = {each: [GroundTruth.of(image, each) for image in images] for each in thresholds}
    tails = in_tails(run, images)
    for own, other in zip(*(without_and_with(run, e) for e in (images, other_photos(name))), strict=True):
        classes = {
            each: ClassAccuracy.measure([found.of_class(each) for found in own], truth)
            for each, truth in truths.items()
            if any(image.positives for image in truth)
        }
        found = sum(
            (box_iou(box[None], own[number].above(thresholds).of_class(each).xyxy) >= MIN_IOU).any()
            for number, each, box in tails
        )
        rows.append((mean_aps(classes)[1], sum(len(e.above(thresholds)) for e in other), found, len(tails)))
    return np.array(rows)


def report(title: str, rows: np.ndarray) -> None:
    (ap, false, found, tails), after = rows
    say(
        f"{title}: mAP50:95 {ap:.2f} to {after[0]:.2f}; in other sets {false:.0f} to {after[1]:.0f}; "
        f"found of {tails:.0f} boxes in tails {found:.0f} to {after[2]:.0f}"
    )


def hold_out(name: str, unknown: str, keep: Path, settings: Settings) -> None:
    whole = open_dataset(SHARED / "data" / name)
    dataset = replace(whole, images=tuple(image for image in whole.images if not shows(image, unknown)))
    run = train(dataset, None, keep / f"{name}-without-{unknown}", settings)
    images = [image for image in whole.split("test") if shows(image, unknown)]
    before, after = (
        sum(
            (box_iou(found.above(run.model.thresholds).xyxy, boxes_of(image, unknown)) >= MIN_IOU)
            .any(axis=1)
            .sum()
            for image, found in zip(images, detections, strict=True)
        )
        for detections in without_and_with(run, images)
    )
    say(f"{name} without {unknown}: detections on its objects {before} to {after}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--keep", type=Path, required=True, help="a folder for the runs")
    parser.add_argument("--features", default="dinov2")
    parser.add_argument("--data", nargs="*", default=EIGHT_SETS)
    parser.add_argument("--hold-out", nargs="+", default=(), metavar="DATASET:CLASS")
    parser.add_argument("--threads", type=int, default=THREADS)
    arguments, results = parser.parse_args(), []
    set_thread_count(arguments.threads)
    settings = Settings(features=arguments.features)
    for name in arguments.data:
        results.append(measure(name, arguments.keep, settings))
        report(name, results[-1])
    if results:
        report("mean mAP, and sums", np.sum(results, axis=0) / [len(results), 1, 1, 1])
    for pair in arguments.hold_out:
        hold_out(*pair.split(":"), arguments.keep, settings)


if __name__ == "__main__":
    main()
