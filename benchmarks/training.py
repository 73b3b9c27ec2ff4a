"""Training time and test AP from a cold cache: python -m benchmarks.training [WORK...]

dpm        one DPM
threads    one DPM on one thread too; the models must be equal
hierarchy  the default tree
again      that tree after ten boxes were corrected: from the earlier run, and afresh
"""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import peer
from benchmarks.common import THREADS, VOC_MINI, Stopwatch, cold_cache, peak_gigabytes, say
from hdpm_core.base.workers import set_thread_count
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.model.fitting import positive_labels
from hdpm_core.model.model_file import RUN_MODEL
from hdpm_core.model.settings import Settings
from hdpm_core.runs.run_folder import Run
from hdpm_core.runs.training import train

HIERARCHY = Settings(features="hog")
ONE_DPM = replace(HIERARCHY, max_depth=1)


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


def measure(
    title: str,
    dataset: Dataset,
    class_name: str,
    out: Path,
    settings: Settings,
    start_from: Path | None = None,
) -> tuple[Run, float]:
    with Stopwatch() as watch:
        run = train(dataset, [class_name], out, settings, start_from=start_from)
    assert run.model is not None
    tree, selected = run.trees[class_name], len(run.model.classes[0].nodes)
    curve = evaluate(run.model, dataset)[class_name]
    line = f"{title}: {watch.seconds:.0f} s, test AP {curve.ap:.1f} (11-point {curve.ap11:.1f})"
    if len(tree.nodes) > 1:
        trained, depth = (
            sum(node.trainable for node in tree.nodes.values()),
            max(n.depth for n in tree.nodes.values()),
        )
        root_ap = evaluate(run.model.root_only(), dataset)[class_name].ap
        line += f", root alone {root_ap:.1f}; {depth} levels, {trained} nodes trained, {selected} selected"
    say(line)
    return run, watch.seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", nargs="*", default=["dpm", "threads", "hierarchy", "again"])
    parser.add_argument("--dataset", type=Path, default=VOC_MINI)
    parser.add_argument("--class", dest="class_name", default="bicycle")
    parser.add_argument("--ffld2-seconds", type=float, help="as `python -m benchmarks.peer` measured it here")
    parser.add_argument("--keep", type=Path, help="a new folder for a copy of the hierarchy's run")
    arguments = parser.parse_args()
    work, name, dataset = set(arguments.work), arguments.class_name, open_dataset(arguments.dataset)

    def compare(seconds: float) -> None:
        if (arguments.dataset, name) == (VOC_MINI, "bicycle"):
            source = "measured" if arguments.ffld2_seconds else "stated"
            peer_seconds = arguments.ffld2_seconds or peer.STATED_TRAINING_SECONDS
            say(f"  1/{peer_seconds / seconds:.1f} of FFLD2's {source} {peer_seconds:.0f} s")

    set_thread_count(THREADS)
    with cold_cache() as scratch:  # loads the kernels
        showing = tuple(image for image in dataset.split("trainval") if positive_labels(image, name))
        train(replace(dataset, images=showing[:8]), [name], scratch / "run", ONE_DPM)
    if work & {"dpm", "threads"}:
        with cold_cache() as scratch:
            _, seconds = measure("One DPM", dataset, name, scratch / "run", ONE_DPM)
            model = (scratch / "run" / RUN_MODEL).read_bytes()
        compare(seconds)
    if "threads" in work:
        set_thread_count(1)
        with cold_cache() as scratch:
            with Stopwatch() as watch:
                train(dataset, [name], scratch / "run", ONE_DPM)
            same = (scratch / "run" / RUN_MODEL).read_bytes() == model
        say(f"1 thread: {watch.seconds:.0f} s, {watch.seconds / seconds:.2f} times; same model: {same}")
        set_thread_count(THREADS)
    if work & {"hierarchy", "again"}:
        with cold_cache() as scratch:
            run, seconds = measure("Hierarchy", dataset, name, scratch / "run", HIERARCHY)
            if arguments.keep:
                shutil.copytree(run.folder, arguments.keep)
        compare(seconds)
    if "again" in work:
        with cold_cache() as scratch:
            wrong = with_wrong_boxes(dataset, name, 10)
            first, before = measure("With ten wrong boxes", wrong, name, scratch / "first", HIERARCHY)
            _, seconds = measure(
                "Again, corrected", dataset, name, scratch / "again", HIERARCHY, first.folder
            )
        say(f"  {seconds / before:.0%} of the first run's time")
    say(f"Peak memory: {peak_gigabytes():.2f} GB")


if __name__ == "__main__":
    main()
