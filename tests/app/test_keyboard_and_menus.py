import itertools
import json

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QCheckBox,
    QComboBox,
    QLineEdit,
    QSlider,
    QSplitter,
    QWidget,
)

from hdpm_app.state.workspace import Page
from hdpm_app.widgets.shortcuts import KeySheet, PageMenu
from hdpm_core.base.files import data_folder
from tests.app.user import LEFT

SETTINGS = (QAbstractSpinBox, QCheckBox, QComboBox, QLineEdit, QSlider)


def controls(window):
    """All that Tab can reach, in dialogs too, without the inner parts of Qt's own widgets."""
    return [
        each
        for each in window.findChildren(QWidget)
        if each.focusPolicy() & Qt.FocusPolicy.TabFocus
        and each.focusProxy() is None
        and each.window().windowFlags() & Qt.WindowType.Popup != Qt.WindowType.Popup
    ]


def where(widget):
    return f"{where(widget.parent())} > {type(widget).__name__}" if widget.parent() else ""


def full_pages(user):
    """Visits each page, with something on it."""
    for page in Page:
        user.go_to(page.name)
        if page == Page.DETECT:
            user.drop(user.workspace.dataset.images[0].path)
        user.wait_until_idle()
        QTest.qWait(50)
        yield page


def page_menu(user):
    bar, menu = user.window.menuBar(), user.window.findChild(PageMenu)
    user.click(bar, bar.actionGeometry(menu.menuAction()).center())
    user.wait_for(menu.isVisible)
    return menu, {entry.text(): entry for entry in menu.actions()}


def test_a_screen_reader_can_name_every_control_and_every_setting_has_a_tooltip(reviewer):
    found = controls(reviewer.window)
    assert len(found) > 100
    nameless = [
        each
        for each in found
        if not (each.accessibleName() or (isinstance(each, QAbstractButton) and each.text()))
    ]
    unexplained = [each for each in found if isinstance(each, SETTINGS) and not each.toolTip()]
    assert not nameless + unexplained, "\n".join(
        ["No name:", *map(where, nameless), "No tooltip:", *map(where, unexplained)]
    )


def test_the_keyboard_reaches_every_control_in_reading_order_and_shows_where_it_is(reviewer):
    window, faults = reviewer.window, []
    for page in full_pages(reviewer):
        wanted = {each for each in controls(window) if each.isVisible() and each.isEnabled()}
        window.rail.theme_button.setFocus()
        visited = []
        while not visited or visited[-1] is not window.rail.theme_button:
            reviewer.press("F6")
            visited.append(QApplication.focusWidget())
            assert len(visited) <= len(wanted)
        # Of buttons that exclude each other, the arrows reach the rest.
        missed = [each for each in wanted - set(visited) if not window.rail.isAncestorOf(each)]
        faults += [f"{page.name}: misses {where(each)}" for each in missed]

        own = [each for each in visited if window.pages.isAncestorOf(each)]
        for before, after in itertools.pairwise(own):
            step = after.mapTo(window, after.rect().bottomRight()) - before.mapTo(window, QPoint())
            if step.x() < 0 or step.y() < 0:
                below = after.mapTo(window, QPoint()).y() >= before.mapTo(window, before.rect().center()).y()
                right = after.mapTo(window, QPoint()).x() >= before.mapTo(window, before.rect().center()).x()
                if not (below or right):
                    faults.append(f"{page.name}: goes back to {where(after)}")
        for each in visited:
            each.clearFocus()
            plain = each.grab().toImage()
            each.setFocus(Qt.FocusReason.TabFocusReason)
            if each.grab().toImage() == plain:
                faults.append(f"{page.name}: shows no focus on {where(each)}")
    assert not faults, "\n".join(faults)


def test_looking_up_the_keys(user, pets):
    user.open(pets)
    user.press("F1")
    sheet = user.window.findChild(KeySheet)
    assert sheet.isVisible() and sheet.tabs.tabText(sheet.tabs.currentIndex()) == "Dataset"
    listed = {}
    for index in range(sheet.tabs.count()):
        table = sheet.tabs.widget(index)
        rows = map(table.topLevelItem, range(table.topLevelItemCount()))
        listed[sheet.tabs.tabText(index)] = {
            key: row.text(1) for row in rows for key in row.text(0).split(", ")
        }
    assert listed["Dataset"]["W"].startswith("Draw") and "W" not in listed["Everywhere"]
    assert listed["Everywhere"]["Ctrl+S"].startswith("Save edits") and "Home" in listed["Train"]
    native = QKeySequence.SequenceFormat.NativeText
    working = {
        keys.toString(native) for each in user.window.findChildren(QAction) for keys in each.shortcuts()
    }
    assert working <= {key for keys in listed.values() for key in keys}
    sheet.close()


def test_working_from_the_page_menu(user, pets):
    user.open(pets)
    editor = user.window.dataset.editor
    menu, entries = page_menu(user)
    assert not entries["Delete\tDel"].isEnabled()
    user.click(menu, menu.actionGeometry(entries["Next\tD"]).center())
    assert editor.image_name == user.window.dataset.browser.names[1]

    menu, entries = page_menu(user)
    user.click(menu, menu.actionGeometry(entries["Go on to Train"]).center())
    user.wait_for(lambda: user.window.page == Page.TRAIN)
    user.window.activateWindow()
    user.wait_for(user.window.isActiveWindow)
    user.press("A")  # the menu has not kept the editor's keys alive
    assert editor.image_name == user.window.dataset.browser.names[1]
    menu, entries = page_menu(user)
    assert "Train" in entries and "Next\tD" not in entries
    menu.close()


def test_the_layout_and_recent_work_are_there_next_time(start, pets):
    first = start()
    first.open(pets)
    panes = first.window.dataset.findChild(QSplitter)
    usual, handle = panes.sizes(), panes.handle(1)
    QTest.mousePress(handle, LEFT)
    QTest.mouseMove(handle, handle.rect().center() + QPoint(60, 0))
    QTest.mouseRelease(handle, LEFT)
    chosen = panes.sizes()
    assert chosen != usual
    first.quit()

    second = start()
    second.press("Alt+F")
    for key in (Qt.Key.Key_W, Qt.Key.Key_1):
        QTest.keyClick(QApplication.activePopupWidget(), key)
    second.wait_for(lambda: second.window.page == Page.DATASET)
    assert second.workspace.dataset.root == pets
    panes = second.window.dataset.findChild(QSplitter)
    second.wait_until_idle()
    assert panes.sizes() == chosen
    second.choose_in_menu(next(each for each in second.window.actions() if "Reset" in each.text()))
    assert panes.sizes() == usual


def test_the_window_opens_at_its_last_size_unless_that_record_is_damaged(start, qtbot):
    from hdpm_app.window import MainWindow

    first = start()
    first.window.resize(first.window.width(), 700)
    first.quit()
    qtbot.addWidget(window := MainWindow())
    assert window.height() == 700

    file = data_folder() / "window.json"
    stored = json.loads(file.read_text())
    file.write_text(json.dumps(stored | {"layout": dict.fromkeys(stored["layout"], "né")}))
    qtbot.addWidget(window := MainWindow())
    assert window.height() > 700 and window.workspace.preferences.problem is None


def test_the_page_menu_offers_no_verdict_with_nothing_to_judge(reviewer):
    menu, entries = page_menu(reviewer)
    assert "Exclude\tE" in entries
    menu.close()
    reviewer.window.review.grid.clearSelection()
    menu, entries = page_menu(reviewer)
    assert "Exclude\tE" not in entries
    menu.close()
