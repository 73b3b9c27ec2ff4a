"""Files beyond the limits, read by a process that has little memory."""

import json
import os
import struct
import subprocess
import sys
import zlib

import pytest

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.formats.annotations import MAX_BOXES
from hdpm_core.data.formats.text import TextFile
from tests.data.making import (
    CAT,
    CAT_BBOX,
    CAT_SHARES,
    FORMAT_NAMES,
    add,
    annotation_xml,
    coco_json,
    in_format,
    write,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (600 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from hdpm_app.cli import run
sys.exit(run(["inspect", sys.argv[1], "--json"]))
"""
XML, JSON, TXT = "Annotations/a.xml", "annotations/instances_train.json", "labels/train/a.txt"
TOO_MANY = MAX_BOXES + 1
NESTED_ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
NESTED_ALIASES = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))


def dataset(tmp_path, name):
    for stem, split in (("a", "train"), ("b", "test")):
        add(tmp_path / "pets", stem, CAT, images=split, xmls=split)
    return in_format(tmp_path / "pets", name)


def complaints(root):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(
        [sys.executable, "-c", CAPPED, root], capture_output=True, text=True, env=environment
    )
    assert result.returncode in (0, 2), result.stderr
    return result.stderr or " ".join(problem["message"] for problem in json.loads(result.stdout)["problems"])


@pytest.mark.parametrize(
    ("name", "file", "make", "cause"),
    [
        ("voc", XML, lambda: annotation_xml(*[CAT] * TOO_MANY), "more than 50,000 boxes"),
        (
            "coco",
            JSON,
            lambda: coco_json(["a.jpg"], *[(1, 7, CAT_BBOX)] * TOO_MANY),
            "more than 50,000 boxes",
        ),
        ("yolo", TXT, lambda: f"0 {CAT_SHARES}\n" * TOO_MANY, "more than 50,000 boxes"),
        ("voc", XML, lambda: annotation_xml(extra="<a>" * 10**5), "depth"),
        ("coco", JSON, lambda: "[" * 10**6, "nested too deeply"),
        ("yolo", "data.yaml", lambda: "names: " + "[" * 10**5, "nested too deeply"),
        (
            "voc",
            XML,
            lambda: (
                f'<!DOCTYPE a [<!ENTITY e0 "x">{NESTED_ENTITIES}]>' + annotation_xml(("&e10;", 1, 1, 9, 9))
            ),
            "a.xml",
        ),
        ("yolo", "data.yaml", lambda: f"a0: &a0 x\n{NESTED_ALIASES}names: *a12", "one name for each"),
    ],
)
def test_too_much_in_a_file_is_refused_by_name(tmp_path, name, file, make, cause):
    root = dataset(tmp_path, name)
    path = write(root / file, make())
    message = complaints(root)
    assert (path.name in message, cause in message) == (True, True), message


@pytest.mark.parametrize(
    ("name", "file"),
    [("voc", XML), ("voc", "JPEGImages/a.jpg"), ("coco", JSON), ("yolo", TXT), ("yolo", "data.yaml")],
)
def test_a_huge_file_is_refused_unread(tmp_path, name, file):
    root = dataset(tmp_path, name)
    os.truncate(root / file, 2**31)  # sparse, so it takes no space
    assert f"{file}: it is larger than" in complaints(root)


# In these two, one allocation fails. A process that runs out bit by bit may fail anywhere.
def test_a_file_that_does_not_fit_in_memory_is_refused_by_name(tmp_path):
    root = dataset(tmp_path, "coco")
    os.truncate(root / JSON, 2**30)
    assert f"{JSON}: there is not enough memory" in complaints(root)


def test_a_file_whose_content_does_not_fit_in_memory_is_refused_by_name(tmp_path, monkeypatch):
    root = dataset(tmp_path, "coco")
    monkeypatch.setattr(json, "loads", lambda _: bytearray(2**62))
    with pytest.raises(HdpmError, match=f"{JSON}: there is not enough memory"):
        TextFile.read(root / JSON, 2**20).json()


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_a_huge_picture_is_refused_undecoded(tmp_path, name):
    root = dataset(tmp_path, name)
    chunks = (b"IHDR" + struct.pack(">IIBBBBB", 23_000, 23_000, 8, 2, 0, 0, 0), b"IDAT", b"IEND")
    body = b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    write(next(root.rglob("a.jpg")), b"\x89PNG\r\n\x1a\n" + body)
    assert "a.jpg: it has more than 500 megapixels" in complaints(root)
