"""Labelling with a model that learns meanwhile."""

from types import SimpleNamespace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton

from hdpm_app.state import editing
from hdpm_app.state.wording import NO_TEST_PROPOSALS
from hdpm_app.widgets import editor as editor_module
from hdpm_core.data.boxes import iou
from hdpm_core.data.opening import open_dataset
from hdpm_core.labelling import live_fit
from hdpm_core.labelling.predictions import Predictions
from tests.labelling.blobs import (
    GREEN,
    LEFT,
    MIDDLE,
    RED,
    RIGHT,
    ColourModel,
    FitState,
    stand_in,
    write_photos,
    write_splits,
)
from tests.review.shapes import cross, draw_shapes, ring

PHOTOS = {
    "a": [(RED, LEFT, 1.0)],
    "b": [(RED, LEFT, 0.9), (RED, MIDDLE, 0.8), (RED, RIGHT, 0.3), (GREEN, RIGHT, 0.2)],
    "c": [(RED, MIDDLE, 0.6)],
    "d": [(RED, RIGHT, 0.98)],
}


def begin(user, folder, name, box):
    user.open(folder)
    page = user.window.dataset
    user.wait_for(lambda: page.editor.canvas.ready)
    user.press("W")
    with user.answering(name):
        user.drag(page.editor.canvas, box[:2], box[2:])
    return page


def settle(user):
    """Until the proposals are there, and have been looked at."""
    editor = user.window.dataset.editor
    user.wait_for(
        lambda: not user.workspace.jobs.busy and editor.canvas.ready and not editor._glance.isActive()
    )


def proposed(page):
    return [each.box for each in page.editor.canvas.proposals.values()]


@pytest.fixture
def page(user, tmp_path, monkeypatch):
    """The first image is finished, and the second shows its proposals."""
    monkeypatch.setattr(editor_module, "_GLANCE_MILLISECONDS", 1)
    stand_in(monkeypatch)
    page = begin(user, write_photos(tmp_path / "photos", PHOTOS), "rose", LEFT)
    user.press("F")
    settle(user)
    return page


def test_one_key_accepts_the_image_and_goes_to_an_easy_one_and_one_undo_takes_that_back(user, page):
    assert page.editor.image_name == "b" and proposed(page) == [LEFT, MIDDLE] and user.boxes("b") == []
    user.press("F")
    assert user.boxes("b") == [LEFT, MIDDLE] and user.workspace.dataset.image("b").is_complete_for("rose")
    assert page.editor.image_name == "d" and proposed(page) == [RIGHT]
    user.press("A")
    assert page.editor.image_name == "b"
    user.press("Ctrl+Z")
    assert proposed(page) == [LEFT, MIDDLE] and not user.workspace.dataset.image("b").checked


def test_each_fault_takes_one_action_without_leaving_drawing(user, page):
    canvas = page.editor.canvas
    user.press(*"[[[[[")
    assert proposed(page) == [LEFT, MIDDLE, RIGHT]
    QTest.mouseClick(canvas, Qt.MouseButton.RightButton, pos=user.point_at(canvas, 150, 170))
    user.drag(canvas, LEFT[2:], (110, 125))
    with user.answering("leaf"):
        user.press("Ctrl+N")
    user.drag(canvas, (215, 35), (305, 125))
    image = user.workspace.dataset.image("b")
    assert [label.class_name for label in image.labels] == ["rose", "leaf"] and canvas.drawing
    assert image.labels[0].box == pytest.approx((20, 30, 110, 125), abs=1) and proposed(page) == []
    assert image.is_dismissed("rose", MIDDLE) and image.is_dismissed("rose", RIGHT)


def test_the_slider_decides_what_is_accepted_and_the_switches_work(user, page):
    panel = page.summary.proposals
    QTest.keyClick(panel.slider, Qt.Key.Key_End)
    assert proposed(page) == [] and panel.value.text() == "95%"
    user.press("[", "[")
    settle(user)
    panel.useful_first.trigger()
    user.press("F")
    assert user.boxes("b") == [LEFT] and page.editor.image_name == "c" and proposed(page) == []
    panel.automatic.trigger()
    assert proposed(page) == [MIDDLE]
    panel.enabled.trigger()
    assert proposed(page) == []


