"""Which of several class lists or YAML files speaks for a folder of labels, and where they disagree."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from hdpm_core.base.wording import some
from hdpm_core.data.dataset import Problem
from hdpm_core.data.formats.yolo.class_list import ClassList
from hdpm_core.data.formats.yolo.settings import Entry, Parts, folded_parts
from hdpm_core.data.splits import split_named


class Chooser:
    """The nearest file wins. Among equals, the one that best fits the folders and the labels does."""

    def __init__(
        self,
        root: Path,
        lists: Sequence[ClassList],
        entries: Mapping[Path, Sequence[Entry]],
        numbers_in: Callable[[Path], set[int]],
    ) -> None:
        """`entries` are those of each YAML file, and `numbers_in` gives class numbers that a folder uses."""
        self._root, self._entries, self._numbers_in = root, entries, numbers_in
        self._at: dict[Parts, list[ClassList]] = defaultdict(list)
        self._at_role: dict[Parts, list[ClassList]] = defaultdict(list)
        self._below: dict[Parts, list[ClassList]] = defaultdict(list)
        self._naming: dict[Parts, list[ClassList]] = defaultdict(list)
        for class_list in lists:
            home = class_list.source.path.parent
            self._at[home.parts].append(class_list)
            self._at_role[role_of(home, root)].append(class_list)
            for folder in (home, *home.parents):
                self._below[folder.parts].append(class_list)
            for entry in entries.get(class_list.source.path, ()):
                for place in {_labels_for(entry.place), _splitless(_labels_for(entry.place))}:
                    self._naming[place].append(class_list)
        self.choice_for = cache(self._choose)

    def _files_naming(self, place: Parts) -> list[ClassList]:
        return [c for depth in range(len(place)) for c in self._naming.get(place[: depth + 1], ())]

    def _choose(self, folder: Path) -> ClassList | None:
        place = _labels_for(folded_parts(folder))
        naming = self._files_naming(place) or self._files_naming(_splitless(place))
        for above in (folder, *folder.parents):
            # The splits of one dataset share their numbers, so train's list serves a val that has none.
            near = self._at.get(above.parts) or self._at_role.get(role_of(above, self._root), [])
            near = near + [c for c in naming if c.source.path.is_relative_to(above)]
            if all(map(self._is_stray, near)):
                near = near + self._below.get(above.parts, [])
            if near or above == self._root:
                break
        if len(near) < 2:
            return near[0] if near else None
        numbers = self._numbers_in(folder)

        def fit(class_list: ClassList) -> tuple[float, ...]:
            file, entries = class_list.source.path, self._entries.get(class_list.source.path, ())
            return (
                not self._is_stray(class_list),
                any(class_list is other for other in naming),
                any(entry.place for entry in entries),
                numbers <= class_list.names.keys(),
                file.stem == "data" and bool(class_list.nodes),
                any(entry.exact for entry in entries),
                -sum(not entry.place for entry in entries),
                not file.stem.startswith("predefined"),  # labelImg's suggestions
                -len(class_list.names.keys() - numbers),
            )

        return max(near, key=fit)

    def _is_stray(self, class_list: ClassList) -> bool:
        """Another dataset's YAML file: none of its splits are here."""
        entries = self._entries.get(class_list.source.path)
        return (
            bool(entries)
            and class_list.source.path.stem != "data"
            and not any(entry.place for entry in entries or ())
        )


def role_of(folder: Path, root: Path) -> Parts:
    """Equal for folders that differ only in their split, such as `train/labels` and `valid/labels`."""
    return _splitless(folder.parts[len(root.parts) :])


def disagreements(
    root: Path, lists: Sequence[ClassList], chosen: Mapping[Path, ClassList]
) -> Iterator[Problem]:
    """A problem for each numbering in use that another list contradicts. `chosen` is by folder of labels."""

    def named(path: Path) -> str:
        return path.relative_to(root).as_posix() if path != root else root.name

    distinct = {tuple(class_list.names.items()): class_list for class_list in reversed(lists)}
    folders = defaultdict(list)
    for folder, class_list in chosen.items():
        folders[tuple(class_list.names.items())].append(folder)
    for group in folders.values():
        used = chosen[group[0]]
        rivals = [other for other in distinct.values() if used.clash_with(other) is not None]
        if rivals and (number := used.clash_with(rivals[0])) is not None:
            file, rival = named(used.source.path), rivals[0]
            yield Problem(
                used.source.path,
                f"{file} disagrees with {some([named(r.source.path) for r in rivals])}: class {number} "
                f"is {used.names[number]!r} in the first, and {rival.names[number]!r} in the second. "
                f"The labels in {some(list(map(named, group)))} are named as in {file}. "
                "If that is wrong, correct or remove it.",
            )


def _labels_for(images: Parts) -> Parts:
    return tuple("labels" if part == "images" else part for part in images)


def _splitless(parts: Parts) -> Parts:
    return tuple("" if split_named(part) else part for part in parts)
