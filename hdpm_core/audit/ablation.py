"""Outlier ablation by the paper's rule: a box whose loss exceeds λ gets no weight.

The loss is minus the logarithm of the chance that the label is right, and λ is log 3: a label goes if it is
twice as likely wrong as right, since the right ones among the doubtful are the rare looks. That chance rests
on how many mistakes the data seem to hold, so clean data keep their hard boxes.
"""

from collections.abc import Sequence

import numpy as np

from hdpm_core.audit.evidence import ImageLabels
from hdpm_core.audit.mistakes import Mistake
from hdpm_core.data.targets import IGNORE
from hdpm_core.ops.similarity import l2_normalised

_FEWEST_KNOWN = 8  # boxes of its class in other images, or a box's judges hardly know the class
_CROWD = 4  # boxes of one class in one image
_NEIGHBOURS = 5
_BOXES_AT_ONCE = 256


def ablate(
    images: Sequence[ImageLabels],
    findings: Sequence[np.ndarray],
    descriptors: Sequence[np.ndarray],
    groups: np.ndarray,
) -> np.ndarray:
    """A mask of the boxes, numbered through all images. Each label has a finding and a descriptor.

    Mistakes are made one by one. Where most of a class or of a crowd looks wrong, it is likelier that the
    models have not met that appearance before. `groups` are as in `audit_labels`.
    """
    counts = [len(image.classes) for image in images]
    classes, starts = np.concatenate([image.classes for image in images]), np.cumsum([0, *counts])
    wrong = np.zeros(len(classes), bool)
    rows, labels = np.concatenate(findings), list(map(len, findings))
    doubted = rows["log_odds"] > np.log(2)
    misnamed = np.flatnonzero(doubted & (rows["mistake"] == Mistake.MISNAMED))
    doubted[misnamed] = ~_has_company(
        misnamed, np.vstack(descriptors), rows["class"], np.repeat(groups, labels)
    )
    wrong[(np.repeat(starts[:-1], labels) + rows["label"])[doubted]] = True

    def alike(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each box: how many of its class share its image's place, and what share of them look wrong."""
        _, sets = np.unique([classes, np.repeat(places, counts)], axis=1, return_inverse=True)
        sizes = np.bincount(sets)
        return sizes[sets], (np.bincount(sets, wrong) / sizes)[sets]

    (everywhere, of_class), (together, _) = alike(np.zeros(len(images), int)), alike(groups)
    in_image, of_image = alike(np.arange(len(images)))
    unknown = (
        (everywhere - together < _FEWEST_KNOWN) | (of_class > 0.5) | (in_image >= _CROWD) & (of_image > 0.75)
    )
    return wrong & ~unknown & (classes != IGNORE)


def _has_company(
    asked: np.ndarray, descriptors: np.ndarray, classes: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """For these labels: whether any of the nearest in other images has the same class.

    A rare look of one class may lie amid a common class, as goalkeepers do among players, and the models then
    take it for that class. But it has been given the same name elsewhere, which a slip of the hand has not.
    """
    vectors, answers = l2_normalised(descriptors - descriptors.mean(axis=0, dtype=np.float32)), []
    for rows in np.array_split(asked, 1 + len(asked) // _BOXES_AT_ONCE):
        elsewhere = groups[rows, None] != groups
        nearest = np.argsort(np.where(elsewhere, -vectors[rows] @ vectors.T, np.inf))[:, :_NEIGHBOURS]
        answers.append(
            np.take_along_axis(elsewhere & (classes[rows, None] == classes), nearest, 1).any(axis=1)
        )
    return np.concatenate(answers)
