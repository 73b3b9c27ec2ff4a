"""Places the tree's cards: a column per level, each subtree packed as close to the one above as it fits."""

from hdpm_core.hierarchy.tree import ROOT_ID, Tree


def card_rows(tree: Tree, node_id: str = ROOT_ID) -> dict[str, float]:
    """The row, from 0, of each node at or below `node_id`. Cards in one column are at least a row apart."""
    rows: dict[str, float] = {}
    next_free: dict[int, float] = {}  # by depth
    children = tree.children(node_id)
    for child in children:
        subtree = card_rows(tree, child.id)
        shift = max(next_free.get(tree.nodes[name].depth, 0.0) - place for name, place in subtree.items())
        for name, place in subtree.items():
            depth = tree.nodes[name].depth
            rows[name] = place + shift
            next_free[depth] = max(next_free.get(depth, 0.0), rows[name] + 1)
    rows[node_id] = (rows[children[0].id] + rows[children[-1].id]) / 2 if children else 0.0
    return rows
