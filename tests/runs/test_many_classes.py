"""Several classes in one run: here, and on a real Dask cluster on the loopback interface."""

import filecmp
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest

from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Label
from hdpm_core.data.opening import open_dataset
from hdpm_core.model.events import ClassSkipped, NodeDone, TreeStarted
from hdpm_core.model.settings import Settings
from hdpm_core.runs import cluster
from hdpm_core.runs.run_folder import load_run
from hdpm_core.runs.training import train
from hdpm_core.two_stage.recipe import Schedule
from tests.review.shapes import draw_shapes
from tests.runs.small import SETTINGS, model_bytes

ONE_DPM = replace(SETTINGS, max_depth=1)
WORKERS = ("first", "second", "third")
NAMES = ["rare", "even", "speck", "odd"]


@pytest.fixture(scope="module")
def mixed(small):
    """Two classes that train, one with too few boxes, and one whose boxes are too small."""
    images = []
    for number, image in enumerate([image for image in small.images if image.labels][:20]):
        labels = [replace(label, class_name=("even", "odd")[number % 2]) for label in image.labels]
        labels += [Label("speck", "speck", Box(10, 10, 13, 13))] * (number < 4)
        labels += [Label("rare", "rare", Box(20, 20, 90, 90))] * (number < 1)
        images.append(replace(image, labels=tuple(labels)))
    return replace(small, images=tuple(images))


def train_all(dataset, out, listener=None, stop=None, **options):
    monitor = Monitor(listener, stop or threading.Event())
    return train(dataset, NAMES, out, ONE_DPM, monitor, skip_untrainable=True, **options)


@pytest.fixture(scope="module")
def local(mixed, tmp_path_factory):
    told = []
    return train_all(mixed, tmp_path_factory.mktemp("local"), told.append), told


def test_classes_that_cannot_be_trained_are_named_and_left_out(local):
    run, told = local
    assert run.finished and run.model.class_names == tuple(run.trees) == ("even", "odd")
    assert "at least 3 boxes" in run.header.skipped["rare"] and "too small" in run.header.skipped["speck"]
    assert {e.class_name: e.reason for e in told if isinstance(e, ClassSkipped)} == run.header.skipped


@pytest.mark.parametrize(("names", "skip"), [(NAMES, False), (["rare"], True), (["rare", "speck"], True)])
def test_a_run_is_refused_if_a_class_is_required_or_none_is_left(mixed, tmp_path, names, skip):
    with pytest.raises(HdpmError, match=r"'rare' needs|'speck' are too small"):
        train(mixed, names, tmp_path, ONE_DPM, skip_untrainable=skip)


def test_a_run_resumes_at_the_class_where_it_stopped(mixed, local, tmp_path):
    stop, told = threading.Event(), []

    def stop_in_the_last(event):
        if isinstance(event, NodeDone) and event.tree.class_name == "odd":
            stop.set()

    with pytest.raises(Stopped):
        train_all(mixed, tmp_path, stop_in_the_last, stop)
    assert load_run(tmp_path).header.classes_left == ("odd",)
    train_all(mixed, tmp_path, told.append)
    assert {event.tree.class_name for event in told if isinstance(event, TreeStarted)} == {"odd"}
    assert model_bytes(tmp_path) == model_bytes(local[0].folder)


def with_own_files(dataset, folder):
    folder.mkdir()
    images = (replace(image, path=Path(shutil.copy(image.path, folder))) for image in dataset.images)
    return replace(dataset, images=tuple(images))


def test_an_image_that_goes_missing_before_a_class_begins_is_not_left_out(
    mixed, local, tmp_path, monkeypatch
):
    monkeypatch.setenv("HDPM_CACHE_DIR", str(tmp_path / "cache"))
    dataset = with_own_files(mixed, tmp_path / "images")
    path, away = dataset.images[0].path, tmp_path / "away"

    def unplug(event):
        if isinstance(event, TreeStarted) and path.exists():
            path.rename(away)

    with pytest.raises(HdpmError, match=path.name):
        train_all(dataset, tmp_path / "run", unplug)
    away.rename(path)
    assert model_bytes(train_all(dataset, tmp_path / "run").folder) == model_bytes(local[0].folder)


