"""The outliers of training: the boxes that it ablated or could not fit, worst first.

This reads only the tree, so it is there while training runs. Whether a label is wrong is for `queue` to say.
"""

from dataclasses import dataclass

import numpy as np

from hdpm_core.model.tree import ROOT_ID, Sample, Tree

# What each feature adds to the suspicion.
_UNFOUND_WEIGHT, _LOW_SCORE_WEIGHT, _ABLATED_WEIGHT = 0.6, 0.2, 0.2
_FOUND = 0.3  # the probability from which a node is said to find a box


@dataclass(frozen=True)
class Outlier:
    sample: Sample
    index: int  # in `Tree.samples`
    kind: str  # "not found", "badly placed" or "ablated"
    suspicion: float  # 0 to 1; it orders the boxes of one tree, and is no probability
    reason: str
    node_id: str  # the sub-category that scores it best


def rank_outliers(tree: Tree) -> list[Outlier]:
    """Every box that was ablated or that no node finds.

    The paper's fixed shares drop nearly every box at some time. What tells is how consistently, how low the
    box scores, and whether any node finds it. A rare look that a tail node has learnt ranks low.
    """
    fits = {node.id: node.fit for node in tree.nodes.values() if node.fit is not None}
    if not fits:
        return []
    fitted = np.array([fit.margin_calibration.probability(fit.fitted_margins) for fit in fits.values()])
    found = np.array([fit.margin_calibration.probability(fit.found_margins) for fit in fits.values()]).max(
        axis=0
    )
    best, nearest = fitted.max(axis=0), fitted.argmax(axis=0)
    ablated, rounds = np.sum([fit.ablation_counts for fit in fits.values()], axis=0)

    # Probabilities crowd at 1 for an easy class and at 0 for a hard one, where their ranks still tell.
    unfound = (1 - best + _lowness(best)) / 2
    low_scoring = _lowness(fits[ROOT_ID].fitted_margins)
    # A held-out box met no ablation, so it is judged by its scores alone.
    consistency = np.where(rounds > 0, ablated / rounds.clip(min=1), low_scoring)
    suspicion = _UNFOUND_WEIGHT * unfound + _LOW_SCORE_WEIGHT * low_scoring + _ABLATED_WEIGHT * consistency

    outliers, node_ids = [], list(fits)
    for index in np.argsort(-suspicion, kind="stable").tolist():
        if ablated[index] or best[index] < _FOUND:
            kind, reason = _explain(best[index], found[index])
            if ablated[index]:
                how_often = f" in {ablated[index]} of {rounds[index]} rounds" * int(rounds[index] > 1)
                reason += f" Training set it aside{how_often}."
            outliers.append(
                Outlier(
                    tree.samples[index],
                    index,
                    kind,
                    float(suspicion[index]),
                    reason,
                    node_ids[nearest[index]],
                )
            )
    return outliers


def outliers_by_node(tree: Tree) -> dict[str, list[Outlier]]:
    """For each trained node: the boxes that it ablated, and then its members that no node finds."""
    outliers, by_node = rank_outliers(tree), {}
    for node in tree.nodes.values():
        if node.fit is not None:
            kept, ablated = set(node.members) - node.fit.ablated, node.fit.ablated
            unfound = [e for e in outliers if e.index in kept and e.kind != "ablated"]
            by_node[node.id] = [outlier for outlier in outliers if outlier.index in ablated] + unfound
    return by_node


def _lowness(values: np.ndarray) -> np.ndarray:
    """The share of the values that are higher than each."""
    return 1 - np.searchsorted(np.sort(values), values, side="right") / len(values)


def _explain(fitted: float, found: float) -> tuple[str, str]:
    if found == 0:  # no node has a window that overlaps it
        return "not found", "It is too small or too thin for the detector, so it may well be right."
    if fitted >= _FOUND:
        return (
            "ablated",
            f"A sub-category finds it (confidence {fitted:.0%}), but it is a weak example.",
        )
    if found >= max(_FOUND, 2 * fitted):
        return (
            "badly placed",
            f"An object seems to be here (confidence {found:.0%}), but this box fits it poorly.",
        )
    return (
        "not found",
        f"No sub-category finds it (confidence {max(fitted, 0.01):.0%}).",
    )
