"""Training settings and their presets. Together with the data they decide the model completely."""

from dataclasses import dataclass, field, replace
from typing import Any

from hdpm_core.base.errors import HdpmError

MAX_DEPTH = 8
FEATURES = ("hog", "dinov2")
_CHOICES = {
    "features": FEATURES,
    "selection": ("prune", "greedy"),
    "fusion": ("vote", "max"),
}
_EXAMPLES_PER_COMPONENT = 40


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise HdpmError(message)


@dataclass(frozen=True)
class DpmSettings:
    """How one DPM is trained."""

    max_components: int = 3
    parts: int = 8
    # "loss" drops only the boxes that score like background. "roots" and "all" are the stages that share
    # samples and drop the paper's fixed shares, which harms a model whose boxes are partly wrong.
    ablation: str = "loss"
    cost: float = 0.0015  # the SVM's C
    part_rounds: tuple[int, int] = (3, 3)  # with the best samples, then with all
    images_per_round: int = 50  # searched for hard negatives
    last_round_images: int = 5000
    box_head_rounds: int = 0  # at most; only a root trains a box head
    inherits: bool = False  # below the root: start from the root's weights, and be pulled towards them
    root_share: float = 1.0  # of the area that a root filter would usually have

    def __post_init__(self) -> None:
        _require(self.max_components >= 1, "A model needs at least one component.")
        _require(0 <= self.parts <= 8, f"A component has 0 to 8 parts, not {self.parts}.")
        _require(
            self.ablation in ("none", "loss", "roots", "all"),
            f"Ablation is none, loss, roots or all, not {self.ablation!r}.",
        )
        _require(self.box_head_rounds >= 0, "The box head's rounds must not be negative.")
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


@dataclass(frozen=True)
class Settings:
    """How a hierarchy is grown. Start from `Settings.from_preset`."""

    preset: str = "standard"
    features: str = "dinov2"
    strategy: str = field(
        init=False
    )  # the kind of model, which follows from the features; see `training/fit.py`
    max_depth: int = MAX_DEPTH
    seed: int = 0
    ablation: bool = True  # leave the outliers out of training; without it, `paper` also shares no samples
    # The rest is for sliding windows alone.
    validation_share: float = 0.25  # of the images: held out for calibration and selection
    official_validation: bool = False  # hold out the dataset's own val split instead, where it has one
    refit: bool = True  # train the selected nodes on the held-out images too, at the end
    refit_images: int = 1000  # replaces a smaller `last_round_images` in the refit
    dpm: DpmSettings = DpmSettings(box_head_rounds=16)  # of the root
    node_dpm: DpmSettings = _HEIR_DPM  # of the rest
    selection: str = "prune"  # "prune": the top nodes, less the harmful; "greedy": add those that help
    fusion: str = "vote"  # "vote": the selected nodes score together; "max": the surest decides
    small_node: bool = True  # the tail's boxes that are too small for the root get smaller filters

    def __post_init__(self) -> None:
        _require(
            1 <= self.max_depth <= MAX_DEPTH, f"The depth must be 1 to {MAX_DEPTH}, not {self.max_depth}."
        )
        for name, choices in _CHOICES.items():
            _require(
                (chosen := getattr(self, name)) in choices,
                f"There is no choice of {name} called {chosen!r}. Choose from {', '.join(choices)}.",
            )
        windows = self.features == "hog" or isinstance(self, RetiredSettings)
        object.__setattr__(self, "strategy", "sliding_window" if windows else "two_stage")
        _require(0 < self.validation_share <= 0.5, "The validation share must be above 0, and at most 0.5.")
        _require(self.refit_images >= 0, "The refit's images must not be negative.")
        _require(self.seed >= 0, f"The seed must not be negative, as {self.seed} is.")

    @staticmethod
    def from_preset(name: str = "standard", **changes: Any) -> "Settings":
        _require(name in PRESETS, f"There is no preset {name!r}. Choose from {', '.join(PRESETS)}.")
        return replace(PRESETS[name], **changes)

    @property
    def live(self) -> bool:
        """For updates while the user labels: a few more steps on the warm start, with nothing held out."""
        return self.preset == LIVE.preset

    @property
    def choices(self) -> dict[str, Any]:
        """What users choose. The rest comes from the preset, which may change between releases."""
        return {name: getattr(self, name) for name in ("preset", "features", "max_depth", "seed", "ablation")}

    def for_new_run(self) -> "Settings":
        return self


class RetiredSettings(Settings):
    """Of a stored run of sliding windows on pretrained features. It is used and reviewed, but not trained."""

    def for_new_run(self) -> Settings:
        return replace(PRESETS.get(self.preset, Settings()), **self.choices)


_PAPER_DPM = DpmSettings(
    max_components=2, ablation="all", cost=0.001, part_rounds=(6, 3), images_per_round=200
)

LIVE = Settings("live", max_depth=1, ablation=False)
PRESETS = {
    "quick": Settings(
        "quick",
        max_depth=3,
        refit_images=0,
        dpm=DpmSettings(max_components=1, box_head_rounds=6),
        node_dpm=replace(_HEIR_DPM, max_components=1, last_round_images=200),
    ),
    "standard": Settings(),
    "paper": Settings(
        "paper",
        features="hog",
        official_validation=True,
        refit=False,
        dpm=_PAPER_DPM,
        node_dpm=_PAPER_DPM,
        refit_images=0,
        selection="greedy",
        fusion="max",
        small_node=False,
    ),
}
