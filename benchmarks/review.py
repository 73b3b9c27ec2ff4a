"""How well the review queue finds planted mistakes: python -m benchmarks.review [ROW...]

It needs cleanlab, for the ObjectLab baseline: pip install -e '.[benchmark]'
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import review_rankings as rankings
from benchmarks.common import SHARED, THREADS, say
from benchmarks.review_planting import draw_mistakes, with_mistakes
from benchmarks.review_scoring import Claim, best_first, judge
from hdpm_core.base.settings import PRESETS, Settings
from hdpm_core.base.workers import set_thread_count
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.opening import open_dataset
from hdpm_core.detector.model import Model
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.io.run_folder import Run
from hdpm_core.review.gathering import gather_evidence
from hdpm_core.review.queue import LEAST_SUSPICION
from hdpm_core.training.runs import train


@dataclass(frozen=True)
class Row:
    dataset: str
    features: str
    classes: tuple[str, ...]  # trained, and given mistakes
    confused: tuple[str, ...]  # what a box may be relabelled as


_VOC, _CELLS = ("bicycle", "cat", "diningtable"), ("RBC", "WBC", "Platelets")
ROWS = {
    "bicycle": Row("voc-mini", "hog", ("bicycle",), _VOC),
    "voc-mini": Row("voc-mini", "dinov2", _VOC, _VOC),
    "bccd": Row("bccd", "dinov2", _CELLS, _CELLS),
}
QUEUE = "queue"


def rank(run: Run, dataset: Dataset) -> dict[str, list[Claim]]:
    """Each ranking's claims, best first."""
    evidence = gather_evidence(run, dataset)
    claims = {
        QUEUE: rankings.by_queue(run, evidence, dataset),
        "ObjectLab": rankings.by_objectlab(evidence, dataset, low=0.5, high=0.95),
        # Its own thresholds expect a surer detector than ours.
        "ObjectLab, thresholds 0.1": rankings.by_objectlab(evidence, dataset, low=0.1, high=0.1),
    }
    if run.settings.strategy == "sliding_window":
        claims["training loss"] = rankings.by_training_loss(run, dataset)
    return {name: best_first(own) for name, own in claims.items()}


def measure(row: Row, seed: int, settings: Settings, work: Path, with_ap: bool) -> None:
    whole = open_dataset(SHARED / "data" / row.dataset)
    clean = replace(whole, images=whole.training_images())
    mistakes = draw_mistakes(clean, row.classes, row.confused, seed)
    corrupted = with_mistakes(clean, mistakes)

    runs = {"corrupted": train(corrupted, row.classes, work / "corrupted", settings)}
    # The others start from that run, as a user's would, and so share its luck.
    again = partial(train, settings=settings, start_from=runs["corrupted"].folder)
    runs["clean"] = again(clean, row.classes, work / "clean")
    when_clean, claims = rank(runs["clean"], clean), rank(runs["corrupted"], corrupted)
    candidates = rankings.candidates(gather_evidence(runs["corrupted"], corrupted), corrupted)
    # A baseline has no threshold of its own, so it may raise as many on the clean labels as the queue does.
    raised = sum(claim.score >= LEAST_SUSPICION for claim in when_clean[QUEUE])
    say(f"{len(mistakes)} planted mistakes, {len(candidates)} candidates, {raised} raised on clean labels")
    for name, own in claims.items():
        figures = judge(own, mistakes, candidates, when_clean[name][:raised])
        plain = judge(own, mistakes, candidates)
        kinds = ", ".join(f"{kind} {auroc:.2f}" for kind, auroc in figures.auroc_by_kind.items())
        say(
            f"  {name}: AUROC {figures.auroc:.3f} ({kinds}), best F1 {figures.best_f1:.2f}, "
            f"precision {figures.precision:.2f}, {figures.set_aside} set aside; "
            f"with none set aside {plain.auroc:.3f}, {plain.best_f1:.2f}, {plain.precision:.2f}"
        )

    top = claims[QUEUE][: len(mistakes)]
    left = [m for m in mistakes if not any(claim.image == m.image and claim.points_to(m) for claim in top)]
    say(f"The first {len(top)} items correct {len(mistakes) - len(left)} mistakes")
    if with_ap:
        runs["corrected"] = again(with_mistakes(clean, left), row.classes, work / "corrected", overwrite=True)
        for name, run in runs.items():
            aps = measure_aps(run.model, whole)
            each = ", ".join(f"{class_name} {ap:.1f}" for class_name, ap in aps.items())
            say(f"  Test AP, {name}: {np.mean(list(aps.values())):.1f} ({each})")


def measure_aps(model: Model, dataset: Dataset) -> dict[str, float]:
    return {name: curve.ap for name, curve in evaluate(model, dataset).items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", default=list(ROWS), metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--seed", type=int, default=0, help="of the mistakes; tune on 100 and above")
    parser.add_argument("--max-depth", type=int, default=1)
    parser.add_argument("--preset", choices=PRESETS, default="standard")
    parser.add_argument("--no-ap", action="store_true", help="do not train again with the corrections")
    parser.add_argument("--threads", type=int, default=THREADS)
    parser.add_argument("--keep", type=Path, help="a folder for the runs, which a later call takes up")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)!r}")
    set_thread_count(arguments.threads)
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.rows:
            say(f"{name}, {ROWS[name].features}")
            settings = Settings.from_preset(
                arguments.preset, features=ROWS[name].features, max_depth=arguments.max_depth
            )
            work = (arguments.keep or Path(scratch)) / f"{name}-{arguments.seed}"
            measure(ROWS[name], arguments.seed, settings, work, with_ap=not arguments.no_ap)


if __name__ == "__main__":
    main()
