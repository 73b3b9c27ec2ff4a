"""The user's edits on disk: one JSON file for each image, in the dataset's project.

A file is named for the image's fingerprint and path. The path keeps identical images apart, and the
fingerprint finds the edit again when the image has been renamed, or a read-only dataset has moved.
"""

import json
import math
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from hdpm_core.base.errors import HdpmError, on_os_error
from hdpm_core.base.files import data_folder, patiently, write_file
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord, Label, Problem
from hdpm_core.data.digests import content_digest
from hdpm_core.data.editing.merging import Edit
from hdpm_core.data.folders import shared_start
from hdpm_core.data.formats.notes import Marks, require_version
from hdpm_core.data.project import Project, path_digest

FORMAT = "hdpm-edit"
VERSION = 2
_VERDICTS = ("kept", "excluded")
_WITHDRAWN = Edit((), ())  # hides an edit that lies in a read-only project


@dataclass(frozen=True)
class StoredEdit:
    image: Path
    inode: int  # of the image; it survives a move within one disk, and tells the original from a copy
    edit: Edit
    handed_on: bool = False  # a copy took the edit over while the image was missing
    digest: str = ""  # of the image's whole file, which tells it under another name on another disk


@dataclass(frozen=True)
class _EditFolder:
    """That of a project, whose paths are relative to its `root`, or with no root that in the data folder."""

    root: Path | None

    @property
    def path(self) -> Path:
        return (Project(self.root).folder if self.root else data_folder()) / "edits"

    @property
    def suffix(self) -> str:
        """Other tools must not take a file in the dataset for an annotation."""
        return ".edit" if self.root else ".json"

    def place_of(self, image: ImageRecord) -> str:
        if self.root is None:
            return str(image.path)
        return unicodedata.normalize("NFC", "/".join(image.path.parts[len(self.root.parts) :]))

    def file_of(self, image: ImageRecord) -> Path:
        return self.path / f"{image.fingerprint}-{path_digest(self.place_of(image))}{self.suffix}"

    def find(
        self, images: Sequence[ImageRecord], problems: list[Problem]
    ) -> dict[str, tuple[ImageRecord, Path, StoredEdit]]:
        """The edits of `images` by image name, with those made before they were moved or renamed."""
        if not (files := self._files()):
            return {}
        by_place = {path_digest(self.place_of(image)): image for image in images}
        by_content = defaultdict(list)
        for image in images:
            by_content[image.fingerprint].append(image)

        found, elsewhere = {}, []
        settled = set()  # images whose edit no other may replace
        for file in files:
            fingerprint, _, place = file.stem.partition("-")
            owner = by_place.get(place)
            if owner and owner.fingerprint == fingerprint:
                stored = read_edit_file(file)
                found[owner.name] = owner, file, stored
                # A dataset that went to another disk and came back brings fresher edits with it.
                if not stored.handed_on or stored.inode == _inode(owner.path):
                    settled.add(owner.name)
            elif owner or fingerprint in by_content:
                try:
                    stored = read_edit_file(file)
                except HdpmError as error:  # another picture's or another copy's, so no reason to stop
                    twin = owner or by_content[fingerprint][0]
                    message = f"Edits of another copy of {twin.path.name} are passed over. {error}"
                    problems.append(Problem(twin.path, message))
                    continue
                if owner or not os.path.exists(Path(self.root or "", stored.image)):  # noqa: PTH110 (it never raises)
                    elsewhere.append((file, stored, by_content[fingerprint], owner))

        # The freshest first, in case several vanished copies of an image were edited.
        elsewhere.sort(key=lambda entry: (entry[1].handed_on, -entry[0].stat().st_mtime_ns))
        for file, stored, twins, owner in elsewhere:
            heir = _heir(file, stored, twins)
            if heir is None and stored.edit.pending and not stored.handed_on:
                if owner:
                    problems.append(_not_applied(owner, file, "the picture has changed"))
                elif twins and not stored.digest:
                    problems.append(
                        _not_applied(twins[0], file, f"they were made on {stored.image}, which is gone")
                    )
            if heir is None or heir.name in settled:
                continue
            if stored.edit.fits(heir.labels) or stored.inode == _inode(heir.path):
                found[heir.name] = heir, file, stored
                settled.add(heir.name)
            elif stored.edit.pending:
                problems.append(
                    _not_applied(heir, file, f"they were made on other labels, at {stored.image}")
                )
        return found

    def _files(self) -> list[Path]:
        try:
            return sorted(file for file in self.path.iterdir() if file.suffix == self.suffix)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise HdpmError(f"Cannot read your edits in {self.path}: {error.strerror}.") from error


