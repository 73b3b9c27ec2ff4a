"""How `hdpm evaluate` prints its figures and advice, as tables or as JSON."""

from dataclasses import asdict
from typing import Any

from hdpm_app.cli.output import show, show_table
from hdpm_core.evaluation.advice import advise, next_steps
from hdpm_core.evaluation.assessment import Comparison, Evaluation
from hdpm_core.evaluation.diagnosis import Diagnosis
from hdpm_core.evaluation.learning_curve import LearningCurve
from hdpm_core.evaluation.outcomes import Cause
from hdpm_core.evaluation.recall_groups import Leaves, RecallGroup, by_size, by_sub_category
from hdpm_core.evaluation.summary import HEADINGS, Row

Curves = dict[str | None, LearningCurve]


def figures(evaluation: Evaluation, diagnosis: Diagnosis, comparison: Comparison | None) -> dict[str, Any]:
    classes: dict[str, dict[str, object]] = {}
    for name, assessment in evaluation.classes.items():
        classes[name] = {"ap11": assessment.accuracy.ap11, "ap": assessment.accuracy.ap}
        classes[name] |= Row.of(evaluation, diagnosis, name)._asdict()
        classes[name]["lost_ap"] = {cause.name.lower(): n for cause, n in diagnosis.lost_ap(name).items()}
        if comparison and (gain := comparison.gains.get(name)):
            ap = comparison.baselines[name].ap
            classes[name]["against"] = {"ap": ap, "gain": gain.points, "low": gain.low, "high": gain.high}
    map50, map50_95 = evaluation.mean_aps
    return {"map50": map50, "map": map50_95, "classes": classes, "confusion": diagnosis.confusion.tolist()}


def add_advice(
    classes: dict[str, Any], evaluation: Evaluation, diagnosis: Diagnosis, leaves: Leaves, curves: Curves
) -> None:
    def listed(groups: list[RecallGroup]) -> list[dict[str, object]]:
        return [{"group": group.title, "boxes": group.boxes, "found": group.found} for group in groups]

    for advice in advise(evaluation, diagnosis, leaves, curves):
        name = advice.class_name
        classes[name] |= {
            "grade": advice.grade,
            "advice": advice.sentences + advice.remedies,
            "recall_by_size": listed(by_size(diagnosis, name)),
            "recall_by_sub_category": listed(by_sub_category(diagnosis, name, leaves)),
        }
        if name in curves:
            classes[name]["learning_curve"] = asdict(curves[name])


def show_figures(evaluation: Evaluation, diagnosis: Diagnosis, comparison: Comparison | None) -> None:
    rows = []
    for name, assessment in evaluation.classes.items():
        row = [name, f"{assessment.accuracy.ap:.1f}", f"{assessment.accuracy.ap11:.1f}"]
        row += Row.of(evaluation, diagnosis, name).texts(evaluation.calibrated)
        if comparison:
            gain = comparison.gains.get(name)
            row += [f"{comparison.baselines[name].ap:.1f}", str(gain), gain.interval] if gain else [""] * 3
        rows.append(row)
    headings = ["class", "AP", "11-point AP", *(heading.lower().replace("ap", "AP") for heading in HEADINGS)]
    headings += ["other's AP", "gain", "95% interval"] if comparison else []
    show_table(headings, rows, numbers=range(1, len(headings)))
    show("By COCO's rules, mAP50 is {:.1f} and mAP50:95 is {:.1f}.".format(*evaluation.mean_aps))


def show_advice(evaluation: Evaluation, diagnosis: Diagnosis, leaves: Leaves, curves: Curves) -> None:
    show()
    rows = ([name, *(f"{n:.1f}" for n in diagnosis.lost_ap(name).values())] for name in evaluation.classes)
    show_table(["AP50 lost to", *(cause.words for cause in Cause)], rows, numbers=range(1, 1 + len(Cause)))
    everything = advise(evaluation, diagnosis, leaves, curves)
    for advice in everything:
        show()
        show(f"{advice.class_name}: {advice.grade}")
        for sentence in advice.sentences:
            show(f"  {sentence}")
    for remedy, needy in next_steps(everything).items():
        show()
        show(f"For {', '.join(needy)}:")
        show(f"  {remedy}")
