"""An image's labels as training sees them."""

import hashlib
from collections.abc import Sequence

from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.targets import labels_of


def labels_digest(record: ImageRecord, names: Sequence[str]) -> str:
    labels = [
        (label.class_name, [*map(float, label.box)], label.ignored) for label in labels_of(record, names)
    ]
    return hashlib.sha256(ascii((labels, [*filter(record.is_complete_for, names)])).encode()).hexdigest()[:16]
