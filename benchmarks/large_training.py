"""Training on large pictures: python -m benchmarks.large_training DATASET [--megapixels 100] [--no-tiles]

The dataset's training images, which must all have one size, are scattered over four grey pictures. The model
is scored on a fifth, which holds the test images.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2

import hdpm_core as hdpm
from benchmarks.common import THREADS, cold_cache, peak_gigabytes, say
from benchmarks.large_pictures import Scene, measure, mosaic
from benchmarks.speed import timed
from hdpm_core.base.workers import set_thread_count
from tests.data.making import annotation_xml, write

_PICTURES = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--megapixels", type=float, default=100)
    parser.add_argument("--no-tiles", action="store_true", help="reduce each picture to one input")
    given = parser.parse_args()
    set_thread_count(THREADS)
    source, settings = hdpm.open_dataset(given.dataset), hdpm.Settings()
    names, training = sorted(source.class_counts()), source.split("trainval")
    if given.no_tiles:
        settings = hdpm.Settings(data=replace(settings.recipe.data, tiled_above=10**9))

    def scattered(records: list, names: list[str]) -> Scene:
        share = len(records) * records[0].width * records[0].height / (1e6 * given.megapixels)
        return mosaic([Scene.of(record, names) for record in records], given.megapixels, min(share, 1))[0]

    with cold_cache() as scratch:
        for number in range(_PICTURES):
            scene, path = scattered(list(training[number::_PICTURES]), names), scratch / f"data/{number}.xml"
            boxes = zip(scene.truth.class_id, scene.truth.xyxy + (1, 1, 0, 0), strict=True)  # noqa: RUF005
            write(
                path, annotation_xml(*((names[c], *box) for c, box in boxes), size=scene.pixels.shape[1::-1])
            )
            cv2.imwrite(str(path.with_suffix(".jpg")), scene.pixels[..., ::-1])
        del scene
        dataset = hdpm.open_dataset(scratch / "data")
        # Mostly grey, the four would pass for near-copies.
        images = tuple(replace(image, split="train", group="") for image in dataset.images)
        model = timed("Training", replace(dataset, images=images), scratch / "run", settings=settings).model
        say(f"  {peak_gigabytes():.1f} GB at most")
        (hits, found, objects, _), detections = measure(
            model, scattered(list(source.split("test")), list(model.class_names))
        )
    say(f"  F1 {200 * hits / (found + objects):.1f} on {objects:.0f} objects. {detections.search}")


if __name__ == "__main__":
    main()
