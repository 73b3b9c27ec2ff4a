import pytest

from hdpm_core.evaluation.advice import Grade, advise, would_more_help
from hdpm_core.evaluation.learning_curve import LearningCurve, Point
from hdpm_core.metrics.bootstrap import Gain
from tests.evaluation.making import diagnosed, square

BIG, SMALL, DOG = ("cat", square(0, 50)), ("cat", square(100, 20)), ("dog", square(200, 50))


def advice_on(scenes, leaves=None):
    return {each.class_name: each for each in advise(*diagnosed(scenes), leaves)}


def words(advice):
    return " ".join(advice.sentences)


def test_the_class_that_misses_its_small_objects_comes_first_and_is_told_so():
    advice = advice_on([([BIG, SMALL, DOG], [(*BIG, 0.9), (*DOG, 0.9)])] * 12)
    assert [(name, each.grade) for name, each in advice.items()] == [("cat", Grade.FAIR), ("dog", Grade.GOOD)]
    assert "Missed objects cost 50 points" in words(advice["cat"])
    assert "“Under 50 px”: it finds 0 of 12 (0%), against 100% of the rest" in words(advice["cat"])
    assert advice["dog"].cause is None and "Add" not in words(advice["dog"])


@pytest.mark.parametrize(("images", "big", "small"), [(12, 8, 5), (8, 8, 0)])
def test_a_difference_between_sizes_that_may_be_chance_is_not_advised_on(images, big, small):
    scenes = [
        ([BIG, SMALL], [(*BIG, 0.9)] * (n < big) + [(*SMALL, 0.9)] * (n < small)) for n in range(images)
    ]
    assert "size" not in words(advice_on(scenes)["cat"])


def test_a_sub_category_that_is_missed_is_named():
    scenes = [([BIG], [(*BIG, 0.9)] * (n < 10)) for n in range(20)]
    images = diagnosed(scenes)[0].truth.images
    leaves = {("cat", image.path, BIG[1]): f"Group {1 + n // 10}" for n, image in enumerate(images)}
    assert "look like “Group 2”: it finds 0 of 10" in words(advice_on(scenes, leaves)["cat"])


def test_a_mix_up_names_the_other_class():
    advice = advice_on([([BIG, DOG], [("dog", BIG[1], 0.9), (*DOG, 0.8)])] * 12)
    assert "mostly with “dog”" in words(advice["cat"]) and "mostly with “cat”" in words(advice["dog"])


@pytest.mark.parametrize(
    ("images", "each", "lack"), [(9, 1, "only 9 boxes of it, in 9"), (2, 10, "20 boxes of it, but in only 2")]
)
def test_a_perfect_score_on_a_few_boxes_or_images_earns_no_tick(images, each, lack):
    cats = [("cat", square(20 * n)) for n in range(each)]
    advice = advice_on([(cats, [(*cat, 0.9) for cat in cats])] * images)["cat"]
    assert advice.grade == Grade.UNKNOWN and f"has {lack} images" in words(advice)


@pytest.mark.parametrize(
    ("gain", "verdict"),
    [
        (Gain(9, 2, 15), "should help"),
        (Gain(0.5, -1, 2), "unlikely to help"),
        (Gain(4, -6, 14), "not clear"),
        (None, "too few"),
    ],
)
def test_whether_more_would_help_follows_the_interval(gain, verdict):
    assert verdict in would_more_help(LearningCurve((Point(0.5, 20, 50), Point(1, 40, 55)), gain))
