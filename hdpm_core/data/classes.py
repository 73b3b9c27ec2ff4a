"""Class names as people type them."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from hdpm_core.data.folders import folded


def class_key(name: str) -> str:
    """Equal for spellings of one class. Single letters keep their case, since `K` and `k` look different."""
    name = " ".join(name.split())
    return name if len(name) == 1 else folded(name)


def spellings_by_class(names: Iterable[str]) -> dict[str, list[str]]:
    """For each `class_key`, the spellings among `names`, commonest first."""
    counts = Counter(names)
    spellings = defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], name.swapcase())):
        spellings[class_key(name)].append(name)
    return dict(spellings)
