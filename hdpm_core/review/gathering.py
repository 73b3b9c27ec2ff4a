"""The slow half of a review: the evidence against a run's labels, gathered once and kept in its folder."""

import hashlib
import json
from pathlib import Path

import numpy as np

from hdpm_core.base.archive import check_format, explaining, read_archive, write_archive
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.model.fitting import why_too_few_boxes
from hdpm_core.model.tree import ROOT_ID
from hdpm_core.review.auditing import gather_findings
from hdpm_core.review.cross_validation import cross_validate
from hdpm_core.review.out_of_fold import DETECTION, LABEL, OTHER, OutOfFoldPredictions
from hdpm_core.review.queue import Evidence
from hdpm_core.runs.run_folder import Run, class_folder, read_header

_FILE, _FORMAT, _VERSION = "review.evidence", "HDPM evidence", 1


def gather_evidence(
    run: Run, dataset: Dataset, monitor: Monitor | None = None, *, again: bool = False
) -> Evidence:
    """What models that did not see it say of each labelled image, for each class that the run has a model of.

    A two-stage run only has to examine the images that it did not train on. For any other it takes about as
    long as training the roots. It reports `Progress` and `Notice`, and raises `Stopped` when asked to.
    The results are kept in the run's folder. With `again`, the images are examined anew, with the labels as
    they now are. The test split is judged, but no model learns from it.
    """
    monitor, records = monitor or Monitor(), _labelled(dataset)
    if not (names := _trained_classes(run)):
        raise HdpmError(
            f"The run in {run.folder} has no model to review with yet. Resume its training first."
        )
    if run.settings.detector.joint:
        return gather_findings(run, records, monitor, examine=True, again=again)
    gathered, mistakes = {}, []
    for name in names:
        if not again and (stored := _read_predictions(run, name)):
            gathered[name] = stored
            continue
        if reason := why_too_few_boxes(dataset.training_images(), name):
            mistakes.append(f"The {name!r} boxes cannot be reviewed. {reason}")
            continue
        gathered[name] = cross_validate(run, name, records, monitor)
        try:
            write_predictions(run, name, gathered[name])
        except HdpmError as error:
            monitor.report(Notice(f"{error} The next review will have to examine the images again."))
    if not gathered:
        raise HdpmError(mistakes[0])
    for mistake in mistakes:
        monitor.report(Notice(mistake))
    return gathered


def _labelled(dataset: Dataset) -> list[ImageRecord]:
    return [image for image in dataset.images if image.labelled or image.labels or image.complete_for]


def _trained_classes(run: Run) -> list[str]:
    if run.settings.detector.joint and not run.finished:  # its head is not yet the final one
        return []
    return [name for name, tree in run.trees.items() if tree.nodes[ROOT_ID].fit is not None]


def load_evidence(run: Run, dataset: Dataset, monitor: Monitor | None = None) -> Evidence | None:
    """What the run's folder holds, or None unless that covers every class. It runs no model.

    Of a two-stage run, that is at least its training images.
    """
    if run.settings.detector.joint and run.finished:
        return gather_findings(run, _labelled(dataset), monitor or Monitor(), examine=False)
    stored = {name: _read_predictions(run, name) for name in _trained_classes(run)}
    complete = {name: own for name, own in stored.items() if own is not None}
    return complete if complete and len(complete) == len(stored) else None


def _read_predictions(run: Run, class_name: str) -> OutOfFoldPredictions | None:
    """They can be made again, so a file that is damaged or of other models counts as none."""
    path, key = _path(run, class_name), _key(run, class_name)
    try:
        with explaining(path, "evidence file"):
            header, arrays = read_archive(path)
            check_format(path, header, _FORMAT, _VERSION)
            predictions = OutOfFoldPredictions(
                tuple((str(name), str(fingerprint)) for name, fingerprint in header["images"]),
                arrays["labels"].astype(LABEL, casting="equiv"),
                arrays["detections"].astype(DETECTION, casting="equiv"),
                arrays["hits"].reshape(arrays["detections"].shape),
                arrays["others"].astype(OTHER, casting="equiv"),
            )
            fits = all(
                np.isin(rows["image"], range(len(predictions.images))).all()
                and np.isin(rows["node"], range(len(run.trees[class_name].nodes))).all()
                for rows in (predictions.labels, predictions.detections, predictions.others)
            )
            return predictions if fits and header["models"] == key else None
    except HdpmError:
        return None


def write_predictions(run: Run, class_name: str, predictions: OutOfFoldPredictions) -> None:
    header = {"format": _FORMAT, "version": _VERSION, "models": _key(run, class_name)}
    arrays = {name: getattr(predictions, name) for name in ("labels", "detections", "hits", "others")}
    write_archive(_path(run, class_name), header | {"images": predictions.images}, arrays)


def _path(run: Run, class_name: str) -> Path:
    return class_folder(run.folder, read_header(run.folder).class_names.index(class_name)) / _FILE


def _key(run: Run, class_name: str) -> str:
    """Tells one state of a tree from another, such as before and after a run is resumed."""
    nodes = run.trees[class_name].nodes
    digest = hashlib.sha256(json.dumps(list(nodes)).encode())
    for node in nodes.values():
        if node.fit is not None:
            digest.update(node.fit.fitted_margins.tobytes())
    return digest.hexdigest()
