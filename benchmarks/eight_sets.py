"""Accuracy and cost on the eight sets: python -m benchmarks.eight_sets --keep FOLDER [--features mobilenet]

Each folder in FOLDER is one system, with a NAME.json for each dataset: its processor "seconds" of training,
and its test "detections" as `hdpm detect --json` prints them. Ours are named for their features and preset.
"""

import argparse
import contextlib
import io
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.common import EIGHT_SETS, SHARED, say
from hdpm_core.backbones.store import MemoryStore
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation.scoring import ClassAccuracy, predictions
from hdpm_core.export.onnx_file import export_onnx
from hdpm_core.metrics.bootstrap import paired_gain
from hdpm_core.metrics.matching import GroundTruth
from hdpm_core.model.inference import detect_images
from hdpm_core.model.model import DetectOptions
from hdpm_core.model.model_file import load_model
from hdpm_core.ops.boxes import box_iou
from hdpm_core.ops.detections import Detections
from hdpm_core.two_stage.decision import Term

_CLASSES = {"voc-mini": ("bicycle", "cat", "diningtable")}


def read_detections(rows: list[dict], images: list[ImageRecord], names: list[str]) -> list[Detections]:
    by_image = defaultdict(list)
    for row in rows:
        by_image[Path(row["image"]).name].append(
            (*Box.from_voc(*row["box"]), row["score"], names.index(row["class"]))
        )
    tables = (np.reshape(by_image[image.path.name], (-1, 6)) for image in images)
    return [Detections.of(own[:, :4], own[:, 4], own[:, 5], class_names=names) for own in tables]


def measure(found: list[Detections], images: list[ImageRecord]) -> dict[str, ClassAccuracy]:
    truths = {name: [GroundTruth.of(image, name) for image in images] for name in found[0].class_names}
    return {
        name: ClassAccuracy.measure([each.of_class(name) for each in found], own)
        for name, own in truths.items()
        if any(truth.positives for truth in own)
    }


def maps(classes: dict[str, ClassAccuracy]) -> np.ndarray:
    return np.mean([(each.ap50, each.ap50_95) for each in classes.values()], axis=0)


