import json
from dataclasses import asdict, replace
from itertools import permutations

import pytest

import hdpm_core as hdpm
from hdpm_core.model.detector import FEATURES
from hdpm_core.model.settings import PRESETS
from hdpm_core.runs.migrations import stored_settings
from hdpm_core.runs.run_folder import RunHeader
from hdpm_core.two_stage.architecture import Architecture
from hdpm_core.two_stage.recipe import RefinerRecipe


@pytest.mark.parametrize("features", [None, "hog", "dinov2"])
@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_is_the_same_however_it_is_named_and_after_storing(preset, features):
    settings = hdpm.Settings(preset=preset, features=features)
    assert settings == hdpm.Settings.from_preset(preset, features=features)
    stored = json.loads(json.dumps(asdict(settings) | {"detector": settings.recipe.detector}))
    assert stored_settings(stored, 5) == settings


def test_a_preset_supplies_what_is_not_given():
    quick, paper = hdpm.Settings(preset="quick"), hdpm.Settings(preset="paper")
    assert (quick.features, quick.max_depth, quick.recipe.schedule.step_scale) == ("dinov2", 3, 0.4)
    assert (paper.features, paper.max_depth, paper.recipe.fusion) == ("hog", 8, "max")
    assert (quick.detector.joint, paper.detector.joint) == (True, False)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"preset": "qiuck"}, "no preset 'qiuck'"),
        ({"preset": "live"}, "no preset 'live'"),
        ({"features": "sift"}, "features called 'sift'"),
        ({"max_depth": 0}, "depth must be 1 to 8"),
        ({"max_depth": 2.5}, "depth must be 1 to 8"),
        ({"seed": "1"}, "whole number"),
        ({"features": "hog", "mirroring": False}, "mirrored pairs"),
        ({"ablation": "none"}, "True or False"),
        ({"fusion": "max"}, "'dinov2' has no setting called fusion"),
        ({"features": "hog", "refiner": RefinerRecipe()}, "'hog' has no setting called refiner"),
        ({"schedule": 3}, "schedule must be a Schedule"),
        ({"features": "mobilenet", "architecture": Architecture()}, "not the one called 'mobilenet'"),
        ({"features": "hog", "fusion": "mean"}, "vote or max"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(given, cause):
    with pytest.raises(hdpm.HdpmError, match=cause):
        hdpm.Settings(**given)


@pytest.mark.parametrize(("before", "after"), list(permutations(FEATURES, 2)))
def test_the_recipe_follows_features_that_are_replaced(before, after):
    assert replace(hdpm.Settings(features=before), features=after) == hdpm.Settings(features=after)


def test_the_same_choices_go_on_with_a_run_whose_preset_has_been_tuned_since():
    earlier = RunHeader(None, ("cat",), hdpm.Settings(refiner=RefinerRecipe(jitter=0.2)), "digest")
    assert earlier.settings_for(hdpm.Settings()) == earlier.settings
    assert replace(earlier, custom=True).settings_for(hdpm.Settings()) == hdpm.Settings()
    for other in (hdpm.Settings(seed=1), hdpm.Settings(refiner=RefinerRecipe(jitter=0.3))):
        assert earlier.settings_for(other) == other


@pytest.mark.parametrize("zoom", [0, -1, float("nan"), float("inf"), "2", None])
def test_a_zoom_that_is_no_positive_number_is_refused(zoom):
    with pytest.raises(hdpm.HdpmError, match="zoom must be above 0"):
        hdpm.DetectOptions(zoom=zoom)


@pytest.mark.parametrize("score", [float("nan"), "0.5"])
def test_a_lowest_score_that_is_no_number_is_refused(score):
    with pytest.raises(hdpm.HdpmError, match="must be a number"):
        hdpm.DetectOptions(min_score=score)
