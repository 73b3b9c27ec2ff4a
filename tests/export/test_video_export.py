import csv
import json
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageColor

import hdpm_core as hdpm
from hdpm_core.base.workers import thread_count
from hdpm_core.data.colours import class_colours
from tests.data.making import contents
from tests.videos import BitCounter, StandInCamera, number_shown, numbered, write_video

MODEL = BitCounter()
TIMES = np.cumsum([0, *[0.02, 0.1, 0.3] * 6, 0.04])


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "clip.mp4", numbered(20), TIMES)


def table(file):
    return list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))


def test_rows_and_counts_give_each_frame_and_its_time(clip, tmp_path):
    for name, to in (("a.json", None), ("a.csv", None), ("counts.csv", "counts")):
        assert hdpm.export_video(hdpm.detect_video(MODEL, clip, every=3), tmp_path / name, to) == (7, 14)
    rows = json.loads((tmp_path / "a.json").read_text())
    assert [row["frame"] for row in rows] == [n for n in range(0, 20, 3) for _ in range(n.bit_count())]
    assert rows[-1] == {
        "image": str(clip),
        "class": "=high",
        "score": 0.6,
        "box": [65, 1, 80, 32],
        "subcategory": rows[0]["subcategory"],
        "frame": 18,
        "time": pytest.approx(TIMES[18]),
    }
    assert [
        (int(row["frame"]), float(row["time"]), float(row["xmin"])) for row in table(tmp_path / "a.csv")
    ] == [(row["frame"], row["time"], row["box"][0]) for row in rows]
    assert [
        (int(row["frame"]), int(row["low"]), int(row["'=high"])) for row in table(tmp_path / "counts.csv")
    ] == [(n, (n % 16).bit_count(), n // 16) for n in range(0, 20, 3)]


def test_a_drawn_video_is_upright_keeps_its_times_and_shows_the_boxes(tmp_path):
    def odd_and_turned(stream):
        stream.codec_context.pix_fmt = "yuv444p"
        stream.set_display_rotation(90)

    images = (np.rot90(np.pad(image, ((0, 1), (0, 1), (0, 0))), -1) for image in numbered(20))
    clip = write_video(tmp_path / "clip.mp4", images, TIMES, adjust=odd_and_turned)
    hdpm.export_video(hdpm.detect_video(MODEL, clip), tmp_path / "drawn.mp4")
    drawn = hdpm.open_video(tmp_path / "drawn.mp4")
    frames = list(drawn.frames())
    assert drawn.size == (130, 66) and drawn.damage is None
    assert [frame.time for frame in frames] == pytest.approx(TIMES, abs=1e-3)
    ink = ImageColor.getrgb(class_colours(MODEL.class_names)["low"])
    assert np.median(frames[1].image[:16, :40], axis=(0, 1)) == pytest.approx(ink, abs=20)
    assert frames[0].image[:16, :40].max() < 20


def test_only_an_earlier_export_is_replaced_and_only_if_asked(clip, tmp_path):
    labels = tmp_path / "labels.json"
    labels.write_text('{"annotations": []}')
    for name, to in (("a.mp4", None), ("a.csv", None), ("b.csv", "counts"), ("a.json", None)):
        hdpm.export_video(hdpm.detect_video(MODEL, clip, every=9), tmp_path / name, to)
        with pytest.raises(hdpm.HdpmError, match="exists already"):
            hdpm.export_video(hdpm.detect_video(MODEL, clip), tmp_path / name, to)
        assert hdpm.export_video(hdpm.detect_video(MODEL, clip), tmp_path / name, to, overwrite=True)[0] == 20
    before = contents(tmp_path)
    for out, to in ((clip, "video"), (clip, "csv"), (labels, "json")):
        with pytest.raises(hdpm.HdpmError, match="never replace"):
            hdpm.export_video(hdpm.detect_video(MODEL, clip), out, to, overwrite=True)
    monitor = hdpm.Monitor(lambda event: monitor.stop.set())
    long = write_video(tmp_path / "long.mp4", numbered(2 * thread_count() + 9))
    with pytest.raises(hdpm.Stopped):
        hdpm.export_video(hdpm.detect_video(MODEL, long, monitor=monitor), tmp_path / "a.mp4", overwrite=True)
    long.unlink()
    assert contents(tmp_path) == before


def test_frames_are_let_go_as_the_video_goes_on(tmp_path):
    alive, most = weakref.WeakSet(), 0

    def watched(predictions):
        nonlocal most
        for each in predictions:
            alive.add(each.frame)
            most = max(most, len(alive))
            yield each

    clip = write_video(tmp_path / "clip.mp4", numbered(120))
    assert hdpm.export_video(watched(hdpm.detect_video(MODEL, clip)), tmp_path / "drawn.mp4")[0] == 120
    assert most <= 4 + thread_count()


def test_damage_is_told_even_without_a_monitor(tmp_path):
    clip = write_video(tmp_path / "clip.mkv", numbered(100))
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    with pytest.warns(UserWarning, match="cut short"):
        assert len(list(hdpm.detect_video(MODEL, clip))) > 30


def test_a_camera_is_on_only_while_it_is_read_and_drops_what_is_not_taken(monkeypatch):
    device = StandInCamera(monkeypatch)
    predictions = hdpm.detect_video(MODEL, hdpm.Camera(0))
    assert not device.opened
    first = next(predictions).frame
    while device.given < first.number + 12:
        threading.Event().wait(0.01)
    second = next(predictions).frame
    assert second.number >= first.number + 10 and second.time > first.time
    assert number_shown(second.image) == second.number % 256 and second.image[-1, -1].tolist() == [255, 0, 0]
    predictions.close()
    assert not device.on
    with pytest.raises(hdpm.HdpmError, match="Cannot open camera 1"):
        next(hdpm.detect_video(MODEL, hdpm.Camera(1)))


def test_a_recording_is_kept_when_the_camera_is_unplugged(monkeypatch, tmp_path):
    device, events = StandInCamera(monkeypatch, frames=12), []
    predictions = hdpm.detect_video(MODEL, hdpm.Camera(), monitor=hdpm.Monitor(events.append))
    frames, _ = hdpm.export_video(predictions, tmp_path / "a.mp4")
    assert len(hdpm.open_video(tmp_path / "a.mp4")) == frames > 0
    assert "stopped giving pictures" in events[-1].message and not device.on


def test_the_documented_example_runs(clip, monkeypatch, capsys):
    manual = (Path(__file__).parents[2] / "docs/reference/python.md").read_text("utf-8")
    monkeypatch.chdir(clip.parent)
    exec(manual.split("## Video")[1].split("```python")[1].split("```")[0], {"hdpm": hdpm, "model": MODEL})
    assert "\n18 2.52 {'low': 1, '=high': 1}" in capsys.readouterr().out
    assert len(hdpm.open_video("boxes.mp4")) == 20
