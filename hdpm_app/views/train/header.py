"""The controls of a run, and its state in words."""

from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QMenu, QWidget

from hdpm_app.commands import Commands
from hdpm_app.state.training import Live
from hdpm_app.state.wording import count, time_left
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import (
    ElidedLabel,
    button,
    chooser,
    column,
    menu_text,
    progress_bar,
    row,
)
from hdpm_core.base.settings import PRESETS, Settings
from hdpm_core.hierarchy.tree import Tree, node_title

_MOST_EARLIER_RUNS = 8
_PRESET_TIPS = {
    "quick": "A shallow tree of simple detectors, for a first look",
    "standard": "The best balance of accuracy and time",
    "paper": "The settings of the HDPM paper",
}


class RunHeader(QWidget):
    def __init__(self, workspace: Workspace, commands: Commands) -> None:
        super().__init__()
        self._workspace, self._commands, training = workspace, commands, workspace.training
        self.preset = chooser(
            "How thoroughly to train.\n" + "\n".join(f"{k.title()}: {v}." for k, v in _PRESET_TIPS.items())
        )
        for name in PRESETS:
            self.preset.addItem(name.capitalize(), name)
        self.train = button(
            "Train", "play", "Start a new run. Earlier runs are kept.", self.start, primary=True
        )
        self.stop = button(
            "Stop", "stop", "Stop, keeping the finished nodes. You can resume later.", training.stop
        )
        self.resume = button(
            "Resume", "play", "Carry on where this run stopped", workspace.resume, primary=True
        )
        self.anew = button("Train anew", "refresh", "Start a new run. This one is kept.", self.start)
        self.test = button(
            "Test AP", "target", "Measure average precision (AP) on the test split", self._test
        )
        self.run = button(
            "This run", "folder-outline", "Save the model, see where the run is kept, or open an earlier one"
        )
        self.run.setProperty("role", "menu")
        self._menu = QMenu(self)
        self.run.setMenu(self._menu)
        self.status, self.detail, self.bar = (
            ElidedLabel(role="heading"),
            ElidedLabel(role="muted"),
            progress_bar(),
        )
        words = column(self.status, self.detail, self.bar, spacing=2)
        starters = row(self.preset, self.train, self.resume, self.stop, self.anew)
        self.setLayout(row(starters, words, row(self.test, self.run), spacing=14, grow=words))
        self.setMinimumHeight(46)

        self._clock = QTimer(self, interval=1000)
        self._clock.timeout.connect(self._refresh)
        self._menu.aboutToShow.connect(self._fill_menu)
        training.model_changed.connect(self._show_preset)
        training.begun.connect(self._show_preset)
        for signal in (training.changed, workspace.class_changed):
            signal.connect(self._refresh)
        self._show_preset()
        self._refresh()

    def start(self) -> None:
        self._workspace.train(Settings.from_preset(self.preset.currentData()))

    def _test(self) -> None:
        if self._workspace.dataset is not None:
            self._workspace.training.test(self._workspace.dataset)

    def _show_preset(self) -> None:
        self.preset.setCurrentIndex(max(0, self.preset.findData(self._workspace.training.settings.preset)))

    def _refresh(self) -> None:
        workspace, training = self._workspace, self._workspace.training
        live, tree = training.live, workspace.tree
        can_train = workspace.dataset is not None and live is None and not training.loading
        self.preset.setEnabled(can_train)
        for control, shown in (
            (self.train, live is None and tree is None),
            (self.resume, live is None and tree is not None and not training.finished),
            (self.anew, live is None and tree is not None),
        ):
            control.setVisible(shown)
            control.setEnabled(can_train)
        self.stop.setVisible(live is not None)
        self.stop.setEnabled(live is not None and not live.job.stopping)
        self.test.setEnabled(can_train and training.model is not None and training.test_progress is None)
        self.run.setEnabled(training.folder is not None)

        step = live.task if live else training.test_progress
        self.bar.setVisible(step is not None or live is not None)
        if live is not None and (live.done or step is None):  # the node's own share is on its card
            self.bar.setRange(0, 100)
            self.bar.setValue(round(100 * live.done))
        elif step is not None:
            self.bar.setRange(0, step.total)
            self.bar.setValue(step.done)
        if live is not None:
            status, detail = _describe_live(live, workspace.class_name)
            self._clock.start()
        else:
            status, detail = self._describe_stored(tree) if tree else ("", "")
            self._clock.stop()
        self.status.setText(status)
        self.detail.setText(f"{step.task}…" if step else detail)

    def _describe_stored(self, tree: Tree) -> tuple[str, str]:
        training = self._workspace.training
        trained = count(
            sum(node.trainable and not node.needs_training for node in tree.nodes.values()), "node"
        )
        if not training.finished or tree.selection is None:
            status = f"Stopped with {trained} trained"
            detail = "Review and Detect can use them." if training.model else "Resume to train the first one."
        else:
            status = f"Finished: {trained} trained, {len(tree.selection.node_ids)} selected"
            detail = "Next: check the outliers in Review, or try the model in Detect."
        if (result := training.test_results.get(tree.class_name)) is not None:
            return f"Test split: AP {result.ap:.1f} of 100 (11-point AP {result.ap11:.1f})", status
        return status, detail

    def _fill_menu(self) -> None:
        self._menu.clear()
        if (folder := self._workspace.training.folder) is None:
            return
        self._menu.addAction(self._commands.save_model)
        self._menu.addSeparator()
        self._menu.addAction(menu_text(f"Kept in {folder}")).setEnabled(False)
        self._menu.addAction("Show the folder", lambda: self._reveal(folder))
        self._menu.addAction("Copy its path", lambda: QApplication.clipboard().setText(str(folder)))
        if others := [each for each in self._workspace.runs() if each != folder]:
            self._menu.addSeparator()
            for other in others[:_MOST_EARLIER_RUNS]:
                entry = self._menu.addAction(menu_text(f"Open {other.name}"))
                entry.triggered.connect(lambda _checked=False, path=other: self._commands.open(path))

    def _reveal(self, folder: Path) -> None:
        if not dialogs.reveal(folder):
            self._workspace.told.emit(f"No file manager answered. The run is in {folder}.")


def _describe_live(live: Live, class_name: str) -> tuple[str, str]:
    if live.job.stopping:
        return "Stopping…", "The finished nodes are kept."
    seconds = live.seconds_left()
    status = f"Training {class_name}: {'estimating the time left' if seconds is None else time_left(seconds)}"
    if live.node_id is None:
        return status, "Working…"
    rounds = f": {last.stage}, round {last.round} of {last.rounds}" if (last := live.last_round) else ""
    return status, node_title(live.node_id) + rounds
