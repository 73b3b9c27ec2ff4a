"""The project's runs, and below them the open one beside whichever other is chosen."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QWidget

from hdpm_app.commands import Commands
from hdpm_app.state.workspace import Workspace
from hdpm_app.views import navigation
from hdpm_app.views.runs.side_by_side import SideBySide
from hdpm_app.views.runs.table import NOTE, RunTable
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import (
    PAGE_MARGIN,
    ElidedLabel,
    action,
    button,
    column,
    holder,
    panel,
    row,
    tool,
)
from hdpm_app.widgets.status import Activity, ContentOrAdvice
from hdpm_app.widgets.theme import Theme
from hdpm_core.data.project import Project, owner_of
from hdpm_core.evaluation.assessment import Comparison, Evaluation


class RunsPage(QWidget):
    def __init__(self, workspace: Workspace, commands: Commands, theme: Theme) -> None:
        super().__init__()
        self._workspace, self._project, self._evaluating = workspace, workspace.project, workspace.evaluating
        self.table, self.side_by_side = RunTable(workspace), SideBySide(workspace)
        self._make_commands()
        self.place = ElidedLabel(role="muted")
        self._measuring = Activity(self._project.measuring)
        middle = row(self.place, self._measuring)
        tools = (self.use, self.open, self.rename, self.note, self.delete, self.copy_in)
        self._tools = {command: tool(command, text=True) for command in tools}
        above = row(*self._tools.values(), middle, spacing=4, grow=middle)
        self._listing = panel(above, self.table, margin=10)

        self.again = button("Compare", "play", "Go on measuring", self._evaluating.measure, primary=True)
        self._train, self._fetch = navigation.go_to_train(workspace), navigation.get_network(workspace)
        self.comparison = ContentOrAdvice(
            self.side_by_side, "compare-horizontal", self.again, self._train, self._fetch
        )
        content = holder(column(self._listing, self.comparison, spacing=10, grow=self.comparison))
        self._first, self._dataset = navigation.go_to_train(workspace), navigation.open_dataset(commands)
        self.stack = ContentOrAdvice(content, "format-list-numbered", self._first, self._dataset)
        self.setLayout(column(self.stack, margin=PAGE_MARGIN))

        self.table.currentItemChanged.connect(self._choose)
        self.table.doubleClicked.connect(
            lambda at: (self.note if at.column() == NOTE else self.open).trigger()
        )
        for signal in (self._project.changed, self._evaluating.changed, theme.changed):
            signal.connect(self._refresh)
        self._project.measuring.changed.connect(self._refresh)
        workspace.detecting.model_changed.connect(self._ask)
        for signal in (workspace.editing.changed, workspace.training.completed, self._project.replaced):
            signal.connect(self._begin)

    def _make_commands(self) -> None:
        def command(text: str, glyph: str, tip: str, step: Callable[[], None], *keys: str) -> QAction:
            made = action(self, text, step, *keys, glyph=glyph, tip=tip)
            self.table.addAction(made)
            return made

        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        tip = "Open this run now, and whenever the dataset is opened"
        self.use = command("Use this run", "star-outline", tip, self._use, "U")
        tip = "Show this run on the other pages, and compare others with it"
        self.open = command("Open", "eye-outline", tip, self._open, "O")
        self.rename = command("Rename…", "rename-outline", "", self._rename, "F2")
        self.note = command("Note…", "note-edit-outline", "Say what was tried in this run", self._note, "N")
        tip = "This run lies outside the dataset's folder, so a copy of that would lack it"
        self.copy_in = command("Copy into the project", "import", tip, self._copy_in)
        self.delete = command("Delete…", "delete-outline", "", self._delete, "Del")

    def showEvent(self, event: QShowEvent) -> None:
        self._begin()

    def _begin(self) -> None:
        """Work starts only while someone looks, and never takes cores from training."""
        if self.isVisible():
            self._project.measure(lambda _: self._workspace.training.live is None)
            self._ask()

    def _ask(self) -> None:
        """With no other chosen, the open run is compared with the one in use, or else the one before it."""
        if not self.isVisible():
            return
        workspace, runs = self._workspace, self._project.runs
        shown = workspace.training.folder if self._evaluating.is_of_run else None
        if workspace.detecting.model is not None and self._evaluating.rival_path in (None, shown):
            place = next((place for place, run in enumerate(runs) if run.folder == shown), 0)
            others = (run for run in (*runs[place:], *runs[:place]) if run.finished and run.folder != shown)
            marked = self._project.settings.run_in_use
            rival = max(others, key=lambda run: run.key == marked, default=None)
            self._evaluating.compare_with(rival.folder if rival else None)
        self._evaluating.ask(workspace.question() if self._evaluating.rival_path else None)
        self._refresh()

    def _choose(self) -> None:
        run, workspace = self.table.chosen, self._workspace
        shown = workspace.training.folder if self._evaluating.is_of_run else None
        if run and run.model_bytes() and run.folder not in (shown, self._evaluating.rival_path):
            self._evaluating.compare_with(run.folder)
        self._ask()

    def _use(self) -> None:
        if run := self.table.chosen:
            self._project.use(run)
            self._open()

    def _open(self) -> None:
        if run := self.table.chosen:
            if self._evaluating.rival_path == run.folder:  # the two change places
                self._evaluating.compare_with(self._workspace.training.folder)
            self._workspace.show_run(run)

    def _rename(self) -> None:
        if run := self.table.chosen:
            name = dialogs.ask_text(self, "Rename the run", "Its name:", run.name)
            if name is not None:
                self._project.describe(run, name=name)

    def _note(self) -> None:
        if run := self.table.chosen:
            note = dialogs.ask_text(self, "Note", "What to remember about this run:", run.note)
            if note is not None:
                self._project.describe(run, note=note)

    def _copy_in(self) -> None:
        if run := self.table.chosen:
            self._project.copy_in(run)

    def _delete(self) -> None:
        if (run := self.table.chosen) is None:
            return
        question = f"Delete “{run.name}”?", "Its model and its trees go for good. Your labels stay.", "Delete"
        if run.is_users_own:
            question = f"Take “{run.name}” off the list?", f"Its folder {run.folder} stays.", "Take it off"
        if dialogs.ask_which(self, *question):
            self._project.delete(run)

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        workspace, dataset = self._workspace, self._workspace.dataset
        if dataset is None:
            self.stack.advise("No dataset is open", "Its runs are kept in its folder.", self._dataset)
        elif not (self._project.runs or self._evaluating.rival_path):
            self.stack.advise("No runs yet", "Each training is listed here, with its figures.", self._first)
        else:
            self.stack.show_content()
            self._listing.setVisible(bool(self._project.runs))
            self.table.refresh()
            if self.table.chosen is None:
                rival = self._project.entry(self._evaluating.rival_path)
                self.table.choose(rival or self._project.entry(workspace.training.folder))
            project = Project(dataset.root)
            self.place.setText(f"  {project.remark or f'Kept in {project.folder}'}")
            self.place.setVisible(not self._project.measuring.running)
            self._offer_commands(project)
            self._show_comparison()

    def _offer_commands(self, project: Project) -> None:
        run, training = self.table.chosen, self._workspace.training
        is_open = run is not None and run.folder == training.folder
        can_open = run is not None and run.begun and training.live is None
        self.use.setEnabled(can_open and run is not None and run.key != self._project.settings.run_in_use)
        self.open.setEnabled(can_open and not (is_open and self._evaluating.is_of_run))
        for command in (self.rename, self.note):
            command.setEnabled(run is not None)
        self.delete.setEnabled(run is not None and not (is_open and training.live))
        self.copy_in.setEnabled(
            can_open and run is not None and not owner_of(run.folder) and project.writable
        )
        self._tools[self.copy_in].setVisible(self.copy_in.isEnabled())

    def _show_comparison(self) -> None:
        workspace, evaluating, advise = self._workspace, self._evaluating, self.comparison.advise
        evaluation, comparison, rival = evaluating.evaluation, evaluating.comparison, evaluating.rival_path
        if evaluating.question is not None and evaluating.question.model is not workspace.detecting.model:
            return  # `_ask` follows
        if rival and isinstance(evaluation, Evaluation) and isinstance(comparison, Comparison):
            self.comparison.show_content()
            names = workspace.model_name(), self._project.name_of(rival)
            self.side_by_side.show_comparison(evaluation, comparison, names)
        elif workspace.training.live is not None:
            advise("Training is running", "Runs are measured and compared here once it has ended.")
        elif workspace.detecting.model is None and workspace.training.model is not None:
            advise(*navigation.NETWORK_MISSING, self._fetch)
        elif workspace.detecting.model is None:
            advise("No model is open", "Choose a finished run above, and press “Open”.")
        elif rival is None:
            advise("Nothing to compare with yet", "A second run is shown here beside the first.", self._train)
        elif evaluating.question is None:
            advise("No labelled images", "Runs are compared on images whose objects all have their boxes.")
        elif (step := evaluating.measuring.progress) is not None:
            advise("Comparing…", step.task + f": {step.done:,} of {step.total:,} images" * bool(step.total))
        else:
            problem = next((text for text in (evaluation, comparison) if isinstance(text, str)), None)
            advise("Cannot compare" if problem else "Stopped", problem or "", self.again)
