"""What a kind of detector supplies. This is the one place outside their packages that names them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdpm_core.backbones.catalogue import BACKBONES
from hdpm_core.base.errors import require

if TYPE_CHECKING:
    from hdpm_core.audit.auditor import LabelAudit
    from hdpm_core.backbones.weights import Weights
    from hdpm_core.base.archive import Archive, Arrays
    from hdpm_core.model.auditing import AuditJob
    from hdpm_core.model.fitting import FitJob, FitState, History, TrainingData
    from hdpm_core.model.model import Model
    from hdpm_core.model.settings import Recipe, Settings
    from hdpm_core.model.tree import Node, Tree

# Each one's package, by the name that files store, and the one that trains on each choice of features.
PACKAGES = {"two_stage": "hdpm_core.two_stage", "sliding_window": "hdpm_core.classic"}
FEATURES = {"hog": "sliding_window"} | dict.fromkeys(BACKBONES, "two_stage")


class Detector(ABC):
    """Each package's `detector.py` has a `DETECTOR`. It is light: the window imports it at start-up."""

    # Whether all classes are fitted together, and nothing is final until the end. If not, they are fitted in
    # turn, and each node is final once it is reported, so that a stopped run goes on from there.
    joint: bool
    kept_on_stopping: str  # a sentence for the user
    run_files: tuple[str, ...]  # that it keeps in a run's folder, beside the model and the trees

    @abstractmethod
    def recipe(self, preset: str, features: str) -> "Recipe":
        """Today's hyperparameters for these choices."""

    @abstractmethod
    def weights(self, settings: "Settings") -> "tuple[Weights, ...]":
        """The pretrained networks that it needs."""

    @abstractmethod
    def fit(self, job: "FitJob") -> "FitState":
        """Train all the job's classes. It reports `TreeEvent`s and `Checkpoint`s, and writes no file.

        With `job.spread`, it hands its classes to other machines, in groups of its own choice.
        """

    def training_seconds(self, data: "TrainingData", settings: "Settings") -> tuple[float, float] | None:
        """About how long `fit` takes on a fast processor and on a slow one, if it can tell beforehand."""
        return None

    def cache_features(self, job: "FitJob", part: slice) -> None:
        """For a joint detector: a part of the job's pass over the images, which another machine can take."""
        raise NotImplementedError

    @abstractmethod
    def audit(self, job: "AuditJob") -> "LabelAudit | None":
        """For the review: the audit of a run's labels, from out-of-fold evidence. It is kept with the run.

        None if nothing is stored, and the job may not examine any image.
        """

    @abstractmethod
    def selection_reason(self, tree: "Tree", node: "Node", settings: "Settings") -> str:
        """Why a trained node below the root does or does not detect, as a clause."""

    @abstractmethod
    def model_archive(self, model: Any) -> "Archive":
        """Of one of its own models: all that decides the detections."""

    @abstractmethod
    def read_model(self, path: Path, header: dict[str, Any], arrays: "Arrays") -> "Model":
        """The inverse of `model_archive`, for any version of the format. It checks what it reads."""

    @abstractmethod
    def read_trees(
        self, run: Path, settings: "Settings", folders: Mapping[str, Path], dataset: Path
    ) -> "dict[str, Tree]":
        """From each class's folder in the `run`, with paths into the `dataset`."""

    def read_history(self, run: Path, model: Any) -> "History | None":
        """What `History.write` left, if it keeps any."""
        return None


def detector_named(name: str) -> Detector:
    require(name in PACKAGES, f"This program has no detector called {name!r}. Update HDPM.")
    return import_module(f"{PACKAGES[name]}.detector").DETECTOR
