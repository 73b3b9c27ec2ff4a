"""The audit on made-up evidence: a box's descriptor is that of the object under it, times their IoU."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from hdpm_core.audit import probe
from hdpm_core.audit.ablation import ablate
from hdpm_core.audit.audit_file import read_audit, write_audit
from hdpm_core.audit.auditor import LabelAudit, audit_labels, audit_missing
from hdpm_core.audit.evidence import CandidateBoxes, Evidence, ImageLabels, Measurements, boxes_to_check
from hdpm_core.audit.mistakes import FINDING, Mistake
from hdpm_core.audit.mixture import Cases, Tail, fit_mixture, posterior
from hdpm_core.audit.planted_errors import plant_errors
from hdpm_core.base.archive import read_archive, write_archive
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.targets import IGNORE
from hdpm_core.ops.boxes import box_ioa, box_iou

IMAGES, WIDTH = 60, 48
OBJECTS = np.float32([[4, 4, 14, 14], [24, 4, 34, 14], [44, 4, 54, 14]])
CLASSES = np.array([0, 1, 2])
RARE = range(50, 56)  # the images whose first object has another look, which the head misses
# Images that lack their first label, on whose object the folds' heads have no candidate, or the final one.
OVERLOOKED, LEARNT_BY_HEART = (3, 7), (11, 15)
PLANTED = {
    Mistake.SHIFTED: ([[8, 6, 18, 16], *OBJECTS[1:]], CLASSES),
    Mistake.STRAY: ([[20, 26, 30, 36], *OBJECTS], [0, *CLASSES]),
    Mistake.MISNAMED: (OBJECTS, [2, 1, 2]),
    Mistake.MISSING: (OBJECTS[1:], CLASSES[1:]),
}


def labelled(boxes=OBJECTS, classes=CLASSES):
    return ImageLabels(
        np.float32(boxes).reshape(-1, 4), np.array(classes, int), np.ones(3, bool), np.array([60, 40])
    )


def examine(image, number, *errors, signal=1.0, final=False):
    rng = np.random.default_rng([number, final])
    embeddings = 6 * signal * np.eye(WIDTH)[[3 if number in RARE else 0, 1, 2]]

    def descriptors(boxes):
        return box_iou(boxes, OBJECTS) @ embeddings + 0.7 * rng.standard_normal((len(boxes), WIDTH))

    corners = rng.random((12, 2)) * (50, 30)
    boxes = np.vstack([OBJECTS + rng.normal(0, 0.4, (3, 4)), np.hstack([corners, corners + 10])])
    if number in (LEARNT_BY_HEART if final else OVERLOOKED):
        boxes = boxes[1:]
    logits = 6 * signal * box_iou(boxes, OBJECTS) ** 2 * [number not in RARE, 1, 1]
    logits = logits - 4 + rng.standard_normal(logits.shape)
    checked = boxes_to_check(image, *errors)
    refined = checked["box"] + rng.normal(0, 0.3, checked["box"].shape)
    found = CandidateBoxes(boxes, logits, np.ones((len(boxes), 1)), descriptors(boxes))
    return Evidence(
        image, found, checked, Measurements(refined, np.zeros((len(checked), 1)), descriptors(checked["box"]))
    )


@cache
def audited(planted=0, signal=1.0):
    """So many images get each kind of mistake, in turn."""
    images = [labelled(*each) for each in PLANTED.values()] * planted
    images += [labelled()] * (IMAGES - len(images))

    def evidence(number, errors):
        return examine(images[number], number, errors, signal=signal)

    def search(number):
        return examine(images[number], number, signal=signal, final=True).candidates

    first = audit_labels(images, evidence, np.arange(IMAGES), ~np.eye(3, dtype=bool), 0, Monitor(), "")
    descriptors = [each.measured.descriptors for each in first.evidence]
    ablated = ablate(images, first.findings, descriptors, np.arange(IMAGES))
    return *audit_missing(first, search, Monitor(), ""), ablated


def worst(findings):
    return findings[findings["log_odds"].argmax()]


def test_each_kind_of_mistake_is_found_and_named_and_only_wrong_labels_are_ablated():
    _, findings, ablated = audited(planted=8)
    for kind, rows in zip(list(PLANTED) * 8, findings, strict=False):
        row = worst(rows)
        assert (row["mistake"], row["label"]) == (kind, -(kind == Mistake.MISSING))
        if kind != Mistake.STRAY:
            assert box_iou(row["proposed_box"][None], OBJECTS[:1]) > 0.7 and row["proposed_class"] == 0
    wrong = np.cumsum([0, *[3, 4, 3, 2] * 8])[:-1].reshape(8, 4)[:, :3]
    assert set(np.flatnonzero(ablated)) <= set(wrong.ravel()) and ablated.sum() >= 18


def test_clean_labels_stay_and_so_does_a_rare_look():
    _, findings, ablated = audited()
    assert not ablated.any() and max(worst(rows)["log_odds"] for rows in findings) < 0
    assert all(audited(planted=8)[1][number]["log_odds"][0] < 0 for number in RARE)  # also among mistakes


@pytest.mark.parametrize("signal", [0, 0.1])
def test_what_the_models_cannot_tell_apart_is_no_evidence(signal):
    assert audited(signal=signal)[2].mean() < 0.1


def test_a_stored_auditor_judges_new_images(tmp_path):
    auditor, findings, _ = audited(planted=8)
    write_audit(tmp_path / "audit", LabelAudit(("a", "b", "c"), auditor, {("0", "aa"): findings[0]}))
    stored = read_audit(tmp_path / "audit")
    assert stored.findings["0", "aa"].tobytes() == findings[0].tobytes()

    def judged(image):
        return stored.auditor.findings(examine(image, 100))

    assert [worst(judged(labelled(*each)))["mistake"] for each in PLANTED.values()] == list(PLANTED)
    empty = judged(labelled([], []))
    assert sorted(empty["class"][np.argsort(-empty["log_odds"])[:3]]) == [0, 1, 2]
    assert worst(judged(labelled(classes=[IGNORE, 1, 2])))["log_odds"] < -3
    assert len(judged(replace(labelled([], []), complete=np.zeros(3, bool)))) == 0

    header, arrays = read_archive(tmp_path / "audit")
    write_archive(tmp_path / "audit", header | {"classes": ["a"]}, arrays)
    with pytest.raises(HdpmError, match="do not agree"):
        read_audit(tmp_path / "audit")


@pytest.mark.parametrize(
    ("images", "crowd", "suspects", "ablated"),
    [(12, 1, 2, 2), (8, 1, 2, 0), (12, 1, 7, 0), (12, 5, 2, 2), (12, 5, 5, 0)],
)
def test_a_class_or_a_crowd_that_the_models_hardly_know_is_not_ablated(images, crowd, suspects, ablated):
    rows = np.zeros(images * crowd, FINDING)
    rows["label"], rows["log_odds"] = np.arange(len(rows)) % crowd, np.where(range(len(rows)), -5, 5)
    rows["log_odds"][:suspects] = 5
    image = labelled(OBJECTS[[0] * crowd], [0] * crowd)
    descriptors = [np.zeros((crowd, 1))] * images
    assert ablate([image] * images, np.split(rows, images), descriptors, np.arange(images)).sum() == ablated


def test_a_box_like_another_class_stays_if_its_look_has_its_name_in_another_image():
    """Labels 0, 1 and 2 of class 0 all lie amid class 1, but only the first two are like each other."""
    rng, rows = np.random.default_rng(0), np.zeros(40, FINDING)
    rows["class"], rows["mistake"] = np.arange(40) >= 20, Mistake.MISNAMED
    rows["log_odds"] = np.where(np.arange(40) < 3, 5, -5)
    descriptors = np.eye(30)[np.where(np.arange(40) < 3, 1, rows["class"])] + rng.normal(0, 0.05, (40, 30))
    descriptors[:2, 2] += 1
    descriptors[2, 3] += 1
    images = [labelled(OBJECTS[:1], [class_id]) for class_id in rows["class"]]

    def ablated(groups):
        return np.flatnonzero(ablate(images, np.split(rows, 40), np.split(descriptors, 40), groups)).tolist()

    assert ablated(np.arange(40)) == [2]
    assert ablated(np.arange(40).clip(min=1)) == [0, 1, 2]  # a near-copy repeats the mistake


def test_stray_boxes_are_planted_off_the_objects_also_small_and_at_the_edge():
    image = labelled([[5, 5, 55, 38]], [0])
    planted = np.concatenate(plant_errors([image] * 200, np.random.default_rng(0)))
    strays = planted["box"][planted["mistake"] == Mistake.STRAY]
    assert len(strays) > 50 and box_ioa(strays, image.boxes).max() <= 0.5
    assert (strays >= 0).all() and (strays <= [60, 40, 60, 40]).all() and (strays[:, :2] == 0).any()


def test_the_labels_that_a_box_looks_like_vote_for_their_class():
    evidence = examine(labelled(), 0)
    votes = evidence.votes(evidence.candidates.descriptors[:3], 1 - np.eye(3)[[1, 2, 2]])
    assert (votes > 1).tolist() == np.diag([True, True, False]).tolist()


def test_leaving_a_group_out_equals_training_without_it():
    rng = np.random.default_rng(0)
    examples, targets = rng.standard_normal((40, 60)), np.eye(3)[rng.integers(3, size=40)]
    groups = np.arange(40) % 4
    left_out = probe.ridge_regressions(examples, targets, groups, 4)[1]
    centred, kept = examples - examples.mean(axis=0), groups != 1
    length = (centred**2).sum(axis=1).mean()
    design = np.column_stack([centred, np.full(40, length**0.5)])
    penalty = probe._RIDGE * length * np.eye(61)
    retrained = np.linalg.solve(design[kept].T @ design[kept] + penalty, design[kept].T @ targets[kept])
    assert probe.scores(left_out, examples) == pytest.approx(design @ retrained, abs=1e-4)


def test_mistakes_are_counted_when_they_outnumber_the_decoys():
    rng = np.random.default_rng(0)
    wrong, kinds = np.arange(8200) >= 7200, 1 * (np.arange(8200) >= 8000)
    features = rng.standard_normal((8200, 2)) + 3 * wrong[:, None]
    weights = fit_mixture(Cases(features, kinds, np.ones(8200)), 1, 8000, Tail(0.005, 3, 0.5))
    assert posterior(weights, features[:8000])[:, 1].sum() == pytest.approx(800, rel=0.15)