def test_boxes_that_have_only_just_appeared_are_not_accepted_and_spoil_no_drag(user, page, monkeypatch):
    canvas = page.editor.canvas
    monkeypatch.setattr(editor_module, "_GLANCE_MILLISECONDS", 60_000)
    end = user.hold(canvas, (20, 150), (80, 220))
    user.press(*"[[[[[")
    assert len(proposed(page)) == 2
    QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=end)
    user.wait_for(lambda: len(proposed(page)) == 3)
    user.press("F", "Shift+Space")
    assert page.editor.image_name == "b" and len(user.boxes("b")) == 1
    assert "Look at them" in user.window.messages.texts()[-1]


@pytest.mark.parametrize("at_once", [8, 0], ids=["few images", "in the background"])
def test_answer_proposals_in_bulk_in_the_grid(user, page, at_once, monkeypatch):
    monkeypatch.setattr(editing, "_MOST_AT_ONCE", at_once)
    with user.answering("tulip"):
        user.press("Ctrl+N")
    user.press("G")
    sheet = page.proposal_grid
    assert [(image, each.box) for image, each in sheet.grid.items] == [
        ("d", RIGHT),
        ("b", LEFT),
        ("b", MIDDLE),
        ("c", MIDDLE),
    ]
    user.press("Space")
    assert user.boxes("d") == []
    for keys in (("Shift+Right", "Space"), ("N",), ("2",)):
        user.click_row(sheet.grid, 0)
        user.press(*keys)
        user.wait_until_idle()
    b, c, d = map(user.workspace.dataset.image, "bcd")
    assert (user.boxes("d"), user.boxes("b")) == ([RIGHT], [LEFT]) and b.is_dismissed("rose", MIDDLE)
    assert [label.class_name for label in c.labels] == ["tulip"] and not (b.checked or c.checked or d.checked)
    user.press("Ctrl+Z")
    user.wait_until_idle()
    user.click_row(sheet.grid, 0)
    user.press("Return")
    assert page.editor.isVisible() and (page.editor.image_name, page.editor.canvas.selected.box) == (
        "c",
        MIDDLE,
    )


def test_a_number_that_may_go_on_is_for_what_was_selected_when_it_was_typed(user, page):
    for number in range(10):
        user.workspace.choose_class(f"kind {number}")
    user.press("G")
    user.click_row(page.proposal_grid.grid, 0)
    user.press("1")
    user.click_row(page.proposal_grid.grid, 1)
    user.wait_for(lambda: user.boxes("d") or user.boxes("b"))
    assert (user.boxes("d"), user.boxes("b")) == ([RIGHT], [])


def test_one_key_finishes_a_sheet_whose_images_are_mended_where_they_stand(user, page, monkeypatch):
    monkeypatch.setattr("hdpm_core.labelling.sheets._MOST_TILES", 2)
    editor, canvas = page.editor, page.editor.canvas
    user.press("V")
    settle(user)
    first, second = editor.sheet.tiles
    assert (first, second) == ("b", "d") and not page.browser.isVisible()
    user.point_at(editor.sheet.tiles["d"], 100, 100)
    assert editor.image_name == "d" and canvas.geometry() == editor.sheet.tiles["d"].geometry()
    user.drag(canvas, LEFT[:2], LEFT[2:])
    user.point_at(editor.sheet.tiles["b"], 150, 170)
    QTest.mouseClick(canvas, Qt.MouseButton.RightButton, pos=user.point_at(canvas, 150, 170))
    assert len(editor.sheet.tiles["d"].labels) == 2 and user.boxes("b") == []

    user.press("F")
    assert user.boxes("b") == [LEFT] and user.boxes("d") == [pytest.approx(LEFT, abs=1), RIGHT]
    assert [image.checked for image in user.workspace.dataset.images] == [True, True, False, True]
    assert editor.image_name == "c" and not editor.sheet.tiles and canvas.size() == editor.sheet.size()

    monkeypatch.setattr(editor_module, "_GLANCE_MILLISECONDS", 60_000)
    user.press("A", "Ctrl+Z", "F")  # no sheet is finished by a key that comes with it
    assert list(editor.sheet.tiles) == ["b", "d"] and user.boxes("b") == [] and len(user.boxes("d")) == 1
    user.press("V")
    assert page.browser.isVisible() and not editor.sheet.tiles


