"""The rules that boxes obey, whether they come from a file or from the editor."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord, Label, Problem


def clipped(box: Box, width: int, height: int) -> Box:
    """The box with its corners in order and inside the image."""
    if 0 <= box.x0 <= box.x1 <= width and 0 <= box.y0 <= box.y1 <= height:
        return box
    x0, x1 = sorted(float(min(max(x, 0), width)) for x in (box.x0, box.x1))
    y0, y1 = sorted(float(min(max(y, 0), height)) for y in (box.y0, box.y1))
    return Box(x0, y0, x1, y1)


def content(label: Label) -> tuple[str, tuple[float, ...], bool]:
    """What a label says, apart from its key and the noise of writing numbers as text."""
    return label.class_name, tuple(round(float(edge), 6) for edge in label.box), label.difficult


def mark_usable(labels: Iterable[Label]) -> tuple[Label, ...]:
    """The labels, with `usable` false for points, lines and repeats."""
    seen = set()
    marked = []
    for label in labels:
        usable = _has_area(label.box) and (label.class_name, label.box) not in seen
        marked.append(label if label.usable == usable else replace(label, usable=usable))
        seen.add((label.class_name, label.box))
    return tuple(marked)


def unusable_problems(image: ImageRecord) -> Iterator[Problem]:
    for label in image.labels:
        if not label.usable:
            fault = "repeats an earlier one" if _has_area(label.box) else "is only a point or a line"
            remark = f"{describe(label)} {fault}. It is left out of training"
            yield problem_in(image.annotation or image.path, image.path, image.name, remark)


def problem_in(file: Path, image_path: Path, image_name: str, remark: str) -> Problem:
    where = file.name if file.stem == image_path.stem else f"{file.name}, for {image_path.name}"
    return Problem(file, f"In {where}, {remark}.", image_name)


def describe(label: Label) -> str:
    return f"the {label.class_name!r} box [{', '.join(f'{edge:g}' for edge in label.box.to_voc())}]"


def _has_area(box: Box) -> bool:
    return box.x1 - box.x0 > 1 and box.y1 - box.y0 > 1
