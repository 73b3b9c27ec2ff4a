"""At what scale to search a picture that is much larger than the training images.

It may be a sharper photo of the same kind of scene, which is best reduced whole. Or it may hold more objects
of about the same size in pixels, as a scan, a slide or a mosaic does. Probes of one training image's size
decide: the better of two scales is the one that is surer of more objects, in a frame that both have seen.

A scale is counted in octaves above the native one, at which objects have as many pixels as in training.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from hdpm_core.data.boxes import Box
from hdpm_core.ops.boxes import box_area, box_centres, box_ioa, clip_boxes
from hdpm_core.ops.detections import Detections

_FINEST = 1  # octave: objects of half the trained size
_PLACES_TO_A_PROBE = 25  # a larger picture is worth more probes
_FEWEST_PROBES = 1, 4  # at the native scale, in a small and in a large picture
_MOST_PROBES = 4, 12  # there, if the reduced picture shows a sure object, and if it does not
_MOST_RIVALS = 2, 8  # at another scale, in a small and in a large picture
_SURE = 0.8
_DECISIVE = 0.9  # the mean confidence at which no other scale is tried
_DOUBTFUL = 0.6
_CLEAR = 1.5  # standard deviations of a count: the difference at which probing ends
# A rival must find so many times the objects, and so many more. Detectors bear a scale that is a little off.
_NATIVE_LEAD, _OTHER_LEAD = (1.15, 0.5), (1.4, 1.0)
_WHOLE_TO_PART = 3.0  # a box of this many times the area is the object, and the smaller a part of it


class Probe(NamedTuple):
    frame: Box
    found: Detections  # in the picture's pixels
    octave: float


@dataclass(eq=False)
class ScaleChoice:
    scan: Callable[[Box, int], Detections]  # a frame at an octave
    fitted: Probe  # the whole picture, reduced
    places: Sequence[Box]  # the picture's content, in pieces of up to `side`
    side: float  # of a probe at the native scale
    threshold: float  # the lowest confidence that the model reports by default
    climbs: bool  # whether octaves other than the native one are tried
    _unproven: bool = field(default=False, init=False)

    def best_octave(self) -> int | None:
        """None if the reduced picture is best."""
        best = self.fitted.found.confidence.max(initial=0)
        places = _spread(self.places)[: _MOST_PROBES[int(best < _SURE)]]
        trials = ((self.fitted, np.array(place)) for place in places)
        probes, won = self._contest(trials, 0, self._worth(*_FEWEST_PROBES), _NATIVE_LEAD)
        if probes and (won or best < _SURE):  # the native scale may show no more than hints
            probes = self._climb(probes)
            won = won or self._beat_fitted(probes)
        if not won:
            probes = self._climb([self.fitted])
        if probes[0] is not self.fitted:
            return int(probes[0].octave)
        # A few objects in a large scan may have escaped every probe, and there is nothing to lose.
        self._unproven = best < self.threshold
        return 0 if self._unproven else None

    def confirms(self, whole: Probe) -> bool:
        """Whether the search at the best octave stands."""
        return not self._unproven or self._beat_fitted([whole])

    def _beat_fitted(self, probes: list[Probe]) -> bool:
        return _wins(np.sum([_evidence(self.fitted, probe) for probe in probes], axis=0), _NATIVE_LEAD)

    def _climb(self, probes: list[Probe]) -> list[Probe]:
        """From octave to octave, while the probes leave doubts and the next ones do better."""
        octave, least = probes[0].octave, self.threshold / 2
        confidence = np.concatenate([probe.found.confidence for probe in probes])
        confidence = confidence[confidence >= least]
        if not (self.climbs and len(confidence) and np.average(confidence, weights=confidence) < _DECISIVE):
            return probes
        octaves = range(math.ceil(self.fitted.octave + 0.5), _FINEST + 1)  # finer than the reduced picture
        if probes[0] is self.fitted:
            others = [other for other in octaves[:1] if other < 0]
        else:  # away from the native scale
            others = [n for n in reversed(octaves) if abs(n - octave) == 1 and abs(n) > abs(octave)]
        for other in others:
            trials = islice(_doubts(probes, least), self._worth(*_MOST_RIVALS))
            rivals, won = self._contest(trials, other, 1, _OTHER_LEAD)
            if won:
                return self._climb(rivals)
        return probes

    def _contest(
        self, trials: Iterable[tuple[Probe, np.ndarray]], octave: int, fewest: int, lead: tuple[float, float]
    ) -> tuple[list[Probe], bool]:
        """Probes at this octave around the trials' boxes, and whether they beat the trials' own."""
        rivals, evidence = [], np.zeros(2)
        for probe, box in trials:
            rivals.append(self._probe(box, octave))
            evidence += _evidence(probe, rivals[-1])
            if len(rivals) >= fewest and np.ptp(evidence) > _CLEAR * math.sqrt(evidence.sum()):
                break
        return rivals, _wins(evidence, lead)

    def _worth(self, fewest: int, most: int) -> int:
        return min(max(round(len(self.places) / _PLACES_TO_A_PROBE), fewest), most)

    def _probe(self, around: np.ndarray, octave: int) -> Probe:
        size = np.array(self.fitted.frame[2:])
        sides = np.minimum(math.ceil(self.side / 2**octave), size)
        corner = ((around[:2] + around[2:] - sides) // 2).clip(0, size - sides)
        frame = Box(*corner.tolist(), *(corner + sides).tolist())
        return Probe(frame, self.scan(frame, octave), octave)


def _doubts(probes: Sequence[Probe], least: float) -> Iterator[tuple[Probe, np.ndarray]]:
    """Boxes of which the model is least sure either way, and that lie apart."""
    confidence = np.concatenate([probe.found.confidence for probe in probes])
    boxes = [(probe, box) for probe in probes for box in probe.found.xyxy]
    # A box at a frame's edge may be in doubt only because it is cut, so it comes last.
    cut = [np.abs(box - probe.frame).min() < 0.02 * math.sqrt(probe.frame.area) for probe, box in boxes]
    taken: list[np.ndarray] = []
    for row in np.argsort(np.abs(confidence - _DOUBTFUL) + cut, kind="stable"):
        probe, box = boxes[row]
        centre, apart = box_centres(box[None])[0], math.sqrt(probe.frame.area) / 3
        if confidence[row] >= least and all(np.abs(centre - other).max() > apart for other in taken):
            taken.append(centre)
            yield probe, box


def _evidence(first: Probe, second: Probe) -> np.ndarray:
    """How many objects each is sure of, in what both have seen."""
    if first.octave > second.octave:
        return _evidence(second, first)[::-1]
    frame = clip_boxes(np.array(first.frame), np.array(second.frame))
    coarse, fine = (probe.found[probe.found.confidence > 0.5] for probe in (first, second))
    coarse_weights, fine_weights = ((2 * found.confidence - 1) ** 2 for found in (coarse, fine))
    holds = (box_ioa(fine.xyxy, coarse.xyxy) > 0.5) & (fine.class_id[:, None] == coarse.class_id)
    holds &= box_area(coarse.xyxy) > _WHOLE_TO_PART * box_area(fine.xyxy)[:, None]
    fine_weights = (fine_weights - (holds * coarse_weights).max(axis=1, initial=0)).clip(min=0)
    return np.array(
        [coarse_weights @ _in_view(coarse.xyxy, frame), fine_weights @ _in_view(fine.xyxy, frame)]
    )


def _in_view(boxes: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """A mask of the boxes of which the frame shows more than a part, or which fill it."""
    least = np.minimum(box_area(boxes), box_area(frame[None])) / _WHOLE_TO_PART
    return box_area(clip_boxes(boxes, frame)) > least


def _wins(evidence: np.ndarray, lead: tuple[float, float]) -> bool:
    return bool(evidence[1] > lead[0] * evidence[0] + lead[1])


def _spread(places: Sequence[Box]) -> list[Box]:
    """In an order whose every beginning lies all over the list: that of the golden ratio."""
    return [places[rank] for rank in np.argsort(np.argsort((0.5 + np.arange(len(places)) * 0.618034) % 1))]
