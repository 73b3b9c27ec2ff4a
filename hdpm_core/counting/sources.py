"""A model run over a video or a camera for its tracks and counts."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace

from hdpm_core.counting.counts import Count
from hdpm_core.counting.plan import Plan, require_in_view
from hdpm_core.counting.tally import Tally, Tracks
from hdpm_core.data.video import Video
from hdpm_core.model.video import FramePrediction

# Each takes what `detect_video` gives down to the model's `lowest_score`, since tracks need weak boxes too.


def followed(frames: Iterable[FramePrediction], tally: Tally) -> Generator[FramePrediction]:
    """The same frames with their tracks so far."""
    for found in frames:
        frame = found.frame
        yield replace(found, detections=tally.update(found.detections, frame.number, frame.time, frame.size))


def with_hindsight(
    frames: Iterable[FramePrediction], tally: Tally, video: Video
) -> Iterator[FramePrediction]:
    """Every frame of the video with its `Tracks`, once all of `frames` have been searched."""
    tracks, found = Tracks(tally.tracker.class_names), None
    for found in followed(frames, tally):
        tracks.add(found.frame.number, found.detections)
    tracks.identities = tally.identities()
    if found is not None:
        yield from (
            replace(found, frame=frame, detections=tracks.at(frame.number)) for frame in video.frames()
        )


def count_frames(
    frames: Iterable[FramePrediction], plan: Plan, thresholds: dict[str, float], interval: float | None = None
) -> Iterator[Count]:
    """One count at the end. With an `interval` in seconds, also one after each, of what is new since."""
    tally, due, size = Tally(plan, thresholds), interval, None
    for found in followed(frames, tally):
        if size != found.frame.size:
            require_in_view(plan.regions, found.source, size := found.frame.size)
        if interval and due and found.frame.time >= due:
            due = found.frame.time + interval
            yield tally.take()
    if size is not None:
        yield tally.count()
