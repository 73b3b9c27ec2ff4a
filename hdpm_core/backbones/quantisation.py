"""A transformer's matrix products, in float32 or in bytes, in which a CPU is up to four times as quick.

A transformer has a few channels far larger than the rest, which would use up the bytes' range. Rotating both
factors by a Hadamard matrix leaves their product as it is, and spreads each such channel over many.
"""

import numpy as np

from hdpm_core.base.fixed_graph import FixedGraph
from hdpm_core.base.onnx_graph import Value

# One factor keeps to 7 bits, or AVX2's multiply-add would saturate and give other sums than newer CPUs do.
_LIMIT = 63
_BLOCK = 32  # channels that are rotated together
_SAMPLED = 13  # one token in so many gives a mean that is close enough


class Floats:
    def linear(self, x: Value, weights: np.ndarray, bias: np.ndarray) -> Value:
        return x @ weights + bias

    def attention(self, queries: Value, keys: Value, values: Value) -> Value:
        """Of one head. Each is (batch, tokens, channels)."""
        return (queries @ keys.Transpose(perm=[0, 2, 1])).Softmax(axis=-1) @ values


class Bytes(Floats):
    def linear(self, x: Value, weights: np.ndarray, bias: np.ndarray) -> Value:
        # The channels' scales are shared out between the two factors, as in SmoothQuant.
        scales = np.einsum("io,io->i", weights, weights) ** 0.25
        x, weights = x * scales, weights / scales[:, None]
        if len(weights) < weights.shape[1]:  # where it is cheap beside the product
            x = (x.Reshape([-1, _BLOCK]) @ rotated(np.eye(_BLOCK))).Reshape(x.Shape())
            weights = rotated(weights.T).T
        return _product(x, *quantised_columns(weights)) + bias

    def attention(self, queries: Value, keys: Value, values: Value) -> Value:
        # The keys' mean cancels in the softmax. The values' stands in for weights that round to nothing.
        keys, key_step, _ = _centred(keys)
        values, value_step, mean = _centred(values)
        weights = _product(queries, keys.Transpose(perm=[0, 2, 1]), key_step).Softmax(axis=-1)
        steps = weights.ReduceMax([2]) / 255.0
        rows = weights.Flatten(axis=2).QuantizeLinear(steps.Reshape([-1]), axis=0).Reshape(weights.Shape())
        return rows.MatMulInteger(values).cast(np.float32) * (steps * value_step) + mean


def byte_product(x: Value, weights: np.ndarray) -> Value:
    """`x @ weights` for int8 `x`. It is made unsigned, since x86 has no quick product of signed bytes."""
    if isinstance(x.graph, FixedGraph):  # whose bytes are floats; the sums of whole ones overflow float16
        return x @ weights
    zero, (factor, steps) = np.uint8(128), quantised_columns(weights)
    unsigned = x.DequantizeLinear(1.0).QuantizeLinear(1.0, zero)
    return unsigned.MatMulInteger(factor, zero).cast(np.float32) * steps


def quantised_columns(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As int8, and the step of each output, which is their last axis."""
    steps = np.abs(weights).reshape(-1, weights.shape[-1]).max(axis=0).clip(min=1e-5) / _LIMIT
    return np.rint(weights / steps).astype(np.int8), steps


def rotated(array: np.ndarray) -> np.ndarray:
    """Along its last axis, block by block."""
    from scipy.linalg import hadamard

    return (array.reshape(-1, _BLOCK) @ hadamard(_BLOCK, np.float32) / _BLOCK**0.5).reshape(array.shape)


def _product(x: Value, factor: Value | np.ndarray, steps: Value | np.ndarray) -> Value:
    """In the form that ONNX Runtime makes one operator of."""
    quantised, step, zero = x.DynamicQuantizeLinear(outputs=3)
    return quantised.MatMulInteger(factor, zero, np.int8(0)).cast(np.float32) * (step * steps)


def _centred(tokens: Value) -> tuple[Value, Value, Value]:
    """Their bytes, the step of those, and the mean that was taken from them."""
    mean = tokens.Slice([0], [2**31], [1], [_SAMPLED]).ReduceMean([1])
    centred = tokens - mean
    step = centred.Abs().ReduceMax(keepdims=0) / float(_LIMIT) + 1e-9
    return centred.QuantizeLinear(step, np.int8(0)), step, mean
