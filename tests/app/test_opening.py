import gc
import json
import subprocess
import sys

import pytest
from PIL import Image, ImageOps
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel

from hdpm_app import launch
from hdpm_app.launch import create_window
from hdpm_app.state.failures import log_file
from hdpm_app.state.workspace import Page
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.theme import is_dark
from hdpm_core.base.files import data_folder
from hdpm_core.data.boxes import Box
from tests.app.user import write_pets
from tests.data.making import CAT, add


def test_open_a_dataset_from_the_welcome_page(user, pets, monkeypatch):
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: pets)
    user.click(user.window.welcome.dataset_card)
    user.wait_until_idle()
    page = user.window.dataset
    assert user.window.page == Page.DATASET
    assert page.summary.classes.bars.counts == {"cat": 3, "dog": 2}
    assert page.browser.names == ["a", "b"]
    assert page.summary.problem_heading.text() == "No problems found"


def test_filter_the_images(user, pets):
    user.open(pets)
    page = user.window.dataset
    user.pick(user.window.toolbar.classes, "dog")
    assert page.browser.names == ["a", "b", "c"] and page.editor.image_name == "a"  # it stays on show
    user.pick(page.browser.filter, "No boxes")
    assert page.browser.names == ["d"]
    user.pick(page.browser.filter, "All images")
    user.click(page.browser.search)
    user.press("D")  # a letter typed here is no shortcut
    assert page.browser.names == ["d"] and page.editor.image_name == "d"
    user.press("W")
    assert page.browser.names == [] and page.editor.image_name is None


def test_broken_files_are_listed_and_the_rest_opens(user, pets):
    (pets / "b.xml").write_text("<annotation><object>")
    (pets / "c.png").write_bytes(b"not a picture")
    user.open(pets)
    page = user.window.dataset
    listed = [page.summary.problems.item(row).text() for row in range(page.summary.problems.count())]
    assert page.browser.names == ["a"] and any("c.png" in text for text in listed)
    user.click_row(page.summary.problems, next(row for row, text in enumerate(listed) if "b.xml" in text))
    assert page.editor.image_name == "b"


def test_a_wrong_folder_is_named_and_the_open_dataset_stays(user, pets, tmp_path):
    user.open(pets)
    (tmp_path / "holiday").mkdir()
    user.open(tmp_path / "holiday")
    assert "holiday" in user.read_error()
    assert user.workspace.dataset.root == pets


def test_a_damaged_model_is_named(user, tmp_path):
    (tmp_path / "cats.hdpm").write_bytes(b"PK\x03\x04 and no more")
    user.open(tmp_path / "cats.hdpm")
    error = user.read_error()
    assert "cats.hdpm" in error and "unexpected" not in error
    assert user.window.page == Page.WELCOME


def test_come_back_to_recent_work_with_the_same_class_and_theme(start, pets):
    first = start()
    first.open(pets)
    first.pick(first.window.toolbar.classes, "dog")
    first.click(first.window.rail.theme_button)
    assert is_dark()
    first.quit()

    second = start()
    assert second.window.theme.choice == "dark"
    second.click(second.window.welcome.recent_buttons[0])
    second.wait_until_idle()
    assert (second.workspace.dataset.root, second.workspace.class_name) == (pets, "dog")


@pytest.mark.parametrize("content", ["{", json.dumps({"version": 99})])
def test_an_unreadable_list_of_recent_work_is_named_and_left_alone(start, pets, content):
    stored = data_folder() / "window.json"
    stored.write_text(content)
    user = start()
    assert "window.json" in user.window.messages.texts()[0]
    user.open(pets)
    assert user.window.page == Page.DATASET and stored.read_text() == content


@pytest.mark.parametrize(
    ("page", "title"),
    [
        ("Dataset", "No dataset is open"),
        ("Train", "Nothing to train on yet"),
        ("Review", "Nothing to review yet"),
        ("Detect", "No model yet"),
    ],
)
def test_an_empty_page_says_what_to_do(user, page, title):
    user.go_to(page)
    stack = getattr(user.window, page.lower()).stack
    assert stack.title.text() == title and stack.advice.isVisible()


