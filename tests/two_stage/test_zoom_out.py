import numpy as np
import pytest

from hdpm_core.two_stage.data.zoom_out import is_close_up, zoomed_out
from hdpm_core.two_stage.recipe import DataRecipe


@pytest.mark.parametrize("box", [(30.5, 10, 200, 190), (0, 0, 279, 196)], ids=["with a margin", "filling"])
@pytest.mark.parametrize("seed", range(5))
def test_the_box_follows_its_object_and_no_copy_of_that_is_background(box, seed):
    pixels = np.zeros((196, 280, 3), np.uint8)
    x0, y0, x1, y1 = map(round, box)
    pixels[y0:y1, x0:x1, 0], pixels[y0:y1:2, x0:x1, 1] = 255, 255
    pixels[y0 + 40 : y1 - 40, x0 + 40 : x1 - 40] = 0  # so that the mean colour is not the object's
    picture, (moved,) = zoomed_out(pixels, np.array([box]), DataRecipe(), np.random.default_rng(seed))
    rows, columns = np.nonzero(picture[..., 0] > 200)
    assert picture.shape == pixels.shape and moved[2] - moved[0] < 0.9 * (x1 - x0)
    assert moved == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=1.5)


def test_one_small_box_or_none_makes_no_close_up():
    boxes = np.array([[0, 0, 200, 200], [0, 0, 50, 50]])
    assert [is_close_up(boxes[:count], DataRecipe()) for count in range(3)] == [False, True, False]
