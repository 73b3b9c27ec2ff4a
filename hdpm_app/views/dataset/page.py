"""The dataset's figures and problems, its images as a grid, and the editor."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from hdpm_app.commands import Commands
from hdpm_app.state.preparing import AHEAD
from hdpm_app.state.proposing import Proposing
from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.views import navigation
from hdpm_app.views.dataset.browser import Browser
from hdpm_app.views.dataset.number_keys import NumberKeys
from hdpm_app.views.dataset.summary import Summary
from hdpm_app.widgets.controls import PAGE_MARGIN, column, holder, panel, row, splitter
from hdpm_app.widgets.editor import BoxEditor
from hdpm_app.widgets.status import ContentOrAdvice
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import SAME_SUGGESTION

if TYPE_CHECKING:
    from hdpm_core.ops.detections import Detection


class DatasetPage(QWidget):
    KEYS = (
        ("1, 2, 3…", "Give the selected box that class. While drawing, or with none selected, choose it"),
        ("Alt+1, Alt+2…", "Give the selected box that class, also while drawing"),
    )

    def __init__(self, workspace: Workspace, commands: Commands) -> None:
        super().__init__()
        self._workspace = workspace
        self.proposing = Proposing(self, workspace)
        # The editor comes first, to be cleared before the browser chooses an image of a new dataset.
        self.editor = BoxEditor(workspace)
        self.summary = Summary(workspace, self.proposing, self.editor.canvas)
        self.browser = Browser(workspace, self.proposing, commands.add_photos, lambda: self.editor.image_name)
        sidebar = panel(self.summary)
        sidebar.setFixedWidth(250)
        work = splitter(panel(self.browser, margin=10), panel(self.editor, margin=8), (284, 616))

        self._open = navigation.open_dataset(commands)
        self._demo = navigation.try_demo(commands)
        self.stack = ContentOrAdvice(
            holder(row(sidebar, work, spacing=10, grow=work)),
            "image-multiple-outline",
            self._open,
            self._demo,
        )
        self.setLayout(column(self.stack, margin=PAGE_MARGIN))

        canvas = self.editor.canvas
        numbers = NumberKeys(
            self, workspace, lambda: (self.editor.image_name, canvas.selected and canvas.selected.box)
        )
        numbers.typed.connect(self._take_class)
        workspace.adding.added.connect(self._show_added)
        self.summary.problems.image_wanted.connect(self.reveal)
        self.browser.chosen.connect(self._show_image)
        self.editor.stepped.connect(self.browser.grid.step)
        self.editor.finished.connect(self._go_on)
        workspace.editing.class_replaced.connect(self._follow_renaming)
        workspace.editing.opened.connect(self._refresh)
        workspace.proposals_sent.connect(self._take_proposals)
        workspace.edit_wanted.connect(self._show_box)
        self.proposing.arrived.connect(self._show_proposals)
        self._refresh()

    def reveal(self, image: str, key: str | None = None) -> None:
        self.browser.choose(image)
        self._show_image(image)
        if any(label.key == key for label in self._workspace.editing.labelling(image).labels):
            self.editor.canvas.select(key)
            self.editor.canvas.keep_selected_in_view()

    def _show_image(self, image: str | None) -> None:
        if image is None:
            self.editor.clear()
        else:
            self.editor.show_image(image, self.proposing.of(image), self.browser.after(image, AHEAD))

    def _go_on(self) -> None:
        if self.browser.after(self.editor.image_name or "", 1):
            self.browser.grid.step(1)
        else:
            self._workspace.told.emit("That was the last image. Save your edits, or go on to Train.")

    def _follow_renaming(self, old: str, new: str) -> None:
        self.proposing.rename(old, new)
        self.editor.propose(self.proposing.of(self.editor.image_name or ""))

    def _take_class(self, name: str, for_box: bool) -> None:
        """While drawing, the selected box is the one just made, and the number is meant for the next."""
        canvas = self.editor.canvas
        if canvas.selected and canvas.ready and (for_box or not canvas.drawing):
            self.editor.relabel_selected(name)
        else:
            self.summary.classes.choose(name)

    def _show_added(self, names: list[str], detections: "Mapping[str, Sequence[Detection]]") -> None:
        self.proposing.add(detections)
        if first := next(iter([*names, *detections]), None):
            self.browser.reset_filters("All images")
            self.reveal(first)

    def _show_box(self, image: str, box: Box) -> None:
        """Select the label that is there, or else mark the place."""
        if (dataset := self._workspace.dataset) is None or image not in dataset:
            return
        self._workspace.go_to(Page.DATASET)
        self.reveal(image)
        canvas = self.editor.canvas
        nearest = max(dataset.image(image).labels, key=lambda each: iou(each.box, box), default=None)
        canvas.select(nearest.key if nearest and iou(nearest.box, box) >= SAME_SUGGESTION else None)
        canvas.spot = None if canvas.selected else box
        canvas.zoom_to(box)

    def _take_proposals(self, detections: "Mapping[str, Sequence[Detection]]") -> None:
        self._workspace.go_to(Page.DATASET)
        self.proposing.take(detections)

    def _show_proposals(self, awaited: bool) -> None:
        """Someone who has gone on editing meanwhile is not taken away from their image."""
        if not awaited:
            self._workspace.told.emit("The proposed boxes are ready. Choose “Proposals” above the images.")
            return
        self.editor.clear()
        self.browser.reset_filters("Proposals")
        self.editor.canvas.setFocus()

    def _refresh(self) -> None:
        if self._workspace.dataset is None:
            advice = (
                "Open a folder of photos, with labels in any common format or with none, or drop one here."
            )
            self.stack.advise("No dataset is open", advice, self._open, self._demo)
        else:
            self.stack.show_content()
