"""Edits before they are saved."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.opening import open_dataset
from tests.data.editing import DOG, MOVED_CAT, change_first, draw, make_read_only, move_cat, set_labels
from tests.data.making import CAT, add, annotation_xml, boxes, contents, problems_of, write, write_image


@pytest.fixture
def root(tmp_path):
    add(tmp_path / "pets", "a", CAT, DOG)
    add(tmp_path / "pets", "b", CAT)
    write(tmp_path / "pets" / "train.txt", "a\nb\n")
    return tmp_path / "pets"


@pytest.fixture
def editor(root):
    return DatasetEditor.open(root)


@pytest.fixture
def read_only(monkeypatch):
    make_read_only(monkeypatch)


def edit_files(root):
    return list((root / ".hdpm" / "edits").glob("*"))


def boxes_of_a(root):
    return boxes(open_dataset(root).image("a"))


def test_an_edit_is_on_disk_at_once_and_changes_no_label_file(root, editor):
    before, snapshot = contents(root), editor.dataset
    move_cat(editor)
    assert open_dataset(root) == editor.dataset
    assert (boxes(editor.dataset.image("a")), editor.dataset.edited_images) == ([MOVED_CAT, DOG], ("a",))
    assert (contents(root), boxes(snapshot.image("a"))) == (before, [CAT, DOG])
    assert boxes_of_a(root.parent) == [MOVED_CAT, DOG]


def test_setting_the_files_labels_back_removes_the_edit(root, editor):
    before = editor.dataset
    move_cat(editor)
    set_labels(editor, "a", before.image("a").labels)
    assert (editor.dataset, edit_files(root)) == (before, [])


def test_drawn_boxes_get_whole_pixels_inside_the_image_and_the_datasets_spelling(editor):
    draw(editor, "b", " DOG ", 3.4, -8, 90, 20.6)
    assert boxes(editor.dataset.image("b")) == [CAT, ("dog", 3, 1, 64, 21)]


@pytest.mark.parametrize("name", ["", "  ", "a\x1bb"])
def test_a_class_name_that_xml_cannot_hold_is_refused(editor, name):
    with pytest.raises(HdpmError, match="class name"):
        change_first(editor, class_name=name)
    assert editor.dataset.edited_images == ()


def test_mending_a_point_box_makes_it_usable_and_clears_its_problem(root):
    file = add(root, "a", ("cat", 9, 9, 9, 9))
    editor = DatasetEditor.open(root)
    assert "point" in problems_of(editor.dataset, file)
    move_cat(editor)
    assert (editor.dataset.image("a").labels[0].usable, editor.dataset.problems) == (True, ())


def test_a_box_on_an_unlabelled_image_makes_no_negatives_even_once_saved(root):
    write_image(root / "JPEGImages" / "new.jpg")
    editor = DatasetEditor.open(root)
    draw(editor, "new", *DOG)
    unsaved = open_dataset(root)
    assert editor.save().saved == (root / "JPEGImages" / "hdpm-notes.json", root / "Annotations" / "new.xml")
    for dataset in (unsaved, editor.dataset, open_dataset(root)):
        assert [image.name for image in dataset.split("trainval")] == ["a", "b"]
        assert [(image.name, boxes(image)) for image in dataset.training_images() if not image.labelled] == [
            ("new", [DOG])
        ]


def test_edits_follow_a_renamed_read_only_dataset_and_a_copy_does_not_share_them(read_only, root, editor):
    move_cat(editor)
    assert boxes_of_a(shutil.copytree(root, root.with_name("copy"))) == [CAT, DOG]
    moved = root.rename(root.with_name("moved"))
    assert boxes_of_a(moved) == [MOVED_CAT, DOG]
    assert boxes_of_a(root.with_name("copy")) == [CAT, DOG]


def test_edits_follow_a_move_to_another_disk_just_once(read_only, root, editor):
    move_cat(editor)
    moved = shutil.copytree(root, root.with_name("moved"))
    copy = shutil.copytree(root, root.with_name("copy"))
    shutil.rmtree(root)
    assert (boxes_of_a(moved), boxes_of_a(copy)) == ([MOVED_CAT, DOG], [CAT, DOG])


@pytest.mark.parametrize("writable", [True, False])
def test_edits_made_on_another_disk_come_back_with_the_dataset(root, writable, monkeypatch):
    if not writable:
        make_read_only(monkeypatch)
    editor = DatasetEditor.open(root)
    move_cat(editor)
    away = shutil.copytree(root, root.with_name("away"))
    root.rename(root.with_name("bin"))  # not deleted, so that its inodes are not used again
    draw(DatasetEditor.open(away), "a", "owl", 5, 5, 9, 9)
    shutil.copytree(away, root)
    shutil.rmtree(away)
    assert boxes_of_a(root) == [MOVED_CAT, DOG, ("owl", 5, 5, 9, 9)]


def test_opening_a_copy_while_the_original_is_away_takes_nothing_from_it(read_only, root, editor):
    move_cat(editor)
    copy = shutil.copytree(root, root.with_name("copy"))
    moved = root.rename(root.with_name("moved"))
    open_dataset(copy)
    assert boxes_of_a(moved) == [MOVED_CAT, DOG]


def test_edits_never_land_on_another_picture_of_the_same_name(root, editor):
    move_cat(editor)
    picture = write_image(root / "JPEGImages" / "a.jpg", seed=5)
    dataset = open_dataset(root)
    assert boxes(dataset.image("a")) == [CAT, DOG]
    assert "not applied" in problems_of(dataset, picture)


def test_edits_are_laid_over_a_file_that_changed_since(root, editor):
    move_cat(editor)
    bird = ("bird", 5, 5, 9, 9)
    file = write(root / "Annotations" / "a.xml", annotation_xml(bird, CAT))
    dataset = open_dataset(root)
    assert boxes(dataset.image("a")) == [MOVED_CAT, bird]
    assert "another program" in problems_of(dataset, file)


def test_two_editors_lose_nothing(root, editor):
    second = DatasetEditor.open(root)
    move_cat(editor)
    move_cat(second, "b")
    with pytest.raises(HdpmError, match=r"a\.jpg was edited in another window"):
        change_first(second, difficult=True)
    assert boxes(second.dataset.image("a")) == [MOVED_CAT, DOG]

    change_first(second, difficult=True)
    report = editor.save()
    assert (report.saved, "another window" in report.failed[0].message) == ((), True)
    dataset = open_dataset(root)
    assert dataset.edited_images == ("a", "b")
    assert (boxes(dataset.image("a")), dataset.image("a").labels[0].difficult) == ([MOVED_CAT, DOG], True)


def test_an_edit_that_cannot_be_stored_is_refused(root, editor):
    write(root / ".hdpm" / "edits", "a file in the way")
    with pytest.raises(HdpmError, match="Cannot write"):
        move_cat(editor)
    assert boxes(editor.dataset.image("a")) == [CAT, DOG]


def test_a_version_1_edit_file_opens_whole(root, editor):
    move_cat(editor)
    shutil.copyfile(Path(__file__).with_name("edit-version-1.json"), edit_files(root)[0])
    image = open_dataset(root).image("a")
    labels = image.labels
    assert image.complete_for == {"bär"}
    assert [(label.key, label.class_name, label.box, label.difficult) for label in labels] == [
        ("0", "cat", Box(12, 5, 40, 30), True),
        ("3f9c2a7be410", "bär", Box(30, 20, 60, 45), False),
    ]


@pytest.mark.parametrize(
    ("text", "cause"), [('{"format": "hdpm-edit", "version": 3}', "has version 3"), ("{", "is damaged")]
)
def test_a_newer_or_damaged_edit_file_is_refused_by_name_and_kept(root, editor, text, cause):
    move_cat(editor)
    file = write(edit_files(root)[0], text)
    with pytest.raises(HdpmError, match=f"{file.name} {cause}"):
        open_dataset(root)
    assert file.read_text() == text


def rename(root, old, new, move=Path.rename):
    for file in list(root.rglob(f"{old}.*")):
        move(file, file.with_stem(new))


def copy_and_remove(file, target):
    shutil.copyfile(file, target)
    file.unlink()


@pytest.mark.parametrize("move", [Path.rename, copy_and_remove])
@pytest.mark.parametrize("name_taken", [False, True])
def test_edits_follow_a_renamed_image(root, editor, move, name_taken):
    move_cat(editor)
    rename(root, "a", "z", move)
    if name_taken:  # as when a series is numbered anew
        add(root, "a", DOG, seed=77)
    dataset = open_dataset(root)
    assert (boxes(dataset.image("z")), dataset.edited_images) == ([MOVED_CAT, DOG], ("z",))
    assert not any("not applied" in problem.message for problem in open_dataset(root).problems)


def test_an_edit_with_no_digest_follows_a_rename_and_is_listed_after_a_copy(root, editor):
    move_cat(editor)
    for move, old, new in ((Path.rename, "a", "y"), (copy_and_remove, "y", "z")):
        (file,) = edit_files(root)
        file.write_text(json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k != "digest"}))
        rename(root, old, new, move)
        dataset = open_dataset(root)
        assert dataset.edited_images == (("y",) if new == "y" else ())
    assert "y.jpg, which is gone" in problems_of(dataset, dataset.image("z").path)


def test_edits_of_a_deleted_image_do_not_pass_to_one_with_the_same_margins(tmp_path):
    def save(name, shade):
        picture = Image.new("RGB", (200, 200), "white")
        picture.putpixel((100, 100), (shade, 0, 0))
        picture.save(tmp_path / name)

    save("a.bmp", 0)
    draw(DatasetEditor.open(tmp_path), "a", "owl", 5, 5, 9, 9)
    (tmp_path / "a.bmp").unlink()
    save("b.bmp", 99)
    assert open_dataset(tmp_path).image("b").labels == ()
