"""Carrying a grown tree over to corrected labels, so that training again is quick."""

from collections.abc import Collection
from dataclasses import replace

from hdpm_core.classic.hierarchy.fitting import Fitter
from hdpm_core.classic.hierarchy.splitting import is_found, is_small, is_trainable
from hdpm_core.classic.hierarchy.training_set import TrainingSet
from hdpm_core.classic.tree import WindowFit, window_fit
from hdpm_core.model.tree import ROOT_ID, Node, NodeKind, Tree

_MOST_CHANGED = 0.25  # of all boxes: beyond this the old tree says too little about the new data
# A node keeps its model while no more of its boxes than this have changed. If it is selected, the final
# refit still trains it on the corrected labels.
_TOLERATED = 0.15


def can_warm_start(earlier: Tree, data: TrainingSet) -> bool:
    kept = len(_kept_samples(earlier, data))
    seen = {*earlier.other_images, *(sample.image for sample in earlier.samples)}
    return (
        window_fit(earlier.nodes[ROOT_ID]) is not None
        # An image that has left may now be a test image, of which the nodes must know nothing.
        and seen <= {image.record.name for image in data.images}
        and earlier.validation_images == data.validation_images
        and kept >= (1 - _MOST_CHANGED) * max(len(earlier.samples), len(data.samples))
    )


def warm_start(earlier: Tree, data: TrainingSet, fitter: Fitter, *, will_refit: bool) -> Tree:
    """The earlier tree with the new samples. Nodes that need more training are marked stale."""
    kept = _kept_samples(earlier, data)
    new = sorted(set(range(len(data.samples))) - set(kept.values()))
    fits: dict[str, WindowFit] = {}
    for node in earlier.nodes.values():
        if fit := window_fit(node):
            fits[node.id] = fitter.carried_over(fit, fits.get(node.parent_id or ""), kept, new)

    paths = {sample: _path_down(sample, earlier, data, fits) for sample in new}
    nodes: dict[str, Node] = {}
    for node in earlier.nodes.values():
        staying = [kept[member] for member in node.members if member in kept]
        members = (*staying, *(sample for sample in new if node.id in paths[sample]))
        if node.id != ROOT_ID and not (
            members and node.parent_id in nodes and nodes[node.parent_id].trainable
        ):
            continue
        trainable = node.id == ROOT_ID or is_trainable(members, data.samples)
        changed = len(members) + len(node.members) - 2 * len(staying)
        fit = fits.get(node.id) if trainable else None
        if fit is not None:
            outdated = changed > (_TOLERATED * len(members) if will_refit else 0)
            # The nodes below lean on the root's weights and box head.
            root_moves = node.id != ROOT_ID and nodes[ROOT_ID].needs_training
            fit = replace(fit, stale=fit.stale or outdated or root_moves)
        nodes[node.id] = Node(node.id, members, trainable, fit, settled=node.settled and node.fit is not None)
    return replace(earlier, samples=data.samples, nodes=nodes, selection=None, other_images=data.other_images)


def _kept_samples(earlier: Tree, data: TrainingSet) -> dict[int, int]:
    """From the old index to the new, for each box that has not changed."""
    indices = {(sample.image, sample.box): index for index, sample in enumerate(data.samples)}
    keys = ((sample.image, sample.box) for sample in earlier.samples)
    return {old: indices.pop(key) for old, key in enumerate(keys) if key in indices}


def _path_down(sample: int, tree: Tree, data: TrainingSet, fits: dict[str, WindowFit]) -> Collection[str]:
    """The nodes on a new box's way down: by each split's own rule, or to the group that likes it best."""

    def probability(node: Node) -> float:
        fit = fits.get(node.id)
        return fit.margin_calibration.probability(float(fit.fitted_margins[sample])) if fit else -1

    path = [ROOT_ID]
    while children := tree.children(path[-1]):
        groups = [child for child in children if child.kind == NodeKind.CLUSTER]
        if children[-1].kind == NodeKind.SMALL and is_small(sample, data, fits[ROOT_ID].dpm):
            path.append(children[-1].id)
        elif groups:
            path.append(max(groups, key=probability).id)
        elif children[0].kind == NodeKind.SMALL:  # the tail had no other boxes
            break
        else:
            path.append(f"{path[-1]}.{NodeKind.HEAD if is_found(fits[path[-1]])[sample] else NodeKind.TAIL}")
    return path
