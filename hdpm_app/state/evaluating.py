"""What the Evaluate page shows: a model on one split, a rival to compare it with, and a learning curve."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.detecting import Detecting
from hdpm_app.state.jobs import CancellableTask, Jobs
from hdpm_app.state.loading import tasks
from hdpm_app.state.tracing import relocated
from hdpm_app.state.training import Training
from hdpm_core.backbones.weights import missing
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.evaluation.assessment import Comparison, Evaluation, Evaluator
from hdpm_core.evaluation.diagnosis import Diagnosis
from hdpm_core.evaluation.learning_curve import LearningCurve
from hdpm_core.evaluation.recall_groups import Leaves
from hdpm_core.model.model import Model
from hdpm_core.model.tree import Tree
from hdpm_core.runs.training_set import TrainingSet


@dataclass(frozen=True)
class Question:
    """Two are equal if they differ in no more than the labels."""

    model: Model
    split: str
    dataset: Dataset = field(compare=False)
    trees: dict[str, Tree] = field(compare=False)


class Evaluating(QObject):
    """What the models found is kept, so that corrected labels are scored at once."""

    changed = Signal()
    wrote = Signal(str, object)  # the news, and the path
    told = Signal(str)

    def __init__(self, parent: QObject, jobs: Jobs, training: Training, detecting: Detecting) -> None:
        super().__init__(parent)
        self._jobs, self._training, self._detecting = jobs, training, detecting
        self.measuring, self.reporting, self.learning = (CancellableTask(self, jobs) for _ in range(3))
        self.question: Question | None = None
        self.evaluation: Evaluation | str | None = None  # or why there is none
        self.leaves: Leaves = {}
        self.curves: Mapping[str | None, LearningCurve] = {}
        self.rival_path: Path | None = None
        self.comparison: Comparison | str | None = None
        self.data_changes: list[str] | None = None  # since the rival, if both are runs
        self.milliseconds: float | None = None  # that the model takes for an image
        self.split = ""  # the user's choice
        self._evaluator: Evaluator | None = None
        self._rival: Evaluator | None = None
        self._diagnosis: Diagnosis | None = None
        for task in (self.measuring, self.reporting, self.learning):
            task.changed.connect(self.changed)
        training.changed.connect(self._give_way_to_training)

    @property
    def is_of_run(self) -> bool:
        return self._detecting.model is not None and self._detecting.model is self._training.model

    @property
    def model_path(self) -> Path | None:
        """The run or the file that the model came from."""
        opened = self._detecting.opened
        return self._training.folder if self.is_of_run else opened and opened[0]

    @property
    def rival_thresholds(self) -> dict[str, float]:
        return self._rival.model.thresholds if self._rival else {}

    @property
    def thresholds_unsaved(self) -> bool:
        model = self._detecting.model
        return model is not None and self._detecting.thresholds != model.thresholds

    def diagnosis(self, evaluation: Evaluation) -> Diagnosis:
        """At the thresholds that Detect uses too. It is the same object until they or the labels change."""
        known, thresholds = self._diagnosis, self._detecting.thresholds
        if (
            known is None
            or known.outcomes is not evaluation.outcomes
            or not known.thresholds.items() <= thresholds.items()
        ):
            self._diagnosis = known = Diagnosis(evaluation.outcomes, thresholds)
        return known

    def ask(self, question: Question | None) -> None:
        """Unless it was the last to be asked. While only the labels differ, the old answer stays on show."""
        last = self.question
        if question != last:
            self.evaluation = self.comparison = None
            if question is None or last is None or question.model is not last.model:
                self._evaluator, self.leaves, self.curves, self.milliseconds = None, {}, {}, None
                self.learning.cancel()
        elif question is None or last is None or question.dataset is last.dataset:
            return
        self.question = question
        self.measure()

    def compare_with(self, path: Path | None) -> None:
        """A run folder or a model file."""
        self.rival_path, self._rival, self.comparison = path, None, None
        self.measure()

    def forget(self) -> None:
        """For another dataset, or one whose images may have changed."""
        self.rival_path = self._rival = None
        self.ask(None)

    def measure(self) -> None:
        """The figures, then the comparison, sub-categories and speed. It goes on from where it stopped."""
        if (question := self.question) is None:
            self.measuring.cancel()
            self.changed.emit()
            return

        def begin(evaluator: Evaluator) -> None:
            self._evaluator = evaluator
            self.measure()

        if (evaluator := self._evaluator) is None:  # even making one has to wait for the slow imports
            self.measuring.start(
                "Evaluating", lambda _: tasks.Evaluator(question.model, question.trees), begin
            )
            return

        def work(monitor: Monitor) -> Evaluation | str:
            try:
                return evaluator.assess(question.dataset, question.split, monitor)
            except HdpmError as error:
                return str(error)

        def take(evaluation: Evaluation | str) -> None:
            self.evaluation = evaluation
            if isinstance(evaluation, str):
                return
            if self.rival_path is None:
                self._find_leaves(evaluator, evaluation)
            else:
                self._compare(question, evaluator, evaluation, self.rival_path)

        self.measuring.start("Evaluating", work, take)

    def measure_learning_curves(self) -> None:
        """Only a run says how its model was trained."""
        if (question := self.question) is None or not self.is_of_run:
            return
        names, settings = question.model.class_names, self._training.settings
        self.learning.start(
            "Measuring the learning curve",
            lambda monitor: tasks.learning_curves(question.dataset, names, settings, monitor),
            lambda curves: setattr(self, "curves", curves),
        )

    def save_thresholds(self) -> None:
        """In the run or the file that the model came from. Whatever uses the model then has them too."""
        training, detecting = self._training, self._detecting
        path = self.model_path
        if (old := detecting.model) is None or not path:
            return
        new = old.with_thresholds(detecting.thresholds)

        def take(_: None) -> None:
            if self.question is not None and self.question.model is old:
                self.question = replace(self.question, model=new)  # it finds the same, so the answer holds
            if training.model is old:
                training.set_model(new)
            elif detecting.model is old:
                detecting.offer_opened(path, new)
            self.told.emit(f"Saved the thresholds with {path.name}.")

        self._jobs.start(lambda _: tasks.keep_thresholds(path, new.chosen_thresholds), take)

    def write_report(self, folder: Path, dataset: Dataset | None, out: Path) -> None:
        """Of the run in `folder`, whose model is the one that was asked about, if any was."""
        split = self.question.split if self.question else None
        evaluator, thresholds, curves = self._evaluator, self._detecting.thresholds, self.curves
        self.reporting.start(
            "Writing the report",
            lambda monitor: tasks.write_report(
                relocated(tasks.load_run(folder), dataset),
                dataset,
                out,
                split,
                monitor,
                evaluator=evaluator,
                thresholds=thresholds,
                curves=curves,
            ),
            lambda _: self.wrote.emit(f"Wrote the report to {out}.", out),
        )

    def _give_way_to_training(self) -> None:
        if self._training.live is not None:
            self.learning.cancel()

    def _find_leaves(self, evaluator: Evaluator, evaluation: Evaluation) -> None:
        def take(leaves: Leaves) -> None:
            self.leaves = leaves
            self._time()

        task = "Finding each box's sub-category"
        self.measuring.start(task, lambda monitor: evaluator.leaves.place(evaluation.outcomes, monitor), take)

    def _time(self) -> None:
        if self.milliseconds is None and (question := self.question) and (path := self.model_path):
            self.measuring.start(
                "Timing the model",
                lambda monitor: tasks.detection_time(question.model, path, question.dataset, monitor),
                lambda milliseconds: setattr(self, "milliseconds", milliseconds),
            )

    def _compare(self, question: Question, evaluator: Evaluator, evaluation: Evaluation, path: Path) -> None:
        task, known = "Evaluating the other model", self._rival
        run = self.model_path if self.is_of_run else None

        def work(monitor: Monitor) -> tuple[Evaluator | None, Comparison | str, list[str] | None]:
            rival = known
            try:
                rival = rival or Evaluator.with_trees(tasks.load_model(path), path)
                if missing(rival.model.weights):  # never downloaded unasked
                    raise HdpmError("It needs the pretrained network. Open that model once to get it.")
                other = rival.assess(question.dataset, question.split, monitor, task)
                changes = (
                    TrainingSet.of(run).changes_since(TrainingSet.of(path)) if run and rival.trees else None
                )
                return rival, Comparison.of(evaluation, other), changes
            except HdpmError as error:
                return rival, f"Cannot compare with {path.name}. {error}", None

        def take(result: tuple[Evaluator | None, Comparison | str, list[str] | None]) -> None:
            self._rival, self.comparison, self.data_changes = result
            self._find_leaves(evaluator, evaluation)

        self.comparison = None  # an old one would not fit the new labels
        self.measuring.start(task, work, take)
