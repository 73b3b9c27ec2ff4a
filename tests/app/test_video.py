import json
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from PySide6.QtCore import QPoint

from hdpm_app.state.frame_search import COLUMNS, UNSEARCHED, Timeline
from hdpm_app.state.workspace import Page
from hdpm_app.widgets import dialogs
from hdpm_core.base.workers import thread_count
from hdpm_core.data.boxes import Box
from hdpm_core.data.images import read_image
from hdpm_core.data.video import open_video
from hdpm_core.ops.detections import Detections
from tests.videos import BitCounter, StandInCamera, number_shown, numbered, write_animation, write_video


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "clip.mp4", numbered(24), rate=50)


@pytest.fixture
def playback(user):
    user.workspace.detecting.offer_opened(Path("bits.hdpm"), BitCounter())
    return user.workspace.detecting.playback


def export(user, title):
    next(
        each for each in user.window.detect.export.menu().actions() if each.text().startswith(title)
    ).trigger()


def on_screen(panel):
    """The frame's number, as the boxes that are drawn spell it."""
    return sum(1 << int(each.box.x0 // 16) for each in panel.view.detections)


def test_step_and_scrub_through_a_dropped_video(user, playback, clip):
    user.open(clip)
    panel = user.window.detect.video
    assert user.window.page == Page.DETECT and panel.isVisible() and panel.view.ready
    user.press("D", "D", "D", "D", "A")
    user.wait_until_idle()
    assert on_screen(panel) == 3 and panel.title.text() == "clip.mp4, frame 3: 2 found"
    user.open_tab(user.window.detect.side.tabs, "Timeline")
    user.click(panel.timeline, QPoint(round(panel.timeline.width() * 19.5 / 24), 30))
    user.wait_until_idle()
    assert on_screen(panel) == 19 and panel.timeline.now == {"low": 2, "=high": 1}
    assert panel.time.text() == "0:00.4 / 0:00.5"
    panel.slider.setFocus()
    user.press("End")
    user.wait_until_idle()
    assert on_screen(panel) == 23
    user.click(panel.leave)
    assert not panel.isVisible()


def test_the_threshold_acts_on_the_counts_and_the_export_without_a_new_search(
    user, playback, clip, tmp_path, monkeypatch
):
    user.open(clip)
    user.open_tab(user.window.detect.side.tabs, "Timeline")
    timeline = user.window.detect.video.timeline
    middles = ((np.arange(24) + 0.5) / 24 * COLUMNS).astype(int)
    assert timeline.over_time["low"][middles].tolist() == [(n % 16).bit_count() for n in range(24)]
    assert timeline.over_time["=high"][middles].tolist() == [n // 16 for n in range(24)]
    monkeypatch.setattr(BitCounter, "predict", None)
    monkeypatch.setattr(dialogs, "ask_where_to_save", lambda _parent, _title, name: tmp_path / name)
    user.window.detect.video.threshold.slider.setValue(70)
    assert timeline.over_time["=high"].max() == 0
    export(user, "JSON")
    user.wait_until_idle()
    rows = json.loads((tmp_path / "clip-detections.json").read_text())
    assert [row["frame"] for row in rows] == [n for n in range(24) for _ in range((n % 16).bit_count())]


@pytest.mark.parametrize("delay", [0, 0.1])
def test_playing_drops_frames_for_a_slow_model_and_never_shows_anothers_boxes(
    user, playback, clip, monkeypatch, delay
):
    predict, seen = BitCounter.predict, []
    monkeypatch.setattr(
        BitCounter,
        "predict",
        lambda *given: (threading.Event().wait(delay * thread_count()), predict(*given))[1],
    )
    playback.source_changed.connect(playback.scan.cancel)
    user.open(clip)
    panel = user.window.detect.video
    playback.changed.connect(lambda: seen.append((playback.shown.frame.number, on_screen(panel))))
    user.press("Space")
    assert playback.playing
    user.wait_until_idle()
    assert all(number == boxes for number, boxes in seen) and seen == sorted(seen)
    assert seen[-1][0] == 23 and not playback.playing
    if delay:
        assert playback.search.searched <= 9
        user.click(resume := user.window.detect.side.resume)
        monkeypatch.setattr(BitCounter, "predict", predict)
        user.wait_until_idle()
        assert playback.search.searched == 24 and not resume.isVisible()


def test_one_key_adds_the_frame_to_the_dataset_with_proposals(user, playback, clip, pets):
    user.open(clip)
    user.press("F")
    assert "No dataset is open" in " ".join(user.window.messages.texts())
    user.go_to("Welcome")
    user.open(pets)
    user.go_to("Detect")
    user.press("D", "D", "D")
    user.wait_until_idle()
    user.press("F")
    user.wait_until_idle()
    (added,) = (image for image in user.workspace.dataset.images if image.path.name == "clip-000003.jpg")
    assert number_shown(read_image(added.path)) == 3 and not added.labels
    assert user.window.page == Page.DETECT
    user.go_to("Dataset")
    user.window.dataset.reveal(added.name, "")
    user.wait_for(lambda: user.window.dataset.editor.canvas.ready)
    user.press("Space", "Space")  # the first selects a proposal
    assert user.boxes(added.name)[0] in (Box(0, 0, 16, 32), Box(16, 0, 32, 32))


def test_photos_are_counted_by_class_and_can_join_the_dataset(user, playback, pets, tmp_path):
    images, page = list(numbered(20)), user.window.detect
    for number in (3, 19):
        Image.fromarray(images[number]).save(tmp_path / f"{number}.png")
    user.open(pets)
    user.go_to("Detect")
    user.open(tmp_path / "3.png", tmp_path / "19.png")

    def table():
        return [[page.side.counts.topLevelItem(row).text(place) for place in range(3)] for row in range(2)]

    assert table() == [["low", "2", "4"], ["=high", "0", "1"]]
    page.threshold.slider.setValue(70)
    assert table() == [["low", "2", "4"], ["=high", "0", "0"]]
    user.press("F")
    user.wait_until_idle()
    assert len(user.workspace.dataset.images) == 5
    user.click(page.add_all)
    user.wait_until_idle()
    assert len(user.workspace.dataset.images) == 6


def test_all_of_a_folders_videos_are_searched_and_exported(user, playback, tmp_path, monkeypatch):
    (card := tmp_path / "card").mkdir()
    (card / "a.avi").write_text("no video")
    write_video(card / "b.mp4", numbered(1))
    write_animation(card / "c.gif", numbered(4))
    Image.fromarray(next(numbered(1))).save(card / "d.png")
    page = user.window.detect
    user.workspace.go_to(Page.DETECT)
    user.open(card)
    table = page.table
    assert list(map(table.outcome, table.rows)) == ["unreadable", "nothing found", "1 low", "nothing found"]
    assert table.chosen.name == "b.mp4" and page.video.isVisible()
    assert page.summary.text() == "1 found in 1 image and 2 videos" and page.verdicts.text() == "1 unreadable"
    monkeypatch.setattr(BitCounter, "predict", None)
    monkeypatch.setattr(dialogs, "ask_where_to_save", lambda _parent, _title, name: tmp_path / name)
    export(user, "Counts")
    user.wait_until_idle()
    rows = (tmp_path / "videos-counts.csv").read_text().splitlines()[1:]
    assert [row.split(",")[-2] for row in rows] == ["0", "0", "1", "1", "2"]
    user.click_row(table.view, 3)
    assert page.view.isVisible() and not page.video.isVisible()
    user.click_row(table.view, 2)
    user.wait_until_idle()
    user.press("D", "D", "D")
    user.wait_until_idle()
    assert on_screen(page.video) == 3 and table.chosen_row() == 2


def test_a_damaged_video_says_so_and_what_is_none_is_refused(user, playback, tmp_path):
    cut = write_video(tmp_path / "cut.mkv", numbered(100))
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    user.open(cut)
    damage = user.window.detect.video.damage
    assert damage.isVisible() and "cut short" in damage.text()
    (tmp_path / "bad.mp4").write_text("no video")
    user.open(tmp_path / "bad.mp4")
    assert "bad.mp4" in user.read_error() and damage.isVisible()


def test_the_camera_is_on_only_while_the_user_wants_it(user, playback, monkeypatch):
    device, page = StandInCamera(monkeypatch), user.window.detect
    user.go_to("Detect")
    assert not device.opened
    user.click(page.camera)
    user.wait_for(lambda: page.video.view.detections)
    assert on_screen(page.video) == playback.shown.frame.number % 256 and device.on
    user.press("Space")
    user.wait_until_idle()
    assert not device.on and page.video.view.ready
    user.press("Space")
    user.wait_for(lambda: device.on)
    user.go_to("Welcome")
    user.wait_until_idle()
    user.go_to("Detect")
    user.workspace.detecting.offer_opened(Path("other.hdpm"), BitCounter())
    user.wait_until_idle()
    assert device.opened == [0, 0] and not device.on
    user.pick(page.video.cameras, "Camera 1")
    assert "Cannot open camera 1" in user.read_error()


def test_macos_is_asked_for_the_camera_on_the_main_thread_and_once(user, playback, monkeypatch):
    device, page = StandInCamera(monkeypatch, on_macos=True), user.window.detect
    user.go_to("Detect")
    for switch_on in (lambda: user.click(page.camera), lambda: user.press("Space")):
        switch_on()
        user.wait_for(lambda: device.on)
        user.press("Space")
        user.wait_until_idle()
    assert [thread is threading.main_thread() for thread in device.threads] == [True, False, False]
    user.pick(page.video.cameras, "Camera 1")
    assert "Privacy & Security" in user.read_error()


def test_a_camera_that_waited_for_a_model_stays_off(user, monkeypatch):
    device = StandInCamera(monkeypatch)
    user.choose_in_menu(user.window.commands.open_camera)
    user.workspace.detecting.offer_opened(Path("bits.hdpm"), BitCounter())
    user.wait_until_idle()
    assert not device.opened and user.window.detect.video.title.text() == "Switched off"


@pytest.mark.parametrize("ending", ["pause", "quit"])
def test_a_recording_is_saved_however_it_ends(user, playback, monkeypatch, tmp_path, ending):
    device = StandInCamera(monkeypatch)
    monkeypatch.setattr(dialogs, "ask_where_to_save", lambda _parent, _title, name: tmp_path / name)
    user.go_to("Detect")
    user.click(user.window.detect.camera)
    export(user, "Drawn video")
    user.wait_for(lambda: user.window.detect.video.title.text().startswith("Recording:"))
    if ending == "pause":
        user.press("Space")
        user.wait_until_idle()
        assert "camera-detections.mp4" in " ".join(user.window.messages.texts())
    else:
        user.quit()
    assert len(open_video(tmp_path / "camera-detections.mp4")) > 0 and not device.on


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.lists(st.floats(0, 1), max_size=5), min_size=1, max_size=5), st.floats(0, 1))
def test_a_column_gives_the_peak_of_its_frames_at_any_threshold(frames, threshold):
    timeline = Timeline(("a",), COLUMNS)
    for scores in frames:
        timeline.add(7.2, 7.3, Detections.of(np.zeros((len(scores), 4)), scores, class_names=["a"]))
    peak = max(sum(score >= threshold for score in scores) for scores in frames)
    assert timeline.counts({"a": threshold})["a"][6:9].tolist() == [UNSEARCHED, peak, UNSEARCHED]
    timeline.add(COLUMNS + 4, COLUMNS + 5, Detections.empty(["a"]))  # a live view scrolls
    assert timeline.counts({"a": threshold})["a"][[2, 7, -1]].tolist() == [peak, UNSEARCHED, 0]
