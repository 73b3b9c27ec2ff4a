from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.box_head.network import GRID, WindowBoxHead
from hdpm_core.classic.box_head.targets import ExampleSource
from hdpm_core.classic.box_head.training import gradient, train_box_head
from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.dpm.training.initialisation import blank_component
from hdpm_core.classic.dpm.training.scenes import Positive, Scene
from hdpm_core.classic.dpm.training.trainer import DpmJob
from hdpm_core.classic.features.hog import Hog
from hdpm_core.classic.features.pyramid_grids import pyramid_grids
from hdpm_core.classic.recipe import DpmSettings
from hdpm_core.ops.boxes import box_iou

HOG = Hog()


def random_box_head(rng):
    return WindowBoxHead(*(rng.normal(0, 0.05, shape) for shape in WindowBoxHead.shapes(32)))


def block(number):
    """A bright block of any shape on dim noise."""
    rng = np.random.default_rng(number)
    image = rng.integers(0, 20, (240, 240, 3), np.uint8)
    (x, y), (width, height) = rng.integers(30, 90, 2), rng.integers(70, 130, 2)
    image[y : y + height, x : x + width] = 200
    pyramid, box = HOG.pyramid(image, 1, 3), np.array([x, y, x + width, y + height], float)
    return Positive(number, Scene(lambda: pyramid, 1, box[None], np.empty((0, 4))), box)


@pytest.fixture(scope="module")
def job():
    positives = [block(number) for number in range(20)]
    return DpmJob(positives, [positive.scene for positive in positives], HOG, DpmSettings(), [0], Monitor())


@pytest.fixture(scope="module")
def blank(job):
    return Dpm((blank_component(job.positives, HOG),))


@pytest.mark.parametrize("exact", [True, False])
def test_grids_are_interpolated_from_the_nearest_level(exact):
    pyramid = HOG.pyramid(
        np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8), 1, 2, exact=exact
    )
    grid = pyramid_grids(pyramid, np.array([[21.0, 30.0, 57.0, 58.0]]), 4, HOG)[0]
    rows, columns = np.meshgrid(30 + 7 * np.arange(0.5, 4), 21 + 9 * np.arange(0.5, 4), indexing="ij")
    level = pyramid.level(2) * (1 if exact else HOG.byte_steps) - HOG.typical
    places = np.stack([rows, columns]) / 8 - pyramid.border - 0.5
    expected = np.stack([map_coordinates(level[..., c], places, order=1) for c in range(32)], axis=2)
    np.testing.assert_allclose(grid, expected, atol=1e-5)


def test_beyond_the_image_there_is_only_the_padding_flag():
    grid = pyramid_grids(block(0).scene.pyramid(), np.array([[-15.0, 0.0, 25.0, 40.0]]), 4, HOG)[0]
    np.testing.assert_allclose(grid[0, :, -1], [1, 0.5, 0, 0])
    assert not grid[:, 0, :-1].any()


def test_a_mirrored_box_head_swaps_left_and_right():
    rng = np.random.default_rng(0)
    box_head, grids = random_box_head(rng), rng.normal(size=(3, GRID, GRID, 32))
    in_mirror = box_head.layers(grids[:, :, ::-1][..., HOG.mirror])[-1]
    np.testing.assert_allclose(box_head.mirrored(HOG.mirror).layers(grids)[-1], in_mirror[:, [2, 1, 0, 3, 4]])


def test_the_gradient_is_the_slope_of_the_loss():
    rng = np.random.default_rng(1)
    box_head, grids = random_box_head(rng), rng.normal(size=(4, GRID, GRID, 32))
    targets = np.column_stack([rng.normal(0, 0.1, (4, 4)), [0.9, 0.6, 0.5, 0.1]])
    counts = np.array([[1, 1, 1, 1, 2]] * 3 + [[0, 0, 0, 0, 2]])

    def loss(index, change):
        errors = np.abs(
            box_head._replace(**{WindowBoxHead._fields[index]: box_head[index] + change}).layers(grids)[-1]
            - targets
        )
        return (counts * np.where(errors < 0.08, errors**2 / 0.16, errors - 0.04)).sum() / 4

    for index, slopes in enumerate(gradient(box_head, grids, targets)):
        change = 1e-8 * rng.normal(size=slopes.shape)
        assert (loss(index, change) - loss(index, -change)) / 2 == pytest.approx(
            (slopes * change).sum(), rel=1e-3, abs=1e-14
        )


def test_a_trained_box_head_moves_boxes_to_new_objects_and_knows_a_miss(job, blank):
    box_head = train_box_head(job, blank, None, 3, lambda _: None)
    for unseen in map(block, range(100, 105)):
        boxes = unseen.box + np.array([[-16, 12, -14, 18], [14, -16, 20, -12], [75, 75, 75, 75]])
        moved, _ = box_head.refine(boxes, unseen.scene.pyramid(), HOG)
        kept, fits = box_head.refine(
            np.array([unseen.box, boxes[2]]), unseen.scene.pyramid(), HOG, move=False
        )
        assert (
            box_iou(boxes[:2], unseen.box[None]).max()
            < 0.65
            < 0.75
            < box_iou(moved[:2], unseen.box[None]).min()
        )
        assert fits[1] < 0.4 < 0.6 < fits[0] and (kept[0] == unseen.box).all()


def test_a_partly_labelled_image_gives_no_example_of_a_miss(job, blank):
    def least_overlap(job):
        return ExampleSource(job, blank, np.random.default_rng(0)).draw(300).targets[:, 4].min()

    assert least_overlap(job) < 0.3
    assert least_overlap(replace(job, negative_scenes=[])) >= 0.5


@pytest.mark.parametrize("kind", ["ignored", "excluded"])
def test_no_box_is_moved_towards_a_difficult_or_excluded_one(job, blank, kind):
    positive = job.positives[0]
    scene = replace(positive.scene, **{kind: positive.scene.objects})
    job = replace(job, positives=[replace(positive, scene=scene)], negative_scenes=[scene])
    assert not ExampleSource(job, blank, np.random.default_rng(0)).draw(300).targets[:, 4].any()
