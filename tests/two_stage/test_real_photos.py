from dataclasses import replace

import hdpm_core as hdpm
from hdpm_core.model.tree import UNFAMILIAR_ID


def test_two_dozen_photos_teach_it_raccoons_and_that_cats_are_none(shared, weights, tmp_path):
    dataset = hdpm.open_dataset(shared / "data/raccoon")
    dataset = replace(dataset, images=(*dataset.training_images()[:24], *dataset.split("test")[:16]))
    run = hdpm.train(dataset, None, tmp_path / "run", hdpm.Settings("quick"))
    accuracy = hdpm.evaluate(run.model, dataset)["raccoon"]
    assert accuracy.ap50 > 80 and accuracy.ap50_95 > 40

    voc = hdpm.open_dataset(shared / "data/voc-mini").split("test")
    cats = [image.read() for image in voc if [label.class_name for label in image.labels] == ["cat"]][:8]
    found = [run.model.predict(cat, hdpm.DetectOptions(0.0)) for cat in cats]
    rejected, kept = (
        sum(map(count, found))
        for count in (lambda d: sum(d.node == UNFAMILIAR_ID), lambda d: len(d.above(run.model.thresholds)))
    )
    assert rejected > 2 * kept
