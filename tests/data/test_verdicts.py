import errno
import shutil
from pathlib import Path

import numpy as np
import pytest

from hdpm_core.backbones.store import Store
from hdpm_core.base.errors import HdpmError
from hdpm_core.classic.features.cache import PyramidCache
from hdpm_core.classic.features.hog import Hog
from hdpm_core.classic.hierarchy.training_set import TrainingSet
from hdpm_core.data.boxes import Box
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.editing.verdicts import Labelling, Subject, Verdict
from hdpm_core.data.opening import open_dataset
from hdpm_core.model.settings import Settings
from tests.data.editing import DOG, MOVED_CAT, change_first, judge
from tests.data.making import CAT, FORMAT_NAMES, add, boxes, contents, in_format

SPOT = Box(44, 20, 60, 44)


def verdicts(image):
    return [(label.class_name, label.kept, label.excluded) for label in image.labels], image.dismissed


def judge_all(editor):
    judge(editor, Verdict.EXCLUDE, Subject("a", "0"))
    judge(editor, Verdict.KEEP, Subject("a", "1"))
    judge(editor, Verdict.DISMISS, Subject("a", None, "cat", SPOT))
    return [("cat", False, True), ("dog", True, False)], (("cat", SPOT),)


@pytest.mark.parametrize("form", FORMAT_NAMES)
def test_verdicts_outlast_reopening_saving_and_moving_and_never_enter_the_dataset(pets, form):
    root = in_format(pets, form)
    editor, files = DatasetEditor.open(root), contents(root)
    wanted = judge_all(editor)
    assert (editor.dataset.edited_images, editor.save().saved, contents(root)) == ((), (), files)
    assert verdicts(open_dataset(root).image("a")) == wanted

    change_first(editor, box=Box(50, 2, 60, 12))
    assert editor.save().saved
    assert verdicts(editor.dataset.image("a")) == verdicts(open_dataset(root).image("a")) == wanted
    assert verdicts(open_dataset(shutil.move(root, root.with_name("moved"))).image("a")) == wanted


def test_a_verdict_follows_a_box_that_another_program_moves(pets):
    judge_all(DatasetEditor.open(pets))
    add(pets, "a", ("dog", 45, 30, 60, 45), MOVED_CAT)
    assert verdicts(open_dataset(pets).image("a"))[0] == [("dog", False, False), ("cat", False, True)]


def test_accepting_moves_relabels_or_adds_and_never_adds_twice(pets):
    editor = DatasetEditor.open(pets)
    judge(editor, Verdict.ACCEPT, Subject("a", "0", box=Box.from_voc(*MOVED_CAT[1:])))
    judge(editor, Verdict.ACCEPT, Subject("a", "1", "cat"))
    for _ in range(2):
        judge(editor, Verdict.ACCEPT, Subject("a", None, "dog", Box(44.2, 20, 59.9, 44)))
    assert boxes(editor.dataset.image("a")) == [MOVED_CAT, ("cat", *DOG[1:]), ("dog", *SPOT.to_voc())]


def test_a_change_of_several_images_is_stored_whole_or_not_at_all(pets, monkeypatch):
    editor, rename, renames = DatasetEditor.open(pets), Path.replace, []
    start = editor.dataset

    def fill_disk_after_one(source, target):
        if renames:
            raise OSError(errno.ENOSPC, "No space left on device")
        renames.append(rename(source, target))

    monkeypatch.setattr(Path, "replace", fill_disk_after_one)
    with pytest.raises(HdpmError, match="No space left"):
        editor.set_labellings({"a": Labelling(()), "b": Labelling(())})
    assert renames
    assert editor.dataset.images == open_dataset(pets).images == start.images


def test_a_second_window_never_overwrites_a_verdict(pets):
    first, second = DatasetEditor.open(pets), DatasetEditor.open(pets)
    judge(first, Verdict.KEEP, Subject("a", "1"))
    with pytest.raises(HdpmError, match="another window"):
        judge(second, Verdict.EXCLUDE, Subject("a", "0"))
    judge(second, Verdict.EXCLUDE, Subject("a", "0"))
    with pytest.raises(HdpmError, match="another window"):
        judge(first, Verdict.DISMISS, Subject("a", None, "cat", SPOT))
    assert verdicts(first.dataset.image("a"))[0] == [("cat", False, True), ("dog", True, False)]


def test_no_verdict_and_no_partly_labelled_image_makes_an_object_a_negative(pets):
    add(pets, "b", CAT, ("cat", 2, 32, 20, 46))
    editor = DatasetEditor.open(pets)
    judge(editor, Verdict.EXCLUDE, Subject("a", "0"))
    judge(editor, Verdict.EXCLUDE, Subject("a", "1"))  # labelled as a dog, but who knows
    judge(editor, Verdict.EXCLUDE, Subject("a", None, "cat", SPOT))
    judge(editor, Verdict.ACCEPT, Subject("c", None, "cat", SPOT))
    for saved in (False, True):
        assert not saved or editor.save().saved
        records = open_dataset(pets).training_images()
        digests = {record.name: record.name for record in records}
        data = TrainingSet.gather(
            records, digests, "cat", Settings(features="hog"), PyramidCache(Hog(), Store(2**40))
        )
        assert [sample.image for sample in data.samples] == ["b", "b", "c"]
        a, b, _ = (image.scene for image in data.images)
        assert data.negative_scenes(with_held_out=True) == [a, b]
        windows = np.array([Box.from_voc(*CAT[1:]), Box.from_voc(*DOG[1:]), SPOT, (0, 36, 10, 48)])
        assert a.is_clear(windows).tolist() == [False, False, False, True]
