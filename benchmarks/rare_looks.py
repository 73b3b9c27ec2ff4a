"""What choosing photos by the tree's new branches gains: python -m benchmarks.rare_looks [PROBLEM ...]

Several kinds are merged into one class, and a model is trained on a few random photos. As many again are then
labelled, chosen at random or by the tree, and it is trained anew. Recall is of the rarer half of the
kinds, and AP is on the test images that show one. No model learns from the unlabelled photos.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import hdpm_core as hdpm
from benchmarks.common import SHARED, THREADS, say, say_draws
from benchmarks.tree import Kinds, merge
from hdpm_core.base.workers import set_thread_count
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.labelling.survey import in_fair_order
from hdpm_core.labelling.surveying import surveys
from hdpm_core.runs.run_folder import Run

_PROBLEMS = {  # a dataset and its kinds. None stands for all its classes
    "vehicles": ("voc-mini", ("aeroplane", "bicycle", "boat", "bus", "car", "motorbike", "train")),
    "animals": ("voc-mini", ("bird", "cat", "cow", "dog", "horse", "sheep")),
    "aquarium": ("aquarium", None),
    "steel": ("steel", None),
}
_BALANCED, _THINNED = {"steel"}, 0.6  # each kind keeps this share of what the one before it keeps
_CLASS, _POOL = "object", 200


def kinds_in(image: ImageRecord, hidden: Kinds) -> list[str]:
    return [hidden[image.name, label.key] for label in image.labels if label.usable]


def long_tailed(images: Sequence[ImageRecord], hidden: Kinds) -> list[ImageRecord]:
    by_kind: dict[str, list[ImageRecord]] = {}
    for image in images:
        by_kind.setdefault(Counter(kinds_in(image, hidden)).most_common(1)[0][0], []).append(image)
    return [e for n, own in enumerate(by_kind.values()) for e in own[: round(len(own) * _THINNED**n)]]


def measure(
    merged: Dataset, hidden: Kinds, pool: list[ImageRecord], count: int, scratch: Path
) -> list[float]:
    """Recall, AP50 and the labelled boxes: of the first model, after random photos, and after the tree's."""
    totals = Counter(kind for image in pool for kind in kinds_in(image, hidden))
    rare = [kind for kind, _ in totals.most_common()][len(totals) // 2 :]
    tested = [image for image in merged.split("test") if set(rare) & set(kinds_in(image, hidden))]
    labels = [(n, e) for n, image in enumerate(tested) for e in image.labels if e.usable and not e.ignored]
    wanted = Counter(hidden[tested[number].name, label.key] for number, label in labels)

    def train(images: Sequence[ImageRecord]) -> Run:
        dataset = replace(merged, images=tuple(images))
        return hdpm.train(dataset, [_CLASS], scratch / "run", hdpm.Settings(unlabelled=False), overwrite=True)

    def figures(run: Run) -> tuple[float, float, int]:
        accuracy = hdpm.evaluate(run.model, replace(merged, images=tuple(tested)))[_CLASS]
        matches = accuracy.matches
        shown = matches.scores >= run.model.threshold(_CLASS)
        hits = zip(matches.images[shown & matches.hits], matches.targets[shown & matches.hits], strict=True)
        found = Counter(kinds_in(tested[number], hidden)[target] for number, target in hits)
        recalls = [found[kind] / wanted[kind] for kind in rare if wanted[kind]]
        return 100 * np.mean(recalls), accuracy.ap50, len(run.trees[_CLASS].samples)

    labelled, rest = pool[:count], {image.name: image for image in in_fair_order(pool[count:])}
    first = train(labelled)
    blank = [replace(image, labels=(), labelled=False) for image in rest.values()]
    *_, survey = surveys(first.model, first.trees, blank, hdpm.Monitor())
    by_tree = list(dict.fromkeys([*(find.image.name for find in survey.to_label(count)), *rest]))
    rows = [figures(first)]
    for names in (list(rest), by_tree):
        rows.append(figures(train([*labelled, *(rest[name] for name in names[:count])])))
    return np.transpose(rows).ravel().tolist()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "problems", nargs="*", default=_PROBLEMS, metavar="PROBLEM", help=", ".join(_PROBLEMS)
    )
    parser.add_argument("--images", type=int, default=12, metavar="N")
    parser.add_argument("--draws", type=int, default=3, metavar="N")
    parser.add_argument("--threads", type=int, default=THREADS, metavar="N")
    arguments = parser.parse_args()
    set_thread_count(arguments.threads)
    say("| problem | draw | recall at first | random | tree | AP50 | random | tree | boxes | random | tree |")
    say("|---" * 11 + "|")

    def draws(name: str) -> Iterator[list[float]]:
        data, kinds = _PROBLEMS[name]
        dataset = hdpm.open_dataset(SHARED / "data" / data)
        merged, hidden = merge(dataset, _CLASS, kinds)
        images = merged.split("trainval")
        images = long_tailed(images, hidden) if name in _BALANCED else images
        others = [
            replace(image, labels=()) for image in dataset.split("trainval") if image.name not in merged
        ]
        images = [*images, *others[: len(images) // 3]]  # on which a false detection would waste a turn
        for draw in range(arguments.draws):
            pool = [images[place] for place in np.random.default_rng(draw).permutation(len(images))[:_POOL]]
            with tempfile.TemporaryDirectory() as scratch:
                yield measure(merged, hidden, pool, arguments.images, Path(scratch))

    say_draws((name, draws(name)) for name in arguments.problems)


if __name__ == "__main__":
    main()
