"""DINOv2-small, a vision transformer, run from its safetensors file on our own kernels."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np

from hdpm_core.base.monitor import check_stop
from hdpm_core.base.workers import parallel_map
from hdpm_core.features.network_kernels import apply_gelu, apply_softmax, standardised
from hdpm_core.features.products import COLUMN_BLOCK, Linear
from hdpm_core.features.weights import PATCH, TOKEN_WIDTH

_LAYERS, _HEADS = 12, 6
_HEAD_WIDTH = TOKEN_WIDTH // _HEADS
_PIXEL_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_PIXEL_SPREAD = 255 * np.array([0.229, 0.224, 0.225], np.float32)
_TASK_TOKENS = 126  # few enough that their attention stays in the processor's cache
# Attention costs the square of the tokens, so a larger image goes through in overlapping tiles.
_MOST_TOKENS = 2500
_TILE_SIDE, _TILE_CONTEXT = 36, 4  # tokens


class _Layer(NamedTuple):
    """The gains of the layer norms, of the layer scales and of attention are folded into these."""

    queries_keys_values: Linear
    merge: Linear
    expand: Linear
    reduce: Linear


class _Head(NamedTuple):
    queries: np.ndarray
    keys: Linear
    values: Linear


class Network:
    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        patches = tensors["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0)
        self._embedding = patches.reshape(-1, TOKEN_WIDTH)
        positions = tensors["embeddings.position_embeddings"][0]
        self._class_token = tensors["embeddings.cls_token"][0] + positions[:1]
        self._positions = positions[1:].reshape(math.isqrt(len(positions)), -1, TOKEN_WIDTH)
        self._positions = self._positions + tensors["embeddings.patch_embeddings.projection.bias"]
        self._layers = [_layer(tensors, f"encoder.layer.{index}") for index in range(_LAYERS)]
        self._gain, self._shift = tensors["layernorm.weight"], tensors["layernorm.bias"]

    def tokens(self, image: np.ndarray) -> np.ndarray:
        """The last layer's tokens (rows, columns, TOKEN_WIDTH). The sides are multiples of PATCH pixels."""
        rows, columns = image.shape[0] // PATCH, image.shape[1] // PATCH
        if rows * columns <= _MOST_TOKENS:
            return self._forward(image)
        tokens = np.empty((rows, columns, TOKEN_WIDTH), np.float32)
        for (top, bottom), (left, right) in product(_spans(rows, _TILE_SIDE), _spans(columns, _TILE_SIDE)):
            y, x = max(top - _TILE_CONTEXT, 0), max(left - _TILE_CONTEXT, 0)
            tile = self._forward(
                image[
                    y * PATCH : (bottom + _TILE_CONTEXT) * PATCH, x * PATCH : (right + _TILE_CONTEXT) * PATCH
                ]
            )
            tokens[top:bottom, left:right] = tile[top - y : bottom - y, left - x : right - x]
        return tokens

    def _forward(self, image: np.ndarray) -> np.ndarray:
        rows, columns = image.shape[0] // PATCH, image.shape[1] // PATCH
        pixels = ((image - _PIXEL_MEAN) / _PIXEL_SPREAD).reshape(rows, PATCH, columns, -1)
        patches = pixels.transpose(0, 2, 1, 3).reshape(rows * columns, -1)
        # On the pool, where BLAS keeps to one thread.
        (state,) = parallel_map(partial(self._first_state, rows=rows), [patches])
        tasks = [slice(*span) for span in _spans(len(state), _TASK_TOKENS)]
        # Queries, keys and values, with spare tokens to fill the last block.
        mixed = np.zeros((_HEADS, 3, len(state) + -len(state) % COLUMN_BLOCK, _HEAD_WIDTH), np.float32)
        for layer in self._layers:
            check_stop()
            list(parallel_map(partial(_project, layer, state, mixed), tasks))
            heads = list(parallel_map(_head, mixed))
            list(parallel_map(partial(_update, layer, state, heads), tasks))
        return (standardised(state[1:]) * self._gain + self._shift).reshape(rows, columns, TOKEN_WIDTH)

    def _first_state(self, patches: np.ndarray, rows: int) -> np.ndarray:
        down, across = (_bicubic(len(self._positions), size) for size in (rows, len(patches) // rows))
        positions = across @ np.tensordot(down, self._positions, 1)
        return np.concatenate(
            [self._class_token, patches @ self._embedding + positions.reshape(-1, TOKEN_WIDTH)]
        )


def _project(layer: _Layer, state: np.ndarray, mixed: np.ndarray, own: slice) -> None:
    projected = layer.queries_keys_values(standardised(state[own]))
    mixed[:, :, own] = projected.reshape(-1, _HEADS, 3, _HEAD_WIDTH).transpose(1, 2, 0, 3)


def _head(mixed: np.ndarray) -> _Head:
    queries, keys, values = mixed
    return _Head(queries, Linear.of(keys), Linear.of(values.T))


def _update(layer: _Layer, state: np.ndarray, heads: list[_Head], own: slice) -> None:
    """Let some tokens attend to all, then pass them through the perceptron."""
    tokens = state[own]
    gathered = np.empty((len(tokens), _HEADS, _HEAD_WIDTH), np.float32)
    for index, head in enumerate(heads):
        attention = head.keys(head.queries[own])
        sums = apply_softmax(attention, len(state))
        np.divide(head.values(attention), sums, out=gathered[:, index])
    tokens += layer.merge(gathered.reshape(tokens.shape))
    hidden = layer.expand(standardised(tokens))
    apply_gelu(hidden)
    tokens += layer.reduce(hidden)


def _layer(tensors: Mapping[str, np.ndarray], prefix: str) -> _Layer:
    def pair(name: str) -> tuple[np.ndarray, np.ndarray]:
        return tensors[f"{prefix}.{name}.weight"], tensors[f"{prefix}.{name}.bias"]

    def after_norm(name: str, norm: str) -> tuple[np.ndarray, np.ndarray]:
        (weights, bias), (gain, shift) = pair(name), pair(norm)
        return weights * gain, bias + (weights * shift).sum(axis=1)

    def before_scale(name: str, scale: str) -> Linear:
        (weights, bias), gain = pair(name), tensors[f"{prefix}.{scale}.lambda1"]
        return Linear.of(weights * gain[:, None], bias * gain)

    roles = [after_norm(f"attention.attention.{role}", "norm1") for role in ("query", "key", "value")]
    for array in roles[0]:
        array /= math.sqrt(_HEAD_WIDTH) * math.log(2)  # the softmax is in base 2
    weights, bias = (
        np.stack([array.reshape(_HEADS, -1) for array in arrays], axis=1)
        for arrays in zip(*roles, strict=True)
    )
    return _Layer(
        Linear.of(weights.reshape(-1, TOKEN_WIDTH), bias.ravel()),
        before_scale("attention.output.dense", "layer_scale1"),
        Linear.of(*after_norm("mlp.fc1", "norm2")),
        before_scale("mlp.fc2", "layer_scale2"),
    )


def _spans(length: int, longest: int) -> list[tuple[int, int]]:
    """The fewest equal pieces."""
    count = math.ceil(length / longest)
    return list(pairwise(length * index // count for index in range(count + 1)))


def _bicubic(source: int, target: int) -> np.ndarray:
    """The matrix (target, source) that resizes one axis."""
    return cv2.resize(np.eye(source, dtype=np.float32), (source, target), interpolation=cv2.INTER_CUBIC)
