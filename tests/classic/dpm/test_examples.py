import numpy as np
import pytest

from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.dpm.packing import pack
from hdpm_core.classic.dpm.search import Query, search
from hdpm_core.classic.dpm.training.examples import as_weights, warped_examples, window_examples, with_weights
from hdpm_core.classic.features.hog import Hog
from hdpm_core.solvers.svm import score_examples
from tests.classic.dpm.twins import WideFeatures, random_component, random_pyramids


@pytest.mark.parametrize(("backbone", "parts"), [(Hog(), 8), (Hog(), 0), (WideFeatures(), 2)])
def test_the_svm_scores_an_example_as_the_search_scored_its_window(backbone, parts):
    rng = np.random.default_rng(0)
    component = random_component(rng, (4, 6), parts, backbone.channels)
    as_bytes, as_floats = random_pyramids(rng, backbone)
    windows = search(as_floats, pack(Dpm((component,)), backbone, exact=True), Query(-np.inf, 1000))
    examples = window_examples(windows, component, as_bytes, backbone)
    assert set(windows["mirrored"]) == {0, 1}
    np.testing.assert_allclose(
        score_examples(examples, as_weights(component, backbone)), windows["score"], atol=1e-3
    )


def test_a_component_survives_the_trip_through_weights():
    component = random_component(np.random.default_rng(1), (5, 4), 8)
    back = with_weights(component, as_weights(component, Hog()), Hog())
    for name in ("root", "parts", "deformation", "offsets"):
        np.testing.assert_allclose(getattr(back, name), getattr(component, name), atol=1e-5)


def test_warping_a_box_that_is_a_window_gives_that_window():
    rng = np.random.default_rng(2)
    component, pyramid = random_component(rng, (3, 4), 0), random_pyramids(rng, Hog())[0]
    box = np.array([[16.0, 16, 48, 40]])
    windows = np.sort(
        search(pyramid, pack(Dpm((component,)), Hog()), Query(-np.inf, 9, box, 0.99)), order="mirrored"
    )
    warped = warped_examples(box[[0, 0]], np.arange(2), (3, 4), pyramid, Hog())
    np.testing.assert_array_equal(warped.cells, window_examples(windows, component, pyramid, Hog()).cells)
