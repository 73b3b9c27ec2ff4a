"""Edits, verdicts, notes and a backup, as version 0.1.0 stored them.

The files in `pets` and `user-data` must never change, and always open whole. The images a and d were edited
and saved, which made the notes and the backup. Then b got verdicts, and c an edit that is not saved.
"""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

import hdpm_core as hdpm
from hdpm_core.data.editing.backups import backups_of
from hdpm_core.data.editing.editor import DatasetEditor

FOLDER = Path(__file__).parent
STORED_ROOT = "/tmp/photos/pets"
LEFT, RIGHT = (10, 10, 30, 30), (50, 10, 70, 30)


@pytest.fixture(params=["in place", "moved"])
def pets(request, tmp_path, monkeypatch):
    """A copy of the dataset. The user's data name its place, or one from which it has gone."""
    pets = shutil.copytree(FOLDER / "pets", tmp_path / "pets").resolve()
    data = shutil.copytree(FOLDER / "user-data", tmp_path / "data")
    monkeypatch.setenv("HDPM_DATA_DIR", str(data))
    root = pets if request.param == "in place" else tmp_path / "gone"
    for file in [*data.glob("edits/*.json"), *data.glob("backups/*/*.jsonl")]:
        file.write_text(file.read_text().replace(STORED_ROOT, root.as_posix()))
    for file in list(data.glob("edits/*.json")):
        place = hashlib.sha256(bytes(Path(json.loads(file.read_text())["image"]))).hexdigest()[:16]
        file.rename(file.with_stem(f"{file.stem.partition('-')[0]}-{place}"))
    return pets


def labels(dataset):
    flags = ("difficult", "kept", "excluded")
    return {
        image.name: [
            (
                label.class_name,
                tuple(round(edge, 3) for edge in label.box),
                *(flag for flag in flags if getattr(label, flag)),
            )
            for label in image.labels
        ]
        for image in dataset.images
    }


def test_edits_verdicts_and_notes_are_all_there(pets):
    dataset = hdpm.open_dataset(pets)
    assert labels(dataset) == {
        "a": [("cat", (14, 8, 34, 32)), ("dog", RIGHT, "difficult")],
        "b": [("cat", LEFT, "kept"), ("dog", RIGHT, "excluded")],
        "c": [("bär", LEFT)],
        "d": [("cat", (40, 4, 66, 30))],
    }
    assert dataset.edited_images == ("c",)
    assert dataset.image("b").dismissed == (("dog", (30, 2, 50, 22)),)
    assert [dataset.image("d").is_complete_for(name) for name in ("cat", "dog")] == [True, False]


def test_the_backup_restores_the_files_and_keeps_later_work(pets):
    editor = DatasetEditor.open(pets)
    (backup,) = backups_of(editor.dataset)
    assert labels(editor.restored(backup).dataset) == {
        "a": [("cat", LEFT), ("dog", RIGHT)],
        "b": [("cat", LEFT, "kept"), ("dog", RIGHT, "excluded")],
        "c": [("bär", LEFT)],
        "d": [],
    }
    assert (pets / "labels/train/a.txt").read_text() == "0 0.25 0.5 0.25 0.5\n1 0.75 0.5 0.25 0.5\n"
    assert not (pets / "labels/train/d.txt").exists()
