"""What writing a file takes on each system. Where that is not this one, its calls are imitated."""

import errno
import os
import stat
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from hdpm_core.base import archive, files
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import atomic_write, extended_length


def put(path, data, **options):
    with atomic_write(path, **options) as stream:
        stream.write(data)


def pretend(monkeypatch, platform):
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(files, "time", SimpleNamespace(sleep=lambda _: None))


def deny(monkeypatch, owner, name, times):
    real, calls = getattr(owner, name), []

    def denying(*arguments):
        calls.append(arguments)
        if len(calls) <= times:
            raise PermissionError(errno.EACCES, "Access is denied")
        return real(*arguments)

    monkeypatch.setattr(owner, name, denying)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(HdpmError, match=r"kept\.txt: No space"), atomic_write(path) as stream:
        stream.write(b"half")
        raise OSError(28, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("kept.txt", "old")]


def test_a_file_is_replaced_although_another_thread_is_reading_it(tmp_path):
    put(path := tmp_path / "model", b"old")
    with path.open("rb") as reader:
        (closing := threading.Timer(0.1, reader.close)).start()
        put(path, b"new")
        closing.join()
    assert path.read_bytes() == b"new"


@pytest.mark.parametrize(
    ("platform", "denials", "replaced"), [("win32", 50, True), ("win32", 10**6, False), ("linux", 1, False)]
)
def test_only_windows_is_asked_again_and_not_for_ever(tmp_path, monkeypatch, platform, denials, replaced):
    put(path := tmp_path / "model", b"old")
    pretend(monkeypatch, platform)
    deny(monkeypatch, Path, "replace", denials)
    if replaced:
        put(path, b"new")
    else:
        with pytest.raises(HdpmError, match="model: Access is denied"):
            put(path, b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"new" if replaced else b"old"]


def test_a_model_opens_on_windows_while_it_is_being_replaced(tmp_path, monkeypatch):
    archive.write_archive(path := tmp_path / "model", {"name": "cat"}, {"weights": np.arange(3)})
    pretend(monkeypatch, "win32")
    deny(monkeypatch, archive.zipfile, "ZipFile", 3)
    header, arrays = archive.read_archive(path)
    assert (header, arrays["weights"].tolist()) == ({"name": "cat"}, [0, 1, 2])


@pytest.mark.parametrize(
    ("path", "extended"),
    [
        (r"C:\photos\a.xml", r"\\?\C:\photos\a.xml"),
        (r"\\server\share\a.xml", r"\\?\UNC\server\share\a.xml"),
        (r"\\?\C:\photos\a.xml", r"\\?\C:\photos\a.xml"),
    ],
)
def test_the_form_of_a_path_that_may_be_long_on_windows(path, extended):
    assert extended_length(path) == extended


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot sync a folder")
def test_a_durable_file_is_synced_before_it_has_its_name_and_each_new_name_after(tmp_path, monkeypatch):
    path, synced = tmp_path / "new" / "newer" / "file", []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, path.exists())))
    put(tmp_path / "cache" / "file", b"x", durable=False)
    put(path, b"x")
    expected = [(tmp_path / "new", False), (tmp_path, False), (path, False), (path.parent, True)]
    assert synced == [(each.stat().st_ino, named) for each, named in expected]


def test_a_folder_that_cannot_be_synced_is_no_failure(tmp_path, monkeypatch):
    def fsync(file):
        if stat.S_ISDIR(os.fstat(file).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    put(tmp_path / "file", b"x")
    assert (tmp_path / "file").read_bytes() == b"x"


@pytest.mark.parametrize("supported", [True, False])
def test_macos_is_asked_to_empty_the_drives_cache(tmp_path, monkeypatch, supported):
    asked = []

    def fcntl(file, request):
        asked.append((os.fstat(file).st_size, request))
        if not supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")

    pretend(monkeypatch, "darwin")
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=fcntl, F_FULLFSYNC="full"))
    put(tmp_path / "file", b"whole")
    assert (asked, (tmp_path / "file").read_bytes()) == ([(5, "full")], b"whole")
