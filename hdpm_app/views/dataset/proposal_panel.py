"""What the live model is doing, its confidence slider, and the ways to more proposals."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QSlider, QWidget

from hdpm_app.state.proposing import Proposing
from hdpm_app.widgets.controls import (
    STRETCH,
    ElidedLabel,
    action,
    column,
    holder,
    label,
    menu_button,
    row,
    tool,
    tooltip,
)
from hdpm_app.widgets.status import Activity
from hdpm_core.base.wording import count
from hdpm_core.labelling.searching import LOWEST_CONFIDENCE

_STEP = 5  # percent, for a key


class ProposalPanel(QWidget):
    more_wanted = Signal(bool)  # in the whole folder, or else in the image on show
    grid_wanted = Signal(bool)

    def __init__(self, proposing: Proposing) -> None:
        super().__init__()
        self._learning, self._finding = learning, finding = proposing.learning, proposing.finding
        self.more_here, self.more_anywhere = (
            action(self, text, partial(self.more_wanted.emit, far), key, glyph=glyph)
            for text, far, key, glyph in (
                ("Find more like this box in the image", False, "M", "image-search-outline"),
                ("Find more like this box in the folder", True, "Shift+M", "folder-search-outline"),
            )
        )
        self.grid = action(
            self,
            "Grid of proposals",
            lambda: self.grid_wanted.emit(self.grid.isChecked()),
            "G",
            tip="Accept or dismiss the proposals of all images in a grid",
        )
        self.sheet = action(
            self,
            "Several images at once",
            lambda: None,
            "V",
            tip="Show a sheet of images side by side, and finish them all with one F",
        )
        self.guessing = action(
            self,
            "Guess the class of new boxes",
            learning.changed.emit,
            "T",
            tip="Let the model give each new box its class, until you choose one",
        )
        self.useful_first = action(
            self,
            "Most useful image next",
            learning.changed.emit,
            tip="After you finish an image, go to the one that will teach most, and not to the next in order",
        )
        self.enabled = action(
            self,
            "Learn while I label",
            lambda: learning.set_enabled(self.enabled.isChecked()),
            tip="Learn from each finished image, and propose the boxes of the next",
        )
        for command in (self.grid, self.sheet, self.guessing, self.useful_first, self.enabled):
            command.setCheckable(True)
        self.useful_first.setChecked(True)
        commands = self.sheet, self.grid, self.more_here, self.more_anywhere
        switches = self.enabled, self.useful_first, self.guessing
        tools = menu_button("Tools", "Ways to label faster", (*commands, *switches))

        self.status, self.value = ElidedLabel(role="muted"), label(role="heading")
        self.value.setMinimumWidth(32)  # so that the slider keeps its length in a drag
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(round(100 * LOWEST_CONFIDENCE), 95)
        self.slider.setAccessibleName("Lowest confidence of a proposal")
        self.slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.slider.setToolTip(
            tooltip("Lower it for more proposals, or raise it for fewer false positives.  ([, ])")
        )
        action(self, "More proposals", lambda: self.slider.setValue(self.slider.value() - _STEP), "[")
        action(self, "Fewer proposals", lambda: self.slider.setValue(self.slider.value() + _STEP), "]")
        tip = "Let the confidence follow how earlier proposals fared"
        self.automatic = action(
            self, "Automatic", lambda: learning.set_threshold(None), glyph="restore", tip=tip
        )
        parts = label("Confidence", "muted"), self.slider, self.value, tool(self.automatic)
        self._confidence = holder(row(*parts, spacing=4, grow=self.slider))
        heading = row(label("Proposed boxes", "heading"), STRETCH, tools, spacing=0)
        self.setLayout(column(heading, self.status, self._confidence, Activity(finding.task), spacing=2))

        self.slider.valueChanged.connect(lambda percent: learning.set_threshold(percent / 100))
        proposing.changed.connect(self.refresh)

    def refresh(self) -> None:
        learning, learner = self._learning, self._learning.learner
        self.enabled.setChecked(learning.enabled)
        self.status.setText(self._status())
        proposes = learning.enabled and learner.live.can_propose
        self._confidence.setVisible(proposes or bool(self._finding.found))
        with QSignalBlocker(self.slider):
            self.slider.setValue(round(100 * learner.threshold))
        self.value.setText(f"{learner.threshold:.0%}")
        self.automatic.setEnabled(learner.chosen_threshold is not None)

    def _status(self) -> str:
        learning, live = self._learning, self._learning.learner.live
        if not learning.enabled:
            return "Turned off under Tools"
        if learning.updating:
            return "Learning from your boxes…"
        if live.is_trained:
            return "From the trained model"
        if live.problem:
            return live.problem
        if live.can_propose:
            return f"Learnt from {count(live.images_seen, 'image')}"
        if not learning.wanted:
            return "This image needs none"
        if not live.can_learn:
            return "Draw a box to set them up"
        return "Finish an image to get some"
