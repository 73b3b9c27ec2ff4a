"""The chosen node: its examples, typical first, and the filters that it learnt."""

import numpy as np
from PySide6.QtWidgets import QWidget

from hdpm_app.state.jobs import CancellableTask
from hdpm_app.state.loading import tasks
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.train.cards import MEANINGS, Card
from hdpm_app.views.train.examples import ExamplesPanel
from hdpm_app.views.train.filters import FilterStrip
from hdpm_app.widgets.controls import STRETCH, ElidedLabel, action, column, label, row, tool
from hdpm_core.hierarchy.tree import Node, Tree, node_title


class NodePanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._node: Node | None = None
        self._drawing = CancellableTask(self, workspace.jobs)
        self.title, self.meaning = ElidedLabel(role="title"), label(role="muted", wrap=True)
        self.examples = ExamplesPanel(workspace)
        self.filters = FilterStrip()
        self.filters.setFixedHeight(140)
        self._enlarge = action(self, "Enlarge what it looks for", self.filters.enlarge, glyph="arrow-expand")
        self._looks = QWidget()
        heading = row(label("What it looks for", "heading"), STRETCH, tool(self._enlarge))
        self._looks.setLayout(column(heading, self.filters, spacing=6))
        self.setLayout(
            column(self.title, self.meaning, self.examples, self._looks, spacing=6, grow=self.examples)
        )

    def show_card(self, card: Card | None, tree: Tree | None) -> None:
        node, before = card.node if card else None, self._node
        self._node = node
        self.title.setText(node_title(node.id) if node else "")
        self.meaning.setText(f"{MEANINGS[node.kind]} {_verdict(card)}" if card and node else "")
        self.examples.show_node(node, tree)
        if node is not before:
            self._draw_filters(node, tree)

    def _draw_filters(self, node: Node | None, tree: Tree | None) -> None:
        self._drawing.cancel()
        self._enlarge.setEnabled(False)
        self._looks.setVisible(self._workspace.training.settings.strategy == "sliding_window")
        if tree is None or node is None or node.window_fit is None:
            self.filters.show_pairs(
                [], "None: it is not trained" if node and not node.trainable else "Not trained yet"
            )
            return
        self.filters.show_pairs([], "")
        fit, training = node.window_fit, self._workspace.training
        folder, self.filters.pretrained = training.folder, training.settings.features != "hog"
        self._drawing.start(
            "Drawing",
            lambda monitor: tasks.filter_pictures(tree, fit, folder, monitor),
            self._show_filters,
        )

    def _show_filters(self, pairs: list[tuple[np.ndarray, np.ndarray]]) -> None:
        self.filters.show_pairs(pairs, "This needs the images and the pretrained network")
        self._enlarge.setEnabled(bool(pairs))


def _verdict(card: Card) -> str:
    if not card.node.trainable:
        return "It has too few examples to learn from."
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
