import json
import shutil
from dataclasses import replace

import pytest
from PIL import Image, ImageOps

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.dataset import Curation
from hdpm_core.data.editing.class_changes import deleting, renaming
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.editing.verdicts import Labelling
from hdpm_core.data.formats.converting import convert_dataset
from hdpm_core.data.leakage import parted_copies
from hdpm_core.data.opening import open_dataset
from tests.data.making import CAT, add, write


@pytest.fixture
def editor(tmp_path):
    """The test image d is a near-copy of a."""
    root = tmp_path / "pets"
    for stem in "abcd":
        add(root, stem, CAT)
    with Image.open(root / "JPEGImages" / "a.jpg") as original:
        ImageOps.mirror(original).save(root / "JPEGImages" / "d.jpg")
    write(root / "train.txt", "a\nb\nc")
    write(root / "test.txt", "d")
    editor = DatasetEditor.open(root)
    editor.dataset.build_indexes()
    return editor


def curate(editor, name, **fields):
    old = Labelling.of(editor.dataset.image(name))
    editor.set_labellings({name: replace(old, curation=replace(old.curation, **fields))})


def notes_file(editor):
    return editor.dataset.root / "JPEGImages" / "hdpm-notes.json"


def test_splits_tags_and_removals_hold_at_once_after_reopening_and_in_a_saved_copy(editor, tmp_path):
    curate(editor, "b", split="test", tags=frozenset({"night"}))
    curate(editor, "c", removed=True)
    seen = [editor.dataset, open_dataset(editor.dataset.root)]
    assert not editor.save().failed
    seen.append(open_dataset(shutil.copytree(editor.dataset.root, tmp_path / "copy")))
    for dataset in seen:
        assert [image.name for image in dataset.training_images()] == ["a"]
        assert dataset.split_counts() == {"train": 1, "test": 2} and dataset.class_counts() == {"cat": 3}
        assert dataset.census.tags == {"night": 1} and dataset.census.removed == {"c"}
    assert json.loads(notes_file(editor).read_text())["version"] == 2

    curate(editor, "b", split="", tags=frozenset())
    curate(editor, "c", removed=False)
    editor.save()
    assert open_dataset(editor.dataset.root).split_counts() == {"train": 3, "test": 1}
    assert json.loads(notes_file(editor).read_text())["version"] == 1


def test_a_leak_follows_the_splits_that_the_user_chooses(editor):
    def leaks():
        return sum("near-copy" in problem.message for problem in editor.dataset.problems)

    assert leaks() == 1
    curate(editor, "a", split="test")
    assert leaks() == 0 and not editor.dataset.split_remarks()
    assert parted_copies(editor.dataset.images, {"d", "b"}, "val") == ["a"]
    assert parted_copies(editor.dataset.images, {"d", "b"}, "test") == []
    curate(editor, "d", split="val")
    assert leaks() == 1
    curate(editor, "d", removed=True)
    assert leaks() == 0


def test_changing_a_whole_class_puts_no_image_back(editor):
    curate(editor, "c", removed=True)
    editor.set_labellings(renaming(editor.dataset, "cat", "lynx", merge=False))
    assert editor.dataset.class_counts() == {"lynx": 3}
    editor.set_labellings(deleting(editor.dataset, "lynx"))
    assert editor.dataset.census.removed == {"c"}


def test_a_converted_copy_has_the_chosen_splits_in_its_own_files_and_no_removed_image(editor, tmp_path):
    curate(editor, "b", split="val", tags=frozenset({"night"}))
    curate(editor, "c", removed=True)
    copy = open_dataset(convert_dataset(editor.dataset, tmp_path / "yolo", "yolo").folder)
    assert {image.name: image.split for image in copy.images} == {"a": "train", "b": "val", "d": "test"}
    assert copy.image("b").curation == Curation(tags=frozenset({"night"}))


def test_an_unknown_split_in_the_notes_is_refused(editor):
    notes = {"format": "hdpm-notes", "version": 2, "images": {"a.jpg": {"split": "tset"}}}
    write(notes_file(editor), json.dumps(notes))
    with pytest.raises(HdpmError, match="is damaged"):
        open_dataset(editor.dataset.root)
