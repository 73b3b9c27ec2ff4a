import shutil
from collections import Counter
from dataclasses import replace

import pytest

from hdpm_core.data.automatic_split import SplitRecord
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Curation, Label
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.editing.verdicts import Labelling
from hdpm_core.data.opening import open_dataset
from hdpm_core.data.project import Project
from tests.data.editing import change_first
from tests.data.making import annotation_xml, splits, write, write_image


@pytest.fixture
def lots(tmp_path):
    """The names of 60 photos without labels, by the side that their lots give them."""
    for seed in range(60):
        write_image(tmp_path / "fruit" / f"{seed}.jpg", seed)
    drawn = splits(open_dataset(tmp_path / "fruit"))
    return {side: [name for name in drawn if drawn[name] == side] for side in ("train", "test")}


@pytest.fixture
def root(tmp_path, lots):
    return tmp_path / "fruit"


def unlucky(lots):
    """The lot puts 15 of 24 apples in the test split, and none of 10 figs."""
    classes = {name: ["pear"] for name in (*lots["train"], *lots["test"])}
    for name in (*lots["test"][:5], *lots["train"][:3]):
        classes[name] = ["apple"] * 3
    return classes | {name: ["fig"] for name in lots["train"][3:13]}


def label(root, classes):
    for name, its in classes.items():
        write(
            root / f"{name}.xml",
            annotation_xml(*((c, 9 * n + 1, 1, 9 * n + 8, 9) for n, c in enumerate(its))),
        )


def finish(editor, name, classes):
    labels = (Label(str(n), c, Box(9 * n, 0, 9 * n + 8, 9)) for n, c in enumerate(classes))
    editor.set_labellings({name: Labelling(tuple(labels), (), frozenset({"apple", "pear", "fig"}))})


def in_test(dataset):
    return Counter(
        box.class_name for image in dataset.images if image.split == "test" for box in image.labels
    )


def test_each_class_gets_about_a_fifth_wherever_the_dataset_lies(root, lots):
    label(root, unlucky(lots))
    counts = in_test(dataset := open_dataset(root))
    assert (counts["apple"], counts["fig"]) == (6, 1) and 5 <= counts["pear"] <= 12
    assert not (root / ".hdpm").exists()
    assert splits(open_dataset(shutil.copytree(root, root.with_name("copy")))) == splits(dataset)


def test_an_image_that_was_trained_on_never_enters_the_test_split(root, lots):
    label(root, {name: ["pear"] for name in lots["train"][:13]})
    SplitRecord(Project(root)).settle(trained := open_dataset(root).training_images())
    label(root, unlucky(lots))
    write_image(root / f"{trained[0].name}.jpg", seed=int(lots["test"][0]))  # which would draw it for testing
    (root / f"{lots['test'][0]}.jpg").unlink()
    dataset = open_dataset(root)
    assert {dataset.image(image.name).split for image in trained} == {"train"}
    assert in_test(dataset)["apple"] <= 7


def test_a_test_image_that_was_lent_to_training_does_not_go_back(root, lots):
    editor, name = DatasetEditor.open(root), lots["test"][0]
    finish(editor, name, ["fig"])
    original = Labelling.of(editor.dataset.image(name))
    editor.set_labellings({name: replace(original, curation=Curation(split="train"))})
    SplitRecord(Project(root)).settle(editor.dataset.training_images())  # as training does
    editor.set_labellings({name: original})
    assert editor.dataset.image(name).split == open_dataset(root).image(name).split == "train"


def test_labelling_keeps_it_balanced_and_moves_no_labelled_image_into_it(root, lots):
    editor, trained = DatasetEditor.open(root), set()
    for name, classes in unlucky(lots).items():
        finish(editor, name, classes)
        trained |= {image.name for image in editor.dataset.training_images()}
        assert {editor.dataset.image(name).split for name in trained} == {"train"}
    assert 3 <= in_test(editor.dataset)["apple"] <= 7
    assert splits(open_dataset(root)) == splits(editor.dataset)


def test_a_split_that_is_short_of_a_class_gets_more_of_the_images_still_to_label(root, lots):
    editor = DatasetEditor.open(root)
    for name in lots["train"][:12]:
        finish(editor, name, ["fig"])
    assert Counter(splits(editor.dataset).values())["test"] == 48 // 3 > len(lots["test"])


def test_corrections_move_no_image(root, lots):
    label(root, unlucky(lots))
    editor = DatasetEditor.open(root)
    before = splits(editor.dataset)
    for name in (name for name in before if before[name] == "test"):
        change_first(editor, name, class_name="fig")
    assert splits(editor.dataset) == splits(open_dataset(root)) == before
