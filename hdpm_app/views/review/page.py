"""The outliers, worst first, beside the editor and the reason for each."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from hdpm_app.state.pictures import Picture
from hdpm_app.state.reviewing import Status
from hdpm_app.state.wording import count
from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.widgets.controls import (
    PAGE_MARGIN,
    ElidedLabel,
    button,
    column,
    label,
    panel,
    row,
    splitter,
)
from hdpm_app.widgets.editor import BoxEditor
from hdpm_app.widgets.empty import ContentOrAdvice
from hdpm_app.widgets.grid import ThumbnailGrid, Tile
from hdpm_app.widgets.painting import Badge
from hdpm_core.hierarchy.tree import Sample, node_title

if TYPE_CHECKING:
    from hdpm_core.review.outliers import Outlier

_TYPICAL_SHOWN = 4
_STATUS_ROLES = {
    Status.ACCEPTED: "good",
    Status.EDITED: "warning",
    Status.DELETED: "bad",
    Status.MISSING: "muted",
}
_STATUS_NOTES = {
    Status.EDITED: "You have changed this box since training.",
    Status.DELETED: "This box has been deleted, or moved elsewhere, since training.",
    Status.MISSING: "This image is not in the open dataset, so it cannot be edited.",
}


class ReviewPage(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._reviewing = workspace, workspace.reviewing
        self._outlier: Outlier | None = None
        self._typical: list[Sample] = []

        self.heading, self.tally = label(role="title"), label(role="muted", wrap=True)
        self.grid = ThumbnailGrid(workspace.pictures, self.describe, QSize(112, 108))
        self.train_again = button(
            "Train again with my corrections",
            "refresh",
            "Start a new run from this one's tree, which is quicker than training anew. This run is kept.",
            lambda: workspace.train(workspace.training.settings, workspace.training.folder),
            primary=True,
        )
        ranking = panel(self.heading, self.tally, self.grid, self.train_again, grow=self.grid)

        self.editor = BoxEditor(workspace)
        self.verdict, self.reason = ElidedLabel(role="heading"), label(wrap=True)
        self.reason.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.accept = button(
            "Looks right", "check", "Leave this box as it is, and go to the next  (Space)", self._accept
        )
        self.editor.confirmed.connect(self._accept)
        self._typical_heading = ElidedLabel(role="muted")
        self.typical = ThumbnailGrid(workspace.pictures, self._describe_typical, QSize(78, 78))
        self.typical.setFixedSize(78 * _TYPICAL_SHOWN + 12, 80)
        self.typical.setSelectionMode(ThumbnailGrid.SelectionMode.NoSelection)
        self.typical.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        why = column(
            row(self.verdict, self.accept, grow=self.verdict), self.reason, spacing=6, grow=self.reason
        )
        explanation = panel(
            row(why, column(self._typical_heading, self.typical, spacing=4), spacing=16, grow=why), margin=10
        )
        explanation.setFixedHeight(126)  # the image must not jump when the reason's length changes
        picture = panel(self.editor, margin=8)
        bench = QWidget()
        bench.setLayout(column(picture, explanation, spacing=10, grow=picture))

        self._go = button(
            "Go to Train", "arrow-left", "Train a detector", lambda: workspace.go_to(Page.TRAIN), primary=True
        )
        self.stack = ContentOrAdvice(
            splitter(ranking, bench, (380, 800)), "clipboard-check-outline", self._go
        )
        self.setLayout(column(self.stack, margin=PAGE_MARGIN))

        self.grid.chosen.connect(self._show_outlier)
        self.editor.stepped.connect(self.grid.step)
        self._reviewing.ranked.connect(self._list)
        workspace.editing.changed.connect(self._refresh)
        workspace.training.changed.connect(self._follow_training)
        workspace.class_changed.connect(self._follow_training)

    def showEvent(self, event: QShowEvent) -> None:
        self._reviewing.rank(self._workspace.tree)
        self._refresh()

    def reveal(self, image: str, key: str) -> bool:
        """Show a label if its image has an outlier."""
        places = [place for place, each in enumerate(self._reviewing.outliers) if each.sample.image == image]
        if not places:
            return False
        labels = {place: self._reviewing.label_of(self._reviewing.outliers[place].sample) for place in places}
        own = next((place for place, each in labels.items() if each and each.key == key), None)
        if own is not None or self.editor.image_name != image:
            self.grid.choose(places[0] if own is None else own)
        self.editor.canvas.select(key)
        return True

    def describe(self, place: int) -> Tile:
        outlier = self._reviewing.outliers[place]
        status = self._reviewing.status(outlier.sample)
        badges = [Badge(status, _STATUS_ROLES[status])] if status else []
        return Tile(Picture.of(outlier.sample), f"{outlier.sample.image}\n{outlier.reason}", badges)

    def _describe_typical(self, place: int) -> Tile:
        return Tile(Picture.of(self._typical[place]), self._typical[place].image)

    def _follow_training(self) -> None:
        """While the tree grows, the list is not reshuffled under someone who is working through it."""
        tree, reviewing = self._workspace.tree, self._reviewing
        if tree is None:
            reviewing.rank(None)
        elif self.isVisible():
            settled = reviewing.ranking or (reviewing.outliers and reviewing.shows_samples_of(tree))
            if self._workspace.training.live is None or not settled:
                reviewing.rank(tree)
        self._refresh()

    def _list(self) -> None:
        outliers = self._reviewing.outliers
        samples, shown = [each.sample for each in outliers], self._outlier.sample if self._outlier else None
        self.grid.set_captions([f"{rank}. {each.image}" for rank, each in enumerate(samples, start=1)])
        if outliers:
            self.grid.choose(samples.index(shown) if shown in samples else 0)
        else:
            self._outlier = None
            self.editor.clear()
        self._refresh()

    def _show_outlier(self, place: int) -> None:
        outlier, tree = self._reviewing.outliers[place], self._reviewing.tree
        assert tree is not None
        before, self._outlier = self._outlier, outlier
        record = self._reviewing.record_of(outlier.sample)
        name = record.name if record else None
        if before is None or before.sample != outlier.sample or name != self.editor.image_name:
            self.editor.show_image(name)
            found = self._reviewing.label_of(outlier.sample)
            self.editor.canvas.select(found.key if found else None)
        members = [index for index in tree.nodes[outlier.node_id].members if index != outlier.index]
        self._typical = [tree.samples[index] for index in members[:_TYPICAL_SHOWN]]
        self.typical.set_captions([""] * len(self._typical))
        self._typical_heading.setText(f"Typical of the nearest: {node_title(outlier.node_id)}")
        self._refresh()

    def _accept(self) -> None:
        if self._outlier is not None:
            self._reviewing.accept(self._outlier.sample)
            self.grid.step(1)
            self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        workspace, reviewing = self._workspace, self._reviewing
        if (outlier := self._outlier) is None:
            self._advise()
            return
        self.stack.show_content()
        statuses = [reviewing.status(each.sample) for each in reviewing.outliers]
        corrected = statuses.count(Status.EDITED) + statuses.count(Status.DELETED)
        self.heading.setText(count(len(statuses), "outlier"))
        tally = f"{corrected} corrected so far." if corrected else "Some are wrong boxes, others only rare."
        self.tally.setText(f"Most suspect first.\n{tally}")
        self.train_again.setEnabled(workspace.dataset is not None and workspace.training.live is None)

        status = reviewing.status(outlier.sample)
        self.verdict.setText(f"Why it is here: {outlier.kind}")
        self.reason.setText(f"{outlier.reason} {_STATUS_NOTES.get(status, '')}".strip())
        found = reviewing.label_of(outlier.sample)
        self.editor.canvas.former_box = (
            None if found and found.box == outlier.sample.box else outlier.sample.box
        )
        self.editor.canvas.update()
        self.grid.redraw()

    def _advise(self) -> None:
        tree, live = self._workspace.tree, self._workspace.training.live
        if live is not None:
            self.stack.advise(
                "Training has just begun", "Outliers appear here as soon as the first node is trained."
            )
        elif self._reviewing.ranking or self._workspace.training.loading:
            self.stack.advise("Ranking the outliers", "")
        elif tree is not None and any(node.fit for node in tree.nodes.values()):
            self.stack.advise(
                "No outliers", "Training doubted none of the boxes. You can still edit any in Dataset."
            )
        else:
            advice = "Training notices the boxes that fit no sub-category. Train first, then check them here."
            self.stack.advise("Nothing to review yet", advice, self._go)
