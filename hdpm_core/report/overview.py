"""The report's part on all classes: their figures, advice, the lost AP and the confusion matrix."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from hdpm_core.evaluation.advice import Advice, next_steps
from hdpm_core.evaluation.assessment import Evaluation
from hdpm_core.evaluation.diagnosis import Diagnosis
from hdpm_core.evaluation.outcomes import Cause
from hdpm_core.evaluation.summary import HEADINGS, Row
from hdpm_core.report.markup import remark, table, tag

_MOST_CLASSES_IN_MATRIX = 40


def overview(evaluation: Evaluation, diagnosis: Diagnosis, advice: Sequence[Advice]) -> Iterator[Element]:
    yield tag("h2", "mAP50 {:.1f}, mAP50:95 {:.1f}".format(*evaluation.mean_aps))
    yield tag(
        "p",
        f"On the {evaluation.split} split, by COCO's rules. Images: {len(evaluation.truth.images):,}. ",
        tag("b" if evaluation.flattering else "span", evaluation.provenance),
        *(f" {text}" for text in evaluation.split_remarks),
    )
    grades = {entry.class_name: entry.grade for entry in advice}
    names = [*evaluation.classes, None]
    rows: list[list[Element | str]] = [
        [
            name or "All classes",
            *Row.of(evaluation, diagnosis, name).texts(evaluation.calibrated),
            grades.get(name or "", ""),
        ]
        for name in names
    ]
    yield table(["Class", *HEADINGS, "Grade"], rows)

    yield tag("h3", "Advice")
    for remedy, needy in next_steps(advice).items():
        yield tag("p", tag("b", remedy), f" For {', '.join(needy)}.")
    for entry in advice:
        yield tag("p", tag("b", f"{entry.class_name}: {entry.grade}. "), " ".join(entry.sentences))

    yield tag("h3", "Lost AP")
    yield remark("The points by which AP50 falls short of 100, by cause.")
    rows = [
        [name or "All classes", *(f"{n:.1f}" for n in diagnosis.lost_ap(name).values())] for name in names
    ]
    yield table(["Class", *(cause.words.capitalize() for cause in Cause)], rows)

    yield tag("h3", "Confusion matrix")
    if len(evaluation.classes) > _MOST_CLASSES_IN_MATRIX:
        yield remark(
            "There are too many classes to draw it here. The window and 'hdpm evaluate --json' give it."
        )
    else:
        yield remark("Each row is what is labelled, and each column what is detected, at the thresholds.")
        yield tag("div", _matrix(diagnosis), class_="matrix")


def _matrix(diagnosis: Diagnosis) -> Element:
    names, rows = diagnosis.class_names, []
    for labelled, (name, counts) in enumerate(zip([*names, "Background"], diagnosis.confusion, strict=True)):
        cells: list[Element | str] = [name]
        for detected, number in enumerate(counts.tolist()):
            cells.append(tag("b" if detected == labelled else "span", f"{number:,}") if number else "")
        rows.append(cells)
    return table(["", *names, "Missed"], rows)
