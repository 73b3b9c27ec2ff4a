import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import hdpm_core as hdpm  # before any test imports ONNX Runtime, whose telemetry this switches off

os.environ.setdefault(
    "OPENBLAS_THREAD_TIMEOUT", "4"
)  # read as NumPy loads: idle threads sleep, and do not spin
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

SHARED = Path(__file__).resolve().parents[2] / "shared"
# Each trains a model, loads a network or draws a dataset. A test that needs one, even indirectly, is slow.
SLOW_FIXTURES = {"checked_shapes", "demo", "downloaded_weights", "shapes", "shared", "trained"}
SLOW_FILES = {
    "test_box_head.py",
    "test_class_editing.py",
    "test_editing.py",
    "test_keeping_work.py",
    "test_kernel_cache.py",
    "test_large_tree.py",
    "test_learning.py",
    "test_limits.py",
    "test_opening.py",
    "test_properties.py",
    "test_targets.py",
    "test_architecture.py",
    "test_training.py",
}


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.name in SLOW_FILES or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared():
    """The real datasets and reference outputs beside the checkout."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{SHARED} is absent")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keep every test, and every wider fixture, away from the user's own cache and data."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HDPM_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HDPM_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(autouse=True)
def fresh_user_data(tmp_path_factory, monkeypatch):
    # `mktemp` would list every earlier test's folder.
    monkeypatch.setenv("HDPM_DATA_DIR", tempfile.mkdtemp(prefix="data", dir=tmp_path_factory.getbasetemp()))


@pytest.fixture
def brief_box_head(monkeypatch):
    """HOG's box head takes an eighth of its steps, which are most of a small training's time."""
    monkeypatch.setattr("hdpm_core.classic.box_head.training._BATCHES", 8)


@pytest.fixture(autouse=True)
def fresh_projects(request):
    """What a test does to a dataset that many share is kept in its project, and must not reach the next."""
    shared_runs = {"checked_shapes", "fast_run", "trained", "two_stage"}.intersection(request.fixturenames)
    values = [request.getfixturevalue(name) for name in shared_runs]
    yield
    for value in values:
        if root := getattr(getattr(value, "run", value), "dataset_path", None):
            shutil.rmtree(root / ".hdpm", ignore_errors=True)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's dataset. Tests must not change it."""
    from hdpm_core.demo.dataset import draw_demo

    return draw_demo(tmp_path_factory.mktemp("demo") / "reef")


@pytest.fixture
def hub(monkeypatch):
    from tests.hub import Hub

    with Hub(monkeypatch) as server:
        yield server


@pytest.fixture(scope="session")
def downloaded_weights(private_folders):
    from hdpm_core.backbones.weights import ALL_WEIGHTS
    from hdpm_core.base.errors import HdpmError

    try:
        for each in ALL_WEIGHTS:
            each.fetch()
    except HdpmError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
    return ALL_WEIGHTS[0].file


@pytest.fixture
def weights(downloaded_weights, fresh_user_data):
    """The real weights of every pretrained network, in this test's data folder."""
    from hdpm_core.backbones.weights import ALL_WEIGHTS

    for each in ALL_WEIGHTS:
        each.file.parent.mkdir(parents=True, exist_ok=True)
        each.file.hardlink_to(downloaded_weights.with_name(each.file.name))


@pytest.fixture(scope="session")
def two_stage(downloaded_weights, tmp_path_factory):
    """The `run` of the default detector on the planted shapes, its `dataset` and `events`. Change none."""
    from tests.review.shapes import draw_shapes

    folder, events = tmp_path_factory.mktemp("two-stage"), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HDPM_DATA_DIR", str(downloaded_weights.parents[1]))
        patch.setattr("hdpm_core.two_stage.head_training._FEWEST_STEPS", 50)  # which the folds' heads take
        dataset, settings = (
            hdpm.open_dataset(draw_shapes(folder / "shapes")),
            hdpm.Settings.from_preset("quick"),
        )
        run = hdpm.train(dataset, None, folder / "run", settings, hdpm.Monitor(events.append))
    return SimpleNamespace(run=run, dataset=dataset, events=events)


@pytest.fixture(scope="session")
def fast_run(downloaded_weights, tmp_path_factory):
    """A run on MobileNet, of discs and squares. Tests must not change its model."""
    from hdpm_core.two_stage.recipe import TuningRecipe
    from tests.two_stage.shapes import write_shapes

    folder = tmp_path_factory.mktemp("fast")
    settings = hdpm.Settings("quick", "mobilenet", tuning=TuningRecipe(usual_steps=120, canvas_side=14))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HDPM_DATA_DIR", str(downloaded_weights.parents[1]))
        return hdpm.train(write_shapes(folder / "set"), None, folder / "run", settings)
