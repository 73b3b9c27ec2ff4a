"""Adding images to a dataset's own split lists, so that other tools train on them too."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.formats.text import MAX_COLLECTION_BYTES, TextFile


@dataclass(frozen=True)
class SplitList:
    file: Path
    split: str
    entries: dict[Path, str]  # the line that names each of its images

    def line_for(self, image: Path) -> str | None:
        """Written as that of a neighbour is. There is none where a flag follows, which we cannot know."""
        for other, entry in self.entries.items():
            for theirs, ours in ((other.name, image.name), (other.stem, image.stem)):
                if entry.endswith(theirs) and other.parent == image.parent:
                    return entry.removesuffix(theirs) + ours
        return None

    def takes(self, split: str) -> bool:
        return split == self.split or (split == "val" and "trainval" in self.file.stem.lower())


def new_entries(lists: Sequence[SplitList], images: Iterable[ImageRecord]) -> dict[Path, dict[Path, str]]:
    """By list, the lines for those of the labelled images that no list has."""
    unlisted = [i for i in images if i.checked and not any(i.path in listing.entries for listing in lists)]
    lines = {
        listing.file: {
            i.path: line for i in unlisted if listing.takes(i.split) and (line := listing.line_for(i.path))
        }
        for listing in lists
    }
    return {file: entries for file, entries in lines.items() if entries}


def extended(file: Path, entries: Mapping[Path, str]) -> bytes:
    """The list's content, with the lines that another program has not added meanwhile."""
    stored = TextFile.read(file, MAX_COLLECTION_BYTES)
    present = set(map(str.strip, stored.text.splitlines()))
    lines = (line for line in entries.values() if line not in present)
    return stored.encoded(stored.newline.join((stored.text.rstrip("\r\n"), *lines, "")))