@pytest.fixture
def with_test_image(user, tmp_path, monkeypatch):
    """As `page`, but "d" is a test image."""
    monkeypatch.setattr(editor_module, "_GLANCE_MILLISECONDS", 1)
    stand_in(monkeypatch)
    write_splits(folder := write_photos(tmp_path / "photos", PHOTOS), PHOTOS, tested="d")
    page = begin(user, folder, "rose", LEFT)
    user.press("F")
    settle(user)
    return page


def test_a_test_image_gets_no_proposal_by_any_route_and_the_window_says_why(user, with_test_image):
    page, told = with_test_image, user.window.messages.texts
    user.workspace.proposals_sent.emit({"d": [SimpleNamespace(class_name="rose", box=RIGHT, score=0.9)]})
    assert told()[-1] == f"Left out 1 test image. {NO_TEST_PROPOSALS}"
    user.workspace.adding.added.emit([], {"d": [SimpleNamespace(class_name="rose", box=RIGHT, score=0.9)]})
    settle(user)
    assert page.editor.image_name == "d" and not proposed(page)
    assert NO_TEST_PROPOSALS in page.editor.hint.text()
    user.drag(page.editor.canvas, LEFT[:2], LEFT[2:])
    user.press("M")
    assert told()[-1] == NO_TEST_PROPOSALS
    user.press("G")
    user.wait_until_idle()
    user.wait_for(lambda: {image for image, _ in page.proposal_grid.grid.items} == {"b", "c"})
    user.press("Esc", "F")
    assert user.boxes("d") == [pytest.approx(LEFT, abs=1)]


def test_f_accepts_what_was_shown_although_an_update_has_come_since(user, page, monkeypatch):
    monkeypatch.setattr(live_fit, "fit_live", lambda *_: FitState(ColourModel({"rose": GREEN})))
    user.press("F")
    assert proposed(page) == [RIGHT]
    settle(user)
    assert page.proposing.learning.learner.live.model.channels == {"rose": GREEN}
    user.press("F")
    assert user.boxes("d") == [RIGHT]


def test_a_sheet_leaves_test_images_bare_and_has_no_button_for_one_image(user, with_test_image):
    editor = with_test_image.editor
    user.press("V")
    settle(user)
    assert [name for name, tile in editor.sheet.tiles.items() if "Test image" in tile.remark] == ["d"]
    assert [name for name, tile in editor.sheet.tiles.items() if tile.proposals] == ["b", "c"]
    buttons = [each.text() for each in editor.findChildren(QAbstractButton) if each.isVisible()]
    assert set(buttons) - {"Turn on one-click boxes", "View", "Brightness"} == {
        "Previous",
        "Next",
        "Draw",
        "Accept and finish all 3",
    }
    user.press("Shift+N")
    assert [name for name in "bcd" if user.workspace.dataset.image(name).dismissed] == ["b"]


def test_a_sheet_fits_the_boxes_without_learning_and_is_not_finished_as_its_pictures_come(
    user, page, monkeypatch
):
    page.summary.proposals.enabled.trigger()
    user.workspace.pictures.forget()
    user.press("V")
    tiles = page.editor.sheet.tiles
    assert len(tiles) == 3 and not any(tile.ready for tile in tiles.values())
    monkeypatch.setattr(editor_module, "_GLANCE_MILLISECONDS", 60_000)
    user.wait_for(lambda: all(tile.ready for tile in tiles.values()))
    user.press("F")
    assert not user.workspace.dataset.image("b").checked


