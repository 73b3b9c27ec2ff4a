"""Images whose size is not the one that their annotation states.

Either the image was resized after labelling, and the boxes must follow it, or only the stated size is wrong.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.data.formats.annotations import Annotation, Draft

Size = tuple[int, int]  # width, height

_ROUNDING = 2  # pixels
_OVERSHOOT = 0.02  # of a side, by which a box that is drawn by hand may pass the edge
_WITNESSES = 0.1  # the share of alike images whose boxes must disprove a stated size
_BY_CHANCE = 0.011


def in_proportion(first: Size, second: Size) -> bool:
    """To within the rounding of the smaller one's sides."""
    (width, height), (large_width, large_height) = sorted((first, second))
    error = abs(width * large_height - height * large_width) / max(large_width, large_height)
    return error <= 1 + 0.005 * min(width, height)


def find_resized(images: Iterable[tuple[Path, Size, Annotation]]) -> set[Path]:
    """Those that were resized, which is any with another size unless its boxes show that size to be wrong.

    One script gets many sizes wrong in the same way, so images that state the same are judged together.
    """
    alike: dict[Size | None, list[tuple[Path, Size, Size, list[Box]]]] = defaultdict(list)
    for path, size, annotation in images:
        stated = annotation.size
        if not stated or annotation.normalised:
            continue
        if max(abs(stated[0] - size[0]), abs(stated[1] - size[1])) > _ROUNDING:
            boxes = [item.box for item in annotation.objects]
            alike[None if stated == size[::-1] else stated].append((path, size, stated, boxes))
    resized: set[Path] = set()
    for group in alike.values():
        fits = [(_within(boxes, size), _within(boxes, stated)) for _, size, stated, boxes in group]
        wrong = all(fits_image for fits_image, _ in fits) and (
            fits.count((True, False)) >= _WITNESSES * len(group) or _chance_of_fitting(group) < _BY_CHANCE
        )
        if not wrong:
            resized.update(path for (path, *_), fit in zip(group, fits, strict=True) if fit != (True, False))
    return resized


def scaled(annotation: Annotation, width: int, height: int) -> Annotation:
    """With its boxes on an image of this size."""
    if not (stated := annotation.size):
        return annotation
    objects = tuple(i._replace(box=_scaled(i.box, stated, (width, height), 6)) for i in annotation.objects)
    return replace(annotation, objects=objects, size=(width, height))


class ScalingDraft(Draft):
    """Keeps a file's boxes true to the size that it states, while the editor works on the resized image."""

    def __init__(self, draft: Draft, resized: Collection[Path]) -> None:
        self._draft, self._resized = draft, resized

    def annotation(self, image: ImageRecord) -> Annotation | None:
        annotation = self._draft.annotation(image)
        if annotation and image.path in self._resized:
            return scaled(annotation, image.width, image.height)
        return annotation

    def put(self, image: ImageRecord, keys: Sequence[str], removed: dict[str, str]) -> tuple[Label, ...]:
        annotation = self._draft.annotation(image) if image.path in self._resized else None
        if annotation is None or (stated := annotation.size) is None:
            return self._draft.put(image, keys, removed)
        size = image.width, image.height
        shown, written = scaled(annotation, *size).labels(*size), annotation.labels(*stated)
        # An edge that has not moved goes back exactly.
        exact = {
            (side, edge): in_file.box[side]
            for label, in_file in zip(shown, written, strict=True)
            for side, edge in enumerate(label.box)
        }
        labels = []
        for label in image.labels:
            back = _scaled(label.box, size, stated, 9)
            box = Box(*(exact.get((side, edge), back[side]) for side, edge in enumerate(label.box)))
            labels.append(replace(label, box=box))
        in_file = replace(image, width=stated[0], height=stated[1], labels=tuple(labels))
        by_key = {label.key: label for label in image.labels}
        return tuple(by_key[label.key] for label in self._draft.put(in_file, keys, removed))

    def contents(self) -> Mapping[Path, bytes]:
        return self._draft.contents()


def _scaled(box: Box, old: Size, new: Size, places: int) -> Box:
    return Box(*(round(edge * new[side % 2] / old[side % 2], places) for side, edge in enumerate(box)))


def _within(boxes: Sequence[Box], size: Size) -> bool:
    right, bottom = (side * (1 + _OVERSHOOT) + 1 for side in size)
    return all(box.x1 <= right and box.y1 <= bottom for box in boxes)


def _chance_of_fitting(group: Iterable[tuple[Path, Size, Size, list[Box]]]) -> float:
    """That every unscaled box would lie inside its shrunk image, which is to say in the top left corner.

    Objects gather in the middle, so only an image of half the size or less tells anything.
    """
    chance = 1.0
    for size, stated in {box: (size, stated) for _, size, stated, boxes in group for box in boxes}.values():
        across, down = size[0] / stated[0], size[1] / stated[1]
        if max(across, down) <= 0.5:
            chance *= across * down
    return chance
