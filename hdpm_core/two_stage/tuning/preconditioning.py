"""Training a layer whose batch normalisation is folded away as if it still had one.

Channels differ a thousandfold in scale, and ReLU leaves them far from centred, so a step of one size would
wreck some and never move others. The optimiser therefore sees each layer's change from where it started, in
units in which its inputs and outputs have mean 0 and variance 1. Weight decay then pulls towards that start.
Unlike batch normalisation, this needs no sums across a batch, and trains the very network that will detect.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from hdpm_core.backbones.mobilenet import Layer
from hdpm_core.two_stage.networks.blocks import Parameters, rows_of
from hdpm_core.two_stage.projection import BYTES_PER_SPREAD
from hdpm_core.two_stage.tuning.network import TunedNetwork

_LEAST_VARIANCE = 0.05  # of an input, as a share of its layer's mean: one that is seldom on must not swing


class StandardisedLayer:
    def __init__(
        self,
        name: str,
        parameters: Parameters,
        means: np.ndarray,
        spreads: np.ndarray,
        out_spreads: np.ndarray,
    ) -> None:
        """`means` and `spreads` are of its inputs. It rewrites its arrays among the `parameters` in place."""
        self._names = f"{name}.weights", f"{name}.bias"
        self._weights, self._bias = (parameters[key] for key in self._names)
        self._start = self._weights.copy(), self._bias.copy()
        if self._weights.ndim == 2:
            means, spreads = means[:, None], spreads[:, None]
        self._means, self._out_spreads = means, out_spreads
        self._units = out_spreads / spreads / np.float32(len(rows_of(self._weights)) ** 0.5)
        self.changes = {key: np.zeros_like(parameters[key]) for key in self._names}

    def gradients(self, plain: Parameters) -> Parameters:
        """At the `changes`, from those at the weights and the bias."""
        at_weights, at_bias = (plain[key] for key in self._names)
        at_changes = (at_weights - self._means * at_bias) * self._units, at_bias * self._out_spreads
        return dict(zip(self._names, at_changes, strict=True))

    def apply(self) -> None:
        """Bring the network up to date with the `changes`."""
        moved = self.changes[self._names[0]] * self._units
        np.add(self._start[0], moved, out=self._weights)
        shift = self.changes[self._names[1]] * self._out_spreads - rows_of(moved * self._means).sum(axis=0)
        np.add(self._start[1], shift, out=self._bias)


def standardised_layers(network: TunedNetwork, canvases: Iterable[np.ndarray]) -> list[StandardisedLayer]:
    """By the statistics of their inputs and outputs on these pixels."""
    moments = defaultdict(list)

    def observe(layer: Layer, *maps: np.ndarray) -> None:
        moments[layer.name].append([(rows_of(x).mean(axis=0), rows_of(x).var(axis=0)) for x in maps])

    for pixels in canvases:
        network.forward(pixels, observe)
    layers = []
    for name, seen in moments.items():
        (means, variances), (_, out_variances) = (_pooled(np.array(side)) for side in zip(*seen, strict=True))
        spreads = np.sqrt(variances + _LEAST_VARIANCE * variances.mean() + 1e-6)
        # The neck may start at zero.
        out = np.full_like(out_variances, BYTES_PER_SPREAD) if name.startswith("neck") else out_variances**0.5
        layers.append(StandardisedLayer(name, network.parameters, means, spreads, out))
    return layers


def _pooled(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the means and variances (canvases, 2, channels) to those of all together."""
    return moments[:, 0].mean(axis=0), moments[:, 1].mean(axis=0) + moments[:, 0].var(axis=0)
