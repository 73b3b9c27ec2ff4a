"""Detections in videos, written while they come: as a drawn video, as rows, or as counts for each frame."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from hdpm_core.base.errors import HdpmError, on_os_error
from hdpm_core.base.files import patiently
from hdpm_core.base.staging import failure_text, staged
from hdpm_core.data.colours import class_colours
from hdpm_core.data.video import is_video
from hdpm_core.export.forms import VIDEO_EXPORTS, Occupied, check_place
from hdpm_core.export.ownership import CSV_HEADER, holds_labels, is_drawn_video, mark_drawn_video
from hdpm_core.export.tables import csv_cells, csv_writer, detection_row, inert
from hdpm_core.model.video import FramePrediction
from hdpm_core.ops.detections import Detection
from hdpm_core.pictures.detections import draw_detections

_TICKS = 90_000  # to a second: the usual frame rates divide it
_NOMINAL_RATE = 30  # for the encoder's planning only, since each frame has its own time
_H264 = {"preset": "veryfast", "crf": "20", "bf": "0"}  # B-frames spoil an MP4's length at a variable rate
_BT709 = 1


def export_video(
    predictions: Iterable[FramePrediction],
    out: Path | str,
    to: str | None = None,
    *,
    overwrite: bool = False,
    colours: Mapping[str, str] | None = None,
    tracked: bool = False,
) -> tuple[int, int]:
    """Write the file `out` whole or not at all, and return the numbers of frames and of detections.

    `to` is a key of VIDEO_EXPORTS, and by default goes by the name's ending. `overwrite` never replaces
    labels, or a video that no export drew. If the frames are `tracked`, a CSV has a column for that.

        frames, detections = export_video(detect_video(model, "clip.mp4"), "boxes.mp4")
    """
    out, frames, found = Path(out), 0, 0
    to = to or next((key for key, form in VIDEO_EXPORTS.items() if form.suffix == out.suffix.lower()), None)
    if to not in VIDEO_EXPORTS:
        raise HdpmError(
            f"A video's detections go to an .mp4, .csv or .json file, or to 'counts'; not to {out}."
        )
    check_video_export(out, to, overwrite=overwrite)

    def counted() -> Iterator[FramePrediction]:
        nonlocal frames, found
        for prediction in predictions:
            frames, found = frames + 1, found + len(prediction.detections)
            yield prediction

    stream, out = counted(), Path(os.path.realpath(out))
    if (first := next(stream, None)) is None:
        raise HdpmError("There is nothing to export, since no frame was searched.")
    with on_os_error(f"Cannot export to {out}", failure_text), staged(out.parent) as new:
        if to == "video":
            _write_drawn(first, stream, new, colours or class_colours(first.detections.class_names))
        elif to == "csv":
            _write_csv(chain([first], stream), new, tracked)
        else:
            {"json": _write_json, "counts": _write_counts}[to](chain([first], stream), new)
        if out.exists() and not overwrite:
            raise Occupied(f"{out} has appeared during the export.")
        patiently(lambda: new.replace(out))
    return frames, found


def check_video_export(out: Path, to: str, *, overwrite: bool = False) -> None:
    """All that can be told before the search, which may be long."""
    if to == "video" and out.suffix.lower() != ".mp4":
        raise HdpmError(f"A drawn video is an MP4 file, so {out} must end in .mp4.")
    check_place(out, to, overwrite=overwrite)
    with suppress(FileNotFoundError):
        if is_video(out) and out.exists() and not is_drawn_video(out):
            raise HdpmError(
                f"{out} is a video that no export drew, and is never replaced. Choose another name."
            )
        if not is_video(out) and holds_labels(out):
            raise HdpmError(f"{out} holds labels, which an export never replaces. Choose another name.")


def frame_rows(prediction: FramePrediction) -> list[dict[str, Any]]:
    return [
        detection_row(prediction.source, det) | when(prediction, det)
        for det in prediction.detections.to_list()
    ]


def when(prediction: FramePrediction, detection: Detection) -> dict[str, Any]:
    """What a video's row has beyond an image's."""
    row = {"frame": prediction.frame.number, "time": round(prediction.frame.time, 4)}
    return row if detection.track is None else row | {"track": detection.track}


def _write_json(predictions: Iterable[FramePrediction], file: Path) -> None:
    with file.open("w", encoding="ascii") as stream:
        stream.write("[")
        for place, row in enumerate(chain.from_iterable(map(frame_rows, predictions))):
            stream.write(f"{',' if place else ''}\n {json.dumps(row)}")
        stream.write("\n]\n")


def _write_csv(predictions: Iterable[FramePrediction], file: Path, tracked: bool) -> None:
    rows = chain.from_iterable(map(frame_rows, predictions))
    keys = ["frame", "time", *["track"] * tracked]
    with csv_writer(file, ",".join([CSV_HEADER, *keys])) as writer:
        writer.writerows([*csv_cells(row), *map(row.get, keys)] for row in rows)


def _write_counts(predictions: Iterable[FramePrediction], file: Path) -> None:
    """A row for every searched frame, the empty ones too."""
    with csv_writer(file) as writer:
        for place, prediction in enumerate(predictions):
            counts = prediction.detections.counts()
            if place == 0:
                writer.writerow(["image", "frame", "time", *map(inert, counts)])
            writer.writerow(
                [
                    inert(prediction.source),
                    prediction.frame.number,
                    round(prediction.frame.time, 4),
                    *counts.values(),
                ]
            )


def _write_drawn(
    first: FramePrediction, rest: Iterable[FramePrediction], file: Path, colours: Mapping[str, str]
) -> None:
    """H.264 in the form that every player takes. Each frame keeps its time."""
    import av

    height, width = first.frame.image.shape[:2]
    tick, last = Fraction(1, _TICKS), -1
    with av.open(f"file:{file}", "w", "mp4", container_options={"movflags": "faststart"}) as container:
        mark_drawn_video(container)
        stream = container.add_stream("libx264", _NOMINAL_RATE, _H264)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width + width % 2, height + height % 2, "yuv420p"
        codec.time_base, codec.colorspace, codec.color_primaries, codec.color_trc = tick, *[_BT709] * 3
        for prediction in chain([first], rest):
            if prediction.source != first.source:
                raise HdpmError("A drawn video is made from one video at a time.")
            drawn = draw_detections(
                prediction.frame.image,
                prediction.detections.to_list(),
                colours,
                calibrated=prediction.calibrated,
            )
            even = np.pad(np.asarray(drawn), ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            picture = av.VideoFrame.from_ndarray(even, "rgb24").reformat(
                format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG"
            )
            last = max(round((prediction.frame.time - first.frame.time) * _TICKS), last + 1)
            picture.pts, picture.time_base = last, tick
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
