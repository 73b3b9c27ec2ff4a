"""The two-stage detector's backbone: a coarse map that tells what things are, and a fine one for their edges.

Both are frozen networks in one ONNX graph, so an image's maps serve every class and every run.
"""

import hashlib
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np

from hdpm_core.backbones.quantisation import Bytes, Floats
from hdpm_core.backbones.resnet import CELL_WIDTH, STRIDE, resnet_cells
from hdpm_core.backbones.store import Store
from hdpm_core.backbones.vit import PATCH, TOKEN_WIDTH, vit_tokens
from hdpm_core.backbones.weights import DINOV2, RESNET18
from hdpm_core.base.monitor import check_stop
from hdpm_core.base.onnx_graph import Graph, Session, Value, gpu_provider

CELL = PATCH // 2  # pixels across a fine cell
MOST_TOKENS = 128**2  # of one image; it bounds the memory and the wait
# The last layer alone has lost what tells look-alike classes apart.
_LAYERS = (5, 8, 10, 12)
_MOST_SEEN_WHOLE = 1300  # tokens
WIDTHS = (len(_LAYERS) * TOKEN_WIDTH, CELL_WIDTH)
_STEPS = (1 / 16, 1 / 8)  # of the bytes; they clip about one value in ten thousand
_IMAGENET_MEAN, _IMAGENET_SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])

_loading = threading.Lock()
_room, _tokens_in_work = threading.Condition(), [0]


class FeatureMaps(NamedTuple):
    """Bytes, channels last."""

    tokens: np.ndarray  # (rows, columns, channels) int8, from DINOv2
    cells: np.ndarray  # (2 rows, 2 columns, channels) int8, from ResNet-18
    pixels: np.ndarray  # (PATCH rows, PATCH columns, 3) uint8, as the networks saw them


def token_grid(width: int, height: int, scale: float) -> tuple[int, int]:
    """The columns and rows of tokens that cover an image when it is resized by about `scale`."""
    scale = min(scale, PATCH * (MOST_TOKENS / (width * height)) ** 0.5)
    return max(1, round(width * scale / PATCH)), max(1, round(height * scale / PATCH))


def resize_to_grid(image: np.ndarray, columns: int, rows: int) -> np.ndarray:
    import cv2

    shrinking = columns * PATCH < image.shape[1]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return cv2.resize(image, (columns * PATCH, rows * PATCH), interpolation=method)


def feature_maps(pixels: np.ndarray, store: Store | None = None) -> FeatureMaps:
    """Of an RGB image whose sides are multiples of PATCH."""
    pixels = np.ascontiguousarray(pixels)
    rows, columns = pixels.shape[0] // PATCH, pixels.shape[1] // PATCH
    if store is not None:
        content = hashlib.sha256(pixels.data).hexdigest()
        network = f"{DINOV2.digest} {RESNET18.digest} {_LAYERS} {gpu_provider()}"
        windows = " windowed" * (rows * columns > _MOST_SEEN_WHOLE)
        path = store.claim(f"maps {network} {rows} {content}{windows}", costly=True)
        if (data := store.read(path)) is not None:
            tokens, cells = np.split(data.view(np.int8), [rows * columns * WIDTHS[0]])
            return FeatureMaps(
                tokens.reshape(rows, columns, -1), cells.reshape(2 * rows, 2 * columns, -1), pixels
            )
    with _loading:
        session = _session()
    with room_for(rows * columns):
        tokens, cells = session(2 * rows * columns > MOST_TOKENS, pixels=pixels)
    if store is not None:
        store.write(path, [tokens, cells])
    return FeatureMaps(tokens, cells, pixels)


def backbone_graph(pixels: Value, arithmetic: Floats) -> tuple[Value, Value, Value]:
    """`feature_maps` in a graph."""
    normalised = (pixels.cast(np.float32) - 255 * _IMAGENET_MEAN) / (255 * _IMAGENET_SPREAD)
    tokens = vit_tokens(DINOV2.tensors(), normalised, _LAYERS, arithmetic, _MOST_SEEN_WHOLE)
    # Enlarged a little, so that exactly two of ResNet's cells span a token.
    sides = (pixels.length(axis) / CELL * STRIDE for axis in (0, 1))
    planes = normalised.Transpose(perm=[2, 0, 1]).Unsqueeze([0])
    enlarged = planes.Resize(None, None, pixels.graph.shape(1, 3, *sides), mode="linear")
    cells = resnet_cells(RESNET18.tensors(), enlarged).Squeeze([0]).Transpose(perm=[1, 2, 0])
    return tokens.QuantizeLinear(_STEPS[0], np.int8(0)), cells.QuantizeLinear(_STEPS[1], np.int8(0)), pixels


def map_inputs(graph: Graph, widths: Sequence[int]) -> tuple[Value, Value, Value]:
    """Named as the fields of `FeatureMaps`."""
    return (
        graph.input("tokens", np.int8, ["rows", "columns", widths[0]]),
        graph.input("cells", np.int8, ["fine_rows", "fine_columns", widths[1]]),
        _pixels_input(graph),
    )


def _pixels_input(graph: Graph) -> Value:
    return graph.input("pixels", np.uint8, ["height", "width", 3])


@cache
def _session() -> Session:
    graph, gpu = Graph(), gpu_provider()
    # GPU providers would hand the integer products back to the CPU.
    tokens, cells, _ = backbone_graph(_pixels_input(graph), Floats() if gpu else Bytes())
    return Session(graph, {"tokens": tokens, "cells": cells}, gpu)


@contextmanager
def room_for(tokens: int) -> Iterator[None]:
    """A graph takes some 50 kB a token, so on many cores, large images must take turns."""
    with _room:
        _room.wait_for(lambda: not _tokens_in_work[0] or _tokens_in_work[0] + tokens <= 1.5 * MOST_TOKENS)
        _tokens_in_work[0] += tokens
    try:
        check_stop()
        yield
    finally:
        with _room:
            _tokens_in_work[0] -= tokens
            _room.notify_all()
