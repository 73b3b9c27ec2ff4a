"""What to count and what passes: rules, zones and lines, and the file that keeps them."""

import json
import math
import operator
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from hdpm_core.base.archive import check_format, explaining, finite_numbers
from hdpm_core.base.errors import HdpmError, require
from hdpm_core.base.files import write_file
from hdpm_core.base.wording import some

ANY = "any"  # in a rule: all classes together, unless the model has a class of this name

_FORMAT, _VERSION = "hdpm-plan", 1
_COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_RULE = re.compile(r"\s*(.+?)\s*(?:=?(=)|(!=|<=?|>=?))\s*([0-9]{1,9})\s*")
_CENTRE = 0.5  # of VOC's pixel 1, in pixel edges from 0


@dataclass(frozen=True)
class Rule:
    class_name: str
    comparison: str
    number: int

    @staticmethod
    def parse(text: str) -> "Rule":
        if (parts := _RULE.fullmatch(text)) is None:
            raise HdpmError(f"Cannot read the rule {text!r}. Write it like 'screw = 4' or 'any >= 1'.")
        return Rule(parts[1], parts[2] or parts[3], int(parts[4]))

    def __str__(self) -> str:
        return f"{self.class_name} {self.comparison} {self.number}"

    def holds(self, counts: Mapping[str, int]) -> bool:
        """A rule on a class that was not looked for never holds, since that would pass anything."""
        found = counts.get(self.class_name, sum(counts.values()) if self.class_name == ANY else None)
        return found is not None and _COMPARISONS[self.comparison](found, self.number)


@dataclass(frozen=True)
class Region:
    kind: ClassVar[str]

    name: str
    points: tuple[tuple[float, float], ...]  # pixel edges from 0
    size: tuple[int, int] | None = None  # of the picture that it was drawn on, from which it is scaled

    @classmethod
    def of_voc(cls, name: str, numbers: Sequence[float], size: tuple[int, int] | None = None) -> Self:
        """From x0, y0, x1, y1 and so on. A zone of two points is a box."""
        require(
            len(numbers) >= 4 and len(numbers) % 2 == 0 and all(map(math.isfinite, numbers)),
            f"The {cls.kind} {name!r} needs at least two points, as X0,Y0,X1,Y1.",
        )
        pairs = zip(numbers[::2], numbers[1::2], strict=True)
        return cls(name, tuple((x - _CENTRE, y - _CENTRE) for x, y in pairs), size)

    def corners(self, size: tuple[int, int]) -> np.ndarray:
        """(n, 2) on a picture of this width and height."""
        return np.array(self.points) * np.divide(size, self.size or size)

    def stored(self) -> dict[str, Any]:
        numbers = [round(number + _CENTRE, 1) for point in self.points for number in point]
        return {"name": self.name, "points": numbers, "size": self.size}


