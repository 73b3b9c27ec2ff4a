"""Numbers and names in plain words."""

from collections.abc import Sequence

SPLIT_NAMES = {"train": "training", "val": "validation", "test": "test"}


def count(number: int, singular: str, plural: str = "") -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def listing(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def time_left(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 55:
        return f"about {max(10, round(seconds / 10) * 10)} s left"
    return f"about {minutes} min left" if minutes < 90 else f"about {minutes / 60:.1f} h left"
