from dataclasses import replace
from pathlib import Path

import numpy as np

from hdpm_core.backbones.store import Store
from hdpm_core.classic.features.cache import PyramidCache
from hdpm_core.classic.features.hog import Hog
from hdpm_core.classic.hierarchy.training_set import TrainingSet
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.model.settings import Settings

CAT = Label("0", "cat", Box(10, 10, 90, 90))


def image(name, *labels, split="train", labelled=True):
    return ImageRecord(str(name), Path(f"{name}.jpg"), 200, 200, labels, labelled, split)


def gather(records, settings=None, contents=None):
    contents = {record.name: record.name for record in records} | (contents or {})
    return TrainingSet.gather(
        records, contents, "cat", settings or Settings(features="hog"), PyramidCache(Hog(), Store(2**40))
    )


def held_out(data):
    return {one.record.name for one in data.validation}


RECORDS = [image(n, CAT) for n in range(40)] + [image(n) for n in range(40, 60)]


def test_a_seeded_quarter_of_the_images_with_and_without_the_class_is_held_out():
    data = gather(RECORDS)
    assert sorted(one.truth.positives for one in data.validation) == [0] * 5 + [1] * 10
    assert len(data.negative_scenes()) == 45
    assert len(data.trained_on(range(40))) == 30
    assert (
        held_out(gather(RECORDS[::-1]))
        == held_out(data)
        != held_out(gather(RECORDS, Settings(features="hog", seed=1)))
    )


def test_copies_of_an_image_are_held_out_together():
    copies = [replace(record, name=f"copy {record.name}") for record in RECORDS]
    names = held_out(gather(RECORDS + copies, contents={copy.name: copy.name[5:] for copy in copies}))
    assert len(names) == 30
    assert {name.removeprefix("copy ") for name in names} == {name for name in names if name.isdigit()}


def test_the_paper_preset_holds_out_the_official_val_split():
    records = [replace(record, split="val") if int(record.name) % 2 else record for record in RECORDS]
    assert held_out(gather(records, Settings.from_preset("paper"))) == {str(n) for n in range(1, 60, 2)}


def test_a_difficult_box_is_neither_positive_nor_negative():
    data = gather([*RECORDS[:3], image("hard", replace(CAT, difficult=True))])
    assert [sample.image for sample in data.samples] == ["0", "1", "2"]
    on_it, inside, beside = CAT.box, (20, 20, 40, 40), (100, 20, 120, 40)
    assert data.images[-1].scene.is_clear(np.array([on_it, inside, beside])).tolist() == [False, False, True]
    assert data.images[0].scene.is_clear(np.array([on_it, inside, beside])).tolist() == [False, True, True]


def test_a_partly_labelled_image_gives_positives_and_no_negatives():
    data = gather([*RECORDS[:3], image("partly", CAT, labelled=False), image("unlabelled", labelled=False)])
    assert (len(data.samples), len(data.negative_scenes(with_held_out=True))) == (4, 3)


def test_a_very_large_dataset_is_drawn_from():
    cats = [replace(CAT, key=str(n), box=CAT.box.moved(n, 0)) for n in range(100)]
    data = gather([image(n, *cats) for n in range(110)] + [image(n) for n in range(110, 5120)])
    assert (len(data.samples), len(data.images), data.left_out) == (10_000, 5100, 20)


def test_near_copies_are_held_out_together():
    clips = [replace(record, group=f"clip {int(record.name) // 4}") for record in RECORDS]
    for seed in range(5):
        names = held_out(gather(clips, Settings(features="hog", seed=seed)))
        assert len(names) == 12 and len({int(name) // 4 for name in names}) == 3


def test_one_clip_is_never_split_and_the_smaller_of_two_is_held_out():
    one = [replace(record, group="long") for record in RECORDS[:22]]
    assert held_out(gather(one + RECORDS[40:])) == set()
    two = one + [replace(record, group="short") for record in RECORDS[22:40]]
    assert held_out(gather(two)) == {str(n) for n in range(22, 40)}


def test_a_near_copy_of_a_partly_labelled_image_is_not_held_out():
    name = min(held_out(gather(RECORDS[:40])))
    records = [replace(record, group=record.name) for record in RECORDS[:40]]
    assert name not in held_out(gather([*records, replace(image("partly", CAT, labelled=False), group=name)]))