def test_the_filter_for_proposals_follows_them(user, page):
    user.pick(page.browser.filter, "Proposals")
    assert page.browser.names == ["b", "c", "d"]
    QTest.keyClick(page.summary.proposals.slider, Qt.Key.Key_End)
    page.browser.filter.activated.emit(page.browser.filter.currentIndex())
    assert page.browser.names == ["d"]


def test_a_damaged_image_in_a_sheet_is_not_finished(user, page):
    user.workspace.dataset.image("d").path.write_text("no picture")
    user.press("V")
    settle(user)
    assert "d" in page.editor.sheet.tiles
    user.press("F")
    assert user.workspace.dataset.image("b").checked and not user.workspace.dataset.image("d").checked


def test_a_chosen_class_holds_until_the_user_asks_for_guesses(user, page, monkeypatch):
    monkeypatch.setattr(Predictions, "guess_class", lambda *_: "rose")
    canvas = page.editor.canvas

    def class_of_a_new_box(top):
        user.drag(canvas, (5, top), (60, top + 25))
        return canvas.selected.class_name

    with user.answering("leaf"):
        user.press("Ctrl+N")
    assert class_of_a_new_box(130) == "leaf"
    user.press("F")
    settle(user)
    assert class_of_a_new_box(130) == "leaf"
    user.press("T", "F")
    settle(user)
    assert class_of_a_new_box(5) == "rose"
    user.press("2")  # which is the current class already
    assert class_of_a_new_box(45) == "leaf"
    user.press("T")
    chooser = user.window.toolbar.classes
    chooser.activated.emit(chooser.currentIndex())
    assert class_of_a_new_box(85) == "leaf"


def test_alt_and_a_number_accept_the_proposal_under_the_pointer_as_that_class(user, page):
    canvas = page.editor.canvas
    with user.answering("leaf"):
        user.press("Ctrl+N")
    user.drag(canvas, (40, 50), (60, 70))
    user.point_at(canvas, 50, 60)
    user.press("Alt+1")  # the new box, and not the proposal around it
    user.point_at(canvas, 150, 170)
    user.press("Alt+2")
    labels = user.workspace.dataset.image("b").labels
    assert [label.class_name for label in labels] == ["rose", "leaf"] and labels[1].box == MIDDLE
    assert proposed(page) == [LEFT]


def test_from_one_box_to_proposals_on_the_real_networks(weights, user, tmp_path):
    folder = draw_shapes(tmp_path / "shapes") / "test"
    for file in folder.glob("*.xml"):
        file.unlink()
    page = begin(user, folder, "ring", ring(24))
    user.press("Shift+M")
    sheet = page.proposal_grid
    user.wait_until_idle()
    user.wait_for(lambda: {"25", "26"} <= {image for image, _ in sheet.grid.items})
    assert all(iou(each.box, ring(image)) > 0.6 for image, each in sheet.grid.items[:2])

    with user.answering("cross"):
        user.press("Esc", "Ctrl+N")
    user.drag(page.editor.canvas, cross(24)[:2], cross(24)[2:])
    user.press("F")
    settle(user)
    name = page.editor.image_name
    canvas = page.editor.canvas
    rings = [each.box for each in canvas.proposals.values() if each.class_name == "ring"]
    assert iou(rings[0], ring(name)) > 0.6 and all(iou(box, cross(name)) < 0.3 for box in rings)
    user.press("T")
    assert [canvas.class_for(shape(name)) for shape in (ring, cross)] == ["ring", "cross"]
    assert open_dataset(folder).class_counts() == {"ring": 1, "cross": 1}


def test_find_more_in_the_image_leaves_out_what_is_unlike(weights, user, tmp_path, monkeypatch):
    monkeypatch.setattr("hdpm_core.labelling.live_model.LiveModel.can_learn", False)
    squares = [(RED, LEFT, 1.0), (RED, RIGHT, 1.0)]
    page = begin(user, write_photos(tmp_path / "photos", {"a": squares}), "rose", LEFT)
    user.press("M")
    user.wait_until_idle()
    (found,) = proposed(page)
    assert iou(found, RIGHT) > 0.7 and len(user.boxes("a")) == 1
