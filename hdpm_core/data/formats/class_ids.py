"""The numbers that classes get in a new dataset. Trained models and other programs depend on the old ones."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from hdpm_core.base.wording import some
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.folders import natural_key

_MOST_YOLO_CLASSES = 10_000  # a gap in the numbers costs a YOLO model an output for each


def gap_name(number: int) -> str:
    """For a number that no class has, in a list that must name them all."""
    return f"unused_{number}"


def new_class_ids(dataset: Dataset, first: int) -> dict[str, int]:
    """Each class with its number, in order, for a format that counts from `first`."""
    names, wanted = _classes(dataset), _old_ids(dataset, first)
    owners: dict[int, str] = {}
    for name in names:
        if name in wanted and wanted[name] >= 0:
            owners.setdefault(wanted[name], name)
    if first == 0 and max(owners, default=0) >= _MOST_YOLO_CLASSES:
        owners = dict(enumerate(owners[number] for number in sorted(owners)))
    numbered, fresh = set(owners.values()), count(max(owners, default=first - 1) + 1)
    owners |= {next(fresh): name for name in names if name not in numbered}
    return {name: number for number, name in sorted(owners.items())}


def numbering_remarks(dataset: Dataset, ids: Mapping[str, int], first: int) -> Iterator[str]:
    old = _old_ids(dataset, first)
    if changed := [f"{name} is {number}" for name, number in ids.items() if old.get(name, number) != number]:
        yield f"Classes whose numbers clashed or were too large have new ones: {some(changed, 8)}."
    if first == 0 and (gaps := sorted(set(range(max(ids.values(), default=0))) - set(ids.values()))):
        yield f"So that classes keep their numbers, the gaps are named {some(list(map(gap_name, gaps)))}."


def _classes(dataset: Dataset) -> list[str]:
    used = dataset.class_counts()
    listed = [n for n in dataset.class_list if n in used or n != gap_name(dataset.class_ids.get(n, -1))]
    numeric = all(name.isdecimal() for name in used)
    return list(dict.fromkeys((*listed, *sorted(used, key=natural_key if numeric else None))))


def _old_ids(dataset: Dataset, first: int) -> dict[str, int]:
    """The dataset's own numbers, moved by one between YOLO, which counts from 0, and COCO."""
    ids = dataset.class_ids or _as_numbers(_classes(dataset))
    if dataset.class_ids and dataset.format == "coco":
        shift = 0 if first or 0 in ids.values() else -1
    else:
        shift = first
    return {name: number + shift for name, number in ids.items()}


def _as_numbers(names: Sequence[str]) -> dict[str, int]:
    """Names that once were YOLO's numbers. Widely spread ones are something else, such as coins' values."""
    numbers = {name: int(name) for name in names if name.isdecimal() and len(name) < 10}
    dense = max(numbers.values(), default=0) < 3 * len(names) + 10
    return numbers if len(numbers) == len(names) and dense else {}
