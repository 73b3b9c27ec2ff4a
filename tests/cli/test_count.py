import csv
import json
import signal
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from hdpm_app.cli import opening
from hdpm_core.counting import watching
from hdpm_core.data import stream
from hdpm_core.data.video import open_video
from tests.counting.rtsp import RtspServer
from tests.counting.scenes import SquareFinder, sliding_squares, squares
from tests.data.making import contents
from tests.videos import write_video

TWO_NUTS = squares((10, 10, 12), (90, 10, 12))


@pytest.fixture(autouse=True)
def card(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(opening, "open_model", lambda path: SquareFinder())
    for name in ("POLL_SECONDS", "IMAGE_SECONDS", "VIDEO_SECONDS"):
        monkeypatch.setattr(watching, name, 0.02)
    Path("card/more").mkdir(parents=True)
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2026:05:04 03:02:01"
    Image.fromarray(TWO_NUTS).save("card/a.jpg", exif=exif)
    Image.fromarray(squares()).save("card/empty.png")
    Image.fromarray(squares((10, 10, 12), (60, 30, 20))).save("card/more/a.jpg")
    return Path("card")


@pytest.fixture
def clip():
    return write_video(Path("belt.mp4"), sliding_squares())


def table(name):
    return list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))


def meanwhile(*steps):
    """Each step is tried until it gives something true. Then the command is interrupted."""

    def work():
        deadline = time.monotonic() + 120
        for step in steps:
            while not step() and time.monotonic() < deadline:
                time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=work, daemon=True).start()


def rows_in(name, number):
    return lambda: Path(name).exists() and Path(name).read_bytes().count(b"\n") >= number


def test_every_image_and_video_has_a_row_and_a_bad_file_costs_no_other(hdpm, clip):
    Path("card/bad.jpg").write_text("no picture")
    result = hdpm("count", "model", "card", clip, "--json", "--out", "a.csv", "--sub-categories")
    assert result.status == 2 and "bad.jpg" in result.err
    assert [list(row["counts"].values()) for row in result.json] == [[2, 0], [0, 0], [1, 1], [1, 1]]
    first, empty, *_ = table("a.csv")
    assert first == {
        "source": str(Path("card/a.jpg")),
        "time": "2026-05-04T03:02:01",
        "total": "2",
        "confidence": "0.9",
        "nut": "2",
        "'=bolt": "0",
        "nut › All examples": "0",
        "nut › Group 1": "2",
        "'=bolt › All examples": "0",
        "'=bolt › Group 1": "0",
    }
    assert (empty["total"], empty["confidence"], empty["time"]) == ("0", "", "")


def test_rules_give_verdicts_and_an_exit_status(hdpm):
    assert hdpm("count", "model", "card", "--rule", "any <= 2").status == 0
    result = hdpm("count", "model", "card", "--rule", "nut = 1", "--zone", "1,1,64,64", "--json")
    assert result.status == 3 and [row["verdict"] for row in result.json] == ["pass", "fail", "pass"]
    assert "fail  nothing found  breaks nut = 1" in hdpm("count", "model", "card", "--rule", "nut=1").out


def test_copies_go_into_folders_and_replace_nothing(hdpm, card):
    before = contents(card)
    hdpm("count", "model", card, "--copy-to", "classes")
    hdpm("count", "model", card, "--copy-to", "verdicts", "--rule", "nut = 2")
    assert {file.as_posix() for file in Path().glob("[cv][le]*/*/*")} == {
        *(
            "classes/nut/a.jpg",
            "classes/nut/a-2.jpg",
            "classes/=bolt/a.jpg",
            "classes/nothing found/empty.png",
        ),
        *("verdicts/pass/a.jpg", "verdicts/fail/a.jpg", "verdicts/fail/empty.png"),
    }
    assert Path("classes/nut/a-2.jpg").read_bytes() == Path("card/more/a.jpg").read_bytes()
    assert contents(card) == before


@pytest.mark.parametrize("every", [1, 3])
def test_a_line_counts_what_crosses_it(hdpm, clip, every):
    (row,) = hdpm("count", "model", clip, "--line", "64,1,64,64", "--every", every, "--json").json
    assert row["counts"] == {"nut": 1, "=bolt": 1} and row["lines"] == {"line 1": {"left": 1, "right": 1}}
    assert {(event["class"], event["event"]) for event in row["events"]} == {
        ("nut", "right"),
        ("=bolt", "left"),
    }
    assert hdpm("count", "model", clip, "--line", "64,1,64,30", "--json").json[0]["counts"]["=bolt"] == 0


