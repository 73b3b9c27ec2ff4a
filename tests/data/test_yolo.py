import errno

import pytest

from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.opening import open_dataset
from tests.data.editing import MOVED_CAT, change_first, draw, fail_writes_under, move_cat, set_labels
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
    set_labels(editor, "a", [])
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


POSE = f"1 {CAT_SHARES} 0.2 0.3 2 0.4 0.6 2"
TRIANGLE = "1 0.15625 0.104167 0.625 0.104167 0.390625 0.625"
PENTAGON = "1 0.15625 0.104167 0.625 0.104167 0.625 0.5 0.390625 0.625 0.15625 0.5"
LINES = [
    f"cat {CAT_SHARES}",
    *(f"1 {CAT_SHARES}".replace(" ", gap) for gap in (",", ", ", ";", " | ", "\t")),
    *(f"1 {CAT_SHARES}".replace(".", ",").replace(" ", gap) for gap in (" ", ";", ", ")),
    *(f"1 {CAT_SHARES} {rest}" for rest in ("7", "0.9", "0.9 7")),
    POSE,
    f"{POSE} 7",
    f"{POSE} 0 0 0",
    *(f"1 {CAT_SHARES} {rest}" for rest in ("0.2 0.3 2", "0.2 0.3 1 0.4 0.6 1", "0.5 0.2 0.2 0.5 0.6 0.55")),
    *(
        f"{outline} {rest}"
        for outline in (TRIANGLE, PENTAGON)
        for rest in ("", "1", "2", "37", "0.8", "0.8 37")
    ),
]


@pytest.mark.parametrize("line", LINES)
def test_every_kind_of_line_gives_its_box_before_and_after_saving(tmp_path, line):
    add(tmp_path, "a", line)
    write(tmp_path / "classes.txt", "dog\ncat\n")
    editor = DatasetEditor.open(tmp_path)
    assert (boxes(editor.dataset.image("a")), editor.dataset.problems) == ([CAT], ())
    move_cat(editor)
    draw(editor, "a", "dog", 33, 25, 64, 48)
    assert editor.save().failed == ()
    assert boxes(open_dataset(tmp_path).image("a")) == [MOVED_CAT, ("dog", 33, 25, 64, 48)]


def test_a_track_id_of_1_is_told_by_the_other_lines(root):
    add(root, "a", f"{TRIANGLE} 0.8 1\n{PENTAGON} 0.7 2")
    assert boxes(open_dataset(root).image("a")) == [CAT, CAT]


def test_a_name_of_several_words_is_read_and_kitti_s_lines_are_not(root):
    write(root / "classes.txt", "dog\nclass 1\nC#")
    add(root, "a", f"class 1 {CAT_SHARES}\nsea lion {CAT_SHARES}\nC# {CAT_SHARES} # sharp")
    add(root, "k", "Car 0.88 0 -0.69 0.00 19.37 40.31 37.00 1.60 1.57 3.23 -2.70 1.74 3.68 -1.29")
    dataset = open_dataset(root)
    assert [label.class_name for label in dataset.image("a").labels] == ["class 1", "sea lion", "C#"]
    assert (dataset.image("k").labels, dataset.image("k").labelled) == ((), False)


@pytest.mark.parametrize(
    ("line", "settings", "new"),
    [
        (TRIANGLE, "", "0 1 0.5 1 1 0.5 1 0.5 0.5"),
        (POSE, "", "0 0.75 0.75 0.5 0.5 0 0 0 0 0 0"),
        (f"1 {CAT_SHARES} 0.2 0.3 0.4 0.6", "kpt_shape: [2, 2]", "0 0.75 0.75 0.5 0.5 0 0 0 0"),
        (f"1;{CAT_SHARES}".replace(".", ",").replace(" ", ";"), "", "0;0,75;0,75;0,5;0,5"),
    ],
)
def test_a_new_box_is_written_like_its_neighbours(tmp_path, line, settings, new):
    file = add(tmp_path, "a", f"{line}\n")
    write_image(tmp_path / "images" / "bare.jpg")
    write(tmp_path / "data.yaml", f"names: [dog, cat]\n{settings}")
    editor = DatasetEditor.open(tmp_path)
    for name in ("a", "bare"):
        draw(editor, name, "dog", 33, 25, 64, 48)
    editor.save()
    assert file.read_text() == f"{line}\n{new}\n"
    assert file.with_stem("bare").read_text() == new.replace(";", " ").replace(",", ".") + "\n"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("train: x\nvalidation: y\ntest: z\nnames: [dog, cat]", ["train", "val", "test"]),
        ("train: X\nval: y\nnc: 2", ["train", "val", ""]),
        ("train: [x, y]\nval: [x, y]\nnames: [dog, cat]", ["train", "train", ""]),
        ("train: x\nval: z\ntest: z\nnames: [dog, cat]", ["train", "", "test"]),
        ("train: all.txt\nval: all.txt\nnames: [dog, cat]", ["train"] * 3),
        ("train: .\nval: .\nnames: [dog, cat]", ["train"] * 3),
    ],
)
def test_only_what_the_yaml_file_names_for_training_is_trained_on(tmp_path, settings, expected):
    for folder in "xyz":
        add(tmp_path, f"in {folder}", images=folder, labels=folder)
    write(tmp_path / "all.txt", "x/in x.jpg\ny/in y.jpg\nz/in z.jpg")
    write(tmp_path / "data.yaml", settings)
    assert [image.split for image in open_dataset(tmp_path).images] == expected


