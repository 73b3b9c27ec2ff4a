"""Keeping copies of test images out of training: the automatic split, and the copies that a split parts."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from hdpm_core.base.wording import some
from hdpm_core.data.dataset import ImageRecord, Problem

AUTOMATIC_TEST_SHARE = 0.2
_FAIR_TEST_SHARES = (0.08, 0.5)
FEWEST_TO_BALANCE = 10  # images


def drawn_for_testing(groups: Sequence[str]) -> set[str]:
    """The groups that the automatic test split starts with, given each image's.

    Each group's own digest is its lot, so adding images moves no others. Only where a few large groups
    leave one side nearly empty does the size of the others count.
    """
    sizes = Counter(groups)
    by_lot = sorted(sizes)
    drawn = {group for group in by_lot if int(group[:8], 16) / 16**8 < AUTOMATIC_TEST_SHARE}
    if len(groups) < FEWEST_TO_BALANCE:
        return drawn
    fewest, most = (share * len(groups) for share in _FAIR_TEST_SHARES)
    tested, count = set(), 0
    for group in by_lot:
        if (group in drawn or count < fewest) and count + sizes[group] <= most:
            tested.add(group)
            count += sizes[group]
    return tested


def without_test_copies(images: Sequence[ImageRecord], problems: list[Problem]) -> list[ImageRecord]:
    """The images, with exact copies of test images in no split. Duplicates go into `problems`."""
    identical = defaultdict(list)
    for image in images:
        if image.split:
            identical[image.digest].append(image)
    left_out = set()
    for twins in (twins for twins in identical.values() if len(twins) > 1):
        kept = min(twins, key=lambda image: ("test", "val", "train").index(image.split))
        for copy in (image for image in twins if image is not kept):
            message = f"{_shown(copy)} ({copy.split}) is identical to {_shown(kept)} ({kept.split})."
            if kept.split == "test" != copy.split:
                left_out.add(copy.name)
                message += " It is left out of training."
            problems.append(Problem(copy.path, message))
    return [replace(image, split="") if image.name in left_out else image for image in images]


def leaks(images: Iterable[ImageRecord]) -> Iterator[Problem]:
    trained, tested = defaultdict(list), []
    for image in images:
        if image.split == "test" and image.labelled:
            tested.append(image)
        elif image.split in ("train", "val") and (image.labelled or image.labels):
            trained[image.group].append(_shown(image))
    for image in tested:
        if copies := trained.get(image.group):
            yield Problem(image.path, f"{_shown(image)} (test) has a near-copy in training: {some(copies)}.")


def parted_copies(images: Sequence[ImageRecord], moved: Collection[str], split: str) -> list[str]:
    """The near-copies that would be on the other side of the test split, once the `moved` are in `split`."""
    groups = {image.group for image in images if image.name in moved} - {""}
    others = (image for image in images if image.group in groups and image.name not in moved)
    return [image.name for image in others if image.split and (image.split == "test") != (split == "test")]


def _shown(image: ImageRecord) -> str:
    """The file's name, with its folders where another image has the same."""
    return image.name.removesuffix(image.path.suffix) + image.path.suffix
