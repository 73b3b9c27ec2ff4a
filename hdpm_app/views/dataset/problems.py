"""The list of what is wrong with a dataset's files. A click leads to the file, or mends the fault."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import action, tooltip
from hdpm_app.widgets.theme import font
from hdpm_core.data.dataset import Dataset, Problem
from hdpm_core.data.formats.registry import READERS

_MOST_PROBLEMS = 200


class ProblemList(QListWidget):
    image_wanted = Signal(object)  # its name

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.setAccessibleName("Problems in the dataset's files")
        self._workspace = workspace
        self._listed: object = None
        self._steps: list[Callable[[], None]] = []  # what a click on each row does
        self.setWordWrap(True)
        self.setTextElideMode(Qt.TextElideMode.ElideNone)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self.clicked.connect(lambda index: self._follow(index.row()))
        enter = action(
            self, "Open the chosen problem", lambda: self._follow(self.currentRow()), "Return", "Enter"
        )
        enter.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)

    def show_problems(self, dataset: Dataset) -> None:
        if (listed := (dataset.problems, dataset.parted_spellings)) == self._listed:
            return
        self._listed, self._steps = listed, []
        self.clear()
        set_parted = self._workspace.editing.set_parted
        for name, spellings in dataset.parted_spellings.items():
            self._offer(f"Join {_quoted(spellings)} again", partial(set_parted, name, False))
        # Those that a click can mend go first, or a long list would hide them.
        problems = sorted(
            dataset.problems, key=lambda problem: not (problem.joined_class or problem.unlisted)
        )
        for problem in problems[:_MOST_PROBLEMS]:
            short = problem.message.replace(str(problem.file), problem.file.name)
            self._add(short, partial(self._open, problem)).setToolTip(tooltip(problem.message))
            if name := problem.joined_class:
                spellings = dataset.joined_spellings.get(name, (name,))
                self._offer(f"Keep {_quoted(spellings)} apart", partial(set_parted, name, True))
            if problem.unlisted:
                self._offer("Add them to the train split", partial(self._add_to_training, problem.unlisted))
        if rest := len(problems[_MOST_PROBLEMS:]):
            self._add(f"…and {rest:,} more. “hdpm inspect” lists them all.", lambda: None)
        self.setVisible(bool(self._steps))

    def _add(self, text: str, step: Callable[[], None]) -> QListWidgetItem:
        self._steps.append(step)
        return QListWidgetItem(text, self)

    def _offer(self, text: str, step: Callable[[], None]) -> None:
        link = font(13, bold=True)
        link.setUnderline(True)
        self._add(text, step).setFont(link)

    def _add_to_training(self, names: Sequence[str]) -> None:
        editing = self._workspace.editing
        present = {name: editing.labelling(name) for name in names}
        wanted = {
            name: replace(old, curation=replace(old.curation, split=old.curation.split or "train"))
            for name, old in present.items()
        }
        editing.apply("change of split", wanted, bulk=True)

    def _follow(self, row: int) -> None:
        if 0 <= row < len(self._steps):
            self._steps[row]()

    def _open(self, problem: Problem) -> None:
        if (dataset := self._workspace.dataset) and (names := images_with(dataset, [problem])):
            self.image_wanted.emit(min(names))
            return
        # To macOS a folder such as "a.app" is a program, and opening it would run it.
        path = problem.file.parent if problem.file.suffix and problem.file.is_dir() else problem.file
        if not dialogs.reveal(path):
            self._workspace.told.emit(f"No program answered to open {problem.file}.")


def images_with(dataset: Dataset, problems: Sequence[Problem]) -> set[str]:
    """The names of the images that the problems are about. A file of many images is about none."""
    names = {problem.image for problem in problems if problem.image}
    if files := {problem.file for problem in problems if not problem.image}:
        own_files = READERS[dataset.format].file_per_image
        names.update(
            image.name
            for image in dataset.images
            if image.path in files or (own_files and image.annotation in files)
        )
    return names


def _quoted(spellings: tuple[str, ...]) -> str:
    return " and ".join(f"“{spelling}”" for spelling in spellings)
