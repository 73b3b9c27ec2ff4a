"""Turning a sub-category into a class of its own."""

from collections.abc import Collection
from dataclasses import replace

from hdpm_app.state.tracing import Tracer
from hdpm_core.data.dataset import Dataset, ImageRecord, Label
from hdpm_core.data.editing.class_changes import renaming
from hdpm_core.data.editing.verdicts import Labelling
from hdpm_core.model.tree import Tree, is_within

LabelId = tuple[str, str]  # the image's name and the label's key


def sort_labels(
    dataset: Dataset, tree: Tree, node_id: str
) -> tuple[set[LabelId], list[tuple[ImageRecord, Label]]]:
    """The class's labels that are in the node, and those that are in no leaf, such as the test split's."""
    tracer, leaves = Tracer(tree), {}
    for leaf in (node for node in tree.nodes.values() if not tree.children(node.id)):
        for sample in (tree.samples[index] for index in leaf.members):
            if label := tracer.label_of(sample, dataset):
                leaves[sample.image, label.key] = leaf.id
    members, unplaced = set(), []
    for image in dataset.images:
        for label in (label for label in image.labels if label.class_name == tree.class_name):
            if (leaf_id := leaves.get((image.name, label.key))) is None:
                unplaced.append((image, label))
            elif is_within(leaf_id, node_id):
                members.add((image.name, label.key))
    return members, unplaced


def splitting_off(dataset: Dataset, old: str, new: str, moved: Collection[LabelId]) -> dict[str, Labelling]:
    """A renaming of only the `moved` labels. A class that is new is complete wherever the old one is."""
    exists, wanted = new in dataset.class_counts(), {}
    for name, renamed in renaming(dataset, old, new, merge=exists).items():
        before = Labelling.of(dataset.image(name))
        pairs = zip(before.labels, renamed.labels, strict=True)
        wanted[name] = replace(
            before,
            labels=tuple(
                changed if (name, original.key) in moved else original for original, changed in pairs
            ),
            complete_for=before.complete_for if exists else before.complete_for | renamed.complete_for,
        )
    return wanted
