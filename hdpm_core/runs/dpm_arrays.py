"""A DPM as named arrays."""

from collections.abc import Mapping
from dataclasses import fields
from itertools import count, takewhile

import numpy as np

from hdpm_core.dpm.model import Component, Dpm
from hdpm_core.dpm.refiner import Refiner

_FIELDS = [field.name for field in fields(Component)]


def dpm_to_arrays(dpm: Dpm, prefix: str, *, is_root: bool) -> dict[str, np.ndarray]:
    """A class's refiner is stored once, with its root."""
    refiner = dpm.refiner._asdict() if dpm.refiner and is_root else {}
    return {f"{prefix}/refiner/{name}": array for name, array in refiner.items()} | {
        f"{prefix}/{index}/{name}": getattr(component, name)
        for index, component in enumerate(dpm.components)
        for name in _FIELDS
        if getattr(component, name) is not None
    }


def dpm_from_arrays(arrays: Mapping[str, np.ndarray], prefix: str, channels: int, root: Dpm | None) -> Dpm:
    """`root` is that of its class, unless this is the root."""
    folders = takewhile(lambda folder: f"{folder}/root" in arrays, (f"{prefix}/{index}" for index in count()))
    stored = [
        {name: arrays[f"{folder}/{name}"] for name in _FIELDS if f"{folder}/{name}" in arrays}
        for folder in folders
    ]
    names = [f"{prefix}/refiner/{name}" for name in Refiner._fields]
    refiner = root.refiner if root else None
    if names[0] in arrays:
        refiner = Refiner(*(arrays[name] for name in names))
    dpm = Dpm(tuple(Component(**values) for values in stored), refiner)
    dpm.check(channels)
    return dpm
