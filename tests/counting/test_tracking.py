import numpy as np
import pytest

from hdpm_core.counting.plan import Line, Plan, Zone
from hdpm_core.counting.tally import Tally
from hdpm_core.ops.detections import Detections
from tests.counting.scenes import CLASSES, THRESHOLDS, boxes_at, crowd

SIZE = 640, 480
GATE = Line("gate", ((320, 0), (320, 480)))


def tally_of(frames, *parts, every=1):
    plan = Plan()
    for part in parts:
        plan = plan.adding(part)
    tally = Tally(plan, THRESHOLDS)
    for number, found in list(enumerate(frames))[::every]:
        tally.update(found, number, number / 25, SIZE)
    return tally


def belt(starts, steps):
    """A post hides all that is within 40 pixels of the gate."""
    random = np.random.default_rng(0)
    for shift in np.cumsum(steps):
        centres = np.add(starts, (shift, 0)) + random.normal(0, 1, np.shape(starts))
        yield boxes_at(centres[(abs(centres[:, 0] - 320) > 40) & (abs(centres[:, 0] - 320) < 320)])


@pytest.mark.parametrize("every", [1, 3])
def test_a_belt_that_stops_and_reverses_behind_a_post_counts_each_object_once(every):
    starts = [(-70 * place, 60 + 90 * (place * place % 5)) for place in range(12)]
    steps = [10] * 50 + [0] * 100 + [10] * 10 + [-10] * 20 + [10] * 110
    count = tally_of(belt(starts, steps), GATE, every=every).count()
    back = count.crossings("gate", "left")
    assert count.total == 12 and back > 0 and count.crossings("gate", "right") == 12 + back
    assert tally_of(belt(starts, steps), every=every).count().total == 12


@pytest.mark.parametrize("step", [3, 8, 20])
def test_an_object_that_a_post_cuts_in_two_crosses_once(step):
    def visible(left):
        parts = [(left, min(left + 120, 290)), (max(left, 350), left + 120)]
        boxes = [(x0, 100, x1, 170) for x0, x1 in parts if x1 - x0 > 10]
        return Detections.of(boxes, [0.9] * len(boxes), 0, "root", None, CLASSES)

    frames = list(map(visible, range(0, 520, step)))
    assert tally_of(frames, GATE).count().total == tally_of(frames).count().total == 1


def test_an_object_just_above_its_threshold_counts_though_it_was_hidden_for_a_while():
    frames = [boxes_at((200 + 10 * n, 100), 0.52)[: int(not 8 <= n < 16)] for n in range(24)]
    assert tally_of(frames, GATE).count().total == 1


@pytest.mark.parametrize("every", [1, 5])
def test_objects_that_recede_side_by_side_keep_their_ids(every):
    scales = 0.97 ** np.arange(60)
    frames = [boxes_at([(320 + x * s, 100 + 300 * s) for x in (-200, 0, 200)], side=160 * s) for s in scales]
    assert [event.frame for event in tally_of(frames, every=every).count().events] == [0, 0, 0]


def test_a_crowd_keeps_its_ids():
    assert tally_of(crowd(30, 100)).count().total == 30


def test_the_whole_track_decides_the_class_and_a_flicker_is_no_object():
    frames = [boxes_at((100 + 5 * n, 100), 0.9 if n % 3 == 0 else 0.6, n % 3 == 0) for n in range(22)]
    frames[9] = Detections.merge([frames[9], boxes_at((500, 400))])
    count = tally_of(frames).count()
    assert count.counts == {"nut": 1, "=bolt": 0} and count.confidence == 0.9


def test_weak_detections_continue_a_track_but_begin_none():
    assert tally_of([boxes_at((100, 100), 0.4)] * 20).count().total == 0
    frames = [boxes_at((200 + 10 * n, 100), 0.9 if n < 10 else 0.4) for n in range(18)]
    assert tally_of(frames, GATE).count().total == 1


def test_resting_on_a_line_or_passing_its_end_is_no_crossing():
    assert tally_of([boxes_at((318 + 4 * (n % 2), 100)) for n in range(30)], GATE).count().total == 0
    frames = [boxes_at([(100, 150 + 10 * n), (400, 150 + 10 * n)]) for n in range(20)]
    for ends in (((0, 240), (200, 240)), ((200, 240), (0, 240))):
        assert [event.what for event in tally_of(frames, Line("short", ends)).count().events] == ["down"]


def test_time_in_a_zone():
    frames = [boxes_at([(5 + 10 * n, 100), (5 + 10 * n, 400)]) for n in range(60)]
    zone = Zone("bay", ((200, 0), (460, 200)))
    count = tally_of(frames, zone).count()
    assert [(event.frame, event.what) for event in count.events] == [(20, "enters"), (45, "leaves")]
    assert count.total == count.zones["bay"] == 1 and count.seconds_in("bay") == pytest.approx(1)
    assert tally_of(frames, zone, GATE).count().total == 1


def test_counts_that_are_taken_on_the_way_add_up_to_the_whole():
    frames = list(belt([(-150 * place, 100 + 100 * (place % 3)) for place in range(20)], [10] * 400))
    zone = Zone("bay", ((200, 0), (600, 480)))
    tally, parts = Tally(Plan(zones=(zone,), lines=(GATE,)), THRESHOLDS), []
    for number, found in enumerate(frames):
        tally.update(found, number, number / 25, SIZE)
        parts += [tally.take()] if number % 30 == 0 else []
    parts.append(tally.count())
    whole = tally_of(frames, zone, GATE).count()
    assert sum(part.total for part in parts) == sum(part.zones["bay"] for part in parts) == whole.total == 20
    assert sorted(event for part in parts for event in part.events) == sorted(whole.events)
    assert len(tally.identities()) < 5
