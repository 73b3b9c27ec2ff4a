"""One line on the run and the user's corrections: that it lacks some, or what they gained."""

from PySide6.QtWidgets import QFrame

from hdpm_app.state.workspace import Workspace
from hdpm_app.views import navigation
from hdpm_app.widgets.controls import ElidedLabel, Glyph, button, progress_bar, row, tooltip
from hdpm_core.base.wording import count
from hdpm_core.evaluation.advice import Grade

_METHOD = (
    "Both runs' models are measured on the test split, against its labels as they are now. A change may be "
    "chance if its 95% interval, over the choice of images, includes zero."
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
        corrections.changed.connect(self._refresh)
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
            remarks = dataset.split_remarks() if (dataset := self._workspace.dataset) else []
            self.words.setToolTip(tooltip("\n".join([self.words.text(), _METHOD, *remarks])))

    def _comparison(self) -> str:
        corrections = self._workspace.corrections
        if corrections.comparing.running:
            return "Measuring AP before and after your corrections. The new model is ready to use."
        if corrections.gains is None:
            return "This run started from an earlier one. Compare gives the AP of both."
        if (change := corrections.gains.get(None)) is None:
            return "No AP before and after: that needs the finished earlier run, and test images."
        # The verdict comes before the counts, since the end of the line may be cut off.
        where = "Test" if change.on_test else "Held-out"
        figure = "mAP50" if len(corrections.gains.keys() - {None}) > 1 else "AP50"
        words = f"{where} {figure} {change.before:.1f} before your corrections, {change.after:.1f} after"
        amount = f"{count(change.boxes, 'box', 'boxes')} in {count(change.images, 'image')}"
        if Grade.of(change.after, change.boxes, change.images) == Grade.UNKNOWN:
            return f"{words}: this may be chance, with only {amount}."
        gain = change.gain
        verdict = f"a clear {'gain' if gain.low > 0 else 'loss'}" if gain.is_clear else "this may be chance"
        return f"{words}: {verdict} (95% interval {gain.interval}, on {amount})."
