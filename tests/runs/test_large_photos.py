from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from hdpm_core.data.boxes import Box, overlap
from hdpm_core.data.images import read_image
from hdpm_core.detector import sliding_window as detector
from hdpm_core.features.scale import FULL_SIZE
from hdpm_core.io.model_file import load_model
from hdpm_core.ops.tiling import tiles

FOLDER = Path(__file__).parent / "version-1"


def test_tiles_find_small_and_large_objects_once_each(monkeypatch):
    stored = load_model(FOLDER / "model.hdpm")
    model = replace(stored, classes=(replace(stored.classes[0], scale=FULL_SIZE),))
    small = read_image(FOLDER / "photo.jpg")
    fish = model.detect(small)[0].box
    photo = Image.new("RGB", (2400, 1600), tuple(small[0, 0]))
    photo.paste(Image.fromarray(small).resize((6 * small.shape[1], 6 * small.shape[0])))
    expected = [Box(*(6 * edge for edge in fish))]
    for corner in [(1480, 704), (2000, 1304), (680, 1304)]:  # two of them lie across a cut
        photo.paste(Image.fromarray(small), corner)
        expected.append(fish.moved(*corner))
    monkeypatch.setattr(detector, "tiles", partial(tiles, most_pixels=1500**2))
    assert len(detector.tiles(*photo.size, 1)) == 7
    found = model.detect(np.array(photo), min_score=0.2)
    for box in expected:
        (own,) = [each for each in found if overlap(each.box, box) > 0.6]
        assert all(overlap(part, box) > 0 for part in own.parts)
