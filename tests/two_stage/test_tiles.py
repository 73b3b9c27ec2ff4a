"""Pictures whose objects are too small for one input are trained on in tiles, and come out whole."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import hdpm_core as hdpm
from hdpm_core.backbones.store import MemoryStore
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.model.auditing import AuditJob
from hdpm_core.model.fitting import FitJob, FitState, TrainingData
from hdpm_core.ops.boxes import box_iou
from hdpm_core.ops.similarity import l2_normalised
from hdpm_core.runs.out_of_fold_file import OUT_OF_FOLD_FILE
from hdpm_core.two_stage.data.tiles import tiled, with_tiles
from hdpm_core.two_stage.recipe import DataRecipe, Schedule
from tests.data.making import annotation_xml, write
from tests.two_stage.shapes import CLASSES, SIZE, draw


def data_of(width, height, boxes):
    labels = tuple(Label(str(n), "cell", Box(*map(float, box))) for n, box in enumerate(boxes))
    return TrainingData([ImageRecord("a", "a", width, height, labels, True, "train")], {"a": "0"}, ("cell",))


@pytest.mark.parametrize("size", [(5000, 4000), (40_000, 300), (300, 9000), (1281, 1280)])
def test_every_box_is_taught_once_and_whole_by_tiles_of_one_scale_that_cover_the_picture(size, rng):
    corners = rng.uniform(0, np.subtract(size, 30), (300, 2))
    boxes = np.hstack([corners, corners + rng.uniform(5, 30, (300, 2))])
    records = tiled(data_of(*size, boxes), 1024).records
    assert len(records) > 1 and len({record.group for record in records}) == 1
    assert all(record.width * record.height == pytest.approx(1024**2, rel=0.01) for record in records)
    assert sum(record.tile.core.area for record in records) == pytest.approx(np.prod(size))
    taught = {}
    for record in records:
        frame = np.array([record.tile.frame])
        assert {int(e.key) for e in record.labels} == set(
            np.flatnonzero(box_iou(boxes, frame))
        )  # no background
        for label in (label for label in record.labels if not label.ignored):
            taught[int(label.key)] = label.box.moved(*frame[0, :2])
    assert sum(not label.ignored for record in records for label in record.labels) == 300
    np.testing.assert_allclose([taught[n] for n in range(300)], boxes)


@pytest.mark.parametrize(
    ("size", "side", "tiles"),
    [((10_000, 10_000), 30, True), ((10_000, 10_000), 300, False), ((1920, 1080), 5, False)],
)
def test_only_large_pictures_of_small_objects_are_cut(size, side, tiles):
    data, settings = data_of(*size, [(0, 0, side, side)]), hdpm.Settings()
    job = FitJob(data, settings, hdpm.Monitor(), MemoryStore(), FitState(), FitState(), False, None)
    assert (len(with_tiles(job).data.records) > 1) == tiles


def test_tiles_hold_the_largest_class_whole_or_there_are_none():
    def cut(side):
        (picture,) = data_of(8000, 6000, [(0, 0, 20, 20)] * 9).records
        picture = replace(picture, labels=(*picture.labels, Label("big", "slab", Box(0, 0, side, side))))
        data = TrainingData([picture], {"a": "0"}, ("cell", "slab"))
        job = FitJob(
            data, hdpm.Settings(), hdpm.Monitor(), MemoryStore(), FitState(), FitState(), False, None
        )
        return with_tiles(job).data.records[0].width

    assert [cut(side) for side in (30, 700, 2500)] == [1024, 2896, 8000]


def write_mosaic(folder, number):
    """Of 4×4 drawings. Every third picture, from the second, lacks its last two boxes."""
    picture, objects, truth = Image.new("RGB", (4 * SIZE[0], 4 * SIZE[1])), [], []
    for place in range(16):
        (image, boxes), corner = draw(16 * number + place), (place % 4 * SIZE[0], place // 4 * SIZE[1])
        picture.paste(Image.fromarray(image), corner)
        truth += (boxes + np.tile(corner, 2)).tolist()
    objects = [(CLASSES[n % 2], x0 + 1, y0 + 1, x1, y1) for n, (x0, y0, x1, y1) in enumerate(truth)]
    write(
        folder / f"{number}.xml", annotation_xml(*objects[: 30 if number % 3 == 1 else 32], size=picture.size)
    )
    picture.save(folder / f"{number}.png")
    return np.array(truth, float)


@pytest.mark.slow
def test_a_run_on_tiles_detects_explains_and_audits_whole_pictures(tmp_path, weights):
    truths = [write_mosaic(tmp_path / "data" / ("train" if n < 4 else "test"), n) for n in range(5)]
    recipe = DataRecipe(
        pixels_and_sides=((38, 168),),
        smallest_side=168,
        views=(),
        tiled_above=200,
        objects_across_tile=6,
        least_tile=1,
    )
    settings = hdpm.Settings("quick", data=recipe, schedule=Schedule(fixed_steps=(150, 60)), ablation=False)
    dataset = hdpm.open_dataset(tmp_path / "data")
    run = hdpm.train(dataset, None, tmp_path / "run", settings)
    assert run.model.trained_side < 200 and (run.folder / OUT_OF_FOLD_FILE).exists()

    labelled = [
        (image.name, e.class_name, e.box) for image in dataset.training_images() for e in image.labels
    ]
    samples = [(each.image, name, each.box) for name, tree in run.trees.items() for each in tree.samples]
    assert Counter(samples) == Counter(labelled)

    (tested,) = dataset.split("test")
    found = run.model.predict(tested.read(), hdpm.DetectOptions())
    assert (box_iou(truths[4], found.xyxy).max(axis=1) > 0.6).sum() >= 30 and len(found) <= 35

    large = np.pad(tested.read(), [(0, 900), (0, 900), (0, 0)], "edge")  # whose objects shrink to 3 pixels
    vectors = l2_normalised(run.model.embed(large, truths[4], hdpm.DetectOptions()))
    nearest = (vectors @ vectors.T - 2 * np.eye(32)).argmax(axis=1)
    assert (nearest % 2 == np.arange(32) % 2).sum() >= 30  # discs and squares alternate

    digests = TrainingData.of(dataset.images, CLASSES, hdpm.Monitor()).digests
    job = AuditJob(
        run.folder, {}, settings, run.model, run.trees, dataset.images, digests, hdpm.Monitor(), True, True
    )
    findings = settings.detector.audit(job).by_name(digests)
    for number in (1, 4):  # one that it trained on, and one that it did not
        image = next(image for image in dataset.images if image.path.stem == str(number))
        rows = findings[image.name]
        judged, missing = rows[rows["label"] >= 0], rows[rows["label"] < 0]
        assert len(judged) >= 24
        assert all(Box(*row["box"]) == image.labels[row["label"]].box for row in judged)
        likeliest = missing[np.argsort(-missing["log_odds"])[:2]]
        assert (box_iou(truths[number][30:], likeliest["box"]).max(axis=1) > 0.5).all()
