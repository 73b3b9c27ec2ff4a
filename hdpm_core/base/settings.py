"""Training settings and their presets. Together with the data they decide the model completely."""

from dataclasses import dataclass, field, replace
from typing import Any

from hdpm_core.base.errors import HdpmError

MAX_DEPTH = 8


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise HdpmError(message)


@dataclass(frozen=True)
class DpmSettings:
    """How one DPM is trained."""

    max_components: int = 3

    def __post_init__(self) -> None:
        _require(self.max_components >= 1, "A model needs at least one component.")


@dataclass(frozen=True)
class Settings:
    """How a hierarchy is grown. Start from `Settings.from_preset`."""

    preset: str = "standard"
    features: str = "hog"
    max_depth: int = MAX_DEPTH
    seed: int = 0
    dpm: DpmSettings = field(default_factory=DpmSettings)

    def __post_init__(self) -> None:
        _require(1 <= self.max_depth <= MAX_DEPTH, f"The depth must be 1 to {MAX_DEPTH}, not {self.max_depth}.")
        _require(self.seed >= 0, f"The seed must not be negative, as {self.seed} is.")

    @staticmethod
    def from_preset(name: str = "standard", **changes: Any) -> "Settings":
        _require(name in PRESETS, f"There is no preset {name!r}. Choose from {', '.join(PRESETS)}.")
        return replace(PRESETS[name], **changes)


PRESETS = {
    "quick": Settings("quick", max_depth=3, dpm=DpmSettings(max_components=1)),
    "standard": Settings(),
    "paper": Settings("paper", dpm=DpmSettings(max_components=2)),
}
