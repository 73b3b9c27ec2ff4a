"""Parting spellings, starting a class, and saying that an image is complete."""

import shutil
from pathlib import Path

import pytest

from hdpm_core.backbones.store import Store
from hdpm_core.base.errors import HdpmError
from hdpm_core.classic.features.cache import PyramidCache
from hdpm_core.classic.features.hog import Hog
from hdpm_core.classic.hierarchy.training_set import TrainingSet
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.opening import open_dataset
from hdpm_core.model.settings import Settings
from tests.data.editing import DOG, change_first, draw, move_cat, set_complete
from tests.data.making import CAT, FORMAT_NAMES, add, in_format, write, write_image


@pytest.fixture
def voc(tmp_path):
    root = tmp_path / "pets"
    add(root, "a", CAT, ("cat", 1, 1, 9, 9), DOG)
    add(root, "b", ("Cat", *CAT[1:]))
    write_image(root / "JPEGImages" / "c.jpg")
    write(root / "train.txt", "a\nb\nc\n")
    return root


@pytest.fixture(params=FORMAT_NAMES)
def root(voc, request):
    return in_format(voc, request.param)


def complete(dataset, class_name):
    return [image.name for image in dataset.images if image.is_complete_for(class_name)]


def as_a_colleague_sees(root):
    return open_dataset(shutil.copytree(root, root.with_name("copy")))


def test_joined_spellings_can_be_parted_and_joined_again(voc):
    editor = DatasetEditor.open(voc)
    joined = editor.dataset
    assert joined.joined_spellings == {"cat": ("cat", "Cat")}
    (name,) = filter(None, (problem.joined_class for problem in joined.problems))
    editor.set_parted(name)
    parted = open_dataset(voc)
    assert (parted, parted.class_counts()) == (editor.dataset, {"cat": 2, "Cat": 1, "dog": 1})
    assert (parted.resolve_class("Cat"), parted.parted_spellings) == ("Cat", joined.joined_spellings)
    with pytest.raises(HdpmError, match="no class 'CAT'"):
        parted.resolve_class("CAT")
    editor.set_parted(name, False)
    assert (open_dataset(voc), list((voc / ".hdpm" / "edits").iterdir())) == (joined, [])


def test_a_moved_box_keeps_its_spelling_and_parting_goes_with_the_saved_dataset(voc):
    editor = DatasetEditor.open(voc)
    move_cat(editor, "b")
    editor.save()
    editor.set_parted("cat")
    editor.save()
    assert as_a_colleague_sees(voc).class_counts() == {"cat": 2, "Cat": 1, "dog": 1}
    for name in FORMAT_NAMES:
        assert open_dataset(in_format(voc, name)).class_counts() == {"cat": 2, "Cat": 1, "dog": 1}
    change_first(editor, "b", class_name="cat")
    editor.save()
    assert "Cat" not in (voc / "Annotations" / "b.xml").read_text()


def test_a_started_class_takes_negatives_only_from_checked_images(root):
    editor = DatasetEditor.open(root)
    draw(editor, "a", "owl", 5, 5, 20, 20)
    assert (complete(editor.dataset, "owl"), complete(editor.dataset, "cat")) == ([], ["a", "b"])
    set_complete(editor, "b", "owl")
    set_complete(editor, "c", "Owl")
    unsaved = open_dataset(root)
    assert editor.save().failed == ()
    for dataset in (unsaved, editor.dataset, open_dataset(root), as_a_colleague_sees(root)):
        assert (complete(dataset, "owl"), complete(dataset, "cat")) == (["b", "c"], ["a", "b"])
        assert [image.name for image in dataset.training_images() if not image.labelled] == ["c"]
    assert open_dataset(root).edited_images == ()
    set_complete(editor, "b", "owl", False)
    assert complete(open_dataset(root), "owl") == ["c"]


def test_training_takes_its_negatives_from_the_checked_images(voc):
    def negatives():
        records = editor.dataset.training_images()
        cache = PyramidCache(Hog(), Store(2**20))
        data = TrainingSet.gather(
            records, {name: name for name in "abc"}, "owl", Settings(features="hog"), cache
        )
        return len(data.samples), [i.record.name for i in data.images if i.scene in data.negative_scenes()]

    editor = DatasetEditor.open(voc)
    for left in (1, 11, 21):
        draw(editor, "a", "owl", left, 5, left + 20, 30)
    with pytest.raises(HdpmError, match="mark them as complete"):
        negatives()
    set_complete(editor, "c", "owl")
    assert negatives() == (3, ["c"])


def test_taking_a_mark_back_leaves_no_edit(voc):
    editor = DatasetEditor.open(voc)
    set_complete(editor, "c", "cat")
    assert editor.dataset.edited_images == ("c",)
    set_complete(editor, "c", "cat", False)
    assert (editor.dataset.edited_images, complete(open_dataset(voc), "cat")) == ((), ["a", "b"])


def test_a_version_1_notes_file_opens_whole(voc):
    write_image(voc / "JPEGImages" / "a.jpg", orientation=6)
    shutil.copyfile(Path(__file__).with_name("notes-version-1.json"), voc / "JPEGImages" / "hdpm-notes.json")
    dataset = open_dataset(voc)
    image = dataset.image("a")
    assert (image.labelled, image.split, image.upright) == (False, "", False)
    assert [label.difficult for label in image.labels] == [True, False, False]
    assert (complete(dataset, "dog"), "Cat" in dataset.class_counts()) == (["a"], True)


@pytest.mark.parametrize(("version", "cause"), [("3", "has version 3"), ("1", "is damaged")])
def test_newer_or_damaged_notes_are_refused_by_name(voc, version, cause):
    write(voc / "JPEGImages" / "hdpm-notes.json", f'{{"format": "hdpm-notes", "version": {version}}}')
    with pytest.raises(HdpmError, match=f"hdpm-notes.json {cause}"):
        open_dataset(voc)
