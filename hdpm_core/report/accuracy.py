"""The report's part on accuracy: curves, the gain of each node, and the worst mistakes."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from hdpm_core.base.monitor import Monitor
from hdpm_core.evaluation.assessment import Assessment
from hdpm_core.evaluation.mistakes import Mistake
from hdpm_core.hierarchy.tree import node_title
from hdpm_core.metrics.average_precision import PrecisionRecall
from hdpm_core.metrics.calibration import score_text
from hdpm_core.report.gallery import Crop, captioned
from hdpm_core.report.markup import remark, table, tag

_MISTAKES_SHOWN = 12
_LEFT, _TOP, _WIDTH, _HEIGHT = 52, 12, 400, 260  # of the plot within its picture


def accuracy(assessment: Assessment, monitor: Monitor) -> Iterator[Element]:
    recall, precision = assessment.at_threshold
    yield tag("h3", f"Accuracy on the {assessment.split} split")
    yield tag(
        "p",
        f"Images: {assessment.images:,}. Boxes to find: {assessment.curve.positives:,}. ",
        tag("b" if assessment.flattering else "span", assessment.provenance),
        *(f" {text}" for text in assessment.split_remarks),
    )
    rows: list[list[Element | str]] = [
        [
            f"+ {node_title(step.node_id)}" if step.gain else "Root DPM",
            f"{step.curve.ap:.1f}",
            str(step.gain or ""),
            step.gain.interval if step.gain else "",
        ]
        for step in assessment.steps
    ]
    verdict = f"Hierarchy over root: {assessment.gain.verdict}." if assessment.gain else ""
    words = tag(
        "div",
        table(["Detector", "AP", "Gain", "95% interval"], rows),
        tag("p", verdict or "The detector is the root DPM alone."),
        remark(
            f"At its threshold, {score_text(assessment.threshold, assessment.calibrated)} (the dot), it "
            f"finds {recall:.0%} of the boxes, and {precision:.0%} of its detections are right."
        ),
    )
    yield tag("div", _plot(assessment), words, class_="beside")
    yield from _mistakes("False positives", assessment.false_positives, assessment.calibrated, monitor)
    yield from _mistakes("False negatives", assessment.false_negatives, assessment.calibrated, monitor)


def _mistakes(
    title: str, mistakes: Sequence[Mistake], calibrated: bool, monitor: Monitor
) -> Iterator[Element]:
    shown = mistakes[:_MISTAKES_SHOWN]
    yield tag("h3", title)
    more = f"; these are the worst {len(shown)}" if len(mistakes) > len(shown) else ""
    yield remark(f"{len(mistakes):,} at the threshold{more}.")
    yield captioned(
        [Crop(each.image.name, each.image.path, each.image.upright, each.box) for each in shown],
        [
            each.cause if each.score is None else f"{score_text(each.score, calibrated)}, {each.cause}"
            for each in shown
        ],
        monitor,
    )


def _plot(assessment: Assessment) -> Element:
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
        {"Hierarchy": assessment.curve} if assessment.gain else {}
    )
    for number, (title, curve) in enumerate(curves.items()):
        parts += _line(title, curve, "whole" if curve is assessment.curve else "root", _LEFT + 200 * number)
    x, y = _place(*assessment.at_threshold)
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
