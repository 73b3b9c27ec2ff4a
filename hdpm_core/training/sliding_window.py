"""One class's part of a run: its data, its features, and the tree that it starts from."""

from collections.abc import Callable
from dataclasses import replace

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event, Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.digests import content_digest
from hdpm_core.features.backbones import backbone_for
from hdpm_core.features.cache import PyramidCache
from hdpm_core.features.cache_space import cache_limit
from hdpm_core.hierarchy.class_model import ClassModel
from hdpm_core.hierarchy.events import NodeDone, TreeStarted
from hdpm_core.hierarchy.growth import Growth, seedling
from hdpm_core.hierarchy.training_set import FEWEST_BOXES, TrainingImage, TrainingSet, require_boxes
from hdpm_core.hierarchy.tree import ROOT_ID, Tree
from hdpm_core.hierarchy.warm_start import can_warm_start
from hdpm_core.io.run_folder import is_run, read_class_tree, read_header, read_projection
from hdpm_core.training.checkpoints import ClassRecorder


class Untrainable(HdpmError):
    """The fault lies with one class's boxes, so the other classes of a run can go on."""


def train_class(
    recorder: ClassRecorder,
    records: list[ImageRecord],
    contents: dict[str, str],
    monitor: Monitor,
    on_root: Callable[[ClassModel], None] = lambda _: None,
) -> ClassModel:
    """`on_root` is given a first model, to be used while the tree grows."""

    def save_then_report(event: Event) -> None:
        if isinstance(event, NodeDone) and event.node_id == ROOT_ID:
            on_root(growth.root_model())
        recorder.record(event)
        monitor.report(event)

    name, settings = recorder.name, recorder.header.settings
    cache = PyramidCache(backbone_for(recorder.projection), cache_limit())
    resumed = recorder.earlier_tree
    resumed = resumed if resumed and resumed.nodes[ROOT_ID].fit else None
    earlier = None if resumed else _parent_tree(recorder, monitor)
    while True:  # again, without them, if some images turn out to be damaged
        if reason := why_too_few_boxes(records, name):
            raise Untrainable(reason)
        data = TrainingSet.gather(records, contents, name, settings, cache, like=resumed or earlier)
        if earlier and not can_warm_start(earlier, data):
            monitor.report(
                Notice(f"Training {name} afresh: its images or boxes differ too much from the earlier run's.")
            )
            earlier = None
            continue
        _require_large_enough(name, data)
        # Before the features are computed, so that there is something to see.
        save_then_report(TreeStarted(resumed or seedling(name, data), 0.0))
        if not (broken := _compute_features(data, contents, monitor)):
            break
        records = [record for record in records if record.name not in broken]
    for remark in _remarks(name, data, cache):
        monitor.report(Notice(remark))

    tree = _taken_up(resumed, data) if resumed else seedling(name, data)
    growth = Growth(tree, data, settings, replace(monitor, listener=save_then_report))
    if earlier:
        monitor.report(Notice(f"Starting from the tree in {recorder.header.parent}."))
        growth.start_from(earlier)
        on_root(growth.root_model())
    return growth.grow()


def why_too_few_boxes(records: list[ImageRecord], name: str) -> str | None:
    try:
        require_boxes(records, name)
    except HdpmError as error:
        return str(error)
    return None


def _parent_tree(recorder: ClassRecorder, monitor: Monitor) -> Tree | None:
    if (parent := recorder.header.parent) is None:
        return None
    header = read_header(parent) if is_run(parent) else None
    tree = read_class_tree(parent, header, recorder.name, read_projection(parent)) if header else None
    if header is None or tree is None or tree.nodes[ROOT_ID].fit is None:
        reason = "holds no model of it"
    elif header.settings != recorder.header.settings:
        reason = "has other settings"
    else:
        return tree
    monitor.report(Notice(f"Training {recorder.name} afresh: {parent} {reason}."))
    return None


def _taken_up(tree: Tree, data: TrainingSet) -> Tree:
    """A stored tree with today's samples, whose files may have moved."""
    same_boxes = [(s.image, s.box) for s in tree.samples] == [(s.image, s.box) for s in data.samples]
    if not same_boxes or tree.validation_images != data.validation_images:
        raise HdpmError(
            f"Not the same images of {tree.class_name!r} can be read as when this run began. Start a new run."
        )
    return replace(tree, samples=data.samples)


def _compute_features(data: TrainingSet, contents: dict[str, str], monitor: Monitor) -> set[str]:
    """Fill the cache. Returns the names of the images that turned out to be damaged."""

    def compute(image: TrainingImage) -> str | None:
        try:
            image.scene.pyramid()
        except HdpmError as error:
            # Only a file that is as the run found it is damaged for good. One that has gone may come back.
            if content_digest(image.record) != contents[image.record.name]:
                raise
            monitor.report(Notice(f"{error} Training goes on without it."))
            return image.record.name
        return None

    # If the cache cannot hold all, it must hold the images that every round and every node comes back to.
    images = sorted(data.images, key=lambda image: (image.truth.positives == 0, not image.held_out))
    return {name for name in monitor.map(compute, images, "Computing features") if name is not None}


def _require_large_enough(name: str, data: TrainingSet) -> None:
    if len(data.samples) - data.too_small < FEWEST_BOXES:
        raise Untrainable(
            f"The boxes of {name!r} are too small to learn: an image is enlarged at most 4 times and to "
            "16 megapixels, and a box must then span about 23 pixels. Cut large images into tiles."
        )


def _remarks(name: str, data: TrainingSet, cache: PyramidCache) -> list[str]:
    remarks = []
    if data.left_out:
        used = f"{len(data.images):,} images with {len(data.samples):,} boxes of {name}"
        remarks.append(f"The dataset is very large. Training uses {used}, drawn at random.")
    if data.too_small:
        remarks.append(f"Boxes of {name} that are too small for the detector to find: {data.too_small:,}.")
    if not data.validation:
        remarks.append(f"Too few images show {name} to hold any out, so there is no validation AP.")
    if cache.store.overflowed:
        remarks.append("The feature cache is full or cannot be written, so training will be slower.")
    return remarks
