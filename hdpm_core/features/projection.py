"""Reducing a backbone's maps to the few channels that matter in one dataset, by PCA."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.base.onnx_graph import Graph, Session, Value
from hdpm_core.features.feature_maps import WIDTHS, FeatureMaps, map_inputs

CHANNELS = (512, 96)  # of tokens and of cells
_BYTES_PER_SPREAD = 20


@dataclass(frozen=True, eq=False)
class Projection:
    """Its bytes are fully whitened, so that each channel uses their range. `steps` makes them features."""

    basis: np.ndarray  # (backbone's channels, channels), the strongest component first
    offset: np.ndarray  # (channels,)
    steps: np.ndarray  # (channels,)

    @staticmethod
    def fit(samples: np.ndarray, channels: int) -> "Projection":
        """From rows (n, backbone's channels) of a map's bytes."""
        from sklearn.decomposition import PCA

        spread = samples.std(axis=0, dtype=np.float32) + np.float32(0.25)  # a silent channel is only rounding
        # Repeating a few rows adds nothing, but PCA asks for more rows than components.
        rows = np.resize(samples, (max(len(samples), channels + 1), samples.shape[1])) / spread
        with np.errstate(invalid="ignore"):  # blank images have no variance to share out
            pca = PCA(channels, svd_solver="covariance_eigh").fit(rows)
        variances = pca.explained_variance_.clip(min=0.02)
        basis = pca.components_.T * _BYTES_PER_SPREAD / np.sqrt(variances)
        # Half-way whitening: weak components are learnt sooner, and the strong ones still lead.
        steps = variances**0.25 / np.sqrt(np.sqrt(variances).mean()) / _BYTES_PER_SPREAD
        arrays = basis / spread[:, None], -pca.mean_ @ basis, steps
        return Projection(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    def graph(self, maps: Value) -> Value:
        """From the backbone's bytes to the projection's."""
        return (maps.cast(np.float32) @ self.basis + self.offset).QuantizeLinear(1.0, np.int8(0))


def projector(projections: Sequence[Projection]) -> Callable[[FeatureMaps], FeatureMaps]:
    """Applies the projections of tokens and of cells to an image's maps."""
    graph = Graph()
    inputs = zip(FeatureMaps._fields, projections, map_inputs(graph, WIDTHS), strict=True)
    session = Session(graph, {f"projected_{name}": each.graph(maps) for name, each, maps in inputs})
    return lambda maps: FeatureMaps(*session(**maps._asdict()))
