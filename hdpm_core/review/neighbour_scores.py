"""How a box stands among the others of its class: in the tree, and in the similarity network."""

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.dpm.training.ablation import ablation_counts
from hdpm_core.classic.hierarchy.fitting import Place, window_margins
from hdpm_core.classic.hierarchy.splitting import FEWEST_TO_TRAIN, similarity_network
from hdpm_core.classic.hierarchy.training_set import TrainingSet
from hdpm_core.classic.tree import window_fit
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import ROOT_ID, NodeKind, Tree
from hdpm_core.review.out_of_fold import OutOfFoldPredictions

# Only the boxes near the top of the queue need these measures, which bounds their cost.
_MOST_PLACED = 400  # labels, and as many detections and boxes of other classes
_MOST_COMPARED = 160  # half of them the weakest, and half drawn from the rest
_NEIGHBOURS = 5


def add_neighbour_scores(
    predictions: OutOfFoldPredictions, tree: Tree, data: TrainingSet, settings: Settings, monitor: Monitor
) -> None:
    """Fill in `node`, `node_probability`, `ablated` and `isolation`. The labels are `data.samples`."""
    labels = predictions.labels
    in_tree = {(sample.image, sample.box): index for index, sample in enumerate(tree.samples)}
    samples = np.array([in_tree.get((sample.image, sample.box), -1) for sample in data.samples])
    sample_log = np.concatenate([node.fit.sample_log for node in tree.nodes.values() if node.fit is not None])
    ablated, rounds = ablation_counts(sample_log, len(tree.samples))[:, samples]
    labels["ablated"] = np.where((samples >= 0) & (rounds > 0), ablated / rounds.clip(min=1), np.nan)

    reached = np.flatnonzero(np.isfinite(labels["margin"]))
    weakest = reached[np.argsort(labels["margin"][reached], kind="stable")]
    labels["isolation"] = _isolation(weakest, data, settings, monitor)

    rows = np.sort(
        np.append(weakest[:_MOST_PLACED], np.flatnonzero(np.isinf(labels["margin"]))[:_MOST_PLACED])
    )
    labels["node"][rows], labels["node_probability"][rows] = _nearest(
        labels[rows], samples[rows], tree, data, monitor
    )
    unlabelled = np.where(predictions.hits == 1, -np.inf, predictions.detections["score"])
    for boxes, scores in (
        (predictions.detections, unlabelled),
        (predictions.others, predictions.others["margin"]),
    ):
        rows = np.sort(np.argsort(-scores, kind="stable")[:_MOST_PLACED])
        boxes["node"][rows] = _nearest(boxes[rows], np.full(len(rows), -1), tree, data, monitor)[0]


def places_of(rows: np.ndarray, data: TrainingSet) -> list[Place]:
    return [(data.images[row["image"]].scene, row["box"]) for row in rows]


def _nearest(
    rows: np.ndarray, samples: np.ndarray, tree: Tree, data: TrainingSet, monitor: Monitor
) -> tuple[np.ndarray, np.ndarray]:
    """For each box, the sub-category that scores it best and that one's probability; or else the root."""
    nearest, best = np.zeros(len(rows), int), np.full(len(rows), np.nan)
    for number, node in enumerate(tree.nodes.values()):
        if node.id == ROOT_ID or window_fit(node) is None:
            continue
        # A node's stored margins are already less what its members gained by being trained on.
        margins = np.where(samples >= 0, window_fit(node).fitted_margins[samples], -np.inf)
        unknown = np.flatnonzero(~np.isfinite(margins))
        margins[unknown] = window_margins(
            window_fit(node).dpm, places_of(rows[unknown], data), data.backbone, monitor
        )[0]
        probabilities = window_fit(node).margin_calibration.probability(margins)
        better = ~(probabilities <= best)
        if node.kind == NodeKind.SMALL:  # it scores boxes of every size well
            better &= np.isin(samples, node.members)
        nearest[better], best[better] = number, probabilities[better]
    return nearest, best


def _isolation(
    weakest_first: np.ndarray, data: TrainingSet, settings: Settings, monitor: Monitor
) -> np.ndarray:
    isolation = np.full(len(data.samples), np.nan)
    if len(weakest_first) >= FEWEST_TO_TRAIN:
        seed, half = settings.seed, _MOST_COMPARED // 2
        rest = np.random.default_rng(seed).permutation(weakest_first[half:])
        rows = np.sort(np.append(weakest_first[:half], rest[:half]))
        affinity = similarity_network(data, rows.tolist(), settings, monitor).affinity
        mutual = affinity.astype(float) + affinity.T
        np.fill_diagonal(mutual, 0)
        closeness = np.sort(mutual, axis=1)[:, -_NEIGHBOURS:].mean(axis=1)
        isolation[rows] = (closeness[:, None] < closeness).mean(axis=1)
    return isolation
