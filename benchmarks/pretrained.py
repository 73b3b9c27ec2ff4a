"""The speed of pretrained features: python -m benchmarks.pretrained [--further-class]"""

import argparse
import statistics
import tempfile

from benchmarks.common import THREADS, VOC_MINI, Stopwatch, peak_gigabytes, say
from hdpm_core.base.settings import Settings
from hdpm_core.base.workers import set_thread_count
from hdpm_core.data.opening import open_dataset
from hdpm_core.features.dinov2 import Dinov2
from hdpm_core.features.tokens import tokens_of
from hdpm_core.features.whitening import PcaWhitening
from hdpm_core.training.runs import train

_TIMED_IMAGES = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--further-class", action="store_true", help="train too, through your feature cache")
    arguments, dataset = parser.parse_args(), open_dataset(VOC_MINI)
    set_thread_count(THREADS)

    records = [record for record in dataset.training_images() if (record.width, record.height) == (500, 375)]
    images, seconds = [record.read() for record in records[:_TIMED_IMAGES]], []
    backbone = Dinov2(PcaWhitening.fit([tokens_of(images[0], 1)], []))
    for image in images:
        with Stopwatch() as watch:
            backbone.pyramid(image, 1, backbone.levels_per_octave)
        seconds.append(watch.seconds)
    say(f"From the pixels of a 500×375 image to its pyramid: a median of {statistics.median(seconds):.2f} s")

    if arguments.further_class:
        with tempfile.TemporaryDirectory() as folder:
            train(
                dataset,
                ["cat"],
                f"{folder}/first",
                Settings.from_preset("quick", features="dinov2", max_depth=1),
            )
            with Stopwatch() as watch:
                train(dataset, ["bicycle"], f"{folder}/further", Settings.from_preset(features="dinov2"))
        say(f"The hierarchy of bicycle, once another class has filled the cache: {watch.seconds:.0f} s")
    say(f"Peak memory: {peak_gigabytes():.2f} GB")


if __name__ == "__main__":
    main()
