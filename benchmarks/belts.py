"""Videos of a conveyor belt, made of objects that are cut from a dataset's photos."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from hdpm_core.data.dataset import Dataset
from hdpm_core.data.images import crop, read_image
from hdpm_core.ops.boxes import box_ioa

LENGTH = 12_000  # pixels of belt that carry objects
_SPEED = 20  # pixels a frame
_GAP, _MARGIN = 10, 0.15
_POST = 0.1  # of the picture's width


@dataclass(frozen=True)
class Belt:
    strip: np.ndarray  # (rows, columns, 3): all of it, with a picture's width of bare belt at each end
    width: int  # of the picture
    objects: int  # that were put on it. Some bring others, as a person does a helmet
    STILLS = 4  # that show each object in their middle half

    @staticmethod
    def of(dataset: Dataset, split: str) -> "Belt":
        images = [image for image in dataset.images if image.split == split]
        width, height = (int(side) // 2 * 2 for side in np.median([(i.width, i.height) for i in images], 0))
        random, cutouts = np.random.default_rng(0), []
        for image in images:
            scale = np.sqrt(width * height / (image.width * image.height))
            boxes, pixels = np.array([label.box for label in image.labels]), read_image(image.path)
            for place, label in enumerate(image.labels):
                # A helmet comes with its wearer, and an object in a crowd would bring halves of others.
                covered = np.delete(box_ioa(boxes[place : place + 1], boxes)[0], place).max(initial=0)
                sides = np.array([label.box.width / width, label.box.height / height]) * scale
                if covered < 0.4 and sides.min() > 0.04 and sides[0] < 0.2 and sides[1] < 0.6:
                    cutouts.append(cv2.resize(crop(pixels, label.box, _MARGIN), None, fx=scale, fy=scale))
        ground = np.median([cutout[0].mean(axis=0) for cutout in cutouts], axis=0)
        strip = ground + random.normal(0, 3, (height, LENGTH + 2 * width, 1))
        taken, objects = np.zeros(strip.shape[:2], bool), 0
        for place in random.permutation(len(cutouts)):
            rows, columns = cutouts[place].shape[:2]
            for _ in range(30):
                y, x = random.integers(_GAP, height - rows), width + random.integers(LENGTH - columns)
                if not taken[y - _GAP : y + rows + _GAP, x - _GAP : x + columns + _GAP].any():
                    area = np.s_[y : y + rows, x : x + columns]
                    strip[area] += np.outer(_fade(rows), _fade(columns))[..., None] * (
                        cutouts[place] - strip[area]
                    )
                    taken[area], objects = True, objects + 1
                    break
        return Belt(strip.clip(0, 255).astype(np.uint8), width, objects)

    @property
    def size(self) -> tuple[int, int]:
        return self.width, len(self.strip)

    @property
    def places(self) -> np.ndarray:
        """Of each frame's left edge on the strip. It stops dead four times, and reverses four times."""
        forward = [_SPEED] * ((LENGTH + self.width // 2) // _SPEED // 7 + 1)
        stop, back = [0] * 25, [-_SPEED] * 12 + [_SPEED] * 12
        mishaps = [*stop, *forward, *back, *forward, *stop, *back, *forward]
        return np.minimum(self.width // 4 + np.cumsum(forward + 2 * mishaps), LENGTH + self.width)

    def frames(self) -> Iterator[np.ndarray]:
        """One post stands on the line, and one before it."""
        half, post = len(self.strip) // 2, round(_POST * self.width)
        for x in self.places:
            frame = self.strip[:, x : x + self.width].copy()
            frame[:half, (self.width - post) // 2 : (self.width + post) // 2] = 70
            frame[half:, self.width * 2 // 3 : self.width * 2 // 3 + post] = 70
            yield frame

    def stills(self) -> Iterator[np.ndarray]:
        """Without the posts."""
        for x in np.arange(0, LENGTH + self.width, self.width / 2 / self.STILLS).round().astype(int):
            yield self.strip[:, x : x + self.width]


def _fade(length: int) -> np.ndarray:
    edge = np.minimum(np.arange(length), np.arange(length)[::-1])
    return np.minimum(edge / (0.6 * _MARGIN * length), 1)
