import csv
import json
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QToolButton

from hdpm_app.state.failures import log_file
from hdpm_app.state.workspace import Page
from hdpm_app.views.detect import export_actions
from hdpm_app.widgets import dialogs
from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.classic.model import SlidingWindowModel
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.images import read_image
from hdpm_core.data.opening import open_dataset
from hdpm_core.model.model import Model
from hdpm_core.model.model_file import save_model
from tests.data.making import contents


@pytest.fixture
def page(user, trained):
    """The Detect page, with the results for the trained run's test images."""
    user.open(trained.folder)
    user.go_to("Detect")
    user.click(user.window.detect.test_images)
    user.wait_until_idle()
    return user.window.detect


def export(user, title):
    next(
        each for each in user.window.detect.export.menu().actions() if each.text().startswith(title)
    ).trigger()
    user.wait_until_idle()


def test_the_page_shows_what_the_model_finds_at_its_own_threshold(user, page, trained):
    found = 0
    for photo in user.workspace.detecting.photos:
        expected = trained.model.detect(read_image(photo.path))
        assert [each.box for each in page.view.detections] == [each.box for each in expected]
        found += len(expected)
        user.press("D")
    assert found > 0 and page.summary.text() == f"{found} found in 6 images"
    assert page.threshold.value.text() == f"{trained.model.threshold('fish'):.0%}"


def test_the_slider_acts_without_detecting_again(user, page, monkeypatch):
    def total():
        return sum(len(user.workspace.detecting.shown(photo)) for photo in page.table.rows)

    usual = total()
    monkeypatch.setattr(SlidingWindowModel, "predict", None)
    page.threshold.slider.setFocus()
    user.press("Home")
    assert total() > usual and page.summary.text() == f"{total()} found in 6 images"
    user.press("End")
    assert total() == 0 and not user.workspace.detecting.search.running


def test_skip_the_images_without_a_detection(user, page, tmp_path):
    Image.new("RGB", (99, 99)).save(tmp_path / "a.png")
    Image.new("RGB", (99, 99)).save(tmp_path / "b.png")
    user.open(tmp_path / "a.png", tmp_path / "b.png")
    user.press("Shift+D")
    assert page.table.chosen_row() >= 2 and page.view.detections


def test_export_what_is_shown(user, page, tmp_path, monkeypatch):
    monkeypatch.setattr(dialogs, "ask_where_to_save", lambda _parent, _title, name: tmp_path / name)
    export(user, "CSV")
    export(user, "JSON")
    detecting = user.workspace.detecting
    shown = [
        edge for photo in detecting.photos for each in detecting.shown(photo) for edge in each.box.to_voc()
    ]
    rows = json.loads((tmp_path / "detections.json").read_text())
    assert shown and [edge for row in rows for edge in row["box"]] == pytest.approx(shown, abs=0.051)
    table = csv.DictReader((tmp_path / "detections.csv").read_text("utf-8-sig").splitlines())
    assert [(row["image"], float(row["xmin"])) for row in table] == [
        (row["image"], row["box"][0]) for row in rows
    ]


def test_exporting_into_a_full_folder_asks_first(user, page, tmp_path, monkeypatch):
    out, label = tmp_path / "out", tmp_path / "out" / "Annotations" / "test-001.xml"
    label.parent.mkdir(parents=True)
    label.write_text("mine")
    answers = iter([None, export_actions.NEW_FOLDER, export_actions.REPLACE])
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: out)
    monkeypatch.setattr(dialogs, "ask_which", lambda *_: next(answers))
    before = contents(out)
    export(user, "VOC XML")
    assert contents(out) == before
    export(user, "VOC XML")
    shown = user.workspace.detecting.results().count
    assert open_dataset(out / "detections-voc").class_counts() == {"fish": shown}
    assert label.read_text() == "mine"
    export(user, "VOC XML")
    assert "no export wrote" in user.read_error() and label.read_text() == "mine"


def test_images_are_not_exported_into_the_open_dataset(user, page, trained, monkeypatch):
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: trained.dataset_path / "Annotations")
    export(user, "YOLO")
    assert "in the open dataset" in user.read_error()


