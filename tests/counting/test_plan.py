import json

import cv2
import numpy as np
import pytest

from hdpm_core.base.errors import HdpmError
from hdpm_core.counting.counts import Correction, corrected, count_image
from hdpm_core.counting.plan import Line, Plan, Rule, Zone, load_plan, save_plan
from hdpm_core.data.boxes import Box
from tests.counting.scenes import boxes_at


@pytest.mark.parametrize(
    ("text", "holds"),
    [("nut=4", True), ("nut == 3", False), ("=bolt = 0", True), ("nut != 4", False), ("nut<=4", True),
     ("nut < 4", False), ("any >= 5", True), ("any > 5", False), ("wing nut = 1", True), ("gone = 0", False)],
)  # fmt: skip
def test_rules(text, holds):
    assert Rule.parse(text).holds({"nut": 4, "=bolt": 0, "wing nut": 1}) == holds


def test_a_polygon_holds_what_opencv_says():
    random = np.random.default_rng(0)
    for corners in random.uniform(0, 100, (10, 7, 2)).astype(np.float32):
        points = random.uniform(0, 100, (50, 2))
        expected = [cv2.pointPolygonTest(corners, point, False) > 0 for point in points.tolist()]
        assert Zone("a", tuple(map(tuple, corners))).holds(points, (100, 100)).tolist() == expected


def test_zones_restrict_a_count_and_follow_the_size_of_the_picture():
    plan = Plan(zones=(Zone("a", ((0, 0), (50, 50)), (100, 100)), Zone("b", ((40, 0), (60, 50)), (100, 100))))
    count = count_image(boxes_at([(20, 20), (90, 90), (110, 90), (150, 20)]), (200, 200), plan)
    assert count.counts == {"nut": 3, "=bolt": 0} and count.zones == {"a": 2, "b": 2}


def test_a_correction_holds_whatever_the_model_finds_there():
    fixes = [Correction("nut", Box(0, 0, 40, 40), False), Correction("nut", Box(82, 80, 122, 120), True)]
    for found in (boxes_at([(21, 20), (100, 100)], 0.3), boxes_at([])):
        (only,) = corrected(found, fixes).to_list()
        assert (only.box, only.score) == (fixes[1].box, 1)


def test_a_plan_is_read_as_it_was_written(tmp_path):
    zone, line = Zone("é", ((0, 0), (9, 0), (4.5, 9)), (10, 10)), Line.of_voc("gate", [5, 1, 5, 10])
    plan = Plan((Rule("=bolt", ">=", 2),), (zone,), (line,), {"nut": 0.3})
    save_plan(plan, file := tmp_path / "plan.json")
    assert load_plan(file) == plan and json.loads(file.read_text())["lines"][0]["points"] == [5, 1, 5, 10]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "Update HDPM"),
        ({"rule": ["nut = 1"]}, "'rule'"),
        ({"rules": ["nut"]}, "'nut'"),
        ({"lines": [{"name": "a", "points": [1, 1, 1, 1]}]}, "two ends"),
        ({"zones": [{"name": "a", "points": [1, 1, 9, 9], "size": [0, 4]}]}, "size"),
        ({"zones": [{"name": "a", "points": [1, 1, 9, 9]}] * 2}, "name of its own"),
    ],
)
def test_a_bad_plan_is_explained(tmp_path, change, words):
    (file := tmp_path / "plan.json").write_text(json.dumps({"format": "hdpm-plan", "version": 1} | change))
    with pytest.raises(HdpmError, match=words):
        load_plan(file)
