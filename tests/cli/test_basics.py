"""The commands that need no model."""

import signal
import sys

import pytest

from hdpm_app.cli import gui, progress
from hdpm_core.base.events import Notice, Progress
from hdpm_core.base.files import cache_folder
from hdpm_core.runs import project_runs
from tests.data.making import add, contents, write, write_image


@pytest.fixture
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(gui.sys, "platform", "linux")


def test_inspect_counts_every_box_read(hdpm, pets):
    result = hdpm("inspect", pets, "--json")
    report = result.json
    (problem,) = report.pop("problems")
    assert [report.pop(key) for key in ("near_copies", "leaked_test_images", "remarks")] == [[], [], []]
    assert report.pop("automatic_split") is False
    assert report == {"images": 2, "classes": {"cat": 2, "dog": 1}, "splits": {"train": 1, "test": 1}}
    assert (problem["file"], "point" in problem["message"]) == (str(pets / "Annotations" / "a.xml"), True)
    assert (result.status, result.err) == (0, "")


@pytest.mark.skipif(sys.platform == "win32", reason="no file there can have such a name")
def test_names_reach_the_terminal_as_plain_text(hdpm, pets):
    add(pets, "c", ("[red]owl[/]\x9b2J", 1, 1, 9, 9))
    write(pets / "Annotations" / "\x1b[2J.xml", "broken")
    out = hdpm("inspect", pets).out
    assert ["[red]owl[/]\\x9b2J", "1"] in [line.split() for line in out.splitlines()]
    assert "\\x1b[2J.xml" in out
    assert not {"\x1b", "\x9b"} & set(out)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("frobnicate", "frobnicate"),
        ("inspect", "DATASET"),
        ("inspect pets --jsn", "--jsn"),
        ("inspect nowhere", "nowhere"),
        ("inspect pets/JPEGImages", "JPEGImages"),
        ("gui nowhere", "nowhere"),
        ("train pets cat --out run", "--class"),
        ("train pets --class owl --out run", "no class 'owl'. Its classes: cat, dog"),
        ("train pets --class cat --out run --seed x", "--seed"),
        ("train pets --class cat --out run --preset fast", "'fast'"),
        ("train pets --class cat --out run --max-depth 0", "depth"),
        ("train pets --class cat --out run --threads 0", "threads"),
        ("evaluate nowhere pets", "nowhere"),
        ("detect pets/train.txt pets", "train.txt"),
        ("review pets", "pets"),
    ],
)
def test_a_mistake_gives_one_line_and_status_2(hdpm, pets, monkeypatch, arguments, named):
    monkeypatch.chdir(pets.parent)
    hdpm(*arguments.split()).assert_mistake(named)
    assert list(pets.parent.iterdir()) == [pets]


def test_a_fault_of_ours_gives_one_line_and_a_log(hdpm, pets, monkeypatch):
    monkeypatch.setattr(project_runs, "open_project", lambda *_: 1 / 0)
    result = hdpm("inspect", pets)
    log = cache_folder() / "last-error.log"
    assert (result.status, result.err.count("\n"), str(log) in result.err) == (1, 1, True)
    assert "Traceback" in log.read_text()


@pytest.mark.parametrize("arguments", [(), ("gui",)])
def test_the_window_says_when_there_is_no_display(hdpm, no_display, arguments):
    hdpm(*arguments).assert_mistake("no display")


def test_a_qt_that_would_abort_gives_a_message(hdpm, no_display, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "no-such-platform")
    hdpm("gui").assert_mistake("no-such-platform")


@pytest.mark.skipif(sys.platform != "linux", reason="only there does Qt need system libraries")
def test_a_missing_qt_library_is_named(hdpm, no_display, monkeypatch, tmp_path):
    write(tmp_path / "PySide6.py", "import ctypes; ctypes.CDLL('libabsent.so.1')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    hdpm("gui").assert_mistake("libabsent.so.1", "Install")


def test_the_demo_never_replaces_a_users_picture(hdpm, tmp_path):
    picture = write_image(tmp_path / "outliers.png")
    before = contents(tmp_path)
    hdpm("demo", "--headless", "--out", tmp_path).assert_mistake(picture)
    assert contents(tmp_path) == before


def test_progress_off_a_terminal_is_plain_lines(capsys, monkeypatch):
    with progress.monitored() as monitor:
        monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", float("inf"))
        monitor.report(Progress("Quick", 1, 4))
        monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
        monitor.report(Progress("Slow", 1, 4))
        monitor.report(Notice("Take note."))
    assert capsys.readouterr() == ("", "Slow: 25%\nTake note.\n")


def test_progress_on_a_terminal_is_a_bar(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with progress.monitored() as monitor:
        monitor.report(Progress("Training [b]cat", 1, 4))
    out, err = capsys.readouterr()
    drawn = "━" in err or "--" in err  # the second on a Windows console without escape codes
    assert (out, "Training [b]cat" in err, drawn, "25%" in err) == ("", True, True, True)


def test_ctrl_c_raises_the_stop_flag_only_while_a_job_runs():
    before = signal.getsignal(signal.SIGINT)
    with progress.monitored() as monitor:
        signal.raise_signal(signal.SIGINT)
    assert (monitor.stop.is_set(), signal.getsignal(signal.SIGINT)) == (True, before)


def test_a_class_that_is_also_a_folder_is_not_taken_for_the_dataset(hdpm, pets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dog").mkdir()
    hdpm("train", "--class", "cat", "dog", pets, "--out", "run").assert_mistake("dog", pets, "--class")
