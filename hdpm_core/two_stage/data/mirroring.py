"""Whether mirrored views may be learnt from. They may not if classes are left and right, or letters."""

from collections.abc import Sequence

import numpy as np

from hdpm_core.data.targets import IGNORE
from hdpm_core.two_stage.architecture import DpmSpec
from hdpm_core.two_stage.data.views import LabelledViews
from hdpm_core.two_stage.trees.roi_dpm import describe

_MOST_BOXES = 1200
_FEWEST_LOST, _LEAST_SHARE_LOST = 4, 0.4  # of a class's boxes


def changed_by_mirroring(spec: DpmSpec, images: Sequence[LabelledViews]) -> list[int]:
    """The classes that a ridge classifier knows as they are, but swaps in their mirrored second view.

    One class taken for another proves nothing, since the classifier may have learnt the lighting.
    """
    from sklearn.linear_model import RidgeClassifier

    labelled = [image for image in images if (image.classes != IGNORE).any()]
    # Files often come class by class, or take turns. In this order both the draw and its halves have all.
    labelled.sort(key=lambda image: image.classes.max())
    most, step = max(4, _MOST_BOXES // max(len(labelled), 1)), 1 + 4 * len(labelled) // _MOST_BOXES
    drawn = [(image, np.flatnonzero(image.classes != IGNORE)[:most]) for image in labelled[::step]]
    if len(drawn) < 2:
        return []

    def described(number: int) -> np.ndarray:
        pairs = (
            describe(spec, image.views[number].maps, image.views[number].boxes[rows]) for image, rows in drawn
        )
        return np.vstack(
            [np.hstack([roots, fine.reshape(len(fine), -1)]) for roots, fine in pairs]
        ) / np.float32(1000)

    plain, mirrored = described(0), described(1)
    classes = np.concatenate([image.classes[rows] for image, rows in drawn])
    halves = np.repeat(np.arange(len(drawn)) % 2 == 1, [len(rows) for _, rows in drawn])
    totals = np.bincount(classes)
    taken_for = np.zeros((len(totals), len(totals)))  # how many more of a class, once they are mirrored
    for unseen in (halves, ~halves):
        if len(set(classes[~unseen])) > 1:
            probe = RidgeClassifier().fit(plain[~unseen], classes[~unseen])
            for views, sign in ((plain, -1), (mirrored, 1)):
                np.add.at(taken_for, (classes[unseen], probe.predict(views[unseen])), sign)
    np.fill_diagonal(taken_for, 0)
    often = taken_for >= _LEAST_SHARE_LOST * totals[:, None]
    return np.flatnonzero((often & often.T & (taken_for >= _FEWEST_LOST)).any(axis=1)).tolist()
