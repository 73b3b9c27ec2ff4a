import errno
import math
import os
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from hdpm_core.data.boxes import Box
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.opening import open_dataset
from tests.data.editing import DOG, MOVED_CAT, change_first, draw, fail_writes_under, move_cat, set_labels
from tests.data.making import CAT, add, annotation_xml, boxes, contents, object_xml, write

ODD_FILE = """\
<!-- 猫 -->
<annotation verified='yes' note="a > b">
\t<owner></owner><empty />
\t<object id='7'>
\t\t<part><name>head</name><bndbox><xmin>11</xmin></bndbox></part>
\t\t<name>cat</name>
\t\t<difficult/>
\t\t<bndbox><ymin>6.00</ymin><xmin>11</xmin><xmax> 40 </xmax><ymax>30</ymax></bndbox>
\t</object>
\t<object>
\t\t<name><![CDATA[dog]]></name><mood>&#x263A;</mood>
\t\t<bndbox><xmin>0</xmin><ymin>2.5</ymin><xmax>65</xmax><ymax>20</ymax></bndbox>
\t</object>
</annotation>"""


@pytest.fixture
def file(tmp_path):
    add(tmp_path / "pets", "b", CAT)
    return add(tmp_path / "pets", "a", CAT, DOG)


@pytest.fixture
def root(file):
    return file.parents[1]


@pytest.fixture
def editor(root):
    editor = DatasetEditor.open(root)
    move_cat(editor)
    return editor


def assert_refused(editor, file, cause):
    before = contents(file.parents[1])
    report = editor.save()
    assert (report.saved, [problem.file for problem in report.failed]) == ((), [file])
    assert cause in report.failed[0].message
    assert contents(file.parents[1]) == before
    assert MOVED_CAT in boxes(open_dataset(file.parents[1]).image("a"))


@pytest.mark.parametrize(
    ("prefix", "encoding", "newline"),
    [
        ("", "utf-8", "\n"),
        ("\n", "utf-8", "\n"),
        ("\ufeff", "utf-8", "\r\n"),
        ("\ufeff", "utf-16-be", "\r\n"),
        ("\ufeff<?xml version='1.0' encoding='utf-16'?>\n", "utf-16-le", "\n"),
        ('<?xml version="1.0" encoding="GB2312"?>\n', "gb2312", "\n"),
        ("<!DOCTYPE annotation [<!ENTITY unused '<object/>'>]>", "utf-8", "\n"),
    ],
)
def test_saving_changes_only_the_edited_value(root, file, prefix, encoding, newline):
    text = (prefix + ODD_FILE).replace("\n", newline)
    write(file, text.encode(encoding))
    before = contents(root)
    editor = DatasetEditor.open(root)
    move_cat(editor)
    report = editor.save()

    expected = text.replace("<xmin>11</xmin><xmax>", "<xmin>13</xmin><xmax>").encode(encoding)
    assert contents(root) == before | {Path("Annotations/a.xml"): expected}
    assert (report.saved, report.failed, editor.dataset.edited_images) == ((file,), (), ())
    assert contents(report.backup) == {Path("Annotations/a.xml.before"): text.encode(encoding)}
    assert editor.save().saved == ()


def test_names_and_flags_are_written_as_xml_needs(root, file):
    write(file, ('<?xml version="1.0" encoding="GB2312"?>' + ODD_FILE).encode("gb2312"))
    editor = DatasetEditor.open(root)
    labels = [
        replace(label, class_name="<ß & co>", difficult=True) for label in editor.dataset.image("a").labels
    ]
    set_labels(editor, "a", labels)
    assert file in editor.save().saved
    assert list(open_dataset(root).image("a").labels) == labels


def test_moving_a_box_with_swapped_corners_saves_the_right_box(root, file):
    write(file, annotation_xml(("cat", 40, 30, 11, 6)))
    editor = DatasetEditor.open(root)
    move_cat(editor)
    editor.save()
    assert file.read_text() == annotation_xml(("cat", 13, 30, 40, 6))


@pytest.mark.parametrize("text", ["<annotation/>", "<annotation></annotation>", annotation_xml()])
def test_a_first_box_can_be_added_to_any_empty_file(root, file, text):
    write(file, text)
    editor = DatasetEditor.open(root)
    draw(editor, "a", *DOG)
    assert file in editor.save().saved
    image = open_dataset(root).image("a")
    assert (boxes(image), image.labelled) == ([DOG], True)


def test_an_object_that_could_not_be_read_is_kept(root, file):
    unreadable = object_xml("dog", "?", 1, 5, 5)
    write(file, annotation_xml(unreadable, CAT))
    editor = DatasetEditor.open(root)
    move_cat(editor)
    editor.save()
    assert file.read_text() == annotation_xml(unreadable, MOVED_CAT)


def test_keys_outlive_a_save_and_undo_brings_a_deleted_object_back_whole(root, file):
    write(file, ODD_FILE)
    editor = DatasetEditor.open(root)
    cat, dog = editor.dataset.image("a").labels
    set_labels(editor, "a", [dog])
    editor.save()
    assert b"head" not in file.read_bytes()
    assert editor.dataset.image("a").labels == open_dataset(root).image("a").labels == (dog,)

    set_labels(editor, "a", [cat, dog])
    editor.save()
    assert file.read_bytes() == ODD_FILE.encode()