def test_names_are_never_read_as_markup(user, tmp_path):
    user.open(write_pets(tmp_path / "pets", {"a": [("&lt;b&gt;cat", Box(9, 9, 99, 99))]}))
    user.go_to("Train")
    showing = [each for each in user.window.findChildren(QLabel) if "<b>cat" in each.text()]
    assert showing and all(each.textFormat() == Qt.TextFormat.PlainText for each in showing)
    assert "&lt;b&gt;cat" in user.window.dataset.summary.classes.bars.item(0).toolTip()


def test_every_page_fits_a_small_screen(reviewer):
    for page in ("Welcome", "Dataset", "Train", "Review", "Detect"):
        reviewer.go_to(page)
        assert (reviewer.window.width(), reviewer.window.height()) == (1280, 720)


def test_an_unexpected_error_in_a_job_points_to_the_log(user):
    user.workspace.jobs.start(lambda _: 1 / 0)
    assert str(log_file()) in user.read_error()
    assert "ZeroDivisionError" in log_file().read_text()


def test_an_unexpected_error_after_a_click_points_to_the_log(qapp, monkeypatch):
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # has it put back afterwards
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: 1 / 0)
    window = create_window()
    QTest.mouseClick(window.welcome.dataset_card, Qt.MouseButton.LeftButton)
    window.close()
    window.deleteLater()
    assert str(log_file()) in window.messages.texts()[0]
    assert "ZeroDivisionError" in log_file().read_text()


def test_a_dataset_opens_without_the_slow_libraries(pets):
    program = """
import sys
from pathlib import Path
from hdpm_app.state.opening import Monitor, open_path
print(len(open_path(Path(sys.argv[1]), Monitor()).editor.dataset.images), "numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program, pets], text=True) == "4 False\n"


def test_the_window_opens_without_the_slow_libraries():
    program = """
import sys
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from hdpm_app.launch import run_window
application = QApplication([])
QTimer.singleShot(0, application.closeAllWindows)
print(run_window(), [name for name in ("numba", "scipy", "cv2") if name in sys.modules])
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stdout == "0 []\n"


def test_an_error_does_not_follow_the_user_to_another_page(user, tmp_path):
    (damaged := tmp_path / "damaged.hdpm").write_text("not a model")
    user.drop(damaged)
    assert "damaged.hdpm" in user.read_error()
    user.go_to("Train")
    assert user.window.messages.texts() == []


def test_the_dataset_page_says_what_is_doubtful_about_a_split(user, tmp_path):
    for stem, folder in (("a", "train"), ("b", "test")):
        add(tmp_path / "declared", stem, CAT, images=folder, xmls=folder)
    with Image.open(tmp_path / "declared" / "train" / "a.jpg") as original:
        ImageOps.mirror(original).save(tmp_path / "declared" / "test" / "b.jpg")
    add(tmp_path / "undeclared", "a", CAT)
    for name, words in (("declared", "1 of 1 test images has a near-copy"), ("undeclared", "automatic")):
        user.open(tmp_path / name)
        remarks = user.window.dataset.summary.split_remarks
        assert remarks.isVisible() and words in remarks.text()


@pytest.mark.parametrize(("name", "words"), [("best.onnx", "other programs"), ("data.yaml", "whole folder")])
def test_a_sound_file_of_another_kind_is_not_called_damaged(user, tmp_path, name, words):
    (tmp_path / name).write_text("names: [cat]")
    user.open(tmp_path / name)
    assert words in user.read_error()


@pytest.mark.parametrize(("slow", "left_out"), [(1000, False), (-1, True)])
def test_what_survives_a_slow_garbage_collection_is_left_out_of_later_ones(monkeypatch, slow, left_out):
    monkeypatch.setattr(launch, "_SLOW_COLLECTION", slow)
    survivor = [[]]
    gc.callbacks.append(launch._ShortCollections())
    try:
        gc.collect(0)
    finally:
        gc.callbacks.pop()
    assert any(each is survivor for each in gc.get_objects()) != left_out
