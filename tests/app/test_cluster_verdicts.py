import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from hdpm_app.state.workspace import Page
from hdpm_core.data.editing.verdicts import Verdict
from hdpm_core.model.tree import ROOT_ID
from tests.app.user import LEFT

ROWS = (0, 2, 5)


@pytest.fixture
def examples(user, trained):
    """Those of the root, with three selected by Ctrl and a click."""
    user.open(trained.folder)
    examples = user.window.train.node_panel.examples
    grid = examples.grid
    for row in ROWS:
        point = grid.visualRect(grid.model().index(row, 0)).center()
        QTest.mouseClick(grid.viewport(), LEFT, Qt.KeyboardModifier.ControlModifier, point)
    assert examples.heading.text().startswith("3 of ") and grid.hasFocus()
    return examples


def samples_at(trained, rows):
    tree = trained.trees["fish"]
    return [tree.samples[tree.nodes[ROOT_ID].members[row]] for row in rows]


def labels_in(dataset):
    return {(image.name, label.box): label for image in dataset.images for label in image.labels}


def rows_marked(examples, mark):
    return tuple(row for row in range(examples.grid.count()) if mark in dict(examples.describe(row).badges))


@pytest.mark.parametrize(("key", "mark"), [("K", "kept"), ("X", "difficult"), ("E", "excluded")])
def test_mark_several_examples_with_one_key_and_undo_it(user, trained, examples, key, mark):
    before = labels_in(user.workspace.dataset)
    user.press(key)
    after = labels_in(user.workspace.dataset)
    changed = {place for place in before if after[place] != before[place]}
    assert changed == {(sample.image, sample.box) for sample in samples_at(trained, ROWS)}
    assert all(getattr(after[place], mark) for place in changed) and rows_marked(examples, mark) == ROWS
    user.press("Ctrl+Z")
    assert labels_in(user.workspace.dataset) == before and not rows_marked(examples, mark)
    assert user.window.page == Page.TRAIN


def test_deleting_twice_takes_no_other_box(user, trained, examples):
    before = labels_in(user.workspace.dataset)
    for _ in range(2):
        user.click(examples.verdicts[Verdict.DELETE])
    gone = before.keys() - labels_in(user.workspace.dataset).keys()
    assert gone == {(sample.image, sample.box) for sample in samples_at(trained, ROWS)}
    assert rows_marked(examples, "deleted") == ROWS
    user.press("Ctrl+Z")
    assert labels_in(user.workspace.dataset) == before


def test_keys_pressed_in_the_tree_judge_nothing(user, examples):
    view = user.window.train.tree_view
    user.click_card(view, ROOT_ID)
    user.press("Del", "X")
    assert not user.workspace.editing.done


def test_open_an_example_in_the_editor(user, trained, examples, qtbot):
    (sample,) = samples_at(trained, ROWS[-1:])
    with qtbot.waitSignal(user.workspace.edit_wanted) as wanted:
        user.press("Return")
    assert wanted.args == [sample.image, sample.box]
