"""The controls of a run, and its state in words."""

from pathlib import Path
from statistics import fmean

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QMenu, QWidget

from hdpm_app.commands import Commands
from hdpm_app.state.run_table import accuracy_and_speed
from hdpm_app.state.training import Training, TrainingProgress
from hdpm_app.state.wording import time_left
from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import ElidedLabel, button, column, menu_text, progress_bar, row, show_progress
from hdpm_core.base.wording import count


class RunBar(QWidget):
    def __init__(self, workspace: Workspace, commands: Commands) -> None:
        super().__init__()
        self._workspace, self._commands, training = workspace, commands, workspace.training
        self.stop = button("Stop", "stop", "Stop, keeping what is done. You can resume later.", training.stop)
        self.resume = button(
            "Resume", "play", "Carry on where this run stopped", workspace.resume, primary=True
        )
        self.anew = button("Train anew…", "refresh", "Choose the settings of a new run. This one is kept.")
        self.test = button(
            "Test AP", "target", "Measure average precision (AP) on the test split", workspace.test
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
        starters = row(self.anew, self.resume, self.stop)
        self.setLayout(row(starters, words, row(self.test, self.run), spacing=14, grow=words))
        self.setMinimumHeight(46)

        self._clock = QTimer(self, interval=1000)
        self._clock.timeout.connect(self._refresh)
        self._menu.aboutToShow.connect(self._fill_menu)
        for signal in (training.changed, workspace.class_changed, workspace.project.changed):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        workspace, training = self._workspace, self._workspace.training
        live, has_run = training.live, training.folder is not None
        retired = training.settings.retired
        can_train = workspace.dataset is not None and live is None and not training.loading
        for control, shown in (
            (self.resume, live is None and has_run and not training.finished and not retired),
            (self.anew, live is None and has_run),
        ):
            control.setVisible(shown)
            control.setEnabled(can_train)
        self.stop.setVisible(live is not None)
        self.stop.setEnabled(live is not None and not live.job.stopping)
        self.test.setEnabled(can_train and training.model is not None and not training.testing.running)
        self.test.setVisible(has_run)
        self.run.setVisible(has_run)

        step = live.task if live else training.testing.progress
        self.bar.setVisible(step is not None or live is not None)
        if live is not None:  # the whole run's share, which never goes back; a node's own is on its card
            show_progress(self.bar, round(100 * training.share_done), 100)
        elif step is not None:
            show_progress(self.bar, step.done, step.total)
        if live is not None:
            status, detail = _describe_live(live, training)
            self._clock.start()
        else:
            status, detail = self._describe_stored()
            self._clock.stop()
        self.status.setText(status)
        if step is not None:
            seconds = live.task_eta.seconds_left() if live and not training.in_stages else None
            detail = f"{step.task}: {time_left(seconds)} in this step" if seconds else f"{step.task}…"
        self.detail.setText(detail)

    def _describe_stored(self) -> tuple[str, str]:
        training, tree = self._workspace.training, self._workspace.tree
        nodes = tree.nodes.values() if tree else ()
        done = sum(node.trainable and not node.needs_training for node in nodes)
        trained = count(done, "sub-category", "sub-categories")
        selected = f", {len(tree.selection.node_ids)} used by the model" if tree and tree.selection else ""
        if len(training.class_names) > 1:
            trained, selected = f"{training.classes_done:,} of {len(training.class_names):,} classes", ""
        if training.finished:
            status, detail = (
                f"{self._workspace.run_name()}: {trained} trained{selected}",
                "Locate the dataset to see its pictures. Detect and export work without it."
                if self._workspace.orphan
                else "Next, Review lists the labels that look wrong.",
            )
            if figures := accuracy_and_speed(self._workspace.project.figures_of(training.folder)):
                detail = f"{figures}. {detail}"
        else:
            status, detail = f"Stopped: {trained}", "Review and Detect can use it."
            if training.in_stages:
                status, detail = "Stopped", "Detect has a rough first model."
            if training.model is None:
                detail = "Resume to get a first model."
            if training.settings.retired:
                detail = "Cannot be resumed: an earlier release began it. “Train anew” keeps it."
        if results := training.test_results.values():
            detail = " ".join(reversed(training.test_remarks)) or status  # a leak first, since it is elided
            ap50, ap50_95, ap11 = (
                fmean(each) for each in zip(*((e.ap50, e.ap50_95, e.ap11) for e in results), strict=True)
            )
            kind = "mAP" if len(results) > 1 else "AP"
            return f"Test {kind}50 {ap50:.1f}, {kind}50:95 {ap50_95:.1f} (11-point: {ap11:.1f})", detail
        return status, detail

    def _fill_menu(self) -> None:
        self._menu.clear()
        if (folder := self._workspace.training.folder) is None:
            return
        self._menu.addActions([self._commands.save_model, self._commands.export_run])
        self._menu.addSeparator()
        self._menu.addAction(menu_text(f"Kept in {folder}")).setEnabled(False)
        self._menu.addAction("Show the folder", lambda: self._reveal(folder))
        self._menu.addAction("Copy its path", lambda: QApplication.clipboard().setText(str(folder)))
        self._menu.addSeparator()
        self._menu.addAction("All runs", lambda: self._workspace.go_to(Page.RUNS))

    def _reveal(self, folder: Path) -> None:
        if not dialogs.reveal(folder):
            self._workspace.told.emit(f"No file manager answered. The run is in {folder}.")


def _describe_live(live: TrainingProgress, training: Training) -> tuple[str, str]:
    if live.job.stopping:
        return "Stopping…", training.settings.detector.kept_on_stopping
    seconds = (live.run_eta if training.in_stages else live.eta).seconds_left()
    left = "estimating the time left" if seconds is None else time_left(seconds)
    if training.in_stages:
        names = training.classes_left
        subject = names[0] if len(names) == 1 else f"{len(names):,} classes"
        offer = ". Detect has a first model to try." * (training.model is not None)
        return f"Training {subject}: {training.share_done:.0%}, {left}{offer}", "Getting ready…"
    status = f"Training {live.class_name}: {left}" if live.class_name else "Getting ready to train"
    if live.class_name and (waiting := len(training.classes_left) - 1) > 0:
        status += f", then {count(waiting, 'more class', 'more classes')}"
    if live.node_id is None:
        return status, "Working…"
    rounds = f": {last.stage}, round {last.round} of {last.rounds}" if (last := live.last_round) else ""
    return status, training.trees[live.class_name].title(live.node_id) + rounds
