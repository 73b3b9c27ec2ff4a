"""An estimate of how much of a tree's training is done."""

from hdpm_core.base.settings import Settings
from hdpm_core.hierarchy.splitting import FEWEST_TO_TRAIN, MOST_NODES
from hdpm_core.hierarchy.tree import ROOT_ID, Tree

_NODE_OVERHEAD = 0.3
_EXAMPLES_PER_NODE = 22  # a tree comes to have about one trained node for this many examples


def share_done(tree: Tree, settings: Settings, active_id: str, active_share: float) -> float:
    """Costs are in units of one component below the root."""
    image_count = len(tree.validation_images) / settings.validation_share

    def cost(examples: int, depth: int) -> float:
        if depth == 1:  # whose last round searches every image
            return settings.dpm.component_count(examples) * (1 + image_count / 1000)
        return settings.node_dpm.component_count(examples) + _NODE_OVERHEAD

    def cost_below(examples: int, depth: int) -> float:
        if examples < 2 * FEWEST_TO_TRAIN:
            return 0
        most_nodes = 3 ** (settings.max_depth - depth) - 1
        return (1 + _NODE_OVERHEAD) * min(examples / _EXAMPLES_PER_NODE, most_nodes)

    nodes = [node for node in tree.nodes.values() if node.trainable]
    costs = {node.id: cost(len(node.members), node.depth) for node in nodes}
    to_come = sum(cost_below(len(node.members), node.depth) for node in nodes if not node.settled)
    growth = sum(costs.values()) + min(to_come, (1 + _NODE_OVERHEAD) * max(MOST_NODES - len(tree.nodes), 0))
    refit = 0.4 * costs[ROOT_ID] + 0.15 * growth if settings.refit else 0
    if tree.selection:
        order = tree.selection.node_ids
        done = growth + refit * (order.index(active_id) + active_share) / len(order)
    else:
        done = (
            sum(costs[node.id] for node in nodes if not node.needs_training) + active_share * costs[active_id]
        )
    return done / (growth + refit)
