from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

import hdpm_core as hdpm
from hdpm_core.backbones.store import MemoryStore
from hdpm_core.data.targets import IGNORE
from hdpm_core.model.fitting import FitJob, FitState, TrainingData
from hdpm_core.two_stage.architecture import Architecture
from hdpm_core.two_stage.data.mirroring import changed_by_mirroring
from hdpm_core.two_stage.data.preparation import prepare
from hdpm_core.two_stage.data.views import LabelledViews, View
from hdpm_core.two_stage.model import InputScale
from hdpm_core.two_stage.projection import Projection, mirrorer, projector
from tests.two_stage.shapes import CLASSES, write_shapes

ARCHITECTURE = Architecture()
feature_maps = ARCHITECTURE.backbone.feature_maps
LEFT, RIGHT = [(0, 1), (2, 0), (2, 2)], [(2, 1), (0, 0), (0, 2)]
UP, DOWN = [(1, 0), (0, 2), (2, 2)], [(1, 2), (0, 0), (2, 0)]


def triangles(kinds, seed):
    rng, image = np.random.default_rng(seed), Image.new("RGB", (140, 70), "grey")
    corners = np.array([[8, 8], [78, 8]]) + rng.integers(0, 14, (2, 2))
    order = rng.permutation(2)
    for kind, corner in zip(order, corners, strict=True):
        ImageDraw.Draw(image).polygon((corner + 20 * np.array(kinds[kind])).ravel().tolist(), "white")
    pixels, boxes = np.asarray(image), np.hstack([corners, corners + 40]).astype(np.float32) / 7
    mirrored = boxes[:, [2, 1, 0, 3]] * np.float32([-1, 1, -1, 1]) + np.float32([20, 0, 20, 0])
    views = View(feature_maps(pixels), boxes), View(feature_maps(pixels[:, ::-1]), mirrored)
    return LabelledViews(views, order, np.ones(2, bool))


def as_in_training(images):
    """Projected, and mirrored by the rotation that is fitted on them."""

    def rows(view, index, step=1):
        own = [image.views[view].maps[index][:, ::step] for image in images]
        return np.reshape(own, (-1, own[0].shape[2]))

    projections = [
        Projection.fit(rows(0, i), n, rows(0, i, -1), rows(1, i)) for i, n in enumerate(ARCHITECTURE.channels)
    ]
    project, mirror = projector(projections), mirrorer(projections)
    views = (View(project(image.views[0].maps), image.views[0].boxes) for image in images)
    return [
        replace(image, views=(view, view.mirrored(mirror))) for image, view in zip(images, views, strict=True)
    ]


@pytest.mark.parametrize(("kinds", "changed"), [([LEFT, RIGHT], [0, 1]), ([UP, DOWN], [])])
def test_mirroring_is_refused_only_where_it_turns_one_class_into_another(weights, kinds, changed):
    assert (
        changed_by_mirroring(ARCHITECTURE.dpm, as_in_training([triangles(kinds, seed) for seed in range(10)]))
        == changed
    )


def test_the_order_of_the_files_hides_no_class(weights, monkeypatch):
    pairs = [triangles([LEFT, RIGHT], seed) for seed in range(20)]

    def only(kind, image):
        return replace(image, classes=np.where(image.classes == kind, kind, IGNORE))

    assert changed_by_mirroring(ARCHITECTURE.dpm, [only(n % 2, image) for n, image in enumerate(pairs)]) == [
        0,
        1,
    ]
    monkeypatch.setattr("hdpm_core.two_stage.data.mirroring._MOST_BOXES", 84)
    assert changed_by_mirroring(
        ARCHITECTURE.dpm, [only(kind, image) for kind in (0, 1) for image in pairs]
    ) == [0, 1]


def test_one_class_that_is_taken_for_another_does_not_stop_the_mirroring(weights):
    lopsided = [(triangles([LEFT, UP], seed), triangles([UP, UP], seed)) for seed in range(10)]
    images = [replace(image, views=(image.views[0], other.views[1])) for image, other in lopsided]
    assert changed_by_mirroring(ARCHITECTURE.dpm, images) == []


@pytest.mark.parametrize("mirroring", [True, False])
def test_the_user_can_turn_mirroring_off(weights, tmp_path, mirroring):
    given = TrainingData.of(write_shapes(tmp_path).training_images()[:4], CLASSES, hdpm.Monitor())
    settings = hdpm.Settings("quick", mirroring=mirroring)
    job = FitJob(given, settings, hdpm.Monitor(), MemoryStore(), FitState(), FitState(), False, None)
    for image in prepare(job, list(given.records), CLASSES, InputScale(112, 112)).images:
        plain = image.views[0].boxes
        heights = [view.boxes[:, [1, 3]] for view in image.views if not np.allclose(view.boxes, plain)]
        assert sum(np.allclose(each, plain[:, [1, 3]]) for each in heights) == mirroring
