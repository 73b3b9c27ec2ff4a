"""What each kind of node learns from, and with which settings."""

from dataclasses import replace

from hdpm_core.classic.recipe import ClassicSettings, DpmSettings
from hdpm_core.model.tree import Node, NodeKind, Tree

SMALL_ROOT_SHARE = 0.5  # of the usual area
_MOST_BORROWED = 400


def dpm_settings(node: Node, settings: ClassicSettings) -> DpmSettings:
    recipe = settings.recipe
    chosen = recipe.dpm if node.kind == NodeKind.ROOT else recipe.node_dpm
    if node.kind == NodeKind.SMALL:  # a root's weights are of no use at another size
        chosen = replace(chosen, root_share=SMALL_ROOT_SHARE, inherits=False)
        chosen = replace(chosen, max_components=recipe.dpm.max_components, cost=recipe.dpm.cost)
    return chosen if settings.ablation else replace(chosen, ablation="none")


def training_samples(node: Node, tree: Tree) -> list[int]:
    """Its members. The small ones also borrow the next larger boxes, which look like them when reduced."""
    if node.kind != NodeKind.SMALL:
        return list(node.members)
    others = set(range(len(tree.samples))) - set(node.members)
    nearest = sorted(others, key=lambda index: (tree.samples[index].box.area, index))
    return [*node.members, *nearest[:_MOST_BORROWED]]
