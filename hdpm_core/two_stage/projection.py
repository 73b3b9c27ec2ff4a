"""Reducing a backbone's maps to the few channels that matter in one dataset, by PCA."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps, map_inputs
from hdpm_core.backbones.quantisation import byte_product, quantised_columns
from hdpm_core.base.onnx_graph import Graph, Session, Value

BYTES_PER_SPREAD = 20
_UNCHANGED = 0.05  # how strongly a channel is presumed to be blind to mirroring


@dataclass(frozen=True, eq=False)
class Projection:
    """Its bytes are fully whitened, so that each channel uses their range. `steps` makes them features."""

    basis: np.ndarray  # (backbone's channels, channels), the strongest component first
    offset: np.ndarray  # (channels,)
    steps: np.ndarray  # (channels,)
    # (channels, channels): nearly what mirroring the image does to the bytes, at a fiftieth of a pass's cost.
    mirror: np.ndarray

    @staticmethod
    def fit(samples: np.ndarray, channels: int, plain: np.ndarray, mirrored: np.ndarray) -> "Projection":
        """From rows (n, backbone's channels) of a map's bytes. The last two pair up the same places."""
        from sklearn.decomposition import PCA

        spread = samples.std(axis=0, dtype=np.float32) + np.float32(0.25)  # a silent channel is only rounding
        # Repeating a few rows adds nothing, but PCA asks for more rows than components.
        rows = np.resize(samples, (max(len(samples), channels + 1), samples.shape[1])) / spread
        with np.errstate(invalid="ignore"):  # blank images have no variance to share out
            pca = PCA(channels, svd_solver="covariance_eigh").fit(rows)
        variances = pca.explained_variance_.clip(min=0.02)
        basis = pca.components_.T * BYTES_PER_SPREAD / np.sqrt(variances)
        # Half-way whitening: weak components are learnt sooner, and the strong ones still lead.
        steps = variances**0.25 / np.sqrt(np.sqrt(variances).mean()) / BYTES_PER_SPREAD
        # Rounded now as `graph` will round it, so that the offset and the mirror suit what is applied.
        basis = np.multiply(*quantised_columns(basis / spread[:, None]), dtype=np.float32)
        offset = (-(pca.mean_ * spread) @ basis).astype(np.float32)
        # The best rotation (Procrustes). Least squares would shrink the features, and so give them away.
        products = (plain @ basis + offset).T @ (mirrored @ basis + offset)
        left, _, right = np.linalg.svd(
            products / (np.abs(products).max() + 1) + _UNCHANGED * np.eye(channels)
        )
        arrays = basis, offset, steps, left @ right
        return Projection(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    def conversion_to(self, other: "Projection", samples: np.ndarray) -> np.ndarray:
        """`features @ this` are as near to the other's features as they can be, on these rows."""
        new, old = ((samples @ pca.basis + pca.offset) * pca.steps for pca in (self, other))
        new -= new.mean(axis=0)
        # The channels are uncorrelated, so each has a regression of its own.
        return new.T @ old / (np.einsum("nc,nc->c", new, new)[:, None] + np.float32(0.01 * len(new)))

    def graph(self, maps: Value) -> Value:
        """From the backbone's bytes to the projection's."""
        return (byte_product(maps, self.basis) + self.offset).QuantizeLinear(1.0, np.int8(0))


def projector(projections: Sequence[Projection]) -> Callable[[FeatureMaps], FeatureMaps]:
    """Applies the projections of tokens and of cells to an image's maps."""
    return _on_both_maps(projections, Projection.graph, [len(projection.basis) for projection in projections])


def mirrorer(projections: Sequence[Projection]) -> Callable[[FeatureMaps], FeatureMaps]:
    """From projected maps to about those of the mirrored image."""
    import cv2

    def mirrored(projection: Projection, maps: Value) -> Value:
        flipped = maps.Slice([-1], [-(2**31)], [1], [-1])
        return (flipped.cast(np.float32) @ projection.mirror).QuantizeLinear(1.0, np.int8(0))

    mirror = _on_both_maps(projections, mirrored, [len(projection.steps) for projection in projections])
    return lambda maps: mirror(maps)._replace(pixels=cv2.flip(maps.pixels, 1))


def _on_both_maps(
    projections: Sequence[Projection], build: Callable[[Projection, Value], Value], channels: Sequence[int]
) -> Callable[[FeatureMaps], FeatureMaps]:
    graph = Graph()
    tokens, cells = map(build, projections, map_inputs(graph, channels))
    session = Session(graph, {"new_tokens": tokens, "new_cells": cells})

    def apply(maps: FeatureMaps) -> FeatureMaps:
        tokens, cells = session(**maps._asdict())
        return FeatureMaps(tokens, cells, maps.pixels)

    return apply
