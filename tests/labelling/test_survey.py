"""Which finds go to a leaf, which make a new branch, and which photos are to be labelled for them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Curation, Dataset, ImageRecord
from hdpm_core.labelling.survey import Branch, Find, Survey, images_to_survey
from hdpm_core.labelling.surveying import ClassLooks
from hdpm_core.model.tree import LABELLED_ID, NEW_ID, ROOT_ID, Node, Sample, Tree
from hdpm_core.ops.detections import Detection
from hdpm_core.ops.similarity import l2_normalised

BOX = Box(0, 0, 9, 9)


def find(name, score=0.9, group=""):
    image = ImageRecord(name, Path(name), 20, 20, (), labelled=False, split="train", group=group)
    return Find(image, Detection("cat", score, BOX, ROOT_ID, ()))


def names(finds):
    return [each.image.name for each in finds]


def test_known_looks_join_their_leaves_and_each_other_look_makes_a_branch():
    rng = np.random.default_rng(0)

    def look(kind):
        return l2_normalised(np.eye(64)[kind] + 0.05 * rng.normal(size=64))

    known = ClassLooks(
        np.array([look(n // 6) for n in range(12)]), 6 * ["root.1"] + 6 * ["root.2"], range(12)
    )
    for name, kind, score in [
        *(("first", 0, 0.6), ("surer", 0, 0.9), ("doubted", 0, 0.2), ("second", 1, 0.8)),
        *(("alone", 2, 0.9), ("rare", 3, 0.1), ("rare too", 3, 0.1)),
    ]:
        known.add(find(name, score), look(kind))
    found = {branch.node_id: names(branch.finds) for branch in known.branches("cat", threshold=0.4)}
    assert sorted(found.pop("root.new.1")) == ["rare", "rare too"]
    assert found == {"root.1": ["surer", "first"], "root.2": ["second"], "root.new.2": ["alone"]}


def test_the_new_branches_take_turns_and_no_scene_is_asked_for_twice():
    survey = Survey(
        (
            Branch(
                "cat",
                "root.new.1",
                (find("a", group="x"), find("copy of a", group="x"), find("b"), find("c")),
            ),
            Branch("cat", "root.new.2", (find("a", group="x"), find("d"))),
            Branch("cat", "root.1", (find("known"),)),
        )
    )
    assert names(survey.to_label(3)) == ["a", "d", "b"]
    assert names(survey.to_label(9)) == ["a", "d", "b", "c"]
    assert names(survey.within("cat", ROOT_ID)) == ["known"] and not survey.within("dog", NEW_ID)


def test_a_grafted_tree_keeps_a_card_for_its_labelled_boxes():
    sample = Sample("own", Path("own"), True, "key", BOX, held_out=False)
    tree = Tree("cat", (sample,), {ROOT_ID: Node(ROOT_ID, (0,), True)})
    survey = Survey(
        (Branch("cat", "root.new.3", (find("a"), find("b"))), Branch("dog", "root.new.1", (find("c"),)))
    )
    grafted = survey.grafted(tree)
    shown = {name: [grafted.samples[i].image for i in node.members] for name, node in grafted.nodes.items()}
    assert shown == {ROOT_ID: ["own"], LABELLED_ID: ["own"], NEW_ID: ["a", "b"], "root.new.3": ["a", "b"]}
    assert Survey().grafted(tree) is tree


def test_only_photos_that_may_be_trained_on_are_searched():
    wanted, tested, copy, finished, removed = (find(name).image for name in "abcde")
    images = (
        wanted,
        replace(tested, split="test", group="x"),
        replace(copy, group="x"),
        replace(finished, complete_for=frozenset(["cat"])),
        replace(removed, curation=Curation(removed=True)),
    )
    assert images_to_survey(Dataset(Path("root"), images, ()), ["cat"]) == [wanted]
