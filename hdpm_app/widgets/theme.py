"""The light and dark looks, and icons that follow them."""

from dataclasses import asdict, dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from string import Template

import qtawesome
from PySide6.QtCore import QObject, QSize, Qt, Signal
from PySide6.QtGui import QAction, QColor, QFont, QIcon, QPalette
from PySide6.QtWidgets import QAbstractButton, QApplication, QWidget

RESOURCES = Path(str(files("hdpm_resources")))
THEMES = {"system": "Follow the system", "light": "Light", "dark": "Dark"}


@dataclass(frozen=True)
class Colours:
    window: str
    surface: str
    well: str  # behind pictures and the tree
    hover: str
    border: str
    outline: str
    text: str
    muted: str
    faint: str
    accent: str
    tint: str
    good: str
    warning: str
    bad: str
    cluster: str
    plate: str  # under the black arrows of Qt's own file dialog
    fill: str = "#4660e0"  # under white text in both looks
    fill_hover: str = "#3a51c8"
    white: str = "#ffffff"


LIGHT = Colours(
    window="#f3f5f9",
    surface="#ffffff",
    well="#eaedf3",
    hover="#eef1f7",
    border="#dfe3eb",
    outline="#c8ceda",
    text="#1b2130",
    muted="#596276",
    faint="#959db0",
    accent="#3c55d6",
    tint="#e3e8fd",
    good="#14774a",
    warning="#a15800",
    bad="#c42b3a",
    cluster="#8340c4",
    plate="#f3f5f9",
)
DARK = Colours(
    window="#14171e",
    surface="#1e222c",
    well="#101218",
    hover="#292e3b",
    border="#2d3340",
    outline="#424a5c",
    text="#e7eaf1",
    muted="#a0a8ba",
    faint="#687186",
    accent="#8fa5ff",
    tint="#2b3459",
    good="#54cf94",
    warning="#f3b353",
    bad="#ff8590",
    cluster="#c79bf7",
    plate="#8a93a8",
)


def is_dark() -> bool:
    return QApplication.palette().window().color().lightness() < 128


def colour(role: str) -> QColor:
    """The present look's colour for a field of `Colours`."""
    return QColor(getattr(DARK if is_dark() else LIGHT, role))


def font(pixels: int, *, bold: bool = False) -> QFont:
    result = QApplication.font()
    result.setPixelSize(pixels)
    result.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    return result


def app_icon() -> QIcon:
    return QIcon(str(RESOURCES / "icon.svg"))


def icon(name: str, role: str = "muted") -> QIcon:
    """A Material Design icon in one of the present look's colours."""
    return _drawn_icon(name, colour(role).name(), colour("faint").name())


@cache
def _drawn_icon(name: str, normal: str, disabled: str) -> QIcon:
    # Drawn once: QtAwesome would otherwise run Python at every repaint, and contend for the GIL.
    glyph, result = qtawesome.icon(f"mdi6.{name}", color=normal, color_disabled=disabled), QIcon()
    for mode in (QIcon.Mode.Normal, QIcon.Mode.Disabled):
        for side in (18, 24, 48, 96):
            result.addPixmap(glyph.pixmap(QSize(side, side), 1.0, mode), mode)
    return result


def set_icon(target: QAbstractButton | QAction, name: str, role: str = "muted") -> None:
    """Give `target` an icon that is drawn again whenever the look changes."""
    target.setProperty("glyph", f"{name} {role}")
    target.setIcon(icon(name, role))


class Theme(QObject):
    """Applies the chosen look to a window and to the dialogs and menus that it owns."""

    changed = Signal()

    def __init__(self, window: QWidget, choice: str) -> None:
        super().__init__(window)
        self._window = window
        self.choice = choice
        QApplication.styleHints().colorSchemeChanged.connect(self._apply)
        self._apply()

    def choose(self, choice: str) -> None:
        self.choice = choice
        self._apply()

    def _apply(self) -> None:
        system_is_dark = QApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        colours = {"light": LIGHT, "dark": DARK}.get(self.choice, DARK if system_is_dark else LIGHT)
        QApplication.setPalette(_palette(colours))
        sheet = Template((RESOURCES / "style.qss").read_text(encoding="utf-8"))
        self._window.setStyleSheet(sheet.substitute(asdict(colours), resources=RESOURCES.as_posix()))
        targets: list[QAbstractButton | QAction] = [
            *self._window.findChildren(QAbstractButton),
            *self._window.findChildren(QAction),
        ]
        for target in targets:
            if glyph := target.property("glyph"):
                set_icon(target, *glyph.split())
        self.changed.emit()


def _palette(colours: Colours) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(colours.surface), QColor(colours.window))
    for name, value in {
        role.Base: colours.surface,
        role.AlternateBase: colours.hover,
        role.ToolTipBase: colours.surface,
        role.ToolTipText: colours.text,
        role.PlaceholderText: colours.muted,
        role.Highlight: colours.fill,
        role.HighlightedText: colours.white,
        role.Link: colours.accent,
    }.items():
        palette.setColor(name, QColor(value))
    for name in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(name, QColor(colours.text))
        palette.setColor(QPalette.ColorGroup.Disabled, name, QColor(colours.faint))
    return palette
