"""What every kind of detector offers. Outside its package, a model is known by this alone."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from hdpm_core.backbones.store import Store
from hdpm_core.backbones.weights import Weights, prepare_weights
from hdpm_core.base.errors import HdpmError, require
from hdpm_core.base.fixed_graph import FixedGraph
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.onnx_graph import Value
from hdpm_core.data.boxes import Box
from hdpm_core.ops.detections import Detection, Detections

SCALES = ("auto", "fit", "native")


@dataclass(frozen=True)
class DetectOptions:
    """How to search an image. `Model.detect` takes the same as keywords."""

    min_score: float | None = None  # by default, each class's threshold
    zoom: float = 1.0  # at 2, objects half the size are found
    exact: bool = False  # score in floating point; otherwise features and weights are rounded to bytes
    box_regression: bool = True
    store: Store | None = None  # keeps costly features for the next time
    # What `zoom` multiplies. "fit" resizes the picture as a training image was resized. "native" expects
    # objects of as many pixels as in training. "auto" tries both on a picture much larger than those.
    scale: str = "auto"
    keep_unfamiliar: bool = False  # objects unlike all training boxes keep their confidence

    def __post_init__(self) -> None:
        zoom, score = self.zoom, self.min_score
        require(isinstance(zoom, Real) and 0 < zoom < math.inf, f"The zoom must be above 0, not {zoom!r}.")
        require(self.scale in SCALES, f"The scale must be one of {', '.join(SCALES)}, not {self.scale!r}.")
        require(
            score is None or (isinstance(score, Real) and not math.isnan(score)),
            f"The lowest score must be a number, not {score!r}.",
        )


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """A trained detector, as `load_model` and `train` give it.

    >>> for found in model.detect(read_image("photo.jpg"), min_score=0.5):  # doctest: +SKIP
    ...     print(found.class_name, found.score, found.box)
    """

    detector: ClassVar[str]  # its name
    chosen_thresholds: Mapping[str, float] = field(default_factory=dict, kw_only=True)  # by the user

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

    @abstractmethod
    def embed(self, image: np.ndarray, boxes: np.ndarray, options: DetectOptions) -> np.ndarray:
        """A vector (n, d) for each box (n, 4) in pixels. Those of one sub-category lie close together."""

    @property
    @abstractmethod
    def weights(self) -> tuple[Weights, ...]:
        """The pretrained networks that it runs on."""

    @property
    def exportable(self) -> bool:
        return False

    def graph(self, image: Value, size: tuple[int, int] | None = None) -> tuple[Value, Value, Value]:
        """If it is `exportable`: from RGB (rows, columns, 3) of 0 to 255 to boxes, confidences and classes.

        The best come first. For a `FixedGraph`, `size` is the image's width and height.
        """
        raise NotImplementedError

    def fixed_graph(self, size: tuple[int, int], max_objects: int | None = None) -> FixedGraph:
        """An empty one, with room for so many objects: by default, well over those of a crowded image."""
        raise NotImplementedError

    @property
    def input_side(self) -> float | None:
        """The square root of the area to which it resizes an image, if it runs at one scale."""
        return None

    @property
    def trained_side(self) -> float:
        """The square root of the area of its larger training images, or 0 if that is not known."""
        return 0.0

    def box_classifier(
        self, image: np.ndarray, options: DetectOptions
    ) -> Callable[[Box], list[float]] | None:
        """A quick function from a box that holds an object to each class's logit, if it has one."""
        return None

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
        return 0.0

    @property
    def lowest_score(self) -> float:
        """The lowest score that is worth showing."""
        thresholds = (*self.trained_thresholds.values(), *self.chosen_thresholds.values())
        return min(0.02 if self.calibrated else self.score_floor, *thresholds)

    def threshold(self, class_name: str) -> float:
        if class_name not in self.thresholds:
            known = ", ".join(self.class_names)
            raise HdpmError(f"The model has no class {class_name!r}. Its classes: {known}.")
        return self.thresholds[class_name]

    def prepare(self, monitor: Monitor | None = None) -> None:
        """Download pretrained weights if needed. `predict` would, but with no progress or stop."""
        prepare_weights(self.weights, monitor)

    def detect(self, image: np.ndarray, **options: Any) -> list[Detection]:
        """`predict` for the public API. The keywords are those of `DetectOptions`."""
        return self.predict(image, DetectOptions(**options)).to_list()
