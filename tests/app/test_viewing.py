"""What the editor draws on a photo, and what it leaves off."""

import pytest
from PIL import Image
from PySide6.QtCore import QPointF

from hdpm_app.widgets import painting


def grey_at(canvas, x, y):
    return canvas.grab().toImage().pixelColor(canvas.to_view(QPointF(x, y)).toPoint()).green()


@pytest.fixture
def editor(user, pets):
    image = Image.new("L", (320, 240), 60)
    image.paste(80, (160, 0, 320, 240))
    image.save(pets / "a.png")
    user.open(pets)
    user.wait_for(lambda: user.window.dataset.editor.canvas.ready)
    return user.window.dataset.editor


def test_brightness_and_contrast_act_while_their_sliders_show(user, editor):
    def greys():
        return [grey_at(editor.canvas, x, 220) for x in (80, 240)]

    user.press("Shift+H")
    editor.sliders.contrast.setValue(75)
    greys()
    user.wait_for(lambda: not user.workspace.pictures._asked)
    assert greys() == pytest.approx([30, 110], abs=4)  # four times as far from their mean
    editor.sliders.brightness.setValue(40)
    assert greys() == pytest.approx([60, 220], abs=8)
    editor.sliders.brightness.setValue(-40)
    assert greys() == pytest.approx([15, 55], abs=3)
    user.press("Shift+H")
    assert greys() == [60, 80]


def test_hidden_boxes_come_back_with_the_next_image(user, editor):
    assert grey_at(editor.canvas, 20, 60) != 60
    user.press("H")
    assert grey_at(editor.canvas, 20, 60) == 60 and "hidden" in editor.hint.text()
    user.press("D", "A")
    user.wait_for(lambda: editor.canvas.ready)
    assert grey_at(editor.canvas, 20, 60) != 60


def test_a_sheet_names_only_the_box_under_the_pointer(user, editor, monkeypatch):
    user.window.dataset.summary.proposals.useful_first.trigger()
    user.press("V")
    user.point_at(editor.canvas, 70, 60)
    user.wait_for(lambda: editor.sheet.tiles["b"].ready)
    drawn = []
    monkeypatch.setattr(painting, "draw_tag", lambda _painter, _at, text, *_: drawn.append(text))
    monkeypatch.setattr(painting, "tag_image", painting.tag_image.__wrapped__)  # past its cache
    editor.sheet.grab()
    assert sorted(drawn) == ["1", "1", "2", "cat"]
