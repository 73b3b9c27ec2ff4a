"""Photos of coloured squares, and a stand-in for the live fit that learns each class's colour."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from hdpm_core.data.boxes import Box
from hdpm_core.labelling import live_fit, live_model, searching
from hdpm_core.model.fitting import FitState
from hdpm_core.model.model import Model
from hdpm_core.ops.detections import Detections

RED, GREEN = 0, 1
LEFT, MIDDLE, RIGHT = Box(20, 30, 90, 110), Box(120, 130, 190, 210), Box(220, 40, 300, 120)


def write_photos(folder, photos):
    """Each is a list of (channel, box, brightness). The model's confidence is that brightness, 0 to 1."""
    folder.mkdir()
    for seed, (name, squares) in enumerate(photos.items()):
        image = np.zeros((240, 320, 3), np.uint8)
        image[..., 2] = cv2.resize(np.random.default_rng(seed).integers(0, 255, (6, 8), np.uint8), (320, 240))
        for channel, (x0, y0, x1, y1), brightness in squares:
            image[y0:y1, x0:x1, channel] = round(255 * brightness)
        Image.fromarray(image).save(folder / f"{name}.png")
    return folder


def write_splits(folder, names, tested):
    folder.mkdir(exist_ok=True)
    (folder / "train.txt").write_text("\n".join(name for name in names if name not in tested))
    if tested:
        (folder / "test.txt").write_text("\n".join(tested))


@dataclass(frozen=True, eq=False)
class ColourModel(Model):
    channels: dict
    weights = ()
    node_ids = root_only = predict_by_node = embed = None

    @property
    def trained_thresholds(self):
        return dict.fromkeys(self.channels, 0.5)

    def predict(self, image, options):
        rows = [
            (x, y, x + width, y + height, image[y, x, channel] / 255, class_id)
            for class_id, channel in enumerate(self.channels.values())
            for x, y, width, height, _ in cv2.connectedComponentsWithStats(image[..., channel])[2][1:]
        ]
        table = np.reshape(rows, (-1, 6))
        return Detections.of(
            table[:, :4], table[:, 4], table[:, 5], class_names=self.class_names
        ).best_first()


def stand_in(monkeypatch):
    """Returns a list that gets the images of each fit."""
    fits = []

    def fit(images, model, state, store, monitor):
        fits.append(images)
        channels = {
            label.class_name: int(image.read()[int(label.box.y0) + 9, int(label.box.x0) + 9, :2].argmax())
            for image in images
            for label in image.labels
        }
        return FitState(ColourModel(channels))

    monkeypatch.setattr(live_fit, "fit_live", fit)
    monkeypatch.setattr(live_model.LiveModel, "can_learn", True)
    monkeypatch.setattr(searching.Searcher, "tightened", lambda _, images, found, monitor: found)
    return fits
