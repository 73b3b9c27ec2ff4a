"""What the tracks of a video do: appear, cross lines, and stay in zones."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from hdpm_core.counting.counts import Count, Event
from hdpm_core.counting.plan import Plan
from hdpm_core.counting.tracking import Identity, Tracker
from hdpm_core.ops.boxes import box_area, box_centres
from hdpm_core.ops.detections import Detections

_CLEARANCE = 0.1  # of its size, by which an object must pass a line: one that rests on it does not cross
_GRACE = 0.25  # seconds outside a zone that end a stay, for the same reason
_SETTLING = 3.0  # seconds for which a live event waits, so that more of its track decides the class


@dataclass
class _Path:
    """One living track. Zones and lines go by name."""

    events: list[Event] = field(default_factory=list)  # not yet taken
    counted_by: Event | None = None
    sides: dict[str, tuple[float, float]] = field(default_factory=dict)  # `Line.place` when last clear of it
    stays: dict[str, tuple[float, int, float]] = field(
        default_factory=dict
    )  # since; last frame and time in it
    visited: dict[str, Event] = field(default_factory=dict)  # its first entries

    def leaving(self, track: int, zone: str) -> Event:
        since, frame, time = self.stays[zone]
        return Event(frame, time, track, "leaves", zone, time - since)


class Tally:
    """Give it the searched frames in order. Its memory stays level if `take` is called now and then."""

    def __init__(self, plan: Plan, thresholds: Mapping[str, float]) -> None:
        self._plan, self.tracker = plan, Tracker(thresholds)
        self._paths: dict[int, _Path] = {}
        self._ended: list[tuple[int, _Path, Identity]] = []
        self._time = 0.0

    def update(self, found: Detections, frame: int, time: float, size: tuple[int, int]) -> Detections:
        """As `Tracker.update`."""
        plan, seen, self._time = self._plan, self.tracker.update(found, time), time
        assert seen.track is not None
        centres, clearances = box_centres(seen.xyxy), (_CLEARANCE * np.sqrt(box_area(seen.xyxy))).tolist()
        zones = [(zone.name, zone.holds(centres, size).tolist()) for zone in plan.zones]
        lines = [
            (line.name, line.directions, np.transpose(line.place(centres, size)).tolist())
            for line in plan.lines
        ]
        for row, track in enumerate(seen.track.tolist()):
            if (path := self._paths.get(track)) is None:
                path = self._paths[track] = _Path([Event(frame, time, track, "appears")])
                path.counted_by = None if plan.regions else path.events[0]
            for name, inside in zones:
                stay = path.stays.get(name)
                if inside[row]:
                    path.stays[name] = stay[0] if stay else time, frame, time
                    if stay is None:
                        path.events.append(event := Event(frame, time, track, "enters", name))
                        path.visited.setdefault(name, event)
                        path.counted_by = path.counted_by or (None if lines else event)
                elif stay and time - stay[2] > _GRACE:
                    path.events.append(path.leaving(track, name))
                    del path.stays[name]
            for name, directions, places in lines:
                distance, along = places[row]
                before, along_before = path.sides.setdefault(name, (distance, along))
                if abs(distance) > clearances[row]:
                    path.sides[name] = distance, along
                    if (distance > 0) != (before > 0) and (path.stays or not zones):
                        where = along_before + (along - along_before) * before / (before - distance)
                        if 0 <= where <= 1:
                            path.events.append(
                                event := Event(frame, time, track, directions[distance > 0], name)
                            )
                            path.counted_by = path.counted_by or event
        for track, identity in self.tracker.ended.items():
            if (path := self._paths.pop(track, None)) and identity:
                self._ended.append((track, path, identity))
        return seen

    def count(self) -> Count:
        """All that has not been taken, as if the video ended here."""
        return self._count([*self._ended, *self._living()], [], math.inf)

    def take(self) -> Count:
        """What has been settled since the last call. Each object and each event is in one such count."""
        ended, living, until = self._ended, self._living(), self._time - _SETTLING
        count, self._ended = self._count(ended, living, until), []
        for _, path, _ in living:
            path.events = [event for event in path.events if event.time > until]
        return count

    def identities(self) -> dict[int, Identity]:
        """Of the tracks that are objects, and have not been taken."""
        return {track: identity for track, _, identity in (*self._ended, *self._living())}

    def _living(self) -> list[tuple[int, _Path, Identity]]:
        return [(track, self._paths[track], it) for track, it in self.tracker.living().items() if it]

    def _count(
        self,
        whole: list[tuple[int, _Path, Identity]],
        living: list[tuple[int, _Path, Identity]],
        until: float,
    ) -> Count:
        names, events, objects, zones = self.tracker.class_names, [], [], Counter[str]()
        for place, (track, path, identity) in enumerate([*whole, *living]):
            if place < len(whole):
                own = [*path.events, *(path.leaving(track, zone) for zone in path.stays)]
            else:
                own = [event for event in path.events if event.time <= until]
            objects += [identity] * (path.counted_by in own)
            zones.update(zone for zone, entry in path.visited.items() if entry in own)
            events += [
                event._replace(class_name=names[identity.class_id])
                for event in own
                if event.place or not self._plan.regions
            ]
        class_id, node, confidence = zip(*objects, strict=True) if objects else ((), (), ())
        counted = Detections.of(np.zeros((len(objects), 4)), confidence, class_id, node, None, names)
        return Count.of(counted, zones, sorted(events, key=lambda event: event.frame))


class Tracks:
    """A video's tracks with hindsight: only real objects, in their final classes, and on every frame."""

    def __init__(self, class_names: tuple[str, ...]) -> None:
        self._class_names = class_names
        self._frames: list[int] = []
        self._rows: list[np.ndarray] = []  # (n, 6): box, confidence and track. A long video has many
        self.identities: Mapping[int, Identity] = {}  # from the tally, whenever it has got further

    def add(self, frame: int, seen: Detections) -> None:
        assert seen.track is not None
        self._rows.append(np.column_stack([seen.xyxy, seen.confidence, seen.track]))
        self._frames.append(frame)

    def at(self, frame: int) -> Detections:
        """Between two searched frames, a box that is in both moves evenly. Any other stays where it was."""
        place, identities = bisect_right(self._frames, frame) - 1, self.identities
        rows = self._rows[place] if place >= 0 else np.zeros((0, 6))
        rows = rows[[track in identities for track in rows[:, 5].tolist()]]
        if len(rows) and self._frames[place] < frame < self._frames[-1]:
            (start, end), following = self._frames[place : place + 2], self._rows[place + 1]
            _, here, there = np.intersect1d(rows[:, 5], following[:, 5], return_indices=True)
            rows[here, :4] += (following[there, :4] - rows[here, :4]) * (frame - start) / (end - start)
        track = rows[:, 5].astype(int)
        class_id, node = ([identities[each][part] for each in track.tolist()] for part in (0, 1))
        return replace(
            Detections.of(rows[:, :4], rows[:, 4], class_id, node, None, self._class_names), track=track
        )
