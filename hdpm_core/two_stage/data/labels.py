"""An image's labels as training sees them."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.targets import labels_of


def labels_digest(record: ImageRecord, names: Sequence[str]) -> str:
    labels = [
        (label.class_name, [*map(float, label.box)], label.ignored) for label in labels_of(record, names)
    ]
    return hashlib.sha256(ascii((labels, [*filter(record.is_complete_for, names)])).encode()).hexdigest()[:16]


def smaller_share(records: Sequence[ImageRecord], names: Sequence[str]) -> float | None:
    """The side of the smaller objects, in their images'. A rare class counts for more than its share."""
    rows = [
        (math.sqrt(label.box.area / (record.width * record.height)), names.index(label.class_name))
        for record in records
        for label in labels_of(record, names)
        if not label.ignored
    ]
    if not rows:
        return None
    shares, classes = map(np.array, zip(*rows, strict=True))
    weights = np.bincount(classes)[classes] ** -0.5
    return max(float(np.quantile(shares, 0.2, weights=weights, method="inverted_cdf")), 1e-6)


def usual_side(records: Sequence[ImageRecord]) -> float:
    """Of the larger images: the square root of their area."""
    return float(np.percentile([math.sqrt(record.width * record.height) for record in records], 80))
