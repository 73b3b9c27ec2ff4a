"""Going on from an earlier box head, after corrections or with more labels."""

from collections.abc import Sequence

import numpy as np

from hdpm_core.two_stage.networks.blocks import Parameters

_INPUTS = ("tokens", "cells")  # the weights that read the projected maps, in both networks
_OUTPUTS = ("output", "output_bias", "output_coarse")  # those that end with a column for each class


def carried_over(
    earlier: Parameters,
    fresh: Parameters,
    earlier_names: Sequence[str],
    names: Sequence[str],
    conversions: Sequence[np.ndarray],
) -> Parameters:
    """A network for today's classes and projections. A new class keeps its weights from `fresh`.

    For each map whose projection has changed, `today's features @ conversion` are about the earlier ones.
    """
    parameters = {name: array.copy() for name, array in earlier.items()}
    for name in fresh.keys() & _OUTPUTS:
        output = parameters[name] = fresh[name].copy()
        shared = output.shape[-1] - len(names)
        output[..., :shared] = earlier[name][..., :shared]
        for place, class_name in enumerate(names):
            if class_name in earlier_names:
                output[..., shared + place] = earlier[name][..., shared + earlier_names.index(class_name)]
    for name, conversion in zip(_INPUTS, conversions, strict=False):
        channels = len(earlier[name])
        parameters[name] = conversion[:channels, :channels] @ earlier[name]
    return parameters
