"""SAM 2.1 (Ravi and others, 2024) for single images, as two ONNX graphs built from its safetensors file.

The encoder is the Hiera-T trunk and its feature pyramid. The decoder turns a prompt into four masks.
Feature maps are (rows, columns, channels) throughout.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from hdpm_core.base.onnx_graph import Graph, Session, Value

SIDE = 512  # of the input: half of what the network was trained at, for a fifth of the time
MASK_SIDE = SIDE // 4
GRID = SIDE // 16  # the side of the coarsest feature map
CLICK, TOP_LEFT, BOTTOM_RIGHT = 1, 2, 3  # the kinds of a prompt's points

_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_STAGES = ((1, 8), (2, 4), (7, 14), (2, 7))  # blocks, and the side of their attention windows
_GLOBAL_BLOCKS = (5, 7, 9)
_HEAD_WIDTH = 96
_WIDTH, _DECODER_HEADS = 256, 8
_MASKS = 4


@dataclass(frozen=True)
class _Layer:
    """The tensors under one name. `layer / "child"` goes down."""

    tensors: Mapping[str, np.ndarray]
    name: str

    def __truediv__(self, child: str | int) -> "_Layer":
        return _Layer(self.tensors, f"{self.name}.{child}")

    @property
    def weight(self) -> np.ndarray:
        return self.tensors[f"{self.name}.weight"]

    @property
    def bias(self) -> np.ndarray:
        return self.tensors[f"{self.name}.bias"]

    @property
    def matrix(self) -> np.ndarray:
        """(inputs, outputs) of a linear layer or a 1×1 convolution."""
        return self.weight.reshape(len(self.weight), -1).T

    def linear(self, x: Value) -> Value:
        return x @ self.matrix + self.bias

    def norm(self, x: Value, epsilon: float = 1e-6) -> Value:
        return x.LayerNormalization(self.weight, self.bias, axis=-1, epsilon=epsilon)


def encoder(tensors: Mapping[str, np.ndarray]) -> Session:
    """From `pixels`, uint8 RGB (SIDE, SIDE, 3), to the feature maps at strides 4, 8 and 16."""
    graph = Graph()
    pixels = graph.input("pixels", np.uint8, (SIDE, SIDE, 3)).cast(np.float32)
    stages = _trunk(_Layer(tensors, "vision_encoder.backbone"), (pixels - 255 * _MEAN) / (255 * _DEVIATION))
    neck, head = _Layer(tensors, "vision_encoder.neck.convs"), _Layer(tensors, "mask_decoder")
    maps = {}
    for stage, name in enumerate(("fine", "middle")):  # two linear layers in a row, multiplied out
        first, second = neck / (3 - stage), head / f"conv_s{stage}"
        maps[name] = stages[stage] @ (first.matrix @ second.matrix) + (
            first.bias @ second.matrix + second.bias
        )
    doubled = np.arange(GRID) // 2
    from_above = (neck / 0).linear(stages[3]).Gather(doubled, axis=0).Gather(doubled, axis=1)
    no_memory_or_mask = tensors["no_memory_embedding"][0] + tensors["prompt_encoder.no_mask_embed.weight"]
    maps["coarse"] = (neck / 1).linear(stages[2]) + from_above + no_memory_or_mask
    return Session(graph, maps)


def _trunk(trunk: _Layer, pixels: Value) -> list[Value]:
    patches = trunk / "patch_embed.projection"
    planes = pixels.Transpose(perm=[2, 0, 1]).Unsqueeze([0])
    x = planes.Conv(patches.weight, patches.bias, strides=[4, 4], pads=[3] * 4).Squeeze([0])
    smooth, tile = (trunk.tensors[f"{trunk.name}.{name}"][0] for name in ("pos_embed", "pos_embed_window"))
    side = MASK_SIDE
    resized = np.stack([cv2.resize(plane, (side, side), interpolation=cv2.INTER_CUBIC) for plane in smooth])
    x = (x + (resized + np.tile(tile, (1, side // 8, side // 8)))).Transpose(perm=[1, 2, 0])
    stages, index = [], 0
    for stage, (blocks, window) in enumerate(_STAGES):
        for place in range(blocks):
            pools = stage > 0 and place == 0  # a stage begins by halving the map, in the last one's windows
            span = side if index in _GLOBAL_BLOCKS else _STAGES[stage - 1][1] if pools else window
            x = _block(trunk / "blocks" / index, x, side, span, pools)
            side, index = side // 2 if pools else side, index + 1
        stages.append(x)
    return stages


def _block(block: _Layer, x: Value, side: int, window: int, pools: bool) -> Value:
    normed = (block / "layer_norm1").norm(x)
    if pools:
        x = _max_pool((block / "proj").linear(normed), side)
    x += (block / "attn.proj").linear(_window_attention(block / "attn.qkv", normed, side, window, pools))
    hidden = (block / "mlp.proj_in").linear((block / "layer_norm2").norm(x)).Gelu()
    return x + (block / "mlp.proj_out").linear(hidden)


def _window_attention(qkv: _Layer, x: Value, side: int, window: int, pools: bool) -> Value:
    count, width = -(-side // window), len(qkv.bias) // 3
    heads, padding = width // _HEAD_WIDTH, count * window - side
    matrices, biases = np.split(qkv.matrix, 3, axis=1), np.split(qkv.bias, 3)

    def project(role: int, gain: float = 1.0) -> Value:
        """The padding takes part in attention. Its projection is the bias, so it is added afterwards."""
        product = x @ (gain * matrices[role])
        return (product.Pad([0, 0, 0, padding, padding, 0]) if padding else product) + gain * biases[role]

    def windows(tokens: Value, span: int, order: list[int], *shape: int) -> Value:
        split = tokens.Reshape([count, span, count, span, heads, _HEAD_WIDTH])
        return split.Transpose(perm=[0, 2, 4, *order]).Reshape([-1, *shape])

    queries = project(0, _HEAD_WIDTH**-0.5)
    keys = windows(project(1), window, [5, 1, 3], _HEAD_WIDTH, window**2)
    values = windows(project(2), window, [1, 3, 5], window**2, _HEAD_WIDTH)
    if pools:
        queries, window, side = _max_pool(queries, count * window), window // 2, side // 2
    mixed = (windows(queries, window, [1, 3, 5], window**2, _HEAD_WIDTH) @ keys).Softmax(axis=-1) @ values
    joined = mixed.Reshape([count, count, heads, window, window, -1]).Transpose(perm=[0, 3, 1, 4, 2, 5])
    return joined.Reshape([count * window, count * window, width]).Slice([0, 0], [side, side])


def _max_pool(x: Value, side: int) -> Value:
    for axis in (0, 1):
        even, odd = (x.Slice([start], [side], [axis], [2]) for start in (0, 1))
        x = even.Max(odd)
    return x


def decoder(tensors: Mapping[str, np.ndarray]) -> Session:
    """From the encoder's maps, `points` (n, 2) in the input's pixels and their `kinds` (n,), to four masks.

    It gives their logits (4, MASK_SIDE, MASK_SIDE) and predicted IoUs (4,). The first mask is trained for
    prompts that leave no doubt, such as a box; the others are three readings of an ambiguous one.
    """
    graph, head = Graph(), _Layer(tensors, "mask_decoder")
    fine = graph.input("fine", np.float32, (MASK_SIDE, MASK_SIDE, 32))
    middle = graph.input("middle", np.float32, (2 * GRID, 2 * GRID, 64))
    image = graph.input("coarse", np.float32, (GRID, GRID, _WIDTH)).Reshape([-1, _WIDTH])
    points, kinds = graph.input("points", np.float32, ("n", 2)), graph.input("kinds", np.int64, ("n",))

    prompts = _Layer(tensors, "prompt_encoder")
    frequencies = tensors["shared_image_embedding.positional_embedding"]
    cells = np.stack(np.meshgrid(*2 * [np.arange(GRID) + 0.5]), axis=-1).reshape(-1, 2)
    places = _positions(graph.constant(cells / GRID), frequencies)
    prompt = _positions((points + 0.5) / float(SIDE), frequencies)
    prompt += graph.constant((prompts / "point_embed").weight).Gather(kinds, axis=0)
    outputs = np.concatenate(
        [(head / name).weight for name in ("obj_score_token", "iou_token", "mask_tokens")]
    )
    tokens = graph.node("Concat", outputs, prompt, (prompts / "not_a_point_embed").weight, axis=0)
    tokens, image = _two_way_transformer(head / "transformer", tokens, image, places)

    image = (head / "upscale_layer_norm").norm(_doubled(head / "upscale_conv1", image, GRID) + middle).Gelu()
    image = (_doubled(head / "upscale_conv2", image, 2 * GRID) + fine).Gelu().Reshape([MASK_SIDE**2, -1])
    filters = [
        _perceptron(head / "output_hypernetworks_mlps" / mask, tokens.part(2 + mask, 3 + mask, axis=0))
        for mask in range(_MASKS)
    ]
    logits = graph.node("Concat", *filters, axis=0).Gemm(image, transB=1).Reshape([_MASKS, MASK_SIDE, -1])
    scores = _perceptron(head / "iou_prediction_head", tokens.part(1, 2, axis=0)).Sigmoid().Squeeze([0])
    return Session(graph, {"logits": logits, "scores": scores})


def _positions(shares: Value, frequencies: np.ndarray) -> Value:
    """Fourier features of points (n, 2) that are given as shares of the input's side."""
    angles = (shares * 2.0 - 1.0) @ (2 * np.pi * frequencies)
    return angles.Sin().Concat(angles.Cos(), axis=-1)


