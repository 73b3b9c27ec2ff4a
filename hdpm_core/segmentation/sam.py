"""SAM's masks for a click or a box, each as a box in the image's own pixels."""

import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from hdpm_core.backbones.weights import SAM
from hdpm_core.base.onnx_graph import Session
from hdpm_core.data.boxes import Box
from hdpm_core.segmentation import sam_graph

# SAM cuts at 0, which loses faint parts such as fins and fur. A box has to hold those too.
_MASK_LOGIT = -1.5
_SMALLEST_ISLAND = 0.1  # of the largest piece of a mask; smaller specks would stretch its box
_MOST_REMEMBERED = 24  # views, at 5 MB each: clicks and proposals look at the same images

_loading = threading.Lock()


class Mask(NamedTuple):
    box: Box
    predicted_iou: float
    stability: float  # the share of it that a stricter threshold would keep


class Embedding:
    """What SAM sees in one view, which is the whole image or a crop of it. Making it is the slow step."""

    def __init__(self, pixels: np.ndarray, view: Box) -> None:
        """`pixels` are those of the view, at any resolution."""
        self.view = view
        square = Image.fromarray(pixels).resize((sam_graph.SIDE, sam_graph.SIDE), Image.Resampling.BILINEAR)
        self._maps, self._decoder = _encoded(square.tobytes()), sessions()[1]

    def masks_at(self, x: float, y: float) -> list[Mask | None]:
        """The three masks for a click: as a rule a whole, a detail and a part. None is an empty mask."""
        logits, scores = self.decode([(x, y)], [sam_graph.CLICK])
        return list(map(self._mask, logits[1:], scores[1:]))

    def masks_in(self, box: Box) -> list[Mask | None]:
        """For a box and a click at its centre. Alone, a rough box gives masks that keep its wrong edges."""
        corners = np.reshape(box, (2, 2))
        points = np.vstack([corners.mean(axis=0), corners])
        logits, scores = self.decode(points, [sam_graph.CLICK, sam_graph.TOP_LEFT, sam_graph.BOTTOM_RIGHT])
        return list(map(self._mask, logits, scores))

    def decode(self, points: ArrayLike, kinds: Sequence[int]) -> list[np.ndarray]:
        view = self.view
        in_input = np.subtract(points, view[:2]) / (view.width, view.height) * sam_graph.SIDE
        return self._decoder(
            points=in_input.astype(np.float32), kinds=np.array(kinds, np.int64), **self._maps
        )

    def _mask(self, logits: np.ndarray, predicted_iou: float) -> Mask | None:
        inside = (cv2.resize(logits, None, fx=2, fy=2) > _MASK_LOGIT).astype(np.uint8)
        pieces = cv2.connectedComponentsWithStats(inside)[2][1:]  # x, y, width, height and area of each
        if not len(pieces):
            return None
        pieces, view = pieces[pieces[:, 4] >= _SMALLEST_ISLAND * pieces[:, 4].max()], self.view
        shares = np.r_[pieces[:, :2].min(axis=0), (pieces[:, :2] + pieces[:, 2:4]).max(axis=0)] / len(inside)
        box = Box(*(shares * (2 * [view.width, view.height])).tolist()).moved(view.x0, view.y0)
        return Mask(box, float(predicted_iou), float((logits > 1).sum() / max((logits > -1).sum(), 1)))


@lru_cache(_MOST_REMEMBERED)
def _encoded(square: bytes) -> dict[str, np.ndarray]:
    pixels = np.frombuffer(square, np.uint8).reshape(sam_graph.SIDE, sam_graph.SIDE, 3)
    return dict(zip(("fine", "middle", "coarse"), sessions()[0](pixels=pixels), strict=True))


def sessions() -> tuple[Session, Session]:
    """The encoder and the decoder. The first call downloads the weights if need be."""
    with _loading:
        return _sessions()


@cache
def _sessions() -> tuple[Session, Session]:
    tensors = SAM.tensors()
    return sam_graph.encoder(tensors), sam_graph.decoder(tensors)
