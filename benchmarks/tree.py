"""What the tree finds when several classes are merged into one: python -m benchmarks.tree"""

import argparse
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import SHARED, say
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.metrics.bootstrap import paired_gain
from hdpm_core.model.fitting import positive_labels
from hdpm_core.model.model import Model
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import Tree
from hdpm_core.runs.training import train

# By dataset: the merged class, and its kinds. None stands for all classes.
_MERGES = {
    "aquarium": ("animal", None),
    "chess": ("piece", None),
    "voc-mini": ("vehicle", ("aeroplane", "bicycle", "boat", "bus", "car", "motorbike", "train")),
}

Kinds = dict[tuple[str, str], str]  # by image name and label key


def merge(dataset: Dataset, name: str, kinds: tuple[str, ...] | None) -> tuple[Dataset, Kinds]:
    """The images that show any of the kinds, with only those boxes."""
    images, hidden = [], {}
    for image in dataset.images:
        if labels := [each for each in image.labels if kinds is None or each.class_name in kinds]:
            hidden |= {(image.name, each.key): each.class_name for each in labels}
            images.append(replace(image, labels=tuple(replace(each, class_name=name) for each in labels)))
    return replace(dataset, images=tuple(images)), hidden


def report_purity(tree: Tree, kinds: list[str]) -> None:
    """`kinds` are those of the samples. A leaf stands for its commonest one."""
    leaves = [
        Counter(kinds[i] for i in node.members) for node in tree.nodes.values() if not tree.children(node.id)
    ]
    recovered, totals = (
        sum((Counter(dict(leaf.most_common(1))) for leaf in leaves), Counter()),
        Counter(kinds),
    )
    commonest, purity = max(totals.values()) / len(kinds), recovered.total() / sum(map(Counter.total, leaves))
    say(f"  {len(kinds)} boxes of {len(totals)} kinds; the commonest has a share of {commonest:.2f}")
    say(f"    {len(leaves)} leaves, purity {purity:.3f}; {len(recovered)} kinds lead a leaf")


def report_recall(model: Model, merged: Dataset, hidden: Kinds, rare: list[str]) -> None:
    """At as many false positives as the root gives at its threshold."""
    (name,), images, root = model.class_names, merged.split("test"), model.root_only()
    kinds = [[hidden[image.name, each.key] for each in image.labels if each.usable] for image in images]
    totals = Counter(
        hidden[image.name, each.key] for image in images for each in positive_labels(image, name)
    )
    by_root, by_tree = (evaluate(each, merged)[name] for each in (root, model))
    allowed = np.sum(~by_root.matches.hits & (by_root.matches.scores >= root.threshold(name)))
    for title, accuracy in (("root", by_root), ("tree", by_tree)):
        matches = accuracy.matches
        hit = matches.hits & (np.cumsum(~matches.hits) <= allowed)
        found = Counter(kinds[i][t] for i, t in zip(matches.images[hit], matches.targets[hit], strict=True))
        recall = 100 * np.mean([found[kind] / totals[kind] for kind in rare if totals[kind]])
        say(
            f"    {title}: AP {accuracy.ap:.1f}, AP50:95 {accuracy.ap50_95:.1f}; at {allowed} false "
            f"positives, recall {100 * hit.sum() / totals.total():.1f}, and {recall:.1f} of the rarer kinds"
        )
    say(f"    the rarer kinds have {sum(totals[kind] for kind in rare)} test boxes")
    say(f"    {paired_gain([(by_root.matches, by_tree.matches)]).verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=_MERGES, default=list(_MERGES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for data in arguments.data:
            name, wanted = _MERGES[data]
            say(f"{data} as {name!r}")
            merged, hidden = merge(open_dataset(SHARED / "data" / data), name, wanted)
            run = train(
                merged, [name], (arguments.keep or Path(scratch)) / name, Settings(seed=arguments.seed)
            )
            kinds = [hidden[sample.image, sample.label_key] for sample in run.trees[name].samples]
            report_purity(run.trees[name], kinds)
            commonest_first = [kind for kind, _ in Counter(kinds).most_common()]
            report_recall(run.model, merged, hidden, commonest_first[len(commonest_first) // 2 :])


if __name__ == "__main__":
    main()
