"""Settings as any version of the run format stored them. No other code knows of earlier versions."""

from dataclasses import replace
from typing import Any

from hdpm_core.model.settings import DpmSettings, RetiredSettings, Settings


def stored_settings(values: dict[str, Any], version: int) -> Settings:
    """The inverse of `dataclasses.asdict`, after a trip through JSON."""
    if version < 4:
        values = _to_version_4(values)
    dpms: dict[str, Any] = {
        name: DpmSettings(**values[name] | {"part_rounds": tuple(values[name]["part_rounds"])})
        for name in ("dpm", "node_dpm")
    }
    values = values | dpms
    retired = (values.pop("strategy"), values["features"]) == ("sliding_window", "dinov2")
    return (RetiredSettings if retired else Settings)(**values)


def with_former_defaults(settings: Settings) -> Settings:
    """What the same call meant in release 0.1.0, whose DPMs ablated fixed shares by default."""
    dpms: dict[str, Any] = {
        name: replace(dpm, ablation="all")
        for name in ("dpm", "node_dpm")
        if (dpm := getattr(settings, name)).ablation == "loss"
    }
    return replace(settings, **dpms)


def _to_version_4(stored: dict[str, Any]) -> dict[str, Any]:
    """What an earlier version lacked is off."""
    values: dict[str, Any] = {"small_node": False, "refit_images": 0, "strategy": "sliding_window"} | stored
    values["selection"], values["fusion"] = (
        ("prune", "vote") if values.pop("joint_vote", False) else ("greedy", "max")
    )
    for name in ("dpm", "node_dpm"):
        values[name] = dict(values[name])
        values[name]["box_head_rounds"] = values[name].pop("refiner_rounds", 0)
    return values
