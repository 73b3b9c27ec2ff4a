import cv2
import numpy as np
import pytest

import hdpm_core
from hdpm_core.data.boxes import Box, iou
from hdpm_core.segmentation import sam_graph
from hdpm_core.segmentation.class_style import ClassStyle
from hdpm_core.segmentation.clicks import PreparedImage
from hdpm_core.segmentation.sam import Embedding

pytestmark = pytest.mark.usefixtures("weights")
SIZE = 1200, 800
PLATE, YOLK, CRUMB = Box(100, 150, 600, 650), Box(290, 340, 410, 460), Box(1000, 600, 1028, 616)


@pytest.fixture(scope="module")
def table():
    image = np.random.default_rng(0).normal((60, 90, 120), 4, (*SIZE[::-1], 3)).astype(np.uint8)
    for box, ink in ((PLATE, (235, 235, 235)), (YOLK, (250, 170, 20)), (CRUMB, (230, 60, 40))):
        cv2.ellipse(
            image, (((box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2), (box.width, box.height), 0), ink, -1
        )
    return image


@pytest.fixture(scope="module")
def prepared(table, downloaded_weights):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HDPM_DATA_DIR", str(downloaded_weights.parents[1]))
        return PreparedImage(table)


def test_the_graphs_agree_with_the_reference(shared):
    image = hdpm_core.read_image(shared / "reference/hog-input.png")
    expected = np.load(shared / "reference/sam2-expected.npz")
    embedding = Embedding(image, Box(0, 0, 512, 512))
    for name, points, kinds in (
        ("point", [(256, 256)], [sam_graph.CLICK]),
        ("box", [(100, 120), (400, 420)], [sam_graph.TOP_LEFT, sam_graph.BOTTOM_RIGHT]),
    ):
        logits, scores = embedding.decode(points, kinds)
        np.testing.assert_allclose(logits[1:], expected[f"{name}_masks"], atol=0.02)
        np.testing.assert_allclose(scores[1:], expected[f"{name}_scores"], atol=1e-4)


def test_the_whole_image_is_not_offered_for_a_class_of_small_objects(prepared):
    def largest(style):
        return max((box.area for box in prepared.offers(850, 250, style).boxes), default=0) / np.prod(SIZE)

    assert largest(ClassStyle()) > 0.8 > largest(ClassStyle.of(5 * [(YOLK, SIZE)]))


def test_a_click_from_python_offers_the_part_and_the_whole(table):
    boxes = hdpm_core.boxes_at(table, 350, 400)
    assert len(boxes) <= 3 and all(isinstance(box, Box) for box in boxes)
    assert all(max(iou(box, wanted) for box in boxes) > 0.75 for wanted in (PLATE, YOLK))


@pytest.mark.parametrize(
    ("image", "x", "cause"),
    [(np.zeros((9, 9, 3), np.uint8), x, "outside") for x in (-1, 10, np.nan)]
    + [(np.zeros((3, 9, 9)), 1, "channels first"), ("a.jpg", 1, "not a path")],
)
def test_bad_input_is_named(image, x, cause):
    with pytest.raises(hdpm_core.HdpmError, match=cause):
        hdpm_core.boxes_at(image, x, 1)


@pytest.mark.parametrize("wanted", [PLATE, YOLK])
def test_the_first_offer_is_like_the_classs_boxes(prepared, wanted):
    style = ClassStyle.of(5 * [(wanted, SIZE)])
    assert iou(prepared.offers(350, 400, style).boxes[0], wanted) > 0.75


def test_offers_take_on_the_users_margins(prepared):
    loose = Box(*np.add(PLATE, [-50, 0, 50, 0]))
    style = ClassStyle.of(3 * [(loose, SIZE)], 3 * [prepared.margins_of(loose)])
    assert prepared.offers(350, 400, style).boxes[0] == pytest.approx(loose, abs=2)


def test_a_small_object_is_looked_at_in_a_crop(prepared):
    view = prepared.offers(1014, 608).better_view
    assert view.width <= SIZE[0] / 4 and view.x0 < CRUMB.x0 < CRUMB.x1 < view.x1
    assert prepared.boxes_at(1014, 608)[0] == pytest.approx(CRUMB, abs=5)
    assert prepared.has(view)


def test_a_rough_box_snaps_to_its_object(prepared):
    (box,) = prepared.snap(Box(60, 200, 680, 700)).boxes
    assert iou(box, PLATE) > 0.85


def test_a_reduced_copy_gives_boxes_in_the_files_pixels(table):
    reduced = PreparedImage(table[::2, ::2], SIZE)
    assert reduced.boxes_at(1014, 608)[0] == pytest.approx(CRUMB, abs=7)
