"""The user's edits on disk: one JSON file for each image, outside the dataset.

A file is named for the image's fingerprint and path. The path keeps copies of a dataset apart, and the
fingerprint finds the edit again when the dataset has moved or the image has been renamed.
"""

import hashlib
import json
import math
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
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

FORMAT = "hdpm-edit"
VERSION = 2
_VERDICTS = ("kept", "excluded")


@dataclass(frozen=True)
class StoredEdit:
    image: Path
    inode: int  # of the image; it survives a move within one disk, and tells the original from a copy
    edit: Edit
    handed_on: bool = False  # a copy took the edit over while the image was missing
    digest: str = ""  # of the image's whole file, which tells it under another name on another disk


class EditStore:
    def __init__(self) -> None:
        self._folder = data_folder() / "edits"

    def read(self, image: ImageRecord) -> Edit | None:
        file = self._file_of(image)
        return read_edit_file(file).edit if file.exists() else None

    def write(self, image: ImageRecord, edit: Edit | None) -> None:
        """Store the edit, or with None remove it."""
        file = self._file_of(image)
        if edit is None:
            _remove(file)
        else:
            _write_edit_file(file, StoredEdit(image.path, _inode(image.path), edit, digest=_digest(image)))

    def gather(self, images: Sequence[ImageRecord], problems: list[Problem]) -> dict[str, Edit]:
        """The edits of `images` by image name, with those made before it or they were renamed."""
        if not (files := self._files()):
            return {}
        by_place = {path_digest(image.path): image for image in images}
        by_content = defaultdict(list)
        for image in images:
            by_content[image.fingerprint].append(image)

        edits, elsewhere = {}, []
        settled = set()  # images whose edit no other may replace
        for file in files:
            fingerprint, _, place = file.stem.partition("-")
            owner = by_place.get(place)
            if owner and owner.fingerprint == fingerprint:
                stored = read_edit_file(file)
                edits[owner.name] = stored.edit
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
                if owner or not os.path.exists(stored.image):  # noqa: PTH110 (it never raises)
                    elsewhere.append((file, stored, by_content[fingerprint], owner))

        # The freshest first, in case several vanished copies of an image were edited.
        elsewhere.sort(key=lambda found: (found[1].handed_on, -found[0].stat().st_mtime_ns))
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
                edits[heir.name] = stored.edit
                settled.add(heir.name)
                self._hand_over(file, stored, heir)
            elif stored.edit.pending:
                problems.append(
                    _not_applied(heir, file, f"they were made on other labels, at {stored.image}")
                )
        return edits

    def _hand_over(self, file: Path, stored: StoredEdit, heir: ImageRecord) -> None:
        self.write(heir, stored.edit)
        if stored.inode == _inode(heir.path):
            _remove(file)
        else:  # the original may yet turn up, as when its drive was unplugged
            _write_edit_file(file, replace(stored, handed_on=True))

    def _files(self) -> list[Path]:
        try:
            return sorted(file for file in self._folder.iterdir() if file.suffix == ".json")
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise HdpmError(f"Cannot read your edits in {self._folder}: {error.strerror}.") from error

    def _file_of(self, image: ImageRecord) -> Path:
        return self._folder / f"{image.fingerprint}-{path_digest(image.path)}.json"


def path_digest(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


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
        "image": str(stored.image),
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
    except HdpmError:  # as in `_inode`
        return ""


def _inode(path: Path) -> int:
    try:
        return path.stat().st_ino
    except OSError:  # the dataset was moved while open, and its edits must still be kept
        return -1


def _not_applied(image: ImageRecord, file: Path, reason: str) -> Problem:
    return Problem(
        image.path, f"Your edits of {image.path.name} are not applied: {reason}. They are in {file}."
    )
