import random
from itertools import combinations

import pytest
from PySide6.QtCore import QPoint, QPointF, QRectF
from PySide6.QtGui import QPainter
from PySide6.QtTest import QTest

from hdpm_app.state.workspace import Page
from hdpm_app.widgets import dialogs
from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.editing.verdicts import Labelling
from hdpm_core.data.opening import open_dataset
from tests.app.user import LEFT, PETS, write_pets

FIRST, SECOND = (box for _, box in PETS["a"])


@pytest.fixture
def canvas(user, pets):
    """Image "a" in the Dataset page's editor, with its first box clicked."""
    user.open(pets)
    canvas = user.window.dataset.editor.canvas
    user.drag(canvas, (70, 60), (70, 60))
    assert canvas.selected.box == FIRST
    return canvas


def test_move_a_box_then_undo_and_redo(user, canvas):
    user.drag(canvas, (70, 60), (100, 80))
    moved = user.boxes("a")
    assert moved[0] == pytest.approx((50, 40, 150, 120), abs=1) and moved[1] == SECOND
    assert (moved[0].width, moved[0].height) == (FIRST.width, FIRST.height)
    user.press("Ctrl+Z")
    assert user.boxes("a") == [FIRST, SECOND] and user.workspace.dataset.edited_images == ()
    user.press("Ctrl+Shift+Z")
    assert user.boxes("a") == moved


def test_resize_a_box_by_one_edge(user, canvas):
    user.drag(canvas, (120, 60), (150, 90))
    box = user.boxes("a")[0]
    assert box.x1 == pytest.approx(150, abs=1) and box._replace(x1=120) == FIRST


def test_a_box_stays_inside_the_image_and_right_way_out(user, canvas):
    user.drag(canvas, (70, 60), (0, 0))
    assert user.boxes("a")[0] == Box(0, 0, 100, 80)
    user.drag(canvas, (0, 0), (200, 200))
    assert user.boxes("a")[0] == Box(98, 78, 100, 80)


@pytest.mark.parametrize("place", [(70, 60), (120, 100)])
def test_a_shaky_click_moves_nothing(user, canvas, place):
    point = canvas.to_view(QPointF(*place)).toPoint()
    QTest.mousePress(canvas, LEFT, pos=point)
    QTest.mouseMove(canvas, point + QPoint(2, 2))
    QTest.mouseRelease(canvas, LEFT, pos=point + QPoint(2, 2))
    assert user.boxes("a") == [FIRST, SECOND] and not user.window.commands.undo.isEnabled()


@pytest.mark.parametrize("key", ["D", "Esc"])
def test_a_drag_that_a_key_interrupts_changes_no_image(user, canvas, key):
    end = user.hold(canvas, (70, 60), (110, 100))
    user.press(key)
    user.wait_for(lambda: canvas.ready)
    QTest.mouseMove(canvas, end + QPoint(9, 9))
    QTest.mouseRelease(canvas, LEFT, pos=end)
    assert canvas.record.name == ("b" if key == "D" else "a")
    assert user.workspace.dataset.edited_images == ()


def test_the_selection_does_not_follow_to_the_next_image(user, canvas):
    user.press("D")
    user.wait_for(lambda: canvas.ready)
    user.press("Del", "Right")
    assert user.workspace.dataset.edited_images == ()


def test_draw_a_box_of_the_current_class(user, canvas):
    user.press("W")
    user.drag(canvas, (150, 220), (30, 130))
    assert canvas.selected.class_name == "cat"
    assert user.boxes("a")[2] == pytest.approx((30, 130, 150, 220), abs=1)


def test_a_drag_takes_the_selected_box_and_a_click_the_one_inside_it(user, canvas):
    user.press("W")
    user.drag(canvas, (5, 5), (200, 150))
    user.press("Esc")
    user.drag(canvas, (70, 60), (90, 60))
    assert user.boxes("a")[0] == FIRST and user.boxes("a")[2].x0 == pytest.approx(25, abs=1)
    user.drag(canvas, (70, 60), (70, 60))
    assert canvas.selected.box == FIRST