_OUTSIDE = _EditFolder(None)


class EditStore:
    """A folder in or around the dataset may have been opened as one too, and its project's edits count.

    An edit goes to the innermost of them, which every copy that has the image has too.
    """

    def __init__(self, project: Project) -> None:
        self._project, self._project_at = project, cache(Project)

    def read(self, image: ImageRecord) -> Edit | None:
        self._project.require_root()
        file = next(filter(Path.exists, self._files_of(image)), None)
        return None if file is None or (edit := read_edit_file(file).edit) == _WITHDRAWN else edit

    def write(self, image: ImageRecord, edit: Edit | None) -> None:
        """Store the edit, or with None remove it."""
        self._project.require_root()
        home = self._home_of(image)
        others = [folder for folder in self._folders_of(image) if folder != home]
        stale = [(folder, file) for folder in others if (file := folder.file_of(image)).exists()]
        removable = [file for folder, file in stale if self._is_writable(folder)]
        if edit is None and len(removable) == len(stale):
            removable.append(home.file_of(image))
        else:
            place, inode = Path(home.place_of(image)), _inode(image.path)
            stored = StoredEdit(place, inode, edit or _WITHDRAWN, digest=_digest(image))
            _write_edit_file(home.file_of(image), stored)
        for file in removable:
            _remove(file)

    def gather(self, images: Sequence[ImageRecord], problems: list[Problem]) -> dict[str, Edit]:
        """The edits of `images` by image name. Those that lie elsewhere move into the project."""
        edits: dict[str, Edit] = {}
        for folder, within in self._folders(images):
            for name, (image, file, stored) in folder.find(within, problems).items():
                in_place = file == folder.file_of(image)
                with suppress(HdpmError):  # the edit stays where it is, and moves when next found
                    if name not in edits:
                        edits[name] = stored.edit
                    elif folder != _OUTSIDE or not in_place:
                        continue
                    elif stored.handed_on:  # to this very project, which has gone on from there
                        _remove(file)
                        continue
                    else:
                        replaced, edits[name] = edits[name], stored.edit
                        self._set_aside(image, replaced, stored.edit, problems)
                    if not in_place:
                        self._hand_over(file, stored, image)
                    elif self._home_of(image) not in (folder, _OUTSIDE):
                        self.write(image, None if stored.edit == _WITHDRAWN else stored.edit)
        return {name: edit for name, edit in edits.items() if edit != _WITHDRAWN}

    def _hand_over(self, file: Path, stored: StoredEdit, heir: ImageRecord) -> None:
        self.write(heir, stored.edit)
        if stored.inode == _inode(heir.path):
            _remove(file)
        else:  # the original may yet turn up, as when its drive was unplugged
            _write_edit_file(file, replace(stored, handed_on=True))

    def _set_aside(self, image: ImageRecord, theirs: Edit, ours: Edit, problems: list[Problem]) -> None:
        """Keep the project's own edit, which the one from the data folder is about to replace."""
        if (home := self._home_of(image)) != _OUTSIDE and not theirs.same_as(ours):
            kept = home.file_of(image).with_suffix(".replaced")
            _write_edit_file(kept, StoredEdit(Path(home.place_of(image)), -1, theirs))
            reason = "this computer had others, which take their place"
            problems.append(_not_applied(image, kept, reason))

    def _folders(self, images: Sequence[ImageRecord]) -> Iterator[tuple[_EditFolder, Sequence[ImageRecord]]]:
        """Each with its images: innermost first, and the one outside last."""
        places = {image.path.parts[:-1] for image in images}
        above = {parts[:depth] for parts in places for depth in range(1, len(parts) + 1)}
        for parts in sorted(above, key=len, reverse=True):
            if _has_edits(root := Path(*parts)):
                yield _EditFolder(root), [i for i in images if i.path.parts[: len(parts)] == parts]
        yield _OUTSIDE, images

    def _folders_of(self, image: ImageRecord) -> list[_EditFolder]:
        """In the order in which they count."""
        roots = (root for root in image.path.parents if root == self._project.root or _has_edits(root))
        return [_OUTSIDE, *map(_EditFolder, roots)]

    def _files_of(self, image: ImageRecord) -> Iterator[Path]:
        return (folder.file_of(image) for folder in self._folders_of(image))

    def _home_of(self, image: ImageRecord) -> _EditFolder:
        innermost = self._folders_of(image)[1]
        return innermost if self._is_writable(innermost) else _OUTSIDE

    def _is_writable(self, folder: _EditFolder) -> bool:
        return folder.root is None or self._project_at(folder.root).writable


