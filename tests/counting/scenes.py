"""Moving objects whose true tracks are known: as pictures of white squares, and as ready detections."""

from dataclasses import dataclass

import cv2
import numpy as np

from hdpm_core.model.model import Model
from hdpm_core.ops.detections import Detections

CLASSES = ("nut", "=bolt")
THRESHOLDS = dict.fromkeys(CLASSES, 0.5)


@dataclass(frozen=True, eq=False)
class SquareFinder(Model):
    """A bright patch is a nut if it is at most 14 pixels high, and otherwise a bolt."""

    weights = ()
    trained_thresholds = property(lambda self: THRESHOLDS)
    predict_by_node = root_only = embed = None

    def node_ids(self, class_name):
        return ("root", "root.1")

    def predict(self, image, options):
        patches = cv2.connectedComponentsWithStats((image[..., 1] > 127).astype(np.uint8))[2][1:]
        boxes = np.hstack([patches[:, :2], patches[:, :2] + patches[:, 2:4]])
        return Detections.of(boxes, [0.9] * len(boxes), patches[:, 3] > 14, "root.1", None, CLASSES)


def squares(*places):
    """A picture of 128×64 with a square at each (x, y, side)."""
    image = np.zeros((64, 128, 3), np.uint8)
    for x, y, side in places:
        image[y : y + side, max(x, 0) : max(x + side, 0)] = 255
    return image


def sliding_squares():
    """Fifty frames, in which a nut passes to the right and a bolt to the left."""
    return [squares((4 * number - 30, 8, 12), (150 - 4 * number, 36, 20)) for number in range(50)]


def boxes_at(centres, confidence=0.9, class_id=0, side=40):
    centres = np.reshape(centres, (-1, 2))
    boxes = np.hstack([centres - side / 2, centres + side / 2])
    return Detections.of(boxes, np.full(len(boxes), confidence), class_id, "root", None, CLASSES)


def crowd(objects, frames):
    """Each circles its own place on a picture of 1920×1080. Boxes jitter, and one in 20 is weak."""
    random = np.random.default_rng(0)
    homes, phases = random.uniform((100, 100), (1820, 980), (objects, 2)), random.uniform(0, 7, objects)
    speeds, classes = random.uniform(-0.06, 0.06, objects), random.integers(2, size=objects)
    for number in range(frames):
        angles = phases + speeds * number
        centres = homes + 90 * np.column_stack([np.cos(angles), np.sin(angles)])
        confidence = np.where(random.random(objects) < 0.05, 0.3, 0.9)
        yield boxes_at(centres + random.normal(0, 1, centres.shape), confidence, classes)
