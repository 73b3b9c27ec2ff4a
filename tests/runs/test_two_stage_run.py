"""What surrounds the default detector: its run folder, its progress, its review and starting from it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.model.events import ModelSaved, RunProgress
from hdpm_core.model.fitting import FitState, TrainingData
from hdpm_core.model.settings import Settings
from hdpm_core.review.gathering import gather_evidence, load_evidence
from hdpm_core.review.queue import Queue
from hdpm_core.review.suspects import Kind
from hdpm_core.runs.checkpoints import parent_state
from hdpm_core.runs.run_folder import load_run
from hdpm_core.runs.training import train
from hdpm_core.two_stage.data.sampling import choose_images
from hdpm_core.two_stage.head_training import HeadTraining
from hdpm_core.two_stage.history import HeadHistory
from hdpm_core.two_stage.model import TwoStageModel
from tests.review import shapes as planted

pytestmark = pytest.mark.usefixtures("weights")


@pytest.fixture
def run(two_stage, tmp_path):
    return load_run(shutil.copytree(two_stage.run.folder, tmp_path / "run"))


def test_by_default_every_class_is_trained_with_a_first_model_on_the_way(two_stage):
    run, events = two_stage.run, two_stage.events
    assert (
        run.finished and isinstance(run.model, TwoStageModel) and run.model.class_names == ("cross", "ring")
    )
    shares = [event.done for event in events if isinstance(event, RunProgress)]
    assert shares == sorted(shares) and shares[0] < 0.1 and shares[-1] == pytest.approx(1)
    first_model = next(place for place, event in enumerate(events) if isinstance(event, ModelSaved))
    assert any(isinstance(event, RunProgress) for event in events[first_model:])


def test_the_review_examines_once_the_images_that_training_did_not_see(two_stage, run, monkeypatch):
    seen, maps_of = [], TwoStageModel.maps_of_resized
    monkeypatch.setattr(
        TwoStageModel, "maps_of_resized", lambda *arguments: seen.append(1) or maps_of(*arguments)
    )
    at_once = Queue(run, load_evidence(run, two_stage.dataset)).ranked(two_stage.dataset)
    assert not seen and planted.RELABELLED in {each.image for each in at_once}
    queue = Queue(run, gather_evidence(run, two_stage.dataset)).ranked(two_stage.dataset)
    assert Queue(run, gather_evidence(run, two_stage.dataset)).ranked(two_stage.dataset) == queue
    assert len(seen) == len(two_stage.dataset.split("test")) == 3
    raised = {(each.image, each.kind) for each in queue[:8]}
    assert {(planted.RELABELLED, Kind.WRONG_CLASS), (planted.DROPPED_IN_TEST, Kind.MISSING)} <= raised


def test_an_unfinished_run_is_not_reviewed(two_stage, run):
    header = json.loads((run.folder / "run.json").read_text())
    (run.folder / "run.json").write_text(json.dumps(header | {"finished_classes": 0}))
    with pytest.raises(HdpmError, match="Resume its training"):
        gather_evidence(load_run(run.folder), two_stage.dataset)


def test_a_run_starts_from_its_parents_model_or_says_why_not(two_stage, run):
    images = two_stage.dataset.training_images()

    def start(parent, **changes):
        told, header = [], replace(two_stage.run.header, parent=parent, **changes)
        data = TrainingData.of(images, header.class_names, Monitor())
        model = parent_state(header, data, FitState(), Monitor(told.append)).model
        assert (model is None) == bool(told)
        return told[0].message if told else model

    own = two_stage.run.folder
    assert isinstance(start(own), TwoStageModel)
    assert "other settings" in start(own, settings=Settings())
    assert "earlier release" in start(Path(__file__).parents[1] / "released/run")
    (run.folder / "head-history.zip").write_bytes(b"damaged")
    assert "head-history.zip" in start(run.folder)
    (run.folder / "model.hdpm").unlink()
    assert "afresh" in start(run.folder)


@pytest.fixture
def train_again(two_stage, tmp_path, monkeypatch):
    """It gives the new run, whether its head goes on from the earlier one, and the notices."""
    monkeypatch.setattr(HeadTraining, "_steps", lambda *_: [1, 1])

    def again(dataset):
        parent, events = two_stage.run, []
        monitor = Monitor(events.append)
        run = train(dataset, None, tmp_path / "again", parent.settings, monitor, start_from=parent.folder)
        weights = [each.model.head.proposals.parameters["tokens"].ravel() for each in (parent, run)]
        told = " ".join(event.message for event in events if isinstance(event, Notice))
        return run, np.corrcoef(weights)[0, 1] > 0.9, told

    return again


def test_an_image_that_has_become_a_test_image_is_unknown_to_the_new_model(two_stage, train_again):
    first = two_stage.dataset.training_images()[0]
    images = tuple(replace(e, split="test") if e is first else e for e in two_stage.dataset.images)
    _, goes_on, told = train_again(replace(two_stage.dataset, images=images))
    assert not goes_on and "this run does not use" in told


def test_an_image_that_a_run_passes_over_keeps_its_fold(two_stage, train_again, monkeypatch):
    def first_twenty(*arguments):
        records, scale = choose_images(*arguments)
        return records[:20], scale

    monkeypatch.setattr("hdpm_core.two_stage.fit.choose_images", first_twenty)
    run, goes_on, _ = train_again(two_stage.dataset)
    before, after = (HeadHistory.read(each.folder, each.model) for each in (two_stage.run, run))
    assert goes_on and len(after.labels) < len(before.labels) and after.folds == before.folds
