from collections import Counter
from dataclasses import replace

import pytest

from benchmarks import review_planting
from benchmarks.review_planting import Mistake, draw_mistakes, with_mistakes
from benchmarks.review_scoring import Flag, judge
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import Label

BOX, FAR = Box(0, 0, 10, 10), Box(50, 50, 60, 60)
TRUE = Label("k", "ring", BOX)
MISTAKES = [
    Mistake("dropped", "dropped", TRUE, None),
    Mistake("relabelled", "relabelled", TRUE, replace(TRUE, class_name="cross")),
]
CANDIDATES = [Flag(image, "ring", BOX, "k") for image in ("odd", "plain", "relabelled")]
FLAGS = [
    Flag("relabelled", "cross", BOX, "k", 0.9),
    Flag("relabelled", "ring", BOX, None, 0.8),  # the same mistake again
    Flag("odd", "ring", BOX, "k", 0.7),
    Flag("dropped", "ring", BOX, None, 0.6),
    Flag("dropped", "ring", FAR, None, 0.5),
]


def test_the_figures_of_a_small_ranking():
    figures = judge(FLAGS, MISTAKES, CANDIDATES)
    assert (figures.auroc, figures.best_f1, figures.precision) == pytest.approx((0.75, 0.8, 0.5))


def test_only_false_flags_are_set_aside():
    figures = judge(FLAGS, MISTAKES, CANDIDATES, raised_when_clean=FLAGS[:3])
    assert (figures.auroc, figures.best_f1, figures.precision, figures.set_aside) == (1, 1, 1, 1)


def test_saying_nothing_is_no_better_than_chance():
    figures = judge([], MISTAKES, CANDIDATES)
    assert (figures.auroc, figures.best_f1, figures.precision) == (0.5, 0, 0)


def test_mistakes_are_planted_in_equal_shares_outside_the_test_split(shapes):
    mistakes = draw_mistakes(shapes, ["cross"], ["cross", "ring"], seed=1, share=0.125)
    assert Counter(mistake.kind for mistake in mistakes) == dict.fromkeys(review_planting.KINDS, 3)
    assert all(0.25 <= iou(m.true.box, m.wrong.box) < 0.5 for m in mistakes if m.kind == "shifted")
    corrupted = with_mistakes(shapes, mistakes)
    assert corrupted.split("test") == shapes.split("test")
    assert Counter(shapes.class_counts()) - Counter(corrupted.class_counts()) == {"cross": 3}
