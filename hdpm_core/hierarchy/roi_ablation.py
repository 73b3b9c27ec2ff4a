"""Outlier ablation by the paper's rule: a box whose loss exceeds λ gets no weight.

The loss is out of fold, since a model fits its own wrong labels. λ comes from the data, by way of decoys:
copies of the labels that were made wrong on purpose. The share of real labels that look as bad as the worse
half of the decoys tells how many are wrong, and λ is the lowest loss above which most boxes are then wrong.
"""

import numpy as np

from hdpm_core.hierarchy.roi_table import LOWEST_LOGIT, Kind, RoiTable

_LEAST_PRECISION = 0.7
# Of the decoys. Where right labels reach into the wider tail, the narrower one gives the truer count.
_TAILS = (0.5, 0.3)
_HARD_SHARE = 0.01  # of right labels look wrong anyway, and must not be taken for a sign of many more
_FEWEST_BOXES = 8  # of its class in the other half of the images, or a box's judges hardly know the class
# If more than this look wrong, it is likelier that the models cannot tell than that so many labels are wrong.
_MOST_WRONG = 0.35
_DECOY_IOUS = {Kind.SHIFTED: 0.6, Kind.STRAY: 0.25}  # at most, with any label: a large box may leave no room


def ablate(
    table: RoiTable,
    margins: np.ndarray,
    classes: np.ndarray,
    folds: np.ndarray,
    rivals: np.ndarray,
    seed: int,
) -> np.ndarray:
    """A mask of the objects, whose `classes` are given. `folds` are by image.

    `margins` (rows, classes) are `ClassProblem.label_margins`, and `rivals` is `Decision.rivals`.
    """
    truth, class_count = np.flatnonzero(table.kinds == Kind.TRUTH), margins.shape[1]
    labels, halves = classes[table.objects[truth]], folds[table.images[truth]] % 2
    counts = np.bincount(2 * labels + halves, minlength=2 * class_count)
    known = counts[2 * labels + 1 - halves] >= _FEWEST_BOXES
    truth, labels, ablated = truth[known], labels[known], np.zeros(len(classes), bool)

    def placement(rows: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [margins[rows, labels], table.logits[rows, labels], table.steadiness[rows], table.coverage[rows]]
        )

    def naming(named: np.ndarray) -> np.ndarray:
        own, others = np.eye(class_count, dtype=bool)[named], rivals[named]
        scores = ((margins[truth], -1.0), (table.logits[truth], LOWEST_LOGIT))
        return np.column_stack(
            [each[own] for each, _ in scores]
            + [each.max(axis=1, where=others, initial=low) for each, low in scores]
        )

    contests = []
    for kind, most in _DECOY_IOUS.items():
        decoys = np.flatnonzero(table.kinds == kind)[known]
        contests.append((placement(truth), placement(decoys)[table.ious[decoys] <= most]))
    lots = np.random.default_rng(seed).random((len(labels), class_count)) * rivals[labels]
    contests.append((naming(labels), naming(lots.argmax(axis=1))[lots.any(axis=1)]))
    for real, decoys in contests:
        if len(decoys) >= _FEWEST_BOXES:
            wrong = _exceeds_limit(real, decoys)
            shares = np.bincount(labels, wrong)[labels] / np.bincount(labels)[labels]
            ablated[table.objects[truth[wrong & (shares <= _MOST_WRONG)]]] = True
    return ablated


def _exceeds_limit(real: np.ndarray, decoys: np.ndarray) -> np.ndarray:
    """A mask of the labels whose loss exceeds λ. It is the log odds of being a decoy, given the signs."""
    from sklearn.linear_model import LogisticRegression

    signs = np.vstack([real, decoys])
    signs = (signs - signs.mean(axis=0)) / (signs.std(axis=0) + 1e-6)
    losses = LogisticRegression().fit(signs, np.arange(len(signs)) >= len(real)).decision_function(signs)
    real_losses, decoy_losses = losses[: len(real)], np.sort(losses[len(real) :])
    shares = [np.mean(real_losses > np.quantile(decoy_losses, 1 - tail)) / tail for tail in _TAILS]
    wrong_share = min(shares) - _HARD_SHARE
    limits = np.sort(real_losses)[::-1]
    wrong_above = wrong_share * len(real) * (1 - decoy_losses.searchsorted(limits) / len(decoys))
    passing = (wrong_above >= _LEAST_PRECISION * np.arange(1, len(real) + 1)) & (limits > 0)
    return (real_losses >= limits[passing].min(initial=np.inf)) & (max(shares) <= _MOST_WRONG)
