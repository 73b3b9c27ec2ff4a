"""The strip above the pages: the dataset, the current class, background work, and saving."""

from PySide6.QtWidgets import QFrame

from hdpm_app.commands import Commands
from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.widgets.controls import (
    ElidedLabel,
    action,
    chooser,
    holder,
    label,
    progress_bar,
    row,
    show_progress,
    tool,
    tooltip,
)
from hdpm_core.base.wording import count


class Toolbar(QFrame):
    def __init__(self, workspace: Workspace, commands: Commands) -> None:
        super().__init__()
        self.setObjectName("toolbar")
        self._workspace = workspace
        self._offered: tuple[str, ...] = ()
        self._name = ElidedLabel(role="title")
        self.classes = chooser("The class to train, review and draw")
        self.classes.setMinimumWidth(150)
        self._class_group = holder(row(label("Class", "muted"), self.classes))
        self._task, self._bar = label(role="muted"), progress_bar()
        self._bar.setFixedWidth(120)
        self._cancel = tool(action(self, "Cancel", self._stop, glyph="close"))
        self._activity = holder(row(self._task, self._bar, self._cancel))
        self.unsaved = label(role="muted")
        self.unsaved.setToolTip(
            "Your edits are already kept, and training uses them. Saving puts them in the dataset."
        )
        self._edit_group = holder(
            row(
                self.unsaved,
                tool(commands.undo),
                tool(commands.redo),
                tool(commands.save_edits, text=True),
                spacing=4,
            )
        )
        self.outdated = tool(
            action(
                self,
                "Model older than edits",
                lambda: workspace.go_to(Page.TRAIN),
                glyph="history",
                tip="Labels or images have changed since this model was trained. Train again to use them.",
            ),
            text=True,
        )
        self.locate = tool(commands.locate, text=True)
        layout = row(
            self._name,
            self.locate,
            self._activity,
            self.outdated,
            self._class_group,
            self._edit_group,
            spacing=20,
            grow=self._name,
        )
        layout.setContentsMargins(14, 0, 10, 0)
        self.setLayout(layout)
        self.setFixedHeight(48)

        self.classes.activated.connect(lambda place: workspace.choose_class(self.classes.itemData(place)))
        for signal in (workspace.editing.changed, workspace.class_changed, workspace.training.model_changed):
            signal.connect(self._show_dataset)
        workspace.opening.changed.connect(self._show_activity)
        workspace.adding.changed.connect(self._show_activity)
        workspace.training.changed.connect(self._show_activity)
        workspace.corrections.changed.connect(self._show_activity)
        self._show_dataset()
        self._show_activity()

    def _stop(self) -> None:
        self._workspace.opening.cancel()
        self._workspace.adding.stop()

    def _on_offer(self) -> tuple[str, ...]:
        """The classes of the run in training. None stands for all."""
        training = self._workspace.training
        return training.class_names if training.live else ()

    def _show_dataset(self) -> None:
        workspace, counts = self._workspace, self._workspace.class_counts()
        path = workspace.dataset.root if workspace.dataset else workspace.training.folder
        self._name.setText(path.name if path else "HDPM")
        self._name.setToolTip(tooltip(str(path or "")))
        self.locate.setVisible(workspace.orphan is not None)
        self.classes.clear()
        self._offered = self._on_offer()
        for name, boxes in (dict.fromkeys(workspace.classes.names, 0) | counts).items():
            if not self._offered or name in self._offered:
                self.classes.addItem(f"{name}  ({boxes:,})", name)
        self.classes.setCurrentIndex(self.classes.findData(workspace.class_name))
        self._class_group.setVisible(bool(counts))
        edited = len(workspace.dataset.edited_images) if workspace.dataset else 0
        self.unsaved.setText(f"{count(edited, 'image')} edited" if edited else "")
        self._edit_group.setVisible(workspace.dataset is not None)

    def _show_activity(self) -> None:
        opening = self._workspace.opening.progress or self._workspace.adding.progress
        training = self._workspace.training
        live = training.live
        if self._offered != self._on_offer():
            self._show_dataset()
        self.classes.setEnabled(live is None or len(training.class_names) > 1)
        self._class_group.setToolTip("Other classes can be chosen once training has ended." if live else "")
        self._activity.setVisible(opening is not None or live is not None)
        self.outdated.setVisible(self._workspace.corrections.outdated)
        self._cancel.setVisible(opening is not None)
        if opening is not None:
            self._task.setText(f"{opening.task[:60]}…")
            show_progress(self._bar, opening.done, opening.total)
        elif live is not None:
            self._task.setText(f"Training {training.share_done:.0%}")
            show_progress(self._bar, round(1000 * training.share_done), 1000)
