"""Growing the trees over unlabelled photos: each leaf's look-alikes, and new branches for what none covers.

A detection far below the threshold counts too, since a model is least sure of the looks that it has not met.
docs/method/labelling.md gives the method.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from hdpm_core.backbones.store import Store
from hdpm_core.backbones.weights import prepare_weights
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.images import read_image
from hdpm_core.labelling.looks import BACKBONE, Looks
from hdpm_core.labelling.survey import Branch, Find, Survey, in_turns, scene_of
from hdpm_core.model.inference import run_on_images
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.model.tree import NEW_ID, Sample, Tree
from hdpm_core.ops.detections import Detections

_KNOWN_IMAGES, _IMAGES_PER_LEAF = 300, 5  # whose boxes stand for the leaves: whichever is more
# In cosine distances. The usual one is a labelled box's from the nearest of its class in another image.
_COVERED, _ONE_BRANCH = 1.3, 1.5  # times the usual one
_LEAST_USUAL, _GUESSED_USUAL = 0.12, 0.25  # the second is for a class that only one image shows
_MOST_MEASURED, _MOST_CLUSTERED, _MOST_BRANCHES = 1000, 2000, 8
_FIRST_BATCH, _LARGEST_BATCH = 32, 1024  # images, after which there is more to show


def surveys(
    model: Model, trees: Mapping[str, Tree], images: Sequence[ImageRecord], monitor: Monitor
) -> Iterator[Survey]:
    """Of ever more of the images, and at last of all. One that cannot be read gives a `Notice`."""
    prepare_weights(BACKBONE.weights, monitor)
    trees, store = {name: trees[name] for name in model.class_names if name in trees}, Store()
    sides = [math.sqrt(sample.box.area) for tree in trees.values() for sample in tree.samples]
    looks = Looks.at_scale_of(model, median(sides) / (model.trained_side or math.inf) or 1, store)
    classes = _known_looks(trees, looks, monitor)

    def search(pixels: np.ndarray, options: DetectOptions) -> tuple[Detections, np.ndarray]:
        found = model.predict(pixels, options)
        among_best = 2 * found.confidence >= found.confidence.max(initial=0)
        found = found[among_best | found.reach(model.thresholds)]
        return found, looks.of(pixels, found.xyxy)

    options = DetectOptions(model.lowest_score, store=store, keep_unfamiliar=True)
    outcomes = run_on_images(model, search, images, options, monitor, "Searching the photos")
    due = _FIRST_BATCH
    for done, (image, outcome) in enumerate(zip(images, outcomes, strict=True), start=1):
        if isinstance(outcome, HdpmError):
            monitor.report(Notice(str(outcome)))
        elif isinstance(outcome, Exception):
            raise outcome
        else:
            found, vectors = outcome.detections
            for detection, vector in zip(found.to_list(), vectors, strict=True):
                if detection.class_name in classes and (find := Find(image, detection)).is_open_in(image):
                    classes[detection.class_name].add(find, vector)
        if done in (due, len(images)):
            branches = (b for name, own in classes.items() for b in own.branches(name, model.threshold(name)))
            yield Survey(tuple(sorted(branches, key=lambda branch: -branch.promise)), done)
            due += min(due, _LARGEST_BATCH)


class _Placed(NamedTuple):
    find: Find
    leaf: str  # of the nearest labelled box
    distance: float  # from that
    look: np.ndarray | None  # kept only if the leaf does not cover it


class ClassLooks:
    """One class's labelled boxes (n, d), with the leaf and the image of each, and the finds beside them."""

    def __init__(self, looks: np.ndarray, leaves: Sequence[str], images: Sequence[str]) -> None:
        self._looks, self._leaves = looks, leaves
        numbers = np.unique(images, return_inverse=True)[1]
        some = slice(None, None, 1 + len(looks) // _MOST_MEASURED)
        nearest = np.where(numbers[some, None] == numbers, -1, looks[some] @ looks.T).max(axis=1)
        self._usual = max(1 - float(np.median(nearest)), _LEAST_USUAL) if numbers.any() else _GUESSED_USUAL
        self._placed: list[_Placed] = []

    def add(self, find: Find, look: np.ndarray) -> None:
        cosines = self._looks @ look
        distance, leaf = 1 - float(cosines.max()), self._leaves[cosines.argmax()]
        self._placed.append(
            _Placed(find, leaf, distance, look if distance > _COVERED * self._usual else None)
        )

    def branches(self, name: str, threshold: float) -> list[Branch]:
        """Groups beyond the most promising wait for a later search."""
        uncovered = sorted((e for e in self._placed if e.look is not None), key=lambda each: -each.distance)
        groups = sorted(self._groups(uncovered[:_MOST_CLUSTERED]), key=_promise, reverse=True)[
            :_MOST_BRANCHES
        ]
        by_leaf = defaultdict(list)
        for each in sorted(self._placed, key=lambda each: -each.find.detection.score):
            if each.look is None and each.find.detection.score >= threshold:
                by_leaf[each.leaf].append(each.find)
        return [
            *(
                Branch(name, f"{NEW_ID}.{number}", tuple(each.find for each in group), _promise(group))
                for number, group in enumerate(groups, start=1)
            ),
            *(Branch(name, leaf, tuple(finds)) for leaf, finds in by_leaf.items()),
        ]

    def _groups(self, placed: Sequence[_Placed]) -> Iterator[list[_Placed]]:
        from scipy.cluster.hierarchy import fcluster, linkage

        looks, labels = np.array([each.look for each in placed]), np.zeros(len(placed))
        if len(placed) > 1:
            distances = (1 - looks @ looks.T)[np.triu_indices(len(looks), 1)].clip(min=0)
            labels = fcluster(linkage(distances, "average"), _ONE_BRANCH * self._usual, "distance")
        for rows in (np.flatnonzero(labels == label) for label in np.unique(labels)):
            confidences = np.array([placed[row].find.detection.score for row in rows.tolist()])
            typicality = looks[rows] @ looks[rows].mean(axis=0) * confidences**0.1
            yield [placed[row] for row in rows[np.argsort(-typicality, kind="stable")]]


def _promise(group: Sequence[_Placed]) -> float:
    """A second scene shows that a look is no accident. More add nothing, or rare kinds would come last."""
    scenes, confidence = {scene_of(e.find.image) for e in group}, fmean(e.find.detection.score for e in group)
    return fmean(each.distance for each in group) * min(len(scenes), 2) * confidence**0.2


def _known_looks(trees: Mapping[str, Tree], looks: Looks, monitor: Monitor) -> dict[str, ClassLooks]:
    """A class whose training images are all gone is passed over."""
    by_leaf = {
        (name, node.id): [tree.samples[index] for index in tree.kept_in(node)]
        for name, tree in trees.items()
        for node in tree.nodes.values()
        if not tree.children(node.id)
    }
    most = max(_KNOWN_IMAGES, _IMAGES_PER_LEAF * len(by_leaf))
    drawn = dict.fromkeys(sample.image for sample in in_turns(by_leaf.values()))
    by_image: dict[str, list[tuple[str, str, Sample]]] = {name: [] for name in islice(drawn, most)}
    for (name, leaf), samples in by_leaf.items():
        for sample in (sample for sample in samples if sample.image in by_image):
            by_image[sample.image].append((name, leaf, sample))

    def describe(boxes: Sequence[tuple[str, str, Sample]]) -> Iterable[np.ndarray]:
        try:
            pixels = read_image(boxes[0][2].path, upright=boxes[0][2].upright)
        except HdpmError:
            return []
        return looks.of(pixels, np.array([sample.box for *_, sample in boxes]))

    rows, described = defaultdict(list), monitor.map(describe, list(by_image.values()), "Studying the leaves")
    for boxes, vectors in zip(by_image.values(), described, strict=True):
        for (name, leaf, sample), vector in zip(boxes, vectors, strict=False):
            rows[name].append((vector, leaf, sample.image))
    columns = {name: zip(*own, strict=True) for name, own in rows.items()}
    return {name: ClassLooks(np.array(vectors), *rest) for name, (vectors, *rest) in columns.items()}
