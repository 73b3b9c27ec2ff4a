from dataclasses import replace

import pytest

from hdpm_core.data.boxes import iou
from hdpm_core.data.dataset import Label
from hdpm_core.review.queue import Queue
from hdpm_core.review.suspects import Kind
from tests.review import shapes as planted


@pytest.fixture(scope="module")
def queue(run, evidence):
    return Queue(run, evidence)


@pytest.fixture(scope="module")
def worst(queue, shapes):
    return {suspect.image: suspect for suspect in queue.ranked(shapes)[:6]}


def edited(record, key, **changes):
    labels = (replace(label, **changes) if label.key == key else label for label in record.labels)
    return replace(record, labels=tuple(labels))


def without(record, key):
    return replace(record, labels=tuple(label for label in record.labels if label.key != key))


def test_each_kind_of_mistake_leads_the_queue_under_its_own_name(worst):
    assert {image: (suspect.class_name, suspect.kind) for image, suspect in worst.items()} == {
        planted.STRAY: ("ring", Kind.NO_OBJECT),
        planted.SHIFTED: ("ring", Kind.BADLY_PLACED),
        planted.RELABELLED: ("cross", Kind.WRONG_CLASS),
        planted.DROPPED: ("ring", Kind.MISSING),
        planted.DOUBLED: ("ring", Kind.DUPLICATE),
        planted.DROPPED_IN_TEST: ("cross", Kind.MISSING),
    }


def test_the_proposals_are_the_true_labels(worst):
    assert iou(worst[planted.SHIFTED].proposed_box, planted.ring(planted.SHIFTED)) > 0.8
    assert iou(worst[planted.DROPPED].box, planted.ring(planted.DROPPED)) > 0.8
    assert worst[planted.RELABELLED].proposed_class == "ring"


def test_an_item_shows_typical_boxes_of_the_class_that_it_should_be(worst):
    typical = worst[planted.RELABELLED].typical
    assert typical and all(iou(sample.box, planted.ring(sample.image)) > 0.8 for sample in typical)


def test_a_mistake_is_raised_once(queue, shapes, worst):
    for image in worst:
        assert [each for each in queue.in_image(shapes.image(image)) if each.suspicion > 0.1] == [
            worst[image]
        ]


def test_a_box_is_not_suspect_for_being_tiny(queue, shapes):
    assert queue.in_image(shapes.image(planted.TINY)) == []


@pytest.mark.parametrize("verdict", ["kept", "excluded", "difficult"])
@pytest.mark.parametrize("image", [planted.STRAY, planted.SHIFTED, planted.RELABELLED, planted.DOUBLED])
def test_a_verdict_ends_the_matter(queue, shapes, worst, image, verdict):
    assert queue.in_image(edited(shapes.image(image), worst[image].label_key, **{verdict: True})) == []


def test_accepting_a_proposal_ends_the_matter(queue, shapes, worst):
    for image, suspect in worst.items():
        record = shapes.image(image)
        if suspect.kind == Kind.MISSING:
            record = replace(record, labels=(*record.labels, Label("new", suspect.class_name, suspect.box)))
        elif suspect.proposed_box:
            record = edited(record, suspect.label_key, box=suspect.proposed_box)
        elif suspect.proposed_class:
            record = edited(record, suspect.label_key, class_name=suspect.proposed_class)
        else:
            record = without(record, suspect.label_key)
        assert queue.in_image(record) == [], suspect.kind


def test_what_the_user_did_against_the_model_is_not_raised(queue, shapes):
    record = shapes.image("10")
    key = record.labels[0].key
    for changed in (
        without(record, key),
        edited(record, key, class_name="cross"),
        edited(record, key, class_name="wheel"),
        edited(record, key, box=planted.moved(planted.ring(10), 25, 25)),
    ):
        assert queue.in_image(changed) == []


def test_a_missing_box_goes_when_dismissed_or_drawn_as_another_class(queue, shapes, worst):
    record, box = shapes.image(planted.DROPPED), worst[planted.DROPPED].box
    assert queue.in_image(replace(record, dismissed=(("ring", box),))) == []
    assert queue.in_image(replace(record, labels=(*record.labels, Label("new", "cross", box)))) == []


def test_no_box_is_missing_from_an_image_that_is_not_fully_labelled(queue, shapes):
    assert queue.in_image(replace(shapes.image(planted.DROPPED), labelled=False)) == []


def test_nothing_is_said_of_a_picture_that_was_replaced(queue, shapes):
    assert queue.in_image(replace(shapes.image(planted.STRAY), fingerprint="another")) == []


def test_an_exact_repeat_is_a_duplicate(queue, shapes):
    record = shapes.image("10")
    repeat = replace(record.labels[0], key="repeat", usable=False)
    (suspect,) = queue.in_image(replace(record, labels=(*record.labels, repeat)))
    assert (suspect.kind, suspect.label_key) == (Kind.DUPLICATE, "repeat")


def test_an_object_whose_shifted_box_is_deleted_lacks_one(queue, shapes, worst):
    (suspect,) = queue.in_image(without(shapes.image(planted.SHIFTED), worst[planted.SHIFTED].label_key))
    assert suspect.kind == Kind.MISSING and suspect.suspicion > 0.5
    assert iou(suspect.box, planted.ring(planted.SHIFTED)) > 0.8
