"""The one training path, for the window, the command line and scripts alike."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event, Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.settings import Settings
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.features.cache import PyramidCache
from hdpm_core.features.cache_space import cache_limit
from hdpm_core.features.extractors import extractor_named
from hdpm_core.hierarchy.events import NodeDone, TreeStarted
from hdpm_core.hierarchy.growth import Growth, seedling
from hdpm_core.hierarchy.training_set import LEVELS_PER_OCTAVE, TrainingImage, TrainingSet, require_boxes
from hdpm_core.hierarchy.transplant import can_transplant
from hdpm_core.hierarchy.tree import ROOT_ID, Tree
from hdpm_core.runs.folder import Run, RunHeader, is_run, load_run, read_header
from hdpm_core.runs.recorder import Recorder, recording

_NAMES_SHOWN = 8


def train(
    dataset: Dataset,
    class_names: Sequence[str],
    out: Path | str,
    settings: Settings | None = None,
    monitor: Monitor | None = None,
    *,
    overwrite: bool = False,
    start_from: Path | str | None = None,
) -> Run:
    """Grow a hierarchy for each class, on the train and val splits, and keep it in the folder `out`.

    A run there of the same data and settings is resumed. Any other is refused, unless `overwrite`.
    After corrections, `start_from` an earlier run, which stays as it is: that is several times quicker.
    Raises `Stopped` when the monitor's stop flag is set; the finished nodes are then in `out`.
    """
    settings, monitor, out = settings or Settings(), monitor or Monitor(), Path(out)
    names = tuple(dict.fromkeys(dataset.resolve_class(name) for name in class_names))
    if not names:
        raise HdpmError("Choose at least one class to train.")
    parent = Path(start_from).resolve() if start_from is not None else None
    if parent == out.resolve():
        raise HdpmError(f"Training again from {out} needs a new folder, so that the earlier run is kept.")
    if parent is not None:
        read_header(parent)  # a wrong folder is refused before anything is written
    records = [*dataset.split("trainval"), *dataset.partly_labelled()]
    for name in names:
        require_boxes(records, name)
    _report_edits(dataset, records, monitor)
    contents = _contents(records, monitor)
    records = [record for record in records if record.name in contents]

    header = RunHeader(dataset.root, names, settings, _data_digest(records, contents, names), parent)
    with recording(out, header, overwrite=overwrite) as recorder:
        if recorder.earlier_trees:
            monitor.report(
                Notice(
                    f"Resuming the run in {out}."
                    if recorder.classes_left
                    else f"The run in {out} is finished."
                )
            )
        for name in recorder.classes_left:
            _train_class(name, records, contents, settings, recorder, monitor)
    return load_run(out)


def _train_class(
    name: str,
    records: list[ImageRecord],
    contents: dict[str, str],
    settings: Settings,
    recorder: Recorder,
    monitor: Monitor,
) -> None:
    def save_then_report(event: Event) -> None:
        if isinstance(event, NodeDone) and event.node_id == ROOT_ID:
            recorder.save_model(growth.root_model())
        recorder.record(event)
        monitor.report(event)

    cache = PyramidCache(extractor_named(settings.features), LEVELS_PER_OCTAVE, cache_limit())
    resumed = recorder.earlier_trees.get(name)
    resumed = resumed if resumed and resumed.nodes[ROOT_ID].fit else None
    earlier = None if resumed else _parent_tree(recorder.parent, name, settings)
    while True:
        data = TrainingSet.gather(records, contents, name, settings, cache, like=resumed or earlier)
        if earlier and not can_transplant(earlier, data):
            earlier = None
            continue
        # Before the features are computed, so that there is something to see.
        save_then_report(TreeStarted(resumed or seedling(name, data), 0.0))
        if not (broken := _compute_features(data, monitor)):
            break
        records = [record for record in records if record.name not in broken]

    if data.left_out:
        used = f"{len(data.images):,} images with {len(data.samples):,} boxes of {name}"
        monitor.report(Notice(f"The dataset is very large. Training uses {used}, drawn at random."))
    if resumed and [(s.image, s.box) for s in resumed.samples] != [(s.image, s.box) for s in data.samples]:
        raise HdpmError(
            f"Not the same images of {name!r} can be read as when this run began. Start a new run."
        )
    tree = replace(resumed, samples=data.samples) if resumed else seedling(name, data)
    growth = Growth(tree, data, settings, replace(monitor, listener=save_then_report))
    if earlier:
        monitor.report(Notice(f"Starting from the tree in {recorder.parent}."))
        growth.start_from(earlier)
    elif recorder.parent and not resumed:
        monitor.report(
            Notice(f"Too much differs from {recorder.parent} to start from it. Training {name} afresh.")
        )
    recorder.finish_class(growth.grow())


def _parent_tree(folder: Path | None, name: str, settings: Settings) -> Tree | None:
    run = load_run(folder) if folder is not None and is_run(folder) else None
    return run.trees.get(name) if run and run.settings == settings else None


def _compute_features(data: TrainingSet, monitor: Monitor) -> set[str]:
    """Fill the cache. Returns the names of the images that turned out to be damaged."""

    def compute(image: TrainingImage) -> str | None:
        try:
            image.scene.pyramid()
        except HdpmError as error:
            monitor.report(Notice(f"{error} Training goes on without it."))
            return image.record.name
        return None

    return {name for name in monitor.map(compute, data.images, "Computing features") if name is not None}


def _contents(records: Sequence[ImageRecord], monitor: Monitor) -> dict[str, str]:
    """A digest of each image file that can be read, by name."""

    def digest(record: ImageRecord) -> str | None:
        try:
            return hashlib.sha256(record.path.read_bytes()).hexdigest()
        except OSError as error:
            monitor.report(
                Notice(f"Cannot read the image {record.path}: {error.strerror}. Training goes on without it.")
            )
            return None

    digests = monitor.map(digest, records, "Reading images")
    return {record.name: content for record, content in zip(records, digests, strict=True) if content}


def _data_digest(records: Sequence[ImageRecord], contents: dict[str, str], names: Sequence[str]) -> str:
    digest = hashlib.sha256()
    for record in records:
        labels = [
            (label.class_name, [float(edge) for edge in label.box], label.difficult)
            for label in record.labels
            if label.class_name in names and label.usable
        ]
        complete = [record.is_complete_for(name) for name in names]
        digest.update(
            ascii(
                (record.name, contents[record.name], record.upright, record.split, complete, labels)
            ).encode()
        )
    return digest.hexdigest()


def _report_edits(dataset: Dataset, records: Sequence[ImageRecord], monitor: Monitor) -> None:
    edited = sorted({record.name for record in records} & set(dataset.edited_images))
    if edited:
        more = f" and {len(edited) - _NAMES_SHOWN} more" if len(edited) > _NAMES_SHOWN else ""
        monitor.report(
            Notice(f"Training with your unsaved edits to {', '.join(edited[:_NAMES_SHOWN])}{more}.")
        )
