from dataclasses import replace
from pathlib import Path

import pytest

import hdpm_core as hdpm
from hdpm_core.evaluation import embeddings
from hdpm_core.evaluation.embeddings import SimilarExamples
from hdpm_core.model.inference import Photo

FOLDER = Path(__file__).parents[1] / "released/version-4"


@pytest.fixture
def rings(weights):
    """The default detector, and a tree with two sub-categories."""
    run, shapes = hdpm.load_run(FOLDER / "run"), hdpm.open_dataset(FOLDER / "shapes")
    tree = run.trees["ring"]
    return run.model, replace(
        tree, samples=[replace(s, path=shapes.image(s.image).path) for s in tree.samples]
    )


def test_the_nearest_examples_are_the_box_itself_and_others_of_its_sub_category(rings):
    model, tree = rings
    examples = SimilarExamples.of(model, tree, "root", hdpm.Monitor())
    for leaf in ("root.1", "root.2"):
        members = [tree.samples[index] for index in tree.nodes[leaf].members]
        nearest = examples.nearest(Photo(members[0].path), members[0].box, 8, hdpm.Monitor())
        assert len(nearest) == 8 and nearest[0] == members[0] and set(nearest) <= set(members)


def test_only_so_many_images_are_read_and_those_that_are_gone_are_left_out(rings, monkeypatch, tmp_path):
    (model, tree), gone = rings, tmp_path / "gone.png"
    monkeypatch.setattr(embeddings, "_MOST_IMAGES", 4)
    examples = SimilarExamples.of(model, tree, "root", hdpm.Monitor())
    assert (len({sample.image for sample in examples.samples}), examples.members) == (4, 46)
    assert examples.nearest(Photo(gone), tree.samples[0].box, 8, hdpm.Monitor()) == []
    tree = replace(tree, samples=[replace(sample, path=gone) for sample in tree.samples])
    assert SimilarExamples.of(model, tree, "root", hdpm.Monitor()).samples == ()
