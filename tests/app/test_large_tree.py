import itertools
from dataclasses import replace

import pytest
from PySide6.QtCore import QRectF
from PySide6.QtTest import QTest

from hdpm_app.views.train.mosaic import cells
from hdpm_app.views.train.tree_layout import READABLE, TreeLayout, pictured
from hdpm_core.model.tree import ROOT_ID, Node, Selection, Tree, is_within
from tests.app.user import LEFT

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


def size(area):
    return area.width() * area.height()


@pytest.mark.parametrize("whole", [QRectF(0, 0, 240, 160), QRectF(0, 0, 600, 480), QRectF(0, 0, 3000, 1800)])
def test_a_branch_joins_each_card_to_its_parent_and_no_cards_overlap(large, whole):
    layout = TreeLayout.of(large, ROOT_ID, whole)
    assert ROOT_ID in layout.opened and all(map(whole.contains, layout.areas.values()))
    assert not any(one.intersects(other) for one, other in itertools.combinations(layout.areas.values(), 2))
    for child in (child for parent in layout.opened for child in large.children(parent)):
        ends = map(layout.branches[child.id].pointAtPercent, (0, 1))
        cards = (layout.areas[name].adjusted(-1, -1, 1, 1) for name in (child.parent_id, child.id))
        assert all(map(QRectF.contains, cards, ends))
        if child.id not in layout.opened and child.parent_id != ROOT_ID:
            assert layout.areas[child.id].size().boundedTo(READABLE) == READABLE


@pytest.mark.parametrize("count", [1, 3, 17, 5000])
def test_a_mosaic_fills_its_card_with_no_more_cells_than_examples(count):
    area = QRectF(10, 10, 400, 230)
    places = cells(area, count, 0.5)
    assert len(places) <= min(count, 160) and sum(map(size, places)) == pytest.approx(size(area))


def test_a_large_tree_opens_readable_and_a_double_click_zooms_in(user, view, large):
    assert 3 < len(view.areas) < len(large.nodes)
    assert all(area.width() >= 66 and area.height() >= 50 for area in view.areas.values())
    closed = next(name for name in view.areas if large.children(name)[0].id not in view.areas)
    point = user.click_card(view, closed)
    QTest.mouseDClick(view, LEFT, pos=point)
    assert {child.id for child in large.children(closed)} <= view.areas.keys()
    assert all(is_within(name, closed) for name in view.areas)
    assert user.window.train.node_panel.examples.grid.count() == len(large.nodes[closed].members)


def test_the_keyboard_reaches_every_level_and_the_view_follows(user, view):
    for key in ("Right", "Down", *["Right"] * 4, "Up", "Left", "Space", "Ctrl+-", "Ctrl+F", "Ctrl+="):
        user.press(key)
        assert view.chosen in view.areas
    assert view.top == view.chosen != ROOT_ID
    view.choose(SELECTED)
    assert SELECTED in view.areas
    user.press("Home")
    assert view.top == view.chosen == ROOT_ID


def test_the_zoom_outlasts_the_growth_of_the_tree(user, view, trained, large):
    view.choose(SELECTED)
    user.press("Space")
    grown = Node(f"{SELECTED}.head", large.nodes[SELECTED].members, True)
    user.workspace.training.show(
        replace(trained, trees={"fish": replace(large, nodes=large.nodes | {grown.id: grown})})
    )
    assert list(view.areas) == [SELECTED, grown.id]


def test_a_closed_card_pictures_its_groups_in_turn():
    members = {ROOT_ID: (0, 1, 2, 3, 4, 5), "root.1": (1, 0, 2), "root.2": (4,), "root.3": (3,)}
    tree = Tree("cat", (), {name: Node(name, own, True) for name, own in members.items()})
    assert pictured(tree, ROOT_ID) == [1, 4, 3, 0, 2, 5]
    assert pictured(tree, "root.1") == [1, 0, 2]
