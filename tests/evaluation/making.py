"""Evaluations of detections that a test dictates."""

from pathlib import Path
from types import SimpleNamespace

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Dataset, ImageRecord, Label
from hdpm_core.evaluation.assessment import Evaluator
from hdpm_core.evaluation.diagnosis import Diagnosis
from hdpm_core.ops.detections import Detections

NAMES = ("cat", "dog")


def square(left, side=10):
    return Box(left, 0, left + side, side)


def record(name, labels, split="test", **fields):
    """Labels are (class, box), or (class, box, difficult)."""
    labels = tuple(Label(str(key), *label) for key, label in enumerate(labels))
    return ImageRecord(str(name), Path(f"{name}.jpg"), 1000, 100, labels, True, split, **fields)


def diagnosed(scenes, threshold=0.5):
    """Each scene is an image's labels, and its detections as (class, box, score)."""
    images = tuple(record(number, labels) for number, (labels, _) in enumerate(scenes))
    found = {
        image.path: {
            name: [Detections.of([e[1] for e in own if e[0] == name], [e[2] for e in own if e[0] == name])]
            for name in NAMES
        }
        for image, (_, own) in zip(images, scenes, strict=True)
    }
    model = SimpleNamespace(
        class_names=NAMES, calibrated=True, score_floor=0, predict_by_node=None, node_ids=lambda _: ("root",)
    )
    evaluation = Evaluator(model, {}, found).assess(Dataset(Path("pets"), images, ()), "test", Monitor())
    return evaluation, Diagnosis(evaluation.outcomes, dict.fromkeys(NAMES, threshold))
