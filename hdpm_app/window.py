"""The main window: it puts the pages together, and takes drops and the request to close."""

from pathlib import Path

from PySide6.QtCore import QSize, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QMainWindow, QStackedWidget

from hdpm_app.arrangement import Arrangement
from hdpm_app.commands import Commands
from hdpm_app.menus import add_menus
from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.toolbar import Toolbar
from hdpm_app.views.dataset.page import DatasetPage
from hdpm_app.views.detect.page import DetectPage
from hdpm_app.views.evaluate.page import EvaluatePage
from hdpm_app.views.review.page import ReviewPage
from hdpm_app.views.runs.page import RunsPage
from hdpm_app.views.train.page import TrainPage
from hdpm_app.views.welcome.page import WelcomePage
from hdpm_app.widgets.controls import action, column, holder, row
from hdpm_app.widgets.focus import FocusRings, SpaceForButtons
from hdpm_app.widgets.messages import Messages
from hdpm_app.widgets.rail import Rail
from hdpm_app.widgets.theme import Theme, app_icon

_USUAL_SIZE = QSize(1440, 880)


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.workspace = workspace = Workspace(self)
        self.theme = Theme(self, workspace.preferences.theme)
        self.commands = commands = Commands(self, workspace)
        self.rail = Rail(workspace, self.theme)
        self.toolbar = Toolbar(workspace, commands)
        self.welcome = WelcomePage(workspace, commands)
        self.dataset = DatasetPage(workspace, commands)
        self.train = TrainPage(workspace, commands, self.theme)
        self.review = ReviewPage(workspace)
        self.detect = DetectPage(workspace, commands)
        self.evaluate = EvaluatePage(workspace, commands, self.theme)
        self.runs = RunsPage(workspace, commands, self.theme)
        self.pages = QStackedWidget()
        for page in (
            self.welcome,
            self.dataset,
            self.train,
            self.review,
            self.detect,
            self.evaluate,
            self.runs,
        ):
            self.pages.addWidget(page)
        self.messages = Messages()
        body = column(self.toolbar, self.pages, self.messages, spacing=0, grow=self.pages)
        self.setCentralWidget(holder(row(self.rail, body, spacing=0, grow=body)))

        self._name_window()
        self.setWindowIcon(app_icon())
        self.setAcceptDrops(True)
        self.resize(_USUAL_SIZE.boundedTo(self.screen().availableSize() - QSize(0, 32)))
        self.arrangement = Arrangement(self.pages, workspace.preferences)
        self.focus_rings = FocusRings(self)
        SpaceForButtons(self)
        focus = [
            action(self, "&Next control", lambda: self.focus_rings.step(True), "F6"),
            action(self, "&Previous control", lambda: self.focus_rings.step(False), "Shift+F6"),
        ]
        reset = action(self, "&Reset the panes", self.arrangement.reset_panes)
        view_groups = self.rail.page_actions, focus, [reset]
        add_menus(self, commands, workspace.preferences, self.pages, self.theme, view_groups)

        workspace.page_wanted.connect(self._show_page)
        workspace.opening_began.connect(self.messages.clear)
        for news in (workspace.told, workspace.detecting.wrote, workspace.evaluating.wrote):
            news.connect(self.messages.tell)
        for page_button in self.rail.buttons.values():
            page_button.pressed.connect(self.messages.clear)
        workspace.failed.connect(self.messages.complain)
        workspace.editing.opened.connect(self._name_window)
        workspace.editing.revisited.connect(self._reveal_edit)
        self.theme.changed.connect(lambda: workspace.preferences.remember_theme(self.theme.choice))
        self._show_page(Page.WELCOME)
        self.pages.setFocus()
        if workspace.preferences.problem is not None:
            self.messages.complain(workspace.preferences.problem)

    @property
    def page(self) -> Page:
        return Page(self.pages.currentIndex())

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _dropped_paths(event):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        event.acceptProposedAction()
        self.commands.drop(_dropped_paths(event), self.page)

    def closeEvent(self, event: QCloseEvent) -> None:
        """Background work is stopped first, and the window closes by itself when that has ended."""
        if event.spontaneous() and self.isEnabled():  # the user's doing, and not a signal's
            event.ignore()
            QTimer.singleShot(0, self, self.commands.quit.trigger)
            return
        jobs = self.workspace.jobs
        jobs.close()
        if not jobs.busy:
            self.workspace.pictures.close()
            self.workspace.editing.claim.release()
            return
        event.ignore()
        if self.isEnabled():
            self.setEnabled(False)
            self.messages.tell("Closing as soon as the work in hand has been put away…")
            jobs.emptied.connect(self.close)

    def _name_window(self) -> None:
        dataset = self.workspace.dataset
        self.setWindowTitle(f"{dataset.root.name} – HDPM" if dataset else "HDPM")

    def _show_page(self, page: int) -> None:
        if page != self.page:
            self.pages.setFocus()  # or Qt hands it to the page's first button, which then looks chosen
            self.pages.setCurrentIndex(page)
        self.rail.mark(Page(page))

    def _reveal_edit(self, image: str, key: str) -> None:
        """Undo and redo always show what they changed."""
        if self.page == Page.TRAIN and self.train.node_panel.examples.shows(image):
            return
        if not (self.page == Page.REVIEW and self.review.reveal(image, key)):
            self._show_page(Page.DATASET)
            self.dataset.reveal(image, key)


def _dropped_paths(event: QDropEvent) -> list[Path]:
    return [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
