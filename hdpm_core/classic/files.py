"""The pieces of a model as named arrays."""

from collections.abc import Mapping
from dataclasses import fields
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from hdpm_core.backbones.weights import DINOV2
from hdpm_core.base.errors import HdpmError
from hdpm_core.classic.box_head.network import WindowHead
from hdpm_core.classic.dpm.model import Component, Dpm
from hdpm_core.classic.features.hog import Hog
from hdpm_core.classic.features.pyramid import FeatureExtractor
from hdpm_core.classic.features.whitening import PcaWhitening

_COMPONENT_FIELDS = [field.name for field in fields(Component)]
_WHITENING_FIELDS = [field.name for field in fields(PcaWhitening)]


def dpm_to_arrays(dpm: Dpm, prefix: str) -> dict[str, np.ndarray]:
    return {
        f"{prefix}/{index}/{name}": getattr(component, name)
        for index, component in enumerate(dpm.components)
        for name in _COMPONENT_FIELDS
        if getattr(component, name) is not None
    }


def dpm_from_arrays(arrays: Mapping[str, np.ndarray], prefix: str, channels: int) -> Dpm:
    folders = takewhile(lambda folder: f"{folder}/root" in arrays, (f"{prefix}/{index}" for index in count()))
    stored = [
        {name: arrays[f"{folder}/{name}"] for name in _COMPONENT_FIELDS if f"{folder}/{name}" in arrays}
        for folder in folders
    ]
    dpm = Dpm(tuple(Component(**values) for values in stored))
    dpm.check(channels)
    return dpm


def box_head_to_arrays(box_head: WindowHead | None, prefix: str) -> dict[str, np.ndarray]:
    named = box_head._asdict() if box_head else {}
    return {f"{prefix}/refiner/{name}": array for name, array in named.items()}


def box_head_from_arrays(arrays: Mapping[str, np.ndarray], prefix: str, channels: int) -> WindowHead | None:
    names = [f"{prefix}/refiner/{name}" for name in WindowHead._fields]
    if names[0] not in arrays:
        return None
    box_head = WindowHead(*(arrays[name] for name in names))
    if not box_head.is_consistent(channels):
        raise ValueError("its box head does not fit its features")
    return box_head


def backbone_to_archive(backbone: FeatureExtractor) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Entries for a header, and arrays."""
    if (whitening := getattr(backbone, "whitening", None)) is None:
        return {"features": backbone.name}, {}
    header = {"features": backbone.name, "weights": {"name": DINOV2.name, "sha256": DINOV2.digest}}
    return header, {f"projection/{name}": getattr(whitening, name) for name in _WHITENING_FIELDS}


def backbone_from_archive(
    path: Path, header: dict[str, Any], arrays: Mapping[str, np.ndarray]
) -> FeatureExtractor:
    if header["features"] == "hog":
        return Hog()
    if header["features"] != "dinov2":
        raise HdpmError(f"{path} needs the features {header['features']!r}. Update HDPM to open it.")
    if header["weights"]["sha256"] != DINOV2.digest:
        raise HdpmError(
            f"{path} needs other weights of {header['weights']['name']!r}. Update HDPM to open it."
        )
    from hdpm_core.classic.features.dinov2 import Dinov2  # it loads Numba and OpenCV

    return Dinov2(PcaWhitening(**{name: arrays[f"projection/{name}"] for name in _WHITENING_FIELDS}))
