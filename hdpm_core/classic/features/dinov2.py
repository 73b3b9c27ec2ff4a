"""DINOv2's last layer as a pyramid, for the sliding-window models of format versions 2 and 3.

No new model is trained on it. The network sees the image once, and every level is resampled from that map.
"""

import hashlib
import math
import threading
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise, product

import cv2
import numpy as np

from hdpm_core.backbones.backbone import imagenet_normalised
from hdpm_core.backbones.quantisation import Floats
from hdpm_core.backbones.store import Store
from hdpm_core.backbones.vit import PATCH, TOKEN_WIDTH, Windows, vit_tokens
from hdpm_core.backbones.weights import DINOV2
from hdpm_core.base.kernels import kernel
from hdpm_core.base.monitor import check_stop
from hdpm_core.base.onnx_graph import Graph, Session
from hdpm_core.base.vectors import BLOCK_CHANNELS, BYTE_LIMIT
from hdpm_core.base.workers import parallel_map
from hdpm_core.classic.features.pyramid import FeatureExtractor, Pyramid, level_table
from hdpm_core.classic.features.scale import ScanScale

_FINEST = 2 ** (2 / 3)  # cells across a token on the finest level
_FEWEST_CELLS = 3  # along the image's longer side, on the last level
_CENTRE = 64  # the byte that stands for zero
_SPREAD = 14  # bytes to a standard deviation
_LAST_LAYER = 12
# A larger image goes through in the overlapping tiles that these models were trained on.
_MOST_TOKENS = 2500
_TILE_SIDE, _TILE_CONTEXT = 36, 4  # tokens

_loading = threading.Lock()


@dataclass(frozen=True, eq=False)
class PcaWhitening:
    """`(tokens - mean) @ basis` is white, and mirroring the image sends its channel `c` to `mirror[c]`."""

    mean: np.ndarray  # (TOKEN_WIDTH,)
    basis: np.ndarray  # (TOKEN_WIDTH, channels - 1)
    mirror: np.ndarray  # (channels - 1,)

    def __post_init__(self) -> None:
        count = len(self.mirror)
        if not (
            (self.mean.shape, self.basis.shape) == ((TOKEN_WIDTH,), (TOKEN_WIDTH, count))
            and (self.mean.dtype, self.basis.dtype, self.mirror.dtype) == (np.float32, np.float32, np.int64)
            and np.isfinite(self.mean).all()
            and np.isfinite(self.basis).all()
            and self.channels % BLOCK_CHANNELS == 0
            and sorted(self.mirror.tolist()) == list(range(count))
        ):
            raise ValueError("its projection does not fit the features")

    @property
    def channels(self) -> int:
        return len(self.mirror) + 1

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.mean.tobytes() + self.basis.tobytes()).hexdigest()


class Dinov2(FeatureExtractor):
    """Channels: the projected token, scaled to unit length and offset to fit a byte, and the padding flag."""

    name = "dinov2"
    weights = (DINOV2,)
    cell = PATCH / _FINEST
    levels_per_octave = 3
    context = 1
    box_head_weight = 0.85
    review_folds = 2

    def __init__(self, whitening: PcaWhitening) -> None:
        self.whitening = whitening
        self.key = f"dinov2 {whitening.digest}"
        self.channels = whitening.channels
        self.mirror = np.append(whitening.mirror, self.channels - 1)
        step = 1 / (_SPREAD * math.sqrt(self.channels - 1))
        self.byte_steps = np.append(np.full(self.channels - 1, step), 1 / BYTE_LIMIT).astype(np.float32)
        self.typical = np.append(np.full(self.channels - 1, _CENTRE * step), 0).astype(np.float32)

    def detection_scale(self, scale: ScanScale, width: float, height: float, zoom: float) -> float:
        """The network is too slow for more than one pyramid's worth of pixels."""
        return scale.of(width, height, zoom)

    def pyramid(
        self,
        image: np.ndarray,
        scale: float,
        per_octave: int,
        *,
        exact: bool = False,
        store: Store | None = None,
    ) -> Pyramid:
        height, width = image.shape[:2]
        tokens = tokens_of(image, scale, store).astype(np.float32)
        projected = (tokens - self.whitening.mean) @ self.whitening.basis

        finest = self.cell / scale
        count = max(1, 1 + math.floor(per_octave * math.log2(max(width, height) / finest / _FEWEST_CELLS)))
        cell_pixels = finest * 2 ** (np.arange(-per_octave, count) / per_octave)
        # The octave for parts alone stays empty: it would hold nothing that the finest level lacks.
        shapes = [(0, 0)] * per_octave
        shapes += [
            (max(1, round(height / step)), max(1, round(width / step))) for step in cell_pixels[-count:]
        ]
        levels, cell_total = level_table(shapes)
        cells = np.empty((cell_total, self.channels), np.float32 if exact else np.uint8)
        pyramid = Pyramid(cells, levels, cell_pixels, per_octave, 0, (width, height))
        for level in range(per_octave, len(levels)):
            rows, columns = shapes[level]
            down = _resampling(len(tokens), rows, cell_pixels[level] / height)
            across = _resampling(tokens.shape[1], columns, cell_pixels[level] / width)
            resampled = across @ np.tensordot(down, projected, 1)
            _fill_level(
                resampled, self.byte_steps[0] if exact else np.float32(1), exact, pyramid.level(level)
            )
        return pyramid


def _resampling(tokens: int, cells: int, cell_share: float) -> np.ndarray:
    """The matrix (cells, tokens) for one axis, along which a cell spans `cell_share` of the image."""
    step = cell_share * tokens
    centres = ((np.arange(cells) + 0.5) * step).clip(0.5, tokens - 0.5)
    # Each token counts by how much of it lies under the cell. A cell narrower than a token interpolates.
    reach = max(step, 1) / 2
    edges = np.arange(tokens + 1)
    weights = np.diff(edges.clip(centres[:, None] - reach, centres[:, None] + reach), axis=1)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@kernel
def _fill_level(values: np.ndarray, step: np.float32, exact: bool, out: np.ndarray) -> None:
    rows, columns, channels = values.shape
    rounding = np.float32(0 if exact else 0.5)
    for y in range(rows):
        for x in range(columns):
            token, cell, squares = values[y, x], out[y, x], np.float32(1e-6)
            for channel in range(channels):
                squares += token[channel] * token[channel]
            gain = np.float32(_SPREAD * math.sqrt(channels / squares))
            for channel in range(channels):
                byte = min(
                    max(token[channel] * gain + np.float32(_CENTRE), np.float32(0)), np.float32(BYTE_LIMIT)
                )
                cell[channel] = byte * step + rounding
            cell[channels] = 0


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
