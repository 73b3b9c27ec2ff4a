"""The live model's choices: which images to learn from, which to ask for next, and how sure to be."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from heapq import nlargest

import numpy as np

from hdpm_core.data.boxes import iou
from hdpm_core.data.dataset import SAME_SUGGESTION, Dataset, ImageRecord
from hdpm_core.data.editing.proposals import Proposal, takes_proposals
from hdpm_core.labelling.pool import Pool

# An update sees images of so many tokens in all, so that its time does not grow with the dataset.
_UPDATE_TOKENS, _UPDATE_IMAGES = 24_000, (14, 40)
_NEWEST_IMAGES = 4
_RECENT_IMAGES = 100  # the rest are drawn from these, whose features are soon all cached

_EASY_IMAGES = 3  # so many are finished before the uncertain ones come
_BOXES_OF_A_CLASS = 3  # that count in one image. A crowd of one class teaches little more, and costs more
_NOTHING_FOUND = 1.0  # bits: the image may show what the model has never seen
_LIKELY = 0.3

USUAL_THRESHOLD = 0.5
_THRESHOLDS = (0.25, 0.8)
_RIGHT_IOU = 0.75
_PRIOR = np.array([2.0, 0.0]), np.array([2.0, 0.5])  # centre and precision of the slope and the intercept


def sample_training_images(images: Sequence[ImageRecord], tokens: float, seed: int) -> list[ImageRecord]:
    """From images of so many `tokens` each, in the order of their last change.

    The newest are taken, and one for each class, which the model would otherwise drop. The rest are a draw
    that favours rare classes.
    """
    count = int(np.clip(_UPDATE_TOKENS / tokens, *_UPDATE_IMAGES))
    shown = [
        {label.class_name for label in image.labels if label.usable and not label.ignored} for image in images
    ]
    showing = Counter(name for names in shown for name in names)
    recent, rng = range(len(images))[-_RECENT_IMAGES:], np.random.default_rng(seed)
    ranks = {
        place: rng.random() * math.sqrt(min((showing[name] for name in shown[place]), default=len(images)))
        for place in recent
    }
    chosen = set(recent[-_NEWEST_IMAGES:])
    for name in sorted(showing):
        places = (place for place, names in enumerate(shown) if name in names)
        chosen.add(
            min(
                places,
                key=lambda p: (not images[p].is_complete_for(name), p not in chosen, ranks.get(p, np.inf)),
            )
        )
    for place in sorted(ranks, key=ranks.__getitem__):
        if len(chosen) < count:
            chosen.add(place)
    return [images[place] for place in sorted(chosen)]


def most_useful(
    pool: Pool,
    predicted: Mapping[str, Sequence[Proposal]],
    finished: Sequence[ImageRecord],
    count: int,
    but: Container[str],
) -> list[str]:
    """Uncertainty sampling among the nearby images, after a few easy ones.

    Test images are not ranked by the model. They come in order, as often as keeps up their share.
    """
    candidates = [image for image in pool.nearby() if image.name not in but]
    tests = [i.name for i in candidates if not takes_proposals(i) and i.name not in pool.skipped]
    due = tests[: _test_images_due(pool.dataset, count)] if predicted else []
    box_counts, finished_groups = pool.dataset.class_counts(), {image.group for image in finished}

    def priority(image: ImageRecord) -> tuple[float, ...]:
        if (found := predicted.get(image.name)) is None:
            value = 0.0
        elif len(finished) < _EASY_IMAGES:
            value = _mean_confidence(found)
        else:
            value = _uncertainty(found, box_counts)
        # What the user has passed over, or has finished before a class was added, can wait.
        waits = image.name in pool.skipped or image.checked
        is_novel = not (image.group and image.group in finished_groups)
        return not waits, image.name in due, is_novel, found is not None, value

    return [image.name for image in nlargest(count, candidates, key=priority)]


def _test_images_due(dataset: Dataset, count: int) -> int:
    """Among the next `count` images, for the test split to have its share of the finished ones."""
    tests = sum(images for state, images in dataset.census.states.items() if state.split == "test")
    finished = dataset.split_counts()
    return max((sum(finished.values()) + count) * tests // len(dataset.images) - finished.get("test", 0), 0)


def _mean_confidence(proposals: Iterable[Proposal]) -> float:
    """How sure the model is of the boxes that it thinks likely, or 0 if there is none."""
    likely = [probability for proposal in proposals if (probability := proposal.confidence or 0) >= _LIKELY]
    return sum(likely) / max(len(likely), 1)


def _uncertainty(proposals: Iterable[Proposal], box_counts: Mapping[str, int]) -> float:
    """What the answers would teach: the entropy of each class's least certain boxes, more for a rare one."""
    by_class: dict[str, list[float]] = {}
    for proposal in proposals:
        by_class.setdefault(proposal.class_name, []).append(_entropy(proposal.confidence or 0.5))
    if not by_class:
        return _NOTHING_FOUND / math.sqrt(1 + min(box_counts.values(), default=0))
    return sum(
        sum(sorted(bits)[-_BOXES_OF_A_CLASS:]) / math.sqrt(1 + box_counts.get(name, 0))
        for name, bits in by_class.items()
    )


def break_even(answered: Iterable[tuple[ImageRecord, Sequence[Proposal]]]) -> float:
    """The confidence from which a proposal has been right more often than wrong, in these finished images.

    A right one saves the user an action, and a wrong one costs one. One that is loose or of the wrong class
    does neither, since the user's own box replaces it. The proposals must be from before the model learnt
    from their image.
    """
    from hdpm_core.solvers.logistic import logistic_regression

    rows = []
    for image, proposals in answered:
        for proposal in proposals:
            labelled = (label.box for label in image.labels if label.class_name == proposal.class_name)
            fit = max((iou(box, proposal.box) for box in labelled), default=0.0)
            loose = fit < _RIGHT_IOU and (fit >= SAME_SUGGESTION or proposal.is_contradicted(image.labels))
            if proposal.confidence and image.is_complete_for(proposal.class_name) and not loose:
                rows.append(
                    (math.log(proposal.confidence / (1.001 - proposal.confidence)), 1.0, fit >= _RIGHT_IOU)
                )
    table = np.reshape(rows, (-1, 3))
    slope, intercept = logistic_regression(table[:, :2], 0.0, table[:, 2], *_PRIOR)
    return float(np.clip(1 / (1 + np.exp(intercept / max(slope, 0.5))), *_THRESHOLDS))


def _entropy(probability: float) -> float:
    return -sum(p * math.log2(p) for p in (probability, 1 - probability) if p > 0)
