"""What the formats have no place for. It is kept in one file in each image folder that needs it."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import SPLITS, UNCURATED, Curation, Label
from hdpm_core.data.formats.text import read_json

NOTES_FILE = "hdpm-notes.json"
FORMAT = "hdpm-notes"
VERSION = 2
_FLAGS = ("partial", "left_out", "stored_pixels")
_SAME_EDGE = 0.1  # pixels; other tools write an untouched box again with fewer digits


@dataclass(frozen=True)
class Marks:
    """What the user has said about classes and the image, kept so that it goes wherever the image goes."""

    complete_for: frozenset[str] = frozenset()  # every object of these classes in the image has its box
    parted: frozenset[str] = frozenset()  # `class_key`s whose spellings stay apart, in the whole dataset
    curation: Curation = UNCURATED

    @property
    def version(self) -> int:
        """Of a file that holds them. Releases that read only version 1 would train on a removed image."""
        return 1 if self.curation == UNCURATED else 2

    def fields(self) -> dict[str, Any]:
        curated = vars(self.curation) | {"tags": sorted(self.curation.tags)} if self.version > 1 else {}
        return {"complete_for": sorted(self.complete_for), "parted": sorted(self.parted), **curated}

    @staticmethod
    def of(fields: Mapping[str, Any]) -> "Marks":
        if (split := fields.get("split", "")) not in ("", *SPLITS):
            raise ValueError(split)
        curation = Curation(split, _names(fields, "tags"), bool(fields.get("removed")))
        return Marks(_names(fields, "complete_for"), _names(fields, "parted"), curation)


@dataclass(frozen=True)
class Note:
    marks: Marks = Marks()
    started: frozenset[str] = frozenset()  # classes begun by editing, for which the dataset was not labelled
    partial: bool = False  # the image may show objects that have no box
    left_out: bool = False  # it is in no split
    stored_pixels: bool = False  # its boxes ignore its EXIF rotation
    difficult: tuple[tuple[str, tuple[float, ...]], ...] = ()  # class and edges of each difficult box

    def with_difficult(self, labels: Sequence[Label]) -> "Note":
        boxes = tuple((label.class_name, tuple(label.box)) for label in labels if label.difficult)
        return replace(self, difficult=boxes)

    def flagged(self, labels: tuple[Label, ...]) -> tuple[Label, ...]:
        """The labels, with `difficult` set on the nearest match of each noted box."""
        if not self.difficult:
            return labels
        flagged = list(labels)
        cells: dict[tuple[Any, ...], dict[Box, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, label in reversed(list(enumerate(labels))):
            if not label.difficult:
                cells[label.class_name, *map(round, label.box)][label.box].append(index)
        for name, edges in self.difficult:
            rounded = ({round(edge - _SAME_EDGE, 0), round(edge + _SAME_EDGE, 0)} for edge in edges)
            distances = [
                (max(abs(ours - noted) for ours, noted in zip(box, edges, strict=True)), indices[-1], indices)
                for cell in product([name], *rounded)
                for box, indices in cells.get(cell, {}).items()
                if indices
            ]
            distance, index, indices = min(distances, default=(_SAME_EDGE, 0, []))
            if distance < _SAME_EDGE:
                flagged[indices.pop()] = replace(labels[index], difficult=True)
        return tuple(flagged)


NO_NOTE = Note()


def read_notes(file: Path) -> dict[str, Note]:
    """By the image's file name. A damaged file is an error: without it, objects could become negatives."""
    if not os.path.lexists(file):
        return {}
    stored = read_json(file)
    try:
        require_version(stored, FORMAT, VERSION, file)
        return {name: _read_note(fields) for name, fields in stored["images"].items()}
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise HdpmError(f"{file} is damaged. Move it away to go on without it.") from error


def encode_notes(notes: Mapping[str, Note]) -> bytes:
    images = {name: _note_fields(note) for name, note in sorted(notes.items()) if note != NO_NOTE}
    version = max((note.marks.version for note in notes.values()), default=1)
    return json.dumps({"format": FORMAT, "version": version, "images": images}, indent=1).encode()


def require_version(stored: Mapping[str, Any], format_name: str, newest: int, file: Path) -> None:
    if stored["format"] != format_name:
        raise ValueError(stored["format"])
    if stored["version"] > newest:
        raise HdpmError(
            f"{file} has version {stored['version']}, and this release reads up to version {newest}. "
            "Update HDPM."
        )


def _note_fields(note: Note) -> dict[str, Any]:
    fields = {
        **note.marks.fields(),
        "started": sorted(note.started),
        **{flag: getattr(note, flag) for flag in _FLAGS},
        "difficult": [{"class": name, "edges": edges} for name, edges in note.difficult],
    }
    return {name: value for name, value in fields.items() if value}


def _read_note(fields: Mapping[str, Any]) -> Note:
    difficult = []
    for box in fields.get("difficult", ()):
        x0, y0, x1, y1 = map(float, box["edges"])
        difficult.append((str(box["class"]), (x0, y0, x1, y1)))
    flags = {flag: bool(fields.get(flag)) for flag in _FLAGS}
    return Note(Marks.of(fields), _names(fields, "started"), difficult=tuple(difficult), **flags)


def _names(fields: Mapping[str, Any], key: str) -> frozenset[str]:
    names = fields.get(key, [])
    if not isinstance(names, list):
        raise TypeError(key)
    return frozenset(map(str, names))
