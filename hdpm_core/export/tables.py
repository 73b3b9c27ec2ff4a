"""Detections as rows: CSV, JSON and the VOC devkit's results. Boxes are in VOC pixels."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.formats.converting import unique_stems
from hdpm_core.export.findings import Results
from hdpm_core.export.names import image_names
from hdpm_core.hierarchy.tree import node_title

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_json(results: Results, file: Path, monitor: Monitor) -> None:
    file.write_text(json.dumps(list(_rows(results, monitor)), indent=1))


def write_csv(results: Results, file: Path, monitor: Monitor) -> None:
    # The mark tells spreadsheets the encoding, and quotes keep a name in one cell under any separator.
    with file.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as stream:
        stream.write("image,class,score,xmin,ymin,xmax,ymax,subcategory\r\n")
        csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC).writerows(
            [_inert(row["image"]), _inert(row["class"]), row["score"], *row["box"], row["subcategory"]]
            for row in _rows(results, monitor)
        )


def write_devkit(results: Results, folder: Path, monitor: Monitor) -> None:
    """A file for each class, as the devkit's `VOCevaldet` reads them."""
    texts = {name: io.StringIO() for name in results.thresholds}
    names = image_names([finding.photo.path for finding in results.findings])
    for finding, name in zip(results.findings, _words(names), strict=True):
        monitor.check()
        for each in results.of(finding):
            print(
                name, each.score, *(f"{edge:.2f}" for edge in each.box.to_voc()), file=texts[each.class_name]
            )
    folder.mkdir()
    for word, text in zip(_words([f"comp3_det_test_{name}" for name in texts]), texts.values(), strict=True):
        (folder / f"{word}.txt").write_bytes(text.getvalue().encode())


def _words(names: list[str]) -> Iterator[str]:
    """The devkit splits its lines at spaces."""
    return unique_stems(("_".join(name.split()), "") for name in names)


def _rows(results: Results, monitor: Monitor) -> Iterator[dict[str, Any]]:
    for finding in results.findings:
        monitor.check()
        for each in results.of(finding):
            yield {
                "image": str(finding.photo.path),
                "class": each.class_name,
                "score": round(each.score, 6),
                "box": [round(edge, 2) for edge in each.box.to_voc()],
                "subcategory": node_title(each.node_id),
            }


def _inert(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
