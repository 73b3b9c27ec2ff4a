"""Training settings and their presets. Together with the data they decide the model completely."""

from dataclasses import dataclass, replace
from typing import Any

from hdpm_core.base.errors import HdpmError

MAX_DEPTH = 8
FEATURES = ("hog", "dinov2")
_EXAMPLES_PER_COMPONENT = 40


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise HdpmError(message)


@dataclass(frozen=True)
class DpmSettings:
    """How one DPM is trained."""

    max_components: int = 3
    parts: int = 8
    ablation: str = "all"  # the stages that share and ablate: "none", "roots" or "all"
    cost: float = 0.0015  # the SVM's C
    part_rounds: tuple[int, int] = (3, 3)  # with the best samples, then with all
    images_per_round: int = 50  # searched for hard negatives
    last_round_images: int = 5000
    refiner_rounds: int = 0  # at most; only a root trains a refiner
    inherits: bool = False  # below the root: start from the root's weights, and be pulled towards them
    root_share: float = 1.0  # of the area that a root filter would usually have

    def __post_init__(self) -> None:
        _require(self.max_components >= 1, "A model needs at least one component.")
        _require(0 <= self.parts <= 8, f"A component has 0 to 8 parts, not {self.parts}.")
        _require(
            self.ablation in ("none", "roots", "all"),
            f"Ablation is none, roots or all, not {self.ablation!r}.",
        )
        _require(self.refiner_rounds >= 0, "The refiner's rounds must not be negative.")
        _require(0 < self.root_share <= 1, "A root's share of its usual area must be above 0, and at most 1.")
        _require(self.cost > 0, "The SVM's cost must be above zero.")
        _require(
            self.part_rounds[0] >= 0 and self.part_rounds[1] >= 1, "Parts need a last round of training."
        )
        _require(
            min(self.images_per_round, self.last_round_images) >= 1, "Each round needs a negative image."
        )

    def component_count(self, examples: int) -> int:
        return max(1, min(self.max_components, examples // _EXAMPLES_PER_COMPONENT))


_HEIR_DPM = DpmSettings(max_components=2, part_rounds=(2, 2), last_round_images=400, inherits=True)
# For pretrained features, for the paper's method, and for runs from before version 3 of the format.
_PLAIN_TREE: dict[str, Any] = {"joint_vote": False, "small_node": False, "refit_images": 0}


@dataclass(frozen=True)
class Settings:
    """How a hierarchy is grown. Start from `Settings.from_preset`."""

    preset: str = "standard"
    features: str = "hog"
    max_depth: int = MAX_DEPTH
    seed: int = 0
    validation_share: float = 0.25  # of the images: held out for calibration and selection
    official_validation: bool = False  # hold out the dataset's own val split instead, where it has one
    refit: bool = True  # train the selected nodes on the held-out images too, at the end
    refit_images: int = 1000  # replaces a smaller `last_round_images` in the refit
    dpm: DpmSettings = DpmSettings(refiner_rounds=16)  # of the root
    node_dpm: DpmSettings = _HEIR_DPM  # of the rest
    joint_vote: bool = True  # the top nodes vote together; otherwise the surest of a few chosen ones decides
    small_node: bool = True  # the tail's boxes that are too small for the root get smaller filters

    def __post_init__(self) -> None:
        _require(
            1 <= self.max_depth <= MAX_DEPTH, f"The depth must be 1 to {MAX_DEPTH}, not {self.max_depth}."
        )
        _require(
            self.features in FEATURES,
            f"There are no features called {self.features!r}. Choose from {', '.join(FEATURES)}.",
        )
        _require(
            self.features == "hog" or self.dpm.parts == self.node_dpm.parts == 0,
            "Pretrained features take no parts. Start from Settings.from_preset(features=...).",
        )
        _require(0 < self.validation_share <= 0.5, "The validation share must be above 0, and at most 0.5.")
        _require(self.refit_images >= 0, "The refit's images must not be negative.")
        _require(self.seed >= 0, f"The seed must not be negative, as {self.seed} is.")

    @staticmethod
    def from_preset(name: str = "standard", **changes: Any) -> "Settings":
        _require(name in PRESETS, f"There is no preset {name!r}. Choose from {', '.join(PRESETS)}.")
        preset = PRESETS[name]
        if changes.get("features") == "dinov2":
            dpm, node_dpm = _for_pretrained(preset.dpm), _for_pretrained(preset.node_dpm)
            preset = replace(preset, dpm=dpm, node_dpm=node_dpm, **_PLAIN_TREE)
        return replace(preset, **changes)

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "Settings":
        """The inverse of `dataclasses.asdict`, also after a trip through JSON."""
        nested: dict[str, Any] = {
            name: DpmSettings(**values[name] | {"part_rounds": tuple(values[name]["part_rounds"])})
            for name in ("dpm", "node_dpm")
        }
        return Settings(**_PLAIN_TREE | values | nested)


def _for_pretrained(settings: DpmSettings) -> DpmSettings:
    refiner_rounds = min(settings.refiner_rounds, 10)
    return replace(settings, parts=0, cost=0.03, part_rounds=(0, 2), refiner_rounds=refiner_rounds)


_PAPER_DPM = DpmSettings(max_components=2, cost=0.001, part_rounds=(6, 3), images_per_round=200)

PRESETS = {
    "quick": Settings(
        "quick",
        max_depth=3,
        refit_images=0,
        dpm=DpmSettings(max_components=1, refiner_rounds=6),
        node_dpm=replace(_HEIR_DPM, max_components=1, last_round_images=200),
    ),
    "standard": Settings(),
    "paper": Settings(
        "paper",
        official_validation=True,
        refit=False,
        dpm=_PAPER_DPM,
        node_dpm=_PAPER_DPM,
        **_PLAIN_TREE,
    ),
}