@pytest.mark.parametrize(
    ("right", "text", "wrong", "other"),
    [
        ("pets.yaml", "train: images/train\nnames: [dog, cat]", "a.yaml", "train: images/t17\nnames: [u, v]"),
        ("cfg/pets.yaml", "train: images/train\nnames: [dog, cat]", "a.yaml", "names: [u, v]"),
        (
            "pets.yaml",
            "train: images/train\nnames: [dog, cat]",
            "coco8.yaml",
            "path: coco8\ntrain: images/train\nnames: [u, v]",
        ),
        ("classes.txt", "dog\ncat", "a.yaml", "train: images/t17\nnames: [u, v]"),
        ("obj.names", "dog\ncat", "coco.names", "u\nv\nw"),
        ("obj.names", "dog\ncat", "a.names", "u"),
        ("labels/train/classes.txt", "dog\ncat", "pets.names", "cat\ndog"),
    ],
)
def test_of_lists_that_disagree_the_fitting_one_is_used_and_both_are_named(
    tmp_path, right, text, wrong, other
):
    for split in ("train", "val"):
        add(tmp_path, f"in {split}", images=f"images/{split}", labels=f"labels/{split}")
    file = write(tmp_path / right, text)
    write(tmp_path / wrong, other)
    dataset = open_dataset(tmp_path)
    assert dataset.class_counts() == {"cat": 2}
    assert f"{right} disagrees with {wrong}" in problems_of(dataset, file)


def test_two_yaml_files_in_one_folder_each_serve_the_folders_that_they_name(tmp_path):
    for name in ("cats", "dogs"):
        add(tmp_path, name, images=f"{name}/images", labels=f"{name}/labels")
        write(tmp_path / f"{name}.yaml", f"train: {name}/images\nnames: [other, {name}]")
    assert [(i.labels[0].class_name, i.split) for i in open_dataset(tmp_path).images] == [
        ("cats", "train"),
        ("dogs", "train"),
    ]


def test_a_new_class_gets_one_number_in_every_list_that_agrees(tmp_path):
    for split in ("train", "valid"):
        add(tmp_path, f"in {split}", images=split, labels=split)
        write(tmp_path / split / "_darknet.labels", "dog\ncat\n" + "fox\n" * (split == "valid"))
    write(tmp_path / "data.yaml", "nc: 2\nnames: [dog, cat]")
    stray = write(tmp_path / "other.names", "u\nv\n")
    editor = DatasetEditor.open(tmp_path)
    change_first(editor, "in train", class_name="owl")
    change_first(editor, "in valid", class_name="emu")
    assert editor.save().failed == ()
    assert {file.read_text() for file in tmp_path.glob("*/*.labels")} == {"dog\ncat\nfox\nowl\nemu\n"}
    assert (tmp_path / "data.yaml").read_text() == 'nc: 5\nnames: [dog, cat, "fox", "owl", "emu"]'
    assert [file.read_text()[0] for file in sorted(tmp_path.glob("*/*.txt"))] == ["3", "4"]
    assert stray.read_text() == "u\nv\n"


def test_a_new_class_never_takes_a_number_that_labels_use(root):
    add(root, "a", f"2 {CAT_SHARES}")
    editor, before = DatasetEditor.open(root), contents(root)
    change_first(editor, "b", class_name="owl")
    assert "Name it there first" in editor.save().failed[0].message and contents(root) == before


@pytest.mark.parametrize("names", [("data", "data2"), ("data2", "data"), ("a", "b")])
@pytest.mark.parametrize(("folder", "key"), [("test", ""), ("later", "test: images/later")])
def test_yaml_files_that_disagree_are_named_and_move_no_test_image_into_training(
    tmp_path, names, folder, key
):
    for place in ("train", "val", folder):
        write_image(tmp_path / "images" / place / f"{place}1.jpg")
        write(tmp_path / "labels" / place / f"{place}1.txt", f"0 {CAT_SHARES}")
    write(tmp_path / f"{names[0]}.yaml", f"names: [cat]\ntrain: images/train\nval: images/val\n{key}")
    write(
        tmp_path / f"{names[1]}.yaml",
        f"names: [cat]\ntrain: [images/train, images/val]\nval: images/{folder}",
    )
    dataset = open_dataset(tmp_path)
    assert [image.name for image in dataset.split("test")] == [f"{folder}1"]
    assert {image.name for image in dataset.training_images()} == {"train1", "val1"}
    assert "disagree on the splits: {}.yaml, {}.yaml".format(*sorted(names)) in dataset.problems[0].message


@pytest.mark.parametrize(
    ("line", "listed"), [("0 .5 .5 .2 .4 .45 .4 .55 .6", True), ("0 .5 .4 .6 .5 .5 .6 .4 .5", False)]
)
def test_outlines_that_could_be_poses_are_listed_and_oriented_boxes_are_not(tmp_path, line, listed):
    write_image(tmp_path / "a.jpg")
    write(tmp_path / "classes.txt", "cat")
    file = write(tmp_path / "a.txt", line)
    assert ("give kpt_shape" in problems_of(open_dataset(tmp_path), file)) == listed
