"""The queue and its two baselines, each as claims about a dataset's labels."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from benchmarks.review_scoring import Claim
from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.hierarchy.fitting import window_margins
from hdpm_core.classic.hierarchy.validation import Validation
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.data.digests import content_digest
from hdpm_core.model.fitting import positive_labels
from hdpm_core.model.tree import ROOT_ID
from hdpm_core.ops.detections import Detections
from hdpm_core.review.cross_validation import training_set_of
from hdpm_core.review.issue_scores import IssueScores, probability
from hdpm_core.review.queue import Evidence, Queue
from hdpm_core.runs.out_of_fold_file import read_out_of_fold
from hdpm_core.runs.run_folder import Run

_CANDIDATE_PROBABILITY = 0.1


def by_queue(run: Run, evidence: Evidence, dataset: Dataset) -> list[Claim]:
    return [
        Claim(suspect.image, suspect.class_name, suspect.box, suspect.label_key, suspect.suspicion)
        for suspect in Queue(run, evidence, least_suspicion=0).ranked(dataset)
    ]


def by_training_loss(run: Run, dataset: Dataset) -> list[Claim]:
    """The finished root's hinge loss, not cut off at 0, on its own boxes and on windows that have none."""
    claims = []
    for model in run.model.classes:
        (root,) = (node.dpm for node in model.nodes if node.id == ROOT_ID)
        data = training_set_of(run, model.name, dataset.images, Monitor())
        (margins,) = window_margins(
            root, [(p.scene, p.box) for p in data.positives], data.backbone, Monitor()
        )
        claims += [
            Claim(sample.image, model.name, sample.box, sample.label_key, 1 - float(margin))
            for sample, margin in zip(data.samples, margins, strict=True)
            if np.isfinite(margin)  # training passes over a box that no window fits
        ]
        for row in Validation(data.images, data.nms_threshold).scan(
            root, model.box_head, data.backbone, Monitor()
        ):
            image = data.images[row["image"]]
            if image.scene.is_clear(row["box"][None])[0]:
                box = Box(*row["box"].tolist())
                claims.append(Claim(image.record.name, model.name, box, None, 1 + float(row["margin"])))
    return claims


def by_objectlab(run: Run, evidence: Evidence, dataset: Dataset, low: float, high: float) -> list[Claim]:
    """cleanlab's scores for each box, from our held-out detections and with these probability thresholds."""
    from cleanlab.object_detection import rank

    classes = list(dict.fromkeys([*evidence, *dataset.class_counts()]))
    detected = defaultdict(list)
    for detection in _held_out_detections(run, evidence, dataset):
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

    claims = []
    for number, image in enumerate(dataset.images):
        for label, quality in zip(usable[number], np.fmin(misplaced[number], swapped[number]), strict=True):
            if not label.ignored:
                claims.append(Claim(image.name, label.class_name, label.box, label.key, 1 - quality))
        for detection, quality in zip(detected[image.name], overlooked[number], strict=True):
            if not np.isnan(quality) and _is_unlabelled(detection, image):
                claims.append(detection._replace(score=1 - quality))
    return claims


def candidates(run: Run, evidence: Evidence, dataset: Dataset) -> list[Claim]:
    """What could be a mistake: each box of the trained classes, and each fair detection that has none."""
    return [
        Claim(image.name, name, label.box, label.key)
        for image in dataset.images
        for name in evidence
        for label in positive_labels(image, name)
    ] + [
        detection
        for detection in _held_out_detections(run, evidence, dataset)
        if detection.score >= _CANDIDATE_PROBABILITY
        and all(iou(label.box, detection.box) < 0.5 for label in dataset.image(detection.image).labels)
    ]


def _held_out_detections(run: Run, evidence: Evidence, dataset: Dataset) -> Iterator[Claim]:
    """Scored by their calibrated probability."""
    if run.settings.detector.joint:
        stored = read_out_of_fold(run.folder)
        for image in dataset.images:
            found = stored.get(content_digest(image), Detections.empty())
            for each in found[np.argsort(found.class_id, kind="stable")].to_list():
                yield Claim(image.name, each.class_name, each.box, None, each.score)
        return
    for name, own in evidence.items():
        for row, log_odds in zip(own.detections, IssueScores(own).detection_log_odds, strict=True):
            image = own.images[row["image"]][0]
            yield Claim(image, name, Box(*row["box"].tolist()), None, probability(log_odds))


def _is_unlabelled(detection: Claim, image: ImageRecord) -> bool:
    own = (label for label in image.labels if label.class_name == detection.class_name)
    return all(iou(label.box, detection.box) < 0.5 for label in own)
