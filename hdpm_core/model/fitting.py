"""What `Detector.fit` is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Generic

from hdpm_core.backbones.store import Store
from hdpm_core.backbones.weights import Weights
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import count
from hdpm_core.data.dataset import Dataset, ImageRecord, Label
from hdpm_core.data.digests import content_digests
from hdpm_core.model.model import Model
from hdpm_core.model.settings import AnyRecipe, Recipe, Settings
from hdpm_core.model.tree import Tree
from hdpm_core.ops.detections import Detections

if TYPE_CHECKING:
    from hdpm_core.audit.auditor import LabelAudit

NEGATIVES_ADVICE = (
    "Every training image shows an object. Add some that show none, above all of things that could be "
    "mistaken for one, and the model will make fewer false detections."
)

ClassGroup = tuple[str, ...]
# Starts fitting each group of classes on other machines, and gives a function that waits for one's result.
Spread = Callable[[Sequence[ClassGroup]], AbstractContextManager[Callable[[ClassGroup], "FitState"]]]


class Untrainable(HdpmError):
    """The fault lies with one class's boxes, so the other classes can go on."""


@dataclass(frozen=True)
class TrainingData:
    """The images to learn from, whatever their splits, and the classes to learn."""

    records: Sequence[ImageRecord]
    digests: dict[str, str]  # each image's `content_digest`, by name
    class_names: tuple[str, ...]
    unlabelled: Sequence[ImageRecord] = ()  # from `unlabelled_to_learn`. They have digests too

    @staticmethod
    def of(
        records: Sequence[ImageRecord],
        class_names: Sequence[str],
        monitor: Monitor,
        unlabelled: Sequence[ImageRecord] = (),
    ) -> "TrainingData":
        """It reads each file once, and leaves out with a notice those that it cannot."""
        digests = content_digests([*records, *unlabelled], monitor)
        records, unlabelled = ([r for r in each if r.name in digests] for each in (records, unlabelled))
        return TrainingData(records, digests, tuple(class_names), unlabelled)


class History(ABC):
    """What a later fit needs beside the model, in order to go on from it."""

    @abstractmethod
    def write(self, run: Path) -> None: ...


@dataclass(frozen=True)
class FitState:
    """How far a fit has come. It is the result of one, and the start of one that resumes."""

    model: Model | None = None  # it may hold a first model of classes that are not yet finished
    trees: Mapping[str, Tree] = field(default_factory=dict)
    finished: tuple[str, ...] = ()  # classes, in their order
    skipped: Mapping[str, str] = field(default_factory=dict)  # why it cannot be trained, by class
    origin: str = "the earlier run"  # what a notice calls it, if another fit starts from it
    # By image name: calibrated detections of all classes, by models that did not see the image.
    out_of_fold: Mapping[str, Detections] = field(default_factory=dict)
    audit: "LabelAudit | None" = None  # how likely each label is to be wrong
    history: History | None = None


@dataclass(frozen=True)
class Checkpoint(Event):
    """The model, or the finished or skipped classes have changed. Trees have `TreeEvent`s."""

    state: FitState


@dataclass(frozen=True)
class FitJob(Generic[AnyRecipe]):
    """The arguments of `fit`."""

    data: TrainingData
    settings: Settings[AnyRecipe]
    monitor: Monitor
    store: Store
    resume: FitState
    warm_start: FitState
    skip_untrainable: bool
    spread: Spread | None

    @property
    def recipe(self) -> AnyRecipe:
        return self.settings.recipe


def unlabelled_to_learn(dataset: Dataset, settings: Settings) -> list[ImageRecord]:
    """One of each group of near-copies before any second. The choice goes by content, so it is steady."""
    fewest, most = settings.recipe.unlabelled_wanted([i for i in dataset.training_images() if i.labels])
    if not (settings.unlabelled and most):
        return []
    taken, turns = Counter[str](), []
    for image in sorted(dataset.unlabelled_images(), key=lambda image: image.digest):
        turns.append((taken[image.group], image))
        taken[image.group] += 1
    turns.sort(key=lambda turn: turn[0])
    return [image for _, image in turns[:most]] if len(turns) >= fewest else []


def training_weights(dataset: Dataset, settings: Settings) -> tuple[Weights, ...]:
    return settings.weights + settings.recipe.unlabelled_weights * bool(
        unlabelled_to_learn(dataset, settings)
    )


def positive_labels(record: ImageRecord, class_name: str) -> list[Label]:
    return [
        label
        for label in record.labels
        if label.class_name == class_name and label.usable and not label.ignored
    ]


def lacks_negatives(records: Sequence[ImageRecord], names: Sequence[str]) -> bool:
    """Whether no image is known to show none of the classes."""
    return bool(names) and not any(
        all(map(record.is_complete_for, names)) and not any(e.class_name in names for e in record.labels)
        for record in records
    )


def why_too_few_boxes(records: Sequence[ImageRecord], class_name: str, recipe: Recipe) -> str | None:
    boxes = sum(len(positive_labels(record, class_name)) for record in records)
    if boxes < recipe.fewest_boxes:
        return (
            f"Training {class_name!r} needs at least {count(recipe.fewest_boxes, 'box', 'boxes')} outside "
            f"the test split, not counting difficult or excluded ones. It has {boxes}."
        )
    if not any(record.is_complete_for(class_name) for record in records):
        return (
            f"Training {class_name!r} needs images in which every such object has its box. "
            "Check some outside the test split, and mark them as complete for this class."
        )
    return None
