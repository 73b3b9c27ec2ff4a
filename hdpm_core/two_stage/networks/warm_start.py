"""Going on from an earlier box head, after corrections or with more labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.two_stage.networks.blocks import Parameters
from hdpm_core.two_stage.networks.box_head import BoxHead

_INPUTS = ("tokens", "cells")  # the weights that read the projected maps, in both networks
_OUTPUTS = ("output", "output_bias", "output_coarse")  # those that end with a column for each class


@dataclass(frozen=True, eq=False)
class HeadHistory:
    """What a later fit needs beside the model. Images go by their `content_digest`."""

    studied: int  # the images on which the projections were fitted
    labels: Mapping[str, str]  # a digest of each image's, to tell how many have changed
    folds: Mapping[str, int]  # each image must stay in its own, or a fold's head would have seen it
    fold_heads: tuple[BoxHead, ...]  # none if nothing was held out
    stale: float  # the share of the images that have changed since those learnt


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
        own = parameters[name] = fresh[name].copy()
        shared = own.shape[-1] - len(names)
        own[..., :shared] = earlier[name][..., :shared]
        for place, class_name in enumerate(names):
            if class_name in earlier_names:
                own[..., shared + place] = earlier[name][..., shared + earlier_names.index(class_name)]
    for name, conversion in zip(_INPUTS, conversions, strict=False):
        channels = len(earlier[name])
        parameters[name] = conversion[:channels, :channels] @ earlier[name]
    return parameters
