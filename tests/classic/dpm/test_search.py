import numpy as np
import pytest

from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.dpm.packing import pack
from hdpm_core.classic.dpm.search import Query, search
from hdpm_core.classic.features.hog import Hog
from hdpm_core.ops.boxes import box_iou
from tests.classic.dpm.twins import WideFeatures, random_component, random_pyramids, slow_score

EVERYTHING = Query(-np.inf, 2000)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    ("backbone", "shape", "parts"), [(Hog(), (4, 7), 8), (Hog(), (9, 3), 0), (WideFeatures(), (5, 5), 3)]
)
def test_scores_and_part_placements_agree_with_their_twin(backbone, shape, parts, exact):
    rng = np.random.default_rng(0)
    component = random_component(rng, shape, parts, backbone.channels)
    as_bytes, as_floats = random_pyramids(rng, backbone)
    windows = search(
        as_floats if exact else as_bytes, pack(Dpm((component,)), backbone, exact=exact), EVERYTHING
    )

    outermost = [pick(windows[axis]) for axis in "xy" for pick in (np.argmin, np.argmax)]
    for window in windows[[*outermost, *rng.choice(len(windows), 6)]]:
        score, shifts = slow_score(as_floats, component, backbone, window)
        assert window["score"] == pytest.approx(score, abs=1e-4 if exact else 0.06)
        if exact:
            assert [tuple(shift) for shift in window["shifts"][:parts].tolist()] == shifts


@pytest.fixture(scope="module")
def scene():
    rng = np.random.default_rng(1)
    packed = pack(Dpm((random_component(rng, (4, 5), 8), random_component(rng, (6, 3), 8))), Hog())
    pyramid = random_pyramids(rng, Hog())[0]
    return pyramid, packed, search(pyramid, packed, EVERYTHING)


def test_a_limit_keeps_the_best_of_each_component(scene):
    pyramid, packed, everything = scene
    windows = search(pyramid, packed, Query(-np.inf, 7))
    for index in range(2):
        expected = everything[everything["component"] == index][:7]
        np.testing.assert_array_equal(windows[windows["component"] == index], expected)


@pytest.mark.parametrize(("least", "most"), [(0.5, 1.0), (0.0, 0.2)])
def test_overlap_bounds_pick_the_same_windows_as_filtering_all(scene, least, most):
    pyramid, packed, everything = scene
    boxes = np.array([[0, 10, 41, 43.0], [50, 5, 96, 64]])
    overlap = box_iou(everything["box"], boxes).max(axis=1)
    expected = everything[(least <= overlap) & (overlap <= most)]
    assert 0 < len(expected) < len(everything)
    np.testing.assert_array_equal(search(pyramid, packed, Query(-np.inf, 2000, boxes, least, most)), expected)


def test_peaks_are_the_windows_that_no_neighbour_beats(scene):
    pyramid, packed, everything = scene
    same_map = np.all(
        [everything[key][:, None] == everything[key] for key in ("component", "mirrored", "level")], 0
    )
    near = np.all([np.abs(everything[key][:, None] - everything[key]) <= 1 for key in "xy"], axis=0)
    beaten = (same_map & near & (everything["score"][:, None] < everything["score"])).any(axis=1)
    peaks = search(pyramid, packed, EVERYTHING._replace(peaks_only=True))
    np.testing.assert_array_equal(peaks, everything[~beaten])


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (200, 9), (17, 17)])
def test_windows_in_tiny_and_thin_images_are_real_boxes(scene, size):
    pyramid = Hog().pyramid(np.full((*size, 3), 90, np.uint8), 1, 2)
    boxes = search(pyramid, scene[1], EVERYTHING)["box"]
    assert ((boxes[:, :2] >= 0) & (boxes[:, :2] < boxes[:, 2:]) & (boxes[:, 2:] <= size[::-1])).all()
