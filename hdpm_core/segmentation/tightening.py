"""Drawing a young model's boxes towards SAM's. The model knows the user's style, and SAM the outline."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile, zip_longest

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import SAME_SUGGESTION
from hdpm_core.data.editing.proposals import Proposal
from hdpm_core.data.labels import clipped
from hdpm_core.segmentation.class_style import ClassStyle, Margins, margins_between, usual_margins
from hdpm_core.segmentation.clicks import PreparedImage

_SAM_WEIGHT = 0.7  # of the way to SAM's box
_LEAST_CONFIDENCE, _MOST_BOXES = 0.3, 50  # each takes two runs of SAM's decoder
_REMEMBERED = 100  # of a class's differences

# The terms of a mask's vote, beside its predicted IoU.
_LIKE_PROPOSAL, _STABILITY, _TEMPERATURE = 0.3, 0.5, 0.1
# Of `PreparedImage.masks_for`. Two give parts, and a box as the prompt tends to keep its own wrong edges.
_MASK_PRIORS = (0.0, -np.inf, -np.inf, 0.0, 0.15, 0.15, 0.15)
_SAME_OBJECT = 0.4  # IoU


class Tightener:
    """How the model's boxes of a class usually differ from SAM's is the user's style, so that is kept."""

    def __init__(self) -> None:
        self._differences: dict[str, deque[Margins]] = defaultdict(partial(deque, maxlen=_REMEMBERED))

    def tighten(
        self, proposals: Sequence[Proposal], image: PreparedImage, monitor: Monitor
    ) -> list[Proposal]:
        """They come with the likeliest first."""
        likely = list(takewhile(lambda p: p.reaches(_LEAST_CONFIDENCE), proposals[:_MOST_BOXES]))
        sam_boxes = list(monitor.map(partial(voted_box, image), [proposal.box for proposal in likely]))
        for proposal, sam_box in zip(likely, sam_boxes, strict=True):
            if sam_box:
                self._differences[proposal.class_name].append(margins_between(sam_box, proposal.box))
        styles = {name: ClassStyle(margins=usual_margins(d)) for name, d in self._differences.items()}

        def tightened(proposal: Proposal, sam_box: Box) -> Proposal:
            box = blended(proposal.box, styles[proposal.class_name].adjusted(sam_box), _SAM_WEIGHT)
            return replace(proposal, box=clipped(box, *image.size))

        # Two boxes on one object have now met, and the answer to one would close both.
        kept: list[Proposal] = []
        for proposal, sam_box in zip_longest(proposals, sam_boxes):
            moved = tightened(proposal, sam_box) if sam_box else proposal
            rivals = (other.box for other in kept[: len(likely)] if other.class_name == proposal.class_name)
            if all(iou(moved.box, box) < SAME_SUGGESTION for box in rivals):
                kept.append(moved)
        return kept


def blended(box: Box, other: Box, share: float) -> Box:
    """That share of the way to the other."""
    return Box(*(box + share * np.subtract(other, box)).tolist())


def voted_box(image: PreparedImage, proposed: Box) -> Box | None:
    """A weighted mean of the boxes of SAM's masks."""
    votes = [
        (prior + mask.predicted_iou + _STABILITY * mask.stability + _LIKE_PROPOSAL * fit, *mask.box)
        for mask, prior in zip(image.masks_for(proposed), _MASK_PRIORS, strict=True)
        if mask and np.isfinite(prior) and (fit := iou(mask.box, proposed)) >= _SAME_OBJECT
    ]
    if not votes:
        return None
    table = np.array(votes)
    return Box(*np.average(table[:, 1:], axis=0, weights=np.exp(table[:, 0] / _TEMPERATURE)).tolist())
