"""The queue follows the edits. Its findings are made up."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from hdpm_core.audit.mistakes import FINDING, Mistake
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Label
from hdpm_core.model.tree import Node, Tree
from hdpm_core.review.checks import RunEvidence
from hdpm_core.review.queue import Queue
from hdpm_core.review.suspects import Kind

NAMES = ("ring", "cross")
BOXES = [Box(20 * n + 0.1, 0, 20 * n + 10, 10) for n in range(5)]
LABELS = tuple(Label(str(n), "ring", box) for n, box in enumerate(BOXES[:4]))
ROWS = np.array(
    [
        (0, BOXES[0], 0, Mistake.SHIFTED, 4, (4, 0, 14, 10), 0, 0.9),
        (1, BOXES[1], 0, Mistake.STRAY, 3, BOXES[1], 0, 0),
        (2, BOXES[2], 0, Mistake.MISNAMED, 2, BOXES[2], 1, 0.9),
        (3, BOXES[3], 0, Mistake.STRAY, -6, BOXES[3], 0, 0),
        (-1, BOXES[4], 1, Mistake.MISSING, 1, BOXES[4], 1, 0.9),
    ],
    FINDING,
)
RAISED = [Kind.BADLY_PLACED, Kind.NO_OBJECT, Kind.WRONG_CLASS, Kind.MISSING]


@pytest.fixture
def ranked(shapes):
    record = replace(shapes.images[0], labels=LABELS)
    trees = {name: Tree(name, (), {"root": Node("root", (), trainable=True)}) for name in NAMES}
    findings = RunEvidence(NAMES, {(record.name, record.fingerprint): ROWS})
    queue = Queue(SimpleNamespace(trees=trees), findings)
    return lambda **changes: queue.in_image(replace(record, **changes))


def test_findings_become_items_with_their_proposals(ranked):
    items = ranked()
    assert [each.kind for each in items] == RAISED
    assert (items[0].proposed_box, items[2].proposed_class) == (Box(4, 0, 14, 10), "cross")


@pytest.mark.parametrize(
    ("changes", "settled"),
    [
        ({"labels": (replace(LABELS[0], box=Box(4, 0, 14, 10)), *LABELS[1:])}, [Kind.BADLY_PLACED]),
        ({"labels": (replace(LABELS[0], kept=True), *LABELS[2:])}, RAISED[:2]),
        ({"labels": (*LABELS[:2], replace(LABELS[2], class_name="cross"))}, [Kind.WRONG_CLASS]),
        ({"labels": (*LABELS, Label("new", "ring", BOXES[4]))}, [Kind.MISSING]),
        ({"dismissed": (("cross", BOXES[4]),)}, [Kind.MISSING]),
        ({"fingerprint": "another"}, RAISED),
    ],
)
def test_what_the_user_has_dealt_with_is_not_raised(ranked, changes, settled):
    assert [each.kind for each in ranked(**changes)] == [kind for kind in RAISED if kind not in settled]


def test_a_repeat_is_raised_and_the_box_of_an_untrained_class_is_never_likely_wrong(ranked):
    items = ranked(labels=(Label("again", "ring", BOXES[3]), LABELS[3], Label("other", "star", BOXES[4])))
    assert [each.kind for each in items] == [Kind.DUPLICATE, Kind.WRONG_CLASS]
    assert items[1].suspicion < 0.5


def test_a_box_within_another_is_a_duplicate_unless_in_a_crowd_or_of_another_class(ranked):
    part, neighbour = Label("part", "ring", Box(61, 1, 66, 7)), Label("next", "ring", Box(68, 0, 78, 10))
    assert [(e.kind, e.label_key) for e in ranked(labels=(part, LABELS[3]))][1:] == [(Kind.DUPLICATE, "part")]
    for others in ((part, neighbour), (replace(part, class_name="cross"),), (neighbour,)):
        assert Kind.DUPLICATE not in [each.kind for each in ranked(labels=(LABELS[3], *others))]


def test_no_proposal_leads_onto_another_label(ranked):
    taken = Label("there", "ring", Box(4, 1, 14, 10)), Label("named", "cross", BOXES[2])
    kinds = [each.kind for each in ranked(labels=(*LABELS, *taken))]
    assert kinds == [Kind.DUPLICATE, Kind.NO_OBJECT, Kind.DUPLICATE, Kind.MISSING]


@pytest.mark.parametrize(
    ("box", "class_id", "listed"),
    [((4, 0, 14, 10), 0, False), (BOXES[2], 1, False), ((81, 1, 86, 8), 1, False), ((81, 1, 86, 8), 0, True)],
)
def test_an_object_that_a_likelier_item_accounts_for_is_not_also_missing(shapes, box, class_id, listed):
    """The objects of the shifted box and of the misnamed one, and a part of the missing one."""
    again = np.array([(-1, box, class_id, Mistake.MISSING, 0, box, class_id, 0.9)], FINDING)
    record = replace(shapes.images[0], labels=LABELS)
    trees = {name: Tree(name, (), {"root": Node("root", (), trainable=True)}) for name in NAMES}
    findings = RunEvidence(NAMES, {(record.name, record.fingerprint): np.append(ROWS, again)})
    queue = Queue(SimpleNamespace(trees=trees), findings)
    assert [each.kind for each in queue.in_image(record)] == RAISED + [Kind.MISSING] * listed
