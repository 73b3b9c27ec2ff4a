"""The five kinds of mistake: for each, where an image may have one, how likely that is, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from hdpm_core.data.boxes import Box, overlap
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.metrics.matching import MIN_IOU
from hdpm_core.ops.boxes import box_ioa, box_iou
from hdpm_core.review.odds import PRIOR, of_misplacement, omission, probability
from hdpm_core.review.sightings import Find, Sighting, shared_most
from hdpm_core.review.suspects import Kind

_SAME_OBJECT = 0.6  # the overlap from which two boxes may be of one object
_WELL_PLACED = 0.7


@dataclass(frozen=True)
class Doubt:
    kind: Kind
    class_name: str
    box: Box
    label_key: str | None
    log_odds: float
    reason: str
    node: int
    proposed_box: Box | None = None
    proposed_class: str | None = None


def doubts_in(record: ImageRecord, sightings: Sequence[Sighting]) -> Iterator[Doubt]:
    settled = {label.key for label in record.labels if label.kept or label.ignored}
    for seen in sightings:
        others = [label for label in record.labels if label.class_name != seen.class_name and label.usable]
        for doubts in (
            _no_object(seen),
            _badly_placed(seen),
            _duplicates(seen, record),
            _wrong_class(seen, others, sightings),
            _missing(seen, others, record),
        ):
            yield from (doubt for doubt in doubts if doubt.label_key not in settled)


def _no_object(seen: Sighting) -> Iterator[Doubt]:
    for label in seen.labels:
        if measure := seen.measures.get(label.key):
            reason = f"A model that never saw this image finds no “{seen.class_name}” here"
            if not np.isfinite(measure.row["margin"]):
                reason = "This box is too small or too thin for the model to judge"
            elif measure.row["ablated"] > 0.5:
                reason += ", and training mostly set the box aside"
            elif measure.row["isolation"] > 0.75:
                reason += ", and few other boxes look like it"
            yield _about(label, Kind.NO_OBJECT, PRIOR + measure.emptiness, f"{reason}.", measure.row["node"])


def _badly_placed(seen: Sighting) -> Iterator[Doubt]:
    for label in seen.labels:
        measure, find = seen.measures.get(label.key), seen.partners.get(label.key)
        if measure is None or find is None:
            continue
        if (fit := overlap(label.box, find.box)) * measure.slack < _WELL_PLACED:
            log_odds = of_misplacement(fit * measure.slack, find.log_odds, measure.emptiness)
            found = f"“{seen.class_name}” ({_sure(find)})"
            reason = f"The model finds {found}, but this box overlaps it by only {fit:.0%}."
            node = find.node or measure.row["node"]
            yield _about(label, Kind.BADLY_PLACED, log_odds, reason, node, proposed_box=find.box)


def _duplicates(seen: Sighting, record: ImageRecord) -> Iterator[Doubt]:
    """Of two boxes on one object, the one that the model likes less; a repeat of a box comes after it."""

    def margin(label: Label) -> float:
        return seen.measures[label.key].row["margin"] if label.key in seen.measures else -np.inf

    labels = sorted(
        (label for label in record.labels if label.class_name == seen.class_name), key=margin, reverse=True
    )
    boxes = _boxes(labels)
    for label, fit in zip(labels, np.tril(box_iou(boxes, boxes), -1).max(axis=1, initial=0), strict=True):
        if fit >= _SAME_OBJECT:
            log_odds = float(np.interp(fit, (_SAME_OBJECT, 1), (PRIOR, 5)))
            reason = f"Another “{seen.class_name}” box overlaps this one by {fit:.0%}."
            node = seen.measures[label.key].row["node"] if label.key in seen.measures else 0
            yield _about(label, Kind.DUPLICATE, log_odds, reason, node)


def _wrong_class(seen: Sighting, others: list[Label], sightings: Sequence[Sighting]) -> Iterator[Doubt]:
    """Boxes of other classes that look like this one."""
    for label in others:
        own = next((other for other in sightings if other.class_name == label.class_name), None)
        if label.box not in seen.others or (own is not None and label.key not in own.measures):
            continue  # the user has drawn or changed it since
        find = seen.others[label.box]
        # Where a box of this class lies too, as a bicycle's does under its rider's, the look is explained.
        beside = max((overlap(label.box, other.box) for other in seen.labels), default=0)
        log_odds = PRIOR + find.log_odds - float(np.interp(beside, (0.3, 0.6), (0, 8)))
        if own is not None:
            log_odds += 2 + float(np.clip(own.measures[label.key].emptiness, -6, 6))
            log_odds += seen.odds.of_size(label.box.area) - own.odds.of_size(label.box.area)
        reason = (
            f"It is labelled “{label.class_name}”, but the model finds “{seen.class_name}” ({_sure(find)})."
        )
        yield _about(label, Kind.WRONG_CLASS, log_odds, reason, find.node, proposed_class=seen.class_name)


def _missing(seen: Sighting, others: list[Label], record: ImageRecord) -> Iterator[Doubt]:
    if not record.is_complete_for(seen.class_name):
        return
    found = _boxes(seen.strays)
    is_free = (
        (box_iou(found, _boxes(seen.labels)).max(axis=1, initial=0) < MIN_IOU)
        & (box_iou(found, _boxes(others)).max(axis=1, initial=0) < _SAME_OBJECT)
        # A difficult box may stand for a crowd.
        & (box_ioa(found, _boxes([each for each in seen.labels if each.ignored])) <= 0.5).all(axis=1)
    )
    for find in compress(seen.strays, is_free):
        if not record.is_dismissed(seen.class_name, find.box):
            log_odds = PRIOR + find.log_odds + omission(shared_most(find.box, seen.labels))
            reason = f"The model finds “{seen.class_name}” here ({_sure(find)}), but it has no box."
            yield Doubt(Kind.MISSING, seen.class_name, find.box, None, log_odds, reason, find.node)


def _boxes(items: Sequence[Label | Find]) -> np.ndarray:
    return np.array([item.box for item in items]).reshape(-1, 4)


def _about(
    label: Label,
    kind: Kind,
    log_odds: float,
    reason: str,
    node: int,
    *,
    proposed_box: Box | None = None,
    proposed_class: str | None = None,
) -> Doubt:
    return Doubt(
        kind,
        label.class_name,
        label.box,
        label.key,
        log_odds,
        reason,
        int(node),
        proposed_box,
        proposed_class,
    )


def _sure(find: Find) -> str:
    return f"{np.clip(probability(find.log_odds), 0.01, 0.99):.0%} sure"
