"""Click to box in the window, on the real network."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from hdpm_app.widgets import dialogs
from hdpm_core.backbones.weights import SAM
from hdpm_core.data.boxes import Box, iou
from hdpm_core.labelling.live_model import LiveModel
from hdpm_core.segmentation import clicks, sam

PLATE, YOLK, PLUM = Box(30, 30, 210, 210), Box(85, 85, 155, 155), Box(244, 142, 290, 188)


@pytest.fixture
def photos(tmp_path):
    image = np.random.default_rng(0).normal((60, 90, 120), 4, (240, 320, 3)).astype(np.uint8)
    for box, ink in ((PLATE, (235, 235, 235)), (YOLK, (250, 170, 20)), (PLUM, (170, 30, 90))):
        cv2.ellipse(image, (np.add(box[:2], box[2:]) / 2, (box.width, box.height), 0), ink, -1)
    (tmp_path / "photos").mkdir()
    for name, pixels in (("a", image), ("b", image[::-1])):
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{name}.png")
    return tmp_path / "photos"


@pytest.fixture
def editor(user, photos, monkeypatch):
    monkeypatch.setattr(LiveModel, "can_learn", False)
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: photos)
    user.click(user.window.welcome.label_card)
    user.wait_until_idle()
    with user.answering("food"):
        user.press("Ctrl+N")
    return user.window.dataset.editor


def test_hover_step_take_exchange_and_go_on_to_a_prepared_image(weights, user, editor):
    canvas = editor.canvas
    user.press("W")
    user.point_at(canvas, 120, 120)
    user.wait_for(lambda: canvas.offer)
    first = canvas.offer
    user.press("Q")
    second = canvas.offer
    small, large = sorted((first, second), key=lambda box: box.area)
    assert iou(small, YOLK) > 0.7 and iou(large, PLATE) > 0.7 and user.boxes("a") == []

    user.click_at(canvas, 120, 120)
    assert user.boxes("a") == [second] and canvas.drawing and canvas.offer is None
    user.press(*["Q"] * (editor.clicks.choices - 1))
    assert user.boxes("a") == [first]

    for _ in range(2):  # the second click finds the object boxed
        user.click_at(canvas, 267, 165)
    assert len(user.boxes("a")) == 2 and iou(user.boxes("a")[1], PLUM) > 0.7

    user.wait_until_idle()
    user.press("F")
    assert user.workspace.dataset.image("a").is_complete_for("food")
    assert editor.image_name == "b" and editor.clicks.preparing.image is not None
    user.click_at(canvas, 267, 75)
    assert iou(user.boxes("b")[0], Box(244, 52, 290, 98)) > 0.7


def test_a_click_before_the_image_is_ready_is_kept_and_a_rough_box_snaps(weights, user, editor):
    user.wait_for(lambda: editor.canvas.ready)
    user.press("W")
    user.click_at(editor.canvas, 267, 165)
    user.wait_until_idle()
    assert iou(*user.boxes("a"), PLUM) > 0.7

    user.drag(editor.canvas, (10, 50), (225, 235))
    rough = user.boxes("a")[1]
    user.press("S")
    assert iou(rough, PLATE) < 0.7 and iou(user.boxes("a")[1], PLATE) > 0.8
    user.press("Ctrl+Z")
    assert user.boxes("a")[1] == rough


def test_an_early_click_never_lands_on_another_image(weights, user, editor):
    user.press("W")
    user.click_at(editor.canvas, 267, 165)
    user.press("D")
    assert "gave no box" in user.window.messages.texts()[-1]  # before it fades
    user.wait_until_idle()
    assert user.boxes("b") == []
    user.press("Esc")
    assert not editor.clicks.preparing.awake


def test_all_images_of_a_sheet_are_prepared_before_the_pointer_comes(weights, user, editor):
    user.press("V", "W")
    user.wait_until_idle()
    user.point_at(editor.sheet.tiles["b"], 267, 75)
    user.click_at(editor.canvas, 267, 75)
    assert iou(*user.boxes("b"), Box(244, 52, 290, 98)) > 0.7


def test_the_network_is_offered_once_and_drawing_works_without_it(user, editor, hub, monkeypatch):
    offer = user.window.commands.weights_dialog
    user.press("W")
    user.click_at(editor.canvas, 120, 120)
    assert offer.isVisible() and "291 MB" in offer.purpose.text()
    user.click(offer.cancel)
    user.click_at(editor.canvas, 120, 120)
    assert not offer.isVisible() and hub.downloads == 0
    user.drag(editor.canvas, (30, 30), (210, 210))
    assert user.boxes("a") == [pytest.approx(PLATE, abs=1)]

    prepared = []
    monkeypatch.setattr(sam, "sessions", lambda: None)
    monkeypatch.setattr(clicks.PreparedImage, "of", prepared.append)
    user.click(editor.get_networks)
    user.click(offer.download)
    user.wait_until_idle()
    assert SAM.ready and len(prepared) == 2 and not editor.get_networks.isVisible()


def test_the_click_that_leads_to_the_download_gets_its_box(user, editor, hub, monkeypatch):
    prepared = SimpleNamespace(
        offers=lambda *_: clicks.Offers([YOLK]), likely_views=lambda _: [], margins_of=lambda _: None
    )
    monkeypatch.setattr(sam, "sessions", lambda: None)
    monkeypatch.setattr(clicks.PreparedImage, "of", lambda _: prepared)
    user.press("W")
    user.click_at(editor.canvas, 120, 120)
    user.click(user.window.commands.weights_dialog.download)
    user.wait_until_idle()
    assert user.boxes("a") == [YOLK]


def test_damaged_weights_are_named_once(user, editor, monkeypatch):
    monkeypatch.setattr(sam, "_sessions", sam._sessions.__wrapped__)
    SAM.file.parent.mkdir(parents=True)
    SAM.file.write_text("damaged")
    user.press("W")
    assert "was damaged" in user.read_error() and editor.get_networks.isVisible()
