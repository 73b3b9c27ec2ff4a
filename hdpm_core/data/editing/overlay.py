"""The editor's books: what the files say, the edits laid over that, and the dataset that results."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.wording import some
from hdpm_core.data.automatic_split import SplitRecord, tested_groups
from hdpm_core.data.classes import Spellings, tidy
from hdpm_core.data.dataset import UNCURATED, Dataset, ImageRecord, Problem
from hdpm_core.data.editing.edit_store import EditStore
from hdpm_core.data.editing.merging import Edit
from hdpm_core.data.formats.annotations import Annotation
from hdpm_core.data.formats.notes import NO_NOTE, Marks, Note
from hdpm_core.data.labels import mark_usable, unusable_problems
from hdpm_core.data.leakage import leaks
from hdpm_core.data.project import Project
from hdpm_core.data.reading import DatasetFiles, is_labelled, labels_in


class EditOverlay:
    """Images go by name. Labels here keep their file's spelling, and only `snapshot` joins spellings."""

    def __init__(self, files: DatasetFiles) -> None:
        self.files = files
        self.in_files = {image.name: image for image in files.dataset.images}  # keyed by position, as read
        self.notes = dict(files.notes)
        self.spellings = Spellings(files.name_counts)
        self._problems = list(files.dataset.problems)
        project, automatic = Project(files.dataset.root), files.dataset.images[0].split_is_automatic
        self._store = EditStore(project)
        self._split_record = SplitRecord(project) if automatic else None
        self._drawn = {image.group for image in files.dataset.images if automatic and image.split == "test"}
        self._split_is_settled = False
        self._stored = self._store.gather(files.dataset.images, self._problems)  # as last seen on disk
        self._edits: dict[str, Edit] = {}
        self._shown: dict[str, ImageRecord] = {}
        self._unusable: dict[str, tuple[Problem, ...]] = {}
        self._leaks: list[Problem] = []
        self._stale: set[str] = set()
        self._latest = files.dataset
        self._shown_with: tuple[frozenset[str], frozenset[str]] | None = None
        self._bare: dict[Path, dict[str, str]] = defaultdict(dict)  # file names, by folder and image
        any_labelled = any(image.labelled for image in files.dataset.images)  # or they are photos to label
        for image in files.dataset.images:
            if image.annotation is None and any_labelled:
                self._bare[image.path.parent][image.name] = image.path.name

        for name, edit in self._stored.items():
            image = self.in_files[name]
            if image.annotation and not image.labelled and not image.labels and edit.changes_boxes:
                self.show(name, edit)  # the file is broken for now, which does not delete its boxes
                continue
            if image.path in files.resized:
                edit = edit.following(files.resized[image.path], image.labels)
            if edit.changes_boxes and not edit.fits(image.labels):
                self._problems.append(changed_elsewhere(image.annotation or image.path, name))
            self.show(name, edit.rebased(image.labels))

    def edit(self, name: str) -> Edit:
        labels = self.in_files[name].labels
        return self._edits.get(name) or Edit(labels, labels)

    def marks(self, name: str) -> Marks:
        return self.edit(name).marks or self.notes.get(name, NO_NOTE).marks

    def marked(self) -> list[str]:
        """The images that may have marks."""
        return sorted(self.notes.keys() | self._edits.keys())

    def show(self, name: str, edit: Edit) -> None:
        self._edits[name] = self._without_saved_marks(name, edit)
        self._stale.add(name)

    def keep(self, name: str, edit: Edit) -> None:
        """Store an edit, then show it."""
        image, edit = self.in_files[name], self._without_saved_marks(name, edit)
        keys_differ = [label.key for label in edit.base] != [label.key for label in image.labels]
        stored = edit if edit.pending or edit.verdicts or keys_differ else None
        self._settle_split(name)
        self._store.write(image, stored)
        self._remember(name, stored)
        self.show(name, edit)

    def keep_over_new_file(self, name: str, edit: Edit) -> None:
        """Store an edit whose `base` has just been written to the image's file by other means."""
        in_order = (replace(label, key=str(position)) for position, label in enumerate(edit.base))
        self.in_files[name] = replace(self.in_files[name], labels=tuple(in_order))
        self.keep(name, edit)

    def note_file(self, name: str, annotation: Annotation | None, note: Note) -> ImageRecord:
        """Take these as what the files say of the image from now on."""
        image = self.in_files[name]
        self.notes[name] = note
        self.in_files[name] = replace(
            image,
            labels=labels_in(annotation, note, image.width, image.height),
            labelled=is_labelled(annotation, note),
            annotation=annotation.file if annotation else None,
        )
        self._stale.add(name)
        return self.in_files[name]

    def edited_elsewhere(self, name: str) -> bool:
        ours, theirs = self._stored.get(name), self._store.read(self.in_files[name])
        return ours is not theirs and not (ours and theirs and ours.same_as(theirs))

    def adopt_stored(self, name: str) -> None:
        """Give up our edit of the image for that of another editor."""
        image = self.in_files[name]
        stored = self._store.read(image)
        self._remember(name, stored)
        self.show(name, stored.rebased(image.labels) if stored else Edit(image.labels, image.labels))

    def _started(self) -> frozenset[str]:
        """The classes that edits have begun, saved or not."""
        labels = [label for edit in self._edits.values() for label in edit.labels]
        in_edits = {label.class_name for label in labels}
        in_edits -= {label.class_name for label in labels if label.class_name == label.renamed_to}
        in_edits -= {label.class_name for edit in self._edits.values() for label in edit.base}
        noted = {name for note in self.notes.values() for name in note.started}
        return frozenset(map(self.spellings.shown, noted | set(filter(self.spellings.is_new, in_edits))))

    def snapshot(self) -> Dataset:
        self.spellings.parted = frozenset(key for name in self.marked() for key in self.marks(name).parted)
        started = self._started()
        unchanged = self._shown_with == (started, self.spellings.parted)
        renewed = self._stale if unchanged else self.in_files
        unchanged = unchanged and all(self._shown[n].curation == self.marks(n).curation for n in renewed)
        earlier = self._latest if self._shown else None
        for name in renewed:
            self._shown[name] = self._as_shown(self.in_files[name], started)
            self._unusable[name] = tuple(unusable_problems(self._shown[name]))
        self._stale, self._shown_with = set(), (started, self.spellings.parted)
        if earlier is None or any(self._shown[n].checked != earlier.image(n).checked for n in renewed):
            unchanged &= not self._balance_split(started, newly_labelled=earlier is not None)
        elif not unchanged and self._split_record is not None:
            # An image may be back from the split that the user gave it, where a run has since learnt from it.
            self._split_record = SplitRecord(Project(self.files.dataset.root))
            self._balance_split(started, newly_labelled=False)

        images = tuple(self._shown.values())
        if not unchanged:
            self._leaks = list(leaks(images))
        unusable = chain.from_iterable(self._unusable.values())
        variants = self.spellings.variants()
        joined = {name: names for name, names in variants.items() if self.spellings.shown(names[1]) == name}
        opened = self.files.dataset
        dataset = replace(
            opened,
            images=images,
            problems=(
                *filter(self._still_holds, self._problems),
                *self._leaks,
                *self._bare_problems(),
                *self._spelling_problems(),
                *unusable,
            ),
            edited_images=tuple(n for n in self._shown if n in self._edits and self._edits[n].pending),
            joined_spellings=joined,
            parted_spellings={name: names for name, names in variants.items() if name not in joined},
        )
        if unchanged:
            dataset.inherit_indexes(self._latest, [self._shown[name] for name in renewed])
        self._latest = dataset
        return dataset

    def _balance_split(self, started: frozenset[str], *, newly_labelled: bool) -> bool:
        """Whether any image has changed sides."""
        if (record := self._split_record) is None:
            return False
        images = list(self._shown.values())
        tested = tested_groups(images, self._drawn, record, newly_labelled=newly_labelled)
        moved = False
        for name, image in self.in_files.items():
            if image.split and image.split != (side := "test" if image.group in tested else "train"):
                self.in_files[name] = replace(image, split=side)
                self._shown[name], moved = self._as_shown(self.in_files[name], started), True
        if newly_labelled:
            self._split_is_settled = False
            with suppress(HdpmError):  # the next edit tries again
                self._settle_split()
        return moved

    def _settle_split(self, *edited: str) -> None:
        """Record the sides of the labelled images and of these, before a change that could move them."""
        if self._split_record is not None:
            checked = () if self._split_is_settled else (n for n, i in self._shown.items() if i.checked)
            self._split_record.settle(self.in_files[name] for name in (*edited, *checked))
            self._split_is_settled = True

    def _as_shown(self, image: ImageRecord, started: frozenset[str]) -> ImageRecord:
        shown, edit = self.spellings.shown, self._edits.get(image.name)
        labels = mark_usable(
            label
            if (name := shown(label.class_name)) == label.class_name
            else replace(label, class_name=name)
            for label in (edit.labels if edit else image.labels)
        )
        if labels == image.labels and not (edit or started or image.name in self.notes):
            return image
        marks = self.marks(image.name)
        complete_for, curation = frozenset(map(shown, marks.complete_for)), marks.curation
        dismissed = tuple((shown(name), box) for name, box in edit.dismissed) if edit else ()
        return replace(
            image,
            labels=labels,
            complete_for=complete_for,
            started_classes=started,
            dismissed=dismissed,
            curation=curation,
            split="" if curation.removed else curation.split or image.split,
            split_is_automatic=image.split_is_automatic and not curation.split,
        )

    def _still_holds(self, problem: Problem) -> bool:
        return not problem.unlisted or any(self._shown[n].curation == UNCURATED for n in problem.unlisted)

    def _bare_problems(self) -> Iterator[Problem]:
        """An image leaves the list once the user has begun on it."""
        shown = self._shown
        for folder, files in self._bare.items():
            bare = (shown[name] for name in files if not (shown[name].labels or shown[name].checked))
            if left := [files[image.name] for image in bare if not image.curation.removed]:
                fact = f"Images in {folder.name} have no annotation, and are never used as negatives"
                yield Problem(folder, f"{fact}: {some(left)}.")

    def _spelling_problems(self) -> Iterator[Problem]:
        for written, file in self.files.first_files.items():
            if (shown := self.spellings.shown(tidy(written))) != written:
                message = f"The class {written!r}, first seen in {file.name}, is read as {shown!r}."
                yield Problem(file, message, joined_class=shown if shown != tidy(written) else "")

    def _without_saved_marks(self, name: str, edit: Edit) -> Edit:
        return replace(edit, marks=None) if edit.marks == self.notes.get(name, NO_NOTE).marks else edit

    def _remember(self, name: str, stored: Edit | None) -> None:
        self._stored.pop(name, None)
        if stored is not None:
            self._stored[name] = stored


def changed_elsewhere(path: Path, image_name: str) -> Problem:
    return Problem(
        path,
        f"{path} was changed by another program while you had unsaved edits. "
        "Both sets of changes are shown now: check its boxes, then save.",
        image_name,
    )
