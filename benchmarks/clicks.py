"""How good the boxes from one click are: python -m benchmarks.clicks [--images N] [SET...]

Each test box gets a click at its centre, and another up to 15% of its width and height away.
"""

import argparse
import time
from collections import defaultdict

import numpy as np

from benchmarks.common import SHARED, say
from hdpm_core.data.boxes import iou
from hdpm_core.data.dataset import Dataset, ImageRecord, Label
from hdpm_core.data.opening import open_dataset
from hdpm_core.segmentation.class_style import ClassStyle
from hdpm_core.segmentation.clicks import PreparedImage
from hdpm_core.segmentation.sam import sessions

SETS = ("raccoon", "aquarium", "chess", "safety")
EXAMPLES = 5
AIM = 0.15
COLUMNS = ("best offer", "first offer", "first, after five boxes", "the same, off centre")


def objects(image: ImageRecord) -> list[Label]:
    return [label for label in image.labels if label.usable and not label.ignored]


def shuffled(images: tuple[ImageRecord, ...]) -> list[ImageRecord]:
    return [images[place] for place in np.random.default_rng(0).permutation(len(images))]


def styles_of(dataset: Dataset) -> dict[str, ClassStyle]:
    """From the first five boxes of each class that someone going through the training images would draw."""
    boxes, margins = defaultdict(list), defaultdict(list)
    for image in shuffled(dataset.split("trainval")):
        prepared = None
        for label in objects(image):
            if len(boxes[label.class_name]) < EXAMPLES:
                prepared = prepared or PreparedImage(image.read())
                boxes[label.class_name].append((label.box, prepared.size))
                margins[label.class_name] += filter(None, [prepared.margins_of(label.box)])
    return defaultdict(ClassStyle, {name: ClassStyle.of(boxes[name], margins[name]) for name in boxes})


def measure(dataset: Dataset, images: list[ImageRecord], seconds: dict[str, list[float]]) -> np.ndarray:
    """The IoUs (boxes, COLUMNS). Processor times are added to `seconds`."""
    styles, rng, rows = styles_of(dataset), np.random.default_rng(0), []
    for image in images:
        pixels, start = image.read(), time.process_time()
        prepared = PreparedImage(pixels)
        seconds["preparing an image"].append(time.process_time() - start)
        for label in objects(image):
            box, style = label.box, styles[label.class_name]
            centre = np.add(box[:2], box[2:]) / 2
            aside = centre + rng.uniform(-AIM, AIM, 2) * (box.width, box.height)
            plain = prepared.boxes_at(*centre)
            start = time.process_time()
            offers = prepared.offers(*centre, style)
            seconds["an offer"].append(time.process_time() - start)
            styled = prepared.boxes_at(*centre, style) if offers.better_view else offers.boxes
            groups = plain, plain[:1], styled[:1], prepared.boxes_at(*aside, style)[:1]
            rows.append([max((iou(each, box) for each in group), default=0.0) for group in groups])
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS, metavar="SET")
    parser.add_argument("--images", type=int, metavar="N", help="at most N random test images of each set")
    arguments = parser.parse_args()
    sessions()
    seconds: dict[str, list[float]] = defaultdict(list)
    say(f"| median IoU | images | boxes | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 3)}|")
    results = []
    for name in arguments.sets:
        dataset = open_dataset(SHARED / "data" / name)
        images = shuffled(dataset.split("test"))[: arguments.images]
        results.append(ious := measure(dataset, images, seconds))
        say(f"| {name} | {len(images)} | {len(ious)} | {cells(np.median(ious, axis=0))} |")
    say(f"| mean of the sets | | | {cells(np.mean([np.median(each, axis=0) for each in results], axis=0))} |")
    say(f"| all boxes together | | | {cells(np.median(np.concatenate(results), axis=0))} |")
    for step, times in seconds.items():
        median, slow = 1000 * np.percentile(times, [50, 99])
        say(f"{step}: median {median:.0f} ms of processor time, 99th percentile {slow:.0f} ms")
    say(f"{time.process_time():.0f} processor-seconds in all")


def cells(values: np.ndarray) -> str:
    return " | ".join(f"{value:.3f}" for value in values)


if __name__ == "__main__":
    main()
