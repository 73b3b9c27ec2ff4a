"""The five verdicts, each with its key. Their buttons keep their words and places from item to item."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QPushButton, QWidget

from hdpm_app.state.review_items import Item
from hdpm_app.widgets.controls import action, button, row
from hdpm_core.data.editing.verdicts import Verdict
from hdpm_core.review.suspects import Kind

_VERDICTS = {  # the button's text and tooltip, and its keys
    Verdict.ACCEPT: ("Accept the fix", "Make the proposed fix, and go to the next", ("Space", "Y")),
    Verdict.KEEP: ("Keep as it is", "The labels are right: do not raise this again", ("K", "N")),
    Verdict.DIFFICULT: ("Difficult", "Neither train on it nor score it", ("X",)),
    Verdict.EXCLUDE: ("Exclude", "Leave it out of training, and in the dataset", ("E",)),
    Verdict.DELETE: ("Delete", "There is no such object", ("Del", "Backspace")),
}


class VerdictBar(QWidget):
    clicked = Signal(object)
    keyed = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.buttons: dict[Verdict, QPushButton] = {}
        self.keys: list[QKeySequence] = []
        for verdict, (text, tip, keys) in _VERDICTS.items():
            command = action(self, text, partial(self.keyed.emit, verdict), *keys, tip=tip)
            command.setAutoRepeat(False)  # a key held too long must not judge boxes unseen
            self.keys += command.shortcuts()
            self.buttons[verdict] = button(
                f"{text}  [{keys[0]}]",
                "",
                f"{tip}  ({' or '.join(keys)})",
                partial(self.clicked.emit, verdict),
                primary=verdict == Verdict.ACCEPT,
            )
        self.next = button("Next", "", "Go to the next item that waits, with no verdict on this one")
        self.setLayout(row(*self.buttons.values(), self.next, spacing=6))

    def offer(self, items: Sequence[Item]) -> None:
        """For the selected items that are open."""
        for verdict, control in self.buttons.items():
            control.setEnabled(any(item.takes(verdict) for item in items))
        self.buttons[Verdict.DELETE].setEnabled(any(item.case.kind != Kind.MISSING for item in items))
