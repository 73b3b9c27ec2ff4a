from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hdpm_core.classic import model as detector
from hdpm_core.classic.box_head.network import WindowBoxHead
from hdpm_core.classic.features.scale import FULL_SIZE
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.images import read_image
from hdpm_core.data.opening import open_dataset
from hdpm_core.model.model import DetectOptions
from hdpm_core.model.model_file import load_model

FOLDER = Path(__file__).parent / "version-1"


def test_tiles_find_small_and_large_objects_once_each(monkeypatch):
    stored = load_model(FOLDER / "model.hdpm")
    model = replace(stored, classes=(replace(stored.classes[0], scale=FULL_SIZE),))
    small = read_image(FOLDER / "photo.jpg")
    fish = model.detect(small)[0].box
    photo = Image.new("RGB", (2400, 1600), tuple(small[0, 0]))
    photo.paste(Image.fromarray(small).resize((6 * small.shape[1], 6 * small.shape[0])))
    expected = [Box(*(6 * edge for edge in fish))]
    for corner in [(1480, 704), (2000, 1304), (680, 1304)]:
        photo.paste(Image.fromarray(small), corner)
        expected.append(fish.moved(*corner))
    monkeypatch.setattr(detector, "MOST_PIXELS", 1200**2)
    monkeypatch.setattr(detector, "_TILE", 1200)
    found = model.predict(np.array(photo), DetectOptions(min_score=0.2))
    assert found.search.tiles >= 4
    for box in expected:
        (own,) = [each for each in found.to_list() if iou(each.box, box) > 0.6]
        assert all(iou(part, box) > 0 for part in own.parts)


@pytest.fixture(scope="module")
def close_ups(unbroken, demo):
    """A model that reduces large pictures, and twelve images like those that it trained on."""
    images = [image.read() for image in open_dataset(demo.folder).split("test")[:12]]
    return unbroken.model.root_only(), images


@pytest.mark.parametrize("rows", [3, 6])
def test_a_mosaic_gives_the_objects_of_its_images(close_ups, rows):
    model, images = close_ups
    height, width = images[0].shape[:2]
    sure = [model.detect(image, min_score=0.8) for image in images]
    expected = [
        each.box.moved(n % 4 * width, n // 4 * height) for n in range(4 * rows) for each in sure[n % 12]
    ]
    mosaic = np.vstack([np.hstack(images[row % 3 * 4 :][:4]) for row in range(rows)])
    found = model.detect(mosaic, min_score=0.3)
    again = sum(any(iou(box, each.box) > 0.5 for each in found) for box in expected)
    assert len(expected) >= 2 * rows and again >= 0.9 * len(expected)
    assert min(each.score for each in found) >= 0.3


def test_an_enlarged_photo_is_reduced(close_ups):
    model, images = close_ups
    by_size = sorted(
        images, key=lambda image: -min((each.box.area for each in model.detect(image)), default=0)
    )
    for image in by_size[:3]:
        large = np.array(Image.fromarray(image).resize((5 * image.shape[1], 5 * image.shape[0])))
        found, best = model.predict(large, DetectOptions()), model.detect(image)[0].box
        assert iou(found.to_list()[0].box, Box(*(5 * edge for edge in best))) > 0.7
        assert (found.search.scale, found.search.tiles) == ("fit", 1)


def test_the_box_head_sees_more_windows_in_a_larger_picture(monkeypatch):
    stored, seen, refine = load_model(FOLDER.parent / "version-3"), [], WindowBoxHead.refine
    photo = read_image(FOLDER / "photo.jpg")
    (fish,) = stored.root_only().classes
    (root,) = fish.nodes
    # A weak class: many windows are candidates, and none is a likely object.
    weak = tuple(
        replace(c, root=c.root / 50, parts=c.parts / 50, offsets=np.full(2, -0.9))
        for c in root.dpm.components
    )
    nodes = (replace(root, dpm=replace(root.dpm, components=weak)),)
    blank = WindowBoxHead(*(np.zeros(shape, np.float32) for shape in WindowBoxHead.shapes(32)))
    scale = replace(FULL_SIZE, trained_side=np.sqrt(photo[..., 0].size))
    model = replace(stored, classes=(replace(fish, nodes=nodes, scale=scale, box_head=blank),))
    monkeypatch.setattr(
        WindowBoxHead, "refine", lambda *own, **move: seen.append(len(own[1])) or refine(*own, **move)
    )
    model.detect(photo)
    model.detect(np.tile(photo, (2, 3, 1)))
    assert seen == [50, 300]
