"""hdpm evaluate"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hdpm_app.cli.model_argument import ModelArgument, model_place
from hdpm_app.cli.output import JsonFlag, note, show_json
from hdpm_app.cli.progress import monitored
from hdpm_core.base.errors import HdpmError
from hdpm_core.data.classes import class_key

if TYPE_CHECKING:
    from hdpm_core.model.model import Model


def evaluate(
    model_path: ModelArgument,
    folder: Annotated[Path, typer.Argument(metavar="DATASET", help="The dataset's folder.")],
    split: Annotated[str, typer.Option(metavar="NAME", help="train, val, trainval or test.")] = "test",
    root_only: Annotated[bool, typer.Option("--root-only", help="Use the root DPM alone.")] = False,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="MODEL", help="Another model, over which to measure the gain.", callback=model_place
        ),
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
    from hdpm_app.cli import evaluation_output as output
    from hdpm_app.cli.opening import open_dataset_for, open_model, run_header
    from hdpm_core.evaluation.assessment import Comparison, Evaluator
    from hdpm_core.evaluation.diagnosis import Diagnosis
    from hdpm_core.runs.run_folder import keep_thresholds

    model, rival = open_model(model_path), open_model(against) if against else None
    if rival and not set(map(class_key, model.class_names)) & set(map(class_key, rival.class_names)):
        raise HdpmError(f"{model_path} and {against} have no class in common.")
    if learning_curve and not (header := run_header(model_path)):
        raise HdpmError(f"--learning-curve needs a run folder, for its settings. {model_path} is not one.")
    if save and (root_only or not thresholds):
        raise HdpmError("--save-thresholds needs a --threshold, and cannot go with --root-only.")
    model = _with_thresholds(model.root_only() if root_only else model, thresholds or [])
    with monitored() as monitor:
        dataset = open_dataset_for(folder, [model_path, against], monitor)
        for remark in dataset.edit_remarks(images := dataset.split(split)):
            note(remark)
        if save:
            keep_thresholds(model_path, model.chosen_thresholds)
            note(f"Saved the thresholds with {model_path}.")
        evaluator, comparison, leaves, curves = Evaluator.with_trees(model, model_path), None, None, {}
        evaluation = evaluator.assess(dataset, split, monitor)
        if rival and against:
            comparison = Comparison.of(
                evaluation, Evaluator.with_trees(rival, against).assess(dataset, split, monitor)
            )
        if advice or learning_curve:
            leaves = evaluator.leaves.place(evaluation.outcomes, monitor)
        if learning_curve and header:
            from hdpm_core.evaluation.learning_curve import learning_curves

            curves = learning_curves(dataset, model.class_names, header.settings, monitor)
    for path, measured in ((model_path, evaluation), (against, comparison and comparison.rival)):
        if measured and measured.trained_on:  # training takes in the val split too, which is easily forgotten
            note(f"{path}: {measured.provenance}")
    for remark in evaluation.split_remarks:
        note(remark)
    diagnosis = Diagnosis(evaluation.outcomes, model.thresholds)
    if as_json:
        figures = output.figures(evaluation, diagnosis, comparison)
        if leaves is not None:
            output.add_advice(figures["classes"], evaluation, diagnosis, leaves, curves)
        show_json(figures | {"leaked_images": len(dataset.leaked(images))})
    else:
        output.show_figures(evaluation, diagnosis, comparison)
        if leaves is not None:
            output.show_advice(evaluation, diagnosis, leaves, curves)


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
