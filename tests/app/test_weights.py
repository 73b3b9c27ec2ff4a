from dataclasses import replace

import numpy as np
import pytest

from hdpm_app.state import tasks
from hdpm_app.state.workspace import Page
from hdpm_app.widgets import dialogs
from hdpm_core.backbones.vit import TOKEN_WIDTH
from hdpm_core.backbones.weights import DINOV2, RESNET18
from hdpm_core.base.errors import Stopped
from hdpm_core.classic.features.dinov2 import Dinov2, PcaWhitening
from hdpm_core.model.model_file import save_model
from tests.hub import folder_of


@pytest.fixture
def begun(monkeypatch):
    """The settings of each training that was started. None goes further."""
    seen = []

    def train(_dataset, _names, _out, settings, *_, **__):
        seen.append(settings)
        raise Stopped

    monkeypatch.setattr(tasks, "train", train)
    return seen


@pytest.fixture
def offer(user, pets, hub, begun):
    """The dialog that Train brings up for pretrained features."""
    user.open(pets)
    user.go_to("Train")
    setup = user.window.train.setup
    assert "135 MB" in setup.download.text()
    user.click(setup.train)
    return user.window.commands.weights_dialog


@pytest.fixture
def pretrained(trained):
    """A model that asks for the weights, and is never run."""
    mean, basis = np.zeros(TOKEN_WIDTH, np.float32), np.zeros((TOKEN_WIDTH, 31), np.float32)
    return replace(trained.model, backbone=Dinov2(PcaWhitening(mean, basis, np.arange(31))))


def test_cancel_the_download_then_download_and_train(user, offer, hub, begun):
    hub.flowing.clear()
    user.click(offer.download)
    user.wait_for(lambda: "41 of 88 MB" in offer.report.text())
    user.click(offer.cancel)
    user.wait_until_idle()
    assert not offer.isVisible() and not DINOV2.ready and not begun

    hub.flowing.set()
    user.click(user.window.train.setup.train)
    user.click(offer.download)
    user.wait_until_idle()
    assert not offer.isVisible() and [settings.features for settings in begun] == ["dinov2"]


def test_with_no_network_choose_a_folder(user, offer, hub, begun, tmp_path, monkeypatch):
    hub.online = False
    user.click(offer.download)
    user.wait_until_idle()
    assert "503 Service Unavailable" in offer.report.text()
    folders = iter([folder_of(tmp_path / "other", "another"), tmp_path / "right"])
    folder_of(tmp_path / "right" / "dino")
    folder_of(tmp_path / "right" / "resnet", RESNET18.name)
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: next(folders))
    user.click(offer.browse)
    user.wait_until_idle()
    assert "another model" in offer.report.text() and not begun
    user.click(offer.browse)
    user.wait_until_idle()
    assert DINOV2.ready and len(begun) == 1


def test_the_demo_takes_the_default_detector_if_it_needs_no_download(user, hub, begun, demo, monkeypatch):
    monkeypatch.setattr(tasks, "draw_demo", lambda *_, **__: demo)
    for weights in (DINOV2, RESNET18):
        weights.fetch()
        user.window.commands.demo.trigger()
        user.wait_until_idle()
    assert [settings.features for settings in begun] == ["hog", "dinov2"] and hub.downloads == 2


def test_two_networks_come_from_two_folders(user, hub, tmp_path, monkeypatch):
    went_on, offer = [], user.window.commands.weights_dialog
    offer.ask("Why", (DINOV2, RESNET18), lambda: went_on.append(True))
    assert "135 MB" in offer.purpose.text()
    folders = iter([folder_of(tmp_path / "one"), folder_of(tmp_path / "two", RESNET18.name)])
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: next(folders))
    user.click(offer.browse)
    user.wait_until_idle()
    assert RESNET18.name in offer.report.text() and "47 MB" in offer.purpose.text() and not went_on
    user.click(offer.browse)
    user.wait_until_idle()
    assert went_on


def test_a_model_that_needs_the_weights_opens_once_they_are_here(user, hub, pretrained, tmp_path):
    save_model(pretrained, tmp_path / "fish.hdpm")
    user.open(tmp_path / "fish.hdpm")
    offer = user.window.commands.weights_dialog
    assert "fish.hdpm" in offer.reason.text() and user.workspace.detecting.model is None
    user.click(offer.download)
    user.wait_until_idle()
    assert user.window.page == Page.DETECT and user.workspace.detecting.model.weights


def test_a_run_that_needs_the_weights_can_be_looked_at_without_them(user, hub, trained, pretrained):
    user.open(trained.folder)
    user.workspace.training.show(replace(trained, model=pretrained))
    user.click(user.window.commands.weights_dialog.cancel)
    assert user.workspace.tree and user.workspace.detecting.model is None and hub.downloads == 0
