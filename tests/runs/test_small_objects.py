"""A class with some objects far smaller than the rest, yet too few to have its images enlarged."""

from dataclasses import replace

import cv2
import pytest

from hdpm_core.data.boxes import Box
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.runs.training import train
from tests.runs.small import BETTER_SETTINGS

SMALL = "root.tail.small"


def halved(image, folder):
    path = folder / f"{image.name}.png"
    cv2.imwrite(
        str(path), cv2.resize(image.read()[..., ::-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    )
    labels = tuple(replace(label, box=Box(*(edge / 2 for edge in label.box))) for label in image.labels)
    return replace(image, path=path, width=image.width // 2, height=image.height // 2, labels=labels)


@pytest.fixture(scope="module")
def mixed(demo, tmp_path_factory):
    """Twenty of its training boxes are small, and all of its test boxes."""
    dataset, folder = open_dataset(demo.folder), tmp_path_factory.mktemp("halved")
    single = [i for i in dataset.split("train") if [label.class_name for label in i.labels] == ["fish"]]
    chosen = {image.name for image in (*single[:20], *dataset.split("test"))}
    return replace(
        dataset, images=tuple(halved(i, folder) if i.name in chosen else i for i in dataset.images)
    )


@pytest.fixture(scope="module")
def run(mixed, tmp_path_factory):
    return train(mixed, ["fish"], tmp_path_factory.mktemp("run"), BETTER_SETTINGS)


def test_the_small_node_finds_what_the_root_cannot(run, mixed):
    assert SMALL in run.trees["fish"].selection.node_ids
    assert evaluate(run.model, mixed)["fish"].ap > evaluate(run.model.root_only(), mixed)["fish"].ap + 25


def test_the_default_threshold_is_on_the_scale_of_the_vote(run, demo):
    images = open_dataset(demo.folder).split("test")
    found = sum(len(run.model.detect(image.read())) for image in images)
    assert run.model.classes[0].vote_calibration
    assert found == pytest.approx(sum(len(image.labels) for image in images), rel=0.3)


def test_a_corrected_small_box_goes_back_to_the_small_node(run, mixed, tmp_path):
    tree = run.trees["fish"]
    member = tree.nodes[SMALL].members[0]
    image = mixed.image(tree.samples[member].image)
    nudged = replace(image, labels=(replace(image.labels[0], box=image.labels[0].box.moved(0.5, 0)),))
    corrected = replace(mixed, images=tuple(nudged if i is image else i for i in mixed.images))
    again = train(corrected, ["fish"], tmp_path, BETTER_SETTINGS, start_from=run.folder).trees["fish"]
    assert again.nodes[SMALL].members == (*tree.nodes[SMALL].members[1:], member)
