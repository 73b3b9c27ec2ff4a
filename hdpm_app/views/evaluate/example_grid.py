"""The pictures: false positives, false negatives, or whatever a cell or a bar stands for."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QWidget

from hdpm_app.state.wording import MATCH_TIP, NO_TEST_PROPOSALS
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.evaluate.snapshot import Selection, Snapshot
from hdpm_app.widgets.controls import STRETCH, ElidedLabel, action, button, column, row, tool
from hdpm_app.widgets.grid import Thumbnail, ThumbnailGrid, square_crop
from hdpm_app.widgets.painting import Badge
from hdpm_app.widgets.status import ContentOrAdvice
from hdpm_core.data.editing.proposals import takes_proposals
from hdpm_core.data.editing.verdicts import Subject, Verdict
from hdpm_core.evaluation.diagnosis import Example
from hdpm_core.evaluation.outcomes import Cause

_CONTEXT = 0.12  # of the longer side, each way
_USUAL = {
    Selection("False positives", lambda found: found.diagnosis.false_positives(found.class_name)): (
        f"Detections above the threshold that match no label, most confident first. {MATCH_TIP}"
    ),
    Selection("False negatives", lambda found: found.diagnosis.false_negatives(found.class_name)): (
        f"Labels that no detection above the threshold matches, worst first. {MATCH_TIP}"
    ),
    Selection("True positives", lambda found: found.diagnosis.true_positives(found.class_name)): (
        "The objects that are found, least confident first"
    ),
}


class ExampleGrid(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._snapshot: Snapshot | None = None
        self._usual = self._selection = next(iter(_USUAL))
        self.examples: list[Example] = []
        self._added: set[int] = set()  # places, until the figures have caught up

        self._views = QActionGroup(self)
        self._views.setExclusionPolicy(QActionGroup.ExclusionPolicy.ExclusiveOptional)
        self.views = {}
        for selection, tip in _USUAL.items():
            command = action(self, selection.title, partial(self.select, selection), tip=tip, checkable=True)
            self.views[selection.title] = tool(self._views.addAction(command), text=True)
        self.heading = ElidedLabel(role="heading")
        self.grid = ThumbnailGrid(workspace.pictures, self.describe, QSize(132, 162), grows=True)
        self.grid.setAccessibleName("Examples")
        self.grid.doubleClicked.connect(self._edit)
        self.grid.selection_changed.connect(self._offer)
        self._stack = ContentOrAdvice(self.grid, "check-circle-outline")

        edit = action(self.grid, "Open the example in the editor", self._edit, "Return", "Enter")
        edit.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        tip = "It is a real object that had no label: give it this box and class"
        action(self, "Add as a label", self._add, "L", tip=tip).setAutoRepeat(False)
        self.add = button("Add as a label  [L]", "plus", f"{tip}  (L)", self._add)
        self.edit = button("Edit", "pencil-outline", "Open its image in the editor  (Enter)", self._edit)
        key = ElidedLabel("White dashes: detection. Colour: label.", "muted")
        below = row(key, self.edit, self.add, grow=key)
        above = row(*self.views.values(), STRETCH, spacing=2)
        self.setLayout(column(above, self.heading, self._stack, below, spacing=6, grow=self._stack))

    def select(self, selection: Selection) -> None:
        self._selection = selection
        if selection in _USUAL:
            self._usual = selection
        self._list(afresh=True)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        last, self._snapshot = self._snapshot, snapshot
        if last is None or _scope(last) != _scope(snapshot):
            self.select(self._usual)
        elif last.diagnosis is not snapshot.diagnosis:
            self._list(afresh=False)

    def describe(self, place: int) -> Thumbnail:
        example = self.examples[place]
        image, box = example.image, example.box.union(example.label or example.box)
        crop = square_crop(image, box, _CONTEXT)
        title = example.title(self._snapshot is None or self._snapshot.evaluation.calibrated)
        return Thumbnail(
            crop.picture,
            f"{image.name}\n{title}: {example.caption}",
            [Badge(title, "muted")] + [Badge("added", "accent")] * (place in self._added),
            [crop.inside(example.label)] if example.label else [],
            crop.width,
            [crop.inside(example.detection)] if example.detection else [],
            pen=2,
            inks=[self._workspace.class_colour(example.label_class)] if example.label else [],
        )

    def _list(self, *, afresh: bool) -> None:
        """Unless `afresh`, the view and the selection stay, for someone who works through the examples."""
        if (snapshot := self._snapshot) is None:
            return
        selection, chosen = self._selection, {_identity(self.examples[n]) for n in self.grid.selected_rows()}
        examples = selection.pick(snapshot)
        self.examples, self._added = examples.first, set()
        with QSignalBlocker(self.grid):
            self.grid.relist([example.caption for example in self.examples], keep_place=not afresh)
            scrolled = self.grid.verticalScrollBar().value()
            if not afresh and (rows := [n for n, e in enumerate(self.examples) if _identity(e) in chosen]):
                self.grid.choose_several(rows, rows[0])
        self.grid.verticalScrollBar().setValue(scrolled)  # choosing scrolls
        for title, view in self.views.items():
            view.defaultAction().setChecked(selection in _USUAL and title == selection.title)
        title = f"{selection.title} of {snapshot.subject}" if selection in _USUAL else selection.title
        cut = f", of which these are the worst {len(self.examples):,}" * (examples.count > len(self.examples))
        self.heading.setText(f"{title}: {examples.count:,}{cut}")
        if self.examples:
            self._stack.show_content()
        else:
            self._stack.advise("None", "There are no such examples at this threshold.")
        self._offer()

    def _addable(self) -> list[int]:
        """A duplicate or a wrong class lies on a label already, which is for the editor to put right."""
        return [
            place
            for place in self.grid.selected_rows()
            if self.examples[place].cause in (Cause.BACKGROUND, Cause.LOOSE_BOX)
            and place not in self._added
            and takes_proposals(self.examples[place].image)
        ]

    def _offer(self) -> None:
        self.add.setEnabled(bool(self._addable()))
        self.edit.setEnabled(self.grid.chosen_row() is not None)

    def _add(self) -> None:
        if (snapshot := self._snapshot) is None or not (places := self._addable()):
            if not all(takes_proposals(example.image) for example in self.examples):
                self._workspace.told.emit(f"{NO_TEST_PROPOSALS} Enter opens the image, to box it yourself.")
            elif self.examples:
                self._workspace.told.emit("Choose a detection that has no label. Enter opens any other.")
            return
        spellings = snapshot.evaluation.truth.labelled_as
        subjects = [
            Subject(example.image.name, None, spellings[example.class_name], example.box)
            for example in (self.examples[place] for place in places)
        ]
        if self._workspace.editing.judge_each("new label", [(Verdict.ACCEPT, s) for s in subjects]):
            self._added.update(places)
            self.grid.choose(places[-1] + 1)
            self.grid.redraw()
            self._offer()

    def _edit(self) -> None:
        if (current := self.grid.currentIndex()).isValid():
            example = self.examples[current.row()]
            self._workspace.edit_wanted.emit(example.image.name, example.box)


def _scope(snapshot: Snapshot) -> object:
    return snapshot.class_name, snapshot.evaluation.split, snapshot.diagnosis.class_names


def _identity(example: Example) -> object:
    return example.image.name, example.class_name, example.box
