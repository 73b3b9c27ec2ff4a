"""Which file wins, where several could describe an image or be described."""

import json
import sys
from itertools import product

import pytest

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Label
from hdpm_core.data.folders import Listing
from hdpm_core.data.formats.notes import Note
from hdpm_core.data.formats.registry import READERS
from hdpm_core.data.opening import open_dataset
from tests.data.editing import DOG
from tests.data.making import (
    CAT,
    CAT_BBOX,
    CAT_SHARES,
    add,
    annotation_xml,
    boxes,
    coco_json,
    noise,
    write,
    write_image,
)


def read(root):
    dataset = open_dataset(root)
    labelled = {i.path.relative_to(root).as_posix(): boxes(i) for i in dataset.images if i.labelled}
    return labelled, " ".join(problem.message for problem in dataset.problems)


@pytest.mark.parametrize(
    ("true", "other"),
    [
        ("annotations", "Backup"),
        ("annotations", "annotations/old"),
        ("xmls", "Annotations - Copy"),
        ("labels", "alice"),
        ("mine", "yolov8_preds"),
        ("mine", "images/output"),
        ("labels_v10", "labels_v9"),
    ],
)
def test_the_likelier_labels_win_and_both_files_are_named(tmp_path, true, other):
    add(tmp_path, "a", CAT, images="images", xmls=true)
    write(tmp_path / other / "a.xml", annotation_xml(DOG))
    labelled, problems = read(tmp_path)
    assert labelled == {"images/a.jpg": [CAT]}
    assert f"{true}/a.xml and {other}/a.xml disagree on a.jpg. {true}/a.xml is used" in problems


def test_files_that_agree_are_no_conflict(tmp_path):
    add(tmp_path, "a", CAT)
    write(tmp_path / "Backup" / "a.xml", annotation_xml(CAT))
    assert read(tmp_path) == ({"JPEGImages/a.jpg": [CAT]}, "")


@pytest.mark.parametrize(("folder", "extra"), [("detections", ""), ("zoo", "<score>0.7</score>")])
def test_a_models_output_does_not_fill_the_gaps_in_the_labels(tmp_path, folder, extra):
    add(tmp_path, "a", CAT, xmls="mine")
    for stem in "abc":
        add(tmp_path, stem, (*DOG, extra), xmls=folder)
    labelled, problems = read(tmp_path)
    assert labelled == {"JPEGImages/a.jpg": [CAT]}
    assert f"mine is used, and {folder} passed over" in problems


def test_a_models_output_in_another_format_loses_too(tmp_path):
    for stem in "ab":
        add(tmp_path, stem, DOG, images="images", xmls="predictions")
    write(tmp_path / "labels" / "a.txt", f"0 {CAT_SHARES}")
    write(tmp_path / "classes.txt", "cat")
    labelled, problems = read(tmp_path)
    assert (labelled, "VOC files are passed over: predictions/a.xml" in problems) == (
        {"images/a.jpg": [CAT]},
        True,
    )


def test_a_dataset_of_other_pictures_is_no_copy_whatever_it_is_called(tmp_path):
    for part, item in (("cats", CAT), ("breed_prediction", DOG)):
        add(tmp_path, "1", item, images=part, xmls=part, size=(0, 0))
    noise(0, (50, 40)).save(tmp_path / "breed_prediction" / "1.jpg")
    assert read(tmp_path) == ({"breed_prediction/1.jpg": [DOG], "cats/1.jpg": [CAT]}, "")


def test_a_backup_is_used_for_want_of_anything_else_and_that_is_said(tmp_path):
    add(tmp_path, "a", CAT, xmls="backup")
    labelled, problems = read(tmp_path)
    assert (labelled, "backup is named like a backup" in problems) == ({"JPEGImages/a.jpg": [CAT]}, True)


@pytest.mark.parametrize(
    ("images", "xmls"),
    [
        ("AnnotationsVisualization", None),
        ("Backup/JPEGImages", "Backup/Annotations"),
        ("runs/detect/exp", "runs/detect/exp/labels"),
    ],
)
def test_painted_and_backed_up_copies_are_passed_over(tmp_path, images, xmls):
    add(tmp_path, "a", CAT)
    write_image(tmp_path / images / "a.jpg")
    if xmls:
        write(tmp_path / xmls / "a.xml", annotation_xml(DOG))
    assert [(image.name, boxes(image)) for image in open_dataset(tmp_path).images] == [("a", [CAT])]
    assert f"{images} look like copies of those in JPEGImages" in read(tmp_path)[1]


@pytest.mark.parametrize(
    "other", ["Annotations/a.png", "Annotations/vis/a.jpg", "masks/a.png", "extra/a.jpg"]
)
def test_labels_go_to_the_photo(tmp_path, other):
    add(tmp_path, "a", CAT, images="photos")
    write_image(tmp_path / other)
    labelled, problems = read(tmp_path)
    assert labelled == {"photos/a.jpg": [CAT]}
    assert ("though it could be for extra/a.jpg" in problems) == other.startswith("extra")


