"""“Find more like this”: objects that look like one box, with no training.

A box's look is the weighted mean of DINOv2's last tokens in it. The peaks of an image's likeness to the
exemplar's look are clicked, as a user would click them, and SAM's boxes are judged by their own looks.
"""

import math
from functools import cached_property

import cv2
import numpy as np

from hdpm_core.backbones.store import Store
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.data.editing.proposals import Proposal
from hdpm_core.labelling.looks import Looks
from hdpm_core.model.model import Model
from hdpm_core.ops.descriptors import box_descriptors
from hdpm_core.ops.similarity import l2_normalised
from hdpm_core.segmentation.class_style import ClassStyle
from hdpm_core.segmentation.clicks import PreparedImage

_SPREAD = 0.25  # of the Gaussian that pools a box, as a share of its sides
_CENTRING = 0.8  # of the mean token of the exemplar's image. All of it would erase a class that fills that
_LEAST_LIKENESS = 0.3  # a cosine
_HEAD_START = 0.1  # from a likeness to a confidence: at 0.4, about half of the boxes are right
_MOST_CLICKS = 30  # in one image
_SAME_OBJECT = 0.4  # IoU
_SHAPE_LOSS = 0.03  # of `ClassStyle.shape_loss`, taken from a box's likeness


class Exemplar:
    """Making it is slow. `find` may then run on any number of threads."""

    def __init__(self, image: ImageRecord, label: Label, store: Store, model: Model | None = None) -> None:
        """It looks at the scale of the `model`, if that one's features are the same and so are cached."""
        self._label, self._size = label, (image.width, image.height)
        share = math.sqrt(label.box.area / (image.width * image.height))
        self._tokens = Looks.at_scale_of(model, share, store).tokens
        self._style = ClassStyle.like(label.box, self._size)
        tokens = self._tokens(image.read())
        self._centre = _CENTRING * tokens.mean(axis=(0, 1))
        others = [other.box for other in image.labels if other.class_name != label.class_name]
        others += [box for name, box in image.dismissed if name == label.class_name]
        # The exemplar's look comes first. What is more like one of the others is not wanted.
        boxes = [label.box, *(box for box in others if iou(box, label.box) < _SAME_OBJECT)]
        self._looks = np.array([_look(tokens - self._centre, box, self._size) for box in boxes])

    def find(self, image: ImageRecord) -> list[Proposal]:
        """The most alike first. Boxed objects are among them."""
        scene = _Scene(image)
        tokens = self._tokens(scene.pixels) - self._centre
        found: list[Proposal] = []
        for x, y in self._peaks(tokens, scene.size):
            if any(_holds(proposal.box, x, y) for proposal in found):
                continue
            for box in scene.prepared.offers(x, y, self._style).boxes[:1]:
                likeness = self._judge(tokens, box, scene.size)
                if likeness >= _LEAST_LIKENESS and all(iou(box, p.box) < _SAME_OBJECT for p in found):
                    found.append(Proposal(self._label.class_name, box, min(likeness + _HEAD_START, 0.99)))
        return sorted(found, key=lambda proposal: -(proposal.confidence or 0))

    def _peaks(self, tokens: np.ndarray, size: tuple[int, int]) -> list[tuple[float, float]]:
        """In the image's pixels, the most alike first."""
        (rows, columns), box = tokens.shape[:2], self._label.box
        scale = math.sqrt(rows * columns / math.prod(self._size))  # tokens for a pixel of the exemplar
        likeness = l2_normalised(tokens) @ self._looks[0]
        likeness = cv2.GaussianBlur(likeness, (0, 0), scale * box.width / 6, sigmaY=scale * box.height / 6)
        is_peak = (likeness >= cv2.dilate(likeness, np.ones((3, 3)))) & (likeness >= 0.7 * _LEAST_LIKENESS)
        places = np.argwhere(is_peak)[np.argsort(-likeness[is_peak])[:_MOST_CLICKS], ::-1]
        return [(x, y) for x, y in ((places + 0.5) * size / (columns, rows)).tolist()]

    def _judge(self, tokens: np.ndarray, box: Box, size: tuple[int, int]) -> float:
        cosines = self._looks @ _look(tokens, box, size)
        return float(cosines[0] - _SHAPE_LOSS * self._style.shape_loss(box, size)) * (cosines.argmax() == 0)


class _Scene:
    """SAM looks only at an image in which there is something to click."""

    def __init__(self, image: ImageRecord) -> None:
        self.pixels, self.size = image.read(), (image.width, image.height)

    @cached_property
    def prepared(self) -> PreparedImage:
        return PreparedImage(self.pixels)


def _look(tokens: np.ndarray, box: Box, size: tuple[int, int]) -> np.ndarray:
    return box_descriptors(tokens, np.tile(np.divide(tokens.shape[1::-1], size), 2) * [box], _SPREAD)[0]


def _holds(box: Box, x: float, y: float) -> bool:
    """In its middle. Towards its edges there may be a neighbour."""
    return abs(2 * x - box.x0 - box.x1) < 0.6 * box.width and abs(2 * y - box.y0 - box.y1) < 0.6 * box.height
