"""Knowing a dataset again after it has been moved or renamed."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from hdpm_core.data.dataset import Dataset
from hdpm_core.hierarchy.tree import Sample

if TYPE_CHECKING:
    from hdpm_core.io.run_folder import Run

Landmarks = dict[str, str]  # the paths of a few images, by their fingerprints
_LANDMARKS = 16


def landmarks_of(dataset: Dataset) -> Landmarks:
    step = -(-len(dataset.images) // _LANDMARKS)
    return {image.fingerprint: str(image.path) for image in dataset.images[::step]}


def has_moved(landmarks: Landmarks, fingerprints: set[str]) -> bool:
    """Whether most of the images are among `fingerprints` and gone from their old places, unlike a copy's."""
    found = [path for fingerprint, path in landmarks.items() if fingerprint in fingerprints]
    gone = sum(not os.path.exists(path) for path in found)  # noqa: PTH110 (unlike Path.exists, it never raises)
    return 2 * gone > len(landmarks)


def relocated(run: "Run", dataset: Dataset | None) -> "Run":
    """The run with its samples' images where the dataset now has them. Its files are left as they are."""
    if dataset is None or dataset.root == run.dataset_path:
        return run
    paths = {image.name: image.path for image in dataset.images}

    def moved(sample: Sample) -> Sample:
        return replace(sample, path=paths.get(sample.image, sample.path))

    trees = {name: replace(tree, samples=tuple(map(moved, tree.samples))) for name, tree in run.trees.items()}
    return replace(run, dataset_path=dataset.root, trees=trees)
