"""The learned state of one DPM."""

from dataclasses import dataclass

import numpy as np

MAX_PARTS = 8
MAX_SHIFT = 4  # how far a part may move from its anchor, in cells of its own level
LOWEST_MARGIN = -1.1  # training pushes the background to -1, so little is found below this
_LONGEST_SIDE = 64  # cells
_LARGEST_WEIGHT = 1e9


@dataclass(frozen=True, eq=False)
class Component:
    """A root and its parts, scored both as they are and mirrored. Parts act one octave finer."""

    root: np.ndarray  # (rows, columns, channels)
    parts: np.ndarray  # (parts, rows, columns, channels); there may be none
    anchors: np.ndarray  # (parts, 2): x, y of each part from the root's corner, in part cells
    deformation: np.ndarray  # (parts, 4): the costs of dx², dx, dy², dy
    offsets: np.ndarray  # (2,): the bias for a root in its finest octave, and in any later one
    box_regression: np.ndarray | None = None  # (2, terms, 4): as it is and mirrored; see `box_regression.py`

    @property
    def shape(self) -> tuple[int, int]:
        return self.root.shape[0], self.root.shape[1]

    def is_consistent(self, channels: int) -> bool:
        if self.root.ndim != 3 or self.parts.ndim != 4:
            return False
        count, part_rows, part_columns, _ = self.parts.shape
        expected = [
            (self.root, (*self.shape, channels)),
            (self.parts, (count, part_rows, part_columns, channels)),
            (self.anchors, (count, 2)),
            (self.deformation, (count, 4)),
            (self.offsets, (2,)),
        ]
        if self.box_regression is not None:
            expected.append((self.box_regression, (2, 2 * count + 3, 4)))
        if not all(
            array.shape == shape and (np.abs(array) < _LARGEST_WEIGHT).all() for array, shape in expected
        ):
            return False
        room = 2 * np.array(self.shape[::-1]) - (part_columns, part_rows)
        return (
            count <= MAX_PARTS
            and all(1 <= side <= _LONGEST_SIDE for side in (*self.shape, part_rows, part_columns))
            and all(array.dtype.kind == ("i" if array is self.anchors else "f") for array, _ in expected)
            and bool((room >= 0).all() and ((self.anchors >= 0) & (self.anchors <= room)).all())
        )


@dataclass(frozen=True, eq=False)
class Dpm:
    components: tuple[Component, ...]

    def check(self, channels: int) -> None:
        """Raise ValueError unless the arrays fit together. The kernels rely on that, so check all input."""
        if not self.components or not all(component.is_consistent(channels) for component in self.components):
            raise ValueError("its filters do not fit together")
