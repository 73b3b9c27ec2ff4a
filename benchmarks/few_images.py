"""Accuracy from a handful of images: python -m benchmarks.few_images [SET ...] [--images N] [--features F]

Each draw keeps the labels of other random training images, and leaves the rest unlabelled. The model is
scored with and without learning from those. A class that the draw lacks counts as zero.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import hdpm_core as hdpm
from benchmarks.clicks import shuffled
from benchmarks.common import EIGHT_SETS, SHARED, say, say_draws
from hdpm_core.backbones.weights import LABELLING_WEIGHTS, prepare_weights
from hdpm_core.base.events import Event
from hdpm_core.base.workers import set_thread_count
from hdpm_core.data.dataset import Dataset
from hdpm_core.model.fitting import Checkpoint, TrainingData, unlabelled_to_learn
from hdpm_core.runs.fit import fit

_VALIDATION_IMAGES = 30  # at most, and a quarter of the training images


def drawn(dataset: Dataset, count: int, draw: int, *, validation: bool) -> Dataset:
    images, tested = shuffled(dataset.split("trainval")), list(dataset.split("test"))
    if validation:
        held = min(_VALIDATION_IMAGES, len(images) // 4)
        images, tested = images[:-held], [replace(image, split="test") for image in images[-held:]]
    labelled = images[draw * count :][:count]
    if len(labelled) < count:
        raise SystemExit(f"{dataset.root.name} has only {len(images)} training images.")
    blank = (replace(image, labels=(), labelled=False) for image in images if image not in labelled)
    return replace(dataset, images=(*labelled, *blank, *tested))


def measured(dataset: Dataset, settings: hdpm.Settings) -> np.ndarray:
    """mAP50:95, mAP50 and processor-seconds: without the unlabelled images, and with them."""
    if settings.recipe.tunes:  # no model on the way is the one that the labels alone would give
        return np.array([_fitted(dataset, replace(settings, unlabelled=each))[-1] for each in (False, True)])
    rows = _fitted(dataset, settings)
    return np.array([rows[0], rows[-1]])


def _fitted(dataset: Dataset, settings: hdpm.Settings) -> list[list[float]]:
    """Those figures for the final model. If self-training was the last step, first for the one before it."""
    models, start = [], time.process_time()

    def listen(event: Event) -> None:
        if isinstance(event, Checkpoint):
            models.append((event.state.model, time.process_time() - start))

    monitor, unlabelled = hdpm.Monitor(listen), unlabelled_to_learn(dataset, settings)
    data = TrainingData.of(dataset.training_images(), sorted(dataset.class_counts()), monitor, unlabelled)
    fit(data, settings, monitor, skip_untrainable=True)
    shown = {e.class_name for image in dataset.split("test") for e in image.labels if not e.ignored}
    rows = []
    for model, seconds in models[-2 if unlabelled and not settings.recipe.tunes else -1 :]:
        aps = [(each.ap50_95, each.ap50) for each in hdpm.evaluate(model, dataset).values()]
        rows.append([*np.sum(aps, axis=0) / len(shown), seconds])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=EIGHT_SETS, metavar="SET")
    parser.add_argument("--features", default="dinov2")
    parser.add_argument("--images", type=int, default=8, metavar="N")
    parser.add_argument("--draws", type=int, default=3, metavar="N")
    parser.add_argument("--validation", action="store_true", help="Score on held-out training images.")
    arguments = parser.parse_args()
    set_thread_count(1)
    prepare_weights(LABELLING_WEIGHTS, None)
    say(
        "| set | draw | mAP50:95 without | with | mAP50 without | with | seconds without | with |\n"
        + "|---" * 8
        + "|"
    )

    def draws(name: str) -> Iterator[list[float]]:
        dataset = hdpm.open_dataset(SHARED / "data" / name)
        for draw in range(arguments.draws):
            few = drawn(dataset, arguments.images, draw, validation=arguments.validation)
            yield measured(few, hdpm.Settings(features=arguments.features)).T.ravel().tolist()

    say_draws((name, draws(name)) for name in arguments.sets)


if __name__ == "__main__":
    main()
