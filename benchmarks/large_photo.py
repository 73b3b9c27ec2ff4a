"""Detection in 24-megapixel photos: python benchmarks/large_photo.py RUN enlarged|mosaic

`enlarged` blows test images up, and `mosaic` repeats each at its own size until it fills the photo.
Either way the boxes should be those of the test image itself.
"""

import math
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import THREADS, Stopwatch, peak_gigabytes, say
from PIL import Image

from hdpm_core.base.workers import set_thread_count
from hdpm_core.data.images import read_image
from hdpm_core.data.opening import open_dataset
from hdpm_core.ops.boxes import box_iou
from hdpm_core.ops.detections import Detection
from hdpm_core.runs.run_folder import load_run

PIXELS = 24e6
IMAGES = {"enlarged": 10, "mosaic": 2}


def boxes_of(detections: list[Detection]) -> np.ndarray:
    return np.array([each.box for each in detections]).reshape(-1, 4)


def large_copy(image: np.ndarray, boxes: np.ndarray, kind: str) -> tuple[Image.Image, np.ndarray]:
    height, width = image.shape[:2]
    factor = math.sqrt(PIXELS / (width * height))
    if kind == "enlarged":
        return Image.fromarray(image).resize((round(width * factor), round(height * factor))), boxes * factor
    side = round(factor)
    shifted = [boxes + (x * width, y * height) * 2 for x in range(side) for y in range(side)]
    return Image.fromarray(np.tile(image, (side, side, 1))), np.concatenate(shifted)


def main(folder: str, kind: str) -> None:
    set_thread_count(THREADS)
    run = load_run(folder)
    assert run.model is not None
    seconds, processor_seconds, expected, again, found = [], [], 0, 0, 0
    for record in open_dataset(run.dataset_path).split("test"):
        if len(seconds) == IMAGES[kind]:
            break
        if not (own := run.model.detect(record.read())):
            continue
        photo, boxes = large_copy(record.read(), boxes_of(own), kind)
        with tempfile.TemporaryDirectory() as scratch:
            photo.save(path := Path(scratch) / "large.jpg", quality=92)
            start = time.process_time()
            with Stopwatch() as watch:
                large = boxes_of(run.model.detect(read_image(path)))
        seconds.append(watch.seconds)
        processor_seconds.append(time.process_time() - start)
        expected, found = expected + len(boxes), found + len(large)
        again += int((box_iou(boxes, large).max(axis=1, initial=0) >= 0.7).sum())
    say(f"{again} of {expected} boxes found again at an IoU of 0.7, among {found} detections")
    say(
        f"Median from file to boxes: {statistics.median(seconds):.2f} s, "
        f"{statistics.median(processor_seconds):.2f} s of processor time. Memory: {peak_gigabytes():.1f} GB"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
