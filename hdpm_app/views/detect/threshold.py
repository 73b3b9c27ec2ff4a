"""Detect's confidence threshold, with the choice of the class that it is for."""

from PySide6.QtWidgets import QWidget

from hdpm_app.state.detecting import Detecting
from hdpm_app.state.wording import CONFIDENCE_TIP
from hdpm_app.widgets.controls import action, chooser, label, row, tool
from hdpm_app.widgets.threshold_slider import ThresholdSlider


class ThresholdBar(QWidget):
    def __init__(self, detecting: Detecting) -> None:
        super().__init__()
        self._detecting = detecting
        self.classes = chooser("The class whose threshold the slider sets")
        self.classes.setMaximumWidth(150)
        tip = f"Lower it to find more objects, or raise it for fewer false positives. {CONFIDENCE_TIP}"
        self.slider = ThresholdSlider(detecting, tip)
        self.value = self.slider.readout
        self.reset = action(
            self,
            "Reset",
            lambda: detecting.set_threshold(self.slider.class_names, None),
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

        self.classes.activated.connect(self.refresh)
        detecting.model_changed.connect(self._list_classes)

    def refresh(self) -> None:
        self.slider.show_classes(self.classes.currentData())
        self.reset.setEnabled(
            any(name in self._detecting.chosen_thresholds for name in self.slider.class_names)
        )

    def _list_classes(self) -> None:
        self.classes.clear()
        self.classes.addItem("All classes")
        for name in self._detecting.thresholds:
            self.classes.addItem(name, name)
        several = len(self._detecting.thresholds) > 1
        self.classes.setVisible(several)
        self.value.setMinimumWidth(100 if several else 44)  # so that the slider keeps its length in a drag
