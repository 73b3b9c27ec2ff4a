"""Pruning gives up small steps, and every save that is still offered restores byte for byte."""

import random
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from hdpm_core.data.editing import backups
from hdpm_core.data.editing.backups import backups_of, prune_backups
from hdpm_core.data.editing.editor import DatasetEditor
from tests.data.editing import draw
from tests.data.making import FORMAT_NAMES, contents, in_format


class History:
    """Saves, a second apart, and the dataset's files before each."""

    def __init__(self, root, monkeypatch):
        self.editor, self.before, self.moment = (
            DatasetEditor.open(root),
            {},
            datetime(2026, 3, 2, 12, 5, 0, 0, UTC),
        )
        history = self

        class Clock(datetime):
            @staticmethod
            def now(_):
                history.moment += timedelta(seconds=1)
                return history.moment

        monkeypatch.setattr(backups, "datetime", Clock)
        monkeypatch.setattr(backups, "LATEST_KEPT", 2)

    def save(self, *images):
        for name in images:
            before = contents(self.editor.dataset.root)
            draw(self.editor, name, "cat", 1, 1, 9 + len(self.before), 9)
            assert self.editor.save().failed == ()
            self.before[backups_of(self.editor.dataset)[-1].folder] = before

    def offered(self):
        folders = [backup.folder for backup in backups_of(self.editor.dataset)]
        return [place for place, folder in enumerate(self.before) if folder in folders]

    def assert_all_restore(self, monkeypatch):
        monkeypatch.setattr(backups, "ROOM", 10**9)
        for backup in backups_of(self.editor.dataset):
            self.editor = self.editor.restored(backup)
            assert contents(self.editor.dataset.root) == self.before[backup.folder]
            assert self.editor.dataset.edited_images == ()


def copies(history):
    return [path for path in history.editor.dataset.root.glob(".hdpm/backups/*/**/*") if path.is_file()]


@pytest.fixture
def history(pets, monkeypatch):
    return History(pets, monkeypatch)


def test_only_what_exceeds_the_room_is_pruned_and_the_oldest_first(history, monkeypatch):
    history.save(*"aaaaaa")
    assert history.offered() == [0, 1, 2, 3, 4, 5]
    monkeypatch.setattr(backups, "ROOM", sum(path.stat().st_size for path in copies(history)) - 1)
    prune_backups(history.editor.dataset)
    assert (history.offered(), len(copies(history))) == ([0, 2, 3, 4, 5], 5)


def test_the_originals_each_days_first_save_and_the_latest_stay(history, monkeypatch):
    monkeypatch.setattr(backups, "ROOM", 0)
    history.save(*"aaa")
    history.moment += timedelta(days=1)
    history.save(*"aaaaa")
    assert (history.offered(), len(copies(history))) == ([0, 3, 6, 7], 4)


def test_work_that_was_restored_over_stays(history, monkeypatch):
    monkeypatch.setattr(backups, "ROOM", 0)
    monkeypatch.setattr(backups, "FEW_BOXES", 2)
    history.save(*"aaa")
    work, editor = contents(history.editor.dataset.root), history.editor
    history.editor = editor.restored(backups_of(editor.dataset)[0])
    history.save(*"aaaa")
    history.editor.restored(backups_of(history.editor.dataset)[1])
    assert contents(editor.dataset.root) == work


@pytest.mark.parametrize("form", FORMAT_NAMES)
def test_whatever_is_offered_restores(pets, form, monkeypatch):
    history, rng = History(in_format(pets, form), monkeypatch), random.Random(form)
    monkeypatch.setattr(backups, "ROOM", 0)
    for _ in range(2):
        history.save(*rng.choices("abc", k=7))
        history.moment += timedelta(days=1)
    assert len(history.offered()) < len(history.before)
    history.assert_all_restore(monkeypatch)


def test_a_copy_stays_if_the_earlier_one_is_lost(history, monkeypatch):
    history.save(*"aaaaa")
    shutil.rmtree(next(iter(history.before)))
    monkeypatch.setattr(backups, "ROOM", 0)
    prune_backups(history.editor.dataset)
    assert history.offered() == [0, 1, 3, 4]


def test_pruning_that_is_cut_short_spoils_nothing_and_is_completed_later(history, monkeypatch):
    history.save(*"aaaaa")
    monkeypatch.setattr(backups, "ROOM", 0)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", lambda _: Path("no such folder").rmdir())
        prune_backups(history.editor.dataset)
    assert (history.offered(), len(copies(history))) == ([0, 2, 3, 4], 5)
    prune_backups(history.editor.dataset)
    assert (history.offered(), len(copies(history))) == ([0, 3, 4], 3)
    history.assert_all_restore(monkeypatch)
