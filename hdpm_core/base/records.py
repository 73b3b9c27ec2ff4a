"""Frozen dataclasses of numbers, texts and tuples, as files store them: `dataclasses.asdict`, in JSON."""

import math
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

Record = TypeVar("Record")


def restored(template: Record, stored: Any, *, complete: bool = False) -> Record:
    """A record of the template's types. Fields that are not stored keep its values, unless `complete`."""
    value: Any = template
    if is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in fields(value) if complete or field.name in stored]
        changes = {name: restored(getattr(value, name), stored[name], complete=complete) for name in names}
        value = replace(value, **changes)
    elif isinstance(stored, list | tuple):
        value = tuple(restored(None, item) for item in stored)
    elif (isinstance(value, int | float) or isinstance(stored, float)) and not math.isfinite(stored):
        raise ValueError("a number is not finite")
    else:
        value = stored
    return value
