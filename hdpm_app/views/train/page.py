"""The run's controls, its tree, and the chosen node."""

from PySide6.QtGui import QAction, QHideEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from hdpm_app.commands import Commands
from hdpm_app.state.losses import LossCurve
from hdpm_app.state.training import TrainingProgress
from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.views import navigation
from hdpm_app.views.train.banner import CorrectionsBanner
from hdpm_app.views.train.class_queue import ClassQueue
from hdpm_app.views.train.header import RunBar
from hdpm_app.views.train.node_panel import NodePanel
from hdpm_app.views.train.progress_plots import Curves, LossPlot
from hdpm_app.views.train.setup import Setup
from hdpm_app.views.train.survey_bar import SurveyBar
from hdpm_app.views.train.tree_view import TreeView
from hdpm_app.widgets.controls import (
    PAGE_MARGIN,
    ElidedLabel,
    action,
    button,
    column,
    holder,
    label,
    menu_text,
    panel,
    row,
    splitter,
    tool,
    tooltip,
)
from hdpm_app.widgets.status import ContentOrAdvice
from hdpm_app.widgets.theme import Theme
from hdpm_core.base.wording import count
from hdpm_core.model.tree import LABELLED_ID, ROOT_ID

_HINT = "Click one to see its examples."
_MOST_NOTES = 10
_PROVISIONAL_HINT = "A first draft. Training will grow them again, and measure them."
_WEAKEST_TIP = "Show the look that is missed most often. More photos of it should help most."
_SELECTED_HINT = "The model detects with the ticked ones."


