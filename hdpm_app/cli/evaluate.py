"""hdpm evaluate"""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hdpm_app.cli.output import MODEL_HELP, JsonFlag, note, show, show_json, show_table
from hdpm_app.cli.progress import monitored
from hdpm_core.base.errors import HdpmError
from hdpm_core.data.classes import class_key

if TYPE_CHECKING:
    from hdpm_core.evaluation.assessment import Comparison, Contender, Evaluation
    from hdpm_core.evaluation.diagnosis import Diagnosis
    from hdpm_core.evaluation.learning_curve import LearningCurve
    from hdpm_core.evaluation.recall_groups import Leaves, RecallGroup
    from hdpm_core.model.model import Model

    Curves = dict[str | None, LearningCurve]


def evaluate(
    model_path: Annotated[Path, typer.Argument(metavar="MODEL", help=MODEL_HELP)],
    folder: Annotated[Path, typer.Argument(metavar="DATASET", help="The dataset's folder.")],
    split: Annotated[str, typer.Option(metavar="NAME", help="train, val, trainval or test.")] = "test",
    root_only: Annotated[bool, typer.Option("--root-only", help="Use the root DPM alone.")] = False,
    against: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Another model, over which to measure the gain.")
    ] = None,
    advice: Annotated[
        bool, typer.Option("--advice", help="Say where AP is lost, and what to label next.")
    ] = False,
    learning_curve: Annotated[
        bool,
        typer.Option(
            "--learning-curve", help="Train three more times, to tell whether more labels would help."
        ),
    ] = False,
    thresholds: Annotated[
        list[str] | None,
        typer.Option("--threshold", metavar="CLASS=VALUE", help="A class's threshold, or 'trained'."),
    ] = None,
    save: Annotated[
        bool, typer.Option("--save-thresholds", help="Keep those thresholds with the model.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure a model's average precision, in percent, and its precision and recall."""
    from hdpm_app.cli.opening import open_model, run_header
    from hdpm_core.data.opening import open_dataset
    from hdpm_core.evaluation.assessment import Comparison
    from hdpm_core.evaluation.diagnosis import Diagnosis
    from hdpm_core.evaluation.thresholds import keep_thresholds

    model, rival = open_model(model_path), open_model(against) if against else None
    if rival and not set(map(class_key, model.class_names)) & set(map(class_key, rival.class_names)):
        raise HdpmError(f"{model_path} and {against} have no class in common.")
    if learning_curve and not (header := run_header(model_path)):
        raise HdpmError(f"--learning-curve needs a run folder, for its settings. {model_path} is not one.")
    if save and (root_only or not thresholds):
        raise HdpmError("--save-thresholds needs a --threshold, and cannot go with --root-only.")
    model = _with_thresholds(model.root_only() if root_only else model, thresholds or [])
    with monitored() as monitor:
        dataset = open_dataset(folder, monitor)
        for remark in dataset.edit_remarks(images := dataset.split(split)):
            note(remark)
        if save:
            keep_thresholds(model_path, model.chosen_thresholds)
            note(f"Saved the thresholds with {model_path}.")
        contender, comparison, leaves, curves = _contender(model, model_path), None, None, {}
        own = contender.assess(dataset, split, monitor)
        if rival and against:
            comparison = Comparison.of(own, _contender(rival, against).assess(dataset, split, monitor))
        if advice or learning_curve:
            leaves = contender.leaves.place(own.outcomes, monitor)
        if learning_curve and header:
            from hdpm_core.evaluation.learning_curve import learning_curves

            curves = learning_curves(dataset, model.class_names, header.settings, monitor)
    for path, measured in ((model_path, own), (against, comparison and comparison.rival)):
        if measured and measured.trained_on:  # training takes in the val split too, which is easily forgotten
            note(f"{path}: {measured.provenance}")
    for remark in own.split_remarks:
        note(remark)
    diagnosis = Diagnosis(own.outcomes, model.thresholds)
    if as_json:
        figures = _figures(own, diagnosis, comparison)
        if leaves is not None:
            _add_advice(figures["classes"], own, diagnosis, leaves, curves)
        show_json(figures | {"leaked_images": len(dataset.leaked(images))})
    else:
        _show_figures(own, diagnosis, comparison)
        if leaves is not None:
            _show_advice(own, diagnosis, leaves, curves)


def _with_thresholds(model: "Model", choices: list[str]) -> "Model":
    thresholds, spellings = model.thresholds, {class_key(name): name for name in model.class_names}
    for choice in choices:
        name, equals, value = choice.rpartition("=")
        if not equals:
            raise HdpmError(f"--threshold takes CLASS=VALUE, such as cat=0.4, not {choice!r}.")
        model.threshold(name := name if name in thresholds else spellings.get(class_key(name), name))
        try:
            thresholds[name] = model.trained_thresholds[name] if value == "trained" else float(value)
        except ValueError:
            raise HdpmError(f"A threshold is a number such as 0.4, or 'trained', not {value!r}.") from None
    return model.with_thresholds(thresholds)


def _contender(model: "Model", path: Path) -> "Contender":
    """Only a run has trees, and one whose trees are damaged can still be measured."""
    from hdpm_core.evaluation.assessment import Contender
    from hdpm_core.runs.run_folder import load_run

    with suppress(HdpmError):
        return Contender(model, load_run(path).trees)
    return Contender(model, {})


def _figures(own: "Evaluation", diagnosis: "Diagnosis", comparison: "Comparison | None") -> dict[str, Any]:
    from hdpm_core.evaluation.summary import Row

    classes: dict[str, dict[str, object]] = {}
    for name, assessment in own.classes.items():
        classes[name] = {"ap11": assessment.accuracy.ap11, "ap": assessment.accuracy.ap}
        classes[name] |= Row.of(own, diagnosis, name)._asdict()
        classes[name]["lost_ap"] = {cause.name.lower(): n for cause, n in diagnosis.lost_ap(name).items()}
        if comparison and (gain := comparison.gains.get(name)):
            ap = comparison.baselines[name].ap
            classes[name]["against"] = {"ap": ap, "gain": gain.points, "low": gain.low, "high": gain.high}
    map50, map50_95 = own.mean_aps
    return {"map50": map50, "map": map50_95, "classes": classes, "confusion": diagnosis.confusion.tolist()}


def _add_advice(
    classes: dict[str, Any], own: "Evaluation", diagnosis: "Diagnosis", leaves: "Leaves", curves: "Curves"
) -> None:
    from hdpm_core.evaluation.advice import advise
    from hdpm_core.evaluation.recall_groups import by_size, by_sub_category

    def listed(groups: "list[RecallGroup]") -> list[dict[str, object]]:
        return [{"group": each.title, "boxes": each.boxes, "found": each.found} for each in groups]

    for each in advise(own, diagnosis, leaves, curves):
        name = each.class_name
        classes[name] |= {
            "grade": each.grade,
            "advice": each.sentences,
            "recall_by_size": listed(by_size(diagnosis, name)),
            "recall_by_sub_category": listed(by_sub_category(diagnosis, name, leaves)),
        }
        if name in curves:
            classes[name]["learning_curve"] = asdict(curves[name])


def _show_figures(own: "Evaluation", diagnosis: "Diagnosis", comparison: "Comparison | None") -> None:
    from hdpm_core.evaluation.summary import HEADINGS, Row

    rows = []
    for name, assessment in own.classes.items():
        row = [name, f"{assessment.accuracy.ap:.1f}", f"{assessment.accuracy.ap11:.1f}"]
        row += Row.of(own, diagnosis, name).texts(own.calibrated)
        if comparison:
            gain = comparison.gains.get(name)
            row += [f"{comparison.baselines[name].ap:.1f}", str(gain), gain.interval] if gain else [""] * 3
        rows.append(row)
    headings = ["class", "AP", "11-point AP", *(each.lower().replace("ap", "AP") for each in HEADINGS)]
    headings += ["other's AP", "gain", "95% interval"] if comparison else []
    show_table(headings, rows, numbers=range(1, len(headings)))
    show("By COCO's rules, mAP50 is {:.1f} and mAP50:95 is {:.1f}.".format(*own.mean_aps))


def _show_advice(own: "Evaluation", diagnosis: "Diagnosis", leaves: "Leaves", curves: "Curves") -> None:
    from hdpm_core.evaluation.advice import advise
    from hdpm_core.evaluation.outcomes import Cause

    show()
    rows = ([name, *(f"{n:.1f}" for n in diagnosis.lost_ap(name).values())] for name in own.classes)
    show_table(["AP50 lost to", *(cause.words for cause in Cause)], rows, numbers=range(1, 1 + len(Cause)))
    for each in advise(own, diagnosis, leaves, curves):
        show()
        show(f"{each.class_name}: {each.grade}")
        for sentence in each.sentences:
            show(f"  {sentence}")
