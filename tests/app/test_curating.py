"""Working on images as wholes: finding, sorting, splitting, tagging and taking out."""

import pytest
from PIL import Image, ImageOps
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QApplication

from hdpm_app.state import editing
from hdpm_app.views.dataset.image_menu import WITH_COPIES, WITHOUT_COPIES
from hdpm_app.widgets import dialogs
from hdpm_core.data.opening import open_dataset


@pytest.fixture
def browser(user, pets):
    """All are for training, and d is a near-copy of a."""
    for number, name in enumerate("abc"):
        area = (-2 + number / 2, -1, number / 2 - 0.5, 0.3 * number)
        Image.effect_mandelbrot((320, 240), area, 30).save(pets / f"{name}.png")
    with Image.open(pets / "a.png") as first:
        ImageOps.mirror(first).save(pets / "d.png")
    (pets / "train.txt").write_text("a\nb\nc\nd")
    user.open(pets)
    user.pick(user.window.dataset.browser.filter, "All images")
    return user.window.dataset.browser


def test_a_search_covers_what_the_filters_hide(user, browser):
    user.pick(browser.filter, "Current class")
    assert (browser.names, browser.shown_count.text()) == (["a", "b"], "2 of 4 images")
    user.type_over(browser.search, "C.PNG")
    assert browser.names == ["c"] and not browser.filter.isEnabled()
    browser.search.clear()
    assert browser.names == ["a", "b"]


def test_sort_and_tag_in_the_gallery_then_filter_by_the_tag(user, browser, pets, monkeypatch):
    editor = user.window.dataset.editor
    user.press("B")
    assert not editor.isVisible()
    user.pick(browser.order, "Fewest boxes")
    assert browser.names == ["d", "c", "a", "b"]
    browser.grid.choose_several([0, 1], 1)
    monkeypatch.setattr(dialogs, "ask_tag", lambda *_: "night")
    user.press("Ctrl+T")
    user.pick(browser.filter, "Tag: night")
    assert browser.names == ["d", "c"] and open_dataset(pets).census.tags == {"night": 2}
    user.click_row(browser.grid, 1)
    user.press("Return")
    assert editor.isVisible() and editor.image_name == "c" and browser.order.isVisible()


@pytest.mark.parametrize("at_once", [0, 8])
def test_take_images_out_undo_that_and_put_one_back(user, browser, pets, monkeypatch, at_once):
    monkeypatch.setattr(editing, "_MOST_AT_ONCE", at_once)
    page = user.window.dataset
    browser.grid.choose_several([1, 2], 1)
    for key, names, selected in (("Ctrl+Del", "ad", "d"), ("Ctrl+Z", "abcd", "bc"), ("Ctrl+Y", "ad", "d")):
        user.press(key)
        user.wait_until_idle()
        assert (browser.names, browser.selected()) == (list(names), list(selected))
    assert page.summary.splits.text() == "2 images: 2 training. 2 more taken out"
    assert page.summary.classes.bars.counts == {"cat": 2, "dog": 0} and (pets / "b.png").exists()
    user.pick(browser.filter, "Taken out")
    assert browser.names == ["b", "c"]
    browser.menu.put_back.trigger()
    user.wait_until_idle()
    assert browser.names == ["c"]
    assert [image.name for image in open_dataset(pets).training_images()] == ["a", "b", "d"]


@pytest.mark.parametrize(("answer", "tested"), [(WITH_COPIES, "ad"), (WITHOUT_COPIES, "a"), (None, "")])
def test_move_an_image_to_the_test_split_from_its_menu(user, browser, pets, monkeypatch, answer, tested):
    monkeypatch.setattr(dialogs, "ask_which", lambda *_: answer)
    at = browser.grid.visualRect(browser.grid.currentIndex()).center()
    QApplication.sendEvent(browser.grid.viewport(), QContextMenuEvent(QContextMenuEvent.Reason.Mouse, at, at))
    assert not browser.menu.moves["train"].isEnabled()
    user.click(browser.menu, browser.menu.actionGeometry(browser.menu.moves["test"]).center())
    assert [image.name for image in open_dataset(pets).images if image.split == "test"] == list(tested)
