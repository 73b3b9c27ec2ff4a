"""The training examples that look most like a detection."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.hierarchy.node_config import learnt_samples
from hdpm_core.classic.vsn.descriptors import dense_sift, layout
from hdpm_core.data.images import crop, read_image
from hdpm_core.model.tree import Sample, Tree

_MOST_COMPARED = 400  # spread from a node's typical members to its odd ones; bounds the wait


@dataclass(frozen=True, eq=False)
class SimilarExamples:
    """One node's examples (n,) whose images can still be read, each with a vector (n, d) of its look."""

    samples: tuple[Sample, ...]
    looks: np.ndarray

    @staticmethod
    def of(tree: Tree, node_id: str, monitor: Monitor) -> "SimilarExamples":
        members = learnt_samples(tree.nodes[node_id], tree)
        by_image = defaultdict(list)
        for index in members[:: 1 + (len(members) - 1) // _MOST_COMPARED]:
            by_image[tree.samples[index].image].append(tree.samples[index])
        looks = dict(pair for pairs in monitor.map(_describe, list(by_image.values())) for pair in pairs)
        return SimilarExamples(tuple(looks), np.array(list(looks.values())))

    def nearest(self, pixels: np.ndarray, count: int) -> list[Sample]:
        """For an RGB crop, facing either way. The nearest first."""
        if not self.samples:
            return []
        queries = (_look(pixels), _look(pixels[:, ::-1]))
        distances = np.min([np.linalg.norm(self.looks - query, axis=1) for query in queries], axis=0)
        return [self.samples[index] for index in np.argsort(distances, kind="stable")[:count]]


def _describe(samples: list[Sample]) -> list[tuple[Sample, np.ndarray]]:
    """Of one image."""
    try:
        image = read_image(samples[0].path, upright=samples[0].upright)
    except HdpmError:
        return []
    return [(sample, _look(crop(image, sample.box))) for sample in samples]


def _look(pixels: np.ndarray) -> np.ndarray:
    return layout(dense_sift(pixels))
