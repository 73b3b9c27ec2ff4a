import pytest

from hdpm_app import launch
from hdpm_app.cli import demo as command
from hdpm_app.cli import training_output
from hdpm_core.backbones.weights import LABELLING_WEIGHTS, SAM, missing
from hdpm_core.base.errors import Stopped
from hdpm_core.demo import dataset


@pytest.mark.parametrize(("online", "features"), [(True, "dinov2"), (False, "hog")])
def test_the_default_detector_is_shown_if_its_weights_can_be_had(
    hdpm, hub, demo, tmp_path, monkeypatch, online, features
):
    def train(_dataset, _names, _out, settings, *_, **__):
        begun.append(settings.features)
        raise Stopped

    begun, hub.online = [], online
    monkeypatch.setattr(dataset, "draw_demo", lambda *_, **__: demo)
    monkeypatch.setattr(training_output, "train", train)
    result = hdpm("demo", "--headless", "--out", tmp_path)
    assert begun == [features] and "135 MB" in result.err and ("uses HOG" in result.err) != online


@pytest.mark.parametrize("online", [True, False])
def test_the_weights_are_fetched_before_the_window_opens(hdpm, hub, monkeypatch, online):
    lacking, hub.online = [], online
    monkeypatch.setattr(command, "is_invisible", lambda: False)
    monkeypatch.setattr(command, "why_no_window", lambda: None)
    monkeypatch.setattr(launch, "run_window", lambda **_: lacking.extend(missing(LABELLING_WEIGHTS)) or 0)
    assert hdpm("demo").status == 0
    assert lacking == ([SAM] if online else list(LABELLING_WEIGHTS))
