"""Reads the mixture models of voc-release5.

As a program, it converts one to a model file. `model_file.py` runs it in a process of its own.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from hdpm_core.base.archive import explaining
from hdpm_core.base.errors import HdpmError
from hdpm_core.classic.dpm.model import Component, Dpm
from hdpm_core.classic.features.hog import Hog
from hdpm_core.classic.features.scale import ScanScale
from hdpm_core.classic.model import ClassModel, NodeModel, SlidingWindowModel
from hdpm_core.model.model import Model
from hdpm_core.model.model_file import save_model
from hdpm_core.model.tree import ROOT_ID
from hdpm_core.ops.boxes import NMS_THRESHOLD

_LEVELS_PER_OCTAVE = 10


def read_mat_model(path: Path) -> Model:
    with path.open("rb") as stream:
        model = loadmat(stream, squeeze_me=True, struct_as_record=False, variable_names=["model"])["model"]
    if model.type != "M" or model.sbin != 8:
        raise HdpmError(f"{path} is not a mixture model with 8-pixel cells, the only kind that HDPM reads.")
    rules = np.atleast_1d(model.rules[model.start - 1])
    if len(rules) % 2 or any(
        a.offset.blocklabel != b.offset.blocklabel for a, b in zip(rules[::2], rules[1::2], strict=True)
    ):
        raise HdpmError(f"The components of {path} are not mirrored pairs, which HDPM needs.")
    dpm = Dpm(tuple(_component(model, rules, first) for first in range(0, len(rules), 2)))
    dpm.check(Hog.channels)
    # An extra octave, of cells half as wide, has the geometry of an image twice as large.
    scale = ScanScale(2.0 if model.features.extra_octave else 1.0)
    nodes, threshold = (NodeModel(ROOT_ID, dpm, None),), float(model.thresh)
    name = str(getattr(model, "class"))
    entry = ClassModel(name, nodes, scale, _LEVELS_PER_OCTAVE, NMS_THRESHOLD, threshold, threshold)
    return SlidingWindowModel((entry,), Hog())


def _component(model: Any, rules: np.ndarray, first: int) -> Component:
    """The pair of rules from `first`. The second is the first's mirror image, but for its box regression."""

    def weights(user: Any) -> np.ndarray:
        return np.atleast_1d(model.blocks[user.blocklabel - 1].w).astype(np.float64)

    rule, filters, deformation = rules[first], [], []
    for symbol in np.atleast_1d(rule.rhs):
        deformation_rule = model.rules[symbol - 1]
        entry = model.filters[model.symbols[deformation_rule.rhs - 1].filter - 1]
        if entry.flip:
            raise ValueError("a mirrored rule comes before its original")
        filters.append(weights(entry).reshape((*entry.size, -1), order="F"))
        deformation.append(weights(getattr(deformation_rule, "def")))

    root, parts = filters[0], filters[1:]
    anchors = np.array(rule.anchor.tolist(), np.int64).reshape(-1, 3)[1:]
    if (anchors[:, 2] != 1).any():
        raise ValueError("its parts are not one octave finer than the root")
    pair = getattr(model, "bboxpred", [])[first : first + 2]
    regression = [
        np.column_stack([side.x1, side.y1, side.x2, side.y2]) for side in pair if hasattr(side, "x1")
    ]
    return Component(
        root=root.astype(np.float32),
        parts=np.array(parts or np.zeros((0, 1, 1, root.shape[2])), np.float32),
        anchors=anchors[:, :2],
        deformation=np.array(deformation, np.float32)[1:],
        offsets=weights(rule.offset) * model.features.bias + weights(rule.loc)[1:],
        box_regression=np.array(regression) if len(regression) == 2 else None,
    )


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    try:
        with explaining(source, "model"):
            save_model(read_mat_model(source), target)
    except HdpmError as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        sys.exit(2)
