"""Proposals from many images as a grid of crops, and the answer to several at once."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QSize

from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets.grid import Thumbnail, ThumbnailGrid, square_crop
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.editing.proposals import Proposal
from hdpm_core.data.editing.verdicts import Subject, Verdict

_MOST_SHOWN = 200  # so that Ctrl+A takes no more than can be looked through


class Proposed(NamedTuple):
    image: str
    proposal: Proposal


class ProposalTiles(ThumbnailGrid):
    def __init__(self, workspace: Workspace, tile: QSize, *, grows: bool = False) -> None:
        super().__init__(workspace.pictures, self._describe, tile, grows=grows)
        self._workspace = workspace
        self.items: Sequence[Proposed] = []
        self._images: list[ImageRecord] = []

    def show_items(self, items: Sequence[Proposed]) -> None:
        """The first of them. Their images must be in the open dataset."""
        dataset = self._workspace.dataset
        if (items := items[:_MOST_SHOWN]) != self.items:
            self.items, self._images = items, [dataset.image(e.image) for e in items] if dataset else []
            self.relist([item.proposal.caption for item in items])

    def selected(self) -> list[Proposed]:
        return [self.items[place] for place in self.selected_rows()]

    def judge(self, items: Sequence[Proposed], verdict: Verdict, class_name: str = "") -> None:
        rulings = []
        for image, proposal in items:
            if class_name not in ("", proposal.class_name):
                rulings.append((Verdict.DISMISS, proposal.subject(image)))
            rulings.append((verdict, Subject(image, None, class_name or proposal.class_name, proposal.box)))
        if self._workspace.editing.judge_each(verdict.value, rulings, bulk=True):
            self.clearSelection()

    def _describe(self, place: int) -> Thumbnail:
        name, proposal = self.items[place]
        crop = square_crop(self._images[place], proposal.box)
        ink = self._workspace.class_colour(proposal.class_name)
        return Thumbnail(crop.picture, name, (), [crop.inside(proposal.box)], crop.width, pen=2, inks=[ink])
