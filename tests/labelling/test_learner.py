from collections import Counter, defaultdict
from dataclasses import replace
from types import SimpleNamespace

import pytest

from benchmarks import labelling as benchmark
from benchmarks.scripted_user import Action, Folder, Photo, Task, User
from hdpm_core.backbones.weights import MOBILENET
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import Label
from hdpm_core.data.editing.proposals import Proposal
from hdpm_core.data.editing.verdicts import Verdict
from hdpm_core.data.opening import open_dataset
from hdpm_core.labelling import live_fit, live_model, predictions
from hdpm_core.labelling.active_learning import break_even, sample_training_images
from hdpm_core.labelling.annotating import Annotating
from hdpm_core.labelling.learner import Learner
from hdpm_core.labelling.sheets import sheet_shape, suits_sheets
from hdpm_core.segmentation.sam import Mask
from hdpm_core.segmentation.tightening import Tightener
from tests.labelling.blobs import (
    GREEN,
    LEFT,
    MIDDLE,
    RED,
    RIGHT,
    ColourModel,
    FitState,
    stand_in,
    write_photos,
    write_splits,
)

SURENESS = dict(zip("abcdefg", (1.0, 0.8, 0.97, 0.52, 0.9, 0.7, 0.99), strict=True))


class Sitting:
    def __init__(self, tmp_path, names=("rose",), tested=""):
        photos = {name: [(RED, LEFT, sure), (GREEN, RIGHT, 0.9)] for name, sure in SURENESS.items()}
        self.images = open_dataset(write_photos(tmp_path / "photos", photos)).images
        write_splits(tmp_path / "copy", photos, tested)
        self.folder, self.learner, self.names = Folder(tmp_path / "copy", self.images), Learner(), names

    def show(self, name):
        dataset = self.folder.dataset
        self.learner.see(dataset, self.names, dataset.natural_order, [name])
        while step := self.learner.next_step():
            step.take(step.work(Monitor()))
        return Annotating(self.folder, name, self.learner.proposals(dataset.image(name)))

    def finish_first(self):
        work = self.show("a")
        work.add(Label("1", "rose", LEFT))
        work.finish(self.names)


@pytest.fixture
def fits(monkeypatch):
    return stand_in(monkeypatch)


@pytest.fixture
def sitting(tmp_path, fits):
    return Sitting(tmp_path)


def test_the_first_box_fills_the_cache_and_only_a_finished_image_leads_to_proposals(sitting, fits):
    sitting.show("a").add(Label("1", "rose", LEFT))
    sitting.show("a").add(Label("2", "rose", MIDDLE))
    work = sitting.show("a")
    assert len(fits) == 1 and list(sitting.learner.predictions.by_image) == list("bcdefg")
    assert not sitting.learner.proposals(sitting.folder.dataset.image("b"))
    work.finish(["rose"])
    assert [each.box for each in sitting.show("b").open_proposals().values()] == [LEFT]
    assert len(fits) == 2 and not sitting.folder.dataset.image("b").labels


def test_easy_images_come_first_then_doubtful_ones_and_last_one_passed_over(sitting):
    sitting.finish_first()
    sitting.show("f")
    order, name = [], "b"
    while name:
        order.append(name)
        sitting.show(name).finish(["rose"])
        name = next(iter(sitting.learner.next_images()), None)
    assert order == list("bgcdef")


def test_a_dismissal_and_a_correction_reach_the_next_update(sitting, fits):
    sitting.finish_first()
    work = sitting.show("b")
    work.judge(Verdict.DISMISS, list(work.open_proposals()))
    sitting.show("a").change("1", "drag", box=LEFT.moved(3, 0))
    sitting.show("c")
    images = {image.name: image for image in fits[-1]}
    assert images["b"].dismissed == (("rose", LEFT),) and images["a"].labels[0].box == LEFT.moved(3, 0)


def test_a_class_that_no_image_is_complete_for_is_not_proposed(sitting):
    sitting.finish_first()
    sitting.names = ("rose", "leaf")
    sitting.show("b").add(Label("1", "leaf", RIGHT))
    work = sitting.show("c")
    assert "leaf" in sitting.learner.live.model.class_names
    assert [each.class_name for each in work.open_proposals().values()] == ["rose"]


def test_a_failed_update_is_named_and_not_repeated_and_a_broken_image_stops_nothing(sitting, monkeypatch):
    def fail(*_):
        raise HdpmError("Too small.")

    sitting.folder.dataset.image("c").path.write_text("no picture")
    sitting.finish_first()
    work = sitting.show("b")
    assert sitting.learner.next_images() == ["g"]
    monkeypatch.setattr(live_fit, "fit_live", fail)
    work.finish(["rose"])
    assert sitting.show("g").open_proposals() and sitting.learner.live.problem == "Too small."


