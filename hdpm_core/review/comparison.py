"""What training again with corrections has gained, and whether it is due."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hdpm_core.base.events import Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset, ImageRecord, Label
from hdpm_core.data.digests import content_digests, data_digest
from hdpm_core.hierarchy.fitting import Fitter
from hdpm_core.hierarchy.node_config import learnt_samples
from hdpm_core.hierarchy.training_set import positive_labels
from hdpm_core.hierarchy.tree import Tree
from hdpm_core.hierarchy.validation import Validation
from hdpm_core.io.run_folder import Run, is_run, load_run, read_header
from hdpm_core.review.cross_validation import training_set_of


@dataclass(frozen=True)
class BeforeAndAfter:
    """All-point AP in percent, on the same validation images and against their labels as they are now."""

    before: float
    after: float
    images: int
    boxes: int  # to find in them


def is_older_than_edits(run: Run, dataset: Dataset, monitor: Monitor | None = None) -> bool:
    """Whether training would now see other images or labels of the run's classes than it did.

    Edits to the test split or to other classes do not count, nor do verdicts that change no label, nor does
    saving. The first call reads every training image, so make it off the window's thread.
    """
    header, records = read_header(run.folder), dataset.training_images()
    contents = content_digests(records, Monitor(stop=(monitor or Monitor()).stop))
    readable = [record for record in records if record.name in contents]
    return data_digest(readable, contents, header.class_names) != header.data_digest


def parent_run(run: Run) -> Run | None:
    """The run that this one started from, if it is still there."""
    parent = read_header(run.folder).parent
    return load_run(parent) if parent is not None and is_run(parent) else None


def compare_runs(
    before: Run, after: Run, dataset: Dataset, monitor: Monitor | None = None
) -> dict[str, BeforeAndAfter]:
    """By class, for those that both runs have finished and for which both held out some of the same boxes.

    The finished detectors have been refitted on the validation images, so they cannot be judged there.
    Instead, each run's selected nodes are trained once more, alike, on that run's own boxes outside them.
    That takes about as long as training again did, reports `Progress`, and raises `Stopped` when asked to.
    """
    monitor, compared = monitor or Monitor(), {}
    records = dataset.training_images()
    contents = content_digests(records, monitor)
    for name, tree in after.trees.items():
        earlier = before.trees.get(name)
        if earlier is None or earlier.selection is None or tree.selection is None:
            continue
        shared = set(earlier.validation_images) & set(tree.validation_images)
        judged = {r.name for r in records if contents.get(r.name) in shared and r.is_complete_for(name)}
        if not any(positive_labels(dataset.image(image), name) for image in judged):
            continue
        scores = []
        for done, run in enumerate((before, after)):
            monitor.report(Progress(f"Comparing the models of {name}", done, 2))
            scores.append(_validation_ap(run, run.trees[name], records, judged, monitor))
        monitor.report(Progress(f"Comparing the models of {name}", 2, 2))
        boxes = sum(len(positive_labels(dataset.image(image), name)) for image in judged)
        compared[name] = BeforeAndAfter(scores[0], scores[1], len(judged), boxes)
    return compared


def _validation_ap(
    run: Run, tree: Tree, records: Sequence[ImageRecord], judged: set[str], monitor: Monitor
) -> float:
    assert tree.selection is not None
    data = training_set_of(run, tree.class_name, _as_trained(records, tree, judged), monitor)
    fitter = Fitter(data, run.settings, monitor)
    validation = Validation(
        [image for image in data.images if image.record.name in judged], data.nms_threshold
    )
    numbers = {(s.image, s.box): number for number, s in enumerate(data.samples) if not s.held_out}
    fits, root, box_head = [], None, None
    for node in (tree.nodes[node_id] for node_id in tree.selection.node_ids):
        assert node.fit is not None
        members = [(tree.samples[i].image, tree.samples[i].box) for i in learnt_samples(node, tree)]
        if samples := [numbers[member] for member in members if member in numbers]:
            dpm, own_head = fitter.retrain(node, tree, samples, lambda *_: None, root)
            if root is None:
                root, box_head = dpm, own_head
            fits.append(replace(node.fit, detections=validation.scan(dpm, box_head, data.backbone, monitor)))
    return validation.fused_matches(fits, run.settings.fusion).curve.ap


def _as_trained(records: Sequence[ImageRecord], tree: Tree, judged: set[str]) -> list[ImageRecord]:
    """The images with the boxes that the tree was trained on. The judged ones keep today's."""
    trained = defaultdict(list)
    for number, sample in enumerate(tree.samples):
        trained[sample.image].append(Label(f"sample {number}", tree.class_name, sample.box))
    restored = []
    for record in records:
        if record.name in judged:
            restored.append(record)
        # An image that has gained its first box may have had no labels at all, and then gave no negatives.
        elif trained[record.name] or not positive_labels(record, tree.class_name):
            boxes = {label.box for label in trained[record.name]}
            ignored = [label for label in record.labels if label.ignored and label.box not in boxes]
            restored.append(replace(record, labels=(*trained[record.name], *ignored)))
    return restored
