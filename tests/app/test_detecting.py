import csv
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from hdpm_app.state.export import write_detections
from hdpm_app.state.workspace import Page
from hdpm_app.widgets import dialogs
from hdpm_core.data.boxes import Box
from hdpm_core.data.images import read_image
from hdpm_core.runs.model_file import save_model


@pytest.fixture
def page(user, trained):
    """The Detect page, with the results for the trained run's test images."""
    user.open(trained.folder)
    user.go_to("Detect")
    user.click(user.window.detect.test_images)
    user.wait_until_idle()
    return user.window.detect


def test_the_page_shows_what_the_model_finds_at_its_own_threshold(user, page, trained):
    found = 0
    for photo in user.workspace.detecting.photos:
        expected = trained.model.detect(read_image(photo.path))
        assert [each.box for each in page.view.detections] == [each.box for each in expected]
        found += len(expected)
        user.press("D")
    assert found > 0 and page.summary.text() == f"{found} found in 6 images"
    assert page.threshold.text() == f"{trained.model.threshold('fish'):.0%}"


def test_the_slider_acts_without_detecting_again(user, page):
    def total():
        return sum(len(page.describe(row).boxes) for row in range(page.grid.count()))

    usual = total()
    page.slider.setFocus()
    user.press("Home")
    assert total() > usual
    user.press("End")
    assert total() == 0 and not user.workspace.jobs.busy


def test_export_what_is_shown(user, page, tmp_path, monkeypatch):
    monkeypatch.setattr(dialogs, "ask_where_to_save", lambda _parent, _title, name: tmp_path / name)
    for choice in page.export.menu().actions():
        choice.trigger()
    user.wait_until_idle()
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


def test_a_class_name_is_not_exported_as_a_formula(tmp_path):
    detection = SimpleNamespace(class_name="=1+1", score=-0.5, box=Box(0, 0, 9, 9), node_id="root")
    write_detections(tmp_path / "out.csv", [(Path("a.jpg"), detection)])
    assert "a.jpg,'=1+1,-0.5,1.0,1.0,9.0,9.0" in (tmp_path / "out.csv").read_text("utf-8-sig")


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
    assert page.summary.text().endswith("in 1 image, 1 failed")
    assert "a.jpg" in page.describe(0).tip and "damaged" in page.describe(0).tip


def test_detect_with_a_released_model(user, shared):
    user.open(next((shared / "reference" / "models").glob("*bicycle*.mat")))
    user.open(next((shared / "data" / "voc-mini").rglob("000015.jpg")))
    view = user.window.detect.view
    best = view.detections[0]
    assert view.caption(best) == f"bicycle {best.score:+.2f}" and len(best.parts) == 8


def test_an_export_says_that_it_lacks_the_images_that_failed(user, trained, tmp_path):
    (broken := tmp_path / "broken.jpg").write_text("not a picture")
    user.open(trained.folder)
    user.open(broken)
    assert user.window.detect.title.text().count("broken.jpg") == 1
    user.workspace.detecting.export(tmp_path / "found.csv")
    user.wait_until_idle()
    assert "leaves out 1 image" in user.window.messages.texts()[-1]
