"""The chosen node: its examples, typical first, and the filters that it learnt."""

import numpy as np
from PySide6.QtCore import QSize
from PySide6.QtWidgets import QWidget

from hdpm_app.state.jobs import Job
from hdpm_app.state.loading import tasks
from hdpm_app.state.pictures import Picture
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.train.cards import MEANINGS, Card
from hdpm_app.views.train.filters import FilterStrip
from hdpm_app.widgets.controls import STRETCH, ElidedLabel, action, column, label, row, tool
from hdpm_app.widgets.grid import ThumbnailGrid, Tile
from hdpm_app.widgets.painting import Badge
from hdpm_core.dpm.model import Dpm
from hdpm_core.hierarchy.tree import Node, Sample, Tree, node_title

_HELD_OUT, _ABLATED, _BORROWED = (
    Badge("held out", "muted"),
    Badge("ablated", "bad"),
    Badge("borrowed", "accent"),
)
_EXPLANATIONS = {
    _HELD_OUT: "Held out: kept aside to measure and select the nodes.",
    _ABLATED: "Ablated: it scored so low that most rounds of training left it out.",
    _BORROWED: "Borrowed: a component other than its own also learnt from it.",
}


class NodePanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._node: Node | None = None
        self._samples: tuple[Sample, ...] = ()
        self._drawing: Job | None = None
        self.title, self.meaning = ElidedLabel(role="title"), label(role="muted", wrap=True)
        self._facts = ElidedLabel(role="heading")
        self.grid = ThumbnailGrid(workspace.pictures, self.describe, QSize(82, 74))
        self.filters = FilterStrip()
        self.filters.setFixedHeight(140)
        enlarge = tool(action(self, "Enlarge the filters", self.filters.enlarge, glyph="arrow-expand"))
        self.setLayout(
            column(
                self.title,
                self.meaning,
                self._facts,
                self.grid,
                row(label("Filters: the outlines it looks for", "heading"), STRETCH, enlarge),
                self.filters,
                spacing=6,
                grow=self.grid,
            )
        )

    def show_card(self, card: Card | None, tree: Tree | None) -> None:
        node, before = card.node if card else None, self._node
        self._node, self._samples = node, tree.samples if tree else ()
        self.title.setText(node_title(node.id) if node else "")
        self.meaning.setText(f"{MEANINGS[node.kind]} {_verdict(card)}" if card and node else "")
        ordered = node is not None and (node.fit is not None or node.parent_id is not None)
        self._facts.setText(card.size + ", typical first" * ordered if card else "")
        if node is before:
            return
        if node is None or before is None or node.members != before.members:
            self.grid.set_captions([""] * len(node.members) if node else [])
            self.grid.scrollToTop()
        self.grid.redraw()
        self._draw_filters(node)

    def describe(self, place: int) -> Tile:
        assert self._node is not None
        index, fit = self._node.members[place], self._node.fit
        sample = self._samples[index]
        marks = {
            _HELD_OUT: sample.held_out,
            _ABLATED: fit is not None and index in fit.ablated,
            _BORROWED: fit is not None and index in fit.borrowed,
        }
        badges = [badge for badge, applies in marks.items() if applies]
        return Tile(
            Picture.of(sample), "\n".join([sample.image, *(_EXPLANATIONS[each] for each in badges)]), badges
        )

    def _draw_filters(self, node: Node | None) -> None:
        if self._drawing is not None:
            self._drawing.abandon()
        if node is None or node.fit is None:
            self.filters.show_pairs(
                [], "None: it is not trained" if node and not node.trainable else "Not trained yet"
            )
            return
        self.filters.show_pairs([], "")
        dpm, features = node.fit.dpm, self._workspace.training.settings.features
        self._drawing = self._workspace.jobs.start(
            lambda _: _filter_pictures(dpm, features), self.filters.show_pairs
        )


def _filter_pictures(dpm: Dpm, features: str) -> list[tuple[np.ndarray, np.ndarray]]:
    extractor = tasks.extractor_named(features)
    return [tasks.component_pictures(component, extractor) for component in dpm.components]


def _verdict(card: Card) -> str:
    if not card.node.trainable:
        return "Its examples outside the held-out images are too few to train."
    if card.node.fit is None:
        return ""
    if card.node.needs_training:
        return "Its detector is from the earlier run, and has yet to learn the corrections."
    alone = (
        "No images were held out to measure it on."
        if card.ap is None
        else f"Alone it reaches AP {card.ap:.1f} on the held-out images."
    )
    return alone + " It is part of the final detector." * card.selected
