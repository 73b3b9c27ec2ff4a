"""Out-of-fold predictions for a two-stage run, whose training has made and stored most of them."""

from collections.abc import Sequence

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.digests import content_digests
from hdpm_core.detector.inference import detect_images
from hdpm_core.detector.model import DetectOptions
from hdpm_core.hierarchy.tree import Tree
from hdpm_core.io.out_of_fold_file import read_out_of_fold
from hdpm_core.io.run_folder import Run
from hdpm_core.metrics.matching import MIN_IOU
from hdpm_core.ops.boxes import box_iou
from hdpm_core.ops.detections import Detections
from hdpm_core.review.out_of_fold import OutOfFoldPredictions

# Against HOG's ablation, which drops a fixed share: this one drops only what looks like a wrong label.
_ABLATED_WEIGHT = 3


def unseen_detections(run: Run, records: Sequence[ImageRecord], monitor: Monitor) -> dict[str, Detections]:
    """By image name, each by a model that did not learn from the image. Damaged images are left out.

    Training stored those of its own images. The run's model judges the rest: the test split, and what is new.
    """
    assert run.model is not None
    if not any(tree.validation_images for tree in run.trees.values()):
        raise HdpmError(
            "This run had too few different images to hold any out, so it cannot check their labels. "
            "Label at least eight, and train again."
        )
    stored, digests = read_out_of_fold(run.folder), content_digests(records, monitor)
    found = {name: stored[digest] for name, digest in digests.items() if digest in stored}
    rest = [record for record in records if record.name in digests and record.name not in found]
    options = DetectOptions(min_score=run.model.score_floor)
    outcomes = detect_images(run.model, rest, options, monitor, "Checking the images outside training")
    for record, outcome in zip(rest, outcomes, strict=True):
        if isinstance(outcome, HdpmError):
            monitor.report(Notice(f"{outcome} It is left out."))
        elif isinstance(outcome, Exception):
            raise outcome
        else:
            found[record.name] = outcome.detections
    return found


def predictions_of(
    tree: Tree, records: Sequence[ImageRecord], found: dict[str, Detections]
) -> OutOfFoldPredictions:
    """For the tree's class, with the node that each box belongs to."""
    records = [record for record in records if record.name in found]
    by_image = [found[record.name].of_class(tree.class_name).best_first() for record in records]
    predictions = OutOfFoldPredictions.of(tree.class_name, records, by_image, calibrated=True)
    numbers = {node_id: number for number, node_id in enumerate(tree.nodes)}
    predictions.detections["node"] = [numbers.get(node, 0) for own in by_image for node in own.node]
    # A box belongs to the node of the best detection on it, unless it has a place in the tree.
    for rows in (predictions.labels, predictions.others):
        for row in rows:
            own = by_image[row["image"]]
            if len(on_box := np.flatnonzero(box_iou(row["box"][None], own.xyxy)[0] >= MIN_IOU)):
                row["node"] = numbers.get(own.node[on_box[0]], 0)
    homes = {  # children come after their parents, so the deepest node stays
        member: numbers[node.id] for node in tree.nodes.values() for member in node.members
    }
    members = {(sample.image, sample.box): member for member, sample in enumerate(tree.samples)}
    # The trees can score any box, which tells one that is merely hard to detect from one that is wrong.
    fits = [node.fit for node in tree.nodes.values() if node.fit is not None]
    best = np.max([fit.margin_calibration.probability(fit.fitted_margins) for fit in fits], axis=0)
    for row in predictions.labels:
        if (member := members.get((records[row["image"]].name, Box(*row["box"])))) is not None:
            row["node"], row["ablated"] = homes[member], _ABLATED_WEIGHT * (member in fits[0].ablated)
            row["node_probability"] = best[member]
    return predictions
