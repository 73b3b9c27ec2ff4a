"""The papers' training strategy: a tree of sliding-window DPMs on HOG is grown for each class in turn."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event, Notice
from hdpm_core.classic.features.cache import PyramidCache
from hdpm_core.classic.features.hog import Hog
from hdpm_core.classic.hierarchy.growth import TreeGrower, initial_tree
from hdpm_core.classic.hierarchy.training_set import TrainingSet, compute_features
from hdpm_core.classic.hierarchy.warm_start import can_warm_start
from hdpm_core.classic.model import ClassModel, SlidingWindowModel
from hdpm_core.classic.recipe import ClassicRecipe
from hdpm_core.model.events import ClassSkipped, NodeDone, TreeStarted
from hdpm_core.model.fitting import Checkpoint, FitJob, FitState, Untrainable
from hdpm_core.model.settings import Recipe
from hdpm_core.model.tree import ROOT_ID, Tree


def fit_sliding_window(job: FitJob[ClassicRecipe]) -> FitState:
    state, names = job.resume, job.data.class_names
    left = [name for name in names if name not in state.finished and name not in state.skipped]
    earlier = state.model.classes if isinstance(state.model, SlidingWindowModel) else ()
    done = [entry for entry in earlier if entry.name in state.finished]

    def with_model(entry: ClassModel) -> FitState:
        return replace(state, model=SlidingWindowModel((*done, entry), Hog()))

    with job.spread([(name,) for name in left]) if job.spread else nullcontext() as wait_for:
        for name in left:
            try:
                if wait_for is None:
                    entry = _grow(job, name, lambda root: job.monitor.report(Checkpoint(with_model(root))))
                else:
                    model = wait_for((name,)).model
                    assert isinstance(model, SlidingWindowModel)
                    (entry,) = model.classes
            except Untrainable as error:
                if not job.skip_untrainable or len(state.skipped) + 1 == len(names):
                    raise
                state = replace(state, skipped={**state.skipped, name: str(error)})
                job.monitor.report(Checkpoint(state))
                job.monitor.report(ClassSkipped.of(name, str(error)))
            else:
                state = replace(with_model(entry), finished=(*state.finished, name))
                done.append(entry)
                job.monitor.report(Checkpoint(state))
    return state


def _grow(job: FitJob[ClassicRecipe], name: str, on_root: Callable[[ClassModel], None]) -> ClassModel:
    """`on_root` is given a first model, to be used while the tree grows."""
    records, contents, settings, monitor = job.data.records, job.data.digests, job.settings, job.monitor

    def report(event: Event) -> None:
        if isinstance(event, NodeDone) and event.node_id == ROOT_ID:
            on_root(grower.root_model())
        monitor.report(event)

    cache = PyramidCache(Hog(), job.store.next_job())
    resumed = job.resume.trees.get(name)
    resumed = resumed if resumed and resumed.nodes[ROOT_ID].fit else None
    earlier = None if resumed else job.warm_start.trees.get(name)
    while True:  # again, without them, if some images turn out to be damaged
        data = TrainingSet.gather(records, contents, name, settings, cache, like=resumed or earlier)
        if earlier and not can_warm_start(earlier, data):
            monitor.report(
                Notice(f"Training {name} afresh: its images or boxes differ too much from the earlier run's.")
            )
            earlier = None
            continue
        _require_large_enough(name, data)
        # Before the features are computed, so that there is something to see.
        report(TreeStarted(resumed or initial_tree(name, data), 0.0))
        if not (broken := compute_features(data, contents, monitor)):
            break
        records = [record for record in records if record.name not in broken]
    for remark in _remarks(name, data, cache):
        monitor.report(Notice(remark))

    tree = _with_current_samples(resumed, data) if resumed else initial_tree(name, data)
    grower = TreeGrower(tree, data, settings, replace(monitor, listener=report))
    if earlier:
        monitor.report(Notice(f"Starting from the tree in {job.warm_start.origin}."))
        grower.start_from(earlier)
        on_root(grower.root_model())
    return grower.grow()


def _with_current_samples(tree: Tree, data: TrainingSet) -> Tree:
    """A stored tree with today's samples, whose files may have moved."""
    same_boxes = [(s.image, s.box) for s in tree.samples] == [(s.image, s.box) for s in data.samples]
    if not same_boxes or tree.validation_images != data.validation_images:
        raise HdpmError(
            f"Not the same images of {tree.class_name!r} can be read as when this run began. Start a new run."
        )
    return replace(tree, samples=data.samples)


def _require_large_enough(name: str, data: TrainingSet) -> None:
    if len(data.samples) - data.too_small < Recipe.fewest_boxes:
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
        remarks.append(f"Too few different images show {name} to hold any out, so there is no validation AP.")
    if cache.store.overflowed:
        remarks.append("The feature cache is full or cannot be written, so training will be slower.")
    return remarks
