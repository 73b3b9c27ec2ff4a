"""Trees on made-up descriptions, whose kinds are known."""

from types import SimpleNamespace

import numpy as np
import pytest

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Label
from hdpm_core.model.events import NodeDone, SelectionMade, SplitMade
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import ROOT_ID, Node, Sample, Tree
from hdpm_core.two_stage.calibration import (
    NOTHING_MATCHED,
    CandidatePool,
    calibrated_roots,
    usual_decision,
    with_offsets,
)
from hdpm_core.two_stage.data.views import LabelledViews, View
from hdpm_core.two_stage.networks.box_head import Candidates
from hdpm_core.two_stage.trees import clustering as vsn
from hdpm_core.two_stage.trees.embeddings import box_embeddings
from hdpm_core.two_stage.trees.latent_svm import Described
from hdpm_core.two_stage.trees.node_fit import RoiFit
from hdpm_core.two_stage.trees.roi_dpm import BYTE_SPREAD, describe
from hdpm_core.two_stage.trees.roi_table import Kind
from hdpm_core.two_stage.trees.selection import RootedTree
from hdpm_core.two_stage.trees.sketch import Sketch
from hdpm_core.two_stage.trees.splitting import ClassProblem

RECIPE = Settings().recipe
CHANNELS = RECIPE.architecture.channels
BOXES = np.array([[0, 0, 4, 4], [6, 0, 10, 4]], np.float32)  # in every image: the object, and background


def random_maps(rng):
    shapes = (6, 8, CHANNELS[0]), (12, 16, CHANNELS[1])
    return FeatureMaps(*(rng.integers(-40, 40, shape, np.int8) for shape in shapes), None)


def looks_of(kinds, rng):
    return vsn.Similarity(np.float32(np.eye(32)[kinds] + 0.1 * rng.standard_normal((len(kinds), 32))))


def grown(kinds, strengths, logits=None, ablated=(), validates=True, max_depth=8):
    """An image for each of the kinds. A kind's strength is how much its objects stand out from noise."""
    rng, count = np.random.default_rng(0), len(kinds)
    maps, logits = random_maps(rng), np.zeros((count, 2)) if logits is None else logits
    roots, fine = (
        rng.standard_normal((count, 2, *each.shape[1:]), np.float32)
        for each in describe(RECIPE.architecture.dpm, maps, BOXES)
    )
    roots[:, 0] += (rng.standard_normal((len(strengths), roots.shape[2])) * np.c_[strengths])[kinds]
    rows = [0, 1, 0]  # both candidates, and the true box
    described = ((BYTE_SPREAD * each[:, rows]).clip(-127, 127).astype(np.int8) for each in (roots, fine))
    on_object, images = np.tile([True, False, True], count), np.repeat(np.arange(count), 3)
    table = SimpleNamespace(
        described=Described(*(np.ascontiguousarray(np.concatenate(each)) for each in described)),
        kinds=np.tile([Kind.CANDIDATE, Kind.CANDIDATE, Kind.TRUTH], count),
        images=images,
        objects=np.where(on_object, images, -1),
        ious=1.0 * on_object,
        background=~on_object[:, None],
        logits=logits[:, rows].reshape(-1, 1),
    )
    folds = np.arange(count) % RECIPE.data.folds if validates else None
    problem = ClassProblem(
        RECIPE, table, 0, np.zeros(count, int), np.isin(np.arange(count), ablated), folds, seed=0
    )
    labelled = [LabelledViews((View(maps, BOXES[:1]),), np.zeros(1, int), np.ones(1, bool))] * count
    found = [Candidates(BOXES, np.float32(own[:, None]), np.ones(2, np.float32)) for own in logits]
    looks, scoring, decision = (
        looks_of(kinds, rng),
        CandidatePool(labelled, found),
        usual_decision(RECIPE, labelled),
    )
    rooted, judged = (
        RootedTree(
            Settings(max_depth=max_depth),
            Tree("thing", (), {}, validation_images=("digest",) * validates),
            problem,
            looks,
            problem.root(looks),
        ),
        NOTHING_MATCHED,
    )
    if validates:
        margins = [scoring.margins(problem.candidates, [rooted.root.margins])]
        decision = calibrated_roots(
            RECIPE.calibration, decision, scoring.match(scoring.detect(decision, margins))
        )
        (judged,) = scoring.match(scoring.detect(decision, margins))
    events = []
    detector = rooted.grow(scoring, decision, judged, Monitor(events.append))
    (final,) = scoring.match(scoring.detect(with_offsets(decision, [detector.offsets]), [detector.margins]))
    return SimpleNamespace(tree=detector.tree, root=rooted.root, events=events, by_root=judged, by_tree=final)


def leaves(tree):
    return [node for node in tree.nodes.values() if not tree.children(node.id)]


@pytest.mark.parametrize("most_clustered", [1500, 200])
def test_a_rare_look_gets_a_group_of_its_own(monkeypatch, most_clustered):
    monkeypatch.setattr(vsn, "_MOST_CLUSTERED", most_clustered)
    rng = np.random.default_rng(0)
    kinds = rng.permutation(np.repeat(range(5), [200, 60, 24, 20, 20]))
    members = np.arange(4, len(kinds))
    partitions = looks_of(kinds, rng).partitions(members, RECIPE.trees)
    assert not partitions[:, :4].any()
    groups = [
        kinds[members][partitions[-1, members] == label] for label in np.unique(partitions[-1, members])
    ]
    assert all(len(set(group)) == 1 for group in groups)
    assert sorted(np.concatenate(vsn.split(partitions, members, 4))) == members.tolist()


