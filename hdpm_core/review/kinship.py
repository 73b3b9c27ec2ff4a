"""How a box stands among the others of its class: in the tree, and in the similarity network."""

import numpy as np

from hdpm_core.dpm.training.ablation import ablation_counts
from hdpm_core.hierarchy.splitting import FEWEST_TO_TRAIN, similarity_network
from hdpm_core.hierarchy.tree import ROOT_ID, NodeKind
from hdpm_core.review.evidence import ClassEvidence
from hdpm_core.review.retraining import Retrainer

# Only the boxes near the top of the queue need these measures, which bounds their cost.
_MOST_PLACED = 400  # labels, and as many detections and boxes of other classes
_MOST_COMPARED = 160  # half of them the weakest, and half drawn from the rest
_NEIGHBOURS = 5


def add_kinship(evidence: ClassEvidence, retrainer: Retrainer) -> None:
    """Fill in the fields that `cross_fit` leaves blank."""
    labels, tree = evidence.labels, retrainer.tree
    in_tree = {(sample.image, sample.box): index for index, sample in enumerate(tree.samples)}
    samples = np.array([in_tree.get((sample.image, sample.box), -1) for sample in retrainer.data.samples])
    sample_log = np.concatenate([node.fit.sample_log for node in tree.nodes.values() if node.fit is not None])
    ablated, rounds = ablation_counts(sample_log, len(tree.samples))[:, samples]
    labels["ablated"] = np.where((samples >= 0) & (rounds > 0), ablated / rounds.clip(min=1), np.nan)

    reached = np.flatnonzero(np.isfinite(labels["margin"]))
    weakest = reached[np.argsort(labels["margin"][reached], kind="stable")]
    labels["isolation"] = _isolation(weakest, retrainer)

    rows = np.sort(
        np.append(weakest[:_MOST_PLACED], np.flatnonzero(np.isinf(labels["margin"]))[:_MOST_PLACED])
    )
    labels["node_probability"] = np.nan
    labels["node"][rows], labels["node_probability"][rows] = _nearest(labels[rows], samples[rows], retrainer)
    unlabelled = np.where(evidence.hits == 1, -np.inf, evidence.detections["score"])
    for boxes, scores in ((evidence.detections, unlabelled), (evidence.others, evidence.others["margin"])):
        rows = np.sort(np.argsort(-scores, kind="stable")[:_MOST_PLACED])
        boxes["node"][rows] = _nearest(boxes[rows], np.full(len(rows), -1), retrainer)[0]


def _nearest(rows: np.ndarray, samples: np.ndarray, retrainer: Retrainer) -> tuple[np.ndarray, np.ndarray]:
    """For each box, the sub-category that likes it best and that one's probability. Without any, the root."""
    nearest, best = np.zeros(len(rows), int), np.full(len(rows), np.nan)
    places = retrainer.places(rows)
    for number, node in enumerate(retrainer.tree.nodes.values()):
        if node.id == ROOT_ID or node.fit is None:
            continue
        # A node's stored margins are already less what its members gained by being trained on.
        margins = np.where(samples >= 0, node.fit.fitted_margins[samples], -np.inf)
        unknown = np.flatnonzero(~np.isfinite(margins))
        margins[unknown] = retrainer.margins(node.fit.dpm, [places[row] for row in unknown])
        probabilities = node.fit.margin_calibration.probability(margins)
        better = ~(probabilities <= best)
        if node.kind == NodeKind.SMALL:  # it likes boxes of every size
            better &= np.isin(samples, node.members)
        nearest[better], best[better] = number, probabilities[better]
    return nearest, best


def _isolation(weakest_first: np.ndarray, retrainer: Retrainer) -> np.ndarray:
    samples = retrainer.data.samples
    isolation = np.full(len(samples), np.nan)
    if len(weakest_first) >= FEWEST_TO_TRAIN:
        seed, half = retrainer.settings.seed, _MOST_COMPARED // 2
        rest = np.random.default_rng(seed).permutation(weakest_first[half:])
        rows = np.sort(np.append(weakest_first[:half], rest[:half]))
        affinity = similarity_network(
            retrainer.data, rows.tolist(), retrainer.settings, retrainer.monitor
        ).affinity
        mutual = affinity.astype(float) + affinity.T
        np.fill_diagonal(mutual, 0)
        closeness = np.sort(mutual, axis=1)[:, -_NEIGHBOURS:].mean(axis=1)
        isolation[rows] = (closeness[:, None] < closeness).mean(axis=1)
    return isolation
