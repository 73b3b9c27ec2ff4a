"""What every kind of detector offers. Outside `detector/` and `io/`, a model is known by this alone."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from hdpm_core.backbones.needed import WINDOW_WEIGHTS, prepare_weights
from hdpm_core.backbones.store import Store
from hdpm_core.backbones.weights import Weights
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.dpm.model import LOWEST_MARGIN
from hdpm_core.data.boxes import Box
from hdpm_core.data.images import crop
from hdpm_core.ops.detections import Detection, Detections


@dataclass(frozen=True)
class DetectOptions:
    min_score: float | None = None  # by default, each class's threshold
    zoom: float = 1.0  # at 2, objects half the size are found
    exact: bool = False  # score in floating point; otherwise features and weights are rounded to bytes
    box_regression: bool = True
    store: Store | None = None  # keeps costly features for the next time


@dataclass(frozen=True, eq=False)
class Model(ABC):
    chosen_thresholds: Mapping[str, float] = field(default_factory=dict, kw_only=True)  # by the user

    @property
    @abstractmethod
    def features(self) -> str:
        """As `Settings.features` names them."""

    @property
    @abstractmethod
    def trained_thresholds(self) -> dict[str, float]:
        """For each class, in order: the score with the best F1 on validation images."""

    @abstractmethod
    def node_ids(self, class_name: str) -> tuple[str, ...]:
        """The nodes that detect the class, the root first."""

    @abstractmethod
    def root_only(self) -> "Model":
        """The model with only the root of each class, at that root's trained threshold."""

    @abstractmethod
    def predict(self, image: np.ndarray, options: DetectOptions) -> Detections:
        """Detections, best first, in an RGB image (rows, columns, 3) or any other that `to_rgb` takes."""

    @abstractmethod
    def predict_by_node(self, image: np.ndarray, options: DetectOptions) -> list[Detections]:
        """What `predict` would give with each class's first node, its first two, and so on up to all."""

    @property
    def weights(self) -> tuple[Weights, ...]:
        """The pretrained networks that it runs on."""
        return WINDOW_WEIGHTS[self.features]

    @property
    def calibrated(self) -> bool:
        """Whether scores are probabilities. Those of a voc-release5 model are raw margins."""
        return True

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(self.trained_thresholds)

    @property
    def thresholds(self) -> dict[str, float]:
        """For each class, in order: the lowest score that is reported by default."""
        return {**self.trained_thresholds, **self.chosen_thresholds}

    def with_thresholds(self, thresholds: Mapping[str, float]) -> Self:
        """The same detector with these thresholds. The classes that are not named get the trained ones."""
        trained = self.trained_thresholds
        for name, value in thresholds.items():
            self.threshold(name)  # which explains a class that the model lacks
            if not (0 <= value <= 1 if self.calibrated else np.isfinite(value)):
                kind = "a confidence from 0 to 1" if self.calibrated else "a finite margin"
                raise HdpmError(f"The threshold of {name!r} must be {kind}, not {value}.")
        chosen = {name: float(value) for name, value in thresholds.items() if value != trained[name]}
        return replace(self, chosen_thresholds=chosen)

    @property
    def score_floor(self) -> float:
        """The `min_score` that leaves out nothing, as AP needs."""
        return 0.0 if self.calibrated else LOWEST_MARGIN

    @property
    def lowest_score(self) -> float:
        """The lowest score that is worth showing."""
        thresholds = (*self.trained_thresholds.values(), *self.chosen_thresholds.values())
        return min(0.02 if self.calibrated else LOWEST_MARGIN, *thresholds)

    def threshold(self, class_name: str) -> float:
        if class_name not in self.thresholds:
            known = ", ".join(self.class_names)
            raise HdpmError(f"The model has no class {class_name!r}. Its classes: {known}.")
        return self.thresholds[class_name]

    def prepare(self, monitor: Monitor | None = None) -> None:
        """Download pretrained weights if needed. `predict` would, but with no progress or stop."""
        prepare_weights(self.weights, monitor)

    def embed(self, image: np.ndarray, boxes: np.ndarray, options: DetectOptions) -> np.ndarray:
        """A vector (n, d) for the look of each box (n, 4). Those of one sub-category lie close together."""
        from hdpm_core.classic.vsn.descriptors import dense_sift, layout  # they load Numba

        return np.array([layout(dense_sift(crop(image, Box(*box)))) for box in boxes.tolist()])

    def detect(self, image: np.ndarray, **options: Any) -> list[Detection]:
        """`predict` for the public API. The keywords are those of `DetectOptions`."""
        return self.predict(image, DetectOptions(**options)).to_list()
