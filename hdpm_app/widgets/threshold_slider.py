"""The slider that sets the threshold of one class or of all, which Detect and Evaluate share."""

import math
from statistics import fmean

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QSlider

from hdpm_app.state.detecting import Detecting
from hdpm_app.widgets.controls import label, tooltip
from hdpm_core.metrics.calibration import score_text

_STEPS = 100  # per unit of score
_HIGHEST_MARGIN = 2.0


class ThresholdSlider(QSlider):
    def __init__(self, detecting: Detecting, tip: str) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self._detecting = detecting
        self.class_names: list[str] = []
        self.readout = label(role="heading")  # for the owner to place
        self.setAccessibleName("Threshold")
        self.setToolTip(tooltip(tip))
        self.valueChanged.connect(lambda value: detecting.set_threshold(self.class_names, value / _STEPS))

    def show_classes(self, class_name: str | None) -> None:
        """One of the model's classes, or with None all of them."""
        if (model := self._detecting.model) is None:
            return
        self.class_names = [class_name] if class_name in model.class_names else list(model.class_names)
        thresholds = [self._detecting.thresholds[name] for name in self.class_names]
        highest = 1 if model.calibrated else _HIGHEST_MARGIN
        with QSignalBlocker(self):
            self.setRange(math.ceil(model.lowest_score * _STEPS), round(highest * _STEPS))
            self.setValue(round(fmean(thresholds) * _STEPS))
        ends = dict.fromkeys(score_text(end(thresholds), model.calibrated) for end in (min, max))
        self.readout.setText(" to ".join(ends))
