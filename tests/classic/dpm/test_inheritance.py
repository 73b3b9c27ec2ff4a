from dataclasses import replace

import numpy as np

from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.dpm.search import WINDOW
from hdpm_core.classic.dpm.training.examples import as_weights
from hdpm_core.classic.dpm.training.inheritance import ancestors_retrained, prior_weights, suitable_components
from hdpm_core.classic.features.hog import Hog
from tests.classic.dpm.twins import random_component


def components(*shapes):
    rng = np.random.default_rng(0)
    return tuple(random_component(rng, shape, 0) for shape in shapes)


def test_a_node_takes_the_components_that_win_its_boxes_if_they_have_their_shape():
    root = Dpm(components((4, 5), (5, 5), (6, 4)))
    placed = np.zeros((5, 3), WINDOW)
    placed["box"], placed["score"] = (0, 0, 100, 100), np.eye(3)[[2, 2, 2, 0, 0]]
    square, thin = np.tile([0, 0, 100, 90], (5, 1)), np.tile([0, 0, 100, 55], (5, 1))
    assert suitable_components(root, placed, square, 3) == [root.components[2], root.components[0]]
    assert suitable_components(root, placed, square, 1) == [root.components[2]]
    assert suitable_components(root, placed, thin, 3) == []


def test_a_component_is_pulled_towards_its_own_ancestor_and_a_new_one_towards_none():
    first, second, stranger = components((4, 5), (4, 5), (4, 5))
    root, hog = Dpm((first, second)), Hog()
    child = replace(second, root=second.root + 0.3 * stranger.root)
    np.testing.assert_array_equal(prior_weights(child, root, hog).cells, as_weights(second, hog).cells)
    assert not prior_weights(stranger, root, hog).cells.any()


def test_a_node_follows_its_ancestors_however_far_they_drift():
    first, second, stranger, *drifted = components(*[(4, 5)] * 5)
    root, retrained = Dpm((first, second)), Dpm(tuple(drifted))
    child = replace(second, root=second.root + 0.3 * stranger.root)
    assert ancestors_retrained(Dpm((child,)), root, retrained).components == (drifted[1],)
    assert ancestors_retrained(Dpm((stranger,)), root, retrained) is None
