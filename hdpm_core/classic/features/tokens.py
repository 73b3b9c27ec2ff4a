"""The last layer's tokens of DINOv2, on which the pretrained sliding-window models run."""

import hashlib
import math
import threading
from functools import cache
from itertools import pairwise, product

import cv2
import numpy as np

from hdpm_core.backbones.backbone import imagenet_normalised
from hdpm_core.backbones.quantisation import Floats
from hdpm_core.backbones.store import Store
from hdpm_core.backbones.vit import PATCH, TOKEN_WIDTH, Windows, vit_tokens
from hdpm_core.backbones.weights import DINOV2
from hdpm_core.base.monitor import check_stop
from hdpm_core.base.onnx_graph import Graph, Session
from hdpm_core.base.workers import parallel_map

_LAST_LAYER = 12
# A larger image goes through in the overlapping tiles that these models were trained on.
_MOST_TOKENS = 2500
_TILE_SIDE, _TILE_CONTEXT = 36, 4  # tokens

_loading = threading.Lock()


def tokens_of(image: np.ndarray, scale: float, store: Store | None = None) -> np.ndarray:
    """Tokens (rows, columns, TOKEN_WIDTH) that cover the whole image, resized by about `scale`."""
    rows, columns = (max(1, round(side * scale / PATCH)) for side in image.shape[:2])
    method = cv2.INTER_AREA if scale < 0.9 else cv2.INTER_CUBIC
    pixels = cv2.resize(image, (columns * PATCH, rows * PATCH), interpolation=method)
    if store is None:
        return _compute(pixels)
    path = store.claim(
        f"last tokens {DINOV2.digest} {rows} {hashlib.sha256(pixels.data).hexdigest()}", costly=True
    )
    if (data := store.read(path)) is not None:
        return data.view(np.float16).reshape(rows, columns, TOKEN_WIDTH)
    tokens = _compute(pixels)
    store.write(path, [tokens])
    return tokens


def _compute(pixels: np.ndarray) -> np.ndarray:
    """As half floats whether they are stored or not, so that the cache never changes a result."""
    with _loading:
        network = _network()
    rows, columns = pixels.shape[0] // PATCH, pixels.shape[1] // PATCH
    side = _TILE_SIDE if rows * columns > _MOST_TOKENS else _MOST_TOKENS
    tokens = np.empty((rows, columns, TOKEN_WIDTH), np.float16)

    def fill(spans: tuple[tuple[int, int], tuple[int, int]]) -> None:
        (top, bottom), (left, right) = spans
        y, x = max(top - _TILE_CONTEXT, 0), max(left - _TILE_CONTEXT, 0)
        seen = pixels[
            y * PATCH : (bottom + _TILE_CONTEXT) * PATCH, x * PATCH : (right + _TILE_CONTEXT) * PATCH
        ]
        (tile,) = network(image=np.ascontiguousarray(seen))
        tokens[top:bottom, left:right] = tile[top - y : bottom - y, left - x : right - x]

    for _ in parallel_map(fill, list(product(_spans(rows, side), _spans(columns, side)))):
        check_stop()
    return tokens


def _spans(length: int, longest: int) -> list[tuple[int, int]]:
    """The fewest equal pieces."""
    count = math.ceil(length / longest)
    return list(pairwise(length * index // count for index in range(count + 1)))


@cache
def _network() -> Session:
    graph, tensors = Graph(), DINOV2.tensors()
    pixels = (
        imagenet_normalised(graph.input("image", np.uint8, ["rows", "columns", 3]))
        .Squeeze([0])
        .Transpose(perm=[1, 2, 0])
    )
    tokens = (
        vit_tokens(tensors, pixels, [_LAST_LAYER], Floats(), Windows(_MOST_TOKENS))
        * tensors["layernorm.weight"]
        + tensors["layernorm.bias"]
    )
    return Session(graph, {"tokens": tokens})
