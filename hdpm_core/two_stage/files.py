"""A two-stage model as the header and the arrays of its file."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from hdpm_core.backbones.backbone import WIDTHS
from hdpm_core.backbones.needed import TWO_STAGE_WEIGHTS
from hdpm_core.base.archive import finite_numbers
from hdpm_core.two_stage.decision import Decision, Sign
from hdpm_core.two_stage.model import ClassEntry, InputScale, TwoStageModel
from hdpm_core.two_stage.networks.box_head import BoxHead
from hdpm_core.two_stage.networks.proposal_network import new_proposal_network
from hdpm_core.two_stage.networks.refiner import new_box_refiner
from hdpm_core.two_stage.projection import CHANNELS, Projection
from hdpm_core.two_stage.trees.roi_dpm import PART_SHAPE, PARTS, ROOT_LENGTH, RoiTree

Arrays = dict[str, np.ndarray]
_MAPS = ("tokens", "cells")
_WEIGHTS = {weights.name: weights.digest for weights in TWO_STAGE_WEIGHTS}


def two_stage_to_archive(model: TwoStageModel) -> tuple[dict[str, Any], Arrays]:
    groups = {
        **{name: vars(each) for name, each in zip(_MAPS, model.projections, strict=True)},
        "decision": vars(model.decision),
        **{str(index): vars(entry.tree) for index, entry in enumerate(model.classes)},
    }
    header = {
        "features": model.features,
        "weights": _WEIGHTS,
        "scale": asdict(model.scale),
        "density": model.head.density,
        "nms_iou": model.decision.nms_iou,
        "classes": [
            {
                "name": e.name,
                "threshold": e.threshold,
                "root_threshold": e.root_threshold,
                "nodes": e.tree.node_ids,
            }
            for e in model.classes
        ],
    }
    members = ((f"{group}/{name}", value) for group, own in groups.items() for name, value in own.items())
    arrays = {name: value for name, value in members if isinstance(value, np.ndarray)}
    return header, arrays | head_arrays(model.head)


def two_stage_from_archive(header: dict[str, Any], arrays: Arrays) -> TwoStageModel:
    """Call it inside `explaining`."""

    group = partial(_group, arrays)

    def entry(index: int, stored: dict[str, Any]) -> ClassEntry:
        nodes = tuple(map(str, stored["nodes"]))
        shapes = {"roots": (len(nodes), ROOT_LENGTH), "part_gains": (len(nodes),), "biases": (len(nodes),)}
        tree = RoiTree(nodes, **group(index, shapes | {"parts": PART_SHAPE, "deformation": (PARTS,)}))
        thresholds = finite_numbers({name: stored[name] for name in ("threshold", "root_threshold")})
        return ClassEntry(str(stored["name"]), tree, **thresholds)

    classes = tuple(entry(index, stored) for index, stored in enumerate(header["classes"]))
    numbers = finite_numbers({name: header[name] for name in ("density", "nms_iou")} | header["scale"])
    if not classes or not all(each.tree.node_ids for each in classes):
        raise ValueError("it holds no detector")
    if header["weights"] != _WEIGHTS:
        raise ValueError("it was trained on other pretrained weights")
    if min(numbers.values()) < 0 or min(header["scale"].values()) < 1 or numbers["nms_iou"] > 1:
        raise ValueError("a number is out of range")
    count = len(classes)
    projections = (
        Projection(
            **group(name, {"basis": (width, own), "offset": (own,), "steps": (own,), "mirror": (own, own)})
        )
        for name, width, own in zip(_MAPS, WIDTHS, CHANNELS, strict=True)
    )
    nodes = max(len(each.tree.node_ids) for each in classes)
    decision = group(
        "decision", {"slopes": (len(Sign),), "intercepts": (count, nodes), "rivals": (count, count)}
    )
    return TwoStageModel(
        InputScale(numbers["side"], numbers["trained_side"]),
        tuple(projections),
        head_from_arrays(arrays, count, numbers["density"]),
        classes,
        Decision(**decision, nms_iou=numbers["nms_iou"]),
    )


def head_arrays(head: BoxHead, prefix: str = "") -> Arrays:
    networks = {"proposals": head.proposals, "refiner": head.refiner}
    return {
        f"{prefix}{group}/{name}": array for group, own in networks.items() for name, array in own.items()
    }


def head_from_arrays(arrays: Arrays, class_count: int, density: float, prefix: str = "") -> BoxHead:
    rng = np.random.default_rng(0)
    proposals, refiner = (
        _group(arrays, prefix + group, {name: array.shape for name, array in new(class_count, rng).items()})
        for group, new in (("proposals", new_proposal_network), ("refiner", new_box_refiner))
    )
    return BoxHead(proposals, refiner, density)


def _group(arrays: Arrays, prefix: object, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
    own = {name: arrays[f"{prefix}/{name}"] for name in shapes}
    if not all(own[name].shape == shapes[name] and np.isfinite(own[name]).all() for name in shapes):
        raise ValueError(f"the arrays of {prefix} do not fit together")
    return own
