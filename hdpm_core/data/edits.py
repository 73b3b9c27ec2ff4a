"""Editing a dataset's labels. Each edit is stored at once, and only `save` touches the dataset."""

import math
import os
import re
import stat
import threading
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import atomic_write, data_folder
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.classes import class_key
from hdpm_core.data.dataset import Dataset, ImageRecord, Label, Problem
from hdpm_core.data.edit_store import EditStore, path_digest
from hdpm_core.data.formats import read_files
from hdpm_core.data.labels import clipped, mark_usable, unusable_problems
from hdpm_core.data.merging import Edit
from hdpm_core.data.voc.annotation import read_xml
from hdpm_core.data.voc.pairing import new_annotation_path
from hdpm_core.data.voc.writer import blank_annotation, read_for_saving, rewrite

_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class SaveReport:
    saved: tuple[Path, ...]
    failed: tuple[Problem, ...]  # the edits of these files are kept, and the next save tries them again
    backup: Path | None = None  # the folder that holds the files as they were before


class DatasetEditor:
    """`dataset` is a snapshot, replaced after each change, and also after a clash with another editor."""

    def __init__(self, files: Dataset) -> None:
        self._opened = files
        self._in_files = {image.name: image for image in files.images}  # keyed by position, as read
        self._images = dict(self._in_files)
        self._problems = list(files.problems)
        self._file_spellings = {class_key(name): name for name in files.class_counts()}
        self._spellings = dict(self._file_spellings)  # and those of the classes that edits have started
        self._store = EditStore()
        self._stored = self._store.gather(files.images, self._problems)  # as last seen on disk
        self._edits: dict[str, Edit] = {}
        self._removed_objects: dict[str, dict[str, bytes]] = {}
        self._lock = threading.Lock()

        for name, edit in self._stored.items():
            image = self._in_files[name]
            if image.annotation and not image.labelled and not image.labels and edit.pending:
                self._show(name, edit)  # the file is broken for now, which does not delete its boxes
                continue
            if edit.pending and not edit.fits(image.labels):
                self._problems.append(_changed_elsewhere(image.annotation or image.path))
            self._show(name, edit.rebased(image.labels))
        self.dataset = self._snapshot()

    @staticmethod
    def open(path: Path, monitor: Monitor | None = None) -> "DatasetEditor":
        return DatasetEditor(read_files(Path(path), monitor or Monitor()))

    def new_label_key(self, image_name: str) -> str:
        """A key that no label of the image has had, or will get from another editor."""
        return uuid.uuid4().hex[:12]

    def set_labels(self, image_name: str, labels: Sequence[Label]) -> None:
        """Replace an image's labels. Moved edges are rounded to whole pixels, and kept inside the image.

        Raises HdpmError, and keeps nothing of this edit, if it cannot be stored.
        """
        with self._lock:
            image = self.dataset.image(image_name)
            if len({label.key for label in labels}) != len(labels):
                raise ValueError(f"Two labels of {image_name} have the same key.")
            try:
                self._require_no_other_editor(image_name)
                base = self._edits[image_name].base if image_name in self._edits else image.labels
                self._keep(
                    image_name, Edit(base, tuple(self._tidied(label, image, base) for label in labels))
                )
            finally:
                self.dataset = self._snapshot()

    def save(self) -> SaveReport:
        """Write the edited annotation files. One that fails is left as it was, and does not stop the rest."""
        with self._lock:
            root = self._opened.root
            moment = datetime.now(UTC).strftime("%Y-%m-%d_%H-%M-%S.%f")
            backup = data_folder() / "backups" / f"{root.name[:40]}-{path_digest(root)}" / moment
            saved, failed = [], []
            for name in self.dataset.edited_images:
                image = self._images[name]
                path = image.annotation or new_annotation_path(image, tuple(self._images.values()))
                try:
                    self._save_image(name, path, backup / path.relative_to(root))
                    saved.append(path)
                except HdpmError as error:
                    failed.append(Problem(path, f"{error} Your edits are kept."))
            self.dataset = self._snapshot()
            return SaveReport(tuple(saved), tuple(failed), backup if backup.exists() else None)

    def _save_image(self, name: str, path: Path, backup: Path) -> None:
        self._require_no_other_editor(name)
        image, edit = self._images[name], self._edits[name]
        if not os.access(image.path, os.F_OK):
            raise HdpmError(f"{image.path} is gone. If the dataset has moved, open it in its new place.")
        exists = image.annotation is not None or os.access(path, os.F_OK)
        original = read_xml(path) if exists else blank_annotation(image)

        in_file = self._note_file(name, path if exists else None, original).labels
        merged = edit.rebased(in_file)
        if not edit.fits(in_file):
            self._keep(name, merged)
            raise HdpmError(_changed_elsewhere(path).message)

        removed = self._removed_objects.setdefault(name, {})
        keys = [label.key for label in merged.base]
        result = rewrite(original, path, replace(image, labels=merged.labels), keys, removed)
        if exists:
            _require_writable(path)
            with atomic_write(backup) as stream:
                stream.write(original)
        with atomic_write(path.resolve()) as stream:
            stream.write(result.data)
        removed.update(result.removed)

        self._note_file(name, path, result.data)
        saved = Edit(result.labels, merged.labels)
        self._show(name, saved)
        with suppress(HdpmError):  # an edit left behind is recognised as saved when it is next read
            self._keep(name, saved)

    def _note_file(self, name: str, path: Path | None, data: bytes) -> ImageRecord:
        """Take `data` as the image's annotation file from now on."""
        image = self._in_files[name]
        annotation = read_for_saving(data, path or image.path)
        labels = tuple(item.label(image.width, image.height) for item in annotation.objects)
        self._in_files[name] = replace(image, labels=labels, labelled=annotation.complete, annotation=path)
        return self._in_files[name]

    def _require_no_other_editor(self, name: str) -> None:
        image = self._in_files[name]
        stored = self._store.read(image)
        if _same_edit(stored, self._stored.get(name)):
            return
        path = image.annotation or new_annotation_path(image, tuple(self._images.values()))
        with suppress(HdpmError):  # the other editor may have saved, too
            image = self._note_file(name, path, read_xml(path))
        self._remember(name, stored)
        self._show(name, stored.rebased(image.labels) if stored else Edit(image.labels, image.labels))
        raise HdpmError(
            f"{image.path} was edited in another window. Its boxes are now shown as they are there."
        )

    def _keep(self, name: str, edit: Edit) -> None:
        image = self._in_files[name]
        keys_differ = [label.key for label in edit.base] != [label.key for label in image.labels]
        stored = edit if edit.pending or keys_differ else None
        self._store.write(image, stored)
        self._remember(name, stored)
        self._show(name, edit)

    def _remember(self, name: str, stored: Edit | None) -> None:
        self._stored.pop(name, None)
        if stored is not None:
            self._stored[name] = stored

    def _show(self, name: str, edit: Edit) -> None:
        self._edits[name] = edit
        labels = (
            replace(
                label, class_name=self._spellings.setdefault(class_key(label.class_name), label.class_name)
            )
            for label in edit.labels
        )
        self._images[name] = replace(self._in_files[name], labels=mark_usable(labels))

    def _tidied(self, label: Label, image: ImageRecord, base: Sequence[Label]) -> Label:
        name = " ".join(label.class_name.split())
        if not name or _NOT_XML.search(name):
            raise HdpmError(f"A box in {image.path.name} cannot have the class name {label.class_name!r}.")
        if not all(map(math.isfinite, label.box)):
            raise ValueError(f"A box in {image.name} has an edge that is not a number.")
        from_files = [known.box for known in (*base, *self._opened.image(image.name).labels)]
        name = self._file_spellings.get(class_key(name), name)
        box = Box(*map(float, label.box))
        return Label(label.key, name, _on_pixels(box, from_files, image), bool(label.difficult))

    def _snapshot(self) -> Dataset:
        images = tuple(self._images.values())
        unusable = [problem for image in images for problem in unusable_problems(image)]
        edited = tuple(name for name in self._images if name in self._edits and self._edits[name].pending)
        return Dataset(self._opened.root, images, (*self._problems, *unusable), edited)


