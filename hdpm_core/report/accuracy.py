"""The report's part on one class's accuracy: its curves, the gain of each node, recall and mistakes."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from hdpm_core.base.monitor import Monitor
from hdpm_core.evaluation.assessment import Assessment, Evaluation
from hdpm_core.evaluation.diagnosis import Diagnosis
from hdpm_core.evaluation.recall_groups import Leaves, by_size, by_sub_category
from hdpm_core.metrics.average_precision import PrecisionRecall
from hdpm_core.report.gallery import Crop, captioned
from hdpm_core.report.markup import remark, table, tag

_LEFT, _TOP, _WIDTH, _HEIGHT = 52, 12, 400, 260  # of the plot within its picture


def accuracy(name: str, evaluation: Evaluation, diagnosis: Diagnosis, leaves: Leaves) -> Iterator[Element]:
    assessment = evaluation.classes[name]
    yield tag("h3", f"Accuracy on the {evaluation.split} split")
    yield remark(
        "AP here is PASCAL VOC's all-point AP, the area under the curve. The dot marks the threshold."
    )
    steps: list[list[Element | str]] = [
        [
            f"+ {step.title}" if step.gain else "Root DPM",
            f"{step.curve.ap:.1f}",
            str(step.gain or ""),
            step.gain.interval if step.gain else "",
        ]
        for step in assessment.steps
    ]
    groups: list[list[Element | str]] = [
        [group.title, f"{group.boxes:,}", f"{group.recall:.0%}", "{:.0%} to {:.0%}".format(*group.interval)]
        for group in (*by_size(diagnosis, name), *by_sub_category(diagnosis, name, leaves))
    ]
    words = tag(
        "div",
        table(["Detector", "AP", "Gain", "95% interval"], steps),
        tag(
            "p",
            f"Hierarchy over root: {assessment.gain.verdict}."
            if assessment.gain
            else "The detector is the root alone.",
        ),
        table(["Size or sub-category", "Boxes", "Recall", "95% interval"], groups),
    )
    yield tag(
        "div", _plot(assessment, diagnosis.recall(name), diagnosis.precision(name)), words, class_="beside"
    )


def mistakes(
    name: str, diagnosis: Diagnosis, calibrated: bool, most: int, monitor: Monitor
) -> Iterator[Element]:
    for title, examples in (
        ("False positives", diagnosis.false_positives(name)),
        ("False negatives", diagnosis.false_negatives(name)),
    ):
        shown = examples.first[:most]
        yield tag("h3", title)
        yield remark(f"{examples.count:,} at the threshold{'; the worst come first' * bool(shown)}.")
        yield captioned(
            [Crop(e.image.name, e.image.path, e.image.upright, e.box) for e in shown],
            [f"{example.title(calibrated)}: {example.caption}" for example in shown],
            monitor,
        )


def _plot(assessment: Assessment, recall: float, precision: float | None) -> Element:
    parts = []
    for share in (0, 0.25, 0.5, 0.75, 1):
        x, y = _place(share, share)
        parts += [
            tag("path", d=f"M{x},{_TOP}v{_HEIGHT}M{_LEFT},{y}h{_WIDTH}", class_="grid"),
            tag("text", f"{share:.0%}", x=x, y=_TOP + _HEIGHT + 16, text_anchor="middle"),
            tag("text", f"{share:.0%}", x=_LEFT - 5, y=y + 4, text_anchor="end"),
        ]
    middle_x, middle_y = _place(0.5, 0.5)
    parts += [
        tag("text", "Recall", x=middle_x, y=_TOP + _HEIGHT + 34, text_anchor="middle"),
        tag("text", "Precision", transform=f"translate(11,{middle_y}) rotate(-90)", text_anchor="middle"),
    ]
    curves = {"Root DPM": assessment.steps[0].curve} | (
        {"Hierarchy": assessment.steps[-1].curve} if assessment.gain else {}
    )
    for number, (title, curve) in enumerate(curves.items()):
        parts += _line(title, curve, "whole" if number == len(curves) - 1 else "root", _LEFT + 200 * number)
    if precision is not None:
        x, y = _place(recall, precision)
        parts.append(tag("circle", cx=x, cy=y, r=4.5))
    size = f"0 0 {_LEFT + _WIDTH + 20} {_TOP + _HEIGHT + 66}"
    return tag("svg", *parts, viewBox=size, role="img", aria_label="Precision against recall")


def _line(title: str, curve: PrecisionRecall, style: str, legend_x: int) -> list[Element]:
    points = " ".join("{},{}".format(*_place(*corner)) for corner in curve.outline.tolist())
    legend_y = _TOP + _HEIGHT + 54
    return [
        tag("polyline", points=points, class_=style),
        tag("path", d=f"M{legend_x},{legend_y}h28", class_=style),
        tag("text", f"{title}, AP {curve.ap:.1f}", x=legend_x + 34, y=legend_y + 4),
    ]


def _place(recall: float, precision: float) -> tuple[float, float]:
    return round(_LEFT + _WIDTH * recall, 1), round(_TOP + _HEIGHT * (1 - precision), 1)
