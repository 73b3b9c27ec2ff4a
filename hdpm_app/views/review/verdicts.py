"""The five verdicts, each with its key. Their words say what they would do to the selected items.

Space gives whichever of Accept and Keep is likelier to be right, and that button is lit.
"""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QFontMetrics, QKeySequence
from PySide6.QtWidgets import QPushButton, QWidget

from hdpm_app.state.review_items import Item
from hdpm_app.widgets.controls import action, button, menu_text, row
from hdpm_app.widgets.theme import font, set_icon
from hdpm_core.data.editing.verdicts import Verdict
from hdpm_core.review.suspects import Kind

_VERDICTS = {  # the button's text, icon and tooltip, and its keys. Five icons would not fit a small screen
    Verdict.ACCEPT: ("Accept", "check", "Do what is proposed, and go to the next", ("Y",)),
    Verdict.KEEP: ("Keep", "thumb-up-outline", "The labels are right: do not raise this again", ("K", "N")),
    Verdict.DIFFICULT: ("Difficult", "", "Neither train on it nor score it", ("X",)),
    Verdict.EXCLUDE: ("Exclude", "", "Leave it out of training, and in the dataset", ("E",)),
    Verdict.DELETE: ("Delete", "", "There is no such object", ("Del", "Backspace")),
}
_WIDEST_NAME = 76  # pixels


class VerdictBar(QWidget):
    clicked = Signal(object)
    keyed = Signal(object)  # a verdict, or None for the likelier one

    def __init__(self) -> None:
        super().__init__()
        self.buttons: dict[Verdict, QPushButton] = {}
        tip = "Accept a proposal that is probably right, or else keep the labels, and go to the next"
        likelier = action(self, "Give the likelier verdict", partial(self.keyed.emit, None), "Space", tip=tip)
        likelier.setAutoRepeat(False)
        self.keys: list[QKeySequence] = likelier.shortcuts()
        for verdict, (text, glyph, tip, keys) in _VERDICTS.items():
            command = action(self, text, partial(self.keyed.emit, verdict), *keys, tip=tip)
            command.setAutoRepeat(False)  # a key held too long must not judge boxes unseen
            self.keys += command.shortcuts()
            self.buttons[verdict] = button(
                f"{text}  {_key_hint(verdict)}",
                glyph,
                f"{tip}  ({' or '.join(keys)})",
                partial(self.clicked.emit, verdict),
                primary=verdict == Verdict.ACCEPT,
            )
        # Their words change from item to item, which must move neither the buttons nor the grid.
        accept, keep = self.buttons[Verdict.ACCEPT], self.buttons[Verdict.KEEP]
        accept.setMinimumWidth(180)
        keep.setFixedWidth(self.buttons[Verdict.DIFFICULT].sizeHint().width() + 80)
        policy = (delete := self.buttons[Verdict.DELETE]).sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        delete.setSizePolicy(policy)
        self.setLayout(row(*self.buttons.values(), spacing=6, grow=accept))

    def offer(self, items: Sequence[Item]) -> None:
        """For the selected items that are open."""
        # Beside a box that is only proposed, "Keep" would read as adding it.
        unlabelled = bool(items) and all(item.case.kind == Kind.MISSING for item in items)
        keeping = ("Dismiss", "close") if unlabelled else _VERDICTS[Verdict.KEEP][:2]
        likelier = {item.likelier_verdict for item in items} or {Verdict.ACCEPT}
        for verdict, (words, glyph) in ((Verdict.ACCEPT, _proposal(items)), (Verdict.KEEP, keeping)):
            control, is_main = self.buttons[verdict], likelier == {verdict}
            control.setText(f"{menu_text(words)}  {'[Space]' if is_main else _key_hint(verdict)}")
            set_icon(control, glyph, "white" if is_main else "muted")
            control.setProperty("role", "primary" if is_main else "")
            control.style().polish(control)
        for verdict, control in self.buttons.items():
            control.setEnabled(any(item.takes(verdict) for item in items) or verdict == Verdict.ACCEPT)
        self.buttons[Verdict.DELETE].setEnabled(bool(items) and not unlabelled)
        # Where accepting deletes, one button says so. Del still works.
        self.buttons[Verdict.DELETE].setVisible(not items or not all(i.proposes_deleting for i in items))


def _key_hint(verdict: Verdict) -> str:
    return f"[{_VERDICTS[verdict][3][0]}]"


def _proposal(items: Sequence[Item]) -> tuple[str, str]:
    if not (items := [item for item in items if item.takes(Verdict.ACCEPT)]):
        return "Next", "chevron-right"
    if all(item.proposes_deleting for item in items):
        return f"Delete all {len(items):,}" if len(items) > 1 else "Delete the box", "trash-can-outline"
    if len(items) > 1:
        return f"Accept all {len(items):,}", "check-all"
    case = items[0].case
    if name := case.proposed_class:
        short = QFontMetrics(font(13, bold=True)).elidedText(name, Qt.TextElideMode.ElideRight, _WIDEST_NAME)
        return f"Make it {short}", "tag-outline"
    return ("Add the box", "plus") if case.kind == Kind.MISSING else ("Move the box", "arrow-all")