def test_a_class_whose_images_are_damaged_does_not_end_the_run(mixed, tmp_path):
    dataset = with_own_files(mixed, tmp_path / "images")
    for image in dataset.images[::2]:
        image.path.write_bytes(image.name.encode())
    run = train(dataset, ["even", "odd"], tmp_path / "run", ONE_DPM, skip_untrainable=True)
    assert run.model.class_names == ("odd",) and "It has 0" in run.header.skipped["even"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, {}

    def start(self):
        from distributed import Client

        file = self.folder / "scheduler.json"
        self._launch("scheduler", "dask_scheduler", "--port=0", "--dashboard-address=127.0.0.1:0", file)
        for name in WORKERS:
            options = ["--no-nanny", "--nthreads=1", f"--name={name}", f"--local-directory={self.folder}"]
            self._launch(name, "dask_worker", *options, "--dashboard-address=127.0.0.1:0", file)
        deadline = time.monotonic() + 120
        while not (file.exists() and file.read_text().endswith("}")):
            assert time.monotonic() < deadline, (self.folder / "scheduler.log").read_text()
            time.sleep(0.1)
        self.address = json.loads(file.read_text())["address"]
        with Client(self.address) as client:
            client.wait_for_workers(len(WORKERS), timeout=120)

    def _launch(self, name, program, *options):
        *options, file = options
        command = [sys.executable, "-m", f"distributed.cli.{program}", "--host=127.0.0.1", "--no-dashboard"]
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                [*command, *options, f"--scheduler-file={file}"],
                cwd=Path(__file__).parents[2],
                env=os.environ | {"HDPM_CACHE_DIR": str(self.folder / name)},
                stdout=log,
                stderr=log,
            )

    def close(self):
        for process in self.processes.values():
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """Its tests run in order: two kill a worker, and the last the scheduler."""
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        started.start()
        yield started
    finally:
        started.close()


def test_workers_share_the_default_detectors_features_and_one_may_die(weights, dask, tmp_path):
    def kill_the_third(event):
        if event == Notice("The worker third is computing features."):
            dask.processes["third"].kill()

    dataset, out = open_dataset(draw_shapes(tmp_path / "shapes")), tmp_path / "run"
    settings = Settings("quick", schedule=Schedule(fixed_steps=(5, 5)))
    local = train(dataset, None, tmp_path / "local", settings)
    run = train(dataset, None, out, settings, Monitor(kill_the_third), scheduler=dask.address)
    first, second = ({path.name for path in dask.folder.glob(f"{name}/pyramids/*")} for name in WORKERS[:2])
    assert first and second and not first & second  # so the one that trained computed none again
    assert dask.processes["third"].wait(30) and not (out / ".features").exists()
    assert run.header == local.header and run.trees["ring"].selection == local.trees["ring"].selection
    for name in ("model.hdpm", "out-of-fold.zip"):
        assert filecmp.cmp(out / name, local.folder / name, shallow=False)


def test_a_cluster_that_loses_a_worker_gives_the_local_model(mixed, local, dask, tmp_path):
    workers = []

    def kill_the_worker_of_even(event):
        if isinstance(event, Notice) and event.message.startswith("Training even on"):
            workers.append(event.message.removesuffix(".").split()[-1])
        if len(workers) == 1 and (tmp_path / "class-2" / "tree.json").exists():
            dask.processes[workers[0]].kill()

    run = train_all(mixed, tmp_path, kill_the_worker_of_even, scheduler=dask.address)
    assert len(set(workers)) == len(workers) == 2
    assert run.finished and run.header == local[0].header
    assert model_bytes(tmp_path) == model_bytes(local[0].folder)


def test_a_run_that_is_stopped_on_a_cluster_resumes_here(mixed, local, dask, tmp_path):
    stop = threading.Event()

    def stop_once_begun(_):
        if (tmp_path / "class-2" / "tree.json").exists():
            stop.set()

    with pytest.raises(Stopped):
        train_all(mixed, tmp_path, stop_once_begun, stop, scheduler=dask.address)
    assert not list(tmp_path.glob("class-*/model.hdpm"))
    train_all(mixed, tmp_path)
    assert model_bytes(tmp_path) == model_bytes(local[0].folder)


def test_a_worker_with_another_version_is_refused(mixed, dask, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "program_digest", lambda: "another")
    with pytest.raises(HdpmError, match="another version of HDPM"):
        train_all(mixed, tmp_path, scheduler=dask.address)


def test_a_worker_that_cannot_see_an_image_says_so(mixed, dask, tmp_path):
    first = replace(mixed.images[0], path=Path(shutil.copy(mixed.images[0].path, tmp_path)))

    def hide_once_read(event):
        if isinstance(event, ClassSkipped):
            first.path.unlink()

    dataset = replace(mixed, images=(first, *mixed.images[1:]))
    with pytest.raises(HdpmError, match=f"cannot see .*{first.path.name}"):
        train_all(dataset, tmp_path / "run", hide_once_read, scheduler=dask.address)


def test_losing_the_scheduler_ends_the_run_in_words(mixed, dask, tmp_path, monkeypatch):
    def kill_the_scheduler(_):
        if (tmp_path / "class-2" / "tree.json").exists():
            dask.processes["scheduler"].kill()

    monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", 2)
    with pytest.raises(HdpmError, match="scheduler has gone"):
        train_all(mixed, tmp_path, kill_the_scheduler, scheduler=dask.address)


def test_a_scheduler_that_does_not_answer_is_named_before_anything_is_written(mixed, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{unheard.getsockname()[1]}", "nonsense://"):
            with pytest.raises(HdpmError, match=f"Cannot reach a Dask scheduler at '{address}'"):
                train_all(mixed, tmp_path / "run", scheduler=address)
    assert not (tmp_path / "run").exists()


def test_a_cluster_without_dask_names_the_extra(mixed, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(HdpmError, match=r"hdpm\[cluster\]"):
        train_all(mixed, tmp_path, scheduler="unused://")
