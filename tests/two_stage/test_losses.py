import numpy as np
import pytest

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.data.targets import IGNORE
from hdpm_core.two_stage.architecture import ProposalSpec
from hdpm_core.two_stage.data.views import LabelledViews, View
from hdpm_core.two_stage.networks.losses import BACKGROUND, IGNORED, assign, proposal_losses, refiner_losses
from hdpm_core.two_stage.recipe import ProposalRecipe, RefinerRecipe


def targets_of(boxes, classes, complete, side):
    boxes = np.array(boxes, np.float32)
    image = LabelledViews(
        (View(FeatureMaps(None, None, None), boxes),), np.array(classes), np.array(complete)
    )
    return assign(image, boxes, np.ones((side, side), bool), ProposalRecipe())


def dense(outputs, targets, detached=None):
    gradient = np.zeros_like(outputs)
    return proposal_losses(outputs, targets, ProposalSpec(), ProposalRecipe(), gradient, detached), gradient


def assert_is_gradient(losses_of, outputs):
    """Each output moves one loss: edges the box's, errors the uncertainty, and logits the class's."""
    gradient = losses_of(outputs)[1]
    assert all(np.abs(part).max() > 0.01 for part in np.split(gradient, [4, 8], axis=-1))
    for place in np.ndindex(outputs.shape):
        step = np.zeros_like(outputs)
        step[place] = 1e-6
        slopes = (losses_of(outputs + step)[0] - losses_of(outputs - step)[0]) / 2e-6
        expected = gradient[place] * np.eye(3)[[1, 2, 0][min(place[-1] // 4, 2)]]
        assert slopes == pytest.approx(expected, rel=1e-4, abs=1e-6), place


def test_the_proposals_gradient_is_that_of_their_losses(rng):
    targets = targets_of([[0.5, 1, 4.2, 4], [3, 3.5, 6, 6], [4, 0, 6, 1]], [0, 1, IGNORE], [True, False], 6)
    outputs = rng.normal(np.repeat([1, -2.5, -1], [4, 4, 2]), 1, (6, 6, 10))
    assert_is_gradient(lambda moved: dense(moved, targets, outputs), outputs)


def test_the_refiners_gradient_is_that_of_its_losses(rng):
    outputs = rng.normal(np.repeat([0, -4, 0], [4, 4, 3]), np.repeat([0.05, 1, 2], [4, 4, 3]), (12, 11))
    shifts, members = rng.normal(0, 0.05, (12, 4)), rng.random((12, 3)) < 0.4
    assert_is_gradient(
        lambda moved: refiner_losses(moved, shifts, members, RefinerRecipe(), outputs), outputs
    )


def test_a_small_box_keeps_its_cells_within_a_large_one_and_beside_a_region_to_ignore():
    boxes = [[0, 0, 12, 12], [5, 5, 7, 7], [10, 0, 16, 4], [14.1, 14.1, 14.3, 14.3]]
    owners = targets_of(boxes, [0, 1, IGNORE, 1], [True, True], 16).owners
    places = (2, 2), (5, 5), (1, 11), (1, 14), (10, 14), (14, 14)
    assert [owners[place] for place in places] == [0, 1, 0, IGNORED, BACKGROUND, 3]


def test_an_image_gives_background_only_for_the_classes_that_it_is_complete_for():
    _, gradient = dense(np.zeros((6, 6, 10), np.float32), targets_of([[0, 0, 2, 2]], [1], [True, False], 6))
    assert gradient[5, 5, -2] > 0
    assert gradient[5, 5, -1] == 0
    assert gradient[0, 0, :4].any()