@pytest.mark.parametrize(("images", "xmls"), [("{}", "{}"), ("images/{}", "labels/{}"), ("{}_img", "{}_xml")])
def test_a_doubtful_word_may_be_the_subject_of_a_folder(tmp_path, images, xmls):
    for part, item in (("old", CAT), ("young", DOG), ("masks", CAT)):
        add(tmp_path, "a", item, images=images.format(part), xmls=xmls.format(part))
    parts = {"old": [CAT], "young": [DOG], "masks": [CAT]}
    assert read(tmp_path) == ({f"{images.format(part)}/a.jpg": each for part, each in parts.items()}, "")


@pytest.mark.parametrize(("other", "score"), [("a_backup", None), ("test_predictions", None), ("test", 0.4)])
def test_the_true_coco_file_wins_and_the_other_gives_no_classes_or_splits(tmp_path, other, score):
    for stem in "ab":
        write_image(tmp_path / "images" / f"{stem}.jpg")
    write(tmp_path / "train.json", coco_json(["a.jpg"], (1, 7, CAT_BBOX), categories=[(7, "cat")]))
    guesses = json.loads(coco_json(["a.jpg", "b.jpg"], (1, 3, CAT_BBOX), (2, 3, CAT_BBOX)))
    guesses["annotations"] = [each | {"score": score} for each in guesses["annotations"]]
    write(tmp_path / f"{other}.json", json.dumps(guesses))
    labelled, problems = read(tmp_path)
    assert (labelled, f"train.json is used, and {other}.json passed" in problems) == (
        {"images/a.jpg": [CAT]},
        True,
    )
    dataset = open_dataset(tmp_path)
    assert (dataset.class_list, dataset.split_counts()) == (("cat",), {"train": 1})


@pytest.mark.parametrize(
    ("image", "label"), [("my cat", "my%20cat"), ("猫", "%E7%8C%AB"), ("a%20b", "a b"), ("a", "0f3c9a1b-a")]
)
def test_names_pair_as_web_tools_spell_them(tmp_path, image, label):
    for name in ("voc", "coco"):
        write_image(tmp_path / name / f"{image}.jpg")
    write(tmp_path / "voc" / f"{label}.xml", annotation_xml(CAT))
    write(tmp_path / "coco" / "all.json", coco_json([f"{label}.jpg"], (1, 7, CAT_BBOX)))
    assert read(tmp_path / "voc") == read(tmp_path / "coco") == ({f"{image}.jpg": [CAT]}, "")


def calls_in(work):
    """A measure of work that no other load on the machine changes."""
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("name", ["voc", "coco"])
@pytest.mark.parametrize(
    ("images", "labels"),
    [("c{}/d{}", "c{}/d{}"), ("rgb/c{}/d{}/left", "boxes/c{}/d{}"), ("{}-{}/img", "{}-{}/gt")],
)
def test_pairing_is_right_and_linear_when_every_folder_has_the_same_name(tmp_path, name, images, labels):
    def work_for(side):
        root, expected = tmp_path / str(side), {}
        for place in product(range(side, 2 * side), repeat=2):  # names that no cache has seen
            image = write(root / images.format(*place) / "image.jpg", "")
            file = root / labels.format(*place) / "image.xml"
            if name == "voc":
                expected[image] = write(file, annotation_xml())
            else:
                expected[image] = write(file.with_name("result.json"), coco_json(["image.jpg"]))
        listing, results = Listing.of(root, {".jpg"}, Monitor()), []
        calls = calls_in(lambda: results.append(READERS[name]().read(listing)))
        assert {image: each.file for image, each in results[0].annotations.items()} == expected
        return calls

    assert work_for(20) < 6 * work_for(10)


def test_difficult_flags_are_found_in_linear_time():
    def work_for(count):
        labels = tuple(Label(str(n), "cat", Box(n // 4 + 0.5, 0, 900, 9)) for n in range(count))
        note = Note(difficult=tuple(("cat", label.box.moved(0.04, -0.04)) for label in labels[::2]))
        assert [label.difficult for label in note.flagged(labels)] == [n % 4 < 2 for n in range(count)]
        return calls_in(lambda: note.flagged(labels))

    assert work_for(800) < 5 * work_for(200)


@pytest.mark.parametrize(
    ("checked", "yolo_files", "winner"), [(True, 2, "labelme"), (False, 1, "labelme"), (False, 3, "yolo")]
)
def test_x_anylabeling_s_scores_do_not_make_it_lose_to_stray_files(tmp_path, checked, yolo_files, winner):
    shape = {"label": "cat", "score": 0.8, "shape_type": "rectangle", "points": [[10, 5], [40, 30]]}
    for stem in "abcd":
        write_image(tmp_path / f"{stem}.jpg")
        write(tmp_path / f"{stem}.json", json.dumps({"checked": checked, "shapes": [shape]}))
    for stem in "abcd"[:yolo_files]:
        write(tmp_path / f"{stem}.txt", f"0 {CAT_SHARES}")
    assert open_dataset(tmp_path).format == winner