@pytest.mark.parametrize("seed", range(5))
def test_any_run_of_edits_and_saves_reads_back_and_undoes(root, file, seed):
    write(file, ODD_FILE)
    rng, editor = random.Random(seed), DatasetEditor.open(root)
    start = editor.dataset.image("a").labels
    for _ in range(25):
        labels = list(editor.dataset.image("a").labels)
        corners = [rng.choice([-3, 10, 20.4, 70]) for _ in range(4)]
        action = rng.choice(["draw", "move", "relabel", "delete", "save"]) if labels else "draw"
        if action == "draw":
            draw(editor, "a", "cat", *corners)
        elif action == "move":
            change_first(editor, box=Box(*corners))
        elif action == "relabel":
            change_first(editor, class_name=rng.choice(["cat", "owl"]), difficult=rng.random() < 0.5)
        elif action == "delete":
            set_labels(editor, "a", rng.sample(labels, len(labels) - 1))
        else:
            assert editor.save().failed == ()
        reopened = open_dataset(root)
        assert sorted(boxes(reopened.image("a"))) == sorted(boxes(editor.dataset.image("a")))
        assert reopened.edited_images == editor.dataset.edited_images

    set_labels(editor, "a", start)
    assert editor.save().failed == ()
    assert set(open_dataset(root).image("a").labels) == set(start)
    assert b"<part><name>head</name>" in file.read_bytes()


def test_boxes_changed_by_another_program_are_merged_and_shown_before_saving(editor, root, file):
    theirs = ("cat", 11, 6, 50, 30)
    write(file, annotation_xml(DOG, theirs))
    assert_refused(editor, file, "changed by another program")
    assert boxes(editor.dataset.image("a")) == [MOVED_CAT, DOG, theirs]
    assert editor.save().saved == (file,)
    assert sorted(boxes(open_dataset(root).image("a"))) == [theirs, MOVED_CAT, DOG]


def test_other_changes_by_another_program_are_kept(editor, file):
    write(file, annotation_xml(DOG, CAT, extra="<checked/>"))
    editor.save()
    assert file.read_text() == annotation_xml(DOG, MOVED_CAT, extra="<checked/>")


def test_broken_xml_is_never_overwritten_and_its_edits_wait_for_the_repair(editor, root, file):
    good = file.read_bytes()
    write(file, good[:40])
    assert_refused(editor, file, "not well-formed")
    reopened = DatasetEditor.open(root)
    change_first(reopened, difficult=True)
    assert_refused(reopened, file, "not well-formed")
    write(file, good)
    assert reopened.save().saved == (file,)
    assert boxes(open_dataset(root).image("a")) == [MOVED_CAT, DOG]


def test_another_programs_xml_is_never_overwritten(root, file):
    write(file, "<project/>")
    editor = DatasetEditor.open(root)
    draw(editor, "a", *MOVED_CAT)
    assert_refused(editor, file, "not a VOC annotation")


def test_a_read_only_file_is_left_alone_and_the_others_are_saved(editor, root, file):
    file.chmod(0o444)
    assert_refused(editor, file, "read-only")
    move_cat(editor, "b")
    assert editor.save().saved == (file.with_name("b.xml"),)
    assert editor.dataset.edited_images == ("a",)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES])
def test_a_full_disk_or_a_read_only_folder_loses_nothing(editor, root, file, code, monkeypatch):
    with monkeypatch.context() as patch:
        fail_writes_under(root, code, patch)
        assert_refused(editor, file, os.strerror(code))
    assert editor.save().saved == (file,)


def test_nothing_is_replaced_without_its_backup(editor, file, monkeypatch):
    fail_writes_under(editor.dataset.root / ".hdpm" / "backups", errno.ENOSPC, monkeypatch)
    assert_refused(editor, file, os.strerror(errno.ENOSPC))


def test_a_crash_just_after_writing_the_file_applies_nothing_twice(root, file, tmp_path):
    write(file, annotation_xml(CAT, CAT))
    editor = DatasetEditor.open(root)
    set_labels(editor, "a", editor.dataset.image("a").labels[1:])
    draw(editor, "a", *DOG)
    stale = shutil.copytree(root / ".hdpm" / "edits", tmp_path / "stale")
    editor.save()
    shutil.copytree(stale, root / ".hdpm" / "edits", dirs_exist_ok=True)
    dataset = open_dataset(root)
    assert (boxes(dataset.image("a")), dataset.edited_images, dataset.problems) == ([CAT, DOG], (), ())


def test_a_dataset_moved_while_open_is_not_written_at_its_old_place(editor, root):
    moved = root.rename(root.with_name("moved"))
    assert "open it in its new place" in editor.save().failed[0].message
    assert not root.exists()
    assert boxes(open_dataset(moved).image("a")) == [MOVED_CAT, DOG]


def test_a_robndbox_is_read_as_its_bounds_and_stays_turned_until_it_is_moved(tmp_path):
    def turned(name, *values):
        fields = "<cx>{}</cx><cy>{}</cy><w>{}</w><h>{}</h><angle>{}</angle>".format(*values)
        return f"<object><type>robndbox</type><name>{name}</name><robndbox>{fields}</robndbox></object>"

    file = add(tmp_path, "a", turned("cat", 25, 17.5, 25, 30, math.pi / 2))
    editor = DatasetEditor.open(tmp_path)
    assert boxes(editor.dataset.image("a")) == [CAT]
    change_first(editor, class_name="lion")
    editor.save()
    assert file.read_text() == annotation_xml(turned("lion", 25, 17.5, 25, 30, math.pi / 2))
    move_cat(editor)
    editor.save()
    assert file.read_text() == annotation_xml(turned("lion", 26, 17.5, 28, 25, 0))
