"""A close look at one class on one split: what each node adds, and what goes wrong.

`scan` is the slow step. `assess` is quick, so it can follow the labels as they are corrected.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.classes import class_key
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.data.digests import file_digest
from hdpm_core.detector.inference import run_on_images
from hdpm_core.detector.model import DetectOptions, Model
from hdpm_core.evaluation.mistakes import Mistake, false_negatives, false_positives
from hdpm_core.evaluation.scoring import predictions, scored_images, truths_in
from hdpm_core.hierarchy.tree import Sample, Tree
from hdpm_core.io.model_file import load_model
from hdpm_core.io.run_folder import is_run, load_run
from hdpm_core.metrics.average_precision import Matches, PrecisionRecall
from hdpm_core.metrics.bootstrap import Gain, paired_gain
from hdpm_core.ops.detections import Detections

Scan = dict[Path, list[Detections]]  # by image: of the first node, then of the first two, and so on


@dataclass(frozen=True)
class NodeGain:
    """The detector up to and including one node."""

    node_id: str
    curve: PrecisionRecall
    gain: Gain | None  # over the step before


@dataclass(frozen=True)
class Assessment:
    class_name: str
    split: str
    images: int
    threshold: float
    calibrated: bool
    steps: tuple[NodeGain, ...]  # from the root alone to the whole detector
    gain: Gain | None  # of the whole over the root, if it has more nodes than that
    matches: Matches
    false_positives: Sequence[Mistake]  # at the threshold
    false_negatives: Sequence[Mistake]
    trained_on: int | None  # how many of the images training saw the class in; None if that is not known
    split_remarks: Sequence[
        str
    ]  # to show beside the AP, such as how many images have a near-copy in training

    @property
    def curve(self) -> PrecisionRecall:
        return self.steps[-1].curve

    @property
    def at_threshold(self) -> tuple[float, float]:
        """Recall and precision."""
        found = self.curve.positives - len(self.false_negatives)
        return found / self.curve.positives, found / max(found + len(self.false_positives), 1)

    def gain_over(self, other: "Assessment") -> Gain:
        """`other` is of the same images and labels."""
        return paired_gain([(other.matches, self.matches)])

    @property
    def flattering(self) -> bool:
        return self.split != "test" if self.trained_on is None else self.trained_on > 0

    @property
    def provenance(self) -> str:
        return provenance(self.trained_on)


@dataclass(frozen=True, eq=False)
class Contender:
    """A model to be assessed, with its run's trees if they are at hand. It searches no image twice."""

    model: Model
    trees: Mapping[str, Tree]
    scans: dict[str, Scan] = field(default_factory=dict)

    @staticmethod
    def load(path: Path) -> "Contender":
        """From a run folder or a model file."""
        return Contender(load_model(path), load_run(path).trees if is_run(path) else {})

    def assess(
        self, class_name: str, dataset: Dataset, split: str, monitor: Monitor, task: str = "Evaluating"
    ) -> Assessment:
        """`class_name` may be spelt as the dataset has it."""
        spellings = (name for name in self.model.class_names if class_key(name) == class_key(class_name))
        name = class_name if class_name in self.model.class_names else next(spellings, class_name)
        scan(self.model, {name: scored_images(dataset, split, name)}, self.scans, monitor, task)
        return assess(self.model, name, self.scans[name], dataset, split, self.trees.get(name))


def scan(
    model: Model,
    wanted: Mapping[str, Sequence[ImageRecord]],
    scans: dict[str, Scan],
    monitor: Monitor,
    task: str = "Evaluating",
) -> None:
    """Search the images `wanted` for each class, and add to `scans` what it lacks, image by image."""
    for name in wanted:
        model.threshold(name)  # which explains a class that the model lacks
    missing: dict[Path, tuple[ImageRecord, list[str]]] = {}
    for name, records in wanted.items():
        known = scans.setdefault(name, {})
        for record in records:
            if record.path not in known:
                missing.setdefault(record.path, (record, []))[1].append(name)
    records, options = [record for record, _ in missing.values()], DetectOptions(model.score_floor)
    searched = predictions(run_on_images(model, model.predict_by_node, records, options, monitor, task))
    for (record, names), steps in zip(missing.values(), searched, strict=True):
        for name in names:
            own = (step.of_class(name) for step in steps[: len(model.node_ids(name))])
            scans[name][record.path] = [
                Detections.of(step.xyxy, step.confidence) for step in own
            ]  # no parts: they are bulky


def assess(
    model: Model, class_name: str, found: Scan, dataset: Dataset, split: str, tree: Tree | None
) -> Assessment:
    """`found` covers the `scored_images`. `tree` is the model's own, if its run is at hand."""
    threshold, node_ids = model.threshold(class_name), model.node_ids(class_name)
    images = scored_images(dataset, split, class_name)
    truths = truths_in(images, dataset, class_name)
    matches = [
        Matches.of([found[image.path][step] for image in images], truths) for step in range(len(node_ids))
    ]
    gains = [None, *(paired_gain([pair]) for pair in pairwise(matches))]
    whole = matches[-1]
    return Assessment(
        class_name,
        split,
        len(images),
        threshold,
        model.calibrated,
        tuple(
            NodeGain(node_id, own.curve, gain)
            for node_id, own, gain in zip(node_ids, matches, gains, strict=True)
        ),
        paired_gain([(matches[0], whole)]) if len(matches) > 1 else None,
        whole,
        false_positives(whole, images, dataset.resolve_class(class_name), threshold),
        false_negatives(whole, images, truths, threshold),
        count_trained_on(tree.samples, images) if tree else None,
        dataset.split_remarks(images),
    )


def count_trained_on(samples: Sequence[Sample], images: Sequence[ImageRecord]) -> int:
    """How many images gave one of the samples, whatever their split is now and wherever they were copied."""
    boxes = {(sample.image, sample.box) for sample in samples}
    digests = {_digest(path) for path in {sample.path for sample in samples}} - {None}
    return sum(
        any((image.name, label.box) in boxes for label in image.labels) or _digest(image.path) in digests
        for image in images
    )


def _digest(path: Path) -> str | None:
    try:
        return file_digest(path)
    except HdpmError:
        return None


def provenance(trained_on: int | None) -> str:
    """A sentence on whether figures can be trusted for new images."""
    if trained_on is None:
        return "A model file does not say which images it trained on. If on these, its figures are too high."
    if trained_on:
        return f"The model trained on {trained_on:,} of these images, so its figures are too high."
    return "The model trained on none of these objects."
