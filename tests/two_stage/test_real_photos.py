from dataclasses import replace

import hdpm_core as hdpm


def test_two_dozen_photos_teach_it_raccoons(shared, weights, tmp_path):
    dataset = hdpm.open_dataset(shared / "data/raccoon")
    dataset = replace(dataset, images=(*dataset.training_images()[:24], *dataset.split("test")[:16]))
    run = hdpm.train(dataset, None, tmp_path / "run", hdpm.Settings("quick"))
    accuracy = hdpm.evaluate(run.model, dataset)["raccoon"]
    assert accuracy.ap50 > 80 and accuracy.ap50_95 > 40
