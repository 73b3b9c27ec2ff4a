"""The papers' method on HOG: python -m benchmarks.hog_accuracy TABLE --keep FOLDER

The runs are kept in FOLDER, so a command that was stopped goes on where it was.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import SHARED, THREADS, VOC_MINI, say
from hdpm_core.base.workers import set_thread_count
from hdpm_core.classic.recipe import DpmSettings
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.metrics.average_precision import Matches
from hdpm_core.metrics.bootstrap import paired_gain
from hdpm_core.model.model import Model
from hdpm_core.model.settings import Settings
from hdpm_core.runs.training import train

CLASSES = {
    "voc-mini": ("bicycle", "cat", "diningtable"),
    "raccoon": ("raccoon",),
    "bccd": ("RBC", "WBC", "Platelets"),
}
_PLAIN = DpmSettings(ablation="none")
_PAPER_MODELS = {
    "M1": replace(_PLAIN, parts=0),
    "M2": DpmSettings(parts=0, ablation="roots"),
    "M3": _PLAIN,
    "M4": DpmSettings(ablation="roots"),
    "M5": DpmSettings(ablation="all"),
}
_BASELINES = {"M2": "M1", "M4": "M3", "M5": "M3"}

Tested = dict[str, Matches]  # by class


def report(title: str, tested: Tested, baseline: Tested | None = None) -> None:
    """All-point AP, with the 11-point figure in brackets, and the gains over a baseline."""
    curves = {name: outcomes.curve for name, outcomes in tested.items()}
    say(f"{title}: " + ", ".join(f"{name} {c.ap:.1f} ({c.ap11:.1f})" for name, c in curves.items()))
    groups = {name: [name] for name in tested}
    if len(tested) > 1:
        groups["mean"] = list(tested)
        say("  mean {:.1f} ({:.1f})".format(*np.mean([(c.ap, c.ap11) for c in curves.values()], axis=0)))
    for name, members in groups.items() if baseline else ():
        gain = paired_gain([(baseline[member], tested[member]) for member in members])
        say(f"  gain, {name}: {gain} ({gain.interval})")


def found_boxes(outcomes: Matches, threshold: float) -> tuple[set[tuple[int, int]], int]:
    """The true boxes that are hit at a threshold, and the number of false positives."""
    shown = outcomes.scores >= threshold
    hit = shown & outcomes.hits
    return set(zip(outcomes.images[hit], outcomes.targets[hit], strict=True)), int((shown & ~hit).sum())


def report_tail(model: Model, tested: Tested, root: Tested) -> None:
    for entry in model.classes:
        found, false_positives = found_boxes(tested[entry.name], entry.threshold)
        by_root, root_false_positives = found_boxes(root[entry.name], entry.root_threshold)
        total = int(root[entry.name].positives.sum())
        say(
            f"  {entry.name}, {len(entry.nodes)} nodes, at the default thresholds: "
            f"finds {len(found - by_root)} of the {total - len(by_root)} boxes that the root misses, "
            f"and loses {len(by_root - found)} of its {len(by_root)}; "
            f"{false_positives} false positives against {root_false_positives}"
        )


def hierarchy(names: Sequence[str], classes: Sequence[str] | None, keep: Path) -> None:
    """The default hierarchy against its own root."""
    for name in names:
        dataset = open_dataset(SHARED / "data" / name)
        model = train(dataset, classes or CLASSES[name], keep / f"{name}-hog", Settings(features="hog")).model
        root, tested = (matches_by_class(each, dataset) for each in (model.root_only(), model))
        report(f"{name}, root", root)
        report(name, tested, root)
        report_tail(model, tested, root)


def ablation(keep: Path) -> None:
    """The five models of the paper on sample sharing and outlier ablation, on voc-mini's cats."""
    dataset, tested = open_dataset(VOC_MINI), {}
    for name, dpm in _PAPER_MODELS.items():
        settings = Settings(features="hog", max_depth=1, dpm=replace(dpm, part_rounds=(6, 3)))
        tested[name] = matches_by_class(train(dataset, ["cat"], keep / name, settings).model, dataset)
        report(name, tested[name], tested.get(_BASELINES.get(name)))


def matches_by_class(model: Model, dataset: Dataset) -> dict[str, Matches]:
    return {name: each.matches for name, each in evaluate(model, dataset).items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", choices=["hierarchy", "ablation"])
    parser.add_argument("--keep", type=Path, required=True, help="a folder for the runs")
    parser.add_argument("--data", nargs="+", choices=CLASSES, default=list(CLASSES), help="for hierarchy")
    parser.add_argument("--classes", nargs="+", help="only these, of one dataset")
    parser.add_argument("--threads", type=int, default=THREADS)
    arguments = parser.parse_args()
    set_thread_count(arguments.threads)
    if arguments.table == "hierarchy":
        hierarchy(arguments.data, arguments.classes, arguments.keep)
    else:
        ablation(arguments.keep)


if __name__ == "__main__":
    main()
