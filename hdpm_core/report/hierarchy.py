"""The report's part on what training made: the tree, its sub-categories and the outliers."""

from collections.abc import Iterator, Sequence
from copy import copy
from xml.etree.ElementTree import Element

from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import count
from hdpm_core.data.dataset import Dataset
from hdpm_core.model.tree import ROOT_ID, Node, Tree
from hdpm_core.report.gallery import Crop, captioned, thumbnails
from hdpm_core.report.markup import remark, tag
from hdpm_core.review.suspects import Suspect


def sub_categories(tree: Tree, anchor: str, most: int, monitor: Monitor) -> Iterator[Element]:
    """`anchor` sets this tree's links apart from those of other classes."""
    crops = [Crop(sample.image, sample.path, sample.upright, sample.box) for sample in tree.samples]
    members = {
        node.id: thumbnails([crops[i] for i in node.members[:most]], monitor) for node in tree.nodes.values()
    }
    selected = tree.selection.node_ids if tree.selection else ()

    def branch(node: Node) -> Element:
        title = ("✓ " if node.id in selected else "") + tree.short_title(node.id)
        card = tag(
            "a",
            *map(copy, members[node.id][:1]),
            tag("span", tag("b", title), _facts(tree, node)),
            href=f"#{anchor}-{node.id}",
            class_="card selected" if node.id in selected else "card",
        )
        children = [branch(child) for child in tree.children(node.id)]
        return tag("li", card, *([tag("ul", *children)] if children else []))

    yield tag("h3", "Tree")
    yield remark(
        "A head holds the looks that its parent's detector finds, a tail those that it misses, and a group "
        "examples that look alike. Boxes that are too small for the first detector may have a node too. "
        "AP is of each node alone, on held-out images. ✓ marks those selected."
    )
    yield tag("div", tag("ul", branch(tree.nodes[ROOT_ID])), class_="tree")
    yield tag("h3", "Clusters")
    yield remark("The most typical examples of each sub-category.")
    for node in sorted(tree.nodes.values(), key=lambda node: node.id):
        heading = tag("h4", tree.title(node.id), " ", tag("span", _facts(tree, node), class_="muted"))
        yield tag("div", heading, tag("div", *members[node.id], class_="strip"), id=f"{anchor}-{node.id}")


def outliers(suspects: Sequence[Suspect], dataset: Dataset, most: int, monitor: Monitor) -> Iterator[Element]:
    """The head of the review queue."""
    shown = [(suspect, dataset.image(suspect.image)) for suspect in suspects[:most]]
    summary = (
        f"The review queue holds {len(suspects):,}, and starts with these. Some are wrong, some only rare."
    )
    yield remark(summary if shown else "No label is suspect.")
    crops = [Crop(image.name, image.path, image.upright, suspect.box) for suspect, image in shown]
    yield captioned(crops, [suspect.reason for suspect, _ in shown], monitor)


def _facts(tree: Tree, node: Node) -> str:
    boxes = count(len(node.members), "box", "boxes")
    if node.fit is None or node.needs_training:
        return f"{boxes}, {'not trained' if node.trainable else 'too few'}"
    return f"{boxes}, AP {node.fit.validation_ap:.1f}" if tree.validation_images else boxes
