"""A ridge regression on the boxes' descriptors, which says what each one shows.

Leaving a group of images out has a closed form. So a box is judged by a model of nearly all the other images,
for the price of one. That tells classes apart far better than a detector that was trained on half of them.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import lapack

from hdpm_core.audit.evidence import Evidence
from hdpm_core.audit.mistakes import Mistake
from hdpm_core.base.monitor import check_stop

BACKGROUND, BADLY_PLACED = -2, -1  # its outputs after the classes
_RIDGE = 2.0  # for examples of length 1
# Its time grows with the cube of their number.
_MOST_LABELS, _MOST_CANDIDATES, _MOST_PLANTED = 2500, 500, 300
_BACKGROUND_IOU = 0.3


def fit_probes(
    evidence: Sequence[Evidence], groups: np.ndarray, counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Weights for `scores`: without each group of images, and last with all. `counts` are by class."""
    images, descriptors, targets = zip(*_examples(evidence, counts, rng), strict=True)
    own_groups = np.repeat(groups[list(images)], list(map(len, targets)))
    one_hot = np.eye(len(counts) + 2, dtype=np.float32)[np.concatenate(targets)]
    return ridge_regressions(np.vstack(descriptors), one_hot, own_groups, groups.max() + 1)


def scores(weights: np.ndarray, descriptors: np.ndarray) -> np.ndarray:
    """(boxes, outputs), near 1 for what a box shows and near 0 for the rest."""
    return descriptors.astype(np.float32) @ weights[:, :-1].T + weights[:, -1]


def ridge_regressions(
    descriptors: np.ndarray, targets: np.ndarray, groups: np.ndarray, count: int
) -> np.ndarray:
    """(count + 1, outputs, inputs + 1): without each of `count` groups, and last with all."""
    descriptors = descriptors.astype(np.float32)
    mean = descriptors.mean(axis=0)
    descriptors -= mean
    gram = descriptors @ descriptors.T
    length = max(float(gram.diagonal().mean()), 1)  # squared; a constant input as long is the bias
    gram += length
    gram[np.diag_indices(len(gram))] += _RIDGE * length
    check_stop()
    half = lapack.spotri(lapack.spotrf(gram.T, overwrite_a=True)[0], overwrite_c=True)[0]
    inverse = half + np.triu(half, 1).T
    alphas = inverse @ targets
    duals = np.repeat(alphas[:, None], count + 1, axis=1)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        duals[:, group] -= inverse[rows].T @ np.linalg.solve(inverse[np.ix_(rows, rows)], alphas[rows])
    slopes = (duals.reshape(len(duals), -1).T @ descriptors).reshape(*duals.shape[1:], -1)
    biases = length * duals.sum(axis=0) - slopes @ mean
    return np.concatenate([slopes, biases[..., None]], axis=2)


def _examples(
    evidence: Sequence[Evidence], counts: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """An image, descriptors and their targets: all classes evenly, planted errors, and hard negatives."""
    for image, rows in _draw([-np.log(counts[e.labels["class"]]) for e in evidence], _MOST_LABELS, rng):
        yield image, evidence[image].measured.descriptors[rows], evidence[image].labels["class"][rows]
    for kind, output in ((Mistake.SHIFTED, BADLY_PLACED), (Mistake.STRAY, BACKGROUND)):
        of_kind = [np.where(image.checked["mistake"] == kind, 0, -np.inf) for image in evidence]
        for image, rows in _draw(of_kind, _MOST_PLANTED, rng):
            yield image, evidence[image].measured.descriptors[rows], np.full(len(rows), output)
    for image, rows in _draw(list(map(_hardness, evidence)), min(_MOST_CANDIDATES, 2 * counts.sum()), rng):
        yield image, evidence[image].candidates.descriptors[rows], np.full(len(rows), BACKGROUND)


def _hardness(evidence: Evidence) -> np.ndarray:
    """The logit of each candidate that is on the background."""
    logits, clear = evidence.candidates.logits, (evidence.ious < _BACKGROUND_IOU).all(axis=0)
    return np.where(clear & evidence.image.complete[logits.argmax(axis=1)], logits.max(axis=1), -np.inf)


def _draw(
    priorities: Sequence[np.ndarray], most: int, rng: np.random.Generator
) -> Iterator[tuple[int, np.ndarray]]:
    """Rows of each image, drawn from all images in proportion to the exponentials of their priorities."""
    keys = [values + rng.gumbel(size=len(values)) for values in priorities]
    best_left = np.append(np.sort(np.concatenate(keys))[::-1][most:], -np.inf)[0]
    return ((image, np.flatnonzero(values > best_left)) for image, values in enumerate(keys))
