"""The editor with many classes, and adding photos to a dataset."""

import shutil
from types import SimpleNamespace

import pytest
from PIL import Image
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QPushButton

from hdpm_app.state import editing
from hdpm_app.state.workspace import Page
from hdpm_app.widgets import dialogs
from hdpm_core.data.boxes import Box
from hdpm_core.data.colours import class_colours
from hdpm_core.data.opening import open_dataset
from tests.app.user import PETS, write_pets
from tests.data.test_adding import photo, scene
from tests.videos import write_video


@pytest.fixture
def page(user, pets, monkeypatch):
    monkeypatch.setattr(dialogs, "ask_which", lambda _, question, details, answer: answer)
    user.open(pets)
    user.wait_for(lambda: user.window.dataset.editor.canvas.ready)
    return user.window.dataset


def listed(page):
    return list(page.summary.classes.bars.counts.items())


def classes_in(user, image):
    return [label.class_name for label in user.workspace.dataset.image(image).labels]


def test_draw_several_classes_by_number_and_the_list_keeps_its_order(start, user, page, pets):
    canvas = page.editor.canvas
    user.press("W", "2")
    assert page.editor.image_name == "a"  # although it has no dog
    for x in (10, 60, 110):
        user.drag(canvas, (x, 150), (x + 30, 220))
    user.press("1")
    user.drag(canvas, (200, 10), (250, 60))
    assert classes_in(user, "a")[2:] == ["dog", "dog", "dog", "cat"]
    user.press("Alt+2")
    assert classes_in(user, "a")[-1] == "dog" and user.workspace.class_name == "cat"
    user.drag(canvas, (250, 60), (270, 80))  # a handle
    assert user.boxes("a")[-1] == pytest.approx((200, 10, 270, 80), abs=1)
    assert listed(page) == [("cat", 3), ("dog", 6)]

    with user.answering("owl"):
        user.press("Ctrl+N")
    user.quit()
    later = start()
    later.open(pets)
    assert listed(later.window.dataset) == [("cat", 3), ("dog", 6), ("owl", 0)]


def test_colours_are_those_of_exported_pictures_whatever_the_order_of_the_classes(user, page):
    for name in ("shark", "puffin"):  # both prefer one colour
        with user.answering(name):
            user.press("Ctrl+N")
    names = user.workspace.classes.names
    assert {name: user.workspace.class_colour(name) for name in names} == class_colours(names)


def test_a_box_can_be_drawn_from_just_beside_the_last_ones_handle(user, page):
    canvas = page.editor.canvas
    user.press("W")
    user.drag(canvas, (20, 130), (80, 190))
    user.point_at(canvas, 80, 190)
    assert canvas.pointer is None  # no crosshair, since a drag would resize
    user.drag(canvas, (80 + 6 / canvas.scale, 190), (140, 230))
    assert len(user.boxes("a")) == 4


def test_two_digits_reach_the_twelfth_class(user, tmp_path):
    boxes = [(f"kind {letter}", Box(20 * n, 10, 20 * n + 15, 50)) for n, letter in enumerate("abcdefghijkl")]
    user.open(write_pets(tmp_path / "many", {"a": boxes}))
    user.wait_for(lambda: user.window.dataset.editor.canvas.ready)
    user.press("1", "2")
    assert user.workspace.class_name == "kind l"
    user.press("Tab", "1", "Tab", "2", "Tab", "0")
    assert classes_in(user, "a")[:3] == ["kind a", "kind b", "kind j"]


def test_the_list_of_boxes_selects_and_follows_in_the_classs_colour(user, page):
    boxes, canvas = page.summary.boxes, page.editor.canvas
    user.click_row(boxes, 1)
    assert canvas.selected.box == PETS["a"][1][1]
    user.press("2", "Tab")
    assert boxes.item(1).text().startswith("dog") and boxes.currentRow() == 0
    picture = canvas.grab().toImage()
    for label in canvas.labels:
        area = canvas.area_of(label.box)
        shown = picture.pixelColor(int(area.left()), int(area.top() + area.height() / 4))
        wanted = QColor(user.workspace.class_colour(label.class_name))
        assert shown.getRgb() == pytest.approx(wanted.getRgb(), abs=40)


@pytest.mark.parametrize("at_once", [40, 0], ids=["few images", "in the background"])
def test_rename_a_class_undo_and_redo(user, page, at_once, monkeypatch):
    monkeypatch.setattr(editing, "_MOST_AT_ONCE", at_once)
    with user.answering("lynx"):
        user.press("F2")
    for key, name in (("Ctrl+Z", "lynx"), ("Ctrl+Y", "cat"), ("Ctrl+Y", "lynx")):
        user.wait_until_idle()
        assert listed(page) == [(name, 3), ("dog", 2)] and user.workspace.class_name == name
        assert all(image.is_complete_for(name) for image in user.workspace.dataset.images)
        user.press(key)


def test_merge_and_delete_classes_and_undo_both(user, page, pets):
    with user.answering("DOG"):
        page.summary.classes.rename.trigger()
    assert listed(page) == [("dog", 5)] and user.workspace.class_name == "dog"
    page.summary.classes.delete.trigger()
    assert listed(page) == [] and open_dataset(pets).class_counts() == {}
    user.press("Ctrl+Z", "Ctrl+Z")
    assert listed(page) == [("cat", 3), ("dog", 2)] and user.workspace.dataset.edited_images == ()


