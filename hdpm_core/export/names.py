"""Names for exported images."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from hdpm_core.data.folders import folded, shared_start


def image_names(paths: Sequence[Path]) -> list[str]:
    """Stems. Where those clash, with the folders that tell them apart, such as "monday_001"."""
    counts = Counter(folded(path.stem) for path in paths)
    folders = {path: path.absolute().parent.parts for path in paths if counts[folded(path.stem)] > 1}
    shared = shared_start(*folders.values())
    return ["_".join([*folders.get(path, ())[shared:], path.stem]) for path in paths]
