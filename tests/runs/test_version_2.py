"""A run on pretrained features, in version 2 of the formats. Its files must never change, and always open."""

from pathlib import Path

import pytest

from hdpm_core.classic.files import read_backbone
from hdpm_core.data.images import read_image
from hdpm_core.model.model_file import load_model
from hdpm_core.runs.run_folder import load_run

FOLDER = Path(__file__).parent / "version-2"


def test_the_run_opens_whole():
    run = load_run(FOLDER)
    tree = run.trees["fish"]
    root = tree.nodes["root"]
    assert (run.finished, run.settings.features, run.settings.recipe.dpm.box_head_rounds) == (
        True,
        "dinov2",
        6,
    )
    assert (len(root.members), round(root.fit.validation_ap), len(root.fit.sample_log)) == (23, 83, 89)
    assert tree.other_images == ("train-004", "train-010", "train-015", "train-016")
    assert root.fit.box_head and read_backbone(FOLDER) == run.model.backbone


def test_the_model_finds_what_it_found_when_it_was_saved(weights):
    found = load_model(FOLDER / "model.hdpm").detect(
        read_image(FOLDER.parent / "version-1/photo.jpg"), min_score=0.8
    )
    assert [each.score for each in found] == pytest.approx([0.945, 0.94], abs=0.02)
    assert min(each.box for each in found) == pytest.approx((71.1, 65.0, 156.7, 122.9), abs=1)