def test_nudges_are_undone_together(user, canvas):
    user.press("Tab", "Right", "Right", "Shift+Up")
    assert user.boxes("a") == [FIRST, Box(182, 100, 282, 190)]
    user.press("Ctrl+Z")
    assert user.boxes("a") == [FIRST, SECOND]


def test_duplicate_relabel_and_mark_difficult(user, canvas, monkeypatch):
    monkeypatch.setattr(dialogs, "ask_class", lambda *_: "fox")
    user.press("Ctrl+D", "Ctrl+E", "X")
    first, _, copy = user.workspace.dataset.image("a").labels
    assert (copy.class_name, copy.box, copy.difficult) == ("fox", Box(30, 30, 130, 110), True)
    assert (first.class_name, first.difficult) == ("cat", False)
    assert user.window.toolbar.classes.findData("fox") >= 0


def test_undo_shows_the_image_that_it_changes(user, canvas):
    user.press("Del", "D")
    user.go_to("Detect")
    user.press("Ctrl+Z")
    assert (user.window.page, canvas.record.name, canvas.selected.box) == (Page.DATASET, "a", FIRST)
    assert user.boxes("a") == [FIRST, SECOND]


def test_edits_are_kept_at_once_and_reach_the_files_on_saving(user, canvas, pets):
    original = (pets / "a.xml").read_text()
    user.press("Del")
    assert user.window.toolbar.unsaved.text() == "1 image edited"
    assert [label.box for label in open_dataset(pets).image("a").labels] == [SECOND]
    assert (pets / "a.xml").read_text() == original

    user.press("Ctrl+S")
    user.wait_until_idle()
    assert (pets / "a.xml").read_text().count("<object>") == 1
    assert user.window.toolbar.unsaved.text() == ""

    user.press("Ctrl+Z", "Ctrl+S")
    user.wait_until_idle()
    assert (pets / "a.xml").read_text().count("<object>") == 2


def test_a_failed_save_names_the_file_and_keeps_the_edit(user, canvas, pets):
    user.press("Del")
    (pets / "a.xml").chmod(0o444)
    user.press("Ctrl+S")
    assert "a.xml" in user.read_error()
    assert user.boxes("a") == [SECOND] and user.window.commands.save_edits.isEnabled()


def test_an_edit_that_cannot_be_kept_is_not_shown_as_made(user, canvas, monkeypatch):
    def refuse(*_):
        raise HdpmError("The disk is full.")

    monkeypatch.setattr(DatasetEditor, "set_labellings", refuse)
    user.press("Del")
    assert user.read_error() == "The disk is full."
    assert len(canvas.labels) == 2 and not user.window.commands.undo.isEnabled()


def test_drag_a_corner_and_nudge_single_edges(user, canvas):
    user.drag(canvas, (20, 20), (40, 30))
    corner = user.boxes("a")[0]
    assert corner == pytest.approx((40, 30, 120, 100), abs=1) and corner[2:] == FIRST[2:]
    user.press("Ctrl+Right", "Alt+Up")
    assert user.boxes("a")[0] == corner._replace(x1=121, y0=corner.y0 - 1)


def test_each_click_goes_one_covered_box_down(user, canvas):
    user.press("Ctrl+D", "Ctrl+D", "Esc")
    picked = []
    for _ in range(4):
        user.drag(canvas, (80, 70), (80, 70))
        picked.append(canvas.selected.box.x0)
    assert picked == [20, 30, 40, 20]


def test_type_a_new_class_for_a_box(user, canvas):
    with user.answering("Arctic fox"):
        user.press("Ctrl+E")
    assert user.workspace.dataset.class_counts() == {"cat": 2, "dog": 2, "Arctic fox": 1}


def test_start_a_class_and_draw_its_first_box(user, canvas):
    with user.answering("owl"):
        user.click(user.window.dataset.summary.classes.new)
    user.press("W")
    user.drag(canvas, (30, 130), (150, 220))
    assert canvas.selected.class_name == "owl" and user.window.dataset.browser.names == list(PETS)
    assert not any(image.is_complete_for("owl") for image in user.workspace.dataset.images)


