from dataclasses import replace
from pathlib import Path

from hdpm_app.state.tracing import trace
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Label
from hdpm_core.model.tree import Sample

LEFT_CAT, RIGHT_CAT = Box(0, 0, 100, 100), Box(30, 0, 130, 100)
SAMPLES = [
    Sample("a", Path("a.png"), True, str(key), box, False) for key, box in enumerate((LEFT_CAT, RIGHT_CAT))
]


def test_a_stale_key_does_not_lead_to_an_overlapping_neighbour():
    assert trace(SAMPLES, [Label("0", "cat", RIGHT_CAT)], "cat") == {SAMPLES[1]: "0"}


def test_a_moved_box_is_traced_under_a_new_key():
    labels = [Label("0", "cat", RIGHT_CAT), Label("1", "cat", Box(5, 10, 95, 110))]
    assert trace(SAMPLES, labels, "cat") == {SAMPLES[0]: "1", SAMPLES[1]: "0"}


def test_a_box_that_training_never_saw_is_not_taken_for_a_sample():
    neighbour = Label("0", "cat", RIGHT_CAT)
    for label in (replace(neighbour, difficult=True), replace(neighbour, class_name="dog")):
        assert trace(SAMPLES[:1], [label], "cat") == {}
