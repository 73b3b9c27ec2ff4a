"""The queue and its baseline, each as flags about a dataset's labels."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from benchmarks.review_scoring import Flag
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.data.digests import content_digest
from hdpm_core.model.fitting import positive_labels
from hdpm_core.ops.detections import Detections
from hdpm_core.review.checks import RunEvidence
from hdpm_core.review.queue import Queue
from hdpm_core.runs.out_of_fold_file import read_out_of_fold
from hdpm_core.runs.run_folder import Run

_CANDIDATE_PROBABILITY = 0.1


def by_queue(run: Run, evidence: RunEvidence, dataset: Dataset) -> list[Flag]:
    return [
        Flag(suspect.image, suspect.class_name, suspect.box, suspect.label_key, suspect.suspicion)
        for suspect in Queue(run, evidence, least_suspicion=0).ranked(dataset)
    ]


def by_objectlab(run: Run, dataset: Dataset, low: float, high: float) -> list[Flag]:
    """cleanlab's scores for each box, from our held-out detections and with these probability thresholds."""
    from cleanlab.object_detection import rank

    classes = list(dict.fromkeys([*run.trees, *dataset.class_counts()]))
    detected = defaultdict(list)
    for detection in _held_out_detections(run, dataset):
        if detection.score > low:
            detected[detection.image].append(detection)  # class by class, which is cleanlab's order
    usable = [[label for label in image.labels if label.usable] for image in dataset.images]
    inputs = {
        "labels": [
            {
                "bboxes": np.array([label.box for label in labels], float).reshape(-1, 4),
                "labels": np.array([classes.index(label.class_name) for label in labels], int),
            }
            for labels in usable
        ],
        "predictions": [
            [
                np.array([(*d.box, d.score) for d in detected[image.name] if d.class_name == name]).reshape(
                    -1, 5
                )
                for name in classes
            ]
            for image in dataset.images
        ],
    }
    overlooked = rank.compute_overlooked_box_scores(**inputs, high_probability_threshold=high)
    misplaced = rank.compute_badloc_box_scores(**inputs, low_probability_threshold=low)
    swapped = rank.compute_swap_box_scores(**inputs, high_probability_threshold=high)

    flags = []
    for number, image in enumerate(dataset.images):
        for label, quality in zip(usable[number], np.fmin(misplaced[number], swapped[number]), strict=True):
            if not label.ignored:
                flags.append(Flag(image.name, label.class_name, label.box, label.key, 1 - quality))
        for detection, quality in zip(detected[image.name], overlooked[number], strict=True):
            if not np.isnan(quality) and _is_unlabelled(detection, image):
                flags.append(detection._replace(score=1 - quality))
    return flags


def candidates(run: Run, evidence: RunEvidence, dataset: Dataset) -> list[Flag]:
    """What could be a mistake: each box of the trained classes, and each fair detection that has none."""
    joint = run.settings.detector.joint
    detections = _held_out_detections(run, dataset) if joint else _unlabelled_detections(evidence)
    return [
        Flag(image.name, name, label.box, label.key)
        for image in dataset.images
        for name in evidence.class_names
        for label in positive_labels(image, name)
    ] + [
        detection
        for detection in detections
        if detection.score >= _CANDIDATE_PROBABILITY
        and all(iou(label.box, detection.box) < 0.5 for label in dataset.image(detection.image).labels)
    ]


def _held_out_detections(run: Run, dataset: Dataset) -> Iterator[Flag]:
    """Those that the run keeps, scored by their calibrated probability."""
    stored = read_out_of_fold(run.folder)
    for image in dataset.images:
        found = stored.get(content_digest(image), Detections.empty())
        for each in found[np.argsort(found.class_id, kind="stable")].to_list():
            yield Flag(image.name, each.class_name, each.box, None, each.score)


def _unlabelled_detections(evidence: RunEvidence) -> Iterator[Flag]:
    """For a run that keeps none: those in its audit, scored by the probability of an object."""
    for (image, _), rows in evidence.images.items():
        for row in rows[rows["label"] < 0]:
            name, box = evidence.class_names[row["class"]], Box(*row["box"].tolist())
            yield Flag(image, name, box, None, float(row["confidence"]))


def _is_unlabelled(detection: Flag, image: ImageRecord) -> bool:
    own = (label for label in image.labels if label.class_name == detection.class_name)
    return all(iou(label.box, detection.box) < 0.5 for label in own)