def test_exclude_a_box_and_include_it_again(user, canvas, pets):
    user.press("E")
    assert [label.excluded for label in open_dataset(pets).image("a").labels] == [True, False]
    assert not user.window.commands.save_edits.isEnabled()
    user.press("E")
    assert not open_dataset(pets).image("a").labels[0].excluded


def test_zoom_to_the_box_pan_edit_there_and_fit_again(user, canvas):
    user.press("Alt+Shift+Right", "Alt+Shift+Down", "Z")
    box, whole = canvas.selected.box, canvas.fitting_scale()
    assert canvas.scale > whole and QRectF(canvas.rect()).contains(canvas.area_of(box))
    before = canvas.origin
    user.drag(canvas, (135, 60), (125, 60))
    assert canvas.origin.x() == pytest.approx(before.x() - 10 * canvas.scale, abs=1)
    user.drag(canvas, (120, 60), (110, 60))
    assert user.boxes("a")[0] == box._replace(x1=110) and canvas.scale > whole
    user.press("Ctrl+F")
    assert canvas.scale == whole


def drawn_tags(user, monkeypatch):
    canvas, tags = user.window.dataset.editor.canvas, []
    user.wait_for(lambda: canvas.ready)
    monkeypatch.setattr(QPainter, "drawImage", lambda _, at, image: tags.append(QRectF(at, image.size())))
    canvas.grab()
    return tags


def test_tags_of_crowded_boxes_never_overlap(user, tmp_path, monkeypatch):
    crowd = [("red blood cell", Box(20 + 6 * n, 30 + 4 * n, 90 + 6 * n, 80 + 4 * n)) for n in range(25)]
    user.open(write_pets(tmp_path / "crowd", {"a": crowd}))
    tags = drawn_tags(user, monkeypatch)
    assert len(tags) > 5 and not any(first.intersects(second) for first, second in combinations(tags, 2))


def test_a_tag_keeps_off_a_small_object(user, tmp_path, monkeypatch):
    helmet = Box(104, 60, 122, 72)
    user.open(write_pets(tmp_path / "site", {"a": [("helmet", helmet), ("person", Box(100, 59, 135, 200))]}))
    tags = drawn_tags(user, monkeypatch)
    canvas = user.window.dataset.editor.canvas
    assert len(tags) == 2 and not any(tag.intersects(canvas.area_of(helmet)) for tag in tags)


@pytest.mark.parametrize("seed", range(2))
def test_any_run_of_keys_and_drags_undoes_to_the_start_and_redoes_to_the_end(user, canvas, pets, seed):
    def state():
        images = open_dataset(pets).images
        assert [image.labels for image in images] == [image.labels for image in user.workspace.dataset.images]
        return [Labelling.of(image) for image in images]

    rng, commands, start = random.Random(seed), user.window.commands, state()
    keys = ["A", "D", "Del", "X", "E", "Ctrl+D", "Left", "Shift+Down", "Ctrl+Right", "Ctrl+Z", "Ctrl+Y", "W"]
    for _ in range(70):
        user.wait_for(lambda: canvas.ready)
        user.press(*["Tab"] * bool(canvas.labels), rng.choice(keys))
        if canvas.drawing or rng.random() < 0.2:
            user.drag(canvas, *((rng.randrange(320), rng.randrange(240)) for _ in range(2)))
            user.press("Ctrl+F")
    end, steps = state(), len(user.workspace.editing.done)
    assert steps > 15
    user.press(*["Ctrl+Z"] * steps)
    assert state() == start and not commands.undo.isEnabled() and not commands.save_edits.isEnabled()
    user.press(*["Ctrl+Shift+Z"] * steps)
    assert state() == end


def test_a_close_up_of_a_box_in_a_corner_fills_the_view_with_the_image(user, canvas):
    user.press("Z")
    assert canvas.scale > canvas.fitting_scale() and QRectF(canvas.rect()).contains(canvas.area_of(FIRST))
    assert canvas.origin.x() <= 24 and canvas.origin.y() <= 24