class TrainPage(QWidget):
    def __init__(self, workspace: Workspace, commands: Commands, theme: Theme) -> None:
        super().__init__()
        self._workspace = workspace
        self._last_begun: tuple[TrainingProgress, str] | None = None
        self._anew = False  # the setup is wanted, though there is a run to show
        self.header = RunBar(workspace, commands)
        self.tree_view = view = TreeView(workspace.pictures)
        self.survey_bar = SurveyBar(workspace)
        self.curves = Curves(theme)
        self.node_panel = NodePanel(workspace, self.curves)
        self.losses = LossPlot(theme)
        self.weakest = button("The weakest", "alert", _WEAKEST_TIP, self._choose_weakest)
        self.notes = ElidedLabel(role="muted")
        self._read_notes = action(
            self, "Notes", self._tell_notes, glyph="information-outline", tip="What training remarked on"
        )
        self.all_notes = tool(self._read_notes, text=True)
        top = row(
            label("Sub-categories  ", "heading"),
            self.notes,
            self.weakest,
            self.all_notes,
            *map(tool, _tree_actions(view)),
            spacing=2,
            grow=self.notes,
        )
        side = panel(self.node_panel, self.losses, grow=self.node_panel)
        content = splitter(panel(top, view, self.survey_bar, grow=view, margin=8), side, (840, 330))

        self._open = navigation.open_dataset(commands)
        self._demo = navigation.try_demo(commands)
        self._draw = button(
            "Go to Dataset", "arrow-left", "Draw some boxes", lambda: workspace.go_to(Page.DATASET)
        )
        self.stack = ContentOrAdvice(content, "file-tree-outline", self._open, self._demo, self._draw)
        self.queue = ClassQueue(workspace, theme)
        body = row(self.queue, self.stack, spacing=10, grow=self.stack)
        self.banner = CorrectionsBanner(workspace)
        self._run = holder(column(self.header, self.banner, body, grow=body))
        self.setup = Setup(workspace)
        self._sides = QStackedWidget()
        self._sides.addWidget(self._run)
        self._sides.addWidget(self.setup)
        self.setLayout(column(self._sides, margin=PAGE_MARGIN))

        training = workspace.training
        training.model_changed.connect(lambda: self._set_up_anew(False))
        for signal in (
            training.changed,
            workspace.surveying.changed,
            workspace.class_changed,
            view.node_chosen,
        ):
            signal.connect(self._refresh)
        self.node_panel.tabs.currentChanged.connect(self._show_losses)
        view.outliers_chosen.connect(self.node_panel.show_outliers)
        self.header.anew.clicked.connect(lambda: self._set_up_anew(True))
        self.setup.closed.connect(lambda: self._set_up_anew(False))
        training.begun.connect(self._follow_training)

    def showEvent(self, event: QShowEvent) -> None:
        self._workspace.corrections.watch()
        self._workspace.surveying.set_watched(True)
        self._refresh()
        self.tree_view.setFocus()

    def hideEvent(self, event: QHideEvent) -> None:
        self._workspace.surveying.set_watched(False)

    def _set_up_anew(self, wanted: bool) -> None:
        self._anew = wanted
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        workspace, training, view = self._workspace, self._workspace.training, self.tree_view
        can_start = workspace.dataset and workspace.class_name and not (training.live or training.loading)
        sets_up = can_start and (self._anew or training.folder is None)
        self._sides.setCurrentWidget(self.setup if sets_up else self._run)
        tree, live = workspace.tree, training.live_for(workspace.class_name)
        self.queue.refresh()
        self.header.setVisible(training.folder is not None)
        view.show_tree(tree, live, workspace.surveying.survey)
        self.node_panel.show_card(
            view.cards.get(ROOT_ID if view.chosen == LABELLED_ID else view.chosen), tree
        )
        self.survey_bar.refresh()
        plotted = (live.node_id or live.last_node_id) if live else view.chosen
        self.curves.loss.setVisible(not training.in_stages)  # whose nodes train in one step
        self.curves.show_run(tree, plotted, training.objectives.get((workspace.class_name, plotted), []))
        self._show_losses()
        weakest = next((card for card in view.cards.values() if card.weakest), None)
        self.weakest.setVisible(weakest is not None)
        if tree and weakest:
            self.weakest.setText(menu_text(f"Weakest: {tree.title(weakest.node.id)[:24]}"))
        hint = "" if weakest else _SELECTED_HINT if tree and tree.selection else _HINT  # no room for both
        hint = " ".join(live.news) if live and live.news else hint
        self.notes.setText(_PROVISIONAL_HINT if tree and training.is_provisional(tree) else hint)
        self.notes.setToolTip(tooltip(self.notes.text()))
        self._read_notes.setText(count(len(training.notices), "note"))
        self.all_notes.setVisible(bool(training.notices))
        if tree is not None:
            self.stack.show_content()
        else:
            self._advise()

    def _show_losses(self) -> None:
        picking = self.node_panel.tabs.currentWidget() is self.node_panel.look_alikes  # which needs the room
        self.losses.show_curve(LossCurve() if picking else self._workspace.training.losses)

    def _choose_weakest(self) -> None:
        if (tree := self._workspace.tree) and tree.weakest_leaf:
            self.tree_view.choose(tree.weakest_leaf.id)

    def _follow_training(self, class_name: str) -> None:
        """Move on with the run, unless the user is at work on a class or examples, or has corrected one."""
        workspace, last = self._workspace, self._last_begun
        assert workspace.training.live is not None
        self._last_begun = workspace.training.live, class_name
        if not self.isVisible():
            return
        first = last is None or last[0] is not workspace.training.live
        watching = last is not None and last[1] == workspace.class_name
        idle = watching and not self.node_panel.examples.grid.selected_rows()
        if (first or idle) and not workspace.training.in_stages and not workspace.training.live.again:
            workspace.choose_class(class_name)
        self._refresh()
        if first:  # the button that was pressed is hidden, which would leave the keyboard on the rail
            self.tree_view.setFocus()

    def _tell_notes(self) -> None:
        notices = self._workspace.training.notices
        more = [f"And {len(notices) - _MOST_NOTES:,} before these."] * (len(notices) > _MOST_NOTES)
        self._workspace.told.emit("\n".join([*notices[-_MOST_NOTES:], *more]))

    def _advise(self) -> None:
        workspace, training, name = self._workspace, self._workspace.training, self._workspace.class_name
        if name in training.skipped:
            self.stack.advise(f"“{name}” is left out", training.skipped[name], self._draw)
        elif name in training.classes_left and training.live is None:
            self.stack.advise(f"“{name}” has not had its turn", "Resume carries on with the run.")
        elif name in training.classes_left[1:] and not training.in_stages:
            self.stack.advise(f"“{name}” is waiting its turn", "Choose another class to see its tree.")
        elif training.live is not None:
            self.stack.advise(
                "Getting ready", "The tree appears in a moment. The very first run also compiles some code."
            )
        elif training.loading:
            self.stack.advise("Opening the latest run", "")
        elif workspace.dataset is None:
            self.stack.advise(
                "Nothing to train on yet", "Open a dataset, or let the demo draw one.", self._open, self._demo
            )
        elif not workspace.class_name:
            self.stack.advise(
                "This dataset has no boxes", "Draw boxes around the objects to find.", self._draw
            )
        else:
            self.stack.advise(f"“{name}” is not in this run", "“Train anew” can take it in.")


def _tree_actions(view: TreeView) -> list[QAction]:
    return [
        action(view, "Zoom out a level", view.zoom_out, "Ctrl+-", glyph="magnify-minus-outline"),
        action(
            view, "Zoom in on the chosen node", view.zoom_in, "Ctrl++", "Ctrl+=", glyph="magnify-plus-outline"
        ),
        action(view, "Show the whole tree", view.show_all, "Ctrl+F", glyph="fit-to-screen-outline"),
    ]
