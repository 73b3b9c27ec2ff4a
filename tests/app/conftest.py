import json
import shutil
import sys
import threading

import pytest

from hdpm_app.launch import create_window
from hdpm_core.base.workers import THREAD_NAME
from hdpm_core.data.opening import open_dataset
from hdpm_core.model.settings import Settings
from tests.app.user import User, write_pets
from tests.review.shapes import SETTINGS as SHAPES_SETTINGS
from tests.review.shapes import draw_shapes

_TRAINING_IMAGES, _TEST_IMAGES = 36, 6


@pytest.fixture
def start(qtbot):
    """Starts the program. Afterwards, no thread of it may be left, and no error may have gone unexpected."""
    before, users = set(threading.enumerate()), []

    def start_window():
        hook = sys.excepthook
        window = create_window()
        sys.excepthook = hook  # pytest-qt's, which fails the test
        window.resize(1280, 720)
        with qtbot.waitActive(window):
            window.show()
            window.activateWindow()
        users.append(User(window, qtbot))
        return users[-1]

    yield start_window
    for user in users:
        user.quit()
        user.window.deleteLater()
    qtbot.wait(1)
    leaked = [
        each.name for each in set(threading.enumerate()) - before if not each.name.startswith(THREAD_NAME)
    ]
    assert not leaked
    assert not [error for user in users for error in user.errors]


@pytest.fixture
def user(start):
    return start()


@pytest.fixture
def pets(tmp_path):
    return write_pets(tmp_path / "pets")


@pytest.fixture(scope="session")
def trained(demo, tmp_path_factory):
    """A small part of the demo's data, and a real run on it. Tests must change neither."""
    from hdpm_core.runs.training import train

    folder = tmp_path_factory.mktemp("trained")
    reef = shutil.copytree(demo.folder, folder / "reef")
    kept = set()
    for split, number in (("train", _TRAINING_IMAGES), ("test", _TEST_IMAGES)):
        listing = reef / "ImageSets" / "Main" / f"{split}.txt"
        names = listing.read_text().split()[:number]
        listing.write_text("\n".join(names))
        kept.update(names)
    for file in [*reef.glob("JPEGImages/*"), *reef.glob("Annotations/*")]:
        if file.stem not in kept:
            file.unlink()
    return train(open_dataset(reef), ["fish"], folder / "run", Settings.from_preset("quick", features="hog"))


@pytest.fixture
def reef(trained, tmp_path):
    """A copy of the trained dataset, free to be changed."""
    return shutil.copytree(trained.dataset_path, tmp_path / "reef")


@pytest.fixture(scope="session")
def checked_shapes(tmp_path_factory):
    """A run with its evidence, on a dataset with one mistake of each kind."""
    from hdpm_core.review.gathering import gather_evidence
    from hdpm_core.runs.training import train

    folder = tmp_path_factory.mktemp("checked")
    dataset = open_dataset(draw_shapes(folder / "shapes"))
    run = train(dataset, ["ring", "cross"], folder / "run", SHAPES_SETTINGS)
    gather_evidence(run, dataset)
    return run


@pytest.fixture
def shapes_run(checked_shapes, tmp_path):
    """The folder of a copy of that run, on a copy of its dataset. Both are free to be changed."""
    folder = shutil.copytree(checked_shapes.folder, tmp_path / "run")
    header = json.loads((folder / "run.json").read_text())
    header["dataset"] = str(shutil.copytree(checked_shapes.dataset_path, tmp_path / "shapes"))
    (folder / "run.json").write_text(json.dumps(header))
    return folder


@pytest.fixture
def reviewer(user, shapes_run):
    """Someone with the first item of the queue before them."""
    user.open(shapes_run)
    user.go_to("Review")
    user.wait_for(lambda: user.window.review.editor.canvas.ready)
    return user
