import errno

import pytest

from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.opening import open_dataset
from tests.data.editing import MOVED_CAT, change_first, draw, fail_writes_under, move_cat
from tests.data.making import CAT, CAT_SHARES, boxes, contents, problems_of, splits, write, write_image


def add(root, stem, text=f"1 {CAT_SHARES}\n", images="images", labels="labels"):
    write_image(root / images / f"{stem}.jpg")
    return write(root / labels / f"{stem}.txt", text)


@pytest.fixture
def root(tmp_path):
    add(tmp_path, "b", f"0 {CAT_SHARES}\n")
    write(tmp_path / "classes.txt", "dog\ncat\n")
    return tmp_path


@pytest.mark.parametrize(
    ("images", "labels", "settings"),
    [
        (
            "images/{}",
            "labels/{}",
            "path: /far/away\ntrain: images/x\nval: [images/y]\ntest:\nnames:\n  0: no\n  1: cat",
        ),
        ("{}/images", "{}/labels", "train: ../x/images\nval: ../y/images\nnc: 2\nnames: ['no', 'cat']"),
        ("{}", "{}", "train: one.txt\nval: two.txt\nnames:\n- no\n- cat"),
    ],
)
def test_a_yaml_file_gives_classes_and_splits(tmp_path, images, labels, settings):
    for stem, folder, listed in (("a", "x", "one"), ("b", "y", "two")):
        add(tmp_path, stem, images=images.format(folder), labels=labels.format(folder))
        write(tmp_path / f"{listed}.txt", f"./{folder}/{stem}.jpg\n")
    write(tmp_path / "data.yaml", settings)
    write(tmp_path / "README.roboflow.txt", "This dataset was exported\n")
    write(tmp_path / "hyperparameters.yaml", "lr0: 0.01")
    dataset = open_dataset(tmp_path)
    assert (splits(dataset), boxes(dataset.image("a"))) == ({"a": "train", "b": "val"}, [CAT])
    assert (dataset.format, dataset.class_list, dataset.problems) == ("yolo", ("no", "cat"), ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("names", ["obj.names", "obj/classes.txt", "obj/_darknet.labels"])
def test_darknet_and_labelimg_forms_open(tmp_path, names, encoding):
    add(tmp_path, "a", f"\r\n1.0\t{CAT_SHARES} \r\n".encode(encoding), "obj", "obj")
    add(tmp_path, "negative", "", "obj", "obj")
    write_image(tmp_path / "obj" / "unknown.jpg")
    write(tmp_path / names, "dog\r\ncat\r\n".encode(encoding))
    write(tmp_path / "test.txt", "data/obj/a.jpg\n")
    assert [(boxes(image), image.labelled, image.split) for image in open_dataset(tmp_path).images] == [
        ([CAT], True, "test"),
        ([], True, "train"),
        ([], False, "train"),
    ]


def test_each_folder_uses_its_own_class_list(tmp_path):
    for folder, names in (("x", "dog\ncat"), ("y", "cat\ndog")):
        add(tmp_path, folder, images=folder, labels=folder)
        write(tmp_path / folder / "classes.txt", names)
    assert [image.labels[0].class_name for image in open_dataset(tmp_path).images] == ["cat", "dog"]


def test_without_a_class_list_classes_go_by_number_and_captions_are_no_labels(tmp_path):
    add(tmp_path, "a")
    dataset = open_dataset(tmp_path)
    assert (dataset.class_counts(), "by number" in problems_of(dataset, tmp_path)) == ({"1": 1}, True)
    add(tmp_path, "a", "a cat on a mat")
    assert [(image.labelled, image.labels) for image in open_dataset(tmp_path).images] == [(False, ())]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("5 .5 .5 .1 .1", "class 5"),
        ("1 .5 .5", "four numbers"),
        ("1 25 17 30 25", "shares"),
        ("1 nan 0 0 0", "shares"),
    ],
)
def test_an_unreadable_line_is_listed_kept_and_never_becomes_background(root, line, cause):
    file = add(root, "a", f"{line}\n1 {CAT_SHARES}\n")
    editor = DatasetEditor.open(root)
    assert (boxes(editor.dataset.image("a")), editor.dataset.image("a").labelled) == ([CAT], False)
    assert cause in problems_of(editor.dataset, file)
    editor.set_labels("a", [])
    editor.save()
    assert file.read_text() == f"{line}\n"


def test_saving_changes_only_the_edited_numbers(root):
    file = add(root, "a", f"\ufeff1  {CAT_SHARES} 0.93\r\n\r\n0 .5 .5 .25 .25")
    before = contents(root)
    editor = DatasetEditor.open(root)
    move_cat(editor)
    assert editor.save().saved == (file,)
    expected = "\ufeff1  0.40625 0.364583 0.4375 0.520833 0.93\r\n\r\n0 .5 .5 .25 .25"
    assert contents(root) == before | {file.relative_to(root): expected.encode()}


def test_an_outline_is_read_as_its_bounds_and_stretched_with_them(root):
    file = add(root, "a", "1 0.15625 0.104167 0.625 0.104167 0.390625 0.625\n")
    editor = DatasetEditor.open(root)
    assert boxes(editor.dataset.image("a")) == [CAT]
    move_cat(editor)
    editor.save()
    assert file.read_text() == "1 0.1875 0.104167 0.625 0.104167 0.40625 0.625\n"
    assert boxes(open_dataset(root).image("a")) == [MOVED_CAT]


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("classes.txt", "dog\r\ncat\r\n", "dog\r\ncat\r\na: b\r\n"),
        ("data.yaml", "nc: 2 # all\nnames: [dog, 'cat']\n", "nc: 3 # all\nnames: [dog, 'cat', \"a: b\"]\n"),
        (
            "data.yaml",
            "names:\n  0: dog\n  1: cat # 猫\nx: 1",
            'names:\n  0: dog\n  1: cat # 猫\n  2: "a: b"\nx: 1',
        ),
        ("data.yaml", "names:\r\n- dog\r\n- cat\r\n", 'names:\r\n- dog\r\n- cat\r\n- "a: b"\r\n'),
    ],
)
def test_a_new_class_goes_last_in_the_list(tmp_path, name, before, after):
    file, names = add(tmp_path, "a"), write(tmp_path / name, before)
    editor = DatasetEditor.open(tmp_path)
    change_first(editor, class_name="a: b")
    assert editor.save().failed == ()
    assert (names.read_bytes(), file.read_text()) == (after.encode(), f"2 {CAT_SHARES}\n")


def test_a_failed_save_takes_back_the_class_list_and_the_notes(root, monkeypatch):
    editor, before = DatasetEditor.open(root), contents(root)
    draw(editor, "b", "owl", 2, 2, 9, 9)
    fail_writes_under(root / "labels", errno.ENOSPC, monkeypatch)
    assert (len(editor.save().failed), contents(root)) == (1, before)


def test_the_difficult_flag_outlives_saving(root):
    editor = DatasetEditor.open(root)
    change_first(editor, "b", difficult=True)
    editor.save()
    dataset = open_dataset(root)
    assert (dataset.image("b").labels[0].difficult, dataset.edited_images) == (True, ())
    assert (root / "labels" / "b.txt").read_text() == f"0 {CAT_SHARES}\n"
