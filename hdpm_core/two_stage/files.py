"""A two-stage model as the header and the arrays of its file."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from hdpm_core.backbones.catalogue import BACKBONES
from hdpm_core.base.archive import Archive, Arrays, finite_numbers
from hdpm_core.base.errors import require
from hdpm_core.base.records import restored
from hdpm_core.two_stage.architecture import Architecture
from hdpm_core.two_stage.decision import Decision, Term
from hdpm_core.two_stage.familiarity import NEIGHBOURS, Exemplars, Familiarity, Gaussian
from hdpm_core.two_stage.model import ClassEntry, InputScale, TwoStageModel
from hdpm_core.two_stage.networks.box_head import BoxHead
from hdpm_core.two_stage.projection import Projection
from hdpm_core.two_stage.recipe import preset_recipe
from hdpm_core.two_stage.trees.roi_dpm import PARTS, RoiTree, part_shape, root_length
from hdpm_core.two_stage.tuning.network import LAST, TunedNetwork, parameter_shapes

_MAPS = ("tokens", "cells")
# What a file of version 4 left unsaid. It must never change.
_VERSION_4_ARCHITECTURE = {
    "backbone": {
        "most_tokens": 16384,
        "layers": [5, 8, 10, 12],
        "windows": {"beyond": 1300, "side": 28, "context": 1},
        "byte_steps": [1 / 16, 1 / 8],
    },
    "channels": [384, 96],
    "scale": {"most_enlarged": 4.0, "mosaic_side": 1.5, "mosaic_confidence": 0.6, "whole_to_part": 3.0},
    "proposals": {"widths": [128, 64], "dilations": [1, 2, 3], "least_error": 0.01, "nms_iou": 0.6}
    | {"voting_logit": -4.6, "likely_logit": -1.0, "fewest": 40},
    "refiner": {
        "grid": 12,
        "context": 0.25,
        "token_channels": 128,
        "width": 64,
        "blocks": ["first", "second"],
    }
    | {"pixel_stride": 3, "least_contrast": 6.0, "offset_unit": 0.1, "usual_log_error": -3.0}
    | {
        "usual_log_side": 2.0,
        "class_weight": 0.7,
        "error_weight": 0.7,
        "least_error": 0.02,
        "usual_error": 0.07,
    },
    "dpm": {"root_grids": [[3, 192, 0.1], [1, 384, -0.1]], "part_side": 3}
    | {"fine_grid": 8, "fine_channels": 48, "fine_context": 1 / 6},
    "decision": {"suppressed": 0.1, "root_handicap": 1.5, "repeated": 0.5, "lowest_confidence": 0.001},
}


def model_to_archive(model: TwoStageModel) -> Archive:
    groups = {
        **{name: vars(projection) for name, projection in zip(_MAPS, model.projections, strict=True)},
        "decision": vars(model.decision),
        "familiarity": vars(model.familiarity) if model.familiarity else {},
        **{str(index): vars(entry.tree) for index, entry in enumerate(model.classes)},
    }
    header = {
        "features": model.architecture.backbone.name,
        "weights": _digests(model.architecture, model.tuned is not None),
        "architecture": asdict(model.architecture),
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
    members = ((f"{group}/{name}", value) for group in groups for name, value in groups[group].items())
    arrays = {name: value for name, value in members if isinstance(value, np.ndarray)}
    if model.tuned:
        header["tuned"] = True
        arrays |= {f"tuned/{name}": array for name, array in model.tuned.parameters.items()}
        arrays |= head_arrays(model.tuned.head, "tuned/")
    return header, arrays | head_arrays(model.head)


def model_from_archive(header: dict[str, Any], arrays: Arrays) -> TwoStageModel:
    """Call it inside `explaining`."""
    features, group = header["features"], partial(_group, arrays)
    require(features in BACKBONES, f"The model needs the features {features!r}. Update HDPM to open it.")
    stored = header["architecture"] if header["version"] > 4 else _VERSION_4_ARCHITECTURE
    architecture = restored(preset_recipe("standard", features).architecture, stored, complete=True)

    def entry(index: int, stored: dict[str, Any]) -> ClassEntry:
        nodes = tuple(map(str, stored["nodes"]))
        shapes = {
            "roots": (len(nodes), root_length(architecture.dpm)),
            "part_gains": (len(nodes),),
            "biases": (len(nodes),),
        }
        tree = RoiTree(
            nodes, **group(index, shapes | {"parts": part_shape(architecture.dpm), "deformation": (PARTS,)})
        )
        thresholds = finite_numbers({name: stored[name] for name in ("threshold", "root_threshold")})
        return ClassEntry(str(stored["name"]), tree, **thresholds)

    classes = tuple(entry(index, stored) for index, stored in enumerate(header["classes"]))
    numbers = finite_numbers({name: header[name] for name in ("density", "nms_iou")} | header["scale"])
    if not classes or not all(kind.tree.node_ids for kind in classes):
        raise ValueError("it holds no detector")
    if header["weights"] != _digests(architecture, "tuned" in header):
        raise ValueError("it was trained on other pretrained weights")
    if min(numbers.values()) < 0 or min(header["scale"].values()) < 1 or numbers["nms_iou"] > 1:
        raise ValueError("a number is out of range")
    count = len(classes)
    projections = (
        Projection(
            **group(
                name, {"basis": (width, kept), "offset": (kept,), "steps": (kept,), "mirror": (kept, kept)}
            )
        )
        for name, width, kept in zip(
            _MAPS, architecture.backbone.channels, architecture.channels, strict=True
        )
    )
    nodes = max(len(kind.tree.node_ids) for kind in classes)
    decision = group(
        "decision", {"slopes": (len(Term),), "intercepts": (count, nodes), "rivals": (count, count)}
    )
    tuned = None
    if "tuned" in header:
        head = head_from_arrays(arrays, architecture, count, 0.0, "tuned/")
        tuned = TunedNetwork(group("tuned", parameter_shapes(architecture.channels)), head)
    return TwoStageModel(
        InputScale(numbers["side"], numbers["trained_side"]),
        tuple(projections),
        head_from_arrays(arrays, architecture, count, numbers["density"]),
        classes,
        Decision(architecture.decision, **decision, nms_iou=numbers["nms_iou"]),
        tuned,
        familiarity=_familiarity(arrays, architecture, count, tuned=tuned is not None),
    )


def _familiarity(
    arrays: Arrays, architecture: Architecture, class_count: int, *, tuned: bool
) -> Familiarity | None:
    group, radii = partial(_group, arrays, "familiarity"), {"radii": (class_count,)}
    if (exemplars := arrays.get("familiarity/exemplars")) is not None:
        shape = max(len(exemplars), NEIGHBOURS), architecture.backbone.semantic_channels
        return Exemplars(**group(radii | {"exemplars": shape}))
    if tuned and "familiarity/mean" in arrays:
        return Gaussian(**group(radii | {"mean": (LAST.channels,), "whitening": (LAST.channels,) * 2}))
    return None


def head_arrays(head: BoxHead, prefix: str = "") -> Arrays:
    networks = head.parameters.items()
    return {
        f"{prefix}{network}/{name}": array for network, arrays in networks for name, array in arrays.items()
    }


def head_from_arrays(
    arrays: Arrays, architecture: Architecture, class_count: int, density: float, prefix: str = ""
) -> BoxHead:
    head = BoxHead.new(architecture, class_count, np.random.default_rng(0).spawn(2))
    for network, parameters in head.parameters.items():
        parameters |= _group(
            arrays, prefix + network, {name: array.shape for name, array in parameters.items()}
        )
    return replace(head, density=density)


def _digests(architecture: Architecture, tuned: bool) -> dict[str, str]:
    return {weights.name: weights.digest for weights in architecture.weights(tuned=tuned)}


def _group(arrays: Arrays, prefix: object, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
    group = {name: arrays[f"{prefix}/{name}"] for name in shapes}
    if not all(group[name].shape == shapes[name] and np.isfinite(group[name]).all() for name in shapes):
        raise ValueError(f"the arrays of {prefix} do not fit together")
    return group