def test_tracks_have_a_row_on_the_frames_between_those_searched(hdpm, clip):
    rows = hdpm("detect", "model", clip, "--track", "--every", 3, "--json").json
    assert {(row["class"], row["track"]) for row in rows} == {("nut", 1), ("=bolt", 2)}
    lefts = {row["frame"]: row["box"][0] for row in rows if row["track"] == 1}
    assert [lefts[number] for number in range(10, 20)] == pytest.approx(np.arange(10, 20) * 4 - 29, abs=1)
    hdpm("detect", "model", "card/a.jpg", clip, "--track", "--to", "csv", "--out", "a.csv")
    assert {row["track"] for row in table("a.csv")} == {"", "1", "2"}
    hdpm("detect", "model", clip, "--track", "--every", 3, "--to", "video", "--out", "drawn.mp4")
    assert len(open_video("drawn.mp4")) == 50


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("card --rule nut", "Cannot read the rule"),
        ("card --rule screw=1", "no class 'screw'"),
        ("card --zone 1,2,3", "two points"),
        ("card --zone a,b,c,d", "takes numbers"),
        ("card/a.jpg --zone 200,1,300,60", "128×64"),
        ("belt.mp4 --line 0.5,0,0.5,1", "more than a pixel"),
        ("belt.mp4 --line 640,1,640,480", "128×64"),
        ("card --line 1,1,9,9", "all images"),
        ("card --plan gone.json", "gone.json"),
        ("card --out a.txt", ".csv or .jsonl"),
        ("card --out mine.csv", "--overwrite"),
        ("card --out mine.csv --overwrite", "holds labels"),
        ("card --watch --out mine.csv", "other columns"),
        ("card --watch", "needs --out"),
        ("card --copy-to card/sorted", "inside"),
        ("belt.mp4 --copy-to card", "not empty"),
        ("card --copy-to x --by verdict", "needs a rule"),
        ("card --min-score 7", "0 to 1"),
    ],
)
def test_mistakes(hdpm, clip, arguments, words):
    Path("mine.csv").write_text(mine := "filename,class,xmin,ymin,xmax,ymax\n")
    hdpm("count", "model", *arguments.split()).assert_mistake(words)
    assert Path("mine.csv").read_text() == mine


@pytest.mark.parametrize("out", ["seen.csv", "seen.jsonl"])
def test_watching_waits_for_a_file_and_after_a_kill_counts_each_once(hdpm, out):
    whole, header = Path("card/a.jpg").read_bytes(), out.endswith("csv")
    Path("card/a.jpg").write_bytes(whole[:-60])
    watch = "count", "model", "card", "--watch", "--out", out, "--copy-to", "sorted"
    meanwhile(
        rows_in(out, header + 2), lambda: Path("card/a.jpg").write_bytes(whole), rows_in(out, header + 3)
    )
    assert hdpm(*watch).status == 0
    Path(out).write_bytes(Path(out).read_bytes()[:-9])  # the last row is cut off
    Image.fromarray(TWO_NUTS).save("card/empty.png")  # a camera writes over one name
    meanwhile(rows_in(out, header + 4))
    assert hdpm(*watch).status == 0
    rows = table(out) if header else map(json.loads, Path(out).read_text().splitlines())
    found = [(Path(row["source"]).name, int(row["total"])) for row in rows]
    assert found == [("empty.png", 0), ("a.jpg", 2), ("a.jpg", 2), ("empty.png", 2)]
    assert len(list(Path("sorted/nut").iterdir())) == 3


def test_a_stream_is_taken_up_again_and_its_password_is_never_shown(hdpm, monkeypatch):
    monkeypatch.setattr(stream, "RETRY_SECONDS", 0.01)
    with RtspServer([TWO_NUTS] * 10, haste=4, login="me:s3cret/@#") as server:
        address = server.address.replace("//", "//me:s3cret/@#@") + "?token=s3cret"
        refused = hdpm("count", "model", address.replace("me:", "you:"))
        refused.assert_mistake(server.address, "401")

        def written():
            return len(table("a.csv"))

        at_drop = []
        meanwhile(
            rows_in("a.csv", 3),
            lambda: server.drop() or True,
            lambda: server.plays == 2 and not at_drop.append(written()),
            lambda: written() > at_drop[0],
        )
        result = hdpm("count", "model", address, "--interval", 0.2, "--out", "a.csv")
    assert result.status == 0 and "is back" in result.err
    assert {row["source"] for row in table("a.csv")} == {server.address}
    assert sum(int(row["nut"]) for row in table("a.csv")) == 2
    assert "s3cret" not in "".join([refused.err, result.out, result.err, Path("a.csv").read_text("utf-8")])


def test_time_goes_on_at_its_pace_after_a_camera_with_a_fast_clock_has_dropped(monkeypatch):
    monkeypatch.setattr(stream, "RETRY_SECONDS", 0.01)
    with RtspServer([TWO_NUTS] * 10, haste=40) as server:
        with closing(stream.Stream(server.address).frames()) as frames:
            before = next(frame for frame in frames if frame.time > 8)
            server.drop()
            next(frame for frame in frames if server.plays == 2)
            after = next(frame for frame in frames if frame.number > before.number + 100)
        assert after.time - before.time > 0.9 * (after.number - before.number) / server.rate


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("rtsp://me:p@ss:w/rd@127.0.0.1:554/a/b", "rtsp://127.0.0.1:554/a/b"),
        ("rtsp://127.0.0.1/user=me&password=p@ss&channel=1.sdp", "rtsp://127.0.0.1/"),
        ("RTSP://127.0.0.1:554/live?password=p@ss", "rtsp://127.0.0.1:554/live"),
    ],
)
def test_a_streams_name_has_no_secret(address, name):
    assert stream.Stream(address).name == name