def _has_edits(root: Path) -> bool:
    return os.path.isdir(_EditFolder(root).path)  # noqa: PTH112 (it never raises)


def read_edit_file(file: Path) -> StoredEdit:
    try:
        stored = json.loads(file.read_bytes())
        require_version(stored, FORMAT, VERSION, file)
        base, labels = (tuple(map(read_label, stored[key])) for key in ("base", "labels"))
        marks = None if stored["marks"] is None else Marks.of(stored["marks"])
        dismissed = tuple((str(entry["class"]), _read_box(entry)) for entry in stored.get("dismissed", ()))
        edit = Edit(base, labels, marks, dismissed)
        image, digest = Path(stored["image"]), str(stored.get("digest", ""))
        return StoredEdit(image, int(stored["inode"]), edit, bool(stored["handed_on"]), digest)
    except OSError as error:
        raise HdpmError(f"Cannot read the edit file {file}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise HdpmError(f"The edit file {file} is damaged. Move it away to go on without it.") from error


def _write_edit_file(file: Path, stored: StoredEdit) -> None:
    document = {
        "format": FORMAT,
        "version": (stored.edit.marks or Marks()).version,
        "image": stored.image.as_posix(),
        "inode": stored.inode,
        "digest": stored.digest,
        "handed_on": stored.handed_on,
        "base": list(map(label_fields, stored.edit.base)),
        "labels": list(map(label_fields, stored.edit.labels)),
        "marks": stored.edit.marks.fields() if stored.edit.marks else None,
        "dismissed": [{"class": name, "edges": list(box)} for name, box in stored.edit.dismissed],
    }
    write_file(file, json.dumps(document, indent=1).encode())


def _remove(file: Path) -> None:
    with on_os_error(f"Cannot remove {file}"):
        patiently(lambda: file.unlink(missing_ok=True))


def label_fields(label: Label) -> dict[str, Any]:
    return {
        "key": label.key,
        "class": label.class_name,
        "edges": list(label.box),
        "difficult": label.difficult,
        **{verdict: True for verdict in _VERDICTS if getattr(label, verdict)},
        **({"renamed_to": label.renamed_to} if label.renamed_to else {}),
    }


def read_label(fields: dict[str, Any]) -> Label:
    name, box = str(fields["class"]), _read_box(fields)
    label = Label(
        str(fields["key"]), name, box, bool(fields["difficult"]), renamed_to=str(fields.get("renamed_to", ""))
    )
    return replace(label, kept=bool(fields.get("kept")), excluded=bool(fields.get("excluded")))


def _read_box(fields: dict[str, Any]) -> Box:
    box = Box(*map(float, fields["edges"]))
    if not all(map(math.isfinite, box)):
        raise ValueError(box)
    return box


def _heir(file: Path, stored: StoredEdit, twins: Sequence[ImageRecord]) -> ImageRecord | None:
    """Which of the images with its fingerprint the edited one has become, now that it has left its place."""

    def may_be(twin: ImageRecord) -> bool:
        if _inode(twin.path) != stored.inode:
            if stored.handed_on:
                return False
            # Under another name it must be a copy made since, and not a duplicate that was there all along.
            if twin.path.name != stored.image.name and not (stored.digest and _is_newer(twin.path, file)):
                return False
        return not stored.digest or stored.digest == _digest(twin)

    def fit(twin: ImageRecord) -> tuple[bool, int]:
        return _inode(twin.path) == stored.inode, shared_start(
            twin.path.parts[::-1], stored.image.parts[::-1]
        )

    # In order, so that few are read whole where many share a fingerprint.
    return next(filter(may_be, sorted(twins, key=fit, reverse=True)), None)


def _is_newer(image: Path, edit_file: Path) -> bool:
    try:
        return image.stat().st_ctime_ns >= edit_file.stat().st_mtime_ns
    except OSError:
        return False


def _digest(image: ImageRecord) -> str:
    try:
        return content_digest(image)
    except HdpmError:  # it has vanished, and its edits must still be kept
        return ""


def _inode(path: Path) -> int:
    try:
        return path.stat().st_ino
    except OSError:  # as in `_digest`
        return -1


def _not_applied(image: ImageRecord, file: Path, reason: str) -> Problem:
    return Problem(
        image.path, f"Your edits of {image.path.name} are not applied: {reason}. They are in {file}."
    )
