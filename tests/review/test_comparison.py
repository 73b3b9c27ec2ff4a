from dataclasses import replace

import pytest

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.digests import content_digests
from hdpm_core.ops.detections import Detections
from hdpm_core.review.comparison import compare_runs, is_older_than_edits, parent_run
from hdpm_core.runs.out_of_fold_file import write_out_of_fold
from hdpm_core.runs.run_folder import keep_thresholds
from hdpm_core.runs.training import train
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
    assert is_older_than_edits(run.folder, dataset) == older


def test_corrections_show_as_a_gain_and_chosen_thresholds_are_kept(shapes, tmp_path):
    most = {str(number) for number in range(6, 24)}
    wrong = with_rings(shapes, most, lambda _, label: replace(label, box=planted.moved(label.box, 30, 30)))
    before = train(wrong, ["ring"], tmp_path / "before", planted.SETTINGS)
    keep_thresholds(before.folder, {"ring": 0.25})
    after = train(shapes, ["ring"], tmp_path / "after", planted.SETTINGS, start_from=before.folder)
    assert (parent_run(after).folder, parent_run(before)) == (before.folder, None)
    assert after.model.thresholds == {"ring": 0.25}

    compared = compare_runs(before, after, shapes)["ring"]
    assert compared.after > compared.before + 40 and (compared.on_test, compared.boxes) == (True, 3)


def test_the_same_model_shows_no_gain(run, shapes):
    compared = compare_runs(run, run, shapes)["ring"]
    assert compared.before == compared.after > 0 and not compared.gain.is_clear


def test_without_test_images_out_of_fold_detections_are_scored_on_todays_labels(run, shapes, tmp_path):
    untested = replace(shapes, images=tuple(shapes.image(str(number)) for number in range(6, 24)))
    assert compare_runs(run, run, untested) == {}
    digests, runs = content_digests(untested.images, Monitor()), []
    for name, found in (("before", range(6, 10)), ("after", range(6, 24))):
        detections = {
            str(n): Detections.of([planted.ring(n)], [0.9], class_names=("ring", "cross"))[: int(n in found)]
            for n in range(6, 14 if name == "before" else 24)
        }
        (tmp_path / name).mkdir()
        write_out_of_fold(tmp_path / name, detections, digests)
        runs.append(replace(run, folder=tmp_path / name))
    ring = compare_runs(*runs, untested)["ring"]
    assert ring.before == pytest.approx(100 * 51 / 101)  # half of the objects, at COCO's 101 recalls
    assert (ring.after, ring.boxes, ring.on_test) == (100, 8, False)
