"""The projection of pretrained features in a file, with the weights that it was fitted to."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.features.projection import Projection
from hdpm_core.features.weights import WEIGHTS_DIGEST, WEIGHTS_NAME

_FIELDS = [field.name for field in fields(Projection)]


def projection_to_archive(projection: Projection | None) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Entries for a header, and arrays."""
    if projection is None:
        return {"features": "hog"}, {}
    header = {"features": "dinov2", "weights": {"name": WEIGHTS_NAME, "sha256": WEIGHTS_DIGEST}}
    return header, {f"projection/{name}": getattr(projection, name) for name in _FIELDS}


def projection_from_archive(
    path: Path, header: dict[str, Any], arrays: Mapping[str, np.ndarray]
) -> Projection | None:
    if header["features"] == "hog":
        return None
    if header["features"] != "dinov2":
        raise HdpmError(f"{path} needs the features {header['features']!r}. Update HDPM to open it.")
    if header["weights"]["sha256"] != WEIGHTS_DIGEST:
        raise HdpmError(
            f"{path} needs other weights of {header['weights']['name']!r}. Update HDPM to open it."
        )
    return Projection(**{name: arrays[f"projection/{name}"] for name in _FIELDS})
