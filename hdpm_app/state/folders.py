"""Names for the files that the window makes."""

import re
from collections.abc import Sequence


def file_name(text: str) -> str:
    """`text` with nothing left that a file system could take for a path."""
    return re.sub(r"\W+", "-", text).strip("-")[:30] or "unnamed"


def classes_name(class_names: Sequence[str]) -> str:
    """For a file that holds these classes."""
    return file_name(class_names[0]) if len(class_names) == 1 else f"{len(class_names)}-classes"
