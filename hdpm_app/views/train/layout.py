"""Places the tree's cards: a column per level, each subtree packed as close to the one above as it fits."""

from collections.abc import Collection, Iterable

from hdpm_core.hierarchy.tree import ROOT_ID, Tree


def card_rows(tree: Tree, folded: Collection[str] = ()) -> dict[str, float]:
    """The row, from 0, of each node on show. Cards in one column are at least a row apart.

    A folded node hides all below it, and keeps the place to its right free for the tag that says so.
    """

    def place(node_id: str) -> tuple[dict[str, float], dict[int, tuple[float, float]]]:
        """Also gives the first and the last row that the subtree takes up, by depth."""
        rows: dict[str, float] = {}
        depth = tree.nodes[node_id].depth
        spans = {depth + 1: (0.0, 0.0)} if node_id in folded else {}
        children = [] if node_id in folded else tree.children(node_id)
        for child in children:
            own_rows, own_spans = place(child.id)
            shift = max(
                (spans[level][1] + 1 if level in spans else 0) - first
                for level, (first, _) in own_spans.items()
            )
            rows |= {name: row + shift for name, row in own_rows.items()}
            for level, (first, last) in own_spans.items():
                spans[level] = spans[level][0] if level in spans else first + shift, last + shift
        middle = (rows[children[0].id] + rows[children[-1].id]) / 2 if children else 0.0
        return rows | {node_id: middle}, spans | {depth: (middle, middle)}

    return place(ROOT_ID)[0]


def branches(tree: Tree) -> set[str]:
    """The nodes that have children."""
    return {node.parent_id for node in tree.nodes.values() if node.parent_id is not None}


def is_below(node_id: str, other: str) -> bool:
    return node_id.startswith(f"{other}.")


def folded_to_show(tree: Tree, shown: Iterable[str]) -> set[str]:
    """Every branch that can be folded without hiding one of `shown`."""
    shown = list(shown)
    return {branch for branch in branches(tree) if not any(is_below(name, branch) for name in shown)}


def folded_to_fit(tree: Tree, shown: Iterable[str], most_rows: int) -> set[str]:
    """Starts from `folded_to_show`, and opens the branches with most examples while there is room."""
    if max(card_rows(tree).values()) + 1 <= most_rows:
        return set()
    folded = folded_to_show(tree, shown) - {ROOT_ID}
    for branch in sorted(folded, key=lambda name: (-len(tree.nodes[name].members), name)):
        rows = card_rows(tree, folded - {branch})
        if branch in rows and max(rows.values()) + 1 <= most_rows:
            folded.remove(branch)
    return folded
