"""What training did, in the user's words: why a node does or does not detect."""

from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import ROOT_ID, Node, Tree


def selection_reason(tree: Tree, node: Node, settings: Settings) -> str:
    """A sentence or two, or nothing while the tree has no selection."""
    if not node.trainable:
        return "The model does not use it: it has too few examples to train a detector of its own."
    if tree.selection is None:
        return ""
    if node.id == ROOT_ID:
        return "The model always uses this detector."
    chosen, aps = tree.selection.node_ids, tree.selection.validation_aps
    reason = settings.detector.selection_reason(tree, node, settings)
    if node.id not in chosen:
        return f"The model does not use it: {reason}."
    place = chosen.index(node.id)
    before, after = f"{aps[place - 1]:.1f}", f"{aps[place]:.1f}"
    moved = f"stayed at {after}" if before == after else f"went from {before} to {after}"
    change = f" When it was added, the class's AP {moved}."
    return f"The model uses it: {reason}.{change if tree.validation_images else ''}"
