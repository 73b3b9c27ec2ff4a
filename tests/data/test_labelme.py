import base64
import json

import pytest

from hdpm_core.data.digests import content_digest
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.images import read_image
from hdpm_core.data.opening import open_dataset
from tests.data.editing import DOG, MOVED_CAT, change_first, draw, move_cat, set_labels
from tests.data.making import CAT, HEIGHT, WIDTH, boxes, in_format, problems_of, write, write_image


def shape(kind, *points, label="cat", **fields):
    return {"label": label, "points": points, "shape_type": kind, **fields}


RECTANGLE = shape("rectangle", (10.0, 5.0), (40.0, 30.0), group_id=None, flags={})
NOSE = shape("point", (20, 20), label="nose")
CAT_SHAPES = {
    "drawn backwards": [shape("rectangle", (40, 30), (10, 5))],
    "four corners": [shape("rectangle", (10, 5), (40, 5), (40, 30), (10, 30), difficult=False, score=None)],
    "turned": [shape("rotation", (10, 20), (30, 5), (40, 15), (20, 30), direction=0.6)],
    "no kind": [{"label": "cat", "points": [(10, 5), (40, 9), (22, 30)]}],
    "mask": [shape("mask", (10, 5), (40, 30), mask="AAAA")],
    "keypoints": [NOSE, RECTANGLE],
    "pieces": [
        shape("polygon", (10, 5), (20, 5), (15, 20), group_id=0),
        NOSE,
        shape("polygon", (30, 9), (40, 9), (35, 30), group_id=0),
    ],
}


def add(root, stem, *shapes, labels=""):
    write_image(root / f"{stem}.jpg")
    fields = {"version": "5.4.1", "shapes": shapes, "imagePath": f"..\\{stem}.jpg", "imageData": "/9j/"}
    fields |= {"imageHeight": HEIGHT, "imageWidth": WIDTH}
    return write(root / labels / f"{stem}.json", json.dumps(fields, indent=2))


@pytest.mark.parametrize("kind", CAT_SHAPES)
def test_each_kind_of_shape_is_read_edited_and_brought_back(tmp_path, kind):
    file = add(tmp_path, "a", *CAT_SHAPES[kind], shape("rectangle", (1, 1), (20, 20), label="dog"))
    before, editor = file.read_text(), DatasetEditor.open(tmp_path)
    cat, dog = editor.dataset.image("a").labels
    assert (editor.dataset.format, boxes(editor.dataset.image("a"))) == ("labelme", [CAT, DOG])
    assert editor.dataset.problems == ()
    for labels, read in (([dog], [DOG]), ([cat, dog], [CAT, DOG])):
        set_labels(editor, "a", labels)
        assert (editor.save().saved, boxes(open_dataset(tmp_path).image("a"))) == ((file,), read)
    assert sorted(file.read_text().splitlines()) == sorted(before.splitlines())
    move_cat(editor)
    change_first(editor, class_name="dog", difficult=True)
    assert editor.save().saved == (file,)
    image = open_dataset(tmp_path).image("a")
    assert (boxes(image), image.labels[0].difficult) == ([("dog", *MOVED_CAT[1:]), DOG], True)


def test_a_circle_is_read_as_its_bounds_and_flags_make_a_box_difficult(tmp_path):
    flagged = (RECTANGLE | fields for fields in ({"difficult": True}, {"flags": {"difficult": True}}))
    add(tmp_path, "a", shape("circle", (20, 20), (26, 28)), *flagged)
    image = open_dataset(tmp_path).image("a")
    assert boxes(image)[0] == ("cat", 11, 11, 30, 30)
    assert [label.difficult for label in image.labels] == [False, True, True]


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [([NOSE], "only points"), ([shape("polygon")], "shape 1 has coordinates"), ([7], "shape 1 has no label")],
)
def test_no_shapes_make_a_negative_but_unreadable_ones_do_not(tmp_path, shapes, cause):
    file = add(tmp_path, "a", *shapes)
    add(tmp_path, "negative")
    dataset = open_dataset(tmp_path)
    assert [image.labelled for image in dataset.images] == [False, True]
    assert cause in problems_of(dataset, file)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_saving_changes_only_the_edited_values(tmp_path, encoding):
    file = add(tmp_path, "a", RECTANGLE)
    text = file.read_text().replace("\n", "\r\n").replace("30.0", "3e1")
    write(file, text.encode(encoding))
    editor = DatasetEditor.open(tmp_path)
    move_cat(editor)
    change_first(editor, class_name="猫")
    editor.save()
    assert file.read_bytes() == text.replace("10.0", "12.0").replace('"cat"', '"猫"').encode(encoding)


def test_new_boxes_go_into_an_empty_list_or_a_new_file_beside_the_others(tmp_path):
    add(tmp_path, "a", labels="json")
    write_image(tmp_path / "b.jpg")
    editor = DatasetEditor.open(tmp_path)
    for name in "ab":
        draw(editor, name, *CAT)
    assert editor.save().failed == ()
    old, new = (json.loads((tmp_path / "json" / f"{name}.json").read_text()) for name in "ab")
    assert old["shapes"] == new["shapes"] == [json.loads(json.dumps(RECTANGLE))]
    assert (new["imagePath"], new["imageData"], new["imageWidth"]) == ("../b.jpg", None, WIDTH)


def test_a_broken_file_is_listed_and_never_replaced(tmp_path):
    add(tmp_path, "a", RECTANGLE)
    file = write(add(tmp_path, "b"), '{"shapes": [')
    editor = DatasetEditor.open(tmp_path)
    assert "not valid JSON" in problems_of(editor.dataset, file)
    draw(editor, "b", *CAT)
    assert (len(editor.save().failed), file.read_text()) == (1, '{"shapes": [')


def with_picture(root, stem):
    """A LabelMe file that holds its picture, and the picture's own file."""
    image = write_image(root / f"{stem}.png")
    shape = {"label": "cat", "shape_type": "rectangle", "points": [[10, 5], [40, 30]]}
    data = base64.b64encode(image.read_bytes()).decode()
    write(root / f"{stem}.json", json.dumps({"shapes": [shape], "imagePath": image.name, "imageData": data}))
    return image


def test_files_that_hold_their_pictures_are_opened_saved_and_converted(tmp_path):
    image = with_picture(root := tmp_path / "pets", "a")
    pixels = read_image(image)
    image.unlink()
    editor = DatasetEditor.open(root)
    before = editor.dataset.image("a")
    digest = content_digest(before)
    assert boxes(before) == [CAT]
    move_cat(editor)
    assert editor.save().failed == ()
    after, copy = (open_dataset(folder).image("a") for folder in (root, in_format(root, "yolo")))
    assert (after.fingerprint, content_digest(after)) == (before.fingerprint, digest)
    assert (boxes(after), boxes(copy), copy.path.name) == ([MOVED_CAT], [MOVED_CAT], "a.png")
    assert (after.read() == pixels).all() and (copy.read() == pixels).all()


def test_an_image_that_was_deleted_does_not_come_back_from_its_label_file(tmp_path):
    with_picture(tmp_path, "a")
    with_picture(tmp_path, "b").unlink()
    assert [image.path.name for image in open_dataset(tmp_path).images] == ["a.png"]