def test_stop_a_long_search_and_go_on(user, trained, monkeypatch):
    searched, gate, detect = [], threading.Event(), SlidingWindowModel.predict

    def held_after_the_first(model, image, options):
        searched.append(image)
        assert len(searched) == 1 or gate.wait(60)
        return detect(model, image, options)

    monkeypatch.setattr(SlidingWindowModel, "predict", held_after_the_first)
    user.open(trained.folder)
    user.go_to("Detect")
    page, detecting = user.window.detect, user.workspace.detecting
    user.click(page.test_images)
    user.wait_for(lambda: page.searching.words.text() == "Detecting: 1 of 6")
    user.click(page.searching.cancel)
    gate.set()
    user.go_to("Train")
    user.go_to("Detect")
    user.wait_until_idle()
    (first,) = detecting.predictions.values()
    assert page.export.isEnabled()
    user.click(page.resume)
    user.wait_until_idle()
    assert detecting.complete and detecting.predictions[first.photo] is first and not page.resume.isVisible()


def test_a_model_that_cannot_be_prepared_fails_once(user, trained, monkeypatch):
    def offline(*_):
        raise HdpmError("Cannot download the pretrained network.")

    monkeypatch.setattr(Model, "prepare", offline)
    user.open(trained.folder)
    user.go_to("Detect")
    user.click(user.window.detect.test_images)
    assert "Cannot download" in user.read_error() and user.window.detect.resume.isVisible()


def test_a_detection_shows_the_training_example_that_it_is(user, trained):
    user.open(trained.folder)
    tree, page = trained.trees["fish"], user.window.detect
    sample = tree.samples[tree.nodes["root"].members[0]]
    user.open(sample.path)
    user.open_tab(page.side.tabs, "Similar")
    page.threshold.slider.setFocus()
    user.press("Home")
    found = max(page.view.detections, key=lambda each: iou(each.box, sample.box))
    for _ in range(page.view.detections.index(found)):
        user.press("S")
    user.wait_until_idle()
    assert page.view.chosen == found and page.side.similar.samples[0] == sample
    smallest = min(page.view.detections, key=lambda each: each.box.area)
    user.wait_for(lambda: page.view.ready)
    user.click(page.view, page.view.area_of(smallest.box).center().toPoint())
    assert page.view.chosen == smallest


def test_ask_for_smaller_objects(user, trained, tmp_path):
    tree = trained.trees["fish"]
    sample = tree.samples[tree.nodes["root"].members[0]]
    with Image.open(sample.path) as photo:
        photo.reduce(4).save(tmp_path / "far.png")
    box, view = Box(*(edge / 4 for edge in sample.box)), user.window.detect.view
    user.open(trained.folder)
    user.open(tmp_path / "far.png")
    assert not any(iou(each.box, box) > 0.5 for each in view.detections)
    user.pick(user.window.detect.sizes, "Down to ¼")
    user.wait_until_idle()
    assert any(iou(each.box, box) > 0.5 for each in view.detections)


def test_fix_the_scale_of_a_large_picture_and_zoom_in_on_its_own_pixels(user, trained, tmp_path):
    picture = np.zeros((60, 9000, 3), np.uint8)
    picture[:, 4000:4400:2] = 255  # which is grey in any reduced copy
    Image.fromarray(picture).save(tmp_path / "wide.png")
    page = user.window.detect
    user.open(trained.folder)
    user.go_to("Detect")
    user.pick(page.sizes, "Native scale")
    user.open(tmp_path / "wide.png")
    user.wait_for(lambda: page.view.ready and page.view.extent.width() == 9000)
    assert (
        page.searched.isVisible()
        and "native scale" in page.searched.text()
        and "blank" in page.searched.text()
    )
    page.view.show_detections([])
    page.view.look_at(QPointF(4200, 30), 20)

    def grey_at(x):
        return page.view.grab().toImage().pixelColor(page.view.to_view(QPointF(x, 30)).toPoint()).red()

    user.wait_for(lambda: grey_at(4200.5) > 230 and grey_at(4201.5) < 25)


def test_each_class_has_a_threshold_of_its_own(user, trained, tmp_path):
    (fish,) = trained.model.classes
    save_model(replace(trained.model, classes=(fish, replace(fish, name="twin"))), tmp_path / "two.hdpm")
    user.open(tmp_path / "two.hdpm")
    user.open(trained.trees["fish"].samples[0].path)
    page = user.window.detect
    user.pick(page.threshold.classes, "twin")
    page.threshold.slider.setFocus()
    user.press("End")
    assert user.workspace.detecting.thresholds == {"fish": fish.threshold, "twin": 1}


