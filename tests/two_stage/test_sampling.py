"""The draw from a dataset that is too large to hold."""

from dataclasses import replace

import pytest

import hdpm_core as hdpm
from hdpm_core.data.boxes import Box
from hdpm_core.model.fitting import FitJob, FitState, TrainingData
from hdpm_core.two_stage.data.sampling import choose_images
from hdpm_core.two_stage.recipe import DataRecipe
from tests.two_stage.shapes import write_shapes


@pytest.fixture
def draw(tmp_path):
    """From so many full-HD frames with one small defect and with none: those drawn, and the notices."""
    first = write_shapes(tmp_path).training_images()[0]
    defect = replace(first.labels[0], box=Box(9, 9, 21, 21))

    def drawn(faulty, good, side=1, **changes):
        frame = replace(first, width=1920 * side, height=1080 * side)
        records = [replace(frame, name=str(n), labels=(defect,) * (n < faulty)) for n in range(faulty + good)]
        data, events = TrainingData(records, {each.name: each.name for each in records}, ("disc",)), []
        job = FitJob(
            data,
            hdpm.Settings(**changes),
            hdpm.Monitor(events.append),
            None,
            FitState(),
            FitState(),
            False,
            None,
        )
        return choose_images(job, ["disc"])[0], [event.message for event in events]

    return drawn


def test_no_box_makes_way_for_an_empty_image(draw):
    records, (notice,) = draw(40, 2000)
    assert sum(len(record.labels) for record in records) == 40 < len(records) < 100
    assert notice.endswith(f"{len(records)} of its 2,040 images, with all its 40 boxes.")


def test_hundreds_of_large_frames_are_all_used_with_some_empty_ones(draw):
    records, (notice,) = draw(400, 500)
    assert notice.endswith("uses 500 of its 900 images, with all its 400 boxes.") and len(records) == 500


def test_boxes_that_find_no_room_are_counted_in_the_notice(draw):
    records, (notice,) = draw(1000, 0)
    assert notice.endswith(f"with {len(records)} of its 1,000 boxes.") and len(records) > 900


def test_empty_images_take_the_room_that_the_limit_on_boxes_leaves(draw):
    records, _ = draw(40, 30, data=DataRecipe(most_boxes=10))
    assert (len(records), sum(len(record.labels) for record in records)) == (40, 10)


def test_the_estimated_time_follows_the_size_of_the_objects_and_the_preset(tmp_path):
    first = write_shapes(tmp_path).training_images()[0]

    def seconds(side, preset):
        labels = (replace(first.labels[0], box=Box(0, 0, side, side)),)
        records = [replace(first, name=str(n), width=1920, height=1080, labels=labels) for n in range(150)]
        data = TrainingData(records, {each.name: each.name for each in records}, (labels[0].class_name,))
        return hdpm.Settings().detector.training_seconds(data, hdpm.Settings(preset))[0]

    assert seconds(600, "quick") < seconds(600, "standard") < seconds(20, "standard") / 4
