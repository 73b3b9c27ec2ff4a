"""Going on from an earlier fit: while the user labels, and after corrections."""

from dataclasses import replace

import numpy as np
import pytest

import hdpm_core as hdpm
from hdpm_core.backbones.store import MemoryStore
from hdpm_core.model.fitting import FitJob, FitState, TrainingData
from hdpm_core.model.model import DetectOptions
from hdpm_core.ops.boxes import box_iou
from hdpm_core.runs.fit import fit
from hdpm_core.two_stage.data.preparation import prepare
from hdpm_core.two_stage.data.views import LabelledViews, View
from hdpm_core.two_stage.history import HeadHistory
from hdpm_core.two_stage.networks.box_head import BoxHead, Candidates
from hdpm_core.two_stage.networks.proposal_network import BOX_OUTPUTS
from hdpm_core.two_stage.networks.warm_start import carried_over
from hdpm_core.two_stage.recipe import TwoStageRecipe
from hdpm_core.two_stage.trees.candidates import find_candidates
from hdpm_core.two_stage.trees.roi_table import RoiTable
from tests.two_stage.shapes import CLASSES, draw, write_shapes


def test_a_class_keeps_its_weights_when_others_come_and_go():
    rngs, architecture = np.random.default_rng(0).spawn(2), TwoStageRecipe().architecture
    earlier, fresh = (BoxHead.new(architecture, count, rngs).proposals.parameters for count in (3, 2))
    swap = np.eye(len(earlier["tokens"]), dtype=np.float32)[::-1]
    carried = carried_over(earlier, fresh, ["ant", "bee", "cat"], ["cat", "dog"], [swap])
    np.testing.assert_array_equal(carried["output"][:, :-1], earlier["output"][:, [*range(BOX_OUTPUTS), -1]])
    np.testing.assert_array_equal(carried["output"][:, -1], fresh["output"][:, -1])
    np.testing.assert_array_equal(carried["tokens"], earlier["tokens"][::-1])
    assert not any(np.shares_memory(carried[name], earlier[name]) for name in earlier)


def test_live_updates_learn_from_one_box_on_and_take_in_a_new_class(weights, tmp_path):
    images, store, monitor = list(write_shapes(tmp_path).training_images())[:2], MemoryStore(), hdpm.Monitor()
    state = None
    for lessons, names in (
        ([replace(images[0], labels=images[0].labels[:1], complete_for=frozenset())], CLASSES[:1]),
        (images, CLASSES),
        (images, CLASSES),
    ):
        state = fit(
            TrainingData.of(lessons, names, monitor), hdpm.Settings.live(), store=store, warm_start=state
        )
    image, boxes = draw(100)
    found = state.model.predict(image, DetectOptions(min_score=0))
    for name, box in zip(CLASSES, boxes, strict=True):
        assert box_iou(found.of_class(name).xyxy[:1], box[None]) > 0.7


def test_training_again_goes_on_from_the_heads_and_spares_the_folds_until_enough_has_changed(
    two_stage, weights, tmp_path
):
    def train_again(run, corrections):
        corrected = {each.name for each in two_stage.dataset.training_images()[:corrections]}
        images = (
            replace(each, labels=each.labels[:-1]) if each.name in corrected else each
            for each in two_stage.dataset.images
        )
        changed, out = replace(two_stage.dataset, images=tuple(images)), tmp_path / str(corrections)
        again = hdpm.train(changed, names, out, run.header.settings, start_from=run.folder)
        return again, HeadHistory.read(out, again.model)

    def likeness(old, new):
        return np.corrcoef(
            old.proposals.parameters["tokens"].ravel(), new.proposals.parameters["tokens"].ravel()
        )[0, 1]

    names = two_stage.run.model.class_names
    before = HeadHistory.read(two_stage.run.folder, two_stage.run.model)
    second, kept = train_again(two_stage.run, 1)
    assert kept.folds == before.folds and len(kept.labels.items() - before.labels.items()) == 1
    assert 0.9 < likeness(two_stage.run.model.head, second.model.head) < 0.9999
    assert min(map(likeness, before.fold_heads, kept.fold_heads)) == pytest.approx(1)

    _, renewed = train_again(second, 4)  # with the first, more than 15% of the images
    assert renewed.folds == before.folds and renewed.stale == 0
    assert all(0.9 < each < 0.99999 for each in map(likeness, before.fold_heads, renewed.fold_heads))


def test_the_candidates_of_the_same_heads_are_found_once(two_stage, weights, monkeypatch):
    run, monitor = two_stage.run, hdpm.Monitor()
    names, fold_heads = run.model.class_names, HeadHistory.read(run.folder, run.model).fold_heads
    given = TrainingData.of(two_stage.dataset.training_images()[:8], names, monitor)
    job = FitJob(given, run.header.settings, monitor, MemoryStore(), FitState(), FitState(), False, None)
    data = prepare(job, list(given.records), names, replace(run.model.scale, side=112))
    first = find_candidates(job, data, fold_heads, np.inf)
    monkeypatch.setattr(BoxHead, "session", None)
    again = find_candidates(job, data, fold_heads, np.inf)
    assert all(len(each.boxes) for each in first)
    np.testing.assert_equal([*map(vars, again)], [*map(vars, first)])
    with pytest.raises(TypeError):
        find_candidates(job, data, fold_heads[::-1], np.inf)


@pytest.mark.parametrize("dismissed", [False, True])
def test_a_dismissal_is_background_for_its_class_alone_in_an_unfinished_image(maps, dismissed):
    boxes = np.array([[0, 0, 4, 4], [8, 4, 13, 9]], np.float32)
    image = LabelledViews(
        (View(maps, boxes[:0]),), np.zeros(0, int), np.zeros(2, bool), ((1, boxes[0]),) * dismissed
    )
    table = RoiTable.of(
        TwoStageRecipe(), image, 0, 0, Candidates(boxes, np.zeros((2, 2), np.float32), np.ones(2))
    )
    assert table.background.tolist() == [[False, dismissed], [False, False]]
