"""What the numbers on a long line are: an outline or a box with keypoints, and then a score or a track id.

One line seldom tells, and many datasets have no `kpt_shape`, so a sample of their lines decides.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

Numbers = Sequence[float]  # those after the class

_MOST = 0.8  # of the lines; the rest may be sloppy
_SLACK = 0.05  # how far a keypoint may lie outside its box, as a share of the image's side
_TANGLED = 0.25  # of the lines; an outline hardly ever crosses itself, and a path through keypoints often
_POINTS_TRIED = 12


@dataclass(frozen=True)
class Layout:
    keypoints: int = 0  # how many numbers follow a box for them
    declared: bool = False  # by `kpt_shape`, so that no line is an outline
    tracked: bool = False  # lines end in a score and a track id
    outlines: bool = False  # most objects have one
    ambiguous: bool = False  # the lines are read as outlines, but would do as poses too

    @staticmethod
    def of(lines: Sequence[Numbers]) -> "Layout":
        long = [numbers for numbers in lines if len(numbers) > 5]
        if not long:
            return Layout()
        keypoints, certain = _keypoint_count(long)
        if certain:
            return Layout(keypoints=keypoints)
        ids = [numbers[-1] for numbers in long if len(numbers) % 2 == 0]
        tracked = max(ids, default=0) > 1 and _most([number.is_integer() and number > 0 for number in ids])
        found = Layout(tracked=tracked)
        outlines = 2 * sum(bool(found.parts(numbers)[0]) for numbers in lines) > len(lines)
        ambiguous = outlines and keypoints > 0 and not _most(list(map(_is_parallelogram, long)))
        return Layout(tracked=tracked, outlines=outlines, ambiguous=ambiguous)

    def parts(self, numbers: Numbers) -> tuple[int, int]:
        """How many numbers are an outline's (0 for a box), and where any score or track id begins."""
        count = len(numbers)
        if self.keypoints and 0 <= count - 4 - self.keypoints <= 2:
            return 0, 4 + self.keypoints
        if _has_visibilities(numbers):
            return 0, count - (count - 4) % 3
        if count % 2:
            count -= 1
        elif count > 4 and numbers[-1].is_integer() and numbers[-1] >= (1 if self.tracked else 2):
            count -= 2
        return (0 if self.declared or count == 4 else count), count


def _has_visibilities(numbers: Numbers) -> bool:
    """Every third is COCO's 0, 1 or 2, and no share is 2. A lone 2 at the end may be a track id."""
    flags = numbers[6::3]
    return (
        len(flags) > 1 and 2 in flags[: len(flags) - 1 + (len(numbers) % 2 == 0)] and set(flags) <= {0, 1, 2}
    )


def _keypoint_count(lines: Sequence[Numbers]) -> tuple[int, bool]:
    """How many numbers after each box could be keypoints, and whether they surely are."""
    length, count = Counter(map(len, lines)).most_common(1)[0]
    extra = length - 4
    flagged = extra >= 3 and _most([set(numbers[6::3]) <= {0, 1, 2} for numbers in lines])
    if flagged and any(map(_has_visibilities, lines)):
        return extra - extra % 3, True
    # With no 2 to go by, poses are equally long, fit their boxes, and make poor outlines.
    alike = [numbers for numbers in lines if len(numbers) == length]
    steps = [step for step in (3, 2) if extra % step == 0 and _most([_fits(line, step) for line in alike])]
    if count < _MOST * len(lines) or not steps:
        return 0, False
    tangled = sum(map(_crosses_itself, alike)) >= _TANGLED * count
    return extra, tangled or (flagged and 3 in steps)


def _fits(numbers: Numbers, step: int) -> bool:
    """Whether it reads as a box inside the image, with its keypoints inside it. (0, 0) is an absent one."""
    x, y, width, height = numbers[:4]
    points = [point for point in zip(numbers[4::step], numbers[5::step], strict=True) if max(point) > 0]
    return (
        min(width, height) > 0
        and max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) <= 0.5 + _SLACK
        and all(max(abs(px - x) - width / 2, abs(py - y) - height / 2) <= _SLACK for px, py in points)
    )


def _crosses_itself(numbers: Numbers) -> bool:
    """If read as an outline. A rectangle whose corners are out of order does not count."""
    points = [complex(x, y) for x, y in zip(numbers[::2], numbers[1::2], strict=False)]
    if len({point.real for point in points}) <= 2:
        return False

    def parts(a: complex, b: complex, c: complex, d: complex) -> bool:
        return ((c - a) * (b - a).conjugate()).imag * ((d - a) * (b - a).conjugate()).imag < -1e-12

    sides = list(pairwise([*points, points[0]]))[:_POINTS_TRIED]
    return any(parts(*one, *other) and parts(*other, *one) for one, other in combinations(sides, 2))


def _is_parallelogram(numbers: Numbers) -> bool:
    """As an oriented box is, in shares of the image's sides."""
    return len(numbers) in (8, 9) and all(
        abs(numbers[axis] + numbers[axis + 4] - numbers[axis + 2] - numbers[axis + 6]) < 0.005
        for axis in (0, 1)
    )


def _most(facts: Sequence[bool]) -> bool:
    return sum(facts) >= _MOST * len(facts)
