"""Training shows each image from afar too, and size must still tell classes apart."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import hdpm_core as hdpm
from hdpm_core.two_stage.recipe import DataRecipe, Schedule
from tests.data.making import annotation_xml, write

SIDES = {"small": 32, "large": 64}


def draw(number):
    """Two discs that differ only in size, on a background that gives no scale."""
    rng, image, objects = np.random.default_rng(number), Image.new("RGB", (224, 112), "grey"), []
    for (name, side), left in zip(SIDES.items(), rng.permutation([4, 116]), strict=True):
        x, y = np.add((left, 4), rng.integers(0, 104 - side, 2))
        ImageDraw.Draw(image).ellipse((x, y, x + side - 1, y + side - 1), "white")
        objects.append((name, x + 1, y + 1, x + side, y + side))
    return image, objects


@pytest.mark.slow
def test_a_large_disc_from_afar_does_not_make_the_small_ones_large(weights, tmp_path):
    for number in range(12):
        image, objects = draw(number)
        write(tmp_path / f"set/train/{number}.xml", annotation_xml(*objects, size=image.size))
        image.save(tmp_path / f"set/train/{number}.png")
    data = DataRecipe(smallest_side=168, views=((0, 1),))
    settings = hdpm.Settings(data=data, schedule=Schedule(fixed_steps=(100, 100)))
    model = hdpm.train(hdpm.open_dataset(tmp_path / "set"), None, tmp_path / "run", settings).model
    for number in range(100, 106):
        widths = sorted((each.box.width, each.class_name) for each in model.detect(draw(number)[0]))
        assert [name for _, name in widths] == ["small", "large"]
