import shutil
from collections import defaultdict
from dataclasses import replace

import pytest

from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.events import Notice, Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.classic import evidence as hog_evidence
from hdpm_core.classic.cross_validation import FoldModels
from hdpm_core.data.dataset import Label
from hdpm_core.review.gathering import gather_evidence, load_evidence
from hdpm_core.review.queue import Queue
from tests.review import shapes as planted


@pytest.fixture
def copy(run, evidence, tmp_path):
    """Of the run, with its evidence."""
    return replace(run, folder=shutil.copytree(run.folder, tmp_path / "run"))


@pytest.fixture
def rings(copy):
    """As the run was when only its first class was trained."""
    return replace(copy, trees={"ring": copy.trees["ring"]})


def test_the_stored_evidence_gives_the_same_queue_without_training(run, shapes, evidence, monkeypatch):
    monkeypatch.delattr(hog_evidence, "FoldModels")
    queue = Queue(run, evidence).ranked(shapes)
    assert Queue(run, load_evidence(run, shapes)).ranked(shapes) == queue
    assert Queue(run, gather_evidence(run, shapes)).ranked(shapes) == queue


def test_evidence_that_is_damaged_or_of_other_classes_counts_as_none(copy, rings, shapes):
    assert load_evidence(copy, shapes) and load_evidence(rings, shapes) is None
    (copy.folder / "audit.zip").write_bytes(b"PK")
    assert load_evidence(copy, shapes) is None


@pytest.mark.parametrize("groups", [27, 9, 1])
def test_no_model_trains_on_an_image_that_it_judges_or_on_the_test_split(
    rings, shapes, trained_on, groups, monkeypatch
):
    """Near-copies are judged together, unless they are all that there is."""
    judged = defaultdict(set)  # by model, in the order of their training

    class Spied(FoldModels):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            for name, (_, dpm, _) in self.images.items():
                judged[id(dpm)].add(name)

    monkeypatch.setattr(hog_evidence, "FoldModels", Spied)
    images = [replace(image, group=f"group {int(image.name) % groups}") for image in shapes.images]
    gather_evidence(rings, replace(shapes, images=tuple(images)), again=True)
    scanned = list(judged.values())
    training = {image.name for image in shapes.training_images()}
    assert trained_on == [training - names for names in scanned]
    assert sorted(name for names in scanned for name in names) == sorted(image.name for image in images)
    folds = {(i.group, fold) for fold, names in enumerate(scanned) for i in images if i.name in names}
    assert len(folds) == {27: 27, 9: 9, 1: 3}[groups]


def test_stopping_keeps_the_earlier_evidence(copy, shapes):
    monitor = Monitor(
        lambda event: isinstance(event, Progress) and "ring" in event.task and monitor.stop.set()
    )
    with pytest.raises(Stopped):
        gather_evidence(copy, shapes, monitor, again=True)
    assert load_evidence(copy, shapes)


def test_earlier_edits_and_unreadable_images_are_left_out(rings, shapes, tmp_path):
    (tmp_path / "cut.png").write_bytes(shapes.image("11").path.read_bytes()[:200])
    moved = replace(shapes.image("13").labels[0], box=planted.moved(planted.ring(13), 25, 25))
    changes = {
        "10": {"path": tmp_path / "gone.png"},
        "11": {"path": tmp_path / "cut.png"},
        "12": {"labels": shapes.image("12").labels[1:]},
        "13": {"labels": (moved,)},
    }
    dataset = replace(shapes, images=tuple(replace(i, **changes.get(i.name, {})) for i in shapes.images))
    events = []
    evidence = gather_evidence(rings, dataset, Monitor(events.append), again=True)
    notices = " ".join(event.message for event in events if isinstance(event, Notice))
    assert "gone.png" in notices and "cut.png" in notices
    raised = {suspect.image: suspect for suspect in Queue(rings, evidence).ranked(dataset)}
    assert planted.STRAY in raised and not set(raised) & set(changes)
    assert raised[planted.RELABELLED].proposed_class == "ring"  # though crosses have no model here


def test_a_class_that_has_lost_its_boxes_is_named(rings, shapes):
    dataset = replace(shapes, images=tuple(replace(image, labels=()) for image in shapes.images))
    with pytest.raises(HdpmError, match="'ring' boxes cannot be reviewed"):
        gather_evidence(rings, dataset, again=True)


def test_a_class_in_one_image_is_passed_over_once_and_the_others_are_reviewed(copy, shapes):
    crosses = tuple(Label(f"x{n}", "cross", planted.moved(planted.cross(10), -30 * n, 70)) for n in range(3))
    images = (
        replace(image, labels=image.labels[:1] + crosses * (image.name == "10"))
        for image in shapes.images[6:]
    )
    dataset, events = replace(shapes, images=tuple(i for i in images if i.labels[0].class_name == "ring")), []
    evidence = gather_evidence(copy, dataset, Monitor(events.append), again=True)
    assert any(isinstance(each, Notice) and "'cross' boxes cannot be" in each.message for each in events)
    assert evidence.images.keys() == load_evidence(copy, dataset).images.keys()
    assert len(evidence.images) == len(dataset.images)
