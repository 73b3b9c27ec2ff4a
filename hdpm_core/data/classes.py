"""Class names as people type them."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from hdpm_core.data.folders import folded

NOT_TEXT = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")  # what XML cannot hold


def tidy(name: str) -> str:
    return " ".join(name.split())


def class_key(name: str) -> str:
    """Equal for spellings of one class. Single letters keep their case, since `K` and `k` look different."""
    name = tidy(name)
    return name if len(name) == 1 else folded(name)


class Spellings:
    """The name under which each class is shown: its commonest spelling, unless the user has parted it."""

    def __init__(self, written: Mapping[str, int]) -> None:
        self.parted: frozenset[str] = frozenset()  # of `class_key`s
        counts: Counter[str] = Counter()
        for name, count in written.items():
            counts[tidy(name)] += count
        self._in_files: dict[str, list[str]] = defaultdict(list)
        for name in sorted(counts, key=lambda name: (-counts[name], name.swapcase())):
            self._in_files[class_key(name)].append(name)
        self._chosen = {key: names[0] for key, names in self._in_files.items()}
        self._keys: dict[str, str] = {}

    def shown(self, name: str) -> str:
        """`name` must be tidy."""
        key = self._keys.get(name) or self._keys.setdefault(name, class_key(name))
        return name if key in self.parted else self._chosen.setdefault(key, name)

    def is_new(self, name: str) -> bool:
        """Whether the files had no box of this class when they were opened."""
        return self.shown(name) not in self._in_files.get(class_key(name), ())

    def variants(self) -> dict[str, tuple[str, ...]]:
        """The spellings of each class that has several, by the commonest."""
        return {names[0]: tuple(names) for names in self._in_files.values() if len(names) > 1}
