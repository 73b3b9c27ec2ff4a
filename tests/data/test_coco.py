import json

import pytest

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.opening import open_dataset
from tests.data.editing import DOG, MOVED_CAT, change_first, draw, move_cat, set_labels
from tests.data.making import (
    CAT,
    CAT_BBOX,
    boxes,
    coco_json,
    contents,
    problems_of,
    splits,
    write,
    write_image,
)

ODD_FILE = """\
{ "info": {"note": "猫 ]}", "scale": 1.50},
  "categories": [{"id": 7, "name": "cat", "supercategory": "pet"}, {"id": "3", "name": "dog"}],
  "annotations": [
    {"id": 5, "image_id": 1, "category_id": 7, "bbox": [10.0, 5.00, 3e1, 25], "area": 750, "mood": {"a": []}},
    {"id": 6, "image_id": 2, "category_id": 7, "bbox": [10, 5, 30, 25]},
    {"id": 9, "image_id": "1", "category_id": 3.0, "bbox": ["1", 1, 19, 19], "segmentation": [[1, 2]]}
  ],
  "images": [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "b.jpg"}]
}
"""


@pytest.fixture
def file(tmp_path):
    for name in "ab":
        write_image(tmp_path / "images" / f"{name}.jpg")
    return write(tmp_path / "set.json", ODD_FILE)


@pytest.mark.parametrize(
    ("images", "annotations"),
    [
        ("{}2017", "annotations/instances_{}2017.json"),
        ("{}", "{}/_annotations.coco.json"),
        ("images/{}", "{}.json"),
    ],
)
def test_each_split_may_have_its_file_and_the_same_file_names(tmp_path, images, annotations):
    for split, category in (("train", 7), ("val", 3)):
        write_image(tmp_path / images.format(split) / "a.jpg")
        write(tmp_path / annotations.format(split), coco_json(["a.jpg"], (1, category, CAT_BBOX)))
    write(tmp_path / "captions_val2017.json", '{"images": [], "annotations": [{"caption": "a cat"}]}')
    dataset = open_dataset(tmp_path)
    assert [(image.split, boxes(image)) for image in dataset.images] == [
        ("train", [CAT]),
        ("val", [("dog", *CAT[1:])]),
    ]
    assert (dataset.format, dataset.class_list, dataset.problems) == ("coco", ("cat", "dog"), ())


def test_files_split_one_folder_of_images_and_a_shared_image_is_only_tested(tmp_path):
    for name in "abc":
        write_image(tmp_path / "images" / f"{name}.jpg")
    write(tmp_path / "all.json", coco_json(["a.jpg", "b.jpg", "c.jpg"]))
    write(tmp_path / "pets_train.json", coco_json(["C:\\old\\a.JPG", "b.jpg"]))
    write(tmp_path / "pets_test.json", coco_json(["b.jpg", "../../c.jpg"]))
    assert splits(open_dataset(tmp_path)) == {"a": "train", "b": "test", "c": "test"}


def test_a_listed_image_is_a_negative_and_an_unlisted_one_is_unlabelled(tmp_path, file):
    write(file, coco_json(["a.jpg", "gone.jpg"], (9, 7, CAT_BBOX)))
    dataset = open_dataset(tmp_path)
    assert [image.labelled for image in dataset.images] == [True, False]
    assert "gone.jpg" in problems_of(dataset, file)
    assert "annotations of no image" in problems_of(dataset, file)


@pytest.mark.parametrize(
    ("category", "bbox"), [(99, CAT_BBOX), (7, []), (7, [1, 2, "x", 4]), (7, [1e999] * 4)]
)
def test_an_unreadable_annotation_is_listed_and_never_becomes_background(tmp_path, file, category, bbox):
    write(file, coco_json(["a.jpg", "b.jpg"], (1, category, bbox), (1, 7, CAT_BBOX)))
    dataset = open_dataset(tmp_path)
    assert [(boxes(image), image.labelled) for image in dataset.images] == [([CAT], False), ([], True)]
    assert "for a.jpg, annotation 1 has" in problems_of(dataset, file)


