"""Detection with voc-release5's own models, against its own output."""

import csv
from collections import defaultdict

import numpy as np
import pytest

from hdpm_core.data.boxes import Box
from hdpm_core.data.images import read_image
from hdpm_core.model.model_file import load_model, save_model
from hdpm_core.ops.boxes import box_iou


def released(shared, name):
    return load_model(shared / f"reference/models/{name}_final.mat")


def photo(shared, name):
    return read_image(shared / f"data/voc-mini/JPEGImages/{name}.jpg")


@pytest.mark.parametrize("kind", ["window", "regressed"])
@pytest.mark.parametrize("class_name", ["bicycle", "cat", "diningtable"])
def test_exact_detection_gives_the_reference_rows_and_no_others(shared, class_name, kind):
    rows = defaultdict(list)
    for row in csv.DictReader((shared / "reference/detections.csv").read_text().splitlines()):
        if (row["class"], row["boxes"]) == (class_name, kind):
            rows[row["image"]].append(row)
    assert rows
    model = released(shared, class_name)
    for image, expected in rows.items():
        found = model.detect(
            photo(shared, image), min_score=-0.9, exact=True, box_regression=kind == "regressed"
        )
        boxes = [
            Box.from_voc(*(float(row[edge]) for edge in ("xmin", "ymin", "xmax", "ymax"))) for row in expected
        ]
        assert [d.score for d in found] == pytest.approx([float(row["score"]) for row in expected], abs=0.001)
        assert (box_iou(np.array([d.box for d in found]), np.array(boxes)).diagonal() > 0.99).all()


def test_the_default_mode_finds_the_same_best_box(shared):
    model, image = released(shared, "bicycle"), photo(shared, "009135")
    fast, exact = (model.detect(image, exact=exact)[0] for exact in (False, True))
    assert fast.score == pytest.approx(exact.score, abs=0.02)
    assert fast.box == pytest.approx(exact.box, abs=2)
    assert len(fast.parts) == 8


def test_a_model_with_an_extra_octave_finds_a_person_smaller_than_its_root(shared):
    model, image = released(shared, "inriaperson"), photo(shared, "001403")
    large, small = (model.detect(image[::step, ::step])[0] for step in (1, 2))
    assert small.box.height < 15 * 8 * 0.7
    assert box_iou(np.array([large.box]), 2 * np.array([small.box]))[0, 0] > 0.7


def test_a_released_model_can_be_saved_in_our_format(shared, tmp_path):
    model, image = released(shared, "cat"), photo(shared, "000401")
    save_model(model, tmp_path / "cat.hdpm")
    assert load_model(tmp_path / "cat.hdpm").detect(image) == model.detect(image) != []
