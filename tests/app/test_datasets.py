"""Other formats, problems, marks and large datasets on the Dataset page."""

import gc
import json
import weakref

import pytest
from PySide6.QtCore import QPoint

from hdpm_app.state import pictures
from hdpm_app.widgets import dialogs
from hdpm_core.data.boxes import Box
from hdpm_core.data.formats.converting import convert_dataset
from hdpm_core.data.opening import open_dataset
from tests.app.user import PETS, write_pets


def converted(pets, to):
    return convert_dataset(open_dataset(pets), pets.with_name(to), to).folder


def click_problem(user, words):
    problems = user.window.dataset.summary.problems
    user.click_row(problems, next(r for r in range(problems.count()) if words in problems.item(r).text()))


@pytest.mark.parametrize("to", ["coco", "yolo"])
def test_edit_and_save_in_another_format(user, pets, to, tmp_path, monkeypatch):
    folder = converted(pets, to)
    user.open(folder)
    canvas = user.window.dataset.editor.canvas
    user.drag(canvas, (230, 150), (230, 150))
    user.press("Del")
    user.drag(canvas, (70, 60), (70, 60))
    user.press("Shift+Right", "Ctrl+S")
    user.wait_until_idle()
    monkeypatch.setenv("HDPM_DATA_DIR", str(tmp_path / "someone else"))
    saved = open_dataset(folder)
    assert saved.format == to and user.workspace.dataset.edited_images == ()
    assert [each.box for each in saved.image("a").labels] == [pytest.approx((30, 20, 130, 100), abs=1e-3)]


def test_a_coco_problem_leads_to_its_image_or_else_to_the_file(user, pets, monkeypatch):
    folder, opened = converted(pets, "coco"), []
    file = next(each for each in folder.glob("annotations/*.json") if "c.png" in each.read_text())
    document = json.loads(file.read_text())
    image = next(each["id"] for each in document["images"] if each["file_name"].endswith("c.png"))
    box = next(each for each in document["annotations"] if each["image_id"] == image)
    box["bbox"][2] = 900
    document["annotations"].append(box | {"id": 99, "image_id": 12345})
    file.write_text(json.dumps(document))
    monkeypatch.setattr(dialogs, "reveal", lambda path: opened.append(path) or True)
    user.open(folder)
    page = user.window.dataset
    click_problem(user, "c.png")
    assert (page.editor.image_name, opened) == ("c", [])
    click_problem(user, f"{file.name} has")
    assert opened == [file]
    user.pick(page.browser.filter, "With problems")
    assert page.browser.names == ["c"]


def test_part_two_spellings_and_join_them_again(user, tmp_path):
    user.open(write_pets(tmp_path / "pets", PETS | {"e": [("Cat", Box(9, 9, 99, 99))]}))
    bars, joined, parted = (
        user.window.dataset.summary.classes.bars,
        {"cat": 4, "dog": 2},
        {"cat": 3, "dog": 2, "Cat": 1},
    )
    assert bars.counts == joined
    click_problem(user, "Keep “cat” and “Cat” apart")
    assert bars.counts == parted
    user.press("Ctrl+Z")
    assert bars.counts == joined
    user.press("Ctrl+Shift+Z")
    user.pick(user.window.toolbar.classes, "Cat  (1")
    assert user.workspace.class_name == "Cat"
    click_problem(user, "Join")
    assert bars.counts == joined and user.workspace.class_name == "cat"


def test_mark_an_image_complete_only_where_it_matters(user, pets):
    (pets / "d.xml").unlink()
    user.open(pets)
    page, complete = user.window.dataset, user.window.dataset.editor.complete
    user.press("C")
    assert not complete.isVisible() and user.workspace.dataset.edited_images == ()
    user.pick(page.browser.filter, "Not labelled")
    user.click(complete, complete.rect().topLeft() + QPoint(8, 8))
    image = open_dataset(pets).image("d")
    assert complete.isChecked() and image.is_complete_for("cat") and not image.is_complete_for("dog")
    user.press("Ctrl+Z")
    assert not complete.isChecked() and not open_dataset(pets).image("d").is_complete_for("cat")


def test_mark_an_image_complete_for_a_class_that_the_user_started(user, pets, monkeypatch):
    user.open(pets)
    user.drag(user.window.dataset.editor.canvas, (70, 60), (70, 60))
    monkeypatch.setattr(dialogs, "ask_class", lambda *_: "owl")
    user.press("Ctrl+E")
    user.pick(user.window.toolbar.classes, "owl")
    user.click_row(user.window.dataset.browser.grid, 0)
    user.press("C")
    assert [each.name for each in user.workspace.dataset.images if each.is_complete_for("owl")] == ["a"]


def test_only_the_thumbnails_in_view_are_read(user, tmp_path, monkeypatch):
    read, decode = set(), pictures.read_thumbnail
    monkeypatch.setattr(
        pictures, "read_thumbnail", lambda path, *a, **k: read.add(path.stem) or decode(path, *a, **k)
    )
    user.open(write_pets(tmp_path / "many", {f"{number:03}": PETS["a"] for number in range(200)}))
    user.click_row(user.window.dataset.browser.grid, 0)
    user.press("End")
    user.wait_for(lambda: {"000", "198", "199"} <= read)
    assert "100" not in read and len(read) < 60


def test_a_dataset_is_freed_when_another_opens(user, pets, tmp_path):
    user.open(pets)
    image = weakref.ref(user.workspace.dataset.image("a"))
    user.open(write_pets(tmp_path / "other"))
    assert image() is None and gc.isenabled()
