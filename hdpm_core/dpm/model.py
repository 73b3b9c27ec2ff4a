"""The learned state of one DPM."""

from dataclasses import dataclass

import numpy as np

MAX_PARTS = 8
MAX_SHIFT = 4  # how far a part may move from its anchor, in cells of its own level


@dataclass(frozen=True, eq=False)
class Component:
    """A root and its parts, scored both as they are and mirrored. Parts act one octave finer than the root."""

    root: np.ndarray  # (rows, columns, channels)
    parts: np.ndarray  # (parts, rows, columns, channels); there may be none
    anchors: np.ndarray  # (parts, 2): x, y of each part from the root's corner, in part cells
    deformation: np.ndarray  # (parts, 4): the costs of dx², dx, dy², dy
    offsets: np.ndarray  # (2,): the bias for a root in its finest octave, and in any later one
    box_regression: np.ndarray | None = None  # (2, terms, 4): as it is and mirrored; see `regression.py`

    @property
    def shape(self) -> tuple[int, int]:
        return self.root.shape[0], self.root.shape[1]


@dataclass(frozen=True, eq=False)
class Dpm:
    components: tuple[Component, ...]
