"""How the papers' detector is trained, and its presets."""

from dataclasses import dataclass, replace
from typing import ClassVar

from hdpm_core.base.errors import require
from hdpm_core.model.settings import Recipe, Settings

_EXAMPLES_PER_COMPONENT = 40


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
        require(self.max_components >= 1, "A model needs at least one component.")
        require(0 <= self.parts <= 8, f"A component has 0 to 8 parts, not {self.parts}.")
        require(
            self.ablation in ("none", "loss", "roots", "all"),
            f"Ablation is none, loss, roots or all, not {self.ablation!r}.",
        )
        require(self.box_head_rounds >= 0, "The box head's rounds must not be negative.")
        require(0 < self.root_share <= 1, "A root's share of its usual area must be above 0, and at most 1.")
        require(self.cost > 0, "The SVM's cost must be above zero.")
        require(self.part_rounds[0] >= 0 and self.part_rounds[1] >= 1, "Parts need a last round of training.")
        require(min(self.images_per_round, self.last_round_images) >= 1, "Each round needs a negative image.")

    def component_count(self, examples: int) -> int:
        return max(1, min(self.max_components, examples // _EXAMPLES_PER_COMPONENT))


_CHILD_DPM = DpmSettings(max_components=2, part_rounds=(2, 2), last_round_images=400, inherits=True)


@dataclass(frozen=True)
class ClassicRecipe(Recipe):
    """How a hierarchy of sliding-window DPMs is grown."""

    detector: ClassVar[str] = "sliding_window"

    features: str = "hog"  # runs of format versions 2 and 3 may have "dinov2"
    validation_share: float = 0.25  # of the images: held out for calibration and selection
    official_validation: bool = False  # hold out the dataset's own val split instead, where it has one
    refit: bool = True  # train the selected nodes on the held-out images too, at the end
    refit_images: int = 1000  # replaces a smaller `last_round_images` in the refit
    dpm: DpmSettings = DpmSettings(box_head_rounds=16)  # of the root
    node_dpm: DpmSettings = _CHILD_DPM  # of the rest
    selection: str = "prune"  # "prune": the top nodes, less the harmful; "greedy": add those that help
    fusion: str = "vote"  # "vote": the selected nodes score together; "max": the surest decides
    small_node: bool = True  # the tail's boxes that are too small for the root get smaller filters

    def __post_init__(self) -> None:
        require(
            self.selection in ("prune", "greedy"), f"Selection is prune or greedy, not {self.selection!r}."
        )
        require(self.fusion in ("vote", "max"), f"Fusion is vote or max, not {self.fusion!r}.")
        require(0 < self.validation_share <= 0.5, "The validation share must be above 0, and at most 0.5.")
        require(self.refit_images >= 0, "The refit's images must not be negative.")

    def suits(self, features: str) -> bool:
        return features == self.features


ClassicSettings = Settings[ClassicRecipe]

_PAPER_DPM = DpmSettings(
    max_components=2, ablation="all", cost=0.001, part_rounds=(6, 3), images_per_round=200
)
PRESETS = {
    "quick": ClassicRecipe(
        refit_images=0,
        dpm=DpmSettings(max_components=1, box_head_rounds=6),
        node_dpm=replace(_CHILD_DPM, max_components=1, last_round_images=200),
    ),
    "standard": ClassicRecipe(),
    "paper": ClassicRecipe(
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
