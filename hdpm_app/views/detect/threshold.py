"""The slider that sets the threshold of one class, or of all."""

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QSlider, QWidget

from hdpm_app.state.detecting import Detecting
from hdpm_app.state.wording import CONFIDENCE_TIP
from hdpm_app.widgets.controls import action, chooser, label, row, tool, tooltip
from hdpm_core.metrics.calibration import score_text

_STEPS = 100  # of the slider, per unit of score
_HIGHEST_MARGIN = 2.0


class ThresholdBar(QWidget):
    def __init__(self, detecting: Detecting) -> None:
        super().__init__()
        self._detecting = detecting
        self.classes = chooser("The class whose threshold the slider sets")
        self.classes.setMaximumWidth(150)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setAccessibleName("Threshold")
        self.slider.setToolTip(
            tooltip(f"Lower it to find more objects, or raise it for fewer false positives. {CONFIDENCE_TIP}")
        )
        self.value = label(role="heading")
        self.reset = action(
            self,
            "Reset",
            lambda: detecting.set_threshold(self._class_names(), None),
            glyph="restore",
            tip="The model's own threshold, which did best on held-out images",
        )
        parts = (
            label(" Confidence threshold", "muted"),
            self.classes,
            self.slider,
            self.value,
            tool(self.reset, text=True),
        )
        self.setLayout(row(*parts, grow=self.slider))

        self.slider.valueChanged.connect(
            lambda value: detecting.set_threshold(self._class_names(), value / _STEPS)
        )
        self.classes.activated.connect(self.refresh)
        detecting.model_changed.connect(self._list_classes)

    def refresh(self) -> None:
        detecting, names = self._detecting, self._class_names()
        if (model := detecting.model) is None:
            return
        thresholds = [detecting.thresholds[name] for name in names]
        highest = 1 if model.calibrated else _HIGHEST_MARGIN
        with QSignalBlocker(self.slider):
            self.slider.setRange(round(detecting.floor * _STEPS), round(highest * _STEPS))
            self.slider.setValue(round(sum(thresholds) / len(thresholds) * _STEPS))
        ends = dict.fromkeys(score_text(end(thresholds), model.calibrated) for end in (min, max))
        self.value.setText(" to ".join(ends))
        self.reset.setEnabled(any(name in detecting.chosen_thresholds for name in names))

    def _class_names(self) -> list[str]:
        chosen, known = self.classes.currentData(), self._detecting.thresholds
        return [chosen] if chosen in known else list(known)

    def _list_classes(self) -> None:
        self.classes.clear()
        self.classes.addItem("All classes")
        for name in self._detecting.thresholds:
            self.classes.addItem(name, name)
        several = len(self._detecting.thresholds) > 1
        self.classes.setVisible(several)
        self.value.setMinimumWidth(100 if several else 44)  # so that the slider keeps its length in a drag
