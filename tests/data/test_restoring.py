"""Going back from a save, and what a kill leaves."""

import errno
import random
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import data_folder
from hdpm_core.data.boxes import Box
from hdpm_core.data.editing.backups import backups_of
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.editing.verdicts import Labelling, Subject, Verdict
from hdpm_core.data.opening import open_dataset
from tests.data.editing import DOG, MOVED_CAT, draw, fail_writes_under, judge, make_read_only, move_cat
from tests.data.making import CAT, FORMAT_NAMES, boxes, contents, in_format, write

OWL = ("owl", 5, 5, 19, 19)


def restored(editor, place=0):
    return editor.restored(backups_of(editor.dataset)[place])


def saved_twice(root):
    """The editor, and the files before each save and after the last."""
    editor, versions = DatasetEditor.open(root), [contents(root)]
    for edit in (lambda: move_cat(editor), lambda: draw(editor, "c", *OWL)):
        edit()
        assert editor.save().failed == ()
        versions.append(contents(root))
    return editor, versions


@pytest.mark.parametrize("form", FORMAT_NAMES)
def test_every_version_comes_back_byte_for_byte_and_so_does_the_one_restored_over(pets, form):
    root = in_format(pets, form)
    editor, versions = saved_twice(root)
    for place in (1, 0, 2):  # the third backup is that of the first restoring
        editor = restored(editor, place)
        assert (contents(root), editor.dataset.edited_images) == (versions[place], ())


def test_restoring_keeps_unsaved_edits_and_verdicts(pets):
    editor, versions = saved_twice(pets)
    judge(editor, Verdict.EXCLUDE, Subject("a", "1"))
    draw(editor, "a", *OWL)
    image = restored(editor).dataset.image("a")
    assert (contents(pets), boxes(image)) == (versions[0], [CAT, DOG, OWL])
    assert [label.excluded for label in image.labels] == [False, True, False]


def test_backups_follow_a_renamed_dataset_and_a_copy_has_its_own(pets):
    _, versions = saved_twice(pets)
    restored(DatasetEditor.open(copy := shutil.copytree(pets, pets.with_name("copy"))))
    assert (contents(copy), contents(pets)) == (versions[0], versions[-1])
    moved = pets.rename(pets.with_name("moved"))
    restored(DatasetEditor.open(moved))
    assert contents(moved) == versions[0]


@pytest.mark.parametrize("mishap", ["full disk", "read-only file", "lost backup"])
def test_a_restoring_that_fails_changes_nothing(pets, mishap, monkeypatch):
    editor, versions = saved_twice(pets)
    if mishap == "full disk":
        fail_writes_under(pets, errno.ENOSPC, monkeypatch)
    elif mishap == "read-only file":
        (pets / "Annotations" / "a.xml").chmod(0o444)
    else:
        shutil.rmtree(backups_of(editor.dataset)[0].folder)
    with pytest.raises(HdpmError, match=r"a\.xml"):
        restored(editor)
    assert (contents(pets), len(backups_of(editor.dataset))) == (versions[-1], 2)
    assert boxes(open_dataset(pets).image("a")) == [MOVED_CAT, DOG]


def test_a_save_that_failed_is_not_offered_and_a_cut_journal_spoils_nothing(pets, monkeypatch):
    editor, originals = DatasetEditor.open(pets), contents(pets)
    move_cat(editor)
    with monkeypatch.context() as patch:
        fail_writes_under(pets, errno.ENOSPC, patch)
        assert editor.save().failed
    assert backups_of(editor.dataset) == []
    assert editor.save().saved
    for journal in list(pets.glob(".hdpm/backups/*.jsonl")):
        write(journal, journal.read_bytes() + b'\n{"format": "hdpm-jou')
    restored(editor)
    assert contents(pets) == originals


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", FORMAT_NAMES)
def test_any_verdicts_and_saves_touch_no_other_image_and_restore_to_the_start(pets, form, seed):
    root, rng = in_format(pets, form), random.Random(seed)
    editor, originals = DatasetEditor.open(root), contents(root)
    start = editor.dataset
    for step in range(1, 25):
        name = rng.choice("ac")
        key = rng.choice([None, *(label.key for label in editor.dataset.image(name).labels)])
        x, y = rng.randrange(40), rng.randrange(30)
        subject = Subject(name, key, rng.choice(["cat", "owl"]), Box(x, y, x + 12, y + 9))
        judge(editor, rng.choice(list(Verdict)), subject)
        if step % 6 == 0:
            wanted = [Labelling.of(image) for image in editor.dataset.images]
            assert editor.save().failed == ()
            assert [Labelling.of(image) for image in open_dataset(root).images] == wanted
            assert replace(editor.dataset.image("b"), started_classes=frozenset()) == start.image("b")
            untouched = {path: data for path, data in originals.items() if path.stem == "b"}
            assert untouched.items() <= contents(root).items()
    assert contents(root) != originals
    images = restored(editor).dataset.images
    assert contents(root) == originals
    for image, first in zip(images, start.images, strict=True):
        beyond = [label for label in image.labels if label.key not in {each.key for each in first.labels}]
        assert boxes(image)[: len(first.labels)] == boxes(first) and all(label.excluded for label in beyond)


_EDIT_FOR_EVER = """
import itertools, sys
from dataclasses import replace
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.editing.verdicts import Labelling

editor = DatasetEditor.open(sys.argv[1])
for number in itertools.count():
    first, second = editor.dataset.image("a").labels
    editor.set_labellings({"a": Labelling((replace(first, class_name=f"cat {number}"), second))})
    print(number, flush=True)
    input()
    editor.save()
"""


@pytest.mark.parametrize("saving", [False, True])
def test_an_edit_survives_a_kill_also_during_a_save(pets, saving):
    command = [sys.executable, "-c", _EDIT_FOR_EVER, pets]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"\n" * (1000 if saving else 3))
        made = [process.stdout.readline() for _ in range(4)]
        process.kill()
        made += process.stdout.readlines()
    first, second = boxes(open_dataset(pets).image("a"))
    last = int(made[-1])
    assert first[0] in (f"cat {last}", f"cat {last + saving}") and (first[1:], second) == (CAT[1:], DOG)


def test_a_damaged_edit_file_of_another_copy_does_not_stop_this_one(pets, monkeypatch):
    make_read_only(monkeypatch)
    copy = shutil.copytree(pets, pets.with_name("copy"))
    move_cat(DatasetEditor.open(copy))
    (file,) = (data_folder() / "edits").iterdir()
    write(file, "{")
    assert any(file.name in problem.message for problem in open_dataset(pets).problems)
