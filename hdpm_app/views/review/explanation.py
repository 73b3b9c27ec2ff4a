"""Why an item is listed, beside typical examples to compare it with."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QWidget

from hdpm_app.state.pictures import Picture, Pictures
from hdpm_app.state.review_items import Item, Outcome
from hdpm_app.widgets.controls import ElidedLabel, column, label, row
from hdpm_app.widgets.grid import ThumbnailGrid, Tile
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.hierarchy.tree import Sample, node_title
from hdpm_core.review.suspects import Suspect

_TYPICAL_SHOWN, _SIDE = 4, 74
_OUTCOMES = {
    Outcome.KEPT: "You have kept this box as it is.",
    Outcome.DISMISSED: "You have dismissed this proposal.",
    Outcome.CORRECTED: "You have corrected this box.",
    Outcome.ADDED: "You have added this box.",
    Outcome.DIFFICULT: "You have marked this box difficult.",
    Outcome.EXCLUDED: "You have excluded this box from training.",
    Outcome.DELETED: "You have deleted this box.",
    Outcome.SETTLED: "Another edit of this image has settled it.",
}


class Explanation(QWidget):
    def __init__(self, pictures: Pictures) -> None:
        super().__init__()
        self._samples: tuple[Sample, ...] = ()
        self.heading, self.reason = ElidedLabel(role="heading"), label(wrap=True)
        self.reason.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.typical_heading = ElidedLabel(role="muted")
        self.typical = ThumbnailGrid(pictures, self._describe, QSize(_SIDE, _SIDE))
        self.typical.setFixedSize(_SIDE * _TYPICAL_SHOWN + 12, _SIDE + 2)
        self.typical.setSelectionMode(ThumbnailGrid.SelectionMode.NoSelection)
        self.typical.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        why = column(self.heading, self.reason, spacing=4, grow=self.reason)
        self.setLayout(row(why, column(self.typical_heading, self.typical, spacing=2), spacing=16, grow=why))
        self.setFixedHeight(_SIDE + 24)  # the image must not jump when the reason's length changes

    def explain(self, item: Item, record: ImageRecord) -> None:
        case = item.case
        if isinstance(case, Suspect):
            suspicion = f"{min(case.suspicion, 0.99):.0%} likely a mistake"
            self.heading.setText(f"{case.kind.capitalize()} · {case.class_name} · {suspicion}")
        else:
            self.heading.setText(f"Ablated · {case.class_name}")
        done = "" if item.is_open else f"\n{_OUTCOMES[item.outcome_in(record)]}"
        self.reason.setText(f"{case.reason}{done}")
        name = case.proposed_class or case.class_name
        self.typical_heading.setText(f"Typical {name}: {node_title(case.node_id)}")
        if (samples := case.typical[:_TYPICAL_SHOWN]) != self._samples:
            self._samples = samples
            self.typical.set_captions([""] * len(samples))

    def _describe(self, place: int) -> Tile:
        return Tile(Picture.of(self._samples[place]), self._samples[place].image)
