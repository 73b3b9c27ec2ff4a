"""Among more images without a box than it has room for, training takes those that fool it."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

import hdpm_core as hdpm
from hdpm_core.model.fitting import TrainingData
from hdpm_core.runs.fit import fit
from hdpm_core.two_stage.data.views import LabelledViews, ObjectSampler, View
from hdpm_core.two_stage.recipe import Schedule, TuningRecipe
from hdpm_core.two_stage.tuning import stage
from hdpm_core.two_stage.tuning.training import Tuner
from tests.data.making import annotation_xml, write
from tests.two_stage.shapes import SIZE, write_shapes

EMPTY, FOOLING = 30, 3


def write_empty(folder, number):
    """The first few have an octagon, which is neither a disc nor a square."""
    rng = np.random.default_rng(100 + number)
    image = Image.fromarray(rng.integers(60, 160, (6, 8, 3), np.uint8)).resize(SIZE, Image.BICUBIC)
    if number < FOOLING:
        ImageDraw.Draw(image).regular_polygon((30 + 20 * number, 30, 15), 8, 0, "white", "black")
    write(folder / f"empty{number}.xml", annotation_xml(size=SIZE))
    image.save(folder / f"empty{number}.png")


@pytest.mark.slow
def test_the_fooling_images_join_training_and_a_later_fit_remembers_them(tmp_path, weights, monkeypatch):
    for number in range(EMPTY):
        write_empty(tmp_path / "train", number)
    data = TrainingData.of(write_shapes(tmp_path).training_images(), ["disc", "square"], hdpm.Monitor())
    usual, events = hdpm.Settings("quick", "mobilenet").recipe.data, []
    settings = hdpm.Settings(
        "quick",
        "mobilenet",
        data=replace(usual, room_for_empty=(0, 0), hard_tokens=5 * 500),
        schedule=Schedule(fixed_steps=(60, 30)),
        tuning=TuningRecipe(usual_steps=1, batch=1, canvas_side=6),
    )
    fooling = {record.name for record in data.records if record.path.stem in ("empty0", "empty1", "empty2")}
    tuned_on = []
    monkeypatch.setattr(stage, "Tuner", lambda *given: tuned_on.extend(given[3]) or Tuner(*given))
    first = fit(data, settings)
    assert sum(not len(image.classes) for image in tuned_on) >= FOOLING
    assert len(fooling) == FOOLING and fooling <= set(first.trees["disc"].other_images)
    assert len(first.trees["disc"].other_images) <= 5

    unsearched = replace(settings.recipe.data, searched_empty_tokens=0)
    again = fit(data, replace(settings, data=unsearched), warm_start=first)
    assert fooling <= set(again.trees["disc"].other_images) and again.history.folds == first.history.folds

    fewer = [record for record in data.records if record.name != min(fooling)]
    fit(
        TrainingData.of(fewer, data.class_names, hdpm.Monitor()),
        settings,
        hdpm.Monitor(events.append),
        warm_start=first,
    )
    assert any("this run does not use" in event.message for event in events if isinstance(event, hdpm.Notice))


def test_crops_of_the_background_seek_out_known_false_detections(rng):
    view = View(None, np.zeros((2, 4), np.float32))
    view.__dict__["extent"] = np.array([200, 100], np.float32)
    dismissed = (0, np.array([10, 20, 12, 22])), (1, np.array([50, 50, 52, 52]))
    sampler = ObjectSampler([LabelledViews((view,), np.array([0, 1]), np.array([True, False]), dismissed)])
    points = [tuple(sampler.any_place(rng)[2]) for _ in range(400)]
    assert 160 < points.count((11, 21)) < 240 and (51, 51) not in points  # where nothing is background