def test_detections_in_test_images_are_sent_but_not_proposed(user, page):
    detecting, sent = user.workspace.detecting, []
    user.workspace.proposals_sent.connect(sent.append)
    user.click(page.send)
    user.wait_until_idle()
    assert sent == [
        {photo.path.stem: found for photo in detecting.photos if (found := detecting.shown(photo))}
    ]
    assert user.window.page == Page.DETECT and "Test images get no" in user.window.messages.texts()[-1]


def test_send_new_photos_to_the_editor(user, trained, tmp_path, monkeypatch):
    (photos := tmp_path / "photos").mkdir()
    tree = trained.trees["fish"]
    shutil.copy(tree.samples[tree.nodes["root"].members[0]].path, photos / "new.jpg")
    user.open(trained.folder)
    user.open(photos / "new.jpg")
    boxes = [each.box for each in user.window.detect.view.detections]
    monkeypatch.setattr(dialogs, "ask_which", lambda *_: export_actions.OPEN_FOLDER)
    user.click(user.window.detect.send)
    user.wait_until_idle()
    assert user.workspace.dataset.root == photos and user.workspace.detecting.predictions
    assert boxes and [each.box for each in user.window.dataset.proposing.of("new")] == boxes


def test_drop_a_model_and_a_folder_with_a_broken_image(user, trained, tmp_path):
    save_model(trained.model, tmp_path / "fish.hdpm")
    photos = tmp_path / "photos"
    photos.mkdir()
    (photos / "a.jpg").write_bytes(b"not a picture")
    shutil.copy(trained.dataset_path / "JPEGImages" / "test-001.jpg", photos / "b.jpg")
    user.open(tmp_path / "fish.hdpm")
    assert user.window.page == Page.DETECT
    user.open(photos)
    page = user.window.detect
    assert page.summary.text().endswith("in 1 image") and page.verdicts.text() == "1 unreadable"
    assert "a.jpg" in page.title.text() and "damaged" in page.title.text()


def test_detect_with_a_released_model(user, shared):
    user.open(next((shared / "reference" / "models").glob("*bicycle*.mat")))
    user.open(next((shared / "data" / "voc-mini").rglob("000015.jpg")))
    view = user.window.detect.view
    best = view.detections[0]
    assert view.caption(best) == f"bicycle {best.score:+.2f}" and len(best.parts) == 8


def test_an_export_says_that_it_lacks_the_images_that_failed(user, trained, tmp_path):
    (broken := tmp_path / "broken.jpg").write_text("not a picture")
    user.open(trained.folder)
    user.open(broken, trained.trees["fish"].samples[0].path)
    assert user.window.detect.title.text().count("broken.jpg") == 1
    user.workspace.detecting.export("csv", tmp_path / "found.csv")
    user.wait_until_idle()
    assert "leaves out 1 image" in user.window.messages.texts()[-1]


def test_another_dataset_takes_the_last_one_s_images_off_the_page(user, page, trained, pets, tmp_path):
    Image.new("RGB", (99, 99)).save(own := tmp_path / "holiday.png")
    user.open(own)
    detecting = user.workspace.detecting
    user.go_to("Train")
    user.open(trained.folder)
    assert len(detecting.photos) == 7
    user.open(pets)
    assert [photo.path for photo in detecting.photos] == [own]


def test_stopping_in_the_middle_of_an_image_is_no_failure(user, page, monkeypatch):
    def stopped(*_, **__):
        raise Stopped  # as the pretrained network does

    monkeypatch.setattr(SlidingWindowModel, "predict", stopped)
    user.click(page.test_images)
    user.wait_until_idle()
    assert not user.workspace.detecting.failures and not log_file().exists()
    assert page.resume.isVisible()


def test_open_an_export_from_its_message(user, page, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(dialogs, "ask_where_to_save", lambda _parent, _title, name: tmp_path / name)
    monkeypatch.setattr(dialogs, "reveal", lambda path: opened.append(path) or True)
    export(user, "CSV")
    user.click(next(each for each in user.window.messages.findChildren(QToolButton) if each.text() == "Open"))
    assert opened == [tmp_path / "detections.csv"]
