"""The limits that selection keeps to, and why it took or left a node, in words."""

from collections.abc import Iterable

from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import ROOT_ID, Node, NodeKind, Tree

# These bound the time at detection.
MOST_VOTERS = 10  # of a sliding-window tree that is pruned
MOST_PER_SIDE = 4  # of one that is selected greedily


def top_voters(candidates: Iterable[Node]) -> list[str]:
    """Those of the nodes below the root from which pruning starts."""
    top = sorted(candidates, key=lambda node: (node.depth, node.kind != NodeKind.SMALL, -len(node.members)))
    return [node.id for node in top[: MOST_VOTERS - 1]]


def in_tail(node_id: str) -> bool:
    return node_id.startswith(f"{ROOT_ID}.{NodeKind.TAIL}")


def selection_reason(tree: Tree, node: Node, settings: Settings) -> str:
    """A sentence or two, or nothing while the tree has no selection."""
    if not node.trainable:
        return "Not selected: it has too few examples to train a detector of its own."
    if tree.selection is None:
        return ""
    if node.id == ROOT_ID:
        return "Selected: the root always is."
    chosen, aps = tree.selection.node_ids, tree.selection.validation_aps
    if settings.strategy == "two_stage":
        reason = _two_stage_reason(tree, node, chosen)
    elif not tree.validation_images:
        return "Not selected: no images were held out to judge it on."
    elif settings.selection == "prune":
        reason = _pruning_reason(tree, node, chosen)
    else:
        reason = _greedy_reason(node, chosen)
    if node.id not in chosen:
        return f"Not selected: {reason}."
    place = chosen.index(node.id)
    before, after = f"{aps[place - 1]:.1f}", f"{aps[place]:.1f}"
    moved = f"stayed at {after}" if before == after else f"went from {before} to {after}"
    change = f" When it was added, the class's AP {moved}."
    return f"Selected: {reason}.{change if tree.validation_images else ''}"


def _two_stage_reason(tree: Tree, node: Node, chosen: tuple[str, ...]) -> str:
    if tree.children(node.id):
        return "the sub-categories below it, which start from its detector, take its place"
    if not tree.validation_images:
        return "no images were held out to judge it on, and then every leaf is"
    if node.id in chosen:
        return "the out-of-fold AP is not clearly higher without it"
    return "the out-of-fold AP was higher " + ("without it" if chosen[1:] else "with the root alone")


def _pruning_reason(tree: Tree, node: Node, chosen: tuple[str, ...]) -> str:
    if node.id in chosen:
        return f"it is among the top {MOST_VOTERS} nodes, and does no clear harm to the held-out AP"
    if node.id in top_voters(each for each in tree.nodes.values() if each.fit and each.id != ROOT_ID):
        return "the held-out AP was clearly higher " + ("without it" if chosen[1:] else "with the root alone")
    return f"only the top {MOST_VOTERS} nodes of the tree are considered"


def _greedy_reason(node: Node, chosen: tuple[str, ...]) -> str:
    if node.id in chosen:
        return "it raised the held-out AP, also when the images were resampled"
    if sum(in_tail(other) == in_tail(node.id) for other in chosen[1:]) >= MOST_PER_SIDE:
        return f"{MOST_PER_SIDE} other nodes on its side of the tree, which is the limit, were taken first"
    return "it did not clearly raise the held-out AP"
