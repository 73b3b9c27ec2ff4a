"""One line on the run and the user's corrections: that it lacks some, or what they gained."""

from PySide6.QtWidgets import QFrame

from hdpm_app.state.wording import count
from hdpm_app.state.workspace import Workspace
from hdpm_app.views import navigation
from hdpm_app.widgets.controls import ElidedLabel, Glyph, button, progress_bar, row, tooltip

_METHOD = (
    "Both runs' detectors are trained once more without the validation images, and scored on those against "
    "their corrected labels. So the figures differ from the cards'. With few boxes, a small change is chance."
)


class CorrectionsBanner(QFrame):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.setProperty("role", "panel")
        self._workspace, corrections = workspace, workspace.corrections
        self.words, self._bar = ElidedLabel(role="heading"), progress_bar()
        self._bar.setFixedWidth(120)
        self._bar.setRange(0, 0)  # each class and each step would fill it anew
        self.again = navigation.train_again(workspace)
        self.compare = button("Compare", "compare-horizontal", _METHOD, corrections.compare)
        self.skip = button(
            "Skip", "close", "Stop comparing. The model is ready.", corrections.comparing.cancel
        )
        parts = (Glyph("history", 20), self.words, self._bar, self.skip, self.compare, self.again)
        self.setLayout(row(*parts, margin=6, grow=self.words))
        for signal in (corrections.changed, workspace.class_changed):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        corrections = self._workspace.corrections
        comparing, outdated = corrections.comparing.running, corrections.outdated
        self.setVisible(outdated or corrections.can_compare)
        self.again.setVisible(outdated)
        self.compare.setVisible(corrections.can_compare and not comparing and corrections.gains is None)
        self.skip.setVisible(comparing)
        self._bar.setVisible(comparing)
        sentences = ["This model is older than your edits."] * outdated
        if corrections.can_compare:
            sentences.append(self._comparison())
        self.words.setText(" ".join(sentences))
        if corrections.gains:
            self.words.setToolTip(tooltip(f"{self.words.text()}\n{_METHOD}"))

    def _comparison(self) -> str:
        corrections = self._workspace.corrections
        if corrections.comparing.running:
            return "Measuring AP before and after your corrections. The new model is ready to use."
        if corrections.gains is None:
            return "This run started from an earlier one. Compare gives the AP of both."
        if (gain := corrections.gains.get(self._workspace.class_name)) is None:
            return (
                "No AP before and after: the earlier run is gone or unfinished, or shares no validation box."
            )
        change = round(gain.after, 1) - round(gain.before, 1)
        signed = f"{change:+.1f}".replace("-", "−")
        return (
            f"AP {gain.before:.1f} before your corrections, {gain.after:.1f} after ({signed}), "
            f"on the same {count(gain.boxes, 'box', 'boxes')} in {count(gain.images, 'validation image')}."
        )
