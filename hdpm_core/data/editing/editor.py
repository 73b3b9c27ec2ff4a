"""Editing a dataset's labels. Each edit is stored at once, and only `save` touches the dataset."""

import math
import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.classes import NOT_TEXT, class_key, tidy
from hdpm_core.data.collector import collector_paused
from hdpm_core.data.dataset import ImageRecord, Label, Problem
from hdpm_core.data.editing.backups import Backup, prune_backups, saves_of
from hdpm_core.data.editing.merging import Edit, with_verdicts
from hdpm_core.data.editing.overlay import EditOverlay, changed_elsewhere
from hdpm_core.data.editing.saving import DatasetWriter
from hdpm_core.data.editing.verdicts import Labelling
from hdpm_core.data.formats.annotations import MAX_BOXES, Draft, EditableFormat
from hdpm_core.data.formats.notes import NO_NOTE, NOTES_FILE, Marks, Note, encode_notes, read_notes
from hdpm_core.data.formats.text import MAX_COLLECTION_BYTES, read_bytes
from hdpm_core.data.labels import clipped
from hdpm_core.data.reading import DatasetFiles, read_files
from hdpm_core.data.resizing import ScalingDraft
from hdpm_core.data.split_lists import extended, new_entries


@dataclass(frozen=True)
class SaveReport:
    saved: tuple[Path, ...]
    failed: tuple[Problem, ...]  # the edits of these files are kept, and the next save tries them again
    backup: Path | None = None  # the folder that holds the files as they were before