def _on_pixels(box: Box, from_files: Sequence[Box], image: ImageRecord) -> Box:
    """Whole pixels, since many VOC readers take only integers. Edges from the file stay exact."""
    if box in from_files:
        return box
    edges = [
        edge if any(edge == known[side] for known in from_files) else round(edge)
        for side, edge in enumerate(box)
    ]
    x0, y0, x1, y1 = clipped(Box(*edges), image.width, image.height)
    x0, y0 = min(x0, image.width - 1.0), min(y0, image.height - 1.0)
    return Box(x0, y0, max(x1, x0 + 1), max(y1, y0 + 1))


def _same_edit(first: Edit | None, second: Edit | None) -> bool:
    if first is None or second is None:
        return first is second
    return not Edit(first.base, second.base).pending and not Edit(first.labels, second.labels).pending


def _require_writable(path: Path) -> None:
    # Replacing a file needs no right to write to it, so its owner's wish has to be looked up.
    if not os.access(path, os.W_OK) or not path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
        raise HdpmError(f"Cannot write {path}: it is read-only.")


def _changed_elsewhere(path: Path) -> Problem:
    return Problem(
        path,
        f"{path} was changed by another program while you had unsaved edits. "
        "Both sets of changes are shown now: check its boxes, then save.",
    )
