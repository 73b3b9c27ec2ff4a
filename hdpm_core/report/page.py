"""The report of a run, from top to bottom."""

from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice, Progress
from hdpm_core.base.files import write_file
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.evaluation.advice import advise
from hdpm_core.evaluation.assessment import Evaluator
from hdpm_core.evaluation.diagnosis import Diagnosis
from hdpm_core.evaluation.learning_curve import LearningCurve
from hdpm_core.evaluation.scoring import NothingToFind
from hdpm_core.report import size_limit
from hdpm_core.report.accuracy import accuracy, mistakes
from hdpm_core.report.hierarchy import outliers, sub_categories
from hdpm_core.report.markup import remark, tag
from hdpm_core.report.overview import overview
from hdpm_core.review.gathering import gather_evidence
from hdpm_core.review.queue import Queue
from hdpm_core.review.suspects import Suspect
from hdpm_core.runs.run_folder import Run

_UNCHECKED = "The labels were not checked, which needs the dataset and a trained model."


def write_report(
    run: Run,
    dataset: Dataset | None,
    out: Path,
    split: str | None = None,
    monitor: Monitor | None = None,
    *,
    evaluator: Evaluator | None = None,
    thresholds: Mapping[str, float] | None = None,
    curves: Mapping[str | None, LearningCurve] | None = None,
) -> None:
    """Write the HTML file `out`, which names no folder of this computer.

    Without the dataset it has no curves or outliers. It checks the labels, unless a review has done so.
    A `evaluator` of the run's model saves the search. Learning `curves` add to the advice.
    """
    monitor = monitor or Monitor()
    if not run.trees:
        raise HdpmError(f"The run in {run.folder} has no tree yet, so there is nothing to report.")
    anchors = {name: f"class-{number}" for number, name in enumerate(run.trees, start=1)}
    most = size_limit.pictures_in_a_row(len(run.trees), sum(len(tree.nodes) for tree in run.trees.values()))
    top: list[Element] = []
    measured: dict[str, list[Element]] = {}
    if dataset and run.model:
        evaluator = evaluator or Evaluator(run.model, run.trees)
        try:
            evaluation = evaluator.assess(dataset, split or dataset.fairest_split(), monitor)
        except NothingToFind as error:
            monitor.report(Notice(str(error)))
        else:
            diagnosis = Diagnosis(evaluation.outcomes, thresholds or run.model.thresholds)
            leaves = evaluator.leaves.place(evaluation.outcomes, monitor)
            advice = advise(evaluation, diagnosis, leaves, curves)
            top = [tag("section", *overview(evaluation, diagnosis, advice))]
            for name in evaluation.classes:
                measured[name] = [
                    *accuracy(name, evaluation, diagnosis, leaves),
                    *mistakes(name, diagnosis, evaluation.calibrated, most, monitor),
                ]
    suspects, sections = _suspects(run, dataset, monitor) if dataset else {}, []
    for number, (name, tree) in enumerate(run.trees.items(), start=1):
        sections.append(
            tag(
                "section",
                tag("h2", name),
                *(measured.get(name) or [remark(f"There are no curves, since {_lack(run, dataset, name)}.")]),
                *sub_categories(tree, anchors[name], most, monitor),
                tag("h3", "Outliers"),
                *(
                    outliers(suspects[name], dataset, most, monitor)
                    if dataset and name in suspects
                    else [remark(_UNCHECKED)]
                ),
                id=anchors[name],
            )
        )
        monitor.report(Progress("Writing the report", number, len(run.trees)))
    title = f"HDPM on {run.dataset_path.name}"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", (files(__package__) / "report.css").read_text(encoding="utf-8")),
    )
    body = tag("body", tag("h1", title), *_summary(run, anchors), *top, *sections)
    write_file(out, size_limit.encoded(tag("html", head, body, lang="en")))


def _lack(run: Run, dataset: Dataset | None, class_name: str) -> str:
    if dataset is None:
        return "the dataset was not at hand"
    if run.model is None or class_name not in run.model.class_names:
        return "this class has no detector yet"
    return "the split has no fully labelled image of it"


def _suspects(run: Run, dataset: Dataset, monitor: Monitor) -> dict[str, list[Suspect]]:
    """The review queue, by the class whose tree each item refers to."""
    try:
        evidence = gather_evidence(run, dataset, monitor)
    except HdpmError as error:
        monitor.report(Notice(str(error)))
        return {}
    queue = Queue(run, evidence).ranked(dataset)
    return {
        name: [s for s in queue if (s.proposed_class or s.class_name) == name]
        for name in evidence.class_names
    }


def _summary(run: Run, anchors: Mapping[str, str]) -> Iterator[Element]:
    settings = run.settings
    state = "" if run.finished else " Training is unfinished."
    yield remark(
        f"Run: {run.folder.absolute().name}. Features: {settings.features}. Seed: {settings.seed}. "
        f"AP is average precision, in percent.{state}"
    )
    yield tag("nav", *(tag("a", name, href=f"#{anchor}") for name, anchor in anchors.items()))
