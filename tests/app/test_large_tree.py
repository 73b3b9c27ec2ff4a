import itertools
from dataclasses import replace

import pytest
from PySide6.QtCore import QRectF

from hdpm_app.views.train.layout import branches, card_rows, is_below
from hdpm_core.hierarchy.tree import ROOT_ID, Node, Selection

SELECTED = "root.tail.3.tail.1"


@pytest.fixture
def large(trained):
    """The trained root, with more than 60 nodes below it."""
    tree = trained.trees["fish"]
    root, names = tree.nodes[ROOT_ID], [ROOT_ID]
    for name in names:  # grows while it is read
        depth = name.count(".")
        if depth < 4 or (depth == 4 and name.endswith("head.1")):
            names += [f"{name}.{step}" for step in (("1", "2", "3") if depth % 2 else ("head", "tail"))]
    nodes = {
        name: Node(name, root.members[place % 5 :: 1 + name.count(".")], True, root.fit, True)
        for place, name in enumerate(names)
    }
    assert len(nodes) > 60
    return replace(tree, nodes=nodes, selection=Selection((ROOT_ID, SELECTED), (50.0, 55.0)))


@pytest.fixture
def view(user, trained, large):
    user.open(trained.folder)
    user.workspace.training.show(replace(trained, trees={"fish": large}))
    return user.window.train.tree_view


def all_in_sight(view):
    return all(QRectF(view.rect()).contains(view.centre_of(name)) for name in view.areas)


def test_cards_and_the_tags_of_folded_ones_never_overlap(large):
    assert card_rows(large).keys() == large.nodes.keys()
    for folded in (set(), *({*sorted(branches(large))[start::3]} for start in (1, 2))):
        rows = card_rows(large, folded)
        places = [(large.nodes[name].depth, row) for name, row in rows.items()]
        places += [(large.nodes[name].depth + 1, rows[name]) for name in folded & rows.keys()]
        assert min(rows.values()) == 0
        for (column, row), (other_column, other_row) in itertools.combinations(places, 2):
            assert column != other_column or abs(row - other_row) >= 1


def test_a_large_tree_opens_readable_with_its_selected_nodes_in_sight(view):
    assert view.folded and SELECTED in view.areas and all_in_sight(view)
    assert view.areas[ROOT_ID].height() * view.scale >= 28  # room for two lines


def test_open_and_fold_a_branch_with_the_mouse(user, view, large):
    branch = min(view.folded & view.areas.keys())
    children = {child.id for child in large.children(branch)}
    before = set(view.areas)
    user.click(view, view.handle_of(branch).center().toPoint())
    assert set(view.areas) == before | children and all_in_sight(view)
    user.click(view, view.centre_of(min(children)).toPoint())
    user.click(view, view.handle_of(branch).center().toPoint())
    assert set(view.areas) == before and view.chosen == branch
    assert user.window.train.node_panel.examples.grid.count() == len(large.nodes[branch].members)


def test_fold_walk_and_zoom_with_the_keyboard(user, view, large):
    user.press("Space")
    assert list(view.areas) == [ROOT_ID]
    user.press("Right")
    assert view.chosen == "root.head"
    user.press("Ctrl+Right")
    assert view.areas.keys() == large.nodes.keys() and all_in_sight(view)

    fitted, place = view.scale, view.centre_of(view.chosen)
    user.press(*["Ctrl+="] * 8)
    assert view.scale == pytest.approx(fitted * 1.25**8)
    assert (view.centre_of(view.chosen) - place).manhattanLength() < 1
    for key in ("Down", "Right", "Right", "Right", "Down", "Home"):
        user.press(key)
        assert QRectF(view.rect()).contains(view.centre_of(view.chosen))
    user.press("Ctrl+F")
    assert view.scale == fitted and all_in_sight(view)

    user.press("Ctrl+Left")
    assert SELECTED in view.areas and not any(is_below(name, "root.head") for name in view.areas)


def test_the_users_folds_outlast_the_growth_of_the_tree(user, view, trained, large):
    user.press("Ctrl+Right", "Right", "Space")
    grown = Node(f"{SELECTED}.head", large.nodes[SELECTED].members, True)
    user.workspace.training.show(
        replace(trained, trees={"fish": replace(large, nodes=large.nodes | {grown.id: grown})})
    )
    assert view.folded == {"root.head"} and grown.id in view.areas
