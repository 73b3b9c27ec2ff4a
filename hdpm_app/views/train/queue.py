"""The classes of a run that has several, and how far each has got."""

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from hdpm_app.state.training import Training
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets.controls import ElidedLabel, column, panel, tooltip
from hdpm_app.widgets.theme import Theme, icon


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
        self.setFixedWidth(150)
        self.list.currentRowChanged.connect(lambda place: workspace.choose_class(self._names[place]))
        theme.changed.connect(self._restyle)

    def refresh(self) -> None:
        training, current = self._workspace.training, self._workspace.class_name
        self.setVisible(len(training.class_names) > 1)
        with QSignalBlocker(self.list):
            if self._names != training.class_names:
                self._names, self._states = training.class_names, {}
                self.list.clear()
                self.list.addItems(self._names)
            for place, name in enumerate(self._names):
                if (state := _state(training, name)) != self._states.get(name):
                    self._states[name] = state
                    _fill(self.list.item(place), name, *state)
            self.list.setCurrentRow(self._names.index(current) if current in self._names else -1)
        self.heading.setText(f"{training.classes_done:,} of {len(training.class_names):,} trained")

    def _restyle(self) -> None:
        self._states.clear()
        self.refresh()


def _state(training: Training, name: str) -> tuple[str, str, str, str]:
    """Its status, its icon and that icon's colour, and more words for its tooltip."""
    live, tree = training.live, training.trees.get(name)
    if name in training.skipped:
        return "Left out", "alert-outline", "warning", training.skipped[name]
    if live is not None and training.in_stages:
        return "Training", "play-circle-outline", "accent", ""
    if live is not None and name == live.class_name:
        return f"Training {live.done:.0%}", "play-circle-outline", "accent", ""
    if name in training.classes_left:
        return "Stopped" if tree and not live else "Waiting", "clock-outline", "muted", ""
    if tree and tree.selection and tree.validation_images:
        return f"AP {tree.selection.validation_aps[-1]:.1f}", "check-circle", "good", "On held-out images."
    return "Trained", "check-circle", "good", ""


def _fill(item: QListWidgetItem, name: str, status: str, glyph: str, role: str, detail: str) -> None:
    item.setText(f"{name}\n{status}")
    item.setIcon(icon(glyph, role))
    item.setToolTip(tooltip(f"{name}: {status}. {detail}".strip()))
