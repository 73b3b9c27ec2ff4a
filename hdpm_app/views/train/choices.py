"""What the next run is to be: its classes, its features and its preset."""

from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QWidget

from hdpm_app.state.workspace import Workspace
from hdpm_app.views.train.class_dialog import ClassDialog
from hdpm_app.widgets.controls import button, chooser, row, tooltip
from hdpm_core.backbones.weights import download_megabytes
from hdpm_core.base.wording import some
from hdpm_core.model.settings import Settings

_FEATURES = {  # each choice's text and meaning
    "dinov2": ("Accurate", "Accurate finds the most objects, with the tightest boxes."),
    "mobilenet": ("Fast", "Fast detects several times as quickly, and is less accurate."),
    "hog": ("HOG: no download", "HOG sees outlines only, and is far less accurate than the others."),
}
_PRESETS = {
    "quick": ("Quick", "Quick trains less and grows a shallow tree, for a first look."),
    "standard": ("Standard", "Standard is the best balance of accuracy and time."),
    "paper": ("Paper", "Paper has the settings of the HDPM paper, on HOG."),
}


class Choices(QWidget):
    """They start as those of the run on show."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._ticked: tuple[str, ...] = ()  # none stands for all
        self._run_followed: Path | None = None
        self.class_dialog = ClassDialog(self)
        self.classes = button("", "format-list-checks", "", self._ask_classes)
        self.features = _chooser("Features: how the detector sees an image", _FEATURES)
        self.preset = _chooser("Preset: how thoroughly to train", _PRESETS)
        self.setLayout(row(self.classes, self.features, self.preset))

        self.class_dialog.accepted.connect(lambda: self._tick(self.class_dialog.ticked()))
        self.features.activated.connect(self._follow_features)
        self.preset.activated.connect(self._follow_preset)
        workspace.editing.opened.connect(lambda: self._tick(()))
        workspace.editing.changed.connect(self._refresh)
        workspace.class_changed.connect(self._follow_class)
        workspace.training.changed.connect(self._follow_run)
        self._show_settings(workspace.training.settings)
        self._refresh()

    @property
    def class_names(self) -> tuple[str, ...]:
        known = self._workspace.class_counts()
        return (
            tuple(name for name in self._ticked if name in known)
            or tuple(known)
            or (self._workspace.class_name,)
        )

    def explanation(self) -> tuple[str, str]:
        """What the chosen features are like, and what they need."""
        settings: Settings = Settings(features=self.features.currentData())
        megabytes = download_megabytes(settings.weights)
        need = f"It needs one {megabytes} MB download." if megabytes else "It is ready to use."
        return _FEATURES[settings.features][1], need

    def start(self) -> None:
        settings = Settings.from_preset(self.preset.currentData(), features=self.features.currentData())
        self._workspace.train(settings, class_names=self.class_names)

    def include(self, class_name: str) -> None:
        self._tick(tuple(dict.fromkeys((*self.class_names, class_name))))

    def _follow_features(self) -> None:
        if self.preset.currentData() == "paper" and self.features.currentData() != "hog":
            self._show_settings(Settings(features=self.features.currentData()))
        self.changed.emit()

    def _follow_preset(self) -> None:
        if self.preset.currentData() == "paper":
            self._show_settings(Settings.from_preset("paper"))
        self.changed.emit()

    def _ask_classes(self) -> None:
        self.class_dialog.ask(self._workspace.class_counts(), self.class_names)

    def _tick(self, names: tuple[str, ...]) -> None:
        self._ticked = names
        self._refresh()
        self.changed.emit()

    def _follow_class(self) -> None:
        self._tick(self._ticked if self._workspace.class_name in self._ticked else ())

    def _follow_run(self) -> None:
        training = self._workspace.training
        if training.folder not in (None, self._run_followed):
            self._run_followed = training.folder
            self._show_settings(training.settings)
            self._tick(training.class_names)

    def _show_settings(self, settings: Settings) -> None:
        self.features.setCurrentIndex(self.features.findData(settings.features))
        self.preset.setCurrentIndex(max(0, self.preset.findData(settings.preset)))

    def _refresh(self) -> None:
        names, known = self.class_names, len(self._workspace.class_counts())
        self.classes.setVisible(known > 1)
        share = "All" if len(names) == known else f"{len(names):,} of"
        self.classes.setText(f"{share} {known:,} classes")
        self.classes.setToolTip(
            tooltip(f"Choose the classes to train into one model.\nNow: {some(names, 8)}")
        )


def _chooser(purpose: str, choices: dict[str, tuple[str, str]]) -> QComboBox:
    result = chooser(purpose)
    result.setToolTip(tooltip("\n".join([f"{purpose}.", *(meaning for _, meaning in choices.values())])))
    for place, (name, (text, meaning)) in enumerate(choices.items()):
        result.addItem(text, name)
        result.setItemData(place, tooltip(meaning), Qt.ItemDataRole.ToolTipRole)
    return result
