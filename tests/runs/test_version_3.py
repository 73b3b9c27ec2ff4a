"""A run whose nodes vote, in version 3 of the formats. Its files must never change, and always open."""

from pathlib import Path

import pytest

from hdpm_core.data.images import read_image
from hdpm_core.model.model_file import load_model
from hdpm_core.runs.run_folder import load_run

FOLDER = Path(__file__).parent / "version-3"


def test_the_run_opens_whole():
    run = load_run(FOLDER)
    tree = run.trees["fish"]
    assert (run.finished, run.settings.recipe.small_node) == (True, True)
    assert (run.settings.recipe.selection, run.settings.recipe.fusion) == ("prune", "vote")
    assert (len(tree.nodes), len(tree.selection.node_ids)) == (9, 8)
    assert len(tree.nodes["root.tail.small"].members) == 27


def test_an_earlier_run_keeps_the_method_that_it_began_with():
    settings = load_run(FOLDER.parent / "version-1").settings
    assert (settings.recipe.selection, settings.recipe.fusion, settings.recipe.small_node) == (
        "greedy",
        "max",
        False,
    )


def test_the_model_finds_what_it_found_when_it_was_saved():
    found = load_model(FOLDER / "model.hdpm").detect(read_image(FOLDER.parent / "version-1/photo.jpg"))
    assert [each.node_id for each in found] == ["root.tail.small", "root.head.2", "root.tail.1"]
    assert found[2].score == pytest.approx(0.9992, abs=0.0002)
    assert found[0].box == pytest.approx((71.1, 65.9, 162.2, 122.8), abs=0.5)
