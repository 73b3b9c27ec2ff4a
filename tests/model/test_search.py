"""Tiles and the choice of scale, with a detector of white squares that knows only one size."""

import threading
from dataclasses import dataclass, field

import cv2
import numpy as np
import pytest

from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.events import Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.model import inference
from hdpm_core.model.model import DetectOptions
from hdpm_core.model.search import ScanLimits, ScanningModel
from hdpm_core.model.video import FramePredictor, detect_video
from hdpm_core.ops.detections import Detections
from hdpm_core.ops.tiling import Content, Tile, stitched, tiles
from tests.videos import write_video

SIDE, SQUARE = 200, 20  # of a training image, and of its objects


@dataclass(frozen=True, eq=False)
class SquareFinder(ScanningModel):
    """Its confidence halves with each octave by which a shape's thickness is off."""

    scanned: list = field(default_factory=list)  # the pixels of each pass, as resized
    weights, trained_side, limits = (), SIDE, ScanLimits(500, 300, 30)
    trained_thresholds = property(lambda self: {"square": 0.6})
    root_only = embed = None

    def node_ids(self, class_name):
        return ("root", "head")

    def input_scales(self, side, zoom):
        return [zoom * SIDE / side]

    def scan(self, image, side, options, node_counts):
        (scale,) = self.input_scales(side, options.zoom)
        self.scanned.append(image[..., 0].size * scale**2)
        shapes = cv2.connectedComponentsWithStats((image[..., 0] > 200).astype(np.uint8))[2][1:]
        confidence = 0.5 ** np.abs(np.log2(shapes[:, 2:4].min(axis=1) * scale / SQUARE))
        boxes = np.hstack([shapes[:, :2], shapes[:, :2] + shapes[:, 2:4]])
        return [Detections.of(boxes, confidence, class_names=["square"]).best_first() for _ in node_counts]


