"""Training settings: the user's few choices, and the detector's recipe that follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, Generic, TypeVar

from hdpm_core.backbones.weights import Weights
from hdpm_core.base.errors import require
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.model.detector import FEATURES, Detector, detector_named

MAX_DEPTH = 8
PRESETS = ("quick", "standard", "thorough", "paper")
CHOICES = ("preset", "features", "max_depth", "seed", "ablation", "mirroring", "unlabelled")
_LIVE, _QUICK_DEPTH = "live", 3


@dataclass(frozen=True)
class Recipe:
    """All the hyperparameters of one detector. Each detector's `recipe.py` has its own."""

    detector: ClassVar[str]  # its name
    fewest_boxes: ClassVar[int] = 3  # of a class that it can train
    live = False  # whether it is that of `Settings.live`

    def suits(self, features: str) -> bool:
        raise NotImplementedError

    def unlabelled_wanted(self, boxed: Sequence[ImageRecord]) -> tuple[int, int]:
        """Beside these images with boxes: the fewest unlabelled ones that it learns from, and the most."""
        return 0, 0

    @property
    def unlabelled_weights(self) -> tuple[Weights, ...]:
        """The further pretrained networks that it needs for those."""
        return ()


AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)


@dataclass(frozen=True, init=False)
class Settings(Generic[AnyRecipe]):
    """What to train. Together with the data, the settings decide the model completely.

    preset: "quick", "standard", "thorough" or "paper". It supplies whatever is not given.
    features: "dinov2" (accurate) or "mobilenet" (fast), or "hog" for the papers' sliding windows.
    max_depth: the levels of each class's tree, 1 to 8. At 1 there is only the root.
    ablation: whether the outliers are left out of training. Without it, "paper" also shares no samples.
    mirroring: whether mirrored images may be learnt from. HOG always mirrors.
    unlabelled: whether unlabelled images may be learnt from while few have boxes. HOG never uses them.

    Any other keyword replaces that field of the detector's `recipe`, and is refused if there is none.

    >>> Settings("quick", seed=1).max_depth
    3
    >>> Settings(features="hog", fusion="max").recipe.fusion
    'max'
    """

    preset: str
    features: str
    max_depth: int
    seed: int
    ablation: bool
    mirroring: bool
    unlabelled: bool
    recipe: AnyRecipe

    def __init__(
        self,
        preset: str = "standard",
        features: str | None = None,
        max_depth: int | None = None,
        seed: int = 0,
        ablation: bool = True,
        recipe: AnyRecipe | None = None,
        mirroring: bool = True,
        unlabelled: bool = True,
        **changes: Any,
    ) -> None:
        if features is None:
            features = "hog" if preset == "paper" else "dinov2"
        if max_depth is None:
            max_depth = _QUICK_DEPTH if preset == "quick" else MAX_DEPTH
        require(
            preset in PRESETS or (recipe and preset == _LIVE),
            f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.",
        )
        require(
            features in FEATURES,
            f"There is no choice of features called {features!r}. Choose from {', '.join(FEATURES)}.",
        )
        require(
            max_depth in range(1, MAX_DEPTH + 1), f"The depth must be 1 to {MAX_DEPTH}, not {max_depth!r}."
        )
        require(hasattr(seed, "__index__"), f"The seed must be a whole number, not {seed!r}.")
        require(seed >= 0, f"The seed must not be negative, as {seed} is.")
        switches = {"Ablation": ablation, "Mirroring": mirroring, "The setting unlabelled": unlabelled}
        for name, switch in switches.items():
            require(switch in (True, False), f"{name} is True or False, not {switch!r}.")
        require(
            mirroring or features != "hog",
            "HOG's detectors come in mirrored pairs. Choose other features to train without mirroring.",
        )
        # `dataclasses.replace` passes the old recipe along with new features.
        given = recipe if recipe and recipe.suits(features) else None
        changed = _changed(
            given or detector_named(FEATURES[features]).recipe(preset, features), changes, features
        )
        values = preset, features, int(max_depth), int(seed), *map(bool, switches.values()), changed
        for field, value in zip(fields(self), values, strict=True):
            object.__setattr__(self, field.name, value)

    @staticmethod
    def from_preset(name: str = "standard", **changes: Any) -> "Settings":
        """The same as `Settings(name, **changes)`."""
        return Settings(name, **changes)

    @staticmethod
    def presets_for(features: str) -> tuple[str, ...]:
        """Those that mean something with these features. Any other trains as "standard" does."""
        recipes = {name: Settings[Recipe](name, features).recipe for name in PRESETS}
        return tuple(name for name in PRESETS if name == "standard" or recipes[name] != recipes["standard"])

    @staticmethod
    def live() -> "Settings":
        """For updates while the user labels: a few more steps on the warm start, with nothing held out."""
        recipe = Settings().detector.recipe(_LIVE, "dinov2")
        return Settings(_LIVE, max_depth=1, ablation=False, recipe=recipe)

    @property
    def detector(self) -> Detector:
        return detector_named(self.recipe.detector)

    @property
    def weights(self) -> tuple[Weights, ...]:
        """The pretrained networks that such a run needs."""
        return self.detector.weights(self)

    @property
    def choices(self) -> dict[str, Any]:
        """All but the recipe."""
        return {name: getattr(self, name) for name in CHOICES}

    @property
    def custom(self) -> bool:
        """Whether the recipe is other than today's for these choices."""
        return self.preset not in PRESETS or self != Settings(**self.choices)

    @property
    def retired(self) -> bool:
        """Whether another detector has taken over these features. Such a run is used, but not trained."""
        return FEATURES[self.features] != self.recipe.detector

    def for_new_run(self) -> "Settings":
        return Settings(**self.choices) if self.retired else self


def _changed(recipe: Recipe, changes: dict[str, Any], features: str) -> Recipe:
    usual = {field.name: getattr(recipe, field.name) for field in fields(recipe)}
    for name, value in changes.items():
        require(name in usual, f"The detector for the features {features!r} has no setting called {name}.")
        kind = Real if isinstance(usual[name], Real) else type(usual[name])
        require(
            isinstance(value, kind),
            f"The setting {name} must be a {type(usual[name]).__name__}, not {value!r}.",
        )
    recipe = replace(recipe, **changes)
    require(recipe.suits(features), f"That architecture's backbone is not the one called {features!r}.")
    return recipe