@pytest.mark.parametrize(
    ("images_seen", "weights", "updates"),
    [(20, (), 1), (500, (), 0), (20, (MOBILENET,), 0), (0, (MOBILENET,), 1)],
)
def test_a_trained_model_proposes_at_once_and_only_a_small_one_gives_way(
    sitting, fits, monkeypatch, images_seen, weights, updates
):
    monkeypatch.setattr(ColourModel, "weights", weights)
    sitting.show("a")
    assert not sitting.learner.live.adopt(ColourModel({"owl": RED}))
    assert sitting.learner.live.adopt(ColourModel({"Rose": RED, "leaf": GREEN}), images_seen)
    work = sitting.show("a")
    assert [each.class_name for each in work.open_proposals().values()] == ["rose"] and not fits
    work.finish(["rose"])
    assert sitting.show("b").open_proposals() and len(fits) == updates


def test_the_threshold_goes_to_where_proposals_were_right_as_often_as_wrong(sitting):
    image = replace(sitting.images[0], labels=(Label("1", "rose", LEFT),), labelled=True)

    def threshold(right, wrong):
        return break_even(20 * [(image, [Proposal("rose", LEFT, right), Proposal("rose", RIGHT, wrong)])])

    assert break_even([]) == 0.5 and 0.24 < threshold(0.35, 0.15) < 0.35 and 0.6 < threshold(0.9, 0.6) < 0.9


def test_a_large_dataset_teaches_by_its_newest_images_and_its_rare_classes(sitting):
    images = [
        replace(sitting.images[0], name=str(n), labels=(Label("1", "rose" if n else "leaf", LEFT),))
        for n in range(500)
    ]
    first, second = ({int(e.name) for e in sample_training_images(images, 1000, seed)} for seed in (1, 2))
    assert len(first) == len(second) == 24 and {0, *range(496, 500)} <= first & second != first
    assert (
        len(sample_training_images(images, 5000, 1)) == 14
        and sample_training_images(images[:9], 1000, 1) == images[:9]
    )


def test_an_update_changes_neither_the_boxes_on_show_nor_their_threshold(sitting, monkeypatch):
    sitting.finish_first()
    sitting.show("b").finish(["rose"])
    monkeypatch.setattr(live_fit, "fit_live", lambda *_: FitState(ColourModel({"rose": GREEN})))
    monkeypatch.setattr(live_model, "break_even", lambda _: 0.8)
    assert [each.box for each in sitting.show("d").open_proposals().values()] == [LEFT]  # at 52%
    assert (sitting.learner.live.threshold, sitting.learner.threshold) == (0.8, 0.5)
    assert [each.box for each in sitting.show("e").open_proposals().values()] == [RIGHT]
    assert sitting.learner.threshold == 0.8


def test_boxes_are_not_shown_before_they_are_tightened(sitting, monkeypatch):
    monkeypatch.setattr(predictions, "SAM", SimpleNamespace(ready=True))
    sitting.finish_first()
    sitting.show("b")
    learner, dataset = sitting.learner, sitting.folder.dataset
    assert learner.proposals(dataset.image("d"))
    learner.see(dataset, sitting.names, dataset.natural_order, ["d"])
    assert not learner.proposals(dataset.image("d")) and learner.predictions.is_awaited("d")
    assert sitting.show("d").open_proposals() and not learner.predictions.is_awaited("d")


def test_a_trained_models_boxes_stay_on_show_when_learning_goes_on_from_it(sitting, monkeypatch):
    monkeypatch.setattr(predictions, "SAM", SimpleNamespace(ready=True))
    sitting.show("a")
    sitting.learner.live.adopt(ColourModel({"rose": GREEN}))
    sitting.show("a").finish(["rose"])
    monkeypatch.setattr(live_fit, "fit_live", lambda *_: FitState(ColourModel({"rose": RED})))
    assert [each.box for each in sitting.show("g").open_proposals().values()] == [RIGHT]
    assert not sitting.learner.live.is_trained


def test_test_images_are_never_searched_and_come_in_order_at_their_share(tmp_path, fits):
    sitting = Sitting(tmp_path, tested="bc")
    sitting.finish_first()
    sitting.show("a")
    order = []
    while name := next(iter(sitting.learner.next_images()), None):
        work = sitting.show(name)
        assert bool(work.open_proposals()) == (name not in "bc")
        work.finish(["rose"])
        sitting.show(name)
        order.append(name)
        sitting.learner.predictions.searches_all = len(order) == 4
    assert not sitting.learner.predictions.by_image.keys() & set("bc")
    assert [order.index(name) for name in "bc"] == [2, 5]  # the fourth and the seventh of seven


