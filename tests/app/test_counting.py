import csv
import json
from pathlib import Path

import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, QRectF
from PySide6.QtGui import QPainter

from hdpm_app.cli import opening, run
from hdpm_app.widgets import dialogs, painting
from tests.counting.rtsp import RtspServer
from tests.counting.scenes import SquareFinder, sliding_squares, squares
from tests.videos import write_video


@pytest.fixture
def page(user, tmp_path, monkeypatch):
    monkeypatch.setattr(dialogs, "ask_where_to_save", lambda _parent, _title, name: tmp_path / name)
    user.workspace.detecting.offer_opened(Path("squares.hdpm"), SquareFinder())
    user.go_to("Detect")
    return user.window.detect


@pytest.fixture
def card(user, page, tmp_path):
    """Photos of 1, 0, 3 and 2 nuts."""
    (card := tmp_path / "card").mkdir()
    for name, nuts in zip("abcd", (1, 0, 3, 2), strict=True):
        Image.fromarray(squares(*((10 + 40 * n, 10, 12) for n in range(nuts)))).save(card / f"{name}.png")
    user.open(card)
    return card


def names(page):
    return "".join(photo.path.stem for photo in page.table.rows)


def export(user, title):
    next(each for each in user.window.detect.export.menu().actions() if title in each.text()).trigger()
    user.wait_until_idle()


def test_sort_filter_and_correct(user, page, card, tmp_path, monkeypatch):
    header = page.table.view.horizontalHeader()
    user.click(header.viewport(), QPoint(header.sectionViewportPosition(1) + 20, 8))
    assert names(page) == "badc"
    user.pick(page.table.filter, "Nothing found")
    assert names(page) == "b"
    monkeypatch.setattr(dialogs, "ask_known_class", lambda *_: "=bolt")
    user.press("W")
    user.drag(page.view, (20, 20), (50, 50))
    assert names(page) == "b" and page.table.outcome(page.table.chosen) == "1 =bolt (corrected)"
    user.pick(page.table.filter, "With nut")
    user.click_row(page.table.view, 2)
    user.press("Del", "Del", "U")
    user.workspace.detecting.offer_opened(Path("other.hdpm"), SquareFinder())
    user.wait_until_idle()
    export(user, "Table of counts")
    rows = csv.DictReader((tmp_path / "counts.csv").read_text("utf-8-sig").splitlines())
    assert [(row["total"], row["corrected"]) for row in rows] == [
        ("1", "False"),
        ("1", "True"),
        ("2", "True"),
        ("2", "False"),
    ]


def test_a_corrected_row_keeps_its_place_and_the_arrows_go_on_from_it(user, page, card):
    header = page.table.view.horizontalHeader()
    user.click(header.viewport(), QPoint(header.sectionViewportPosition(1) + 20, 8))
    user.click_row(page.table.view, 2)
    page.view.setFocus()
    user.press("Del", "Del", "Down")
    assert names(page) == "badc" and page.table.chosen.path.stem == "c"
    user.click(header.viewport(), QPoint(header.sectionViewportPosition(1) + 20, 8))
    assert names(page) == "cabd"


def test_the_command_line_runs_the_plan_that_the_window_saved(
    user, page, card, tmp_path, monkeypatch, capsys
):
    user.press("Z")
    for corner in ((2, 2), (80, 2), (70, 60), (2, 60), (2, 2)):
        user.click_at(page.view, *corner)
    page.side.plan.add_rule.trigger()
    page.side.plan.rule_dialog.number.setValue(2)
    page.side.plan.rule_dialog.accept()
    assert page.verdicts.text() == "2 pass, 2 fail" and page.summary.text() == "5 found in 4 images"
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: tmp_path)
    export(user, "by verdict")
    assert sorted(file.stem for file in (tmp_path / "sorted-by-verdict" / "pass").iterdir()) == ["c", "d"]
    page.side.plan.save.trigger()
    monkeypatch.setattr(opening, "open_model", lambda path: SquareFinder())
    assert run(["count", "model", str(card), "--plan", str(tmp_path / "plan.json"), "--json"]) == 3
    assert [row["total"] for row in json.loads(capsys.readouterr().out)] == [1, 0, 2, 2]


def test_count_at_a_line_and_go_to_an_event(user, page, tmp_path, monkeypatch):
    user.open(write_video(tmp_path / "belt.mp4", sliding_squares()))
    assert page.side.total.text() == "2 objects"
    monkeypatch.setattr(SquareFinder, "predict", None)
    user.press("L")
    user.drag(page.video.view, (64, 1), (64, 30))
    user.pick(page.video.every, "1 frame in 2")
    user.wait_until_idle()
    assert page.side.total.text() == "1 object crossed"
    assert page.side.plan.parts.item(0).text() == "line 1: 0 left, 1 right"
    user.open_tab(page.side.tabs, "Events")
    user.click_row(page.side.events, 0)
    user.wait_until_idle()
    (nut,) = (each for each in page.video.view.detections if each.track == page.video.view.marked_track)
    assert nut.class_name == "nut" and nut.box.x0 == pytest.approx(66, abs=1)
    edge = page.video.view.to_view(QPointF(nut.box.x1, nut.box.y0 + 6)).toPoint()
    assert page.video.view.grab().toImage().pixelColor(edge).name() == painting.CHOSEN
    assert page.side.counts.headerItem().text(1) == "Video" and page.side.counts.isColumnHidden(2)


def test_tags_hide_no_detection_in_a_crowd(user, page, tmp_path, monkeypatch):
    Image.fromarray(squares(*((30 + n % 8 * 5, 10 + n // 8 * 5, 4) for n in range(64)))).save(
        tmp_path / "a.png"
    )
    user.open(tmp_path / "a.png")
    user.wait_for(lambda: page.view.ready)
    tags = []
    monkeypatch.setattr(QPainter, "drawImage", lambda _, at, image: tags.append(QRectF(at, image.size())))
    page.view.grab()
    centres = [page.view.area_of(each.box).center() for each in page.view.detections]
    assert len(tags) > 1 and not any(tag.contains(centre) for tag in tags for centre in centres)


def test_a_zoomed_view_follows_the_chosen_detection(user, page, card):
    user.click_row(page.table.view, 2)
    user.wait_for(lambda: page.view.ready)
    page.view.look_at(QPointF(16, 16), 12)
    for _ in range(3):
        user.press("S")
        assert QRectF(page.view.rect()).contains(page.view.area_of(page.view.chosen.box))


def test_a_network_camera_is_counted_live(user, page, monkeypatch):
    with RtspServer([squares((10, 10, 12))] * 10, haste=2) as server:
        monkeypatch.setattr(dialogs, "ask_stream", lambda _: server.address)
        user.window.commands.open_stream.trigger()
        user.click(page.video.tracks, QPoint(8, page.video.tracks.height() // 2))
        user.wait_for(lambda: page.side.total.text() == "1 object so far")
        user.wait_for(lambda: [each.track for each in page.video.view.detections] == [1])
        user.press("Space")
        user.wait_until_idle()
