"""Which of an image's labels a detector of some classes learns from, and as what."""

from collections.abc import Sequence

import numpy as np

from hdpm_core.data.dataset import ImageRecord, Label

IGNORE = -1  # in place of a class: a region that is neither an object to learn nor background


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
