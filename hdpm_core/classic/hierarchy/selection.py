"""Choosing the nodes that make up the detector.

The best of dozens of nodes would help on a small validation set by chance alone, so a difference only
counts if it holds when the images are resampled.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.hierarchy.selection_rules import MOST_PER_SIDE, in_tail, top_voters
from hdpm_core.classic.hierarchy.validation import Validation
from hdpm_core.classic.recipe import ClassicSettings
from hdpm_core.classic.tree import window_fit
from hdpm_core.metrics.bootstrap import resampled_aps
from hdpm_core.model.tree import ROOT_ID, Node, Selection, Tree

_RESAMPLES = 200
# The share of resampled validation sets on which adding a node must help, or dropping one must.
_CONFIDENCE_TO_ADD, _CONFIDENCE_TO_DROP = 0.7, 0.975
_LEAST_GAIN = 0.1  # points of AP

# The AP of some nodes together: on the validation images as they are, and then on each resampling.
Measure = Callable[[tuple[str, ...]], np.ndarray]


def select_nodes(
    tree: Tree, validation: Validation, settings: ClassicSettings, monitor: Monitor
) -> Selection:
    fits = {node.id: fit for node in tree.nodes.values() if (fit := window_fit(node))}
    shape = 1 + _RESAMPLES, len(validation.positives)
    counts = np.random.default_rng(settings.seed).poisson(size=shape).astype(np.float32)
    counts[0] = 1

    @cache
    def aps(node_ids: tuple[str, ...]) -> np.ndarray:
        monitor.check()
        matches = validation.fused_matches([fits[node_id] for node_id in node_ids], settings.recipe.fusion)
        return resampled_aps(matches.images, matches.hits, validation.positives, counts)

    candidates = [tree.nodes[node_id] for node_id in fits if node_id != ROOT_ID]
    choose = {"prune": _prune, "greedy": _add_greedily}[settings.recipe.selection]
    chosen = choose(candidates if validation.positives.any() else [], aps)
    return Selection(chosen, tuple(float(aps(chosen[:count])[0]) for count in range(1, len(chosen) + 1)))


def _prune(candidates: list[Node], aps: Measure) -> tuple[str, ...]:
    """The top of the tree, less any node that clearly does harm.

    Each voter adds less than a validation set can measure, so asking for proof would leave too few.
    """
    chosen = (ROOT_ID, *top_voters(candidates))
    while len(chosen) > 1:
        fewer = [(*chosen[:index], *chosen[index + 1 :]) for index in range(1, len(chosen))]
        if not (better := _best([*fewer, chosen[:1]], chosen, aps, _CONFIDENCE_TO_DROP)):
            break
        chosen = better
    return chosen


def _add_greedily(candidates: list[Node], aps: Measure) -> tuple[str, ...]:
    """From the root, add nodes greedily while AP rises: first the head's side, then the tail's."""
    chosen: tuple[str, ...] = (ROOT_ID,)
    for of_tail in (False, True):
        side = [node.id for node in candidates if in_tail(node.id) == of_tail]
        for _ in range(MOST_PER_SIDE):
            more = [(*chosen, node_id) for node_id in side if node_id not in chosen]
            if not (better := _best(more, chosen, aps, _CONFIDENCE_TO_ADD)):
                break
            chosen = better
    return chosen


def _best(
    choices: list[tuple[str, ...]], present: tuple[str, ...], aps: Measure, confidence: float
) -> tuple[str, ...] | None:
    """Of the choices that beat the present one with this confidence, if any does."""
    gains = {choice: aps(choice) - aps(present) for choice in choices}
    clear = [c for c, gain in gains.items() if gain[0] >= _LEAST_GAIN and (gain[1:] > 0).mean() >= confidence]
    return max(clear, key=lambda choice: gains[choice][0], default=None)
