"""The settings of the next run that the window offers."""

from collections.abc import Iterable, Mapping

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QButtonGroup, QCheckBox, QRadioButton, QWidget

from hdpm_app.widgets.controls import STRETCH, column, label, row, tooltip
from hdpm_core.model.detector import FEATURES
from hdpm_core.model.settings import PRESETS, Settings

_FEATURES = {  # each one's name in the window, and its meaning
    "dinov2": ("Accurate", "Finds the most objects, with the tightest boxes."),
    "mobilenet": ("Fast", "Detects several times as fast, for video and small computers."),
    "hog": ("HOG", "The papers' detector. It needs no download, but is far less accurate."),
}
_PRESETS = {
    "quick": "For a first look at the data and the model.",
    "standard": "The best balance of accuracy and time.",
    "thorough": "Trains longer, for the model that you will rely on.",
    "paper": "The settings of the HDPM paper.",
}


class _OneOf(QWidget):
    """A row of radio buttons, above the meaning of the chosen one."""

    changed = Signal()

    def __init__(self, heading: str, options: Mapping[str, tuple[str, str]]) -> None:
        super().__init__()
        self._options, self._meaning = options, label(role="muted", wrap=True)
        self.buttons = {name: QRadioButton(text) for name, (text, _) in options.items()}
        group = QButtonGroup(self)
        for name, control in self.buttons.items():
            control.setToolTip(tooltip(options[name][1]))
            group.addButton(control)
        group.buttonToggled.connect(lambda _, checked: self._follow() if checked else None)
        choices = row(*self.buttons.values(), STRETCH, spacing=12)
        self.setLayout(column(label(heading, "heading"), choices, self._meaning, spacing=4))

    @property
    def chosen(self) -> str:
        return next(name for name, control in self.buttons.items() if control.isChecked())

    def choose(self, name: str) -> None:
        self.buttons[name].setChecked(True)

    def offer(self, names: Iterable[str]) -> None:
        for name, control in self.buttons.items():
            control.setVisible(name in names)

    def _follow(self) -> None:
        self._meaning.setText(self._options[self.chosen][1])
        self.changed.emit()


class Choices(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        hog_last = sorted(FEATURES, key="hog".__eq__)
        self.features = _OneOf("Model", {name: _FEATURES.get(name, (name, "")) for name in hog_last})
        self.preset = _OneOf("Effort", {name: (name.capitalize(), _PRESETS[name]) for name in PRESETS})
        self.mirroring, mirroring = _switch(
            "Also learn from mirrored images", "Turn it off if left and right matter, as in text or arrows."
        )
        self.ablation, ablation = _switch(
            "Leave out outliers (ablation)", "Boxes that look mislabelled are not learnt. Review lists them."
        )
        self.unlabelled, self.unlabelled_row = _switch(
            "Also learn from unlabelled images", "It helps while few have boxes. They get no labels."
        )
        switches = column(mirroring, ablation, self.unlabelled_row, spacing=10)
        self.setLayout(column(self.features, self.preset, switches, spacing=18))
        self.show_settings(Settings())
        self._follow_features()

        self.features.changed.connect(self._follow_features)
        self.preset.changed.connect(self.changed)
        for switch in (self.mirroring, self.ablation, self.unlabelled):
            switch.toggled.connect(self.changed)

    @property
    def settings(self) -> Settings:
        return Settings(
            self.preset.chosen,
            self.features.chosen,
            ablation=self.ablation.isChecked(),
            mirroring=self.mirroring.isChecked() or not self.mirroring.isEnabled(),
            unlabelled=self.unlabelled.isChecked(),
        )

    def show_settings(self, settings: Settings) -> None:
        self.preset.choose("standard")
        self.features.choose(settings.features)
        if settings.preset in Settings.presets_for(settings.features):
            self.preset.choose(settings.preset)
        self.mirroring.setChecked(settings.mirroring)
        self.ablation.setChecked(settings.ablation)
        self.unlabelled.setChecked(settings.unlabelled)

    def _follow_features(self) -> None:
        self.mirroring.setEnabled(self.features.chosen != "hog")  # which always mirrors
        self.preset.offer(presets := Settings.presets_for(self.features.chosen))
        if self.preset.chosen not in presets:
            self.preset.choose("standard")
        self.changed.emit()


def _switch(text: str, meaning: str) -> tuple[QCheckBox, QWidget]:
    box, explained = QCheckBox(text), QWidget()
    box.setToolTip(tooltip(meaning))
    explained.setLayout(column(box, label(meaning, "muted", wrap=True), spacing=2))
    return box, explained
