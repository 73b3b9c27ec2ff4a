"""The five kinds of mistake: for each, where an image may have one, how likely that is, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.data.boxes import Box, covered_shares, overlap, overlaps
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.review.odds import PRIOR, probability
from hdpm_core.review.sightings import Find, Sighting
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
        for doubts in (_no_object(seen), _badly_placed(seen), _duplicates(seen, record)):
            yield from (doubt for doubt in doubts if doubt.label_key not in settled)
        for find in seen.strays:
            others = [
                label for label in record.labels if label.class_name != seen.class_name and label.usable
            ]
            label = max(others, key=lambda label: overlap(label.box, find.box), default=None)
            if label is None or overlap(label.box, find.box) < _SAME_OBJECT:
                yield from _missing(seen, find, record)
            elif label.key not in settled and label.box in seen.others:
                yield from _wrong_class(seen, find, label, sightings)


def _no_object(seen: Sighting) -> Iterator[Doubt]:
    for label in seen.labels:
        if (measure := seen.measures.get(label.key)) and np.isfinite(measure.emptiness):
            reason = f"A model that never saw this image finds no {seen.class_name} here"
            if measure.row["ablated"] > 0.5:
                reason += ", and training mostly set the box aside"
            elif measure.row["isolation"] > 0.75:
                reason += ", and few other boxes look like it"
            yield _about(label, Kind.NO_OBJECT, PRIOR + measure.emptiness, f"{reason}.", measure.row["node"])


def _badly_placed(seen: Sighting) -> Iterator[Doubt]:
    for label in seen.labels:
        measure, find = seen.measures.get(label.key), seen.partners.get(label.key)
        if measure is None or find is None or not np.isfinite(measure.emptiness):
            continue
        if (fit := overlap(label.box, find.box)) < _WELL_PLACED:
            log_odds = PRIOR + seen.odds.misplacement(fit, find.log_odds, measure.emptiness)
            reason = f"The model finds {_named(seen, find)} that this box overlaps by only {fit:.0%}."
            node = find.node or measure.row["node"]
            yield _about(label, Kind.BADLY_PLACED, log_odds, reason, node, proposed_box=find.box)


def _duplicates(seen: Sighting, record: ImageRecord) -> Iterator[Doubt]:
    """Of two boxes on one object, the one that the model likes less; a repeat of a box comes after it."""

    def margin(label: Label) -> float:
        return seen.measures[label.key].row["margin"] if label.key in seen.measures else -np.inf

    labels = sorted(
        (label for label in record.labels if label.class_name == seen.class_name), key=margin, reverse=True
    )
    boxes = np.array([label.box for label in labels]).reshape(-1, 4)
    for label, fit in zip(labels, np.tril(overlaps(boxes, boxes), -1).max(axis=1, initial=0), strict=True):
        if fit >= _SAME_OBJECT:
            log_odds = float(np.interp(fit, (_SAME_OBJECT, 1), (PRIOR, 5)))
            reason = f"Another {seen.class_name} box overlaps this one by {fit:.0%}."
            node = seen.measures[label.key].row["node"] if label.key in seen.measures else 0
            yield _about(label, Kind.DUPLICATE, log_odds, reason, node)


def _wrong_class(seen: Sighting, find: Find, label: Label, sightings: Sequence[Sighting]) -> Iterator[Doubt]:
    own = next((other for other in sightings if other.class_name == label.class_name), None)
    if own is None:
        emptiness = -1.0
    elif label.key in own.measures:
        emptiness = own.measures[label.key].emptiness
    else:
        return
    log_odds = PRIOR + find.log_odds + 2 + float(np.clip(emptiness, -6, 6))
    reason = f"It is labelled {label.class_name}, but the model finds {_named(seen, find)} in this box."
    yield _about(label, Kind.WRONG_CLASS, log_odds, reason, find.node, proposed_class=seen.class_name)


def _missing(seen: Sighting, find: Find, record: ImageRecord) -> Iterator[Doubt]:
    if not record.is_complete_for(seen.class_name) or record.is_dismissed(seen.class_name, find.box):
        return
    boxes, found = np.array([label.box for label in seen.labels]).reshape(-1, 4), np.array([find.box])
    covered = covered_shares(found, boxes)[0]
    crowds = np.array([label.ignored for label in seen.labels], bool)
    if overlaps(found, boxes).max(initial=0) < 0.5 and covered[crowds].max(initial=0) <= 0.5:
        shared = max(covered.max(initial=0), covered_shares(boxes, found).max(initial=0))
        log_odds = PRIOR + 1 + find.log_odds - 3 * shared**2
        reason = f"The model finds {_named(seen, find)} here that has no box."
        yield Doubt(Kind.MISSING, seen.class_name, find.box, None, log_odds, reason, find.node)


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


def _named(seen: Sighting, find: Find) -> str:
    return f"a {seen.class_name} ({min(probability(find.log_odds), 0.99):.0%} sure)"
