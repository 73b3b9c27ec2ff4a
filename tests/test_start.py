"""start.py's decisions. Nothing is installed: the commands that it would run are recorded."""

import ast
import signal
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

import start


@pytest.fixture
def commands(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text("first")
    for name, value in {"ROOT": tmp_path, "STAMP": tmp_path / "stamp", "PYTHON": tmp_path / "python"}.items():
        monkeypatch.setattr(start, name, value)
    ran = []
    monkeypatch.setattr(start.subprocess, "call", lambda command, **_: ran.append(command) or 0)
    return ran


def on_debian(monkeypatch, user):
    monkeypatch.setattr(start.sys, "platform", "linux")
    monkeypatch.setattr(start.shutil, "which", lambda program: program == "apt-get")
    monkeypatch.setattr(start.os, "geteuid", lambda: user, raising=False)
    monkeypatch.setattr(start, "can_load", lambda library: library != "libxcb-cursor.so.0")
    monkeypatch.setattr(start, "has_font", lambda: False)


def pretend(patch, python=(3, 12), system="linux", machine="x86_64", version="2.36", bits=64):
    patch.setattr(
        start,
        "sys",
        SimpleNamespace(
            **vars(sys) | {"version_info": python, "platform": system, "maxsize": 2 ** (bits - 1) - 1}
        ),
    )
    patch.setattr(start.platform, "machine", lambda: machine)
    patch.setattr(start.platform, "libc_ver", lambda: ("glibc" if version else "", version))
    patch.setattr(start.platform, "mac_ver", lambda: (version,))


def test_an_old_python_can_read_it():
    ast.parse(Path(start.__file__).read_text(), feature_version=(3, 6))


def test_pip_is_told_the_same_pythons():
    project = tomllib.loads((start.ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f">=3.{start.OLDEST_PYTHON[1]},<3.{start.NEWEST_PYTHON[1] + 1}"


@pytest.mark.parametrize(
    ("computer", "words"),
    [
        ({"python": (3, 8)}, "Python 3.11 to 3.14, and this is 3.8"),
        ({"python": (3, 15)}, "and this is 3.15"),
        ({"system": "win32", "bits": 32}, "64-bit Python"),
        ({"system": "darwin", "version": "15.1"}, "does not run on Intel Macs"),
        ({"system": "darwin", "machine": "arm64", "version": "13.7.1"}, "macOS 14 or newer"),
        ({"version": "2.33"}, "glibc 2.34 or newer"),
        ({"version": "2.9"}, "this one has 2.9"),
        ({"machine": "aarch64", "version": "2.38"}, "glibc 2.39 or newer"),
        ({"version": ""}, "another C library"),
        ({"machine": "riscv64"}, "this is riscv64"),
    ],
)
def test_where_there_are_no_wheels_it_says_so_first(commands, monkeypatch, capsys, computer, words):
    pretend(monkeypatch, **computer)
    with pytest.raises(SystemExit, match="2"):
        start.main(["demo"])
    assert commands == [] and words in capsys.readouterr().err


@pytest.mark.parametrize(
    "computer",
    [
        {"python": (3, 11), "version": "2.34"},
        {"python": (3, 14), "machine": "aarch64", "version": "2.39"},
        {"system": "darwin", "machine": "arm64", "version": "14"},
        {"system": "win32", "machine": "AMD64", "version": ""},
    ],
)
def test_the_oldest_systems_with_wheels_are_let_through(monkeypatch, computer):
    pretend(monkeypatch, **computer)
    assert start.obstacle() == ""


def test_installing_is_repeated_only_when_something_more_is_needed(commands, tmp_path):
    for with_tools in (False, False, True, True, False):
        start.install(with_tools)
    (tmp_path / "pyproject.toml").write_text("second")
    start.install(False)
    assert [command[-1] for command in commands] == [".", ".[dev]", "."]


def test_missing_qt_libraries_are_installed_where_permitted(commands, monkeypatch):
    on_debian(monkeypatch, user=0)
    start.provide_qt_libraries()
    assert commands[-1][-2:] == ["libxcb-cursor0", "fonts-dejavu-core"]


def test_missing_qt_libraries_are_otherwise_named(commands, monkeypatch, capsys):
    on_debian(monkeypatch, user=1000)
    start.provide_qt_libraries()
    assert commands == []
    assert "sudo apt-get install libxcb-cursor0 fonts-dejavu-core" in capsys.readouterr().err


def test_a_python_without_ensurepip_gets_the_command_to_type(commands, monkeypatch, capsys):
    on_debian(monkeypatch, user=1000)
    monkeypatch.setattr(start, "obstacle", lambda: "")
    monkeypatch.setitem(start.sys.modules, "ensurepip", None)
    with pytest.raises(SystemExit, match="2"):
        start.make_environment()
    assert f"sudo apt-get install python3.{start.sys.version_info[1]}-venv" in capsys.readouterr().err


def test_on_windows_ctrl_c_is_left_to_the_program(monkeypatch):
    monkeypatch.setattr(start.sys, "platform", "win32")
    monkeypatch.setattr(start.subprocess, "call", lambda _: signal.raise_signal(signal.SIGINT) or 130)
    previous = signal.signal(signal.SIGINT, lambda *_: pytest.fail("start.py would kill the program"))
    try:
        assert start.hand_over([]) == 130
    finally:
        signal.signal(signal.SIGINT, previous)
