"""A model carries all that decides its detections, and its backbone can be exchanged."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pytest

import hdpm_core as hdpm
from hdpm_core.backbones.backbone import Backbone, imagenet_normalised
from hdpm_core.backbones.catalogue import BACKBONES
from hdpm_core.base.archive import read_archive, write_archive
from hdpm_core.model.detector import FEATURES
from hdpm_core.model.events import LossReport
from hdpm_core.two_stage.architecture import Architecture, DpmSpec, ProposalSpec, RefinerSpec
from tests.two_stage.shapes import CLASSES, draw, write_shapes

RELEASED = Path(__file__).parents[1] / "released/version-4"


@dataclass(frozen=True)
class RandomFilters(Backbone):
    name, weights, strides = "random", (), (16, 8)

    seed: int = 0

    @property
    def channels(self):
        return 400, 112

    def graph(self, pixels, arithmetic):
        rng, planes = np.random.default_rng(self.seed), imagenet_normalised(pixels)
        maps = (
            planes.Conv(rng.normal(0, 1 / stride, (channels, 3, stride, stride)), strides=[stride] * 2)
            for channels, stride in zip(self.channels, self.strides, strict=True)
        )
        return tuple(
            each.Relu().Squeeze([0]).Transpose(perm=[1, 2, 0]).QuantizeLinear(0.05, np.int8(0))
            for each in maps
        )


def test_another_backbone_and_other_networks_train_and_are_stored(tmp_path, monkeypatch):
    monkeypatch.setitem(BACKBONES, "random", RandomFilters())
    monkeypatch.setitem(FEATURES, "random", "two_stage")
    architecture = Architecture(
        RandomFilters(seed=5),
        (64, 32),
        proposals=ProposalSpec(widths=(64, 64), dilations=(1, 2)),
        refiner=RefinerSpec(grid=9, token_channels=32, blocks=("only",), pixel_stride=4),
        dpm=DpmSpec(((2, 64, 0.1),), fine_grid=6, fine_channels=32, part_side=2),
    )
    dataset, events = write_shapes(tmp_path / "shapes"), []
    settings = hdpm.Settings("quick", "random", architecture=architecture)
    run = hdpm.train(dataset, CLASSES, tmp_path / "run", settings, hdpm.Monitor(events.append))
    assert (run.settings, run.model.architecture, run.model.weights) == (settings, architecture, ())
    assert min(accuracy.ap for accuracy in hdpm.evaluate(run.model, dataset).values()) > 80
    assert sorted(found.class_name for found in run.model.detect(draw(100)[0])) == list(CLASSES)

    final = [
        event for event in events if isinstance(event, LossReport) and event.task == "Training on all images"
    ]
    for network in ("proposals", "refiner"):
        first, *_, last = (event for event in final if event.network == network)
        assert last.step == last.steps and list(last.losses) == ["class", "box", "uncertainty"]
        assert last.losses["box"] < first.losses["box"]


def test_a_tuned_default_changes_no_stored_model(weights, tmp_path, monkeypatch):
    model, image = hdpm.load_model(RELEASED / "run"), hdpm.read_image(RELEASED / "shapes/test/24.png")
    hdpm.save_model(model, tmp_path / "saved.hdpm")
    monkeypatch.setitem(BACKBONES, "dinov2", replace(BACKBONES["dinov2"], layers=(2, 4, 6, 8)))
    for path in (RELEASED / "run", tmp_path / "saved.hdpm"):
        assert hdpm.load_model(path).detect(image) == model.detect(image)


@pytest.mark.parametrize("group", ["backbone", "scale", "proposals", "refiner", "dpm", "decision"])
def test_no_field_of_a_stored_architecture_is_filled_in_from_today(tmp_path, group):
    hdpm.save_model(hdpm.load_model(RELEASED / "run"), path := tmp_path / "model.hdpm")
    header, arrays = read_archive(path)
    assert header["architecture"][group].keys() == asdict(Architecture())[group].keys()
    header["architecture"][group].popitem()
    write_archive(path, header, arrays)
    with pytest.raises(hdpm.HdpmError, match="damaged"):
        hdpm.load_model(path)


def test_an_architecture_that_would_read_past_its_maps_is_refused(tmp_path):
    hdpm.save_model(hdpm.load_model(RELEASED / "run"), path := tmp_path / "model.hdpm")
    header, arrays = read_archive(path)
    header["architecture"]["dpm"]["root_grids"] = [[1, 2112, 0.1]]  # as many weights as it has
    write_archive(path, header, arrays)
    with pytest.raises(hdpm.HdpmError, match="no more than their map has"):
        hdpm.load_model(path)
