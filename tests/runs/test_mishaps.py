"""Whatever ends a run, its finished nodes are kept, and it goes on to the same model."""

import errno
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from hdpm_core.backbones.cache_space import clear_cache
from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.opening import open_dataset
from hdpm_core.model.events import NodeDone, NodeStarted
from hdpm_core.model.tree import ROOT_ID
from hdpm_core.review.outliers import rank_outliers
from hdpm_core.runs.run_folder import load_run
from hdpm_core.runs.training import train
from tests.runs.small import SETTINGS, model_bytes

# Kills itself at the n-th moment of one kind: an event, or a file that is written and not yet renamed.
KILLED_TRAINING = """
import os, sys
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.opening import open_dataset
from hdpm_core.runs.training import train
from tests.runs.small import SETTINGS

dataset, out, kind, count = sys.argv[1:]
seen = []
def reach(moment):
    seen.append(moment)
    if seen.count(kind) == int(count):
        os.kill(os.getpid(), 9)  # SIGKILL, or on Windows the exit status
sys.addaudithook(lambda name, args: reach(os.path.basename(args[1])) if name == "os.rename" else None)
train(open_dataset(dataset), ["fish"], out, SETTINGS, Monitor(lambda event: reach(type(event).__name__)))
"""


def after_the_root(action):
    return lambda event: action() if isinstance(event, NodeDone) and event.node_id == ROOT_ID else None


def trained_nodes(folder):
    return [node.id for node in load_run(folder).trees["fish"].nodes.values() if node.fit]


def assert_resumes(dataset, folder, unbroken):
    finished, told = trained_nodes(folder), []
    train(dataset, ["fish"], folder, SETTINGS, Monitor(told.append))
    assert not [event for event in told if isinstance(event, NodeStarted) and event.node_id in finished]
    assert model_bytes(folder) == model_bytes(unbroken.folder)


def test_a_run_that_is_killed_again_and_again_ends_with_the_same_model(small, unbroken, tmp_path):
    moments = [
        ("run.json", 1),
        ("RoundDone", 3),
        ("root.node", 1),
        ("tree.json", 2),  # the root's file is there, and the tree does not know of it
        ("SplitMade", 1),
        ("NodeDone", 1),
        ("SelectionMade", 1),
        ("run.json", 2),  # the final model is there, and the run does not know of it
    ]
    for kind, count in moments:
        command = [sys.executable, "-c", KILLED_TRAINING, small.root, tmp_path, kind, str(count)]
        result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
        assert abs(result.returncode) == 9, (kind, result.stderr)
    assert_resumes(small, tmp_path, unbroken)


def test_a_stopped_run_can_be_reviewed_and_used_and_resumed(small, unbroken, tmp_path):
    stop = threading.Event()
    with pytest.raises(Stopped):
        train(small, ["fish"], tmp_path, SETTINGS, Monitor(after_the_root(stop.set), stop))
    run = load_run(tmp_path)
    assert (trained_nodes(tmp_path), run.finished) == ([ROOT_ID], False)
    assert rank_outliers(run.trees["fish"])
    assert any(run.model.detect(image.read()) for image in small.images[:5])
    assert_resumes(small, tmp_path, unbroken)


def test_a_full_disk_ends_the_run_with_the_file_s_name(small, unbroken, tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(HdpmError, match=r"tree\.json: No space"):
        fill_disk = after_the_root(lambda: patch.setattr(os, "fsync", no_space))
        train(small, ["fish"], tmp_path, SETTINGS, Monitor(fill_disk))
    assert trained_nodes(tmp_path) == [ROOT_ID]
    assert_resumes(small, tmp_path, unbroken)


def test_an_image_that_vanishes_ends_the_run_with_its_name(own_copy, unbroken, tmp_path):
    dataset, out = open_dataset(own_copy), tmp_path / "run"
    path = next(image.path for image in dataset.images if image.labels)
    with pytest.raises(HdpmError, match=path.name):
        train(
            dataset, ["fish"], out, SETTINGS, Monitor(after_the_root(lambda: path.rename(tmp_path / "away")))
        )
    assert ROOT_ID in trained_nodes(out)
    (tmp_path / "away").rename(path)
    assert_resumes(dataset, out, unbroken)


def test_clearing_the_cache_meanwhile_changes_nothing(small, unbroken, tmp_path):
    train(small, ["fish"], tmp_path, SETTINGS, Monitor(after_the_root(clear_cache)))
    assert model_bytes(tmp_path) == model_bytes(unbroken.folder)


def test_an_overwrite_that_is_cut_short_is_completed(small, unbroken, tmp_path, monkeypatch):
    def fail_halfway(path, ignore_errors=False):
        if ignore_errors:
            return
        (path / "tree.json").unlink()
        raise OSError(errno.EIO, "Input/output error")

    folder = shutil.copytree(unbroken.folder, tmp_path / "run")
    with monkeypatch.context() as patch, pytest.raises(HdpmError, match="Cannot overwrite"):
        patch.setattr(shutil, "rmtree", fail_halfway)
        train(small, ["fish"], folder, SETTINGS, overwrite=True)
    assert not load_run(folder).finished
    train(small, ["fish"], folder, SETTINGS)
    assert model_bytes(folder) == model_bytes(unbroken.folder)


@pytest.mark.skipif(sys.platform == "win32", reason="making a link needs a privilege there")
def test_a_link_in_a_run_is_not_written_through(small, unbroken, tmp_path):
    folder = shutil.copytree(unbroken.folder, tmp_path / "run")
    (folder / "class-1").symlink_to((folder / "class-1").rename(tmp_path / "elsewhere"))
    with pytest.raises(HdpmError, match="class-1 is a link"):
        train(small, ["fish"], folder, SETTINGS)
