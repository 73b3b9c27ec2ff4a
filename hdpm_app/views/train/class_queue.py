"""The classes of a run that has several, and how far each has got."""

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets.controls import ElidedLabel, column, panel, tooltip
from hdpm_app.widgets.grades import GRADE_ICONS
from hdpm_app.widgets.theme import Theme, icon
from hdpm_core.base.wording import count
from hdpm_core.evaluation.advice import Grade


class ClassQueue(QWidget):
    def __init__(self, workspace: Workspace, theme: Theme) -> None:
        super().__init__()
        self._workspace = workspace
        self._names: tuple[str, ...] = ()
        self._states: dict[str, tuple[str, str, str, str]] = {}
        self.heading, self.list = ElidedLabel(role="heading"), QListWidget()
        self.list.setAccessibleName("Classes of this run")
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setLayout(column(panel(self.heading, self.list, margin=8)))
        self.setFixedWidth(166)
        self.list.currentRowChanged.connect(lambda place: workspace.choose_class(self._names[place]))
        theme.changed.connect(self._restyle)
        workspace.corrections.changed.connect(self.refresh)

    def refresh(self) -> None:
        training, current = self._workspace.training, self._workspace.class_name
        self.setVisible(len(training.class_names) > 1)
        with QSignalBlocker(self.list):
            if self._names != training.class_names:
                self._names, self._states = training.class_names, {}
                self.list.clear()
                self.list.addItems(self._names)
            for place, name in enumerate(self._names):
                if (state := _state(self._workspace, name)) != self._states.get(name):
                    self._states[name] = state
                    _fill(self.list.item(place), name, *state)
            self.list.setCurrentRow(self._names.index(current) if current in self._names else -1)
        total, together = len(training.class_names), training.in_stages and not training.finished
        self.heading.setText(
            f"{total:,} classes" if together else f"{training.classes_done:,} of {total:,} trained"
        )

    def _restyle(self) -> None:
        self._states.clear()
        self.refresh()


def _state(workspace: Workspace, name: str) -> tuple[str, str, str, str]:
    """Its status, its icon and that icon's colour, and more words for its tooltip."""
    training = workspace.training
    live, tree = training.live, training.trees.get(name)
    if name in training.skipped:
        return "Left out", "alert-outline", "warning", training.skipped[name]
    if live is not None and training.in_stages:
        return "Training", "play-circle-outline", "accent", ""
    if live is not None and name == live.class_name:
        return f"Training {live.done:.0%}", "play-circle-outline", "accent", ""
    if name in training.classes_left:
        return "Stopped" if tree and not live else "Waiting", "clock-outline", "muted", ""
    # The folds' models are much weaker than the final one, so their AP is no grade of it.
    change = (workspace.corrections.gains or {}).get(name)  # the banner gives their mean
    if change and change.on_test:
        status, glyph, role, detail = _graded(change.after, change.boxes, change.images, on_test=True)
        return (
            f"{status}\nwas {change.before:.1f}",
            glyph,
            role,
            f"{detail} The 95% interval of the change is {change.gain.interval}.",
        )
    if result := training.test_results.get(name):
        boxes = result.matches.positives  # by image
        return _graded(result.ap50, int(boxes.sum()), int((boxes > 0).sum()), on_test=True)
    if tree and tree.selection and tree.validation_images and not training.in_stages:
        judged = [sample for sample in tree.samples if sample.held_out]
        images = len({sample.image for sample in judged})
        return _graded(tree.selection.validation_aps[-1], len(judged), images, on_test=False)
    return "Trained", "check", "muted", "“Test AP” or Evaluate can tell how good it is."


def _graded(ap: float, boxes: int, images: int, *, on_test: bool) -> tuple[str, str, str, str]:
    grade = Grade.of(ap, boxes, images)
    where = "test" if on_test else "held-out"
    detail = f"{grade.capitalize()}, on {count(boxes, 'box', 'boxes')} in {where} images."
    return f"{'Test AP50' if on_test else 'Val AP'} {ap:.1f}", *GRADE_ICONS[grade], detail


def _fill(item: QListWidgetItem, name: str, status: str, glyph: str, role: str, detail: str) -> None:
    item.setText(f"{name}\n{status}")
    item.setIcon(icon(glyph, role))
    item.setToolTip(tooltip(f"{name}: {status}. {detail}".strip()))
