"""The report of a run, from top to bottom."""

from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice, Progress
from hdpm_core.base.files import atomic_write
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.evaluation.assessment import Assessment, Scan, assess, scan
from hdpm_core.evaluation.scoring import scored_images
from hdpm_core.io.run_folder import Run
from hdpm_core.report.accuracy import accuracy
from hdpm_core.report.hierarchy import outliers, sub_categories
from hdpm_core.report.markup import remark, table, tag
from hdpm_core.review.gathering import gather_evidence
from hdpm_core.review.label_checks import Suspect
from hdpm_core.review.queue import Queue

_UNCHECKED = "The labels were not checked, which needs the dataset and a trained model."


def write_report(
    run: Run,
    dataset: Dataset | None,
    out: Path,
    split: str | None = None,
    monitor: Monitor | None = None,
    scans: dict[str, Scan] | None = None,
) -> None:
    """Write the HTML file `out`, which names no folder of this computer.

    Without the dataset it has no curves or outliers. It checks the labels, unless a review has done so.
    `scans` holds, by class, what the model is known to find already.
    """
    monitor = monitor or Monitor()
    if not run.trees:
        raise HdpmError(f"The run in {run.folder} has no tree yet, so there is nothing to report.")
    assessments, sections = _assessments(run, dataset, split, {} if scans is None else scans, monitor), []
    suspects = _suspects(run, dataset, monitor) if dataset else {}
    for number, (name, tree) in enumerate(run.trees.items(), start=1):
        assessment = assessments[name]
        sections.append(
            tag(
                "section",
                tag("h2", name),
                *([remark(assessment)] if isinstance(assessment, str) else accuracy(assessment, monitor)),
                *sub_categories(tree, f"class-{number}", monitor),
                tag("h3", "Outliers"),
                *(
                    outliers(suspects[name], dataset, monitor)
                    if dataset and name in suspects
                    else [remark(_UNCHECKED)]
                ),
                id=f"class-{number}",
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
    page = tag("html", head, tag("body", tag("h1", title), *_summary(run, assessments), *sections), lang="en")
    with atomic_write(out) as stream:
        stream.write(f"<!doctype html>\n{tostring(page, 'unicode', 'html')}\n".encode(errors="replace"))


def _assessments(
    run: Run, dataset: Dataset | None, split: str | None, scans: dict[str, Scan], monitor: Monitor
) -> dict[str, Assessment | str]:
    """For each class, or why it has none."""
    if dataset is None:
        return dict.fromkeys(run.trees, "There are no curves, since the dataset was not at hand.")
    dataset.split(split := split or dataset.fairest_split())  # a wrong name is the user's to put right
    results: dict[str, Assessment | str]
    results = dict.fromkeys(run.trees, "There are no curves, since this class has no detector yet.")
    if (model := run.model) is None:
        return results
    wanted = {}
    for name in model.class_names:
        try:
            wanted[name] = scored_images(dataset, split, name)
        except HdpmError as error:
            monitor.report(Notice(str(error)))
            results[name] = f"There are no curves, since the {split} split has no fully labelled image of it."
    scan(model, wanted, scans, monitor)
    for name in wanted:
        monitor.check()
        results[name] = assess(model, name, scans[name], dataset, split, run.trees.get(name))
    return results


def _suspects(run: Run, dataset: Dataset, monitor: Monitor) -> dict[str, list[Suspect]]:
    """The review queue, by the class whose tree each item refers to."""
    try:
        evidence = gather_evidence(run, dataset, monitor)
    except HdpmError as error:
        monitor.report(Notice(str(error)))
        return {}
    queue = Queue(run, evidence).ranked(dataset)
    return {name: [s for s in queue if (s.proposed_class or s.class_name) == name] for name in evidence}


def _summary(run: Run, assessments: Mapping[str, Assessment | str]) -> Iterator[Element]:
    settings = run.settings
    state = "" if run.finished else " Training is unfinished."
    yield remark(
        f"Run: {run.folder.absolute().name}. Features: {settings.features}. Seed: {settings.seed}. "
        f"AP is all-point average precision, in percent.{state}"
    )
    rows: list[list[Element | str]] = []
    for number, (name, tree) in enumerate(run.trees.items(), start=1):
        figures = ["", "", ""]
        if isinstance(found := assessments[name], Assessment):
            split = f"{found.split} (trained on)" if found.flattering else found.split
            figures = [split, f"{found.steps[0].curve.ap:.1f}", f"{found.curve.ap:.1f}"]
        link = tag("a", name, href=f"#class-{number}")
        rows.append([link, f"{len(tree.samples):,}", str(len(tree.nodes)), *figures])
    yield table(["Class", "Training boxes", "Nodes", "Split", "Root AP", "Hierarchy AP"], rows)
    measured = (each for each in assessments.values() if isinstance(each, Assessment))
    yield from map(remark, dict.fromkeys(text for each in measured for text in each.split_remarks))
