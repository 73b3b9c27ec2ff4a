"""For sliding windows the queue needs only out-of-fold detections. These are made up."""

from types import SimpleNamespace

from hdpm_core.model.fitting import positive_labels
from hdpm_core.model.tree import Node, Sample, Tree
from hdpm_core.ops.detections import Detections
from hdpm_core.review.out_of_fold import OutOfFoldPredictions
from hdpm_core.review.queue import Queue
from hdpm_core.review.suspects import Kind
from tests.review import shapes as planted


def queue_of(shapes, is_found=lambda name, number: True):
    trees, predictions = {}, {}
    for name, true_box in (("ring", planted.ring), ("cross", planted.cross)):
        samples = tuple(
            Sample(image.name, image.path, True, label.key, label.box, held_out=False)
            for image in shapes.training_images()
            for label in positive_labels(image, name)
        )
        trees[name] = Tree(name, samples, {"root": Node("root", tuple(range(len(samples))), trainable=True)})
        found = [
            Detections.of([true_box(image.name)], [-0.2]) if is_found(name, number) else Detections.empty()
            for number, image in enumerate(shapes.images)
        ]
        predictions[name] = OutOfFoldPredictions.of(name, shapes.images, found)
    return Queue(SimpleNamespace(trees=trees), predictions).ranked(shapes)


def test_a_detector_that_misses_most_objects_claims_little_of_what_it_misses(shapes):
    queue = queue_of(shapes, lambda name, number: number % 4 == 0)
    assert {suspect.image for suspect in queue if suspect.kind == Kind.WRONG_CLASS} <= {planted.RELABELLED}
    assert max(suspect.suspicion for suspect in queue if suspect.kind == Kind.NO_OBJECT) < 0.15


def test_detections_alone_reveal_each_kind_of_mistake(shapes):
    queue = queue_of(shapes)
    assert sorted((suspect.image, suspect.kind) for suspect in queue) == sorted(
        [
            (planted.STRAY, Kind.NO_OBJECT),
            (planted.TINY, Kind.NO_OBJECT),
            (planted.SHIFTED, Kind.BADLY_PLACED),
            (planted.RELABELLED, Kind.WRONG_CLASS),
            (planted.DROPPED, Kind.MISSING),
            (planted.DOUBLED, Kind.DUPLICATE),
            (planted.DROPPED_IN_TEST, Kind.MISSING),
        ]
    )
