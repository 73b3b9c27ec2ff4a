"""The images, videos and camera of `hdpm detect`: finding them, and running the model on them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from hdpm_app.cli.scale import note_search, noting_searches
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.counting.plan import Plan
from hdpm_core.counting.sources import followed, with_hindsight
from hdpm_core.counting.tally import Tally
from hdpm_core.data.camera import Camera
from hdpm_core.data.media import find_media
from hdpm_core.data.stream import Stream, is_address
from hdpm_core.data.video import Frame, Video, open_video
from hdpm_core.export.coco_ids import CocoIds
from hdpm_core.export.exporting import check_export
from hdpm_core.export.forms import EXPORTS, VIDEO_EXPORTS, Occupied
from hdpm_core.export.video import check_video_export
from hdpm_core.model.inference import Photo, Prediction, detect_images
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.model.video import FramePrediction, detect_video


def live_source(places: Sequence[str], camera: int | None) -> Camera | None:
    """The camera or stream, if that is what was asked for. Call it first: other errors quote a place."""
    if (camera is None) == (not places):
        raise HdpmError("Name images, videos, folders or a stream, or else give --camera.")
    if any(map(is_address, places)):
        if places[1:]:
            raise HdpmError("A stream must be the only source.")
        return Stream(places[0])
    return None if camera is None else Camera(camera)


def in_images(
    model: Model,
    names: Sequence[str],
    ids: CocoIds | None,
    options: DetectOptions,
    monitor: Monitor,
    failures: list[HdpmError],
) -> dict[str, Prediction]:
    """By name. An image that cannot be read is added to `failures`, and does not cost the others."""
    photos, predictions = {}, {}
    for name in names:
        try:
            photos[name] = Photo(Path(name), ids is None or ids.is_upright(Path(name)))
        except HdpmError as error:
            failures.append(error)
    outcomes = detect_images(
        model, list(photos.values()), options, monitor, "Detecting" if names[1:] else None
    )
    for name, outcome in zip(photos, outcomes, strict=True):
        if isinstance(outcome, HdpmError):
            failures.append(outcome)
        elif isinstance(outcome, Exception):
            raise outcome
        else:
            predictions[name] = outcome
            note_search(name, outcome.detections)
    return predictions


def as_frames(predictions: Mapping[str, Prediction], calibrated: bool) -> Iterator[FramePrediction]:
    """In a table with videos, a photo is frame 0. Tables need no pixels."""
    frame = Frame(0, 0.0, np.empty((0, 0, 3), np.uint8))
    return (FramePrediction(name, frame, pred.detections, calibrated) for name, pred in predictions.items())


def open_videos(
    names: Sequence[str], monitor: Monitor, failures: list[HdpmError]
) -> dict[str, Video | Camera]:
    videos: dict[str, Video | Camera] = {}
    for name in names:
        try:
            videos[name] = open_video(name, monitor)
        except HdpmError as error:
            failures.append(error)
    return videos


def in_frames(
    model: Model,
    sources: Mapping[str, Video | Camera],
    every: int,
    seconds: float | None,
    options: DetectOptions,
    monitor: Monitor,
    *,
    track: bool,
) -> Iterator[FramePrediction]:
    thresholds = model.thresholds
    if track:  # which needs the weak detections too
        if options.min_score is not None:
            thresholds = dict.fromkeys(thresholds, options.min_score)
        options = replace(options, min_score=min(model.lowest_score, *thresholds.values()))
    for name, source in sources.items():
        with closing(detect_video(model, source, every=every, monitor=monitor, **vars(options))) as found:
            frames = noting_searches(name, found)
            if track:
                tally = Tally(Plan(), thresholds)
                frames = (
                    with_hindsight(frames, tally, source)
                    if isinstance(source, Video)
                    else followed(frames, tally)
                )
            for prediction in frames:
                if seconds is not None and prediction.frame.time > seconds:
                    break
                yield replace(prediction, source=name)


def check_destination(
    to: str,
    out: Path,
    overwrite: bool,
    places: Sequence[str],
    stills: Sequence[str],
    videos: Sequence[str],
    dataset: Path | None,
) -> None:
    """Before the search, which may be long. With neither `stills` nor `videos`, the source is a camera."""
    only_stills = bool(stills and not videos)
    kind, forms = (
        ("images", EXPORTS)
        if only_stills
        else ("a video, an image of many frames or a camera", VIDEO_EXPORTS)
    )
    if to not in forms:
        raise HdpmError(f"For {kind}, --to is one of {', '.join(forms)}; not {to}.")
    if to == "video" and (stills or videos[1:]):
        raise HdpmError("--to video takes one video at a time, and no images.")
    real = Path(os.path.realpath(out))
    if real in (Path(os.path.realpath(video)) for video in videos):
        raise HdpmError(f"The export would replace the video {out} itself. Choose another --out.")
    for source in filter(None, [*places, dataset]) if forms[to].holds_images else ():
        # In a dataset, the copies would be trained on, and the model's guesses taken for labels.
        if real.is_relative_to(os.path.realpath(source)):
            raise HdpmError(
                f"{out} is inside {source}, which would then hold copies of the images. Choose another --out."
            )
    try:
        if only_stills:
            check_export(out, to, Monitor(), overwrite=overwrite)
        else:
            check_video_export(out, to, overwrite=overwrite)
    except Occupied as error:
        raise HdpmError(f"{error} Choose another place, or add --overwrite.") from None


def find(places: Sequence[str]) -> tuple[list[str], list[str], list[HdpmError]]:
    """The images' and the videos' paths, spelt as the user gave them, and what was wrong with any folder."""
    stills: list[str] = []
    videos: list[str] = []
    failures = []
    for place in places:
        try:
            found = find_media([Path(place)], Monitor())
            if not any(found):
                raise HdpmError(f"There are no images or videos in {place}.")
        except HdpmError as error:
            failures.append(error)
            continue
        for names, files in zip((stills, videos), found, strict=True):
            names += [
                place if file == Path(place) else os.path.join(place, file.relative_to(place))  # noqa: PTH118
                for file in files
            ]
    return list(dict.fromkeys(stills)), list(dict.fromkeys(videos)), failures
