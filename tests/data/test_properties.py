"""What must hold in every format, for any boxes, any edits and any damage."""

import random
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Census, ImageRecord, Label
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.editing.verdicts import new_label_key
from hdpm_core.data.formats.registry import READERS
from hdpm_core.data.formats.yolo.layout import Layout
from hdpm_core.data.formats.yolo.lines import parse_lines
from hdpm_core.data.formats.yolo.writer import box_numbers
from hdpm_core.data.opening import open_dataset
from tests.data import test_labelme
from tests.data.editing import DOG, draw, set_labels
from tests.data.making import CAT, FORMAT_NAMES, add, contents, in_format, write, write_image
from tests.data.test_other_formats import WITH_VIA

NAMES = ["cat", "dog", "K", "k", "no", "007", "a: b", "<&>", '"猫" #1', "[x], {y}"]
SCRAPS = [
    b"",
    b"\0",
    b"\xff",
    b"-",
    b"1e999",
    b"nan",
    b"null",
    b"[]",
    b"{}",
    b'"',
    b"\n",
    b"9" * 400,
    b"<",
    b"*a",
]


@pytest.fixture(params=[*FORMAT_NAMES, "labelme", "resized"])
def root(tmp_path, request):
    if request.param not in FORMAT_NAMES:
        return other_dataset(tmp_path / "pets", request.param)
    add(tmp_path / "pets", "a", CAT, DOG)
    add(tmp_path / "pets", "b", ("dog", 1.5, 2.125, 63.333333, 48, "<difficult>1</difficult>"))
    write_image(tmp_path / "pets" / "JPEGImages" / "c.jpg")
    write(tmp_path / "pets" / "train.txt", "a\nb\nc\n")
    return in_format(tmp_path / "pets", request.param)


def other_dataset(root, kind):
    for stem in "abc":
        write_image(root / "JPEGImages" / f"{stem}.jpg")
    if kind == "labelme":
        test_labelme.add(root / "JPEGImages", "a", *chain(*test_labelme.CAT_SHAPES.values()))
    elif kind == "resized":
        add(root, "a", ("cat", 11, 6, 440, 300), ("dog", 2, 3, 101, 104), size=(448, 336))
    else:
        write(root / WITH_VIA[kind][0], WITH_VIA[kind][1])
    return root


def meaning(dataset):
    return [
        sorted((e.class_name, [round(edge, 12) for edge in e.box], e.difficult) for e in i.labels)
        for i in dataset.images
    ]


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(side=st.integers(1, 30_000), shares=st.lists(st.floats(0, 1), min_size=2, max_size=2))
def test_a_yolo_line_stays_inside_the_image_and_moves_no_edge(side, shares):
    low, high = sorted(round(share * side, 1) for share in shares)
    box = Box(low, 0, high, side)
    line = " ".join(["0", *box_numbers(box, ImageRecord("a", Path("a.jpg"), side, side, (), True, ""))])
    _, x, y, width, height = map(float, line.split())
    assert 0 <= x - width / 2 <= x + width / 2 <= 1
    assert 0 <= y - height / 2 <= y + height / 2 <= 1
    assert parse_lines(Path("a.txt"), [line], None, Layout).labels(side, side)[0].box == box


@pytest.mark.parametrize("seed", range(3))
def test_any_edits_save_convert_and_undo_without_moving_a_box(root, seed):
    rng, editor = random.Random(seed), DatasetEditor.open(root)
    start = editor.dataset
    for _ in range(30):
        name = rng.choice("abc")
        labels = list(editor.dataset.image(name).labels)
        box = Box(*(rng.choice([-3, 10, 20.4, 33, 70]) for _ in range(4)))
        drawn = Label(new_label_key(), rng.choice(NAMES), box, rng.random() < 0.3)
        taken = labels.pop(rng.randrange(len(labels))) if labels else drawn
        changes = [
            [],
            [taken, drawn],
            [replace(taken, box=box)],
            [replace(drawn, key=taken.key, box=taken.box)],
        ]
        for label in rng.choice(changes if taken is not drawn else [[drawn]]):
            labels.insert(rng.randint(0, len(labels)), label)
        set_labels(editor, name, labels)
        wanted = meaning(editor.dataset)
        if rng.random() < 0.4:
            assert (editor.save().failed, open_dataset(root).edited_images) == ((), ())
        assert editor.dataset.census == Census.of(editor.dataset.images)
        assert all(editor.dataset.image(image.name) is image for image in editor.dataset.images)
        assert meaning(open_dataset(root)) == meaning(editor.dataset) == wanted
    for name in FORMAT_NAMES:
        assert meaning(open_dataset(in_format(root, name))) == wanted

    for image in start.images:
        set_labels(editor, image.name, image.labels)
    assert editor.save().failed == ()
    assert meaning(open_dataset(root)) == meaning(start)


@pytest.mark.parametrize("root", [*READERS], indirect=True)
def test_a_damaged_file_gives_a_message_or_boxes_inside_the_image_and_never_a_crash(root, monkeypatch):
    rng, originals, opened = random.Random(0), contents(root), 0
    for attempt in range(60):
        monkeypatch.setenv("HDPM_DATA_DIR", str(root.with_name(f"data-{attempt}")))
        for file in contents(root).keys() - originals.keys():
            (root / file).unlink()
        for file, data in originals.items():
            write(root / file, data)
        file = rng.choice(sorted(file for file in originals if file.suffix != ".jpg"))
        at = rng.randrange(len(data := originals[file]))
        write(root / file, data[:at] + rng.choice(SCRAPS) + data[at + rng.choice([0, 1, 3, 999]) :])
        with suppress(HdpmError):
            editor = DatasetEditor.open(root)
            opened += 1
            for image in editor.dataset.images:
                for x0, y0, x1, y1 in (label.box for label in image.labels):
                    assert 0 <= x0 <= x1 <= image.width
                    assert 0 <= y0 <= y1 <= image.height
                draw(editor, image.name, "owl", 3, 3, 9, 9)
            editor.save()
    assert opened >= 5
