"""Outlier ablation by the paper's rule: a box whose loss exceeds λ gets no weight.

The loss is minus the logarithm of the chance that the label is right, and λ is log 2: a label goes if it is
likelier wrong than right. That chance rests on how many mistakes the data seem to hold, so clean data keep
their hard boxes.
"""

from collections.abc import Sequence

import numpy as np

from hdpm_core.audit.evidence import ImageLabels
from hdpm_core.data.targets import IGNORE

_FEWEST_KNOWN = 8  # boxes of its class in other images, or a box's judges hardly know the class
_CROWD = 4  # boxes of one class in one image


def ablate(images: Sequence[ImageLabels], findings: Sequence[np.ndarray], groups: np.ndarray) -> np.ndarray:
    """A mask of the boxes, numbered through all images. `findings` and `groups` are as in `audit_labels`.

    Mistakes are made one by one. Where most of a class or of a crowd looks wrong, it is likelier that the
    models have not met that appearance before.
    """
    counts = [len(image.classes) for image in images]
    classes, starts = np.concatenate([image.classes for image in images]), np.cumsum([0, *counts])
    wrong = np.zeros(len(classes), bool)
    for start, rows in zip(starts, findings, strict=False):
        wrong[start + rows["label"][rows["log_odds"] > 0]] = True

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
