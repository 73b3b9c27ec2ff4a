"""Writes detections as JSON or CSV, with boxes in VOC pixels."""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdpm_core.base.files import atomic_write
from hdpm_core.hierarchy.tree import node_title

if TYPE_CHECKING:
    from hdpm_core.hierarchy.detector import Detection


def write_detections(path: Path, detections: "Sequence[tuple[Path, Detection]]") -> None:
    """CSV if `path` ends in .csv, and JSON otherwise."""
    rows = [
        {
            "image": str(image),
            "class": detection.class_name,
            "score": round(float(detection.score), 4),
            "box": [round(float(edge), 1) for edge in detection.box.to_voc()],
            "subcategory": node_title(detection.node_id),
        }
        for image, detection in detections
    ]
    if path.suffix.lower() == ".csv":
        data = _csv(rows).encode("utf-8-sig", "backslashreplace")  # the mark tells spreadsheets the encoding
    else:
        data = json.dumps(rows, indent=1).encode()
    with atomic_write(path) as stream:
        stream.write(data)


def _csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["image", "class", "score", "xmin", "ymin", "xmax", "ymax", "subcategory"])
    for row in rows:
        writer.writerow(
            [_inert(row["image"]), _inert(row["class"]), row["score"], *row["box"], row["subcategory"]]
        )
    return text.getvalue()


def _inert(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return "'" + text if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
