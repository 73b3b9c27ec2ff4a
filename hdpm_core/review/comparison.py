"""What training again with corrections has gained, and whether it is due."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.digests import content_digests, data_digest
from hdpm_core.evaluation.scoring import ClassAccuracy, NothingToFind, SplitTruth, evaluate
from hdpm_core.metrics.bootstrap import Gain, paired_gain
from hdpm_core.ops.detections import Detections
from hdpm_core.runs.out_of_fold_file import OUT_OF_FOLD_FILE, read_out_of_fold
from hdpm_core.runs.run_folder import Run, is_run, load_run, read_header


@dataclass(frozen=True)
class BeforeAndAfter:
    """AP50 in percent, on the same images and against their labels as they are now."""

    before: float
    after: float
    gain: Gain
    images: int  # that show the class
    boxes: int  # to find in them
    on_test: bool  # or else on training images, by out-of-fold detections

    @staticmethod
    def of(pairs: Sequence[tuple[ClassAccuracy, ClassAccuracy]], *, on_test: bool) -> "BeforeAndAfter":
        """The mean over classes, from each one's accuracy before and after."""
        before, after = np.mean([(old.ap50, new.ap50) for old, new in pairs], axis=0).tolist()
        gain = paired_gain([(old.matches, new.matches) for old, new in pairs])
        boxes = sum(new.matches.positives for _, new in pairs)  # by image
        return BeforeAndAfter(before, after, gain, int(np.count_nonzero(boxes)), int(np.sum(boxes)), on_test)


def is_older_than_edits(run: Path, dataset: Dataset, monitor: Monitor | None = None) -> bool:
    """Whether training would now see other images or labels of the run's classes than it did.

    Edits to the test split or to other classes do not count, nor do verdicts that change no label, nor does
    saving. The first call reads every training image, so make it off the window's thread.
    """
    header, records = read_header(run), dataset.training_images()
    contents = content_digests(records, Monitor(stop=(monitor or Monitor()).stop))
    readable = [record for record in records if record.name in contents]
    return data_digest(readable, contents, header.class_names) != header.data_digest


def parent_run(run: Run) -> Run | None:
    """The run that this one started from, if it is still there."""
    parent = read_header(run.folder).parent
    return load_run(parent) if parent is not None and is_run(parent) else None


def compare_runs(
    before: Run, after: Run, dataset: Dataset, monitor: Monitor | None = None
) -> dict[str | None, BeforeAndAfter]:
    """By class, for those that both finished runs have, and under None their mean.

    The models are measured on the test split. Where that shows none of the classes, out-of-fold detections
    serve, if both runs keep them.
    """
    monitor = monitor or Monitor()
    if not (before.model and after.model and before.finished and after.finished):
        return {}
    if "test" in dataset.split_counts():
        with suppress(NothingToFind):
            old, new = (evaluate(model, dataset, "test", monitor) for model in (before.model, after.model))
            return _changes({name: (old[name], new[name]) for name in new if name in old}, on_test=True)
    if not all((run.folder / OUT_OF_FOLD_FILE).exists() for run in (before, after)):
        return {}
    names = [name for name in after.model.class_names if name in before.model.class_names]
    stored = [read_out_of_fold(run.folder) for run in (before, after)]
    digests = content_digests(records := dataset.training_images(), monitor)
    shared = [r for r in records if r.checked and all(digests.get(r.name) in by for by in stored)]
    if not (names and shared):
        return {}
    try:
        truth = SplitTruth.of(replace(dataset, images=tuple(shared)), "trainval", names, monitor)
    except NothingToFind:
        return {}

    def measure(found: Mapping[str, Detections], name: str) -> ClassAccuracy:
        of_class = [found[digests[image.name]].of_class(name) for image in truth.images]
        return ClassAccuracy.measure(truth.scored(name, of_class), truth.boxes[name])

    pairs = {name: (measure(stored[0], name), measure(stored[1], name)) for name in truth.boxes}
    return _changes(pairs, on_test=False)


def _changes(
    pairs: Mapping[str, tuple[ClassAccuracy, ClassAccuracy]], *, on_test: bool
) -> dict[str | None, BeforeAndAfter]:
    groups = {None: list(pairs.values())} | {name: [pair] for name, pair in pairs.items()}
    return {name: BeforeAndAfter.of(group, on_test=on_test) for name, group in groups.items() if group}
