"""A sliding-window model and its pieces as the header and the arrays of a file."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from hdpm_core.backbones.weights import DINOV2
from hdpm_core.base.archive import Archive, Arrays, explaining, finite_numbers, read_archive
from hdpm_core.base.errors import HdpmError
from hdpm_core.classic.box_head.network import WindowBoxHead
from hdpm_core.classic.dpm.model import Component, Dpm
from hdpm_core.classic.features.hog import Hog
from hdpm_core.classic.features.pyramid import FeatureExtractor
from hdpm_core.classic.features.scale import ScanScale
from hdpm_core.classic.model import ClassModel, NodeModel
from hdpm_core.metrics.calibration import Calibration

BACKBONE_FILE = "projection.zip"
_MOST_COMPONENTS = 500
_COMPONENT_FIELDS = [field.name for field in fields(Component)]
_WHITENING_FIELDS = ("mean", "basis", "mirror")


def classes_to_archive(entries: Sequence[ClassModel], backbone: FeatureExtractor) -> Archive:
    classes = []
    features, arrays = backbone_to_archive(backbone)
    for class_index, entry in enumerate(entries):
        nodes = []
        arrays |= box_head_to_arrays(entry.box_head, f"{class_index}/0")
        for node_index, node in enumerate(entry.nodes):
            nodes.append({"id": node.id, "calibration": node.calibration and asdict(node.calibration)})
            arrays |= dpm_to_arrays(node.dpm, f"{class_index}/{node_index}")
        classes.append(
            {
                "name": entry.name,
                "scale": asdict(entry.scale),
                "levels_per_octave": entry.levels_per_octave,
                "most_covered": entry.nms_threshold,
                "threshold": entry.threshold,
                "root_threshold": entry.root_threshold,
                "vote_calibration": entry.vote_calibration and asdict(entry.vote_calibration),
                "nodes": nodes,
            }
        )
    return {**features, "classes": classes}, arrays


def classes_from_archive(header: dict[str, Any], arrays: Arrays, channels: int) -> tuple[ClassModel, ...]:
    classes = tuple(
        _class_model(entry, arrays, index, channels) for index, entry in enumerate(header["classes"])
    )
    if not classes or not all(entry.nodes for entry in classes):
        raise ValueError("it holds no detector")
    return classes


def _class_model(entry: dict[str, Any], arrays: Arrays, index: int, channels: int) -> ClassModel:
    nodes: list[NodeModel] = []
    for node_index, node in enumerate(entry["nodes"]):
        dpm = dpm_from_arrays(arrays, f"{index}/{node_index}", channels)
        nodes.append(NodeModel(str(node["id"]), dpm, _calibration(node["calibration"])))
    limits = finite_numbers({name: entry[name] for name in ("most_covered", "threshold", "root_threshold")})
    limits["nms_threshold"] = limits.pop("most_covered")
    if sum(len(node.dpm.components) for node in nodes) > _MOST_COMPONENTS:
        raise ValueError(f"a class has more than {_MOST_COMPONENTS} components")
    if entry["levels_per_octave"] not in range(1, 21):
        raise ValueError("the levels of an octave are out of range")
    return ClassModel(
        str(entry["name"]),
        tuple(nodes),
        ScanScale(**finite_numbers(entry["scale"])),
        int(entry["levels_per_octave"]),
        **limits,
        vote_calibration=_calibration(entry.get("vote_calibration")),
        box_head=box_head_from_arrays(arrays, f"{index}/0", channels),
    )


def _calibration(entry: dict[str, Any] | None) -> Calibration | None:
    return Calibration(**finite_numbers(entry)) if entry else None


def dpm_to_arrays(dpm: Dpm, prefix: str) -> Arrays:
    return {
        f"{prefix}/{index}/{name}": getattr(component, name)
        for index, component in enumerate(dpm.components)
        for name in _COMPONENT_FIELDS
        if getattr(component, name) is not None
    }


def dpm_from_arrays(arrays: Arrays, prefix: str, channels: int) -> Dpm:
    folders = takewhile(lambda folder: f"{folder}/root" in arrays, (f"{prefix}/{index}" for index in count()))
    stored = [
        {name: arrays[f"{folder}/{name}"] for name in _COMPONENT_FIELDS if f"{folder}/{name}" in arrays}
        for folder in folders
    ]
    dpm = Dpm(tuple(Component(**values) for values in stored))
    dpm.check(channels)
    return dpm


def box_head_to_arrays(box_head: WindowBoxHead | None, prefix: str) -> Arrays:
    named = box_head._asdict() if box_head else {}
    return {f"{prefix}/refiner/{name}": array for name, array in named.items()}


def box_head_from_arrays(arrays: Arrays, prefix: str, channels: int) -> WindowBoxHead | None:
    names = [f"{prefix}/refiner/{name}" for name in WindowBoxHead._fields]
    if names[0] not in arrays:
        return None
    box_head = WindowBoxHead(*(arrays[name] for name in names))
    if not box_head.is_consistent(channels):
        raise ValueError("its box head does not fit its features")
    return box_head


def backbone_to_archive(backbone: FeatureExtractor) -> Archive:
    """Entries for a header, and arrays."""
    if (whitening := getattr(backbone, "whitening", None)) is None:
        return {"features": backbone.name}, {}
    header = {"features": backbone.name, "weights": {"name": DINOV2.name, "sha256": DINOV2.digest}}
    return header, {f"projection/{name}": getattr(whitening, name) for name in _WHITENING_FIELDS}


def backbone_from_archive(path: Path, header: dict[str, Any], arrays: Arrays) -> FeatureExtractor:
    if header["features"] == "hog":
        return Hog()
    if header["features"] != "dinov2":
        raise HdpmError(f"{path} needs the features {header['features']!r}. Update HDPM to open it.")
    if header["weights"]["sha256"] != DINOV2.digest:
        raise HdpmError(
            f"{path} needs other weights of {header['weights']['name']!r}. Update HDPM to open it."
        )
    from hdpm_core.classic.features.dinov2 import Dinov2, PcaWhitening  # it loads Numba and OpenCV

    return Dinov2(PcaWhitening(**{name: arrays[f"projection/{name}"] for name in _WHITENING_FIELDS}))


def read_backbone(folder: Path) -> FeatureExtractor:
    """That of a run's sliding-window nodes. Only a run on pretrained features has a file for it."""
    path = folder / BACKBONE_FILE
    with explaining(path, "run file"):
        return backbone_from_archive(path, *read_archive(path)) if path.exists() else Hog()