class DatasetEditor:
    """`dataset` is a snapshot, replaced after each change, and also after a clash with another editor.

    A change that cannot be stored raises HdpmError, and nothing of it is kept.
    """

    def __init__(self, files: DatasetFiles) -> None:
        self._overlay = EditOverlay(files)
        self._format = files.format
        self._removed_objects: dict[str, dict[str, str]] = defaultdict(dict)
        self._lock = threading.Lock()
        self.dataset = self._overlay.snapshot()

    @staticmethod
    def open(path: Path, monitor: Monitor | None = None) -> "DatasetEditor":
        with collector_paused():
            return DatasetEditor(read_files(Path(path), monitor or Monitor()))

    def reopened(self, monitor: Monitor) -> "DatasetEditor":
        """An editor that also has the images added since. This one must not be used afterwards."""
        editor = DatasetEditor.open(self.dataset.root, monitor)
        editor._removed_objects = self._removed_objects
        editor.dataset.build_indexes()
        return editor

    def spelt(self, class_name: str) -> str:
        """The name under which boxes of that class would be shown."""
        return self._overlay.spellings.shown(tidy(class_name))

    def set_labellings(self, labellings: Mapping[str, Labelling]) -> None:
        """Change several images, all or none. Moved edges go to whole pixels, and stay inside the image."""
        with self._changing():
            edits = {name: self._edit_for(name, labelling) for name, labelling in labellings.items()}
            with ExitStack() as way_back:
                for name, edit in edits.items():
                    earlier = self._overlay.edit(name)
                    self._overlay.keep(name, edit)
                    way_back.callback(self._take_back, name, earlier)
                way_back.pop_all()

    def set_parted(self, class_name: str, parted: bool = True) -> None:
        """Make the spellings of a class, such as `Cat` and `cat`, separate classes, or join them again."""
        with self._changing():
            key, overlay = class_key(class_name), self._overlay
            if not parted:
                for name in overlay.marked():
                    if key in (marks := overlay.marks(name)).parted:
                        self._mark(name, replace(marks, parted=marks.parted - {key}))
            elif key not in overlay.spellings.parted:
                name = self._first_image_with(self.dataset.resolve_class(class_name))
                self._mark(name, replace(overlay.marks(name), parted=overlay.marks(name).parted | {key}))

    @property
    def saves_in_place(self) -> bool:
        return isinstance(self._format, EditableFormat)

    def save(self) -> SaveReport:
        """Write the edited annotation files. One that fails is left as it was, and does not stop the rest.

        Raises HdpmError unless the format `saves_in_place`.
        """
        with self._changing():
            writer = DatasetWriter(self.dataset.root)
            by_file = defaultdict(list)
            for name in self.dataset.edited_images:
                by_file[self._file_of(name)].append(name)
            saved: list[Path] = []
            failed: list[Problem] = []
            for file, names in by_file.items():
                try:
                    saved += self._save_file(file, names, writer, failed)
                except HdpmError as error:
                    failed.append(_not_saved(file, error, names[0]))
            refused = {problem.file for problem in failed}
            done = [name for file, names in by_file.items() if file not in refused for name in names]
            saved += self._extend_lists(done, writer, failed)
            prune_backups(self.dataset)
            backup = writer.backup if writer.backup.exists() else None
            return SaveReport(tuple(dict.fromkeys(saved)), tuple(failed), backup)

    def as_saved(self, name: str) -> Labelling:
        """The image without its unsaved edits. Verdicts stay."""
        overlay, image = self._overlay, self.dataset.image(name)
        shown = overlay.spellings.shown
        labels = [replace(label, class_name=shown(label.class_name)) for label in overlay.edit(name).base]
        marks = overlay.notes.get(name, NO_NOTE).marks
        complete_for = frozenset(map(shown, marks.complete_for))
        return Labelling(with_verdicts(labels, image.labels), image.dismissed, complete_for, marks.curation)

    def restored(self, backup: Backup) -> "DatasetEditor":
        """Put every file back as it was before a save, all or none, and open the dataset anew.

        That counts as a save, so it has a backup of its own. This editor must not be used afterwards.
        """
        root = self.dataset.root
        fresh = DatasetEditor.open(root)._overlay  # other windows and programs may have been at work
        since = [save for save in saves_of(self.dataset) if save.folder.name >= backup.folder.name]
        images = {image.path: image for image in fresh.in_files.values()}
        copies: dict[Path, Path | None] = {}
        edits: dict[Path, Edit] = {}
        for save in reversed(since):
            copies |= save.originals
            for path in save.edits.keys() & images.keys():
                edits[path] = (edits.get(path) or fresh.edit(images[path].name)).before(save.edits[path])

        # A full disk could not take a removed file back, so those go last. For the notes see `_save_file`.
        notes_first = sorted(copies, key=lambda path: path.name != NOTES_FILE)
        order = [p for p in notes_first if copies[p]] + [p for p in reversed(notes_first) if not copies[p]]
        contents = {p: read_bytes(copy, MAX_COLLECTION_BYTES) if (copy := copies[p]) else None for p in order}
        changes = [(images[p], Edit(fresh.edit(images[p].name).base, edit.base)) for p, edit in edits.items()]
        DatasetWriter(root).write(contents, changes)
        for path, edit in edits.items():
            with suppress(HdpmError):  # the edit that stays is laid over the restored file instead
                fresh.keep_over_new_file(images[path].name, edit)
        return DatasetEditor.open(root)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            finally:
                self.dataset = self._overlay.snapshot()

    def _edit_for(self, name: str, wanted: Labelling) -> Edit:
        overlay, image = self._overlay, self.dataset.image(name)
        if len({label.key for label in wanted.labels}) != len(wanted.labels):
            raise ValueError(f"Two labels of {name} have the same key.")
        if len(wanted.labels) > MAX_BOXES:
            raise HdpmError(f"{image.path.name} cannot have more than {MAX_BOXES:,} boxes.")
        self._require_no_other_editor(name)
        edit, marks = overlay.edit(name), overlay.marks(name)
        from_files = (*edit.base, *overlay.files.dataset.image(name).labels)
        as_written = {w for w in marks.complete_for if overlay.spellings.shown(w) in wanted.complete_for}
        complete_for = (wanted.complete_for - image.complete_for) | as_written
        return Edit(
            edit.base,
            tuple(self._tidied(label, image, from_files) for label in wanted.labels),
            replace(marks, complete_for=complete_for, curation=wanted.curation),
            tuple((class_name, Box(*map(float, box))) for class_name, box in wanted.dismissed),
        )

    def _take_back(self, name: str, edit: Edit) -> None:
        with suppress(HdpmError):  # then the change stays, on disk and on screen alike
            self._overlay.keep(name, edit)

    def _mark(self, name: str, marks: Marks) -> None:
        self._require_no_other_editor(name)
        self._overlay.keep(name, replace(self._overlay.edit(name), marks=marks))

    def _first_image_with(self, class_name: str) -> str:
        images = self.dataset.images
        return next(i.name for i in images if any(label.class_name == class_name for label in i.labels))

    @property
    def _editable(self) -> EditableFormat:
        if not isinstance(self._format, EditableFormat):
            raise HdpmError(
                f"HDPM cannot change {self._format.title} files. Your edits are kept, and training uses "
                "them. To have them in files, convert the dataset to VOC, COCO or YOLO."
            )
        return self._format

    def _draft(self, file: Path) -> Draft:
        return ScalingDraft(self._editable.draft(file), self._overlay.files.resized)

    def _file_of(self, name: str) -> Path:
        form, image = self._editable, self._overlay.in_files[name]
        return image.annotation or form.new_file(image, tuple(self._overlay.in_files.values()))

    def _save_file(
        self, file: Path, names: list[str], writer: DatasetWriter, failed: list[Problem]
    ) -> list[Path]:
        """Save the images of one annotation file, and return the files written."""
        overlay, notes_in = self._overlay, cache(read_notes)
        for image in (overlay.in_files[name] for name in names):
            if not os.access(image.path, os.F_OK):
                raise HdpmError(f"{image.path} is gone. If the dataset has moved, open it in its new place.")
        draft = self._draft(file)
        done: dict[str, tuple[Edit, Note]] = {}
        changed_notes = {}
        for name in names:
            path = overlay.in_files[name].path
            notes = notes_in(path.with_name(NOTES_FILE))
            try:
                done[name] = _, note = self._put(name, file, draft, notes.get(path.name, NO_NOTE))
            except HdpmError as error:
                failed.append(_not_saved(file, error, name))
                continue
            if note != notes.get(path.name, NO_NOTE):
                notes[path.name] = note
                changed_notes[path.with_name(NOTES_FILE)] = notes

        # Notes go first: boxes that lacked theirs would make an image pass for fully labelled.
        contents = {path: encode_notes(notes) for path, notes in changed_notes.items()}
        contents.update(draft.contents())
        writer.write(contents, [(overlay.in_files[name], overlay.edit(name)) for name in done])
        draft = self._draft(file)
        for name, (edit, note) in done.items():
            overlay.note_file(name, draft.annotation(overlay.in_files[name]), note)
            overlay.show(name, edit)
            with suppress(HdpmError):  # an edit left behind is recognised as saved when it is next read
                overlay.keep(name, edit)
        return list(contents)

    def _extend_lists(self, names: list[str], writer: DatasetWriter, failed: list[Problem]) -> list[Path]:
        """Add saved images to the lists of their splits, and return the files written."""
        lists = self._overlay.files.split_lists
        entries = new_entries(lists, map(self.dataset.image, names))
        try:
            writer.write({file: extended(file, lines) for file, lines in entries.items()}, ())
        except HdpmError as error:
            message = f"{error} The labels are saved, but other tools will not find the new images listed."
            failed.append(Problem(next(iter(entries)), message))
            return []
        for listing in lists:
            listing.entries.update(entries.get(listing.file, {}))
        return list(entries)

    def _put(self, name: str, file: Path, draft: Draft, note: Note) -> tuple[Edit, Note]:
        """Put an image's edit into the draft. Returns its edit and its note for once that is written."""
        overlay = self._overlay
        self._require_no_other_editor(name)
        edit, annotation = overlay.edit(name), draft.annotation(overlay.in_files[name])
        if annotation is None and overlay.in_files[name].annotation:
            raise HdpmError(f"{file} is gone, or no longer describes {name}. Open the dataset again.")
        image = overlay.note_file(name, annotation, note)
        merged = edit.rebased(image.labels)
        if edit.changes_boxes and not edit.fits(image.labels):
            overlay.keep(name, merged)
            raise HdpmError(changed_elsewhere(file, name).message)

        in_order = merged.base
        if merged.changes_boxes:
            keys = [label.key for label in merged.base]
            in_order = draft.put(replace(image, labels=merged.labels), keys, self._removed_objects[name])
            classes = {overlay.spellings.shown(label.class_name) for label in in_order}
            started = classes & self.dataset.image(name).started_classes
            note = replace(note, partial=note.partial or not annotation, started=note.started | started)
            if not self._editable.holds_difficult:
                note = note.with_difficult(in_order)
        return replace(merged, base=in_order, marks=None), replace(note, marks=edit.marks or note.marks)

    def _require_no_other_editor(self, name: str) -> None:
        if not self._overlay.edited_elsewhere(name):
            return
        image = self._overlay.in_files[name]
        with suppress(HdpmError):  # the other editor may have saved, too
            note = read_notes(image.path.with_name(NOTES_FILE)).get(image.path.name, NO_NOTE)
            self._overlay.note_file(name, self._draft(self._file_of(name)).annotation(image), note)
        self._overlay.adopt_stored(name)
        raise HdpmError(
            f"{image.path} was edited in another window. Its boxes are now shown as they are there."
        )

    def _tidied(self, label: Label, image: ImageRecord, from_files: Sequence[Label]) -> Label:
        if not all(map(math.isfinite, label.box)):
            raise ValueError(f"A box in {image.name} has an edge that is not a number.")
        name, spellings = tidy(label.class_name), self._overlay.spellings
        # A label that stays in its class keeps the spelling that it had, so that it can still be parted.
        known = (*self._overlay.edit(image.name).labels, *from_files)
        earlier_names = [other.class_name for other in known if other.key == label.key]
        if kept := [other for other in earlier_names if spellings.shown(other) == name]:
            name = kept[0]
        elif not name or NOT_TEXT.search(name):
            raise HdpmError(f"A box in {image.path.name} cannot have the class name {label.class_name!r}.")
        else:
            name = spellings.shown(name)
        box = _on_pixels(Box(*map(float, label.box)), [other.box for other in from_files], image)
        difficult = bool(label.difficult)
        crowd = difficult and any(other.crowd and other.key == label.key for other in from_files)
        return replace(label, class_name=name, box=box, difficult=difficult, crowd=crowd, usable=True)


def _not_saved(file: Path, error: HdpmError, image_name: str) -> Problem:
    return Problem(file, f"{error} Your edits are kept.", image_name)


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
