"""The chosen node: why it was selected or not, what can be done with it, and its examples and filters."""

import numpy as np
from PySide6.QtWidgets import QTabWidget, QWidget

from hdpm_app.state.jobs import CancellableTask
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.train.cards import MEANINGS, Card
from hdpm_app.views.train.filters import FilterStrip
from hdpm_app.views.train.group_actions import GroupActions
from hdpm_app.views.train.look_alikes import LookAlikesPanel
from hdpm_app.views.train.node_examples import ExamplesPanel
from hdpm_app.widgets.controls import STRETCH, ElidedLabel, action, column, holder, label, row, tool
from hdpm_core.model.tree import ROOT_ID, Node, NodeKind, Tree, node_title
from hdpm_core.model.tree_wording import selection_reason


class NodePanel(QWidget):
    def __init__(self, workspace: Workspace, curves: QWidget) -> None:
        super().__init__()
        self._workspace = workspace
        self._node: Node | None = None
        self._drawing = CancellableTask(self, workspace.jobs)
        self.title, self.meaning = ElidedLabel(role="title"), label(role="muted", wrap=True)
        self.reason, self.group = label(wrap=True), GroupActions(workspace)
        self.examples, self.filters = ExamplesPanel(workspace), FilterStrip()
        self.filters.setMaximumHeight(220)
        self._enlarge = action(self, "Enlarge what it looks for", self.filters.enlarge, glyph="arrow-expand")
        heading = row(label("What it looks for", "heading"), STRETCH, tool(self._enlarge))
        filters = column(heading, self.filters, spacing=6, grow=self.filters)
        filters.addStretch(0)
        self._filters_tab = holder(filters)
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.tabBar().setAccessibleName("What to show of the sub-category")
        self.tabs.tabBar().setProperty("role", "flat")
        self.tabs.tabBar().setDrawBase(False)
        self.look_alikes = LookAlikesPanel(workspace)
        pages = self.examples, self.look_alikes, curves, self._filters_tab
        for page, text in zip(pages, ("Examples", "Look-alikes", "Plots", "Filters"), strict=True):
            self.tabs.addTab(page, text)
        self.setLayout(
            column(self.title, self.meaning, self.reason, self.group, self.tabs, spacing=4, grow=self.tabs)
        )

    def show_card(self, card: Card | None, tree: Tree | None) -> None:
        """The `tree` has only labelled boxes, so it lacks a card of new looks."""
        node, before = tree.nodes.get(card.node.id) if card and tree else None, self._node
        self._node, survey = node, self._workspace.surveying.survey
        finds = survey.within(tree.class_name, card.node.id) if card and tree else []
        self.look_alikes.show_finds(finds, is_new=node is None)
        self.tabs.setTabText(1, f"{'Look-alikes' if node else 'Objects'} ({len(finds):,})")
        if card is not None and node is None:
            self.title.setText(card.title)
            self.meaning.setText(MEANINGS[NodeKind.NEW])
            self.reason.setText("They may be a rare look, another class, or nothing of yours.")
        elif card is not None and tree is not None:
            self.title.setText(tree.title(card.node.id))
            training = self._workspace.training
            judged = not training.is_provisional(tree)
            self.meaning.setText(f"{_meaning(card.node, tree)} {_accuracy(card) * judged}")
            self.reason.setText(selection_reason(tree, card.node, training.settings) * judged)
        self.reason.setVisible(bool(self.reason.text()))
        staged = self._workspace.training.in_stages  # whose only plot is drawn once the nodes are measured
        plotted = not staged or bool(tree and tree.selection and tree.validation_images)
        labelled = node is not None or card is None
        for place, shown in enumerate((labelled, bool(finds), labelled and plotted, labelled and not staged)):
            self.tabs.setTabVisible(place, shown)
        self.group.show_node(tree, node.id if node else ROOT_ID)
        self.examples.show_node(node, tree)
        if node is not before:
            self._draw_filters(node, tree)

    def show_outliers(self, only: bool) -> None:
        self.examples.show_outliers(only)
        if only:
            self.tabs.setCurrentWidget(self.examples)

    def _draw_filters(self, node: Node | None, tree: Tree | None) -> None:
        self._drawing.cancel()
        self._enlarge.setEnabled(False)
        if tree is None or node is None or node.fit is None or self._workspace.training.in_stages:
            self.filters.show_pairs(
                [], "None: it is not trained" if node and not node.trainable else "Not trained yet"
            )
            return
        self.filters.show_pairs([], "")
        fit, training = node.fit, self._workspace.training
        folder, self.filters.pretrained = training.folder, bool(training.settings.weights)
        self._drawing.start(
            "Drawing",
            lambda monitor: fit.filter_pictures(tree, folder, monitor),
            self._show_filters,
        )

    def _show_filters(self, pairs: list[tuple[np.ndarray, np.ndarray]]) -> None:
        self.filters.show_pairs(pairs, "This needs the images and the pretrained network")
        self._enlarge.setEnabled(bool(pairs))


def _meaning(node: Node, tree: Tree) -> str:
    """With what the mosaic cannot show: the boxes' size, and where the node lies."""
    sentences = [MEANINGS[node.kind]]
    if node.kind == NodeKind.CLUSTER and node.parent_id and node.parent_id != ROOT_ID:
        sentences = [f"Examples of “{tree.short_title(node.parent_id)}” that look alike."]
    if boxes := [tree.samples[index].box for index in node.members]:
        width, height = np.median([(box.width, box.height) for box in boxes], axis=0)
        sentences.append(f"The usual box is {width:,.0f} × {height:,.0f} px.")
    if node_title(node.id) != tree.title(node.id):
        sentences.append(f"Exports call it “{node_title(node.id)}”.")
    return " ".join(sentences)


def _accuracy(card: Card) -> str:
    if card.found is not None:
        return f"The class's detector finds {card.found:.0%} of them unseen (recall)."
    if card.node.fit is None:
        return ""
    if card.node.needs_training:
        return "Its detector is from the earlier run, and has yet to learn the corrections."
    if card.ap is None:
        return "No images were held out to measure it on."
    return f"Alone it reaches AP {card.ap:.1f} on the held-out images."
