"""How `hdpm detect` prints detections. Those of a video are printed as they come, and not kept."""

import json
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from rich.cells import cell_len, set_cell_size

from hdpm_app.cli.output import plain, show, show_table, voc_box

if TYPE_CHECKING:
    from hdpm_core.model.video import FramePrediction
    from hdpm_core.ops.detections import Detection, Detections


class DetectionPrinter:
    """Use it in a `with`, which closes the JSON list even if the search breaks off."""

    def __init__(self, form: Literal["json", "table"] | None) -> None:
        self._form = form
        self.count = 0  # of detections, printed or not

    def __enter__(self) -> "DetectionPrinter":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._form == "json" and (self.count or not failure):
            print("\n]" if self.count else "[]", flush=True)

    def show_images(self, found: Mapping[str, "Detections"]) -> None:
        rows = [_row(name, det) for name, detections in found.items() for det in detections.to_list()]
        if self._form == "table" and rows:
            cells = ((row["image"], row["class"], f"{row['score']:.3f}", str(row["box"])) for row in rows)
            show_table(("image", "class", "score", "box"), cells, numbers=(2,))
        for row in rows:
            self._add(row)

    def passing(
        self, frames: Iterable["FramePrediction"], sources: Sequence[str]
    ) -> Iterator["FramePrediction"]:
        """The same frames, each printed on its way."""
        from hdpm_core.export.video import when

        before = self.count
        for prediction in frames:
            widths = _width("video", *sources), _width("class", *prediction.detections.class_names)
            for detection in prediction.detections.to_list():
                row = _row(prediction.source, detection) | when(prediction, detection)
                if self._form == "table":
                    if self.count == before:
                        _show_line(widths, "video", "frame", "time", "class", "score", "box")
                    time, score = f"{row['time']:.3f}", f"{row['score']:.3f}"
                    box = f"{row['box']}  #{row['track']}" if "track" in row else row["box"]
                    _show_line(widths, row["image"], row["frame"], time, row["class"], score, box)
                self._add(row)
            yield prediction

    def _add(self, row: dict[str, Any]) -> None:
        if self._form == "json":
            text = textwrap.indent(json.dumps(row, indent=2), "  ")
            print("," if self.count else "[", text, sep="\n", end="", flush=True)
        self.count += 1


def _row(image: str, detection: "Detection") -> dict[str, Any]:
    box = voc_box(detection.box.to_voc())
    return {"image": image, "class": detection.class_name, "score": detection.score, "box": box}


def _width(*texts: str) -> int:
    return max(cell_len(plain(text)) for text in texts)


def _show_line(
    widths: tuple[int, int], source: str, frame: object, time: str, name: str, score: str, box: object
) -> None:
    source, name = map(set_cell_size, (plain(source), plain(name)), widths)
    show(f"{source}  {frame:>6}  {time:>8}  {name}  {score:>6}  {box}")
