"""What version 0.1.0 kept in the data folder moves into the project, and a kill at any step loses nothing."""

import json
import os
import shutil
from contextlib import suppress
from itertools import count

import pytest

from hdpm_core.base.files import data_folder
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.editing.backups import backups_of
from hdpm_core.data.opening import open_dataset
from hdpm_core.data.project import Project, ProjectSettings
from hdpm_core.runs.project_runs import list_runs, open_project
from hdpm_core.runs.training_set import TrainingSet
from tests.data.making import contents
from tests.released.test_stored_edits import FOLDER, labels, pets  # noqa: F401

RUN = "pets_cat_hog-quick_2026-03-04_0506"


def store_run(dataset, name=RUN, **fields):
    folder = shutil.copytree(FOLDER / "run", data_folder() / "runs" / name)
    header = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(header | {"dataset": str(dataset), **fields}))
    return folder


def work_on(root):
    dataset = open_project(root, Monitor())[0].dataset
    (backup,) = backups_of(dataset)
    return (
        labels(dataset),
        dataset.image("b").dismissed,
        {path.name: copy and copy.read_bytes() for path, copy in backup.originals.items()},
        [
            {p: data for p, data in contents(run.folder).items() if p.name != ".lock"}
            for run in list_runs(dataset)
        ],
        Project(root).settings(),
    )


class Killed(BaseException):
    """From then on no change reaches the disk, so nothing is tidied up either."""


def kill_at(step, patch):
    steps = count()

    def guarded(change):
        def call(*arguments, **options):
            if next(steps) >= step:
                raise Killed
            return change(*arguments, **options)

        return call

    for name in ("replace", "rename", "unlink", "rmdir"):
        patch.setattr(os, name, guarded(getattr(os, name)))
    return steps


def test_a_migration_that_is_killed_at_any_step_loses_nothing(pets, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(os, "fsync", lambda _: None)  # a kill is no power cut, and this is quicker
    run = store_run(pets)
    for file in [*run.glob("class-1/*.*e*e"), *run.glob("class-1/root.*.node"), run / "projection.zip"]:
        file.unlink(missing_ok=True)  # each would only repeat the same steps
    stored_run = contents(run)
    window = {"runs": [], "classes": {str(pets): "dog"}, "class_orders": {str(pets): ["dog", "cat"]}}
    (data_folder() / "window.json").write_text(json.dumps(window))
    originals = {
        place: shutil.copytree(place, tmp_path / f"old {place.name}") for place in (pets, data_folder())
    }
    for step in count():
        for place, original in originals.items():
            shutil.rmtree(place)
            shutil.copytree(original, place)
        with monkeypatch.context() as patch, suppress(Killed):
            steps = kill_at(step, patch)
            open_project(pets, Monitor())
        open_project(pets, Monitor())
        assert not [*data_folder().glob("runs/[!.]*"), *data_folder().glob("backups/*/*")]
        shutil.rmtree(data_folder())
        data_folder().mkdir()
        found, dismissed, copies, runs, settings = work_on(pets)
        assert found["b"] == [("cat", (10, 10, 30, 30), "kept"), ("dog", (50, 10, 70, 30), "excluded")]
        assert (found["c"], dismissed) == ([("bär", (10, 10, 30, 30))], (("dog", (30, 2, 50, 22)),))
        assert copies["a.txt"] == b"0 0.25 0.5 0.25 0.5\n1 0.75 0.5 0.25 0.5\n"
        assert (runs, settings) == ([stored_run], ProjectSettings("dog", ("dog", "cat")))
        if next(steps) <= step:
            break
    assert step > 20


@pytest.fixture
def toys(tmp_path):
    return shutil.copytree(FOLDER / "toys", tmp_path / "toys").resolve()


def test_runs_find_a_dataset_that_has_moved_and_each_other(toys, tmp_path):
    first = store_run(tmp_path / "gone")
    store_run(tmp_path / "gone", "toys_2026-03-05_0000", parent=str(first))
    of_a_copy = store_run(shutil.copytree(toys, tmp_path / "copy"), "copy_2026-03-06_0000")
    child, parent = list_runs(open_project(toys, Monitor())[0].dataset)
    assert (parent.folder, parent.name) == (toys / ".hdpm" / "runs" / RUN, "Run of 2026-03-04 05:06")
    assert (child.header.parent, child.header.dataset_path) == (parent.folder, toys)
    assert list((data_folder() / "runs").iterdir()) == [of_a_copy]


def test_what_an_earlier_run_learnt_from_stays_out_of_an_automatic_test_split(toys):
    for file in list(toys.glob("*/*")):
        file.rename(toys / file.name)
    trained = TrainingSet.of(store_run(toys)).images
    assert any(image.name in trained for image in open_dataset(toys).split("test"))
    for dataset in (open_project(toys, Monitor())[0].dataset, open_dataset(toys)):
        assert {dataset.image(name).split for name in trained} == {"train"}
