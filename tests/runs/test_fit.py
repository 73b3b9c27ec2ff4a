"""Fitting in memory, and the presets."""

from dataclasses import replace

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.model.fitting import TrainingData
from hdpm_core.model.model_file import save_model
from hdpm_core.model.settings import Settings
from hdpm_core.runs.fit import fit
from tests.runs.small import SETTINGS, model_bytes


def test_fit_writes_nothing_and_gives_the_model_of_a_run(small, unbroken, tmp_path, monkeypatch):
    data = TrainingData.of(small.training_images(), ["fish"], Monitor())
    monkeypatch.setenv("HDPM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("HDPM_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    state = fit(data, SETTINGS)
    assert not list(tmp_path.iterdir())
    assert state.finished == ("fish",) and state.trees["fish"].selection == unbroken.trees["fish"].selection
    save_model(state.model, tmp_path / "model.hdpm")
    assert model_bytes(tmp_path) == model_bytes(unbroken.folder)


def test_the_paper_preset_validates_on_the_val_split_and_has_no_box_head(small, demo):
    records = [replace(image, split="val" if n % 3 == 0 else "train") for n, image in enumerate(small.images)]
    state = fit(TrainingData.of(records, ["fish"], Monitor()), Settings.from_preset("paper", max_depth=2))
    tree, (fish,) = state.trees["fish"], state.model.classes
    val = {record.name for record in records if record.split == "val"}
    assert all(sample.held_out == (sample.image in val) for sample in tree.samples)
    assert fish.box_head is None and fish.vote_calibration is None
    assert fish.nodes[0].dpm is tree.nodes["root"].fit.dpm  # no refit
    dataset = open_dataset(demo.folder)
    assert evaluate(state.model, replace(dataset, images=dataset.split("test")[:15]))["fish"].ap > 40
