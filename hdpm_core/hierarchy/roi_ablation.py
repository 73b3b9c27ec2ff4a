"""Outlier ablation by the paper's rule: a box whose loss exceeds λ gets no weight.

The loss is out of fold, since a model fits its own wrong labels. λ comes from the data, by way of decoys:
copies of the labels that were made wrong on purpose. The share of real labels that look as bad as the worse
half of the decoys tells how many are wrong, and λ is the lowest loss above which most boxes are then wrong.
"""

import numpy as np

from hdpm_core.hierarchy.roi_table import Kind, RoiTable

_LEAST_PRECISION = 0.8
_HARD_SHARE = 0.01  # of right labels look wrong anyway, and must not be taken for a sign of many more
_FEWEST_BOXES = 16  # of a class. With fewer, a fold's models may never have seen one
_MOST_ABLATED = 0.4  # of a class


def ablate(
    table: RoiTable, margins: np.ndarray, classes: np.ndarray, rivals: np.ndarray, seed: int
) -> np.ndarray:
    """A mask of the objects, whose `classes` are given.

    `margins` (rows, classes) are `ClassProblem.label_margins`, and `rivals` is `Decision.rivals`.
    """
    truth, shifted, stray = (
        np.flatnonzero(table.kinds == kind) for kind in (Kind.TRUTH, Kind.SHIFTED, Kind.STRAY)
    )
    labels, class_count = classes[table.objects[truth]], margins.shape[1]
    known = np.bincount(labels)[labels] >= _FEWEST_BOXES
    truth, shifted, stray, labels = truth[known], shifted[known], stray[known], labels[known]
    ablated = np.zeros(len(classes), bool)
    if not len(truth):
        return ablated

    def placement(rows: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [margins[rows, labels], table.logits[rows, labels], table.steadiness[rows], table.coverage[rows]]
        )

    def naming(named: np.ndarray) -> np.ndarray:
        own, others = np.eye(class_count, dtype=bool)[named], rivals[named]
        scores = ((margins[truth], -1.0), (table.logits[truth], -6.0))
        return np.column_stack(
            [each[own] for each, _ in scores]
            + [each.max(axis=1, where=others, initial=low) for each, low in scores]
        )

    contests = [(placement(truth), placement(shifted)), (placement(truth), placement(stray))]
    if rivals.any():
        lots = np.random.default_rng(seed).random((len(labels), class_count)) * rivals[labels]
        contests.append((naming(labels), naming(lots.argmax(axis=1))[lots.any(axis=1)]))
    excess = np.max([_excess_loss(real, decoys) for real, decoys in contests if len(decoys)], axis=0)
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        worst = own[np.argsort(-excess[own], kind="stable")[: int(_MOST_ABLATED * len(own))]]
        ablated[table.objects[truth[worst]]] = excess[worst] >= 0
    return ablated


def _excess_loss(real: np.ndarray, decoys: np.ndarray) -> np.ndarray:
    """Each real label's loss less λ. The loss is the log odds of being a decoy, given signs (n, signs)."""
    from sklearn.linear_model import LogisticRegression

    signs = np.vstack([real, decoys])
    signs = (signs - signs.mean(axis=0)) / (signs.std(axis=0) + 1e-6)
    losses = LogisticRegression().fit(signs, np.arange(len(signs)) >= len(real)).decision_function(signs)
    real_losses, decoy_losses = losses[: len(real)], np.sort(losses[len(real) :])
    wrong_share = 2 * np.mean(real_losses > np.median(decoy_losses)) - _HARD_SHARE
    limits = np.sort(real_losses)[::-1]
    wrong_above = wrong_share * len(real) * (1 - decoy_losses.searchsorted(limits) / len(decoys))
    passing = (wrong_above >= _LEAST_PRECISION * np.arange(1, len(real) + 1)) & (limits > 0)
    return real_losses - limits[passing].min(initial=np.inf)
