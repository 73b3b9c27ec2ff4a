"""A run as version 1 of the formats stored it. Its files must never change, and must always open whole."""

from pathlib import Path

import pytest

from hdpm_core.data.boxes import Box
from hdpm_core.data.images import read_image
from hdpm_core.model.model_file import load_model
from hdpm_core.review.outliers import rank_outliers
from hdpm_core.runs.run_folder import load_run

FOLDER = Path(__file__).parent / "version-1"


def test_the_run_opens_whole():
    run = load_run(FOLDER)
    tree = run.trees["fish"]
    assert (run.finished, run.settings.max_depth, run.settings.recipe.dpm.parts) == (True, 2, 2)
    assert [
        (n.id, len(n.members), round(n.fit.validation_ap, 2), len(n.fit.sample_log))
        for n in tree.nodes.values()
    ] == [
        ("root", 56, 50, 253),
        ("root.head", 17, 41.67, 98),
        ("root.tail", 39, 36.31, 145),
    ]
    assert tree.selection.node_ids == ("root", "root.tail")
    first = tree.samples[0]
    assert (first.path, first.box, first.held_out) == (
        Path("reef/JPEGImages/train-001.jpg"),
        Box(51, 67, 207, 105),
        True,
    )
    assert rank_outliers(tree)


def test_the_model_finds_what_it_found_when_it_was_saved():
    best, second = load_model(FOLDER / "model.hdpm").detect(read_image(FOLDER / "photo.jpg"), min_score=0.15)[
        :2
    ]
    assert (best.score, second.score) == pytest.approx((0.859, 0.201), abs=0.02)
    assert best.box == pytest.approx((71.9, 62.0, 164.9, 121.6), abs=1)