@pytest.mark.parametrize(
    ("name", "box", "stays"),
    [
        ("rose", Box(20, 30, 55, 70), False),  # too small
        ("rose", Box(10, 20, 150, 180), False),  # too large
        ("leaf", Box(20, 30, 55, 70), True),  # a part, of its own class
        ("rose", Box(60, 30, 130, 110), True),  # an overlapping neighbour
        ("rose", Box(22, 32, 36, 46), True),  # far away, behind it
    ],
)
@pytest.mark.parametrize("dragged", [False, True])
def test_the_users_box_replaces_the_proposal_for_its_object(sitting, name, box, stays, dragged):
    work = Annotating(sitting.folder, "a", [proposal := Proposal(name, box, 0.9)])
    work.add(Label("1", "rose", RIGHT if dragged else LEFT))
    if dragged:
        work.change("1", "drag", box=LEFT)
    image = sitting.folder.dataset.image("a")
    assert sitting.learner.worth_showing([proposal], image) == [proposal] * stays  # if it came later
    work.finish(["rose", "leaf"])
    assert [label.box for label in sitting.folder.labelling("a").labels] == [LEFT, *[box] * stays]


def test_an_image_that_the_grid_has_searched_still_gets_its_guesses(tmp_path, fits):
    sitting = Sitting(tmp_path, ("rose", "leaf"))
    sitting.show("a").add(Label("2", "leaf", RIGHT))
    sitting.finish_first()
    learner, dataset = sitting.learner, sitting.folder.dataset
    learner.predictions.searches_all = True
    learner.see(dataset, sitting.names, dataset.natural_order, [])
    benchmark.catch_up(learner, defaultdict(list))
    assert "c" in learner.predictions.by_image and "c" not in learner.predictions._searcher.guessers
    learner.predictions.searches_all = False
    sitting.show("c")
    assert "c" in learner.predictions._searcher.guessers


def test_tightening_mends_an_odd_box_and_keeps_the_room_that_the_others_leave():
    outlines = [Box(x, 20, x + 40, 60) for x in range(20, 920, 100)]
    roomy = [Box(x0 - 6, y0 - 6, x1 + 6, y1 + 6) for x0, y0, x1, y1 in outlines]
    boxes = [roomy[0].moved(12, 0), *roomy[1:], Box(0, 200, 50, 250)]
    proposals = [*(Proposal("rose", box, 0.9) for box in boxes), Proposal("leaf", boxes[0], 0.1)]
    proposals.insert(-2, Proposal("rose", roomy[3].moved(-12, 8), 0.5))
    image = SimpleNamespace(
        size=(1000, 300), masks_for=lambda box: 7 * [Mask(max(outlines, key=lambda e: iou(e, box)), 0.9, 0.9)]
    )
    tightened = Tightener().tighten(proposals, image, Monitor())
    assert iou(boxes[0], roomy[0]) < 0.65 and iou(tightened[0].box, roomy[0]) > 0.85
    assert all(iou(each.box, box) > 0.99 for each, box in zip(tightened[1:], roomy[1:], strict=False))
    assert tightened[-2:] == proposals[-2:]  # one has no object, and the other is too unlikely
    assert len(tightened) == len(proposals) - 1  # the second box on an object is gone


def test_a_sheet_holds_as_many_images_as_leave_the_objects_large(sitting):
    def images(side):
        return 8 * [
            replace(sitting.images[0], labels=(Label("1", "rose", Box(0, 0, side, side)),), labelled=True)
        ]

    assert [sheet_shape(images(side), 1500, 850) for side in (150, 25, 8)] == [(3, 3), (2, 2), (2, 1)]
    assert [suits_sheets(e, 1500, 850) for e in (images(25), images(25)[1:], images(8))] == [1, 0, 0]


def test_the_scripted_user_counts_each_action(sitting):
    truth = (Label("1", "rose", LEFT), Label("2", "rose", MIDDLE), Label("3", "leaf", RIGHT))
    loose = MIDDLE._replace(x1=MIDDLE.x1 + 50)
    proposals = [Proposal("rose", box) for box in (LEFT, loose, RIGHT, LEFT.moved(0, 120))]
    photos = [Photo(replace(image, labels=truth)) for image in sitting.images]

    def count(photos, offered=(), **options):
        user = User(sitting.folder, ["rose", "leaf"], clicks=False, **options)
        user.label([Task(sitting.folder, photo, offered) for photo in photos])
        return user.actions - Counter([Action.OTHER, Action.FINISH])

    assert count(photos[:1]) == {Action.DRAG: 3, Action.CLASS: 1}
    assert count(photos[1:3], proposals) == {Action.MEND: 2, Action.CLASS: 2, Action.DISMISSAL: 2}
    # It takes a key to start the guessing, and one to stop it, also for the class that is current.
    assert count(photos[3:4], guess=lambda *_: "leaf") == {Action.DRAG: 3, Action.CLASS: 2, Action.OTHER: 1}
