"""Accuracy from a handful of images: python -m benchmarks.few_images [SET] [--images N] [--draws N]

Each draw trains as `hdpm train` does, on other random training images, and is scored on the test split.
"""

import argparse
import time
from dataclasses import replace

import numpy as np

import hdpm_core as hdpm
from benchmarks.clicks import shuffled
from benchmarks.common import SHARED, cold_cache, say
from hdpm_core.backbones.weights import prepare_weights
from hdpm_core.model.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", default="raccoon", metavar="SET")
    parser.add_argument("--images", type=int, default=8, metavar="N")
    parser.add_argument("--draws", type=int, default=5, metavar="N")
    arguments = parser.parse_args()
    dataset, count = hdpm.open_dataset(SHARED / "data" / arguments.set), arguments.images
    images, rows = shuffled(dataset.split("trainval")), []
    if count * arguments.draws > len(images):
        parser.error(f"{arguments.set} has only {len(images)} training images.")
    prepare_weights(Settings().weights, None)
    files = [weights.file for weights in Settings().weights]
    say("| draw | mAP50 | mAP50:95 | processor-seconds of training |\n|---|---|---|---|")
    with cold_cache() as scratch:
        for weights, file in zip(Settings().weights, files, strict=True):
            weights.keep_if_genuine(file)
        for draw in range(arguments.draws):
            few, start = replace(dataset, images=tuple(images[draw * count :][:count])), time.process_time()
            model = hdpm.train(few, None, scratch / str(draw)).model
            seconds, classes = time.process_time() - start, hdpm.evaluate(model, dataset).values()
            rows.append([*np.mean([(each.ap50, each.ap50_95) for each in classes], axis=0), seconds])
            say("| {} | {:.1f} | {:.1f} | {:.0f} |".format(draw + 1, *rows[-1]))
    for name, summary in (("mean", np.mean), ("lowest", np.min), ("highest", np.max)):
        say("| {} | {:.1f} | {:.1f} | {:.0f} |".format(name, *summary(rows, axis=0)))


if __name__ == "__main__":
    main()
