from dataclasses import replace

import pytest

from hdpm_core.review.comparison import compare_runs, is_older_than_edits, parent_run
from hdpm_core.training.runs import train
from tests.review import shapes as planted


def with_rings(dataset, names, change):
    def changed(image):
        labels = (change(image, label) if label.class_name == "ring" else label for label in image.labels)
        return replace(image, labels=tuple(labels))

    return replace(dataset, images=tuple(changed(i) if i.name in names else i for i in dataset.images))


@pytest.mark.parametrize(
    ("image", "changes", "older"),
    [
        ("10", {"box": planted.ring(11)}, True),
        ("10", {"excluded": True}, True),
        ("10", {"kept": True, "key": "dealt anew"}, False),
        ("25", {"box": planted.ring(11)}, False),
    ],
)
def test_a_model_is_older_than_the_edits_that_training_would_see(run, shapes, image, changes, older):
    dataset = with_rings(shapes, {image}, lambda _, label: replace(label, **changes))
    assert is_older_than_edits(run, dataset) == older


def test_corrections_show_as_a_gain_on_images_that_neither_model_trained_on(shapes, tmp_path, trained_on):
    most = {str(number) for number in range(6, 24)}
    wrong = with_rings(shapes, most, lambda _, label: replace(label, box=planted.moved(label.box, 30, 30)))
    before = train(wrong, ["ring"], tmp_path / "before", planted.SETTINGS)
    after = train(shapes, ["ring"], tmp_path / "after", planted.SETTINGS, start_from=before.folder)
    assert (parent_run(after).folder, parent_run(before)) == (before.folder, None)

    trained_on.clear()
    compared = compare_runs(before, after, shapes)["ring"]
    assert compared.after > compared.before + 40
    held_out = {sample.image for sample in after.trees["ring"].samples if sample.held_out}
    assert len(trained_on) == 2 and not set.union(*trained_on) & held_out and compared.images >= len(held_out)


def test_the_same_labels_show_no_gain(run, shapes):
    rings = replace(run, trees={"ring": run.trees["ring"]})
    compared = compare_runs(rings, run, shapes)
    assert list(compared) == ["ring"] and compared["ring"].before == compared["ring"].after > 0
