"""DINOv2-small, a vision transformer, as part of an ONNX graph built from its safetensors file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.backbones.quantisation import Floats, rotated
from hdpm_core.base.onnx_graph import Value

PATCH = 14  # pixels across a token
TOKEN_WIDTH = 384
_HEADS = 6
_HEAD_WIDTH = TOKEN_WIDTH // _HEADS

Tensors = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Windows:
    """Attention costs the square of the tokens, so a large image is cut up. All three count tokens.

    Each window is an image of its own, which does far better than windows within the attention.
    """

    beyond: int  # a smaller image is seen whole
    side: int = 28
    context: int = 1


def vit_tokens(
    tensors: Tensors, pixels: Value, layers: Sequence[int], arithmetic: Floats, cutting: Windows
) -> Value:
    """The tokens after each of `layers` (counted from 1), side by side: (rows, columns, channels).

    `pixels` is ImageNet-normalised (height, width, 3), with sides that are multiples of PATCH.
    Each layer's token has a mean of 0 and a variance of 1.
    """
    graph = pixels.graph
    rows, columns = pixels.length(0) / PATCH, pixels.length(1) / PATCH
    patches = pixels.Reshape(graph.shape(rows, PATCH, columns, -1)).Transpose(perm=[0, 2, 1, 3])
    large = (rows * columns).Greater(cutting.beyond)
    (down, down_back), (across, across_back) = (_windows(side, large, cutting) for side in (rows, columns))
    windows = (
        patches.Reshape([0, 0, -1])
        .Gather(across, axis=1)
        .Gather(down, axis=0)
        .Transpose(perm=[0, 2, 1, 3, 4])
    )
    height, width = down.length(1), across.length(1)
    state, kept = _embed(tensors, windows.Reshape(graph.shape(-1, height, width, 3 * PATCH**2))), []
    for index in range(max(layers)):
        state = _block(tensors, f"encoder.layer.{index}", state, arithmetic)
        if index + 1 in layers:
            kept.append(_layer_norm(state.part(1, None, axis=1)))
    # Each token's row in the list of all windows' tokens.
    window = (down_back / height * across.length(0)).Unsqueeze([1]) + across_back / width
    place = (window * height + down_back.Mod(height).Unsqueeze([1])) * width + across_back.Mod(width)
    return graph.node("Concat", *kept, axis=-1).Flatten(axis=2).Gather(place, axis=0)


def _windows(length: Value, split: Value, cutting: Windows) -> tuple[Value, Value]:
    """Along one axis: each window's tokens (windows, size), and where among those each token is central."""
    graph = length.graph
    count = split.Where((length + (cutting.side - 1)) / cutting.side, 1)
    size = (length + (count - 1) * (2 * cutting.context + 1)) / count
    starts = graph.node("Range", 0, count, 1) * (length - size) / (count - 1).Max(1)
    tokens = graph.node("Range", 0, length, 1)
    owners = (
        (2 * (tokens.Unsqueeze([1]) - starts) + 1 - size).Abs().cast(np.float32).ArgMin(axis=1, keepdims=0)
    )
    windows = starts.Unsqueeze([1]) + graph.node("Range", 0, size, 1)
    return windows, owners * size + tokens - starts.Gather(owners)


def _embed(tensors: Tensors, patches: Value) -> Value:
    graph = patches.graph
    projection = tensors["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0)
    positions = tensors["embeddings.position_embeddings"][0]
    side = math.isqrt(len(positions))
    grid = positions[1:] + tensors["embeddings.patch_embeddings.projection.bias"]
    # Bicubic resizing as two matrix products, which is many times quicker than Resize on 384 channels.
    down, across = (
        graph.constant(np.eye(side)).Resize(None, None, graph.shape(patches.length(axis), side), mode="cubic")
        for axis in (1, 2)
    )
    resized = across @ (down @ grid.reshape(side, -1)).Reshape([0, side, TOKEN_WIDTH])
    tokens = patches @ projection.reshape(-1, TOKEN_WIDTH) + resized
    class_token = graph.constant(tensors["embeddings.cls_token"] + positions[0])
    first = class_token.Expand(graph.shape(patches.length(0), 1, TOKEN_WIDTH))
    return first.Concat(tokens.Reshape([0, -1, TOKEN_WIDTH]), axis=1)


def _block(tensors: Tensors, prefix: str, state: Value, arithmetic: Floats) -> Value:
    def layer(name: str, gain: np.ndarray | float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        return tensors[f"{prefix}.{name}.weight"].T * gain, tensors[f"{prefix}.{name}.bias"] * gain

    def after_norm(norm: str, weights: np.ndarray, bias: np.ndarray) -> Value:
        gains, shifts = layer(norm)
        return arithmetic.linear(_layer_norm(state), weights * gains[:, None], bias + shifts @ weights)

    roles = (
        layer(f"attention.attention.{role}", gain)
        for role, gain in (("query", _HEAD_WIDTH**-0.5), ("key", 1.0), ("value", 1.0))
    )
    weights, bias = map(np.hstack, zip(*roles, strict=True))
    joined = after_norm("norm1", rotated(weights), rotated(bias))
    # Slices, since WebGPU cannot split a tensor into so many at once.
    parts = [joined.part(at, at + _HEAD_WIDTH) for at in range(0, 3 * TOKEN_WIDTH, _HEAD_WIDTH)]
    # One head at a time, so that only a sixth of the attention is in memory.
    heads = [arithmetic.attention(*parts[head::_HEADS]) for head in range(_HEADS)]
    weights, bias = layer("attention.output.dense", tensors[f"{prefix}.layer_scale1.lambda1"])
    state += arithmetic.linear(state.graph.node("Concat", *heads, axis=2), rotated(weights.T).T, bias)
    hidden = after_norm("norm2", *layer("mlp.fc1")).Gelu()
    return state + arithmetic.linear(hidden, *layer("mlp.fc2", tensors[f"{prefix}.layer_scale2.lambda1"]))


def _layer_norm(x: Value) -> Value:
    return x.LayerNormalization(np.ones(TOKEN_WIDTH), axis=-1, epsilon=1e-6)
