"""Where edits are kept: in the dataset's folder, or outside a read-only one."""

import shutil

import pytest

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import data_folder
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.opening import open_dataset
from hdpm_core.data.project import Project
from tests.data.editing import DOG, MOVED_CAT, draw, make_read_only, move_cat, set_labels
from tests.data.making import CAT, FORMAT_NAMES, add, boxes, in_format, problems_of

OWL = ("owl", 5, 5, 19, 19)


@pytest.fixture
def root(tmp_path):
    add(tmp_path / "all" / "pets", "a", CAT, DOG)
    add(tmp_path / "all" / "pets", "b", CAT)
    return tmp_path / "all" / "pets"


def boxes_of_a(root):
    return boxes(open_dataset(root).image("a"))


@pytest.mark.parametrize("form", FORMAT_NAMES)
def test_nothing_in_the_project_looks_like_an_image_or_a_label_file(root, form):
    editor = DatasetEditor.open(copy := in_format(root, form))
    assert not (copy / ".hdpm").exists()
    move_cat(editor)
    editor.save()
    move_cat(editor, "b")
    assert {file.suffix for file in (copy / ".hdpm").rglob("*") if file.is_file()} == {
        ".before",
        ".edit",
        ".jsonl",
    }
    assert open_dataset(copy).problems == () and not list(data_folder().iterdir())


def test_a_read_only_dataset_is_not_written_and_its_edits_move_in_later(root):
    root.chmod(0o555)
    move_cat(DatasetEditor.open(root))
    assert boxes_of_a(root) == [MOVED_CAT, DOG] and not (root / ".hdpm").exists()
    assert str(data_folder()) in Project(root).remark
    root.chmod(0o755)
    assert boxes_of_a(root) == [MOVED_CAT, DOG] and not list((data_folder() / "edits").iterdir())
    assert boxes_of_a(shutil.copytree(root, root.with_name("copy"))) == [MOVED_CAT, DOG]


def test_the_edits_of_a_read_only_project_show_and_can_be_taken_back(root, monkeypatch):
    original = open_dataset(root).image("a").labels
    move_cat(DatasetEditor.open(root))
    with monkeypatch.context() as patch:
        make_read_only(patch)
        editor = DatasetEditor.open(root)
        assert boxes(editor.dataset.image("a")) == [MOVED_CAT, DOG]
        set_labels(editor, "a", original)
        assert open_dataset(root).edited_images == () and list(root.glob(".hdpm/edits/*.edit"))
        draw(editor, "a", *OWL)
    dataset = open_dataset(root)
    (replaced,) = root.glob(".hdpm/edits/*.replaced")
    assert boxes(dataset.image("a")) == [CAT, DOG, OWL]
    assert replaced.name in problems_of(dataset, dataset.image("a").path)


def test_edits_made_in_the_folder_around_a_dataset_go_with_the_dataset(root, tmp_path):
    move_cat(DatasetEditor.open(root.parent))
    assert boxes_of_a(root) == [MOVED_CAT, DOG]
    draw(DatasetEditor.open(root.parent), "a", *OWL)
    assert boxes_of_a(root.rename(tmp_path / "alone")) == [MOVED_CAT, DOG, OWL]


def test_a_dataset_that_moves_while_open_leaves_no_work_in_its_old_place(root):
    move_cat(editor := DatasetEditor.open(root))
    moved = root.rename(root.with_name("moved"))
    with pytest.raises(HdpmError, match="open it in its new place"):
        draw(editor, "a", *OWL)
    assert not root.exists() and boxes_of_a(moved) == [MOVED_CAT, DOG]
