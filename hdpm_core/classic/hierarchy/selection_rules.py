"""The limits that selection keeps to, and why it took or left a node, in words."""

from collections.abc import Iterable

from hdpm_core.classic.recipe import ClassicRecipe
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


def selection_reason(tree: Tree, node: Node, recipe: ClassicRecipe) -> str:
    assert tree.selection is not None
    if not tree.validation_images:
        return "no images were held out to judge it on"
    chosen = tree.selection.node_ids
    return (
        _pruning_reason(tree, node, chosen) if recipe.selection == "prune" else _greedy_reason(node, chosen)
    )


def _pruning_reason(tree: Tree, node: Node, chosen: tuple[str, ...]) -> str:
    if node.id in chosen:
        return f"it is among the top {MOST_VOTERS} nodes, and does no clear harm to the held-out AP"
    if node.id in top_voters(other for other in tree.nodes.values() if other.fit and other.id != ROOT_ID):
        return "the held-out AP was clearly higher " + ("without it" if chosen[1:] else "with the root alone")
    return f"only the top {MOST_VOTERS} nodes of the tree are considered"


def _greedy_reason(node: Node, chosen: tuple[str, ...]) -> str:
    if node.id in chosen:
        return "it raised the held-out AP, also when the images were resampled"
    if sum(in_tail(other) == in_tail(node.id) for other in chosen[1:]) >= MOST_PER_SIDE:
        return f"{MOST_PER_SIDE} other nodes on its side of the tree, which is the limit, were taken first"
    return "it did not clearly raise the held-out AP"