def test_finish_images_and_catch_up_on_a_class_started_late(user, page, tmp_path):
    for file in write_pets(tmp_path / "photos").glob("*.xml"):
        file.unlink()
    user.open(tmp_path / "photos")
    canvas, summary = page.editor.canvas, page.summary
    assert summary.problem_heading.text() == "No problems found" and not summary.next_step.isEnabled()
    assert summary.splits.text() == "4 images: 4 not labelled"
    user.go_to("Review")
    user.click(next(each for each in user.window.review.findChildren(QPushButton) if each.isVisible()))
    assert user.window.page == Page.DATASET
    user.wait_for(lambda: canvas.ready)
    user.press("W")
    with user.answering("owl"):
        user.drag(canvas, (30, 30), (130, 120))
    user.press("F")
    with user.answering("hawk"):
        user.press("Ctrl+N")
    user.drag(canvas, (30, 30), (130, 120))
    assert summary.splits.text().endswith("2 not labelled")
    user.press("F")

    def marks():
        return [sorted(user.workspace.dataset.image(name).complete_for) for name in "abc"]

    assert marks() == [["owl"], ["hawk", "owl"], []]
    summary.classes.catch_up.trigger()
    assert marks() == [["hawk", "owl"], ["hawk", "owl"], []]


def test_catch_up_on_images_that_were_labelled_by_files(user, page, pets):
    with user.answering("hawk"):
        user.press("Ctrl+N")
    user.press("W")
    user.drag(page.editor.canvas, (30, 130), (130, 220))
    labelled = [image.name for image in user.workspace.dataset.images if image.labelled]

    def complete():
        return [image.name for image in user.workspace.dataset.images if image.is_complete_for("hawk")]

    assert labelled and not complete()
    page.summary.classes.catch_up.trigger()
    assert complete() == labelled


def test_add_photos_and_a_video_and_still_undo(user, page, pets, tmp_path, monkeypatch):
    video = write_video(tmp_path / "walk.mp4", [scene(0), scene(0), scene(1)], rate=2)
    monkeypatch.setattr(
        dialogs, "ask_what_to_add", lambda *_: [photo(tmp_path / "new.jpg", 5), pets / "a.png", video]
    )
    user.press("Tab", "Del")
    user.go_to("Evaluate")
    user.choose_in_menu(user.window.commands.add_photos)
    user.wait_until_idle()
    assert page.isVisible() and "Label them next" in user.window.messages.texts()[-1]
    assert page.browser.names == [*PETS, "new", "walk-000000", "walk-000002"]
    assert page.editor.image_name == "new" and "had 1 photo already" in user.window.messages.texts()[-1]
    user.press("Ctrl+Z")
    assert len(user.boxes("a")) == 2


def test_labelled_photos_join_a_dataset_with_split_lists_and_are_trained_on(
    user, pets, tmp_path, monkeypatch
):
    (pets / "train.txt").write_text("a\nb\nd")
    (pets / "test.txt").write_text("c")
    more = write_pets(tmp_path / "more", {"e": PETS["b"], "f": []})
    monkeypatch.setattr(
        dialogs, "ask_what_to_add", lambda *_: [photo(more / f"{n}.png", ord(n)) for n in "ef"]
    )
    user.open(pets)
    user.choose_in_menu(user.window.commands.add_photos)
    user.wait_until_idle()
    assert "The labels of 2 photos came along" in user.window.messages.texts()[-1]
    user.press("Ctrl+S")
    user.wait_until_idle()
    trained = {
        image.name: image for image in open_dataset(shutil.copytree(pets, tmp_path / "saved")).split("train")
    }
    assert [(label.class_name, label.box) for label in trained["e"].labels] == PETS["b"]
    assert all(trained[image].is_complete_for(name) for image in "ef" for name in ("cat", "dog"))


def test_photos_from_detect_come_with_proposals_and_no_labels(user, page, tmp_path):
    found, done = SimpleNamespace(class_name="cat", box=Box(10, 10, 90, 90), score=0.8), []
    for seed, name in enumerate(("one", "two")):
        path = photo(tmp_path / f"{name}.jpg", seed)
        user.workspace.add_photos([path], {path: [found]}, lambda: done.append(True))
    user.wait_until_idle()
    assert len(done) == 2 and user.boxes("one") == user.boxes("two") == []
    assert [each.box for each in page.editor.canvas.proposals.values()] == [found.box]
    with user.answering("lynx"):
        user.press("F2")
    assert [each.class_name for each in page.editor.canvas.proposals.values()] == ["lynx"]


def test_badges_leave_the_thumbnail_free(user, page, pets):
    (pets / "d.xml").unlink()
    Image.new("RGB", (200, 400), "#00ff00").save(pets / "d.png")
    user.open(pets)
    page.browser.reset_filters("All images")
    grid = page.browser.grid
    assert grid.describe(3).badges
    user.wait_for(lambda: grid.pictures.get(grid.describe(3).picture))
    cell = grid.viewport().grab(grid.visualRect(grid.model().index(3))).toImage()
    green = [
        (x, y) for x in range(cell.width()) for y in range(cell.height()) if cell.pixel(x, y) == 0xFF00FF00
    ]
    across, down = (len(set(each)) for each in zip(*green, strict=True))
    assert down == pytest.approx(2 * across, abs=4) and len(green) > 0.98 * across * down


@pytest.mark.parametrize(
    ("text", "names"),
    [("owl, hawk,CAT", ["owl", "hawk"]), ("owl, barn\r\nhawk\n\nHawk\tjay\n", ["owl, barn", "hawk", "jay"])],
)
def test_a_pasted_list_adds_its_classes_in_order(user, page, text, names):
    with user.answering(text, paste=True):
        user.press("Ctrl+N")
    assert list(page.summary.classes.bars.counts) == ["cat", "dog", *names]
    assert user.workspace.class_name == names[0]
