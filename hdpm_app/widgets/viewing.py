"""Brightness and contrast on screen. No file changes, and no model sees them."""

from dataclasses import dataclass

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QSlider, QWidget

from hdpm_app.widgets.controls import action, label, row, tool

_Mode = QPainter.CompositionMode


@dataclass
class Viewing:
    """How an editor shows its images. The tiles of a sheet share it."""

    hides_boxes: bool = False
    gain: float = 1.0  # brightness
    contrast: float = 0.0  # the share of the grey scale that is clipped, from 0 to below 1

    @property
    def adjusts(self) -> bool:
        return (self.gain, self.contrast) != (1, 0)

    def adjust(self, painter: QPainter, area: QRectF, mean: float) -> None:
        """What is painted there already, with the contrast stretched about its `mean` grey, from 0 to 1.

        Blend modes do it on the pixels on screen, so the size of the image does not matter.
        """

        def blend(mode: QPainter.CompositionMode, grey: float) -> None:
            painter.setCompositionMode(mode)
            painter.fillRect(area, QColor.fromRgbF(grey, grey, grey))

        low, high = mean * self.contrast, 1 - (1 - mean) * self.contrast
        blend(_Mode.CompositionMode_ColorDodge, 1 - high)  # x / high
        blend(_Mode.CompositionMode_ColorBurn, 1 - low / high)  # and then (x - low) / (high - low)
        if self.gain > 1:
            blend(_Mode.CompositionMode_ColorDodge, 1 - 1 / self.gain)
        else:
            blend(_Mode.CompositionMode_Multiply, self.gain)
        painter.setCompositionMode(_Mode.CompositionMode_SourceOver)


class Sliders(QWidget):
    """They act only while they are on show, so that no image is adjusted unnoticed."""

    changed = Signal()

    def __init__(self, viewing: Viewing) -> None:
        super().__init__()
        self._viewing = viewing
        self.brightness, self.contrast = (
            self._slider("Brightness", -100, 100),
            self._slider("Contrast", 0, 90),
        )
        self.switch = action(
            self,
            "Brightness",
            self._follow,
            "Shift+H",
            glyph="brightness-6",
            tip="Adjust brightness and contrast, on screen only",
            checkable=True,
        )
        reset = tool(action(self, "Reset", self._reset))
        names = label("Brightness", "muted"), label("Contrast", "muted")
        self.setLayout(row(names[0], self.brightness, names[1], self.contrast, reset))
        self.hide()

    def _slider(self, name: str, least: int, most: int) -> QSlider:
        slider = QSlider(Qt.Orientation.Horizontal)
        slider.setRange(least, most)
        slider.setSingleStep(5)
        slider.setProperty("role", "time")
        slider.setAccessibleName(name)
        slider.setToolTip(f"{name} on screen. The file and the model are not affected.")
        slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        slider.valueChanged.connect(self._follow)
        return slider

    def _reset(self) -> None:
        self.brightness.setValue(0)
        self.contrast.setValue(0)

    def _follow(self) -> None:
        self.setVisible(is_on := self.switch.isChecked())
        self._viewing.gain = 2 ** (is_on * self.brightness.value() / 40)
        self._viewing.contrast = is_on * self.contrast.value() / 100
        self.changed.emit()
