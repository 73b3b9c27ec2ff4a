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
from hdpm_core.labelling.class_style import ClassStyle, Margins, margins_between, usual_margins
from hdpm_core.labelling.clicks import PreparedImage

_PULL = 0.7  # of the way to SAM's box
_LEAST_CONFIDENCE, _MOST_BOXES = 0.3, 50  # each takes two runs of SAM's decoder
_REMEMBERED = 100  # of a class's differences

# The terms of a mask's vote, beside its predicted IoU.
_LIKE_PROPOSAL, _STABILITY, _TEMPERATURE = 0.3, 0.5, 0.1
# Of `PreparedImage.readings`. Two give parts, and a box as the prompt tends to keep its own wrong edges.
_BY_READING = (0.0, -np.inf, -np.inf, 0.0, 0.15, 0.15, 0.15)
_SAME_OBJECT = 0.4  # IoU


class Tightener:
    """How the model's boxes of a class usually differ from SAM's is the user's style, so that is kept."""

    def __init__(self) -> None:
        self._differences: dict[str, deque[Margins]] = defaultdict(partial(deque, maxlen=_REMEMBERED))

    def tighten(
        self, proposals: Sequence[Proposal], image: PreparedImage, monitor: Monitor
    ) -> list[Proposal]:
        """They come with the likeliest first."""
        likely = list(takewhile(lambda each: each.reaches(_LEAST_CONFIDENCE), proposals[:_MOST_BOXES]))
        outlines = list(monitor.map(partial(_outline, image), [each.box for each in likely]))
        for each, outline in zip(likely, outlines, strict=True):
            if outline:
                self._differences[each.class_name].append(margins_between(outline, each.box))
        styles = {name: ClassStyle(margins=usual_margins(own)) for name, own in self._differences.items()}

        def pulled(each: Proposal, outline: Box) -> Proposal:
            way = np.subtract(styles[each.class_name].adjusted(outline), each.box)
            return replace(each, box=clipped(Box(*(each.box + _PULL * way).tolist()), *image.size))

        # Two boxes on one object have now met, and the answer to one would close both.
        kept: list[Proposal] = []
        for each, outline in zip_longest(proposals, outlines):
            moved = pulled(each, outline) if outline else each
            rivals = (other.box for other in kept[: len(likely)] if other.class_name == each.class_name)
            if all(iou(moved.box, box) < SAME_SUGGESTION for box in rivals):
                kept.append(moved)
        return kept


def _outline(image: PreparedImage, proposed: Box) -> Box | None:
    """A weighted mean of the boxes of SAM's masks."""
    votes = [
        (prior + mask.predicted_iou + _STABILITY * mask.stability + _LIKE_PROPOSAL * fit, *mask.box)
        for mask, prior in zip(image.readings(proposed), _BY_READING, strict=True)
        if mask and np.isfinite(prior) and (fit := iou(mask.box, proposed)) >= _SAME_OBJECT
    ]
    if not votes:
        return None
    table = np.array(votes)
    return Box(*np.average(table[:, 1:], axis=0, weights=np.exp(table[:, 0] / _TEMPERATURE)).tolist())
