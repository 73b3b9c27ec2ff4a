"""The default detector's waiting times: python -m benchmarks.speed [WORK...]

again    aquarium: from a cold cache, to the first model once features are cached, and after ten corrections
classes  chess: its twelve classes against the same boxes as one class, and one thread against two
images   BCCD: a tenth of its training images against all of them
voc      the complete VOC 2007 trainval, given with --voc, scored on voc-mini's test split
"""

import argparse
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

import hdpm_core as hdpm
from benchmarks.common import SHARED, THREADS, VOC_MINI, Stopwatch, cold_cache, peak_gigabytes, say
from hdpm_core.base.workers import set_thread_count
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Dataset
from hdpm_core.model.events import ModelSaved
from hdpm_core.model.fitting import positive_labels
from hdpm_core.model.model import Model
from hdpm_core.runs.run_folder import Run


def with_wrong_boxes(dataset: Dataset, class_name: str, count: int) -> Dataset:
    """The first box of `count` training images, shifted by half its width."""
    showing = [image for image in dataset.split("trainval") if positive_labels(image, class_name)]
    changed = {}
    for index in np.random.default_rng(0).choice(len(showing), count, replace=False).tolist():
        image = showing[index]
        label = positive_labels(image, class_name)[0]
        x0, y0, x1, y1 = label.box
        shift = label.box.width / 2 * (1 if x0 < image.width - x1 else -1)
        wrong = replace(label, box=Box(max(x0 + shift, 0), y0, min(x1 + shift, image.width), y1))
        changed[image.name] = replace(
            image, labels=tuple(wrong if one is label else one for one in image.labels)
        )
    return replace(dataset, images=tuple(changed.get(image.name, image) for image in dataset.images))


def timed(
    title: str,
    dataset: Dataset,
    out: Path,
    start_from: Path | None = None,
    settings: hdpm.Settings | None = None,
) -> Run:
    def listen(event: object) -> None:
        if isinstance(event, hdpm.Notice):
            say(f"  {event.message}")

    start = time.process_time()
    with Stopwatch() as watch:
        run = hdpm.train(dataset, None, out, settings, monitor=hdpm.Monitor(listen), start_from=start_from)
    say(f"{title}: {watch.seconds:.1f} s, {time.process_time() - start:.0f} processor-seconds")
    return run


def report_accuracy(model: Model | None, dataset: Dataset) -> None:
    assert model is not None
    with Stopwatch() as watch:
        classes = hdpm.evaluate(model, dataset).values()
    means = np.mean([(each.ap50, each.ap50_95) for each in classes], axis=0)
    each_image = watch.seconds / len(dataset.split("test"))
    say("  test mAP {:.1f} / {:.1f}, in {:.3f} s an image".format(*means, each_image))


def again() -> None:
    def stop_at_a_model(event: object) -> None:
        if isinstance(event, ModelSaved):
            say(f"First model and trees, features cached: {time.perf_counter() - start:.1f} s")
            monitor.stop.set()

    dataset, monitor = hdpm.open_dataset(SHARED / "data/aquarium"), hdpm.Monitor(stop_at_a_model)
    with cold_cache() as scratch:
        first = timed("With ten wrong boxes", with_wrong_boxes(dataset, "fish", 10), scratch / "first")
        with Stopwatch() as watch:
            run = timed("Again, corrected", dataset, scratch / "again", first.folder)
            training = replace(dataset, images=tuple(dataset.training_images()))
            hdpm.Queue(run, hdpm.gather_evidence(run, training)).ranked(training)
        say(f"  with the review's queue of the training images: {watch.seconds:.1f} s")
        report_accuracy(run.model, dataset)
        start = time.perf_counter()
        with suppress(hdpm.Stopped):
            hdpm.train(dataset, None, scratch / "stopped", monitor=monitor)
        report_accuracy(hdpm.load_model(scratch / "stopped"), dataset)


def classes() -> None:
    dataset = hdpm.open_dataset(SHARED / "data/chess")
    merged = (
        replace(image, labels=tuple(replace(label, class_name="piece") for label in image.labels))
        for image in dataset.images
    )
    for title, own in (("Twelve classes", dataset), ("One class", replace(dataset, images=tuple(merged)))):
        with cold_cache() as scratch:
            report_accuracy(timed(title, own, scratch / "run").model, own)
    set_thread_count(1)
    with cold_cache() as scratch:
        report_accuracy(timed("Twelve classes, one thread", dataset, scratch / "run").model, dataset)
    set_thread_count(THREADS)


def images() -> None:
    dataset = hdpm.open_dataset(SHARED / "data/bccd")
    for step in (10, 1):
        own = replace(dataset, images=tuple(dataset.training_images())[::step])
        with cold_cache() as scratch:
            timed(f"{len(own.images)} images", own, scratch / "run")


def voc(folder: Path) -> None:
    dataset = hdpm.open_dataset(folder)
    with cold_cache() as scratch:
        run = timed("VOC 2007", replace(dataset, images=tuple(dataset.split("trainval"))), scratch / "run")
        say(f"  {peak_gigabytes():.1f} GB at most")
        report_accuracy(run.model, hdpm.open_dataset(VOC_MINI))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", nargs="*", default=["again", "classes", "images"])
    parser.add_argument("--voc", type=Path)
    arguments = parser.parse_args()
    works = {"again": again, "classes": classes, "images": images, "voc": lambda: voc(arguments.voc)}
    set_thread_count(THREADS)
    few = hdpm.open_dataset(SHARED / "data/raccoon")
    with cold_cache() as scratch:  # loads the libraries and the kernels
        hdpm.train(
            replace(few, images=few.images[:16]), None, scratch / "run", hdpm.Settings.from_preset("quick")
        )
    for name in arguments.work:
        works[name]()


if __name__ == "__main__":
    main()
