"""The Train page before a run."""

import pytest
from PySide6.QtCore import Qt

from hdpm_app.state.wording import time_range
from hdpm_core.data.boxes import Box
from hdpm_core.data.editing.verdicts import Subject, Verdict
from hdpm_core.model.settings import Settings
from tests.app.user import write_pets

NAMES = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu"]


@pytest.fixture
def setup(user, tmp_path):
    """Three training images and a test image, each with a box of every class."""
    boxes = [(name, Box(40 * place, 20, 40 * place + 30, 90)) for place, name in enumerate(NAMES)]
    folder = write_pets(tmp_path / "zoo", dict.fromkeys("abcd", boxes))
    (folder / "train.txt").write_text("a\nb\nc")
    (folder / "test.txt").write_text("d")
    user.open(folder)
    user.go_to("Train")
    return user.window.train.setup


def test_what_is_counted_ticked_and_chosen_is_what_is_trained(user, setup, monkeypatch):
    assert setup.amount.text().startswith("21 boxes of 7 classes, in 3 images. 1 test image ")
    user.workspace.editing.judge(Verdict.DIFFICULT, [Subject("a", "0")])
    (ant,) = setup.classes.table.findItems("ant", Qt.MatchFlag.MatchExactly)
    assert [*map(ant.text, (1, 2, 3))] == ["2", "1", "1"] and not setup.caution.isVisible()
    user.tick(setup.choices.features.buttons["hog"])
    assert "'ant' needs at least 3" in setup.caution.text()
    assert setup.advice.isVisible()  # to add images that show no object
    user.workspace.editing.judge(Verdict.DELETE, [Subject("b", str(key)) for key in range(len(NAMES))])
    assert not setup.advice.isVisible()
    user.workspace.editing.undo()
    user.go_to("Train")  # undoing shows the image
    user.click(setup.classes.none)
    assert not setup.train.isEnabled() and setup.grid.count() == 0
    user.type_over(setup.classes.search, "EEL")
    user.click(setup.classes.all)
    assert setup.grid.count() == 3 and not setup.caution.isVisible()
    choices, begun = setup.choices, []
    for box in (choices.features.buttons["mobilenet"], choices.mirroring, choices.ablation):
        user.tick(box)
    user.wait_for(lambda: "minutes" in setup.estimate.text())
    monkeypatch.setattr(
        user.workspace, "train", lambda *given, class_names: begun.extend([*given, class_names])
    )
    user.click(setup.train)
    assert begun == [Settings(features="mobilenet", mirroring=False, ablation=False), ("eel",)]


def test_unlabelled_images_are_offered_only_where_they_would_be_used(user, setup, tmp_path):
    assert not setup.choices.unlabelled.isVisible()
    folder = write_pets(tmp_path / "few", {name: [("cat", Box(20, 20, 90, 90))] for name in "abcdefghijk"})
    (folder / "train.txt").write_text("\n".join("abcdefghijk"))
    for file in folder.rglob("[c-k].xml"):
        file.unlink()
    user.open(folder)
    user.go_to("Train")
    assert "in 2 images, and 9 unlabelled ones." in setup.amount.text()
    with_sam = setup.download.text()
    user.tick(setup.choices.unlabelled)
    assert "in 2 images. " in setup.amount.text() and not setup.choices.settings.unlabelled
    assert "291 MB" in with_sam and "135 MB" in setup.download.text()
    user.tick(setup.choices.features.buttons["hog"])
    assert not setup.choices.unlabelled.isVisible()


def test_images_that_are_not_complete_for_a_new_class_are_pointed_out(user, setup):
    user.go_to("Dataset")
    page = user.window.dataset
    with user.answering("hen"):
        user.press("Ctrl+N")
    user.press("W")
    for image in "abcd":
        page.reveal(image)
        user.drag(page.editor.canvas, (30, 130), (130, 220))
    user.workspace.editing.set_complete("a", "hen", True)
    user.pick(page.browser.filter, "Not labelled")
    assert page.browser.names == ["b", "c", "d"]
    user.go_to("Train")
    (hen,) = setup.classes.table.findItems("hen", Qt.MatchFlag.MatchExactly)
    assert [*map(hen.text, (1, 2, 3))] == ["3", "0", "1"]
    assert "Finish 3 more images for hen" in setup.caution.text() and setup.caution.isVisible()


def test_only_settings_that_go_together_are_offered(user, setup):
    choices = setup.choices
    assert not choices.preset.buttons["paper"].isVisible()
    for box in (choices.mirroring, choices.features.buttons["hog"], choices.preset.buttons["paper"]):
        user.tick(box)
    assert choices.settings == Settings("paper") and not choices.mirroring.isEnabled()
    user.tick(choices.features.buttons["dinov2"])
    assert choices.settings == Settings(mirroring=False)


def test_a_range_of_times_is_in_round_words():
    assert time_range(10, 50) == "about 1 to 2 minutes" and time_range(4000, 15000) == "about 1 to 4 hours"
