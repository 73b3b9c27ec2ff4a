"""What the Evaluate page shows: one class of a model on one split, and a rival to compare it with."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.jobs import CancellableTask, Jobs
from hdpm_app.state.loading import tasks
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.features.weights import missing

if TYPE_CHECKING:
    from hdpm_core.detector.model import Model
    from hdpm_core.evaluation.assessment import Assessment, Contender, Scan
    from hdpm_core.hierarchy.tree import Tree
    from hdpm_core.metrics.bootstrap import Gain


@dataclass(frozen=True)
class Question:
    """Two are equal if they differ in no more than the labels."""

    model: "Model"
    class_name: str
    split: str
    dataset: Dataset = field(compare=False)
    trees: "dict[str, Tree]" = field(compare=False)


@dataclass(frozen=True)
class Comparison:
    rival: "Assessment"
    gain: "Gain"  # over the rival


class Evaluating(QObject):
    """What the models found is kept, so that corrected labels are scored at once."""

    changed = Signal()
    wrote = Signal(str, object)  # the news, and the path

    def __init__(self, parent: QObject, jobs: Jobs) -> None:
        super().__init__(parent)
        self.measuring, self.reporting = CancellableTask(self, jobs), CancellableTask(self, jobs)
        self.question: Question | None = None
        self.assessment: Assessment | str | None = None  # or why there is none
        self.rival_path: Path | None = None
        self.comparison: Comparison | str | None = None
        self._rival: Contender | None = None
        self._scans: dict[str, Scan] = {}
        self.measuring.changed.connect(self.changed)
        self.reporting.changed.connect(self.changed)

    def ask(self, question: Question | None) -> None:
        """Unless it was the last to be asked. While only the labels differ, the old answer stays on show."""
        last = self.question
        if question != last:
            self.assessment = self.comparison = None
            if question is None or last is None or question.model is not last.model:
                self._scans = {}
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
        """After `measuring.cancel`, it goes on from where it was."""
        if (question := self.question) is None:
            self.measuring.cancel()
            self.changed.emit()
            return
        scans = self._scans

        def work(monitor: Monitor) -> "Assessment | str":
            try:
                contender = tasks.Contender(question.model, question.trees, scans)
                return contender.assess(question.class_name, question.dataset, question.split, monitor)
            except HdpmError as error:
                return str(error)

        def take(assessment: "Assessment | str") -> None:
            self.assessment = assessment
            if self.rival_path is not None and not isinstance(assessment, str):
                self._compare(question, assessment, self.rival_path)

        self.measuring.start("Evaluating", work, take)

    def write_report(self, folder: Path, dataset: Dataset | None, out: Path) -> None:
        """Of the run in `folder`, whose model is the one that was asked about, if any was."""
        split, scans = self.question.split if self.question else None, self._scans
        self.reporting.start(
            "Writing the report",
            lambda monitor: tasks.report(folder, dataset, out, split, scans, monitor),
            lambda _: self.wrote.emit(f"Wrote the report to {out}.", out),
        )

    def _compare(self, question: Question, own: "Assessment", path: Path) -> None:
        task, known = "Evaluating the other model", self._rival

        def work(monitor: Monitor) -> "tuple[Contender | None, Comparison | str]":
            rival = known
            try:
                rival = rival or tasks.Contender.load(path)
                if missing(rival.model.weights):  # never downloaded unasked
                    raise HdpmError("It needs the pretrained network. Open that model once to get it.")
                other = rival.assess(question.class_name, question.dataset, question.split, monitor, task)
                return rival, Comparison(other, own.gain_over(other))
            except HdpmError as error:
                return rival, f"Cannot compare with {path.name}. {error}"

        def take(result: "tuple[Contender | None, Comparison | str]") -> None:
            self._rival, self.comparison = result

        self.comparison = None  # an old one would not fit the new labels
        self.measuring.start(task, work, take)
