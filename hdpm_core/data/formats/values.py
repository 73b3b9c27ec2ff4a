"""Numbers, flags and shapes as label files write them."""

import math
import re
from collections.abc import Sequence
from typing import Any

from hdpm_core.data.boxes import Box

_DECIMAL_COMMA = re.compile(r"(?<=\d),(?!\d{3}$)")  # "1,234" could be either number, and is refused


def number(value: Any) -> float:
    """NaN for what is none."""
    if isinstance(value, str) and "," in value:
        value = _DECIMAL_COMMA.sub(".", value.strip())
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def says_yes(value: Any) -> bool:
    return value.strip().lower() in ("1", "1.0", "true") if isinstance(value, str) else value == 1


def is_confidence(value: Any) -> bool:
    """Some tools give every true box a score of 0 or 1."""
    return 0 < number(value) < 1


def has_text(item: Any, key: str) -> bool:
    return isinstance(item, dict) and isinstance(item.get(key), str) and bool(item[key].strip())


def dict_at(item: Any, key: str) -> dict[str, Any]:
    """Empty if the file has anything else there."""
    return item[key] if isinstance(item, dict) and isinstance(item.get(key), dict) else {}


def list_at(item: Any, key: str) -> list[Any]:
    """Empty if the file has anything else there."""
    return item[key] if isinstance(item, dict) and isinstance(item.get(key), list) else []


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    width, height = number(width), number(height)
    return (round(width), round(height)) if 1 <= width < math.inf and 1 <= height < math.inf else None


def bounds(coordinates: Sequence[float]) -> Box:
    """Of x, y, x, y... ValueError completes a sentence about the object."""
    if len(coordinates) < 4 or len(coordinates) % 2 or not math.isfinite(sum(coordinates)):
        raise ValueError("has coordinates that are missing, or are not numbers")
    xs, ys = coordinates[::2], coordinates[1::2]
    return Box(round(min(xs), 9), round(min(ys), 9), round(max(xs), 9), round(max(ys), 9))


def around(x: float, y: float, width: float, height: float) -> Box:
    return bounds((x - width / 2, y - height / 2, x + width / 2, y + height / 2))


def rotation(value: Any) -> float:
    """In degrees. It is 0 for a box that looks the same as it is written."""
    degrees = number(value)
    return degrees % 180 if math.isfinite(degrees) else 0.0


def rotated(box: Box, degrees: Any, *, ellipse: bool = False) -> Box:
    """The bounds of the box, or of the ellipse in it, once that is turned about its centre."""
    if not (degrees := rotation(degrees)):
        return box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    across, down = (box.width * cos, box.height * sin), (box.width * sin, box.height * cos)
    width, height = (math.hypot(*across), math.hypot(*down)) if ellipse else (sum(across), sum(down))
    return around((box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2, width, height)
