"""The model's accuracy on a split, beside pictures of its mistakes."""

from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QMenu, QWidget

from hdpm_app.commands import Commands
from hdpm_app.state.folders import file_name
from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.views import navigation
from hdpm_app.views.evaluate.results import Results
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import (
    PAGE_MARGIN,
    ElidedLabel,
    button,
    chooser,
    column,
    holder,
    label,
    menu_text,
    row,
)
from hdpm_app.widgets.model_chooser import model_chooser
from hdpm_app.widgets.status import Activity, ContentOrAdvice
from hdpm_app.widgets.theme import Theme

_MOST_RUNS_OFFERED = 10


class EvaluatePage(QWidget):
    def __init__(self, workspace: Workspace, commands: Commands, theme: Theme) -> None:
        super().__init__()
        self._workspace, self._evaluating = workspace, workspace.evaluating
        self._header = self._make_header()
        self.results = Results(workspace, theme)
        self.results.advice.photos_wanted.connect(commands.add_photos.trigger)
        self._train = navigation.go_to_train(workspace)
        self._open = navigation.open_dataset(commands)
        self._model = navigation.open_model(commands)
        self.again = button("Evaluate", "play", "Go on measuring", self._evaluating.measure, primary=True)
        self._fetch = navigation.get_network(workspace)
        self.stack = ContentOrAdvice(
            self.results, "chart-line", self._train, self._model, self._open, self.again, self._fetch
        )
        self.setLayout(column(self._header, self.stack, margin=PAGE_MARGIN, spacing=10, grow=self.stack))

        for signal in (self._evaluating.changed, workspace.detecting.changed):
            signal.connect(self._refresh)
        for signal in (workspace.editing.changed, workspace.detecting.model_changed):
            signal.connect(self._ask)

    def _make_header(self) -> QWidget:
        self.models = model_chooser(self._workspace)
        self.splits = chooser("The images to measure on. Only those of the test split are new to the model.")
        self.splits.activated.connect(self._choose_split)
        self.compare = button(
            "Compare with", "compare-horizontal", "Measure another model on the same images"
        )
        self.compare.setProperty("role", "menu")
        self.compare.setMenu(QMenu(self))
        self.compare.menu().aboutToShow.connect(self._list_rivals)
        self.rival = ElidedLabel()
        self.measuring = Activity(self._evaluating.measuring)
        self.reporting = Activity(self._evaluating.reporting)
        self.report = button(
            "Report…",
            "file-document-outline",
            "Write these figures, with the run's trees and outliers, as one HTML file.",
            self._write_report,
        )
        tip = "By class and by sub-category, with the images on which the two differ"
        self.side_by_side = button("Side by side", "", tip, lambda: self._workspace.go_to(Page.RUNS))
        middle = row(self.rival, self.measuring, self.reporting)
        choices = row(label("Model", "muted"), self.models, label(" Split", "muted"), self.splits)
        return holder(
            row(choices, self.compare, self.side_by_side, middle, self.report, spacing=12, grow=middle)
        )

    def showEvent(self, event: QShowEvent) -> None:
        self._ask()

    def _choose_split(self, place: int) -> None:
        self._evaluating.split = self.splits.itemText(place)
        self._ask()

    def _ask(self) -> None:
        """Work starts only while someone looks, and never takes cores from training."""
        if not self.isVisible():
            return
        question = self._workspace.question()
        self.splits.clear()
        if question is not None:
            self.splits.addItems(list(question.dataset.split_counts()))
            self.splits.setCurrentText(question.split)
        self._evaluating.ask(question)
        self._refresh()

    def _list_rivals(self) -> None:
        menu, evaluating = self.compare.menu(), self._evaluating
        menu.clear()
        shown = self._workspace.training.folder if evaluating.is_of_run else None
        for folder in [run for run in self._workspace.runs() if run != shown][:_MOST_RUNS_OFFERED]:
            entry = menu.addAction(menu_text(self._workspace.project.name_of(folder)))
            entry.triggered.connect(lambda _checked=False, path=folder: evaluating.compare_with(path))
        menu.addSeparator()
        menu.addAction(
            "A run folder…", lambda: self._compare(dialogs.ask_folder(self, "The run to compare with"))
        )
        menu.addAction("A model file…", lambda: self._compare(dialogs.ask_model_file(self)))
        if evaluating.rival_path is not None:
            menu.addSeparator()
            menu.addAction("Nothing", lambda: evaluating.compare_with(None))

    def _compare(self, path: Path | None) -> None:
        if path is not None:
            self._evaluating.compare_with(path)

    def _write_report(self) -> None:
        folder, dataset = self._workspace.training.folder, self._workspace.dataset
        name = file_name(self._workspace.model_name())
        if folder and (out := dialogs.ask_where_to_save(self, "Save the report", f"{name}.html")):
            self._evaluating.write_report(folder, dataset, out)

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        evaluating, workspace = self._evaluating, self._workspace
        idle = workspace.training.live is None
        self._header.setVisible(workspace.detecting.model is not None and idle)
        for control in (self.splits, self.compare):
            control.setEnabled(evaluating.question is not None)
        self.report.setEnabled(evaluating.is_of_run and not evaluating.reporting.running)
        rival = evaluating.rival_path
        self.rival.setText(f"Compared with {workspace.project.name_of(rival)}" if rival else "")
        self.side_by_side.setVisible(rival is not None)
        evaluation, question = evaluating.evaluation, evaluating.question
        if question is not None and question.model is not workspace.detecting.model:
            return  # `_ask` follows
        if evaluation is None or isinstance(evaluation, str):
            self._advise(evaluation)
        else:
            self.stack.show_content()
            self.results.show_evaluation(evaluation)

    def _advise(self, problem: str | None) -> None:
        workspace, advise = self._workspace, self.stack.advise
        if workspace.training.live is not None:
            advise("Training is running", "The model is evaluated here once training has ended.")
        elif workspace.detecting.model is None and workspace.training.model is not None:
            advise(*navigation.NETWORK_MISSING, self._fetch)
        elif workspace.detecting.model is None:
            advise("No model yet", "Train a model, or open one that you have.", self._train, self._model)
        elif workspace.dataset is None:
            advise("No dataset is open", "A model is measured on labelled images.", self._open)
        elif self._evaluating.question is None:
            advise("No labelled images", "A model is measured on images whose objects all have their boxes.")
        elif self._evaluating.measuring.running:
            advise(
                "Evaluating…", f"The model is searching the images of the {self.splits.currentText()} split."
            )
        elif problem is not None:
            advise("Cannot evaluate", problem, self.again)
        else:
            advise("Stopped", "The images that were searched need not be searched again.", self.again)
