"""Images whose size is not the stated one."""

import json
from dataclasses import replace

import pytest

from hdpm_core.data import reading
from hdpm_core.data.boxes import Box
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.opening import open_dataset
from tests.data.editing import DOG, MOVED_CAT, draw, move_cat, set_labels
from tests.data.making import CAT, HEIGHT, WIDTH, add, boxes, coco_json, problems_of, write, write_image

TRIPLE = (3 * WIDTH, 3 * HEIGHT)
LARGE_CAT = ("cat", 31, 16, 120, 90)


@pytest.mark.parametrize(
    ("size", "written", "meant"),
    [
        (TRIPLE, LARGE_CAT, CAT),
        ((128, 96), ("cat", 21, 11, 40, 30), ("cat", 11, 6, 20, 15)),
        ((32, 24), ("cat", 6, 4, 20, 15), ("cat", 11, 7, 40, 30)),
        ((1280, 950), ("cat", 201, 1, 800, 950), ("cat", 11, 1, 40, 48)),
    ],
)
def test_boxes_follow_an_image_that_was_resized_in_proportion(tmp_path, size, written, meant):
    file = add(tmp_path, "a", written, images="train", size=size)
    dataset = open_dataset(tmp_path)
    assert boxes(dataset.image("a")) == [meant]
    assert dataset.image("a").split and problems_of(dataset, file).endswith("The boxes are scaled with it.")


@pytest.mark.parametrize("size", [(200, 200), (HEIGHT, WIDTH)])
def test_an_image_out_of_proportion_is_left_out_unless_it_has_no_box(tmp_path, size):
    file = add(tmp_path, "a", ("cat", 11, 6, 40, 60), size=size)
    add(tmp_path, "negative", size=size)
    dataset = open_dataset(tmp_path)
    assert [bool(image.split) for image in dataset.images] == [False, True]
    assert "left out of training and testing" in problems_of(dataset, file)


@pytest.mark.parametrize("size", [(32, 24), (HEIGHT, WIDTH), (WIDTH + 1, HEIGHT - 1), (1, 1)])
def test_a_size_that_the_boxes_disprove_is_only_wrong(tmp_path, size):
    wide = ("cat", 11, 6, 60, 30)
    add(tmp_path, "a", wide, size=size)
    file = add(tmp_path, "b", DOG, size=size)
    dataset = open_dataset(tmp_path)
    assert [(boxes(image), bool(image.split)) for image in dataset.images] == [([wide], True), ([DOG], True)]
    assert "taken as they are" in problems_of(dataset, file)


def test_boxes_that_were_shrunk_with_their_images_are_not_shrunk_again(tmp_path):
    cats = [("cat", left, 6, 40, 30) for left in range(11, 16)]
    for cat in cats:
        add(tmp_path, str(cat[1]), cat, size=(2 * WIDTH, 2 * HEIGHT))
    assert [boxes(image)[0] for image in open_dataset(tmp_path).images] == cats


@pytest.mark.parametrize(("size", "upright"), [(TRIPLE, False), (TRIPLE[::-1], True)])
def test_proportion_tells_whether_a_resized_image_was_labelled_upright(tmp_path, size, upright):
    add(tmp_path, "a", LARGE_CAT, size=size, orientation=6)
    image = open_dataset(tmp_path).image("a")
    assert (image.upright, boxes(image)) == (upright, [CAT])


def test_saving_keeps_the_file_true_to_its_own_size(tmp_path):
    file = add(tmp_path, "a", LARGE_CAT, ("owl", 2, 3, 101, 104), size=TRIPLE)
    before, editor = file.read_text(), DatasetEditor.open(tmp_path)
    move_cat(editor)
    assert editor.save().saved == (file,)
    assert file.read_text() == before.replace("<xmin>31<", "<xmin>37<")
    draw(editor, "a", *DOG)
    assert editor.save().failed == ()
    reopened = open_dataset(tmp_path)
    assert (boxes(reopened.image("a"))[::2], reopened.edited_images) == ([MOVED_CAT, DOG], ())


def test_edits_made_on_unscaled_boxes_are_carried_over(tmp_path, monkeypatch):
    add(tmp_path, "a", LARGE_CAT, ("dog", 4, 4, 60, 60), size=TRIPLE)
    with monkeypatch.context() as patch:
        patch.setattr(reading, "find_resized", lambda _: set())
        editor = DatasetEditor.open(tmp_path)
        cat, dog = editor.dataset.image("a").labels
        set_labels(editor, "a", [replace(cat, box=Box.from_voc(*MOVED_CAT[1:])), replace(dog, excluded=True)])
    image = open_dataset(tmp_path).image("a")
    assert (boxes(image), image.labels[1].excluded) == ([MOVED_CAT, DOG], True)


def test_coco_is_scaled_and_saved_alike(tmp_path):
    write_image(tmp_path / "a.jpg")
    content = json.loads(coco_json(["a.jpg"], (1, 7, [30, 15, 90, 75])))
    content["images"][0] |= {"width": TRIPLE[0], "height": TRIPLE[1]}
    file = write(tmp_path / "all.json", json.dumps(content))
    editor = DatasetEditor.open(tmp_path)
    assert boxes(editor.dataset.image("a")) == [CAT]
    move_cat(editor)
    editor.save()
    assert json.loads(file.read_text())["annotations"][0]["bbox"] == [36, 15, 84, 75]
