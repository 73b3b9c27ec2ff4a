"""hdpm detect"""

import math
from collections import deque
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import typer

from hdpm_app.cli.detection_output import DetectionPrinter
from hdpm_app.cli.model_argument import ModelArgument
from hdpm_app.cli.output import MISTAKE, JsonFlag, complain, note, show
from hdpm_app.cli.progress import monitored
from hdpm_app.cli.scale import ScaleOption, ZoomOption
from hdpm_core.base.errors import HdpmError


def detect(
    model_path: ModelArgument,
    places: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="IMAGE_VIDEO_OR_FOLDER...",
            help="Folders are searched at any depth. Or one rtsp:// address.",
        ),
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
    keep_unfamiliar: Annotated[
        bool,
        typer.Option("--keep-unfamiliar", help="Also report objects that are unlike all training boxes."),
    ] = False,
    zoom: ZoomOption = 1.0,
    scale: ScaleOption = "auto",
    every: Annotated[int, typer.Option(metavar="N", min=1, help="Search one frame in N of a video.")] = 1,
    track: Annotated[
        bool, typer.Option("--track", help="Follow each object from frame to frame, and give it an id.")
    ] = False,
    camera: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, max=99, help="Watch this camera, from 0, until Ctrl+C or --seconds."
        ),
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(metavar="S", min=0, help="How long to watch the camera or stream.")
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
    from hdpm_app.cli.detect_sources import (
        as_frames,
        check_destination,
        find,
        in_frames,
        in_images,
        live_source,
        open_videos,
    )
    from hdpm_app.cli.opening import open_model, run_header
    from hdpm_core.export.coco_ids import CocoIds
    from hdpm_core.export.exporting import export_detections
    from hdpm_core.export.forms import VIDEO_EXPORTS
    from hdpm_core.export.results import Results
    from hdpm_core.export.video import export_video
    from hdpm_core.model.model import DetectOptions

    places = list(dict.fromkeys(places or ()))
    if (live := live_source(places, camera)) is not None:
        places = []
    names, videos, failures = find(places)
    if seconds is not None and live is None:
        raise HdpmError("--seconds goes only with --camera or a stream.")
    if track and names and not videos:
        raise HdpmError("--track follows objects in videos, and these are all images.")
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
            check_destination(to, out, overwrite, places, names, videos, run.dataset_path if run else None)
    if dataset and to != "coco-results":
        raise HdpmError("--dataset goes only with --to coco-results.")
    model = open_model(model_path)
    if min_score is not None and (math.isnan(min_score) or (model.calibrated and not 0 <= min_score <= 1)):
        wanted = "a probability from 0 to 1" if model.calibrated else "a number"
        raise HdpmError(f"For {model_path}, --min-score must be {wanted}, not {min_score:g}.")
    ids = None
    if to == "coco-results" and names:
        ids = CocoIds.find([Path(name) for name in names], dataset)
        min_score = model.lowest_score if min_score is None else min_score  # AP needs the whole curve
    options = DetectOptions(
        min_score,
        zoom,
        exact,
        box_regression=not no_box_regression,
        scale=scale,
        keep_unfamiliar=keep_unfamiliar,
    )

    form: Literal["json", "table"] | None = "json" if as_json else "table" if out is None else None
    with monitored(printing=bool(videos and form)) as monitor:
        predictions = in_images(model, names, ids, options, monitor, failures)
        sources = {live.name: live} if live else open_videos(videos, monitor, failures)
        searched = ""
        with DetectionPrinter(form) as printer:
            printer.show_images({name: prediction.detections for name, prediction in predictions.items()})
            frames = printer.passing(
                in_frames(model, sources, every, seconds, options, monitor, track=track), list(sources)
            )
            if out and (sources or (videos and predictions)):
                frames = chain(as_frames(predictions, model.calibrated), frames)
                written, _ = export_video(frames, out, to, overwrite=overwrite, tracked=track)
                searched = f"frames: {written}"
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
            (note if as_json else show)(f"Wrote {out} ({searched}, detections: {printer.count})")
    if failures:
        raise typer.Exit(MISTAKE)
    if not printer.count and not as_json:
        note("Nothing was found. A lower --min-score shows weaker detections.")
