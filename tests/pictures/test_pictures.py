from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from PIL import Image, ImageColor

from hdpm_core.data.boxes import Box
from hdpm_core.model.tree import Node, Sample, Selection, Tree
from hdpm_core.ops.boxes import box_iou
from hdpm_core.ops.detections import Detection
from hdpm_core.pictures.detections import draw_detection_sheet, draw_detections
from hdpm_core.pictures.outliers import draw_outliers
from hdpm_core.pictures.sheet import ACCENT, HIGHLIGHT, shortened, text_width, wrapped
from hdpm_core.pictures.tree import card_places, draw_tree
from hdpm_core.review.outliers import Outlier

RED, GREEN, GREY = "#ff0000", "#00ff00", "#808080"
BOX = Box(60, 40, 100, 70)


def scene(colour):
    image = Image.new("RGB", (160, 120), GREY)
    image.paste(colour, BOX)
    return image


def region(picture, colour):
    """The box around the pixels of exactly this colour, or None."""
    return Image.fromarray((np.asarray(picture) == ImageColor.getrgb(colour)).all(axis=2)).getbbox()


@pytest.fixture
def tree(tmp_path):
    samples = []
    for name, colour in (("red", RED), ("green", GREEN)):
        scene(colour).save(tmp_path / f"{name}.png")
        samples.append(Sample(name, tmp_path / f"{name}.png", True, "0", BOX, held_out=False))
    members = {"root": (0, 1), "root.head": (0,), "root.tail": (1,), "root.head.1": (0,), "root.head.2": (0,)}
    nodes = {node_id: Node(node_id, own, trainable=True) for node_id, own in members.items()}
    return Tree("thing", tuple(samples), nodes, Selection(("root", "root.tail"), (50.0, 60.0)))


def test_cards_never_overlap_and_children_stand_right_of_their_parent(tree):
    cards = card_places(tree)
    assert not any(box_iou(np.array([a]), np.array([b])) for a, b in combinations(cards.values(), 2))
    assert cards["root"].x1 < cards["root.head"].x0 < cards["root.head"].x1 < cards["root.head.2"].x0


def test_a_card_shows_its_own_boxes_and_whether_it_was_selected(tree):
    picture, cards = draw_tree(tree), card_places(tree)
    shown = {
        node_id: {colour for colour in (RED, GREEN, ACCENT) if region(picture.crop(cards[node_id]), colour)}
        for node_id in ("root", "root.head", "root.tail")
    }
    assert shown == {"root": {RED, GREEN, ACCENT}, "root.head": {RED}, "root.tail": {GREEN, ACCENT}}


def test_a_stopped_tree_with_a_lost_image_is_still_drawn(tree):
    tree.samples[0].path.unlink()
    picture = draw_tree(replace(tree, selection=None))
    assert [colour for colour in (RED, GREEN, ACCENT) if region(picture, colour)] == [GREEN]


def outlier(tree, index):
    return Outlier(tree.samples[index], index, "ablated", 0.9, "No node finds it.", "root")


def test_outliers_appear_worst_first_with_the_frame_on_their_box(tree):
    both = draw_outliers(tree, [outlier(tree, 1), outlier(tree, 0)])
    assert region(both, GREEN)[2] < region(both, RED)[0]
    one = draw_outliers(tree, [outlier(tree, 0)])
    assert region(one, HIGHLIGHT) == pytest.approx(region(one, RED), abs=10)
    assert region(draw_outliers(tree, []), HIGHLIGHT) is None


def test_a_detection_is_framed_where_it_lies_on_its_own_image():
    found = [Detection("x", 0.9, BOX, "root", ())]
    single = draw_detections(np.array(scene(RED)), found, {"x": HIGHLIGHT}, calibrated=True)
    sheet = draw_detection_sheet([(np.array(scene(GREEN)), []), (np.array(scene(RED)), found)])
    for picture in (single, sheet):
        left, _, right, bottom = region(picture, RED)
        assert np.take(region(picture, HIGHLIGHT), [0, 2, 3]) == pytest.approx([left, right, bottom], abs=16)


def test_long_text_is_cut_to_its_space():
    lines = wrapped("word " * 100, 12, 200, most_lines=3)
    assert len(lines) == 3
    assert all(150 < text_width(line, 12) <= 200 for line in lines)
    assert lines[-1].endswith("…")
    assert shortened("two\nlines", 12, 200) == "two lines"
