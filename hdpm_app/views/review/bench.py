"""One item in the editor, with the reason why it is listed, typical examples and the verdicts."""

from collections.abc import Sequence

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QWidget

from hdpm_app.state.pictures import Picture
from hdpm_app.state.review_items import Item, Outcome
from hdpm_app.state.wording import CONFIDENCE_TIP, IOU_TIP
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.review.thumbnails import extent
from hdpm_app.views.review.verdicts import VerdictBar
from hdpm_app.widgets.controls import ElidedLabel, column, label, panel, row, tooltip
from hdpm_app.widgets.editor import BoxEditor
from hdpm_app.widgets.grid import Thumbnail, ThumbnailGrid
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.model.tree import ROOT_ID, Sample
from hdpm_core.review.suspects import Suspect

_TYPICAL_SHOWN, _SIDE = 4, 74
_TEST_IMAGE = "Correct a test image yourself: the model's own fix would inflate its AP."
_OUTCOMES = {
    Outcome.KEPT: "You have kept this box as it is.",
    Outcome.DISMISSED: "You have dismissed this proposal.",
    Outcome.CORRECTED: "You have corrected this box.",
    Outcome.ADDED: "You have added this box.",
    Outcome.DIFFICULT: "You have marked this box difficult.",
    Outcome.EXCLUDED: "You have excluded this box from training.",
    Outcome.DELETED: "You have deleted this box.",
    Outcome.SETTLED: "Another edit of this image has settled it.",
}


class Bench(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._item: Item | None = None
        self.editor = BoxEditor(workspace, verdict_keys=False)
        self.editor.canvas.selection_changed.connect(self._light)
        self.editor.canvas.drawing_changed.connect(self._light)
        self.explanation = Explanation(workspace)
        self.verdicts = VerdictBar()
        picture = panel(self.editor, margin=8)
        below = panel(self.explanation, self.verdicts, margin=10)
        self.setLayout(column(picture, below, spacing=10, grow=picture))

    @property
    def item_is_selected(self) -> bool:
        """False while the user has turned to another box of the image, such as the proposed correction."""
        canvas, key = self.editor.canvas, self._item.case.label_key if self._item else None
        return canvas.selected is None or canvas.selected.key in ([key] if key else canvas.proposals)

    def show_item(self, item: Item, record: ImageRecord) -> None:
        """The view and the selection are the user's for as long as the item stays the same."""
        editor, canvas = self.editor, self.editor.canvas
        label, proposal = item.label_in(record), item.proposal_in(record)
        proposals = [proposal] if proposal else []
        if item is not self._item or editor.image_name != record.name:
            self._item = item
            editor.show_image(record.name, proposals)
            canvas.set_drawing(False)
            self.select_item(record)
            canvas.zoom_to(extent(item))
        elif proposals != list(canvas.proposals.values()):
            editor.propose(proposals)
        has_left = not item.is_open and (label is None or label.box != item.case.box)
        is_unmarked = item.is_open and label is None and proposal is None
        canvas.spot = item.case.box if is_unmarked and item.by_hand else None
        canvas.former_box = item.case.box if has_left else None
        canvas.remarks = {label.key: "delete?"} if label and item.is_open and item.proposes_deleting else {}
        self._light()
        self.explanation.explain(item, record)

    def offer(self, items: Sequence[Item]) -> None:
        """The verdicts for the selected items that are open."""
        self.verdicts.offer(items)
        fixes = [item.fix for item in items if item.fix]
        if len(items) > 1:
            self.explanation.fix.setText(f"A verdict goes to all {len(items):,} selected items.")
        else:
            self.explanation.fix.setText(f"Proposed fix: {fixes[0]}" if fixes else "")

    def select_item(self, record: ImageRecord) -> None:
        """Its label, or else the box proposed for it."""
        canvas, label = self.editor.canvas, self._item and self._item.label_in(record)
        canvas.select(label.key if label else next(iter(canvas.proposals), None))

    def clear(self) -> None:
        self._item = None
        self.editor.clear()

    def _light(self) -> None:
        """An item has to stand out in a crowd, until the user turns to the rest of the image."""
        canvas, item = self.editor.canvas, self._item
        attended = canvas.selected is not None and self.item_is_selected and not canvas.drawing
        canvas.spotlight = extent(item) if item and item.is_open and attended else None
        canvas.update()


class Explanation(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._training = workspace.training
        self._samples: tuple[Sample, ...] = ()
        self.heading, self.reason = ElidedLabel(role="heading"), label(wrap=True)
        self.reason.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.reason.setToolTip(tooltip(f"{CONFIDENCE_TIP}\n{IOU_TIP}"))
        self.typical_heading = ElidedLabel(role="muted")
        self.typical = ThumbnailGrid(workspace.pictures, self._describe, QSize(_SIDE, _SIDE))
        self.typical.setFixedSize(_SIDE * _TYPICAL_SHOWN + 12, _SIDE + 2)
        self.typical.setSelectionMode(ThumbnailGrid.SelectionMode.NoSelection)
        self.typical.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.fix = ElidedLabel(role="heading")
        why = column(self.heading, self.reason, self.fix, spacing=2, grow=self.reason)
        self.setLayout(row(why, column(self.typical_heading, self.typical, spacing=2), spacing=16, grow=why))
        self.setFixedHeight(_SIDE + 32)  # the image must not jump when the reason's length changes

    def explain(self, item: Item, record: ImageRecord) -> None:
        case = item.case
        if isinstance(case, Suspect):
            suspicion = f"{min(case.suspicion, 0.99):.0%} likely a mistake"
            self.heading.setText(f"{case.kind.capitalize()} · {case.class_name} · {suspicion}")
        else:
            self.heading.setText(
                f"{'Left out of training' if case.ablated else 'Not found'} · {case.class_name}"
            )
        done = "" if item.is_open else f"\n{_OUTCOMES[item.outcome_in(record)]}"
        caution = f"\n{_TEST_IMAGE}" if item.is_open and item.by_hand and not item.proposes_deleting else ""
        self.reason.setText(f"{case.reason}{done}{caution}")
        name = case.proposed_class or case.class_name
        tree = self._training.trees.get(name)
        group = f": {tree.title(case.node_id)}" if tree and case.node_id != ROOT_ID else ""
        self.typical_heading.setText(f"Typical {name}{group}")
        if (samples := case.typical[:_TYPICAL_SHOWN]) != self._samples:
            self._samples = samples
            self.typical.set_captions([""] * len(samples))

    def _describe(self, place: int) -> Thumbnail:
        return Thumbnail(Picture.of(self._samples[place]), self._samples[place].image)
