"""What the two-stage detector asks of a backbone: a coarse map of what things are, and a fine one of edges.

A backbone is frozen, so an image's maps are cached, and serve every class and every run.
"""

import hashlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np

from hdpm_core.backbones.quantisation import Bytes, Floats
from hdpm_core.backbones.store import Store
from hdpm_core.backbones.weights import Weights
from hdpm_core.base.monitor import check_stop
from hdpm_core.base.onnx_graph import Graph, Session, Value, gpu_provider

_MOST_TOKENS = 128**2
_IMAGENET_MEAN, _IMAGENET_STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])

_loading = threading.Lock()
_room, _tokens_in_work = threading.Condition(), [0]


class FeatureMaps(NamedTuple):
    """Bytes, channels last. A place in the coarse map is a token, and one in the fine map a cell."""

    tokens: np.ndarray  # (rows, columns, channels) int8
    cells: np.ndarray  # (2 rows, 2 columns, channels) int8
    pixels: np.ndarray  # (stride × rows, stride × columns, 3) uint8, as the networks saw them

    def cells_per_pixel(self, width: int, height: int) -> np.ndarray:
        """(4,) factors from boxes in an image of this size to boxes in cells."""
        return np.tile(np.divide(self.cells.shape[1::-1], (width, height)), 2)


@dataclass(frozen=True)
class Backbone(ABC):
    """Its fields are its spec, which a model stores: all that decides the maps, beside the weights.

    >>> maps = backbone.feature_maps(backbone.resize(image, scale=0.5))  # doctest: +SKIP
    """

    name: ClassVar[str]  # as `--features` has it
    weights: ClassVar[tuple[Weights, ...]]
    strides: ClassVar[tuple[int, int]]  # pixels across a token and a cell. The heads need the two as 2:1
    # So many of the tokens' last channels tell one kind of object from any other, whatever the dataset.
    semantic_channels: ClassVar[int] = 0

    most_tokens: int = _MOST_TOKENS  # of one image; it bounds the memory and the wait

    @property
    @abstractmethod
    def channels(self) -> tuple[int, int]:
        """Of tokens and of cells."""

    @abstractmethod
    def graph(self, pixels: Value, arithmetic: Floats) -> tuple[Value, Value]:
        """From RGB (height, width, 3) of 0 to 255, as `resize` gives it, to tokens and cells as int8."""

    def token_grid(self, width: int, height: int, scale: float) -> tuple[int, int]:
        """The columns and rows of tokens that cover an image when it is resized by about `scale`."""
        stride = self.strides[0]
        scale = min(scale, stride * (self.most_tokens / (width * height)) ** 0.5)
        return max(1, round(width * scale / stride)), max(1, round(height * scale / stride))

    def resize(self, image: np.ndarray, scale: float) -> np.ndarray:
        """By about `scale`, to a whole number of tokens."""
        import cv2

        width, height = (self.strides[0] * n for n in self.token_grid(image.shape[1], image.shape[0], scale))
        method = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_LINEAR
        return cv2.resize(image, (width, height), interpolation=method)

    def resized_graph(self, image: Value, size: Value, most_shrunk: float) -> Value:
        """`resize`, to a width and a height that are smaller than the image's by at most that factor."""
        from hdpm_core.ops.roi_align import resized_graph  # it loads Numba

        return resized_graph(image, size)

    def feature_maps(self, pixels: np.ndarray, store: Store | None = None) -> FeatureMaps:
        """Of an RGB image as `resize` gives it."""
        pixels = np.ascontiguousarray(pixels)
        rows, columns = (side // self.strides[0] for side in pixels.shape[:2])
        if store is not None:
            network = [self, *(weights.digest for weights in self.weights), gpu_provider()]
            path = store.claim(
                f"maps {network} {rows} {hashlib.sha256(pixels.data).hexdigest()}", costly=True
            )
            if (data := store.read(path)) is not None:
                tokens, cells = np.split(data.view(np.int8), [rows * columns * self.channels[0]])
                return FeatureMaps(
                    tokens.reshape(rows, columns, -1), cells.reshape(2 * rows, 2 * columns, -1), pixels
                )
        with _loading:
            session = _session(self)
        with room_for(rows * columns):
            tokens, cells = session(2 * rows * columns > _MOST_TOKENS, pixels=pixels)
        if store is not None:
            store.write(path, [tokens, cells])
        return FeatureMaps(tokens, cells, pixels)


def imagenet_normalised(pixels: Value) -> Value:
    """From RGB (height, width, 3) to planes (1, 3, height, width), on which broadcasting is far quicker."""
    mean, std = (255 * values[:, None] for values in (_IMAGENET_MEAN, _IMAGENET_STD))
    planes = pixels.Transpose(perm=[2, 0, 1]).Unsqueeze([0])
    # Flat, or ONNX Runtime would move the transposition past the arithmetic.
    return ((planes.Reshape([3, -1]).cast(np.float32) - mean) / std).Reshape(planes.Shape())


def map_inputs(graph: Graph, channels: Sequence[int]) -> tuple[Value, Value, Value]:
    """Named as the fields of `FeatureMaps`."""
    return (
        graph.input("tokens", np.int8, ["rows", "columns", channels[0]]),
        graph.input("cells", np.int8, ["fine_rows", "fine_columns", channels[1]]),
        pixels_input(graph),
    )


def pixels_input(graph: Graph) -> Value:
    return graph.input("pixels", np.uint8, ["height", "width", 3])


@cache
def _session(backbone: Backbone) -> Session:
    graph, gpu = Graph(), gpu_provider()
    # GPU providers would hand the integer products back to the CPU.
    tokens, cells = backbone.graph(pixels_input(graph), Floats() if gpu else Bytes())
    return Session(graph, {"tokens": tokens, "cells": cells}, gpu)


@contextmanager
def room_for(tokens: int) -> Iterator[None]:
    """A graph takes some 50 kB a token, so on many cores, large images must take turns."""
    with _room:
        _room.wait_for(lambda: not _tokens_in_work[0] or _tokens_in_work[0] + tokens <= 1.5 * _MOST_TOKENS)
        _tokens_in_work[0] += tokens
    try:
        check_stop()
        yield
    finally:
        with _room:
            _tokens_in_work[0] -= tokens
            _room.notify_all()
