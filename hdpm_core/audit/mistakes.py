"""The kinds of mistake, and the rows in which an audit reports them. Both are stored formats."""

from enum import IntEnum

import numpy as np

LIKELY_OBJECT = 0.1  # the confidence from which a candidate is proposed for a shifted box


class Mistake(IntEnum):
    NONE = 0
    SHIFTED = 1
    STRAY = 2
    MISNAMED = 3
    MISSING = 4


# A label with its likeliest mistake, or a detection that has no label.
FINDING = np.dtype(
    [
        ("label", np.int32),  # among the image's boxes; -1 for a missing box
        ("box", np.float64, 4),
        ("class", np.int32),
        ("mistake", np.int8),
        ("log_odds", np.float32),  # of any mistake
        # What the model finds in its place, and how sure it is of that.
        ("proposed_box", np.float32, 4),
        ("proposed_class", np.int32),
        ("confidence", np.float32),
    ]
)