def pycocotools_map(found: list[Detections], images: list[ImageRecord]) -> float:
    """Boxes to ignore are given an area outside COCO's range, which is its own way to ignore one."""
    names, truth = found[0].class_names, COCO()
    labels = [
        (n, label)
        for n, i in enumerate(images)
        for label in i.labels
        if label.usable and label.class_name in names
    ]
    truth.dataset = {
        "info": {},
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": number} for number in range(len(names))],
        "annotations": [
            {
                "id": index,
                "image_id": number,
                "category_id": names.index(label.class_name),
                "bbox": [*label.box[:2], label.box.width, label.box.height],
                "area": -1 if label.ignored else label.box.area,
                "iscrowd": 0,
            }
            for index, (number, label) in enumerate(labels, start=1)
        ],
    }
    rows = [
        np.column_stack(
            [np.full(len(d), n), d.xyxy[:, :2], d.xyxy[:, 2:] - d.xyxy[:, :2], d.confidence, d.class_id]
        )
        for n, d in enumerate(found)
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        scorer = COCOeval(truth, truth.loadRes(np.vstack(rows)), "bbox")
        scorer.params.areaRng, scorer.params.maxDets = scorer.params.areaRng[:1], [100]
        scorer.evaluate()
        scorer.accumulate()
    precision = scorer.eval["precision"]
    return 100 * float(precision[precision >= 0].mean())


def f1s(classes: dict[str, ClassAccuracy], thresholds: dict[str, float]) -> np.ndarray:
    """The mean over classes at their thresholds, and at the best ones for these very images."""
    pairs = []
    for name, curve in classes.items():
        f1 = np.append(0, curve.f1)
        pairs.append((f1[(curve.scores >= thresholds[name]).sum()], f1.max()))
    return 100 * np.mean(pairs, axis=0)


def twice_named(found: list[Detections], dataset: Dataset, thresholds: dict[str, float]) -> float:
    """The percentage of test objects that get two classes which never coincide in training."""
    coinciding = {
        frozenset((first.class_name, second.class_name))
        for image in dataset.training_images()
        for first, second in combinations(image.labels, 2)
        if iou(first.box, second.box) >= 0.5
    }
    twice = []
    for image, own in zip(dataset.split("test"), found, strict=True):
        own = own.above(dict.fromkeys(own.class_names, 1.0) | thresholds)
        boxes = np.reshape([each.box for each in image.labels if each.class_name in own.class_names], (-1, 4))
        for on_object in box_iou(boxes, own.xyxy) >= 0.5:
            pairs = combinations(set(own.class_name[on_object]), 2)
            twice.append(any(frozenset(pair) not in coinciding for pair in pairs))
    return 100 * float(np.mean(twice))


def report_tree(run: Path, images: list[ImageRecord]) -> None:
    """What the trees add to the box head's own scores, and what the nodes add to the roots."""
    model = load_model(run)
    roots = model.root_only()
    slopes = np.where(np.arange(len(Term)) == Term.ROOT, 0, roots.decision.slopes)
    head_alone = replace(roots, decision=replace(roots.decision, slopes=slopes))
    options = DetectOptions(0, store=MemoryStore())
    whole, *others = (
        measure(list(predictions(detect_images(each, images, options, Monitor()))), images)
        for each in (model, roots, head_alone)
    )
    for title, other in zip(("roots", "box head alone"), others, strict=True):
        gain = paired_gain([(other[name].matches, whole[name].matches) for name in whole])
        say(
            f"    over the {title}: mAP50 {gain} ({gain.interval}), "
            f"mAP50:95 {maps(whole)[1] - maps(other)[1]:+.1f}"
        )


def report_export(run: Path, images: list[ImageRecord]) -> None:
    import onnxruntime  # after hdpm_core, which switches its telemetry off

    model, found = load_model(run), []
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(model, f"{folder}/model.onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(f"{folder}/model.onnx", options)
    for image in images:
        outputs = session.run(["boxes", "scores", "labels"], {"image": image.read()})
        found.append(Detections.of(*outputs, class_names=model.class_names))
    say("    exported: {:.1f} / {:.1f}".format(*maps(measure(found, images))))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--keep", type=Path, required=True)
    parser.add_argument("--data", nargs="+", default=EIGHT_SETS, help="or voc-mini")
    parser.add_argument("--features", default="dinov2")
    parser.add_argument("--preset", default="standard")
    parser.add_argument("--tree", action="store_true", help="also measure what the trees add")
    parser.add_argument("--export", action="store_true", help="also measure the exported ONNX file")
    arguments, by_system = parser.parse_args(), defaultdict(list)
    own = f"{arguments.features}-{arguments.preset}"
    (arguments.keep / own).mkdir(parents=True, exist_ok=True)
    for name in arguments.data:
        folder, ours = SHARED / "data" / name, arguments.keep / own / f"{name}.json"
        if not ours.exists():  # in a process of its own, so that its peak memory is its own
            script = ["-m", "benchmarks.eight_sets_training", arguments.preset, arguments.features]
            subprocess.run([sys.executable, *script, folder, ours, *_CLASSES.get(name, ())], check=True)
        dataset = open_dataset(folder)
        images, names = list(dataset.split("test")), list(_CLASSES.get(name, dataset.class_counts()))
        say(name)
        for path in sorted(arguments.keep.glob(f"*/{name}.json")):
            result = json.loads(path.read_text())
            found = read_detections(result["detections"], images, names)
            classes = measure(found, images)
            line = (
                "{:.1f} / {:.1f}".format(*maps(classes))
                + f" (pycocotools {pycocotools_map(found, images):.1f})"
            )
            say(f"  {path.parent.name}: {line}, {result['seconds']:.0f} s")
            if name in EIGHT_SETS:
                by_system[path.parent.name].append((*maps(classes), result["seconds"]))
            if path == ours:
                say("    F1 {:.1f} of at most {:.1f}".format(*f1s(classes, result["thresholds"])))
                say(f"    two classes: {twice_named(found, dataset, result['thresholds']):.1f}% of objects")
                say(
                    f"    {result['gigabytes']:.1f} GB to train, {1000 * result['detection']:.0f} ms an image"
                )
                if arguments.tree:
                    report_tree(ours.with_suffix(""), images)
                if arguments.export:
                    report_export(ours.with_suffix(""), images)
    for system, rows in by_system.items():
        say(
            "mean of {} sets, {}: {:.1f} / {:.1f}, {:.0f} s".format(len(rows), system, *np.mean(rows, axis=0))
        )


if __name__ == "__main__":
    main()