def picture(width, height, boxes, textured=True):
    rng = np.random.default_rng(0)
    ground = rng.integers(40, 160, (height // 8 + 1, width // 8 + 1)) if textured else np.full((1, 1), 100)
    image = cv2.resize(ground.astype(np.uint8), (width, height)) + rng.integers(
        0, 6, (height, width), np.uint8
    )
    for x0, y0, x1, y1 in boxes:
        image[y0:y1, x0:x1] = 255
    return image


def squares(width, height, side=SQUARE, seed=0):
    rng, pitch = np.random.default_rng(seed), 3 * side
    corners = [
        (x, y) for x in range(0, width - pitch + 1, pitch) for y in range(0, height - pitch + 1, pitch)
    ]
    corners += rng.integers(0, 2 * side, (len(corners), 2))
    return np.hstack([corners, corners + side]).tolist()


def search(image, **options):
    model = SquareFinder()
    return model.predict(image, DetectOptions(**options)), model.scanned


def assert_finds(found, boxes):
    assert sorted(found.xyxy.tolist()) == sorted(boxes)


@pytest.mark.parametrize("size", [(200, 200), (290, 290), (400, 100), (60, 60)])
def test_a_picture_like_the_training_images_takes_one_pass(size):
    found, scanned = search(picture(*size, []))
    assert scanned == [pytest.approx(SIDE**2)] and found.search is None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("zoom", [0.5, 1, 2])
def test_a_mosaic_gives_each_object_once_at_the_scale_that_suits_it(zoom, seed):
    boxes = squares(1700, 1300, int(SQUARE / zoom), seed)
    found, scanned = search(picture(1700, 1300, boxes))
    assert_finds(found, boxes)
    assert (found.search.scale, found.search.zoom) == ("native", zoom)
    probes, parts = np.split(scanned, [-found.search.tiles])
    assert len(probes) < 20 and max(parts) < 1.05 * 300**2 and sum(parts) < 1.3 * 1700 * 1300 * zoom**2


@pytest.mark.parametrize("corner", [(20, 30), (1950, 40), (990, 700), (1900, 1450)])
def test_a_lone_object_is_found_anywhere_in_a_large_busy_picture(corner):
    box = [*corner, corner[0] + SQUARE, corner[1] + SQUARE]
    assert_finds(search(picture(2000, 1500, [box]))[0], [box])


def test_a_sharper_photo_is_reduced_and_costs_few_passes():
    boxes = squares(2000, 2000, 10 * SQUARE)
    found, scanned = search(picture(2000, 2000, boxes))
    assert_finds(found, boxes)
    assert found.search.scale == "fit" and len(scanned) <= 5


def test_blank_regions_are_left_out():
    boxes = [[x, y, x + SQUARE, y + SQUARE] for x, y in [(0, 0), (700, 1200), (2100, 300), (2980, 1980)]]
    found, scanned = search(picture(3000, 2000, boxes, textured=False), scale="native")
    assert_finds(found, boxes)
    assert sum(scanned) < 0.03 * 3000 * 2000 and found.search.blank > 0.97
    assert len(search(picture(3000, 2000, [], textured=False))[0]) == 0


@pytest.mark.parametrize(("rows", "contrast"), [(1, 30), (16, 8), (120, 8)])
def test_a_faint_mark_is_not_blank(rows, contrast):
    image = np.dstack([picture(1000, 1000, [], textured=False)] * 3)
    image[512 : 512 + rows, 640:760, 2] += contrast
    (tile,) = tiles(Content.of(image, 1), 300, 30)
    assert tile.frame[:2] <= (640, 512) and tile.frame.x1 >= 760 and tile.frame.y1 >= 512 + rows


@pytest.mark.parametrize("quality", [60, 75, 85, 95])
@pytest.mark.parametrize("noise", [1, 2, 4])
def test_noise_is_blank_after_jpeg_too(quality, noise):
    image = np.random.default_rng(0).normal(114, noise, (600, 600, 3)).round().astype(np.uint8)
    saved = cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)
    assert not any(Content.of(saved, scale).mask.any() for scale in (0.7, 1.5))


def test_the_user_fixes_the_scale_in_both_directions():
    small, large = [10, 10, 20, 20], [500, 500, 540, 540]
    image = picture(800, 800, [small, large, [300, 600, 380, 680]])
    assert_finds(search(image, scale="native", zoom=2)[0], [small])
    assert_finds(search(image, scale="native", zoom=0.5)[0], [large])
    assert_finds(search(image, scale="fit", zoom=2)[0], [large])
    assert len(search(image, scale="fit")[1]) == 1
    with pytest.raises(HdpmError, match="auto, fit, native"):
        search(image, scale="huge")


def test_objects_longer_than_a_tile_come_whole():
    bars = [[50, 100, 1150, 120], [700, 200, 720, 890]]
    assert_finds(search(picture(1200, 900, bars), scale="native")[0], bars)


@pytest.mark.parametrize("size", [(40_320, 20), (1, 100_000)])
def test_a_strip_is_scanned_in_short_pieces(size):
    image = picture(*size, [])
    parts = tiles(Content.of(np.dstack([image] * 3), 1), 300, 30)
    assert max(max(tile.frame.width, tile.frame.height) for tile in parts) <= 632
    assert search(image, scale="fit", zoom=2)[0].search.tiles > 1


def test_a_seam_keeps_nested_classes_apart_and_rival_ones_not():
    parts = [Tile((0, 0, 60, 50), (0, 0, 50, 50)), Tile((40, 0, 100, 50), (50, 0, 100, 50))]
    left, right = [44, 10, 55, 30], [45, 10, 56, 30]  # each tile takes it for its own

    def classes(*by_tile):
        found = [
            Detections.of([box] * len(own), list(own.values()), list(own))
            for box, own in zip((left, right), by_tile, strict=True)
        ]
        joined = stitched(parts, found, 0.1)
        return joined[joined.confidence > 0.5].class_id.tolist()

    assert classes({0: 0.9, 1: 0.8}, {1: 0.85, 0: 0.7}) == [0, 1]
    assert classes({0: 0.7, 1: 0.05}, {1: 0.8, 0: 0.04}) == [1]


@pytest.mark.parametrize(("right", "confidence"), [(62, 0.95), (90, 0.15)])
def test_on_a_seam_the_surer_tile_speaks_unless_it_saw_far_less(right, confidence):
    parts = [Tile((0, 0, 60, 50), (0, 0, 50, 50)), Tile((40, 0, 100, 50), (50, 0, 100, 50))]
    found = [Detections.of([[42, 10, 60, 30]], [0.95]), Detections.of([[42, 10, right, 30]], [0.15])]
    joined = stitched(parts, found, 0.1)
    assert joined.xyxy.tolist() == [[42, 10, right, 30]] and joined.confidence == pytest.approx([confidence])


def test_each_count_of_nodes_is_tiled():
    boxes = squares(700, 700)
    steps = SquareFinder().predict_by_node(picture(700, 700, boxes), DetectOptions())
    assert [len(step) for step in steps] == [len(boxes)] * 2


def test_tiles_report_progress_and_stop():
    image, events, stop = picture(1500, 1500, squares(1500, 1500)), [], threading.Event()
    found, _ = Monitor(events.append).call(search, image)
    count = found.search.tiles
    assert events[-count:] == [Progress(events[-1].task, done + 1, count) for done in range(count)]
    with pytest.raises(Stopped):
        Monitor(lambda event: event.done == 2 and stop.set(), stop).call(search, image)


def test_a_video_is_probed_in_a_few_frames_and_then_keeps_its_scale(tmp_path):
    boxes = squares(480, 480)
    frames = [np.dstack([picture(480, 480, boxes * (number > 1))] * 3) for number in range(12)]
    model = SquareFinder()
    found = list(detect_video(model, write_video(tmp_path / "a.mp4", frames)))
    assert [len(each.detections) for each in found] == [0, 0] + [len(boxes)] * 10
    assert {each.detections.search.scale for each in found} == {"native"}


def test_empty_frames_of_a_video_or_a_camera_are_not_each_searched_in_tiles(tmp_path):
    empty, boxes = np.dstack([picture(800, 800, [])] * 3), squares(800, 800)
    model = SquareFinder()
    assert not any(
        len(e.detections) for e in detect_video(model, write_video(tmp_path / "a.mp4", [empty] * 9))
    )
    assert model.scanned[-5:] == [pytest.approx(SIDE**2)] * 5

    camera = FramePredictor(model, DetectOptions(), None)
    assert [camera(empty).search.scale for _ in range(3)] == ["fit"] * 3
    assert model.scanned[-2:] == [pytest.approx(SIDE**2)] * 2
    full = np.dstack([picture(800, 800, boxes)] * 3)
    counts = [len(camera(full)) for _ in range(25)]
    assert counts[-3:] == [len(boxes)] * 3


def test_huge_pictures_take_turns_and_share_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(inference, "HUGE_PIXELS", 500**2)
    sides, events = (200, 700, 200, 800), []
    for number, side in enumerate(sides):
        cv2.imwrite(str(tmp_path / f"{number}.png"), picture(side, side, squares(side, side)))
    photos = [inference.Photo(tmp_path / f"{number}.png") for number in range(5)]
    *found, missing = inference.detect_images(SquareFinder(), photos, DetectOptions(), Monitor(events.append))
    assert [len(each.detections) for each in found] == [len(squares(side, side)) for side in sides]
    assert "no such file" in str(missing)
    assert [event.total for event in events if event.done == 1] == [
        found[n].detections.search.tiles for n in (1, 3)
    ]