@pytest.mark.parametrize(
    ("data", "cause"), [(b'{"images": [', "not valid JSON"), ('{"é": 1}'.encode("cp1252"), "not in UTF-8")]
)
def test_a_broken_file_is_named_with_the_cause(tmp_path, file, data, cause):
    write(file, data)
    with pytest.raises(HdpmError, match=f"set.json: it is {cause}"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_saving_changes_only_the_edited_values(tmp_path, file, encoding, newline):
    text = ODD_FILE.replace("\n", newline)
    write(file, text.encode(encoding))
    editor = DatasetEditor.open(tmp_path)
    assert boxes(editor.dataset.image("a")) == [CAT, DOG]
    move_cat(editor)
    change_first(editor, "b", class_name="dog", difficult=True)
    assert editor.save().saved == (file,)
    text = text.replace('[10.0, 5.00, 3e1, 25], "area": 750', '[12, 5.00, 28, 25], "area": 700')
    text = text.replace('7, "bbox": [10, 5, 30, 25]', '"3", "bbox": [10, 5, 30, 25], "iscrowd": 1')
    assert file.read_bytes() == text.encode(encoding)


def test_undo_after_saving_brings_a_deleted_annotation_back_whole(tmp_path, file):
    editor = DatasetEditor.open(tmp_path)
    cat, dog = editor.dataset.image("a").labels
    set_labels(editor, "a", [dog])
    editor.save()
    assert "mood" not in file.read_text("utf-8")
    set_labels(editor, "a", [cat, dog])
    editor.save()
    assert sorted(file.read_text("utf-8").splitlines()) == sorted(ODD_FILE.splitlines())


def test_a_new_class_and_a_new_image_go_last_with_fresh_ids(tmp_path, file):
    write_image(tmp_path / "images" / "c.jpg")
    editor = DatasetEditor.open(tmp_path)
    draw(editor, "c", "owl", *CAT[1:])
    assert editor.save().failed == ()
    expected = json.loads(ODD_FILE)
    expected["categories"].append({"id": 8, "name": "owl"})
    expected["images"].append({"id": 3, "file_name": "c.jpg", "width": 64, "height": 48})
    expected["annotations"].append(
        {"id": 10, "image_id": 3, "category_id": 8, "bbox": CAT_BBOX, "area": 750, "iscrowd": 0}
    )
    assert json.loads(file.read_bytes()) == expected
    assert not open_dataset(tmp_path).image("c").labelled


def test_a_clash_on_one_image_does_not_hold_back_the_others_in_its_file(tmp_path, file):
    editor = DatasetEditor.open(tmp_path)
    move_cat(editor)
    move_cat(editor, "b")
    write(file, ODD_FILE.replace("19, 19]", "22, 22]"))
    report = editor.save()
    assert ([problem.image for problem in report.failed], editor.dataset.edited_images) == (["a"], ("a",))
    assert "[12, 5, 28, 25]" in file.read_text("utf-8")
    assert boxes(editor.dataset.image("a")) == [MOVED_CAT, ("dog", 2, 2, 23, 23)]


@pytest.mark.parametrize(
    "fields",
    [
        {"bbox": [12.5, 2.5, 25, 30], "attributes": {"occluded": False, "rotation": 90.0}},
        {"segmentation": [[10, 5, 20, 5, 15, 9], [30, 9, 40, 9, 35, 30]]},
        {"bbox": [], "segmentation": [10, 5, 40, 5, 15, 30]},
        {"bbox": [0, 0, 0, 0], "segmentation": [[10, 5, 40, 5, 15, 30]]},
    ],
)
def test_turned_boxes_and_bare_polygons_are_read_as_their_bounds_and_can_be_moved(tmp_path, file, fields):
    content = json.loads(coco_json(["a.png", "b"]))
    placeholders = [{"image_id": None, "category_id": 7, "bbox": []}, {"image_id": 2, "category_id": None}]
    content["annotations"] = [*placeholders, {"id": 1, "image_id": 1, "category_id": 7, **fields}]
    write(file, json.dumps(content))
    editor = DatasetEditor.open(tmp_path)
    assert [(boxes(image), image.labelled) for image in editor.dataset.images] == [([CAT], True), ([], True)]
    move_cat(editor)
    assert (editor.save().failed, boxes(open_dataset(tmp_path).image("a"))) == ((), [MOVED_CAT])


def test_a_file_whose_boxes_name_no_image_is_refused(tmp_path, file):
    write(file, ODD_FILE.replace("image_id", "imageId"))
    with pytest.raises(HdpmError, match="annotation 1 has no image_id"):
        open_dataset(tmp_path)


def test_a_crowd_stays_one_through_edits_until_it_is_no_longer_difficult(tmp_path, file):
    write(
        file,
        ODD_FILE.replace('"area": 750', '"iscrowd": 1').replace(
            '"1", 1, 19, 19]', '1, 1, 9, 9], "ignore": 1'
        ),
    )
    editor = DatasetEditor.open(tmp_path)
    move_cat(editor)
    for dataset in (editor.dataset, open_dataset(tmp_path)):
        assert [(e.crowd, e.ignored) for e in dataset.image("a").labels] == [(True, True), (False, True)]
    change_first(editor, difficult=False)
    for dataset in (editor.dataset, open_dataset(tmp_path)):
        assert not dataset.image("a").labels[0].ignored


def test_a_file_that_broke_since_opening_is_left_alone(tmp_path, file):
    editor = DatasetEditor.open(tmp_path)
    move_cat(editor)
    write(file, ODD_FILE[:200])
    before = contents(tmp_path)
    assert "not valid JSON" in editor.save().failed[0].message
    assert (contents(tmp_path), editor.dataset.edited_images) == (before, ("a",))
