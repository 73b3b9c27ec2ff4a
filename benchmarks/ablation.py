"""What ablation is worth to the default detector: python -m benchmarks.ablation --keep FOLDER

Each dataset is trained as it is, and with a fifth of its training boxes shifted, stray or misnamed. Both are
trained with and without ablation. A later call, or one of benchmarks.review, takes up the runs in the folder.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.common import SHARED, THREADS, say
from benchmarks.review_planting import draw_mistakes, kinds_for, with_mistakes
from hdpm_core.base.workers import set_thread_count
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation.scoring import evaluate, mean_aps
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import ROOT_ID
from hdpm_core.runs.training import train

_WRONG_SHARE = 0.2


def measure(name: str, boxes: str, seed: int, keep: Path) -> tuple[float, ...]:
    """The figures that `report` names."""
    clean = open_dataset(SHARED / "data" / name)
    names = list(clean.class_counts())
    kinds = [kind for kind in kinds_for(names) if kind != "dropped"]
    share = _WRONG_SHARE / len(kinds)
    mistakes = draw_mistakes(clean, names, names, seed, kinds, share) if boxes == "wrong" else []
    dataset, planted = with_mistakes(clean, mistakes), {(each.image, each.wrong.key) for each in mistakes}

    run = train(dataset, None, keep / f"{name}-{boxes}-{seed}", Settings(seed=seed))
    samples = [tree.samples[i] for tree in run.trees.values() for i in tree.nodes[ROOT_ID].fit.ablated]
    ablated, without = {(sample.image, sample.label_key) for sample in samples}, run
    if ablated:
        without = train(
            dataset, None, keep / f"{name}-{boxes}-{seed}-all", Settings(seed=seed, ablation=False)
        )
    scores = [mean_aps(evaluate(each.model, clean))[1] for each in (run, without)]
    count = sum(len(tree.samples) for tree in run.trees.values())
    return *scores, count, len(ablated), len(planted), len(ablated & planted)


def report(title: str, figures: np.ndarray | tuple[float, ...]) -> None:
    line = "mAP50:95 {:.1f}, without {:.1f}; {:.0f} boxes, {:.1f} ablated, {:.0f} planted, {:.1f} both"
    say(f"  {title}: {line.format(*figures)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--keep", type=Path, required=True, help="a folder for the runs")
    parser.add_argument("--data", nargs="+", default=["raccoon", "safety", "aquarium", "chess"])
    parser.add_argument("--seeds", type=int, default=3, help="with wrong boxes")
    parser.add_argument("--clean-seeds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=THREADS)
    arguments = parser.parse_args()
    set_thread_count(arguments.threads)
    for name in arguments.data:
        say(name)
        for boxes, seeds in (("clean", arguments.clean_seeds), ("wrong", arguments.seeds)):
            rows = []
            for seed in range(seeds):
                rows.append(measure(name, boxes, seed, arguments.keep))
                report(f"{boxes}, seed {seed}", rows[-1])
            report(f"{boxes}, mean", np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
