import csv
import json
import signal

import pytest
from PIL import Image

from hdpm_app.cli import opening
from hdpm_core.data.video import open_video
from tests.videos import BitCounter, StandInCamera, numbered, write_animation, write_video


@pytest.fixture(autouse=True)
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(opening, "open_model", lambda path: BitCounter())
    Image.fromarray(list(numbered(2))[1]).save("photo.png")
    return write_video(tmp_path / "clip.MP4", numbered(6))


def test_rows_of_a_video_have_a_frame_and_a_time(hdpm):
    rows = hdpm("detect", "model", "./clip.MP4", "photo.png", "--json").json
    assert [row.get("frame") for row in rows] == [None, 1, 2, 3, 3, 4, 5, 5]
    assert rows[1] == rows[0] | {"image": "./clip.MP4", "frame": 1, "time": 0.04}
    lines = hdpm("detect", "model", "clip.MP4", "--every", 4).out.splitlines()
    assert [line.split()[:5] for line in lines] == [
        ["video", "frame", "time", "class", "score"],
        ["clip.MP4", "4", "0.160", "low", "0.900"],
    ]
    assert hdpm("detect", "model", "clip.MP4", "--min-score", 0.95, "--json").json == []


def test_export_beside_the_printed_rows(hdpm):
    result = hdpm("detect", "model", "clip.MP4", "--to", "video", "--out", "drawn.mp4", "--json")
    assert len(result.json) == 7 and "frames: 6, detections: 7" in result.err
    assert len(open_video("drawn.mp4")) == 6


@pytest.mark.parametrize("name", ["a.gif", "a.tif"])
def test_every_frame_of_a_stack_is_searched(hdpm, name):
    write_animation(name, numbered(3))
    assert [row["frame"] for row in hdpm("detect", "model", name, "--json").json] == [1, 2]


def test_a_folder_of_photos_and_videos_gives_one_table(hdpm, tmp_path):
    result = hdpm("detect", "model", ".", "--every", 4, "--to", "counts", "--out", "counts.csv")
    rows = list(csv.reader((tmp_path / "counts.csv").read_text().splitlines()[1:]))
    assert result.status == 0
    assert [(row[0][2:], row[1], row[3]) for row in rows] == [
        ("photo.png", "0", "1"),
        ("clip.MP4", "0", "0"),
        ("clip.MP4", "4", "1"),
    ]
    (tmp_path / "clip.MP4").write_text("no video")
    result = hdpm("detect", "model", ".", "--to", "counts", "--out", "photos.csv")
    assert result.status == 2 and "photo.png" in (tmp_path / "photos.csv").read_text()


def test_a_form_for_images_takes_a_folders_photos_and_tells_of_its_videos(hdpm, tmp_path_factory):
    result = hdpm("detect", "model", ".", "--to", "voc", "--out", tmp_path_factory.mktemp("voc"))
    assert result.status == 0 and "images: 1" in result.out and "takes no videos" in result.err


def test_a_bad_file_does_not_cost_the_others_and_damage_is_told(hdpm, tmp_path):
    (tmp_path / "bad.mov").write_text("no video")
    cut = write_video(tmp_path / "cut.mkv", numbered(100))
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    result = hdpm("detect", "model", "bad.mov", "cut.mkv", "clip.MP4", "--json")
    assert result.status == 2 and {row["image"] for row in result.json} == {"cut.mkv", "clip.MP4"}
    assert "cut.mkv is cut short" in result.err and "Cannot read the video bad.mov" in result.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "--camera"),
        ("clip.MP4 --camera 0", "--camera"),
        ("--camera 3", "Cannot open camera 3"),
        ("photo.png --every 2", "--every"),
        ("clip.MP4 --seconds 2", "--seconds"),
        ("clip.MP4 --to voc --out x", "video, csv, json, counts"),
        ("photo.png --to video --out x.mp4", "For images"),
        ("photo.png clip.MP4 --to voc --out x", "For a video"),
        ("photo.png clip.MP4 --to video --out x.mp4", "no images"),
        ("clip.MP4 --to video --out x.avi", ".mp4"),
        ("clip.MP4 --to video --out clip.MP4 --overwrite", "itself"),
        ("photo.png --to csv --out clip.MP4 --overwrite", "never replaces"),
        ("gone.mp4 --to csv --out x.csv", "no such file"),
    ],
)
def test_mistakes(hdpm, monkeypatch, arguments, words):
    StandInCamera(monkeypatch)
    hdpm("detect", "model", *arguments.split()).assert_mistake(words)


def test_the_camera_ends_on_time_or_on_ctrl_c_and_keeps_its_export(hdpm, monkeypatch, tmp_path):
    device = StandInCamera(monkeypatch)
    result = hdpm("detect", "model", "--camera", 0, "--seconds", 0.05, "--json")
    assert result.status == 0 and all(row["time"] <= 0.05 for row in result.json) and not device.on

    predict = BitCounter.predict

    def interrupted(self, image, options):
        if len(found := predict(self, image, options)):
            signal.raise_signal(signal.SIGINT)
        return found

    monkeypatch.setattr(BitCounter, "predict", interrupted)
    assert hdpm("detect", "model", "--camera", 0, "--to", "json", "--out", "a.json").status == 0
    assert json.loads((tmp_path / "a.json").read_text())[0]["image"] == "camera 0" and not device.on
