"""Four ways to begin, and the way back to recent work."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QLabel, QMenu, QPushButton, QWidget

from hdpm_app.commands import Commands
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets.controls import STRETCH, ElidedLabel, Glyph, column, holder, label, row, tooltip
from hdpm_app.widgets.theme import app_icon

_WIDTH = 900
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
            "Label a folder of photos",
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
        self._recent = column(spacing=0)
        self.recent_buttons: list[QPushButton] = []
        self._nothing_recent = label("Datasets, runs and models that you open will be listed here.", "muted")

        content = holder(
            column(
                row(logo, names, STRETCH, spacing=16),
                row(self.label_card, self.dataset_card, self.model_card, self.demo_card, spacing=14),
                column(label("Recent work", "heading"), self._nothing_recent, self._recent),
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
        self.recent_buttons = [
            self._recent_button(kind, path) for kind, path in self._workspace.preferences.recent()
        ]
        for entry in self.recent_buttons:
            self._recent.addWidget(entry)
        self._nothing_recent.setVisible(not self.recent_buttons)

    def _recent_button(self, kind: str, path: Path) -> QPushButton:
        result = QPushButton()
        result.setProperty("role", "row")
        result.setAccessibleName(f"Open the {kind} {path.name}")
        result.setAutoDefault(True)
        result.setToolTip(tooltip(str(path)))
        result.setCursor(Qt.CursorShape.PointingHandCursor)
        name = ElidedLabel(path.name, "heading")
        place = ElidedLabel(f"{kind.capitalize()} in {path.parent}", "muted")
        layout = row(Glyph(_KIND_GLYPHS.get(kind, "file-outline"), 20), name, place, margin=6, spacing=10)
        layout.setStretchFactor(name, 4)
        layout.setStretchFactor(place, 3)
        result.setLayout(layout)
        result.clicked.connect(lambda: self._commands.open(path))
        return result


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
