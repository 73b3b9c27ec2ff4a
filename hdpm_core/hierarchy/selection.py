"""Choosing the nodes that make up the detector."""

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.evaluation.bootstrap import resampled_aps
from hdpm_core.hierarchy.tree import ROOT_ID, NodeKind, Selection, Tree
from hdpm_core.hierarchy.validation import Validation

_RESAMPLES = 200
_CONFIDENCE = 0.7  # the share of resampled validation sets on which a node must help
_LEAST_GAIN = 0.1  # points of AP: below this, a node is not worth its time at detection
_MOST_PER_SIDE = 4  # likewise


def select_nodes(tree: Tree, validation: Validation, seed: int, monitor: Monitor) -> Selection:
    """From the root, add nodes greedily while AP rises: first the head's side of the tree, then the tail's.

    The best of dozens of nodes would help on a small validation set by chance alone, so a gain has to hold
    when the images are resampled.
    """
    fits = {node.id: node.fit for node in tree.nodes.values() if node.fit is not None}
    image_count = len(validation.positives)
    counts = np.random.default_rng(seed).poisson(size=(1 + _RESAMPLES, image_count)).astype(np.float32)
    counts[0] = 1  # the validation set as it is

    def aps_with(node_ids: list[str]) -> np.ndarray:
        monitor.check()
        outcomes = validation.outcomes_together([fits[node_id] for node_id in node_ids])
        ranked = outcomes[np.argsort(-outcomes["score"], kind="stable")]
        return resampled_aps(ranked["image"], ranked["hit"], validation.positives, counts)

    chosen = [ROOT_ID]
    aps = [aps_with(chosen)]
    tail_side = [node_id for node_id in fits if node_id.startswith(f"{ROOT_ID}.{NodeKind.TAIL}")]
    head_side = [node_id for node_id in fits if node_id not in [ROOT_ID, *tail_side]]
    for candidates in (head_side, tail_side):
        for _ in range(_MOST_PER_SIDE):
            tried = {node_id: aps_with([*chosen, node_id]) for node_id in candidates if node_id not in chosen}
            helpful = [node_id for node_id, new in tried.items() if _helps(new - aps[-1])]
            if not helpful:
                break
            chosen.append(max(helpful, key=lambda node_id: tried[node_id][0]))
            aps.append(tried[chosen[-1]])
    return Selection(tuple(chosen), tuple(float(ap[0]) for ap in aps))


def _helps(gains: np.ndarray) -> bool:
    return bool(gains[0] >= _LEAST_GAIN and (gains[1:] > 0).mean() >= _CONFIDENCE)