def _two_way_transformer(stack: _Layer, prompt: Value, image: Value, places: Value) -> tuple[Value, Value]:
    def norm(layer: _Layer, x: Value) -> Value:
        return layer.norm(x, epsilon=1e-5)

    x = prompt
    for index in range(2):
        layer = stack / "layers" / index
        if index == 0:
            x = _attention(layer / "self_attn", x, x, x)
        else:
            x += _attention(layer / "self_attn", x + prompt, x + prompt, x)
        x, placed = norm(layer / "layer_norm1", x), image + places
        x += _attention(layer / "cross_attn_token_to_image", x + prompt, placed, image)
        x = norm(layer / "layer_norm2", x)
        x += (layer / "mlp.proj_out").linear((layer / "mlp.proj_in").linear(x).Relu())
        x = norm(layer / "layer_norm3", x)
        image += _attention(layer / "cross_attn_image_to_token", placed, x + prompt, x)
        image = norm(layer / "layer_norm4", image)
    x += _attention(stack / "final_attn_token_to_image", x + prompt, image + places, image)
    return norm(stack / "layer_norm_final_attn", x), image


def _attention(layer: _Layer, queries: Value, keys: Value, values: Value) -> Value:
    width = len((layer / "q_proj").bias) // _DECODER_HEADS

    def heads(role: str, x: Value, order: list[int]) -> Value:
        return (layer / f"{role}_proj").linear(x).Reshape([0, _DECODER_HEADS, width]).Transpose(perm=order)

    shares = (heads("q", queries, [1, 0, 2]) @ heads("k", keys, [1, 2, 0]) * width**-0.5).Softmax(axis=-1)
    mixed = (shares @ heads("v", values, [1, 0, 2])).Transpose(perm=[1, 0, 2])
    return (layer / "o_proj").linear(mixed.Reshape([0, -1]))


def _doubled(layer: _Layer, x: Value, side: int) -> Value:
    """A transposed convolution of size and stride 2, as a matrix product."""
    matrix = layer.weight.transpose(0, 2, 3, 1).reshape(len(layer.weight), -1)
    blocks = (x @ matrix + np.tile(layer.bias, 4)).Reshape([side, side, 2, -1])
    return blocks.Transpose(perm=[0, 2, 1, 3]).Reshape([2 * side, 2 * side, -1])


def _perceptron(layer: _Layer, x: Value) -> Value:
    x = (layer / "layers.0").linear((layer / "proj_in").linear(x).Relu()).Relu()
    return (layer / "proj_out").linear(x)
