"""The project's runs, one to a row."""

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QHeaderView, QTreeWidgetItem

from hdpm_app.state.run_table import FIRST_FIGURE, HEADINGS, SPEED_TIP, cells, leak_remark
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import painting
from hdpm_app.widgets.controls import tooltip
from hdpm_app.widgets.tables import FigureTable
from hdpm_app.widgets.theme import font, icon
from hdpm_core.base.wording import some
from hdpm_core.runs.project_runs import RunEntry

NAME, NOTE = 0, 1
_SCORE_TIP = "On the test split as it is now. A figure in brackets is from before that changed."
_MEANINGS = {
    "Classes": "The classes that it learnt. The mAP is their mean, so compare only runs of the same classes.",
    "Images": "The images that it learnt from.",
    "mAP50": _SCORE_TIP,
    "mAP50:95": _SCORE_TIP,
    "Speed": SPEED_TIP,
    "Size": "Of the model file, without the pretrained network that an exported model also holds.",
}
_NAME_WIDTH = 240
_MOST_ROWS = 5


class RunTable(FigureTable):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("The runs of this dataset", HEADINGS)
        self._workspace = workspace
        self._runs: list[RunEntry] = []
        self.setSelectionMode(FigureTable.SelectionMode.SingleSelection)
        self.setUniformRowHeights(True)
        self.header().setSectionResizeMode(NAME, QHeaderView.ResizeMode.Interactive)
        self.header().setSectionResizeMode(NOTE, QHeaderView.ResizeMode.Stretch)
        self.setColumnWidth(NAME, _NAME_WIDTH)
        for place, heading in enumerate(HEADINGS):
            self.headerItem().setToolTip(place, tooltip(_MEANINGS.get(heading, "")))
        _align(self.headerItem())

    @property
    def chosen(self) -> RunEntry | None:
        place = self.currentIndex().row()
        return self._runs[place] if place >= 0 else None

    def choose(self, run: RunEntry | None) -> None:
        """Only the user's own choice is signalled."""
        if run in self._runs and (item := self.topLevelItem(self._runs.index(run))) != self.currentItem():
            with QSignalBlocker(self):
                self.setCurrentItem(item or QTreeWidgetItem())

    def refresh(self) -> None:
        project, chosen = self._workspace.project, self.chosen
        with QSignalBlocker(self):
            if [run.folder for run in project.runs] != [run.folder for run in self._runs]:
                self.clear()
                self.addTopLevelItems([QTreeWidgetItem() for _ in project.runs])
            self._runs = project.runs
            for place, run in enumerate(self._runs):
                self._describe(self.topLevelItem(place) or QTreeWidgetItem(), run)
            self.choose(project.entry(chosen.folder if chosen else None))
        self.fit_rows(_MOST_ROWS)

    def _describe(self, item: QTreeWidgetItem, run: RunEntry) -> None:
        project, is_open = self._workspace.project, run.folder == self._workspace.training.folder
        texts = cells(run, figures := project.figures_of(run.folder))
        in_use = run is project.in_use
        marks = ["in use"] * in_use + ["open"] * (is_open and not in_use) + ["outside"] * run.is_users_own
        texts[NAME] += f"  ({', '.join(marks)})" * bool(marks)
        tip = run.problem or f"Classes: {some(run.header.class_names if run.header else (), 12)}"
        tip = "\n".join(filter(None, (run.name, leak_remark(run, figures), tip, str(run.folder))))
        for place, text in enumerate(texts):
            item.setText(place, text)
            item.setFont(place, font(self.fontInfo().pixelSize(), bold=is_open))
            item.setToolTip(place, tooltip(text if place == NOTE else tip))
        item.setIcon(NAME, icon("star", "accent") if in_use else icon("star-outline", "faint"))
        _align(item)


def _align(item: QTreeWidgetItem) -> None:
    for place in range(len(HEADINGS)):
        left = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
        item.setTextAlignment(place, painting.RIGHT if place >= FIRST_FIGURE else left)
