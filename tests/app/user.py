"""Works the window with the mouse and the keyboard, as a person does."""

from contextlib import contextmanager

from PIL import Image
from PySide6.QtCore import QEvent, QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence, QMouseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from hdpm_app.state.workspace import Page
from hdpm_app.views.train.tree_layout import HEADER
from hdpm_core.data.boxes import Box
from hdpm_core.data.editing.verdicts import Subject, Verdict

PATIENCE = 300_000  # milliseconds; the first training compiles its kernels
LEFT = Qt.MouseButton.LeftButton

PETS = {
    "a": [("cat", Box(20, 20, 120, 100)), ("cat", Box(180, 110, 280, 200))],
    "b": [("cat", Box(40, 40, 140, 140)), ("dog", Box(160, 30, 300, 120))],
    "c": [("dog", Box(60, 60, 200, 180))],
    "d": [],
}


def write_pets(folder, images=PETS):
    folder.mkdir()
    for number, (name, objects) in enumerate(images.items()):
        Image.new("RGB", (320, 240), (40 * number, 120, 160)).save(folder / f"{name}.png")
        body = "".join(
            "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
            "</bndbox></object>".format(kind, *box.to_voc())
            for kind, box in objects
        )
        (folder / f"{name}.xml").write_text(f"<annotation>{body}</annotation>")
    return folder


class User:
    def __init__(self, window, qtbot):
        self.window, self.workspace, self._qtbot = window, window.workspace, qtbot
        self.errors = []
        self.workspace.failed.connect(self.errors.append)

    def wait_for(self, condition):
        self._qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE)

    def wait_until_idle(self):
        self.wait_for(lambda: not self.workspace.jobs.busy)

    def read_error(self):
        """The one error on screen."""
        self.wait_until_idle()
        (error,) = self.errors
        self.errors.clear()
        assert error in self.window.messages.texts()
        return error

    def drop(self, *paths):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(path) for path in paths])
        details = (Qt.DropAction.CopyAction, data, LEFT, Qt.KeyboardModifier.NoModifier)
        QApplication.sendEvent(self.window, QDragEnterEvent(QPointF(400, 300), *details))
        QApplication.sendEvent(self.window, QDropEvent(QPointF(400, 300), *details))

    def open(self, *paths):
        self.drop(*paths)
        self.wait_until_idle()

    def go_to(self, name):
        self.click(self.window.rail.buttons[Page[name.upper()]])

    def click(self, widget, point=None):
        assert widget.isVisible() and widget.isEnabled()
        QTest.mouseClick(widget, LEFT, pos=widget.rect().center() if point is None else point)
        QApplication.processEvents()

    def click_card(self, view, node_id):
        """On its heading, where its outliers are not."""
        area = view.areas[node_id]
        self.click(view, point := QPointF(area.center().x(), area.top() + HEADER / 2).toPoint())
        return point

    def delete_box(self, image, key):
        self.workspace.editing.judge(Verdict.DELETE, [Subject(image, key)])

    def choose_in_menu(self, command):
        bar = self.window.menuBar()
        title = next(each for each in bar.actions() if command in each.menu().actions())
        self.click(bar, bar.actionGeometry(title).center())
        self.click(title.menu(), title.menu().actionGeometry(command).center())

    def type_over(self, field, text):
        self.click(field)
        QTest.keyClick(field, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
        QTest.keyClicks(field, text)

    def click_row(self, view, row):
        index = view.model().index(row, 0)
        view.scrollTo(index)
        self.click(view.viewport(), view.visualRect(index).center())

    def open_tab(self, tabs, text):
        bar = tabs.tabBar()
        self.click(bar, bar.tabRect([bar.tabText(n) for n in range(bar.count())].index(text)).center())

    def train_on_hog(self, preset):
        setup = self.window.train.setup
        self.tick(setup.choices.features.buttons["hog"])
        self.tick(setup.choices.preset.buttons[preset.lower()])
        self.click(setup.train)

    def tick(self, box):
        QApplication.processEvents()  # for it to be laid out
        self.click(box, QPoint(8, box.height() // 2))

    def pick(self, chooser, text):
        """Choose from a drop-down list with the arrow keys."""
        wanted = chooser.findText(text, Qt.MatchFlag.MatchStartsWith)
        assert wanted >= 0 and chooser.isEnabled()
        for _ in range(abs(wanted - chooser.currentIndex())):
            QTest.keyClick(chooser, Qt.Key.Key_Down if wanted > chooser.currentIndex() else Qt.Key.Key_Up)

    def press(self, *keys):
        for key in keys:
            combination = QKeySequence(key)[0]
            target = QApplication.focusWidget() or self.window
            QTest.keyClick(target, combination.key(), combination.keyboardModifiers())

    @contextmanager
    def answering(self, text, paste=False):
        """Type into the dialog that the block opens."""

        def answer():
            dialog = QApplication.activeModalWidget()
            if paste:
                QApplication.clipboard().setText(text)
                dialog.focusWidget().paste()
            else:
                QTest.keyClicks(dialog.focusWidget(), text)
            QTest.keyClick(dialog.focusWidget(), Qt.Key.Key_Return)

        QTimer.singleShot(0, answer)
        yield
        with self._qtbot.waitActive(self.window):
            self.window.activateWindow()

    def hold(self, canvas, start, end):
        """Begin a drag between two points of the image, and say where on screen it has got to."""
        self.wait_for(lambda: canvas.ready)
        first, last = (canvas.to_view(QPointF(*point)).toPoint() for point in (start, end))
        QTest.mousePress(canvas, LEFT, pos=first)
        QTest.mouseMove(canvas, (first + last) / 2)
        QTest.mouseMove(canvas, last)
        return last

    def drag(self, canvas, start, end):
        QTest.mouseRelease(canvas, LEFT, pos=self.hold(canvas, start, end))

    def point_at(self, canvas, x, y):
        """Move the pointer to a point of the image, and say where that is on screen."""
        self.wait_for(lambda: canvas.ready)
        at = canvas.to_view(QPointF(x, y))
        no_button = Qt.MouseButton.NoButton
        details = canvas.mapToGlobal(at), no_button, no_button, Qt.KeyboardModifier.NoModifier
        QApplication.sendEvent(canvas, QMouseEvent(QEvent.Type.MouseMove, at, *details))
        return at.toPoint()

    def click_at(self, canvas, x, y):
        self.click(canvas, self.point_at(canvas, x, y))

    def boxes(self, image):
        return [label.box for label in self.workspace.dataset.image(image).labels]

    def quit(self):
        self.window.close()
        self.wait_for(lambda: not self.window.isVisible())
