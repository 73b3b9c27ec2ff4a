"""The HOG tables of docs/accuracy.md: python -m benchmarks.accuracy TABLE --keep FOLDER

hog          the default run on each dataset, against its root
presets      the other presets, on raccoon
ablation     the five models of the sample-sharing paper, on clean and on wrong boxes
loss         the default ablation, by a loss, on two classes that are easy enough for it
parts        what earns the hierarchy's gain
trainval     against the released models, on the complete VOC 2007 trainval (--voc)

Runs are kept in the folder, so a table goes on where it was stopped, and tables share their runs.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.accuracy_variants import around_small_node, flat_settings, regrouped
from benchmarks.common import SHARED, THREADS, VOC_MINI, say
from benchmarks.detection import released
from benchmarks.review_planting import draw_mistakes, with_mistakes
from hdpm_core.base.settings import DpmSettings, Settings
from hdpm_core.base.workers import set_thread_count
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.opening import open_dataset
from hdpm_core.detector.model import Model
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.hierarchy.tree import ROOT_ID
from hdpm_core.io.model_file import load_model
from hdpm_core.io.run_folder import Run
from hdpm_core.metrics.average_precision import Matches
from hdpm_core.metrics.bootstrap import paired_gain
from hdpm_core.training.runs import train

CLASSES = {
    "voc-mini": ("bicycle", "cat", "diningtable"),
    "raccoon": ("raccoon",),
    "bccd": ("RBC", "WBC", "Platelets"),
}
VOC_CLASSES = CLASSES["voc-mini"]
_PLAIN = DpmSettings(ablation="none")
_PAPER_MODELS = {
    "M1": replace(_PLAIN, parts=0),
    "M2": DpmSettings(parts=0, ablation="roots"),
    "M3": _PLAIN,
    "M4": DpmSettings(ablation="roots"),
    "M5": DpmSettings(ablation="all"),
}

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


def report_seeds(title: str, tested: Sequence[Tested], baselines: Sequence[Tested]) -> None:
    """The mean gain over several trainings, which all see the same resamplings of the test images."""
    for name in tested[0]:
        own = [(b[name], t[name]) for b, t in zip(baselines, tested, strict=True)]
        before, after = np.mean([(b.curve.ap, t.curve.ap) for b, t in own], axis=0)
        gain = paired_gain(own)
        say(f"{title}, {name}: {after:.1f} against {before:.1f}, {gain} ({gain.interval})")


def default_run(name: str, keep: Path) -> tuple[Dataset, Run]:
    dataset = open_dataset(SHARED / "data" / name)
    settings = Settings.from_preset(features="hog")
    return dataset, train(dataset, CLASSES[name], keep / f"{name}-hog", settings)


def against_root(title: str, run: Run, dataset: Dataset) -> tuple[Tested, Tested]:
    """The whole detector's outcomes, and its root's."""
    root, tested = (matches_by_class(model, dataset) for model in (run.model.root_only(), run.model))
    report(f"{title}, root", root)
    report(title, tested, root)
    return tested, root


def defaults(names: Sequence[str], keep: Path) -> None:
    for name in names:
        dataset, run = default_run(name, keep)
        report_tail(run.model, *against_root(name, run, dataset))


def presets(keep: Path) -> None:
    dataset = open_dataset(SHARED / "data/raccoon")
    for name in ("quick", "paper"):
        against_root(
            name,
            train(dataset, ["raccoon"], keep / name, Settings.from_preset(name, features="hog")),
            dataset,
        )


def ablation(keep: Path) -> None:
    clean = open_dataset(VOC_MINI)

    @cache
    def tested(name: str, boxes: str, seed: int) -> Tested:
        mistakes = draw_mistakes(clean, ["cat"], [], seed=seed, kinds=("shifted", "stray"), share=0.1)
        dataset = with_mistakes(clean, mistakes) if boxes == "wrong" else clean
        settings = Settings(
            features="hog", max_depth=1, seed=seed, dpm=replace(_PAPER_MODELS[name], part_rounds=(6, 3))
        )
        found = matches_by_class(
            train(dataset, ["cat"], keep / f"{boxes}-{name}-{seed}", settings).model, clean
        )
        report(f"  {name}, {boxes} boxes, seed {seed}", found)
        return found

    for name, baseline, boxes in (
        ("M2", "M1", "clean"),
        ("M4", "M3", "clean"),
        ("M5", "M3", "clean"),
        ("M5", "M3", "wrong"),
    ):
        seeds = range(3 if boxes == "wrong" else 1)
        ours, theirs = ([tested(model, boxes, seed) for seed in seeds] for model in (name, baseline))
        report_seeds(f"{name} against {baseline}, {boxes} boxes", ours, theirs)


def loss(keep: Path) -> None:
    """The default root with and without ablation. Of BCCD's many red cells, 50 images' are enough."""
    for data, name, images in (("chess", "black-pawn", 100), ("bccd", "RBC", 50)):
        whole = open_dataset(SHARED / "data" / data)
        clean = replace(whole, images=tuple(whole.training_images()[:images]))
        for boxes, seeds in (("clean", 1), ("wrong", 2)):
            tested = {True: [], False: []}
            for seed, ablating in product(range(seeds), tested):
                share = 0.1 if boxes == "wrong" else 0
                mistakes = draw_mistakes(clean, [name], [], seed, ("shifted", "stray"), share)
                settings = Settings(features="hog", max_depth=1, seed=seed, ablation=ablating)
                out = keep / f"loss-{data}-{boxes}-{seed}-{'on' if ablating else 'off'}"
                run = train(with_mistakes(clean, mistakes), [name], out, settings)
                tree, accuracy = run.trees[name], evaluate(run.model, whole)[name]
                planted = {(mistake.image, mistake.wrong.key) for mistake in mistakes}
                ablated = [tree.samples[i] for i in tree.nodes[ROOT_ID].fit.ablated]
                say(
                    f"  {out.name}: AP {accuracy.ap:.1f}, AP50:95 {accuracy.ap50_95:.1f}; "
                    f"{len(ablated)} of {sum(not each.held_out for each in tree.samples)} boxes ablated, "
                    f"{sum((each.image, each.label_key) in planted for each in ablated)} of them planted"
                )
                tested[ablating].append({name: accuracy.matches})
            report_seeds(f"With ablation, {boxes} boxes", tested[True], tested[False])


def parts(keep: Path) -> None:
    dataset, run = default_run("voc-mini", keep)
    root = matches_by_class(run.model.root_only(), dataset)
    for grouping in ("aspect", "random"):
        report(f"{grouping} groups", matches_by_class(regrouped(run, dataset, grouping, keep), dataset), root)
    for title, model in around_small_node(run.model).items():
        report(title, matches_by_class(model, dataset), root)
    flat = []
    for entry in run.model.classes:
        count = sum(len(node.dpm.components) for node in entry.nodes)
        say(f"{entry.name}: {count} components")
        flat += train(dataset, [entry.name], keep / f"flat-{entry.name}", flat_settings(count)).model.classes
    report(
        "one DPM of as many components",
        matches_by_class(replace(run.model, classes=tuple(flat)), dataset),
        root,
    )


def trainval(voc: Path, keep: Path) -> None:
    training, testing = open_dataset(voc), open_dataset(VOC_MINI)
    theirs = {name: matches_by_class(load_model(released(name)), testing)[name] for name in VOC_CLASSES}
    report("released models", theirs)
    plain = train(
        training, VOC_CLASSES, keep / "trainval-plain", Settings(features="hog", max_depth=1, dpm=_PLAIN)
    )
    report("plain DPM", matches_by_class(plain.model, testing), theirs)
    model = train(training, VOC_CLASSES, keep / "trainval-default", Settings(features="hog")).model
    tested, root = matches_by_class(model, testing), matches_by_class(model.root_only(), testing)
    report("default", tested, theirs)
    report("its root", root)
    report("default, against its root", tested, root)


def matches_by_class(model: Model, dataset: Dataset) -> dict[str, Matches]:
    return {name: each.matches for name, each in evaluate(model, dataset).items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    tables = {table.__name__: table for table in (presets, ablation, loss, parts)}
    parser.add_argument("table", choices=["hog", *tables, "trainval"])
    parser.add_argument("--keep", type=Path, required=True, help="a folder for the runs")
    parser.add_argument("--data", nargs="+", choices=CLASSES, default=list(CLASSES), help="for hog")
    parser.add_argument("--voc", type=Path, help="the folder VOC2007")
    parser.add_argument("--threads", type=int, default=THREADS)
    arguments = parser.parse_args()
    set_thread_count(arguments.threads)
    if arguments.table == "hog":
        defaults(arguments.data, arguments.keep)
    elif arguments.table == "trainval":
        trainval(arguments.voc or parser.error("trainval needs --voc"), arguments.keep)
    else:
        tables[arguments.table](arguments.keep)


if __name__ == "__main__":
    main()
