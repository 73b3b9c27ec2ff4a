from dataclasses import replace

import pytest

from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import ROOT_ID, Node, Selection, Tree
from hdpm_core.model.tree_wording import selection_reason

TWO_STAGE, HOG, PAPER = Settings(), Settings(features="hog"), Settings.from_preset("paper")


def tree_selecting(numbers):
    """Twenty groups below the root, the largest first."""
    names = [ROOT_ID, *(f"root.{number}" for number in range(1, 21))]
    nodes = {name: Node(name, tuple(range(50 - place)), True, object()) for place, name in enumerate(names)}
    chosen = (ROOT_ID, *(names[number] for number in numbers))
    selection = Selection(chosen, tuple(60 + place / 2 for place in range(len(chosen))))
    return Tree("cat", (), nodes, selection, validation_images=("digest",))


@pytest.mark.parametrize(
    ("settings", "selected", "number", "words"),
    [
        (TWO_STAGE, [1, 3], 3, "not clearly higher without it"),
        (TWO_STAGE, [1, 3], 3, "from 60.5 to 61.0"),
        (TWO_STAGE, [1, 3], 20, "was higher without it"),
        (TWO_STAGE, [], 1, "with the root alone"),
        (HOG, range(1, 9), 8, "no clear harm"),
        (HOG, range(1, 9), 9, "clearly higher without it"),
        (HOG, range(1, 9), 10, "only the top 10"),
        (PAPER, [2], 2, "it raised"),
        (PAPER, [2], 1, "did not clearly raise"),
        (PAPER, [2, 3, 4, 5], 1, "the limit"),
    ],
)
def test_the_reason_is_the_rule_that_applied(settings, selected, number, words):
    tree = tree_selecting(selected)
    reason = selection_reason(tree, tree.nodes[f"root.{number}"], settings)
    assert words in reason and reason.startswith(
        "The model uses" if number in selected else "The model does not"
    )


def test_no_held_out_figure_is_claimed_where_there_is_none():
    tree = replace(tree_selecting([1]), validation_images=())
    reason = selection_reason(tree, tree.nodes["root.1"], TWO_STAGE)
    assert "too few images to test" in reason and "60" not in reason
    assert "no images were held out" in selection_reason(tree, tree.nodes["root.2"], HOG)
    assert selection_reason(replace(tree, selection=None), tree.nodes["root.1"], HOG) == ""


def test_a_two_stage_branch_gives_way_to_its_leaves():
    tree = tree_selecting([1])
    tree.nodes["root.2.1"] = Node("root.2.1", (0,), True, object())
    assert "take its place" in selection_reason(tree, tree.nodes["root.2"], TWO_STAGE)
