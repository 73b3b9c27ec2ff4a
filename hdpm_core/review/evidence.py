"""What was measured about a run's labels, and its file in the run folder."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.hierarchy.tree import ROOT_ID
from hdpm_core.io.archive import check_format, explaining, read_archive, write_archive
from hdpm_core.io.run_folder import Run, class_folder, read_header

_FILE, _FORMAT, _VERSION = "review.evidence", "HDPM evidence", 1

# `image` indexes `ClassEvidence.images`, and `node`, the nearest sub-category, the tree's nodes.
# Scores and margins come from a model that did not train on that image.
LABEL = np.dtype(
    [
        ("image", np.int32),
        ("box", np.float64, 4),
        ("node", np.int32),
        ("margin", np.float32),  # of the best window that fits the box; -inf if none does
        ("fit", np.float32),  # its overlap with an object, by the box head; NaN if there is none
        ("decoy_margin", np.float32),  # the same two for a box of its size on the background
        ("decoy_fit", np.float32),
        ("node_probability", np.float32),  # under the sub-category that likes it best; NaN if unknown
        ("ablated", np.float32),  # the share of the selective rounds that dropped it; NaN if it met none
        ("isolation", np.float32),  # the share of boxes with closer neighbours in the VSN; NaN if unknown
    ]
)
DETECTION = np.dtype([("image", np.int32), ("box", np.float64, 4), ("node", np.int32), ("score", np.float32)])
OTHER = np.dtype(
    [
        ("image", np.int32),
        ("box", np.float64, 4),
        ("node", np.int32),
        ("margin", np.float32),
        ("fit", np.float32),
        ("class", np.int32),  # equal for the boxes of one class
    ]
)


@dataclass(frozen=True, eq=False)
class ClassEvidence:
    images: tuple[tuple[str, str], ...]  # the name and fingerprint of each image that was examined
    labels: np.ndarray  # LABEL rows, by image: the boxes of the class that were not difficult or excluded
    detections: np.ndarray  # DETECTION rows, by image and best first
    hits: np.ndarray  # (detections,) int8: 1 on a label, 0 on none, -1 where that says nothing
    others: np.ndarray  # OTHER rows, by image: the usable boxes of all other classes


Evidence = dict[str, ClassEvidence]  # by class


def trained_classes(run: Run) -> list[str]:
    return [name for name, tree in run.trees.items() if tree.nodes[ROOT_ID].fit is not None]


def load_evidence(run: Run) -> Evidence | None:
    """The evidence kept in the run's folder, or None unless all of it is there. That is quick."""
    stored = {name: read_evidence(run, name) for name in trained_classes(run)}
    complete = {name: evidence for name, evidence in stored.items() if evidence is not None}
    return complete if complete and len(complete) == len(stored) else None


def read_evidence(run: Run, class_name: str) -> ClassEvidence | None:
    """It can be gathered again, so a file that is damaged or of other models counts as none."""
    path, key = _path(run, class_name), _key(run, class_name)
    try:
        with explaining(path, "evidence file"):
            header, arrays = read_archive(path)
            check_format(path, header, _FORMAT, _VERSION)
            evidence = ClassEvidence(
                tuple((str(name), str(fingerprint)) for name, fingerprint in header["images"]),
                arrays["labels"].astype(LABEL, casting="equiv"),
                arrays["detections"].astype(DETECTION, casting="equiv"),
                arrays["hits"].reshape(arrays["detections"].shape),
                arrays["others"].astype(OTHER, casting="equiv"),
            )
            fits = all(
                np.isin(rows["image"], range(len(evidence.images))).all()
                and np.isin(rows["node"], range(len(run.trees[class_name].nodes))).all()
                for rows in (evidence.labels, evidence.detections, evidence.others)
            )
            return evidence if fits and header["models"] == key else None
    except HdpmError:
        return None


def write_evidence(run: Run, class_name: str, evidence: ClassEvidence) -> None:
    header = {"format": _FORMAT, "version": _VERSION, "models": _key(run, class_name)}
    arrays = {name: getattr(evidence, name) for name in ("labels", "detections", "hits", "others")}
    write_archive(_path(run, class_name), header | {"images": evidence.images}, arrays)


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
