"""Four ways to begin, and the way back to recent work."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QGridLayout, QLabel, QMenu, QPushButton, QWidget

from hdpm_app.commands import Commands
from hdpm_app.state.pictures import Picture, Pictures
from hdpm_app.state.preferences import Recent
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import painting
from hdpm_app.widgets.controls import STRETCH, ElidedLabel, Glyph, column, holder, label, row, tooltip
from hdpm_app.widgets.theme import app_icon, icon

_WIDTH = 1020
_RECENT_COLUMNS, _COVER = 3, QSize(84, 84)
_KIND_GLYPHS = {"dataset": "folder-image", "run": "file-tree-outline", "model": "cube-outline"}


class WelcomePage(QWidget):
    def __init__(self, workspace: Workspace, commands: Commands) -> None:
        super().__init__()
        self._workspace, self._commands = workspace, commands
        logo = QLabel()
        logo.setPixmap(app_icon().pixmap(QSize(64, 64), self.devicePixelRatio()))
        names = column(
            label("Train an object detector on your own photos", "hero"),
            label(
                "Label with a click, find wrong labels, then detect or export. No GPU and no upload.",
                "muted",
            ),
            spacing=2,
        )

        models = QMenu(self)
        models.addActions([commands.open_model, commands.open_run])
        self.label_card = _card(
            "cursor-default-click-outline",
            "Label photos",
            "No labels yet? One click on an object gives its box.",
            commands.label_folder.trigger,
        )
        self.dataset_card = _card(
            "folder-image",
            "Open dataset",
            "Images with labels in VOC, COCO, YOLO and other formats.",
            commands.open_dataset.trigger,
        )
        self.model_card = _card(
            "cube-outline",
            "Open model",
            "Detect in photos and videos with a model that is trained already.",
            lambda: models.popup(self.model_card.mapToGlobal(self.model_card.rect().center())),
        )
        self.demo_card = _card(
            "play-circle-outline",
            "Try the demo",
            "New here? HDPM draws a small dataset and trains on it while you watch.",
            commands.demo.trigger,
        )
        self._recent = QGridLayout()
        for place in range(_RECENT_COLUMNS):
            self._recent.setColumnStretch(place, 1)
        self.recent_buttons: list[QPushButton] = []
        self._nothing_recent = label("Datasets, runs and models that you open will be listed here.", "muted")

        content = holder(
            column(
                row(logo, names, STRETCH, spacing=16),
                row(self.label_card, self.dataset_card, self.model_card, self.demo_card, spacing=14),
                column(label("Recent projects", "heading"), self._nothing_recent, self._recent),
                spacing=26,
            )
        )
        content.setFixedWidth(_WIDTH)
        self.setLayout(column(STRETCH, row(STRETCH, content, STRETCH), STRETCH, STRETCH, margin=16))
        workspace.preferences.changed.connect(self._list_recent)
        self._list_recent()

    def _list_recent(self) -> None:
        for old in self.recent_buttons:
            old.hide()
            old.deleteLater()
        self.recent_buttons = list(map(self._recent_button, self._workspace.preferences.recent()))
        for place, entry in enumerate(self.recent_buttons):
            self._recent.addWidget(entry, *divmod(place, _RECENT_COLUMNS))
        self._nothing_recent.setVisible(not self.recent_buttons)

    def _recent_button(self, recent: Recent) -> QPushButton:
        result = QPushButton()
        result.setProperty("role", "row")
        result.setAccessibleName(f"Open the {recent.kind} {recent.path.name}")
        result.setAccessibleDescription(f"{recent.facts} {recent.score}")
        result.setAutoDefault(True)
        result.setToolTip(tooltip(str(recent.path)))
        result.setCursor(Qt.CursorShape.PointingHandCursor)
        result.setStyleSheet(f"QPushButton {{ min-height: {_COVER.height() + 12}px; }}")
        facts = recent.facts or f"{recent.kind.capitalize()} in {recent.path.parent}"
        lines = (
            ElidedLabel(recent.path.name, "heading"),
            ElidedLabel(facts, "muted"),
            ElidedLabel(recent.score),
        )
        words = column(STRETCH, *lines, STRETCH, spacing=1)
        result.setLayout(
            row(_Cover(self._workspace.pictures, recent), words, margin=6, spacing=10, grow=words)
        )
        result.clicked.connect(lambda: self._commands.open(recent.path))
        return result


class _Cover(QWidget):
    """One of a dataset's photos, or else a sign for the kind of thing."""

    def __init__(self, pictures: Pictures, recent: Recent) -> None:
        super().__init__()
        self._pictures, self._recent = pictures, recent
        self.setFixedSize(_COVER)
        pictures.arrived.connect(self.update)

    def paintEvent(self, event: QPaintEvent) -> None:
        photo = self._pictures.get(Picture(Path(self._recent.picture))) if self._recent.picture else ""
        if isinstance(photo, QPixmap):  # its middle, so that all covers have one shape
            side = min(photo.width(), photo.height())
            photo = photo.copy((photo.width() - side) // 2, (photo.height() - side) // 2, side, side)
        with QPainter(self) as painter:
            painter.setRenderHints(painting.SMOOTH)
            painting.draw_picture(painter, QRectF(self.rect()), None if isinstance(photo, str) else photo)
            if isinstance(photo, str):
                place = self.rect().adjusted(0, 22, 0, -22)
                icon(_KIND_GLYPHS.get(self._recent.kind, "file-outline"), "accent").paint(painter, place)


def _card(glyph: str, title: str, text: str, on_click: Callable[[], object]) -> QPushButton:
    card = QPushButton()
    card.setProperty("role", "card")
    card.setAccessibleName(title)
    card.setAccessibleDescription(text)
    card.setAutoDefault(True)
    card.setCursor(Qt.CursorShape.PointingHandCursor)
    card.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    card.setLayout(
        column(
            Glyph(glyph, 34),
            label(title, "title", wrap=True),
            label(text, "muted", wrap=True),
            STRETCH,
            margin=16,
            spacing=6,
        )
    )
    card.clicked.connect(lambda: on_click())
    return card
