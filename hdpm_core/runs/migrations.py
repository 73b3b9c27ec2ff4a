"""Settings as any version of the run format stored them."""

from typing import Any

from hdpm_core.base.records import restored
from hdpm_core.model.detector import detector_named
from hdpm_core.model.settings import CHOICES, PRESETS, Settings


def stored_settings(values: dict[str, Any], version: int) -> Settings:
    """A field of the recipe that was not stored is as in the preset."""
    if version < 4:
        values = _to_version_4(values)
    if version < 5:
        values = _to_version_5(values)
    values = {"mirroring": True, "unlabelled": True} | values
    preset = detector_named(values["detector"]).recipe(values["preset"], values["features"])
    return Settings(**{name: values[name] for name in CHOICES}, recipe=restored(preset, values["recipe"]))


def _to_version_5(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 4 kept the sliding windows' recipe beside the choices, whichever the detector.

    A misspelt preset passed as the standard one.
    """
    return stored | {
        "preset": stored["preset"] if stored["preset"] in PRESETS else "standard",
        "detector": stored["strategy"],
        "recipe": {} if stored["strategy"] == "two_stage" else stored,
    }


def _to_version_4(stored: dict[str, Any]) -> dict[str, Any]:
    """What an earlier version lacked is off. Ablation had no switch."""
    lacking = {"small_node": False, "refit_images": 0, "strategy": "sliding_window", "ablation": True}
    values: dict[str, Any] = lacking | stored
    values["selection"], values["fusion"] = (
        ("prune", "vote") if values.pop("joint_vote", False) else ("greedy", "max")
    )
    for name in ("dpm", "node_dpm"):
        values[name] = {"inherits": False, "root_share": 1.0} | values[name]
        values[name]["box_head_rounds"] = values[name].pop("refiner_rounds", 0)
    return values
