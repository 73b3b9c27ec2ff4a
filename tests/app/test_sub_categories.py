"""Naming a sub-category, and making it a class."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from hdpm_app.cli.tree import tree as tree_command
from hdpm_app.state.regrouping import splitting_off
from hdpm_app.views.train.picker import Picker
from hdpm_app.widgets import dialogs
from hdpm_core.backbones.weights import DINOV2
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.dpm.training.ablation import SampleStatus
from hdpm_core.data.boxes import iou
from hdpm_core.data.opening import open_dataset
from hdpm_core.labelling.surveying import surveys
from hdpm_core.model.tree import ROOT_ID, Node
from hdpm_core.report.hierarchy import sub_categories
from hdpm_core.runs.run_folder import load_run, name_node
from hdpm_core.two_stage.trees.node_fit import RoiFit
from tests.app.user import write_pets

NAME = "<b>eels</b> & “co”"


@pytest.fixture
def folder(trained, reef, tmp_path):
    """A copy of the run, on a copy of its dataset."""
    folder = shutil.copytree(trained.folder, tmp_path / "run")
    header = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(header | {"dataset": str(reef)}))
    return folder


@pytest.fixture
def leaf(trained):
    tree = trained.trees["fish"]
    return max((n for n in tree.nodes.values() if not tree.children(n.id)), key=lambda n: len(n.members))


def choose(user, folder, node):
    user.open(folder)
    user.window.train.tree_view.choose(node.id)
    return user.window.train.node_panel


def members_of(trained, node):
    return {(each.image, each.box) for each in map(trained.trees["fish"].samples.__getitem__, node.members)}


def boxes_of(dataset, name):
    return {(each.name, own.box) for each in dataset.images for own in each.labels if own.class_name == name}


def test_a_name_is_kept_with_the_run_as_text_and_can_be_taken_away(user, folder, leaf):
    panel, before = choose(user, folder, leaf), (folder / "model.hdpm").read_bytes()
    user.workspace.training.name_node("fish", leaf.id, f" {NAME}\n")
    assert panel.title.text() == user.window.train.tree_view.cards[leaf.id].title == NAME
    assert load_run(folder).trees["fish"].names == {leaf.id: NAME}
    with user.answering(" "):
        user.click(panel.group.name)
    assert (
        panel.title.text() == load_run(folder).trees["fish"].title(leaf.id)
        and not load_run(folder).trees["fish"].names
    )
    assert (folder / "model.hdpm").read_bytes() == before


def test_a_name_reaches_the_tree_command_and_the_report_as_text(folder, leaf, capsys):
    name_node(folder, "fish", leaf.id, NAME)
    tree_command(folder)
    assert NAME in capsys.readouterr().out
    tree_command(folder, as_json=True)
    names = {node["id"]: node["name"] for node in json.loads(capsys.readouterr().out)["fish"]}
    assert (names[leaf.id], names[ROOT_ID]) == (NAME, None)
    parts = list(sub_categories(load_run(folder).trees["fish"], "fish", 1, Monitor()))
    assert any(NAME in "".join(part.itertext()) for part in parts)


def test_damaged_names_are_refused_in_words(folder):
    (folder / "class-1" / "names.json").write_text('{"root.1": 3}')
    with pytest.raises(HdpmError, match=r"names\.json"):
        load_run(folder)


def test_a_group_becomes_a_class_with_its_like_in_the_test_split(user, trained, folder, leaf, monkeypatch):
    panel, editing = choose(user, folder, leaf), user.workspace.editing
    before, members = editing.dataset, members_of(trained, leaf)
    monkeypatch.setattr(dialogs, "ask_class", lambda *_: "snapper")
    user.click(panel.group.make_class)
    user.wait_until_idle()
    picker = user.window.findChild(Picker)
    assert picker.grid.count() == before.class_counts()["fish"] - len(trained.trees["fish"].samples)
    assert all(each.image.split != "test" for each in picker.picked)
    picker.grid.choose_several([0, 1], 0)
    picked = {(each.image.name, each.label.box) for each in picker.picked}
    assert 0 < len(picked) < picker.grid.count() and editing.dataset is before
    user.click(picker.confirm)
    after = editing.dataset
    assert boxes_of(after, "snapper") == members | picked
    assert boxes_of(after, "fish") == boxes_of(before, "fish") - members - picked
    assert all(image.is_complete_for("snapper") and image.is_complete_for("fish") for image in after.images)
    assert user.window.train.setup.classes.ticked == ("fish", "snapper")
    editing.undo()
    assert editing.dataset.class_counts() == before.class_counts()
    editing.redo()
    editing.save()
    user.wait_until_idle()
    saved = open_dataset(before.root)
    assert boxes_of(saved, "snapper") == members | picked
    assert all(image.is_complete_for("snapper") for image in saved.images)


def test_a_class_split_off_is_complete_only_where_the_old_one_was(user, tmp_path):
    pets = write_pets(tmp_path / "pets")
    for name in "cd":
        (pets / f"{name}.xml").unlink()
    user.open(pets)
    editing = user.workspace.editing
    editing.set_complete("c.png" if "c.png" in editing.dataset else "c", "cat", True)
    first = editing.dataset.images[0]
    editing.apply(
        "new class", splitting_off(editing.dataset, "cat", "lynx", {(first.name, first.labels[0].key)})
    )
    assert editing.dataset.class_counts() == {"cat": 2, "dog": 1, "lynx": 1}
    for name in ("cat", "lynx"):
        assert [image.is_complete_for(name) for image in editing.dataset.images] == [True, True, True, False]


def test_a_hog_run_offers_the_weights_with_which_to_search_unlabelled_photos(user, reef, folder, leaf):
    choose(user, folder, leaf)
    assert not user.window.train.survey_bar.isVisible()
    for file in reef.glob("Annotations/test-*"):
        file.unlink()
    (reef / "ImageSets" / "Main" / "test.txt").unlink()
    choose(user, folder, leaf)
    wanted, workspace = [], user.workspace
    workspace.weights_wanted.disconnect()
    workspace.weights_wanted.connect(lambda _, weights, __: wanted.extend(weights))
    user.click(user.window.train.survey_bar.search)
    assert DINOV2 in wanted and not workspace.surveying.survey.searched


def test_a_hog_run_finds_its_leaves_look_alikes(weights, trained):
    photos = open_dataset(trained.dataset_path).split("test")[:3]
    blank = [replace(image, labels=(), labelled=False, split="train") for image in photos]
    *_, survey = surveys(trained.model, trained.trees, blank, Monitor())
    truth, finds = {image.name: image.labels for image in photos}, survey.within("fish", ROOT_ID)
    hits = [any(iou(found.box, label.box) > 0.5 for label in truth[image.name]) for image, found in finds]
    assert sum(hits) > len(hits) / 2


def test_change_the_class_of_a_selection(user, trained, folder, leaf):
    examples = choose(user, folder, leaf).examples
    examples.grid.choose_several([0, 2], 0)
    with user.answering("eel"):
        user.click(examples.relabel)
    chosen = replace(leaf, members=(leaf.members[0], leaf.members[2]))
    assert boxes_of(user.workspace.dataset, "eel") == members_of(trained, chosen)
    user.workspace.editing.undo()
    assert not boxes_of(user.workspace.dataset, "eel")


@pytest.mark.parametrize("left_at_the_root", [True, False])
def test_a_click_on_the_outliers_lists_them_alone(user, trained, left_at_the_root):
    tree = trained.trees["fish"]
    root = tree.nodes[ROOT_ID]
    log = root.fit.sample_log.copy()
    log["selective"], log["fate"][log["sample"] % 5 == 0] = True, SampleStatus.ABLATED
    root = replace(root, fit=replace(root.fit, sample_log=log))
    nodes, ablated = {ROOT_ID: root}, root.fit.ablated
    if left_at_the_root:  # as in a two-stage tree
        fit = RoiFit.of(90.0, root.fit.fitted_margins, np.isin(range(len(tree.samples)), list(ablated)))
        rest = tuple(index for index in root.members if index not in ablated)
        nodes = {ROOT_ID: replace(root, fit=fit)} | {
            f"root.{n + 1}": Node(f"root.{n + 1}", rest[n::2], False) for n in range(2)
        }
    user.open(trained.folder)
    user.workspace.training.show(replace(trained, trees={"fish": replace(tree, nodes=nodes)}))
    view, examples = user.window.train.tree_view, user.window.train.node_panel.examples
    user.click(view, view.outlier_areas[ROOT_ID].center().toPoint())
    shown = [examples.describe(row).picture.box for row in range(examples.grid.count())]
    worst_first = sorted(sorted(ablated), key=root.fit.fitted_margins.__getitem__)
    assert ablated and shown == [tree.samples[index].box for index in worst_first]
    user.click(examples.only_outliers)
    assert examples.grid.count() == len(root.members)
