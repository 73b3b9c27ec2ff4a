"""An image's labels as training sees them."""

import hashlib
from collections.abc import Sequence

import numpy as np

from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.two_stage.data.views import IGNORE


def labels_of(record: ImageRecord, names: Sequence[str]) -> list[Label]:
    """An excluded box is no background for any class, since its class may be what is wrong with it."""
    return [
        label for label in record.labels if label.usable and (label.class_name in names or label.excluded)
    ]


def class_ids(record: ImageRecord, names: Sequence[str]) -> np.ndarray:
    return np.array(
        [IGNORE if label.ignored else names.index(label.class_name) for label in labels_of(record, names)],
        int,
    )


def labels_digest(record: ImageRecord, names: Sequence[str]) -> str:
    labels = [
        (label.class_name, [*map(float, label.box)], label.ignored) for label in labels_of(record, names)
    ]
    return hashlib.sha256(ascii((labels, [*filter(record.is_complete_for, names)])).encode()).hexdigest()[:16]
