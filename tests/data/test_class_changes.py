import shutil

import pytest

from hdpm_core.data.editing import class_changes
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.editing.verdicts import Labelling
from hdpm_core.data.formats.converting import convert_dataset
from hdpm_core.data.opening import open_dataset
from tests.app.user import write_pets
from tests.data.editing import change_first, draw, set_complete


def complete(dataset, name):
    return "".join(sorted(image.name for image in dataset.images if image.is_complete_for(name)))


@pytest.fixture
def editor(tmp_path):
    return DatasetEditor.open(write_pets(tmp_path / "pets"))


def start(editor, name, complete_in):
    draw(editor, complete_in[0], name, 2, 2, 10 + len(name), 20)
    for image in complete_in:
        set_complete(editor, image, name)


@pytest.mark.parametrize("form", ["voc", "coco", "yolo"])
def test_a_renamed_class_stays_fully_labelled_before_and_after_saving(editor, form, tmp_path):
    convert_dataset(editor.dataset, root := tmp_path / form, form)
    editor = DatasetEditor.open(root)
    before = {image.name: Labelling.of(image) for image in editor.dataset.images}
    editor.set_labellings(class_changes.renaming(editor.dataset, "cat", "lynx", merge=False))
    assert sorted(editor.dataset.edited_images) == ["a", "b"]
    unsaved = open_dataset(root)
    assert not editor.save().failed
    for dataset in (unsaved, editor.dataset, open_dataset(shutil.copytree(root, tmp_path / "copy"))):
        assert dataset.class_counts() == {"lynx": 3, "dog": 2} and complete(dataset, "lynx") == "abcd"

    editor.set_labellings(before)
    editor.save()
    assert open_dataset(root).class_counts()["cat"] == 3 and complete(open_dataset(root), "cat") == "abcd"


def test_a_renamed_box_that_gets_another_new_class_starts_it(editor):
    editor.set_labellings(class_changes.renaming(editor.dataset, "cat", "lynx", merge=False))
    change_first(editor, class_name="fox")
    assert complete(editor.dataset, "fox") == "" and complete(editor.dataset, "lynx") == "abcd"


def test_a_started_class_is_complete_only_where_it_was(editor):
    start(editor, "owl", "ac")
    editor.set_labellings(class_changes.renaming(editor.dataset, "owl", "bird", merge=False))
    assert complete(editor.dataset, "bird") == "ac"


def test_a_merged_class_is_complete_only_where_both_were(editor):
    start(editor, "owl", "ab")
    start(editor, "hawk", "bc")
    editor.set_labellings(class_changes.renaming(editor.dataset, "owl", "hawk", merge=True))
    assert editor.dataset.class_counts()["hawk"] == 2 and complete(editor.dataset, "hawk") == "b"


def test_a_deleted_class_leaves_no_marks_for_a_later_one_of_its_name(editor):
    start(editor, "owl", "ab")
    editor.set_labellings(class_changes.deleting(editor.dataset, "owl"))
    assert editor.dataset.edited_images == ()
    draw(editor, "c", "owl", 2, 2, 20, 20)
    assert complete(editor.dataset, "owl") == ""
