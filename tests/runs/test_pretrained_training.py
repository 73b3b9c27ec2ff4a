"""A small training on real photos and the real weights."""

from dataclasses import replace

import numpy as np
import pytest

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.settings import Settings
from hdpm_core.data.opening import open_dataset
from hdpm_core.dpm.model import Dpm
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.features import tokens
from hdpm_core.io.archive import read_archive, write_archive
from hdpm_core.io.model_file import load_model, save_model
from hdpm_core.pictures.filters import filter_pictures
from hdpm_core.training.runs import train

pytestmark = pytest.mark.usefixtures("weights")
SETTINGS = Settings.from_preset("quick", features="dinov2", max_depth=1)


@pytest.fixture(scope="module")
def cells(shared):
    dataset = open_dataset(shared / "data/bccd")
    return replace(dataset, images=(*dataset.split("train")[:12], *dataset.split("test")[:6]))


@pytest.fixture(scope="module")
def run(cells, downloaded_weights, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HDPM_DATA_DIR", str(downloaded_weights.parents[1]))
        return train(cells, ["WBC", "RBC"], tmp_path_factory.mktemp("run"), SETTINGS)


def test_a_dozen_images_make_a_detector(run, cells):
    curves = evaluate(run.model, cells)
    assert curves["WBC"].ap > 80 and curves["RBC"].ap > 60
    assert run.trees["WBC"].selection.validation_aps[0] > 60


def test_training_again_runs_no_network_and_gives_the_same_model(run, cells, tmp_path, monkeypatch):
    monkeypatch.setattr(tokens, "_compute", None)
    again = train(cells, ["WBC"], tmp_path / "run", SETTINGS).model.classes[0]
    first = run.model.classes[0]
    np.testing.assert_array_equal(
        again.nodes[0].dpm.components[0].root, first.nodes[0].dpm.components[0].root
    )
    np.testing.assert_array_equal(again.box_head.hidden_weights, first.box_head.hidden_weights)


def test_a_model_file_carries_its_projection_and_names_its_weights(run, cells, tmp_path):
    path, image = tmp_path / "cells.hdpm", cells.split("test")[0].read()
    save_model(run.model, path)
    assert load_model(path).detect(image) == run.model.detect(image) != []
    header, arrays = read_archive(path)
    write_archive(path, header | {"weights": header["weights"] | {"sha256": "0"}}, arrays)
    with pytest.raises(HdpmError, match="other weights of 'facebook/dinov2-small'"):
        load_model(path)


def test_the_picture_of_a_node_is_dark_where_its_filter_has_no_weight(run):
    tree = run.trees["WBC"]
    fit = tree.nodes["root"].fit
    (component,) = fit.dpm.components
    root = component.root.copy()
    root[len(root) // 2 :] = 0
    fit = replace(fit, dpm=Dpm((replace(component, root=root),)))
    ((photo, lit),) = filter_pictures(tree, fit, run.folder, Monitor())
    upper, lower = slice(len(photo) // 4), slice(-len(photo) // 4, None)
    assert lit[lower].mean() / photo[lower].mean() < 0.2 < 0.5 < lit[upper].mean() / photo[upper].mean()