@dataclass(frozen=True)
class Zone(Region):
    kind = "zone"

    def __post_init__(self) -> None:
        require(np.ptp(self.points, axis=0).min() > 1, f"The zone {self.name!r} encloses no pixels.")

    def corners(self, size: tuple[int, int]) -> np.ndarray:
        points = super().corners(size)
        return (
            points if len(points) > 2 else np.column_stack([points[[0, 1, 1, 0], 0], points[[0, 0, 1, 1], 1]])
        )

    def holds(self, centres: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """A mask (n,) of the points (n, 2), by how many edges lie to the right of each."""
        corners = self.corners(size)
        (x0, y0), (x1, y1), (x, y) = corners.T, corners[np.arange(len(corners)) - 1].T, centres.T[..., None]
        right = ((x - x0) * (y1 - y0) < (y - y0) * (x1 - x0)) == (y1 > y0)
        return (right & ((y0 > y) != (y1 > y))).sum(axis=1) % 2 == 1


@dataclass(frozen=True)
class Line(Region):
    kind = "line"

    def __post_init__(self) -> None:
        require(
            len(self.points) == 2 and math.dist(*self.points) > 1,
            f"The line {self.name!r} needs two ends that are more than a pixel apart.",
        )

    @property
    def directions(self) -> tuple[str, str]:
        """The names of a crossing to its negative side and to its positive one."""
        across, down = np.ptp(self.points, axis=0)
        return ("left", "right") if down >= across else ("up", "down")

    def place(self, centres: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """For points (n, 2): the signed distance in pixels, and the place along it, 0 and 1 at its ends."""
        start, end = self.corners(size)
        along = end - start
        normal = along[::-1] * [1, -1] / math.hypot(*along)
        normal *= np.sign(normal[int(self.directions[1] == "down")])
        return (centres - start) @ normal, (centres - start) @ along / (along @ along)


@dataclass(frozen=True)
class Plan:
    """An object counts if its centre is in any zone and, in a video, crosses any line. Both are optional."""

    rules: tuple[Rule, ...] = ()
    zones: tuple[Zone, ...] = ()
    lines: tuple[Line, ...] = ()
    thresholds: Mapping[str, float] = field(default_factory=dict)  # that replace the model's

    def __post_init__(self) -> None:
        names = [region.name for region in self.regions]
        require(len(set(names)) == len(names), "Each zone and line needs a name of its own.")

    @property
    def regions(self) -> tuple[Region, ...]:
        return *self.zones, *self.lines

    @property
    def parts(self) -> tuple[Rule | Region, ...]:
        return *self.rules, *self.regions

    def broken(self, counts: Mapping[str, int]) -> list[Rule]:
        return [rule for rule in self.rules if not rule.holds(counts)]

    def verdict(self, counts: Mapping[str, int]) -> str | None:
        return None if not self.rules else "fail" if self.broken(counts) else "pass"

    def unused_name(self, kind: str) -> str:
        taken = {region.name for region in self.regions}
        return next(name for n in range(1, len(taken) + 2) if (name := f"{kind} {n}") not in taken)

    def adding(self, part: Rule | Region) -> "Plan":
        return self._of(dict.fromkeys([*self.parts, part]))

    def without(self, part: Rule | Region) -> "Plan":
        return self._of([other for other in self.parts if other != part])

    def _of(self, parts: Collection[Rule | Region]) -> "Plan":
        return replace(
            self,
            rules=tuple(part for part in parts if isinstance(part, Rule)),
            zones=tuple(part for part in parts if isinstance(part, Zone)),
            lines=tuple(part for part in parts if isinstance(part, Line)),
        )

    def check_classes(self, class_names: Sequence[str]) -> None:
        for name in [*(rule.class_name for rule in self.rules if rule.class_name != ANY), *self.thresholds]:
            require(name in class_names, f"The model has no class {name!r}. It has {some(class_names, 20)}.")


def require_in_view(regions: Sequence[Region], source: str, size: tuple[int, int]) -> None:
    """One that misses the picture would count nothing, which would pass for an answer."""
    for region in regions:
        corners = region.corners(size)
        require(
            (corners.max(axis=0) > 0).all() and (corners.min(axis=0) < size).all(),
            f"The {region.kind} {region.name!r} lies outside {source}, which is {size[0]}×{size[1]} pixels.",
        )


def save_plan(plan: Plan, path: Path) -> None:
    content = {
        "format": _FORMAT,
        "version": _VERSION,
        "rules": list(map(str, plan.rules)),
        "zones": [zone.stored() for zone in plan.zones],
        "lines": [line.stored() for line in plan.lines],
        "thresholds": dict(plan.thresholds),
    }
    write_file(path, json.dumps(content, indent=1).encode() + b"\n")


def load_plan(path: Path) -> Plan:
    def arguments(stored: dict[str, Any]) -> tuple[str, list[float], tuple[int, int] | None]:
        width, height = size = stored.get("size") or (1, 1)
        if not 0 < min(size) <= max(size) < math.inf:
            raise ValueError("a size is not positive")
        return str(stored["name"]), stored["points"], (width, height) if stored.get("size") else None

    with explaining(path, "plan"):
        content = json.loads(path.read_bytes())
        check_format(path, content, _FORMAT, _VERSION)
        if unknown := set(content) - {
            "format",
            "version",
            *vars(Plan()),
        }:  # a misspelt "rules" would pass all
            raise ValueError(f"it has the unknown key {min(unknown)!r}")
        return Plan(
            tuple(map(Rule.parse, content.get("rules", ()))),
            tuple(Zone.of_voc(*arguments(zone)) for zone in content.get("zones", ())),
            tuple(Line.of_voc(*arguments(line)) for line in content.get("lines", ())),
            finite_numbers(content.get("thresholds", {})),
        )
