"""hdpm detect"""

import math
import os
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hdpm_app.cli.listing import Listing
from hdpm_app.cli.output import MISTAKE, MODEL_HELP, JsonFlag, complain, note, show
from hdpm_app.cli.progress import monitored
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Progress
from hdpm_core.base.monitor import Monitor

if TYPE_CHECKING:
    from hdpm_core.data.camera import Camera
    from hdpm_core.data.video import Video
    from hdpm_core.export.coco_ids import CocoIds
    from hdpm_core.model.inference import Prediction
    from hdpm_core.model.model import DetectOptions, Model
    from hdpm_core.model.video import FramePrediction

_MOST_ZOOM = 8


def detect(
    model_path: Annotated[Path, typer.Argument(metavar="MODEL", help=MODEL_HELP)],
    places: Annotated[
        list[str] | None,
        typer.Argument(metavar="IMAGE_VIDEO_OR_FOLDER...", help="Folders are searched at any depth."),
    ] = None,
    min_score: Annotated[
        float | None,
        typer.Option(
            metavar="S", help="A probability, or a margin for a .mat. The model's own unless given."
        ),
    ] = None,
    exact: Annotated[
        bool,
        typer.Option("--exact", help="Score in floating point instead of bytes."),
    ] = False,
    no_box_regression: Annotated[
        bool,
        typer.Option(
            "--no-box-regression",
            help="Do not move boxes to the object's edges. HDPM's models still merge agreeing windows.",
        ),
    ] = False,
    zoom: Annotated[
        float, typer.Option(metavar="Z", help="Look for smaller objects: 2 finds those of half the size.")
    ] = 1.0,
    every: Annotated[int, typer.Option(metavar="N", min=1, help="Search one frame in N of a video.")] = 1,
    camera: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, max=99, help="Watch this camera, from 0, until Ctrl+C or --seconds."
        ),
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(metavar="S", min=0, help="How long to watch the camera.")
    ] = None,
    to: Annotated[
        Literal["voc", "coco", "yolo", "csv", "json", "coco-results", "devkit", "images", "video", "counts"]
        | None,
        typer.Option(help="Export the detections in this form, to --out."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="A new or empty folder for voc, coco, yolo, devkit and images, or else a new file.",
        ),
    ] = None,
    dataset: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="For coco-results: the COCO file or dataset whose ids to use. By default, the images' own.",
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Let the export replace the files of an earlier one.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Find objects in images, in videos or with a camera."""
    from hdpm_app.cli.opening import open_model, run_header
    from hdpm_core.data.camera import Camera
    from hdpm_core.export.coco_ids import CocoIds
    from hdpm_core.export.exporting import export_detections
    from hdpm_core.export.forms import VIDEO_EXPORTS
    from hdpm_core.export.results import Results
    from hdpm_core.export.video import export_video
    from hdpm_core.model.model import DetectOptions

    places = list(dict.fromkeys(places or ()))
    names, videos, failures = _find(places)
    if (camera is None) == (not places):
        raise HdpmError("Name images, videos or folders, or else give --camera.")
    if seconds is not None and camera is None:
        raise HdpmError("--seconds goes only with --camera.")
    if every > 1 and not videos:
        raise HdpmError("--every goes only with video files.")
    if (to is None) != (out is None):
        raise HdpmError("An export needs both --to and --out.")
    if to and out:
        run = run_header(model_path)
        if names and videos and to not in VIDEO_EXPORTS and not set(videos) & set(places):
            note(f"--to {to} takes no videos, so {len(videos):,} will be left out. --to csv takes them too.")
            videos = []
        if names or videos or not places:
            _check_export(to, out, overwrite, places, names, videos, run.dataset_path if run else None)
    if dataset and to != "coco-results":
        raise HdpmError("--dataset goes only with --to coco-results.")
    if not 1 <= zoom <= _MOST_ZOOM:
        raise HdpmError(f"--zoom must be from 1 to {_MOST_ZOOM}, not {zoom:g}.")
    model = open_model(model_path)
    if min_score is not None and (math.isnan(min_score) or (model.calibrated and not 0 <= min_score <= 1)):
        wanted = "a probability from 0 to 1" if model.calibrated else "a number"
        raise HdpmError(f"For {model_path}, --min-score must be {wanted}, not {min_score:g}.")
    ids = None
    if to == "coco-results" and names:
        ids = CocoIds.find([Path(name) for name in names], dataset)
        min_score = model.lowest_score if min_score is None else min_score  # AP needs the whole curve
    options = DetectOptions(min_score, zoom, exact, box_regression=not no_box_regression)

    form: Literal["json", "table"] | None = "json" if as_json else "table" if out is None else None
    # A bar that is redrawn would run through a video's rows, which are printed as they come.
    no_bar = bool(videos and form) and sys.stdout.isatty()
    with monitored(lambda event: [] if no_bar and isinstance(event, Progress) else [event]) as monitor:
        predictions = _in_images(model, names, ids, options, monitor, failures)
        sources = (
            _open_videos(videos, monitor, failures)
            if camera is None
            else {f"camera {camera}": Camera(camera)}
        )
        searched = ""
        with Listing(form) as listing:
            listing.show_images({name: each.detections for name, each in predictions.items()})
            frames = listing.passing(
                _in_frames(model, sources, every, seconds, options, monitor), list(sources)
            )
            if out and (sources or (videos and predictions)):
                frames = chain(_as_frames(predictions, model.calibrated), frames)
                searched = f"frames: {export_video(frames, out, to, overwrite=overwrite)[0]}"
            deque(frames, maxlen=0)
        for failure in failures:
            complain(str(failure))
        if to and out and predictions and not videos:
            results = Results(
                list(predictions.values()), dict.fromkeys(model.class_names, -math.inf), model.calibrated
            )
            for remark in export_detections(results, out, to, monitor, overwrite=overwrite, coco_ids=ids):
                note(remark)
            searched = f"images: {len(predictions)}"
        if searched:
            (note if as_json else show)(f"Wrote {out} ({searched}, detections: {listing.count})")
    if failures:
        raise typer.Exit(MISTAKE)
    if not listing.count and not as_json:
        note("Nothing was found. A lower --min-score shows weaker detections.")


def _in_images(
    model: "Model",
    names: Sequence[str],
    ids: "CocoIds | None",
    options: "DetectOptions",
    monitor: Monitor,
    failures: list[HdpmError],
) -> dict[str, "Prediction"]:
    """By name. An image that cannot be read is added to `failures`, and does not cost the others."""
    from hdpm_core.model.inference import Photo, detect_images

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
    return predictions


def _as_frames(predictions: Mapping[str, "Prediction"], calibrated: bool) -> Iterator["FramePrediction"]:
    """In a table with videos, a photo is frame 0. Tables need no pixels."""
    import numpy as np

    from hdpm_core.data.video import Frame
    from hdpm_core.model.video import FramePrediction

    frame = Frame(0, 0.0, np.empty((0, 0, 3), np.uint8))
    return (FramePrediction(name, frame, each.detections, calibrated) for name, each in predictions.items())


def _open_videos(
    names: Sequence[str], monitor: Monitor, failures: list[HdpmError]
) -> "dict[str, Video | Camera]":
    from hdpm_core.data.video import open_video

    videos: dict[str, Video | Camera] = {}
    for name in names:
        try:
            videos[name] = open_video(name, monitor)
        except HdpmError as error:
            failures.append(error)
    return videos


def _in_frames(
    model: "Model",
    sources: "Mapping[str, Video | Camera]",
    every: int,
    seconds: float | None,
    options: "DetectOptions",
    monitor: Monitor,
) -> Iterator["FramePrediction"]:
    from hdpm_core.model.video import detect_video

    for name, source in sources.items():
        with closing(detect_video(model, source, every=every, monitor=monitor, **vars(options))) as frames:
            for each in frames:
                if seconds is not None and each.frame.time > seconds:
                    break
                yield replace(each, source=name)


def _check_export(
    to: str,
    out: Path,
    overwrite: bool,
    places: Sequence[str],
    stills: Sequence[str],
    videos: Sequence[str],
    dataset: Path | None,
) -> None:
    """Before the search, which may be long. With neither `stills` nor `videos`, the source is a camera."""
    from hdpm_core.export.exporting import check_export
    from hdpm_core.export.forms import EXPORTS, VIDEO_EXPORTS, Occupied
    from hdpm_core.export.video import check_video_export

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


def _find(places: Sequence[str]) -> tuple[list[str], list[str], list[HdpmError]]:
    """The images' and the videos' paths, spelt as the user gave them, and what was wrong with any folder."""
    from hdpm_core.data.media import find_media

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
