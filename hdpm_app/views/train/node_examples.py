"""A node's examples, typical first, and the user's verdicts on those that are selected."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import median

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QWidget

from hdpm_app.state.pictures import Picture
from hdpm_app.state.tracing import Tracer
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.train.tree_layout import outliers_of
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import ElidedLabel, action, column, holder, row, tool
from hdpm_app.widgets.grid import Thumbnail, ThumbnailGrid
from hdpm_app.widgets.painting import Badge
from hdpm_core.base.wording import count
from hdpm_core.data.dataset import Label
from hdpm_core.data.editing.verdicts import Subject, Verdict
from hdpm_core.model.tree import Node, Sample, Tree

_TILE_SIDE, _MOST_ASPECT = 84, 1.8
_MARKS = {  # a badge's colour and meaning, by its text
    "held out": ("muted", "Held out: kept aside to measure the sub-categories."),
    "ablated": ("bad", "Ablated: it looks mislabelled, so training left it out."),
    "borrowed": ("accent", "Borrowed: a component other than its own also learnt from it."),
    "kept": ("good", "You have kept this box as it is."),
    "difficult": ("warning", "Marked difficult since this training."),
    "excluded": ("warning", "Excluded from the next training."),
    "edited": ("warning", "Its box or class has changed since this training."),
    "deleted": ("bad", "This box is no longer in the dataset."),
}
_VERDICTS = (  # with the button's text, key, icon and tooltip
    (Verdict.KEEP, "Keep", "K", "thumb-up-outline", "These boxes are right, so Review need not raise them"),
    (Verdict.DIFFICULT, "Difficult", "X", "eye-off-outline", "Neither train on these nor score them"),
    (Verdict.EXCLUDE, "Exclude", "E", "cancel", "Leave these boxes out of training, and in the dataset"),
    (Verdict.DELETE, "Delete", "Del", "trash-can-outline", "Delete these boxes: there is no such object"),
)


class ExamplesPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._node: Node | None = None
        self._tree: Tree | None = None
        self._tracer: Tracer | None = None
        self._ablated: frozenset[int] = frozenset()
        self._members: tuple[int, ...] = ()  # those on show
        self.heading = ElidedLabel(role="heading")
        self.grid = grid = ThumbnailGrid(workspace.pictures, self.describe, _tile([]), grows=True)
        grid.setAccessibleName("Examples of the chosen sub-category")
        self.verdicts = {
            verdict: tool(
                action(self, text, partial(self._judge, verdict), key, glyph=glyph, tip=tip), text=True
            )
            for verdict, text, key, glyph, tip in _VERDICTS
        }
        self.edit = tool(
            action(self, "Open in the editor", self._edit, "Return", "Enter", glyph="pencil-outline")
        )
        tip = "Give these boxes another class"
        self.relabel = tool(action(self, "Change class…", self._relabel, "C", glyph="tag-outline", tip=tip))
        self._on_selection = self.actions()
        tip = "Show only the examples that training left out (ablated)"
        self.only_outliers = tool(
            action(self, "Outliers", self._list, "O", glyph="filter-outline", tip=tip, checkable=True),
            text=True,
        )
        for command in self.actions():  # the tree beside it has uses for the same keys
            command.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self._buttons = holder(row(*self.verdicts.values(), spacing=0))
        top = row(self.heading, self.only_outliers, self.relabel, self.edit, spacing=2, grow=self.heading)
        self.setLayout(column(top, grid, self._buttons, spacing=2, grow=grid))

        grid.selection_changed.connect(self._refresh)
        grid.doubleClicked.connect(self._edit)
        workspace.editing.changed.connect(self._refresh)

    def show_node(self, node: Node | None, tree: Tree | None) -> None:
        before, self._node = self._node, node
        same_samples = tree is not None and self._tree is not None and tree.samples is self._tree.samples
        self._tree, self._ablated = tree, tree.ablated_in(node) if tree and node else frozenset()
        if not same_samples:
            self._tracer = Tracer(tree) if tree else None
            self.grid.set_thumbnail_size(_tile(tree.samples if tree else []))
            self._members = ()
            self.grid.set_captions([])
        if not self._ablated or node is None or before is None or node.id != before.id:
            self.only_outliers.defaultAction().setChecked(False)
        if node is not before or not same_samples:
            self._list()

    def show_outliers(self, only: bool) -> None:
        self.only_outliers.defaultAction().setChecked(only)
        self._list()

    def _list(self) -> None:
        members = self._node.members if self._node else ()
        if self.only_outliers.isChecked() and self._tree and self._node:
            members = outliers_of(self._tree, self._node)
        if members != self._members:
            self._members = members
            self.grid.set_captions([""] * len(members))
            self.grid.scrollToTop()
        self._refresh()

    def shows(self, image: str) -> bool:
        return any(self._sample(place).image == image for place in range(self.grid.count()))

    def describe(self, place: int) -> Thumbnail:
        assert self._node is not None
        index, fit, sample = self._members[place], self._node.fit, self._sample(place)
        marks = [
            *self._changes(sample),
            *["held out"] * sample.held_out,
            *["ablated"] * (index in self._ablated),
            *["borrowed"] * (fit is not None and index in fit.borrowed),
        ]
        return Thumbnail(
            Picture.of(sample),
            "\n".join([sample.image, *(_MARKS[mark][1] for mark in marks)]),
            [Badge(mark, _MARKS[mark][0]) for mark in marks],
        )

    def _sample(self, place: int) -> Sample:
        assert self._tree is not None
        return self._tree.samples[self._members[place]]

    def _label_of(self, sample: Sample) -> Label | None:
        dataset = self._workspace.dataset
        return self._tracer.label_of(sample, dataset) if self._tracer and dataset else None

    def _changes(self, sample: Sample) -> list[str]:
        """The one mark that says most about what the user has made of it."""
        if self._workspace.dataset is None or self._tree is None:
            return []
        if (label := self._label_of(sample)) is None:
            return ["deleted"]
        marks = {
            "excluded": label.excluded,
            "difficult": label.difficult,
            "edited": (label.box, label.class_name) != (sample.box, self._tree.class_name),
            "kept": label.kept,
        }
        return [mark for mark, applies in marks.items() if applies][:1]

    def _subjects(self, class_name: str | None = None) -> list[Subject]:
        samples = map(self._sample, self.grid.selected_rows())
        return [Subject(s.image, label.key, class_name) for s in samples if (label := self._label_of(s))]

    def _judge(self, verdict: Verdict) -> None:
        self._workspace.editing.judge(verdict, self._subjects())

    def _relabel(self) -> None:
        workspace = self._workspace
        if name := dialogs.ask_class(self, workspace.classes.names, workspace.class_name):
            workspace.editing.judge_each(
                "change of class", ((Verdict.ACCEPT, subject) for subject in self._subjects(name))
            )

    def _edit(self) -> None:
        if (place := self.grid.chosen_row()) is None or (dataset := self._workspace.dataset) is None:
            return
        sample = self._sample(place)
        if sample.image in dataset:
            self._workspace.edit_wanted.emit(sample.image, (self._label_of(sample) or sample).box)
        else:
            self._workspace.told.emit(f"The dataset no longer has the image {sample.image}.")

    def _refresh(self) -> None:
        node, selected = self._node, len(self.grid.selected_rows())
        size = count(self.grid.count(), "outlier" if self.only_outliers.isChecked() else "example")
        if selected:
            self.heading.setText(f"{selected:,} of {size} selected")
        else:
            ordered = node is not None and (node.fit is not None or node.parent_id is not None)
            order = ", worst first" if self.only_outliers.isChecked() else ", typical first"
            self.heading.setText(size + order * ordered if node else "")
        can_judge = bool(selected) and self._workspace.dataset is not None
        for command in self._on_selection:
            command.setEnabled(can_judge)
        self.only_outliers.defaultAction().setEnabled(bool(self._ablated))
        self.only_outliers.setVisible(
            bool(self._ablated) and (self.only_outliers.isChecked() or not selected)
        )
        for control in (self.relabel, self.edit):
            control.setVisible(can_judge)
        self._buttons.setVisible(can_judge)
        self.grid.redraw()


def _tile(samples: Sequence[Sample]) -> QSize:
    """Of about the class's own shape. In a square, a standing person would be a sliver."""
    aspect = median([sample.box.width / max(sample.box.height, 1) for sample in samples] or [1])
    stretch = math.sqrt(min(max(aspect, 1 / _MOST_ASPECT), _MOST_ASPECT))
    return QSize(round(_TILE_SIDE * stretch), round(_TILE_SIDE / stretch))
