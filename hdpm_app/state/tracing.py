"""Finds the label that a run's sample stood for, in a dataset that may have been edited since."""

from collections.abc import Sequence

import numpy as np

from hdpm_core.data.boxes import overlaps
from hdpm_core.data.dataset import Label
from hdpm_core.hierarchy.tree import Sample

_LEAST_OVERLAP = 0.25


def trace(samples: Sequence[Sample], labels: Sequence[Label], class_name: str) -> dict[Sample, str]:
    """The key of each sample's label, given all the samples and all the labels of one image.

    A sample's own `label_key` is no proof, since keys are dealt anew when a saved dataset is opened. So the
    boxes decide, closest pair first, and no label serves twice. A sample whose box is gone gets no entry.
    """
    if not samples or not labels:
        return {}
    closeness = overlaps(np.array([each.box for each in samples]), np.array([each.box for each in labels]))
    pairs = []
    for row, sample in enumerate(samples):
        for column, label in enumerate(labels):
            same_class, same_key = label.class_name == class_name, label.key == sample.label_key
            # Training never saw a difficult or unusable neighbour, so no sample would claim it by right.
            trainable = same_class and label.usable and not label.ignored
            if label.box == sample.box or (trainable and closeness[row, column] >= _LEAST_OVERLAP):
                pairs.append(((closeness[row, column], same_class, trainable, same_key), sample, label.key))
    found: dict[Sample, str] = {}
    for _, sample, key in sorted(pairs, key=lambda pair: pair[0], reverse=True):
        if sample not in found and key not in found.values():
            found[sample] = key
    return found
