"""Finding a run's images and labels again, in a dataset that has been moved or edited since."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hdpm_core.data.dataset import Dataset, Label
from hdpm_core.model.tree import Sample, Tree
from hdpm_core.ops.boxes import box_iou
from hdpm_core.runs.run_folder import Run

_MIN_IOU = 0.25


def relocated(run: Run, dataset: Dataset | None) -> Run:
    """The run with its samples' images where the dataset now has them. Its files are left as they are."""
    if dataset is None or dataset.root == run.dataset_path:
        return run
    paths = {image.name: image.path for image in dataset.images}

    def moved(sample: Sample) -> Sample:
        return replace(sample, path=paths.get(sample.image, sample.path))

    trees = {name: replace(tree, samples=tuple(map(moved, tree.samples))) for name, tree in run.trees.items()}
    return replace(run, dataset_path=dataset.root, trees=trees)


def trace(samples: Sequence[Sample], labels: Sequence[Label], class_name: str) -> dict[Sample, str]:
    """The key of each sample's label, given all the samples and all the labels of one image.

    A sample's own `label_key` is no proof, since keys are dealt anew when a saved dataset is opened. So the
    boxes decide, closest pair first, and no label serves twice. A sample whose box is gone gets no entry.
    """
    if not samples or not labels:
        return {}
    iou = box_iou(np.array([sample.box for sample in samples]), np.array([label.box for label in labels]))
    pairs = []
    for row, sample in enumerate(samples):
        for column, label in enumerate(labels):
            same_class, same_key = label.class_name == class_name, label.key == sample.label_key
            # Training never saw a difficult or unusable neighbour, so no sample would claim it by right.
            trainable = same_class and label.usable and not label.ignored
            if label.box == sample.box or (trainable and iou[row, column] >= _MIN_IOU):
                pairs.append(((iou[row, column], same_class, trainable, same_key), sample, label.key))
    found: dict[Sample, str] = {}
    for _, sample, key in sorted(pairs, key=lambda pair: pair[0], reverse=True):
        if sample not in found and key not in found.values():
            found[sample] = key
    return found


class Tracer:
    """`trace` for all the samples of a tree, worked out an image at a time when it is asked for."""

    def __init__(self, tree: Tree) -> None:
        self._class_name = tree.class_name
        self._samples: dict[str, list[Sample]] = defaultdict(list)
        for sample in tree.samples:
            self._samples[sample.image].append(sample)
        self._traced: dict[str, tuple[tuple[Label, ...], dict[Sample, str]]] = {}  # with the labels seen

    def label_of(self, sample: Sample, dataset: Dataset) -> Label | None:
        labels = dataset.image(sample.image).labels if sample.image in dataset else ()
        seen, keys = self._traced.get(sample.image, (None, {}))
        if seen != labels:
            keys = trace(self._samples[sample.image], labels, self._class_name)
            self._traced[sample.image] = labels, keys
        return next((label for label in labels if label.key == keys.get(sample)), None)
