"""An estimate of how much of a tree's training is done."""

from hdpm_core.base.settings import Settings
from hdpm_core.hierarchy.splitting import FEWEST_TO_TRAIN
from hdpm_core.hierarchy.tree import ROOT_ID, Tree


def share_done(tree: Tree, settings: Settings, active_id: str, active_share: float) -> float:
    """A node is taken to cost as much as its components, and each split to come to halve its examples."""

    def cost(examples: float, depth: int) -> float:
        if depth == 1:
            return 3 * settings.dpm.component_count(int(examples))
        return settings.node_dpm.component_count(int(examples))

    def cost_below(examples: float, depth: int) -> float:
        if depth >= settings.max_depth or examples / 2 < 1.5 * FEWEST_TO_TRAIN:
            return 0
        return 2 * (cost(examples / 2, depth + 1) + cost_below(examples / 2, depth + 1))

    nodes = [node for node in tree.nodes.values() if node.trainable]
    costs = {node.id: cost(len(node.members), node.depth) for node in nodes}
    growth = sum(costs.values()) + sum(cost_below(len(n.members), n.depth) for n in nodes if not n.settled)
    refit = 0.4 * costs[ROOT_ID] + 0.15 * growth if settings.refit else 0
    if tree.selection:
        order = tree.selection.node_ids
        done = growth + refit * (order.index(active_id) + active_share) / len(order)
    else:
        done = (
            sum(costs[node.id] for node in nodes if not node.needs_training) + active_share * costs[active_id]
        )
    return done / (growth + refit)