def test_identical_boxes_are_grouped_without_losing_any():
    members = np.arange(90)
    partitions = vsn.Similarity(np.ones((90, 8), np.float32)).partitions(members, RECIPE.trees)
    assert sorted(np.concatenate(vsn.split(partitions, members, 4))) == members.tolist()


def test_a_look_is_the_same_on_mirrored_maps():
    maps, gains = random_maps(np.random.default_rng(0)), np.ones(CHANNELS[0], np.float32)
    mirrored = FeatureMaps(*(np.ascontiguousarray(each[:, ::-1]) for each in maps[:2]), None)
    look, other = box_embeddings(maps, np.array([[3.0, 2, 9, 8], [7, 2, 13, 8]]), gains)
    np.testing.assert_allclose(
        box_embeddings(mirrored, np.array([[7.0, 2, 13, 8]]), gains)[0], look, atol=1e-5
    )
    assert np.abs(look - other).max() > 0.01


def test_out_of_fold_margins_know_nothing_of_their_own_boxes():
    """On pure noise every model fits its examples, and a leak would part objects from background."""
    result = grown(np.zeros(200, int), [0.0])
    on_objects, on_background = result.root.margins.reshape(-1, 2).T
    assert abs(np.mean(on_objects[:, None] > on_background) - 0.5) < 0.1
    margins = [(leaf.fit.fitted_margins, list(leaf.members)) for leaf in leaves(result.tree)]
    assert np.mean([each[own].mean() - each.mean() for each, own in margins]) < 0.05


def test_the_tree_grows_live_and_the_look_that_the_root_misses_is_its_tail():
    kinds = np.repeat([0, 1, 2], [70, 50, 12])
    result = grown(kinds, [0.6, 0.6, 0.0], ablated=[3])
    tree, events = result.tree, result.events
    assert set(tree.nodes["root.tail"].members) == set(np.flatnonzero(kinds == 2))
    assert sorted(i for leaf in leaves(tree) for i in leaf.members) == [i for i in range(132) if i != 3]
    assert tree.nodes[ROOT_ID].fit.ablated == {3}
    assert tree.found_share(tree.nodes["root.head"]) > 0.95 > 0.6 > tree.found_share(tree.nodes["root.tail"])
    assert tree.weakest_leaf is tree.nodes["root.tail"]
    assert len(set(map(tree.title, tree.nodes))) == len(tree.nodes)
    assert set(tree.selection.node_ids[1:]) <= {leaf.id for leaf in leaves(tree)}
    assert [type(each) for each in events] == [NodeDone, *[SplitMade] * (len(events) - 2), SelectionMade]
    sizes = [len(each.tree.nodes) for each in events[:-1]]
    assert sizes[:2] == [1, 3] and len(set(sizes)) == len(sizes) > 2


def test_a_leaf_lifts_a_rare_look_that_the_head_underrates():
    kinds, rng = np.repeat([0, 1], [160, 24]), np.random.default_rng(1)
    logits = np.column_stack([np.where(kinds, -3, 2), np.full(len(kinds), -1)]) + rng.standard_normal(
        (184, 2)
    )
    result = grown(kinds, [0.2, 0.2], logits)
    assert result.by_tree.curve().ap > result.by_root.curve().ap + 0.3
    assert result.tree.selection.validation_aps[-1] == pytest.approx(result.by_tree.curve().ap, abs=0.01)


@pytest.mark.parametrize(("count", "max_depth", "depth"), [(1, 8, 1), (140, 1, 1), (140, 2, 2), (140, 8, 3)])
def test_with_nothing_held_out_every_leaf_is_selected(count, max_depth, depth):
    tree = grown(np.arange(count) % 7, [0.6] * 7, validates=False, max_depth=max_depth).tree
    assert max(node.depth for node in tree.nodes.values()) == depth
    assert set(tree.selection.node_ids) == {ROOT_ID, *(leaf.id for leaf in leaves(tree))}
    assert tree.nodes[ROOT_ID].fit.fitted_margins.min() > -0.9


def test_the_sketch_of_a_tree_grows_with_the_images_seen(maps):
    left, right = [0, 0, 5, 9], [8, 0, 13, 9]
    image = LabelledViews((View(maps, np.float32([left, right])),), np.zeros(2, int), np.ones(1, bool))
    samples = tuple(Sample(str(n // 2), None, True, str(n), None, False) for n in range(100))
    root, events = Node(ROOT_ID, tuple(range(100)), True), []
    job = SimpleNamespace(recipe=RECIPE, settings=Settings(), monitor=Monitor(events.append))
    sketch = Sketch(job, [Tree("a", samples, {ROOT_ID: root})])
    for number in range(50):
        labels = [Label(str(key), "a", None) for key in (2 * number, 2 * number + 1)]
        sketch.add(SimpleNamespace(name=str(number), labels=labels), image, np.ones(384, np.float32))
    placed = [sorted(i for leaf in leaves(event.tree) for i in leaf.members) for event in events]
    assert placed == [list(range(count)) for count in (40, 56, 80, 100)]
    assert [{i % 2 for i in leaf.members} for leaf in leaves(events[0].tree)] in ([{0}, {1}], [{1}, {0}])


def test_a_root_that_has_learnt_too_little_gives_no_recall():
    def recall(*margins):
        return RoiFit.of(0.0, np.float32(margins), np.zeros(len(margins), bool)).recall((0, 1))

    assert recall(-1, 1, 1, 1, -1) == 0.5 and recall(-1, -1, 1, 1, 1) == 0
    assert recall(-1, -1, -1, -1, 1) is None
