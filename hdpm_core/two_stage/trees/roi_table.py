"""The boxes that a two-stage model's trees learn from and are judged on, described once for all classes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from hdpm_core.data.targets import IGNORE
from hdpm_core.ops.boxes import box_ioa, box_iou
from hdpm_core.two_stage.data.views import LabelledViews
from hdpm_core.two_stage.networks.box_head import Candidates
from hdpm_core.two_stage.recipe import TwoStageRecipe
from hdpm_core.two_stage.trees.latent_svm import Described
from hdpm_core.two_stage.trees.roi_dpm import describe

LOWEST_LOGIT = -6.0  # below this the head all but rules a class out


class Kind(IntEnum):
    CANDIDATE = 0  # found by a box head that did not see the image
    TRUTH = 1
    MIRRORED = 2  # a true box in another view


@dataclass(frozen=True, eq=False)
class RoiTable:
    """A row for each box, by image. An image's candidates come first, in their order."""

    roots: np.ndarray  # with `fine`, as `Described`
    fine: np.ndarray
    kinds: np.ndarray
    images: np.ndarray
    objects: np.ndarray  # the nearest labelled box, numbered through all images
    ious: np.ndarray  # with that box
    background: np.ndarray  # (n, classes) bool: it is surely no object of the class
    logits: np.ndarray  # (n, classes) the head's, or for a true box the best of the candidates on it

    @property
    def described(self) -> Described:
        return Described(self.roots, self.fine)

    @staticmethod
    def join(tables: Sequence["RoiTable"]) -> "RoiTable":
        return RoiTable(
            *(np.concatenate([getattr(table, field.name) for table in tables]) for field in fields(RoiTable))
        )

    @staticmethod
    def of(
        recipe: TwoStageRecipe, image: LabelledViews, number: int, first_object: int, found: Candidates
    ) -> "RoiTable":
        """The rows of one image. `found` must come from a head that was not trained on it."""
        view, labelled = image.views[0], np.flatnonzero(image.classes != IGNORE)
        truth, mirrored = view.boxes[labelled], image.views[1:2]
        boxes = np.vstack([found.boxes, truth])
        spec = recipe.architecture.dpm
        described = [
            describe(spec, view.maps, boxes),
            *(describe(spec, v.maps, v.boxes[labelled]) for v in mirrored),
        ]
        kinds = np.repeat(
            [Kind.CANDIDATE, Kind.TRUTH, Kind.MIRRORED],
            [len(found.boxes), len(truth), len(truth) * len(mirrored)],
        )

        ious = box_iou(boxes, truth)
        objects = np.append(labelled, -1 - first_object)[
            np.column_stack([ious, np.full(len(boxes), 1e-9)]).argmax(axis=1)
        ]
        objects[len(found.boxes) :] = labelled
        nearest = ious.max(axis=1, initial=0)
        by_class = [
            ious[:, image.classes[labelled] == c].max(axis=1, initial=0) for c in range(len(image.complete))
        ]
        known = image.complete | (nearest > recipe.trees.positive_iou)[:, None]
        for class_id, box in image.dismissed:
            known[box_iou(boxes, box[None])[:, 0] > recipe.trees.negative_iou, class_id] = True
        ignored = box_ioa(boxes, view.boxes[image.classes == IGNORE]).max(axis=1, initial=0) > 0.5
        background = (np.transpose(by_class) < recipe.trees.negative_iou) & known & ~ignored[:, None]

        on_found = box_iou(truth, found.boxes)
        logits = [found.logits[near].max(axis=0, initial=LOWEST_LOGIT) for near in on_found > 0.5]
        columns = objects + first_object, nearest, background, np.vstack([found.logits, *logits])
        # A mirrored row repeats all but the description of its true box.
        rows = np.append(
            np.arange(len(boxes)), np.tile(np.arange(len(truth)), len(mirrored)) + len(found.boxes)
        )
        roots, fine = map(np.concatenate, zip(*described, strict=True))
        return RoiTable(roots, fine, kinds, np.full(len(rows), number), *(column[rows] for column in columns))
