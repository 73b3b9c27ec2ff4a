"""How well the review queue finds planted mistakes: python -m benchmarks.review [ROW...]

--baselines needs cleanlab, for ObjectLab: pip install -e '.[benchmark]'
ObjectLab reads the out-of-fold detections, which a HOG run does not keep.
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import review_rankings as rankings
from benchmarks.common import SHARED, THREADS, say
from benchmarks.review_planting import Mistake, draw_mistakes, kinds_for, with_mistakes
from benchmarks.review_scoring import Flag, best_first, judge
from hdpm_core.base.workers import set_thread_count
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.model.model import Model
from hdpm_core.model.settings import Settings
from hdpm_core.review.checks import RunEvidence
from hdpm_core.review.gathering import gather_evidence, load_evidence
from hdpm_core.review.queue import LEAST_SUSPICION
from hdpm_core.runs.run_folder import Run
from hdpm_core.runs.training import train


@dataclass(frozen=True)
class Row:
    dataset: str
    features: str
    classes: tuple[str, ...] = ()  # trained, and given mistakes; all, if none are named
    confused: tuple[str, ...] = ()  # what a box may be relabelled as; likewise


_SIX_SETS = ("raccoon", "bccd", "aquarium", "chess", "safety", "football")
ROWS = {name: Row(name, "dinov2") for name in _SIX_SETS} | {
    "bicycle": Row("voc-mini", "hog", ("bicycle",), ("bicycle", "cat", "diningtable"))
}
QUEUE = "queue"


def evidence_of(run: Run, dataset: Dataset) -> RunEvidence:
    return load_evidence(run, dataset) or gather_evidence(run, dataset)


def rank(run: Run, dataset: Dataset, baselines: bool) -> dict[str, list[Flag]]:
    """Each ranking's flags, best first."""
    evidence = evidence_of(run, dataset)
    flags = {QUEUE: rankings.by_queue(run, evidence, dataset)}
    if baselines and run.settings.detector.joint:
        flags["ObjectLab"] = rankings.by_objectlab(run, dataset, low=0.5, high=0.95)
        # Its own thresholds expect a surer detector than ours.
        flags["ObjectLab, thresholds 0.1"] = rankings.by_objectlab(run, dataset, low=0.1, high=0.1)
    return {name: best_first(own) for name, own in flags.items()}


def measure(name: str, seed: int, keep: Path, *, baselines: bool, with_ap: bool) -> None:
    row, whole = ROWS[name], open_dataset(SHARED / "data" / ROWS[name].dataset)
    clean, everything = replace(whole, images=whole.training_images()), list(whole.class_counts())
    confused = row.confused or everything
    mistakes = draw_mistakes(clean, row.classes or everything, confused, seed, kinds_for(confused))
    corrupted = with_mistakes(clean, mistakes)

    # With HOG only the roots are trained, to save time. Later runs start from the first, and share its luck.
    settings = Settings(features="hog", max_depth=1) if row.features == "hog" else Settings()
    fit = partial(train, class_names=row.classes or None, settings=settings)
    runs = {"corrupted": fit(corrupted, out=keep / f"{name}-corrupted-{seed}")}
    if row.features == "hog":
        fit = partial(fit, start_from=runs["corrupted"].folder)
    runs["clean"] = fit(clean, out=keep / f"{name}-clean-{seed}")
    when_clean, flags = rank(runs["clean"], clean, baselines), rank(runs["corrupted"], corrupted, baselines)
    candidates = rankings.candidates(runs["corrupted"], evidence_of(runs["corrupted"], corrupted), corrupted)
    # A baseline has no threshold of its own, so it may raise as many on the clean labels as the queue does.
    raised = sum(flag.score >= LEAST_SUSPICION for flag in when_clean[QUEUE])
    say(f"{len(mistakes)} planted mistakes, {len(candidates)} candidates, {raised} raised on clean labels")
    for title, own in flags.items():
        figures = judge(own, mistakes, candidates, when_clean[title][:raised])
        plain = judge(own, mistakes, candidates)
        say(
            f"  {title}: AUROC {figures.auroc:.3f}, best F1 {figures.best_f1:.2f}, "
            f"precision {figures.precision:.2f}, {figures.set_aside} set aside; "
            f"with none set aside {plain.auroc:.3f}, {plain.best_f1:.2f}, {plain.precision:.2f}"
        )
        listed = [flag for flag in own if flag.score >= LEAST_SUSPICION]
        for kind, auroc in figures.auroc_by_kind.items() if title == QUEUE else ():
            planted = [mistake for mistake in mistakes if mistake.kind == kind]
            say(
                f"    {len(planted)} {kind}: AUROC {auroc:.2f}, {figures.found_by_kind[kind]:.0%} among the "
                f"first k, {1 - len(overlooked(planted, listed)) / len(planted):.0%} in the queue"
            )

    top = flags[QUEUE][: len(mistakes)]
    left = overlooked(mistakes, top)
    say(f"The first {len(top)} items correct {len(mistakes) - len(left)} mistakes")
    if with_ap:
        corrected = with_mistakes(clean, left)
        runs["corrected"] = fit(corrected, out=keep / f"{name}-corrected-{seed}", overwrite=True)
        for title, run in runs.items():
            aps = measure_aps(run.model, whole)
            each = ", ".join(f"{class_name} {ap:.1f}" for class_name, ap in aps.items())
            say(f"  Test AP, {title}: {np.mean(list(aps.values())):.1f} ({each})")


def overlooked(mistakes: list[Mistake], flags: list[Flag]) -> list[Mistake]:
    return [m for m in mistakes if not any(flag.image == m.image and flag.points_to(m) for flag in flags)]


def measure_aps(model: Model, dataset: Dataset) -> dict[str, float]:
    return {name: curve.ap for name, curve in evaluate(model, dataset).items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", default=_SIX_SETS, metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--seed", type=int, default=0, help="of the mistakes; tune on 100 and above")
    parser.add_argument("--baselines", action="store_true")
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
            keep = arguments.keep or Path(scratch)
            measure(name, arguments.seed, keep, baselines=arguments.baselines, with_ap=not arguments.no_ap)


if __name__ == "__main__":
    main()
