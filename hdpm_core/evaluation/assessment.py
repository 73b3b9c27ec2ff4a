"""A close look at a model on one split: each class's accuracy, what each node adds, and what goes wrong.

Only the search is slow, and it is done once, so the figures can follow the labels as they are corrected.
"""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.data.digests import file_digest
from hdpm_core.evaluation.outcomes import Outcomes
from hdpm_core.evaluation.scoring import ClassAccuracy, SplitTruth, mean_aps, predictions
from hdpm_core.evaluation.sub_categories import LeafFinder
from hdpm_core.metrics.average_precision import Matches, PrecisionRecall, coco_matches
from hdpm_core.metrics.bootstrap import Gain, ap_margin, paired_gain
from hdpm_core.model.inference import run_on_images
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.model.tree import Sample, Tree, node_title
from hdpm_core.ops.detections import Detections
from hdpm_core.runs.run_folder import load_run


@dataclass(frozen=True)
class NodeGain:
    """The detector up to and including one node."""

    node_id: str
    title: str
    curve: PrecisionRecall
    gain: Gain | None  # over the step before


@dataclass(frozen=True, eq=False)
class Assessment:
    """Of one class."""

    accuracy: ClassAccuracy
    margin: float  # of its AP, either way, for the choice of images
    coco_matches: Matches  # at IoU 0.5
    steps: tuple[NodeGain, ...]  # from the root alone to the whole detector
    gain: Gain | None  # of the whole over the root, if it has more nodes than that
    training_boxes: int | None  # a model file does not say


@dataclass(frozen=True, eq=False)
class Evaluation:
    """All that does not depend on thresholds. `Diagnosis` gives the rest."""

    split: str
    calibrated: bool
    truth: SplitTruth
    classes: dict[str, Assessment]
    outcomes: Outcomes
    trained_on: int | None  # how many of the images training saw; None if that is not known
    split_remarks: Sequence[str]  # such as how many images have a near-copy in training
    unfinished_tests: int  # test images that cannot count yet, since they may lack boxes

    @property
    def mean_aps(self) -> tuple[float, float]:
        return mean_aps({name: assessment.accuracy for name, assessment in self.classes.items()})

    @property
    def flattering(self) -> bool:
        return self.split != "test" if self.trained_on is None else self.trained_on > 0

    @property
    def provenance(self) -> str:
        """A sentence on whether the figures can be trusted for new images."""
        if self.trained_on is None:
            return (
                "A model file does not say which images it trained on. If on these, its figures are too high."
            )
        if self.trained_on:
            return f"The model trained on {self.trained_on:,} of these images, so its figures are too high."
        return "The model trained on none of these objects."


@dataclass(frozen=True, eq=False)
class Comparison:
    """With a rival, on the classes that both models have, as the first spells them."""

    rival: Evaluation
    baselines: dict[str, ClassAccuracy]  # the rival's
    gains: dict[str, Gain]
    mean_gain: Gain

    @staticmethod
    def of(evaluation: Evaluation, rival: Evaluation) -> "Comparison":
        """Both are of the same split and labels."""
        theirs = {rival.truth.labelled_as[name]: a.accuracy for name, a in rival.classes.items()}
        baselines = {name: theirs[as_] for name, as_ in evaluation.truth.labelled_as.items() if as_ in theirs}
        if not baselines:
            raise HdpmError("The two models have no class in common that can be measured.")
        pairs = {
            name: (b.matches, evaluation.classes[name].accuracy.matches) for name, b in baselines.items()
        }
        gains = {name: paired_gain([pair]) for name, pair in pairs.items()}
        return Comparison(rival, baselines, gains, paired_gain(list(pairs.values())))


@dataclass(eq=False)
class Evaluator:
    """A model to be assessed, with its run's trees if they are at hand. It does no work twice."""

    model: Model
    trees: Mapping[str, Tree]
    # By image and class: the detections of the first node, then of the first two, and so on.
    _found: dict[Path, dict[str, list[Detections]]] = field(default_factory=dict)
    _assessed: dict[str, tuple[Hashable, Assessment]] = field(default_factory=dict)  # with its labels

    def __post_init__(self) -> None:
        self.leaves = LeafFinder(self.model, self.trees)

    @staticmethod
    def with_trees(model: Model, path: Path) -> "Evaluator":
        """Only a run has trees, and one whose trees are damaged can still be measured."""
        with suppress(HdpmError):
            return Evaluator(model, load_run(path).trees)
        return Evaluator(model, {})

    def assess(self, dataset: Dataset, split: str, monitor: Monitor, task: str = "Evaluating") -> Evaluation:
        truth = SplitTruth.of(dataset, split, self.model.class_names, monitor)
        self._search(truth, monitor, task)
        classes = {name: monitor.call(lambda name: self._assess(name, truth), name) for name in truth.boxes}
        samples = [sample for tree in self.trees.values() for sample in tree.samples]
        return Evaluation(
            split,
            self.model.calibrated,
            truth,
            classes,
            Outcomes.of(truth, {name: a.coco_matches for name, a in classes.items()}, dataset.images),
            count_trained_on(samples, truth.images) if self.trees else None,
            dataset.split_remarks(truth.images),
            sum(image.split == "test" and not image.checked for image in dataset.images),
        )

    def _search(self, truth: SplitTruth, monitor: Monitor, task: str) -> None:
        model, options = self.model, DetectOptions(self.model.score_floor)
        images = [image for image in truth.images if image.path not in self._found]
        searched = predictions(run_on_images(model, model.predict_by_node, images, options, monitor, task))
        for image, steps in zip(images, searched, strict=True):
            # Classes may compete, so a class's last step is that with every class's nodes.
            self._found[image.path] = {
                name: [
                    _without_parts(step.of_class(name))
                    for step in (*steps[: len(model.node_ids(name)) - 1], steps[-1])
                ]
                for name in model.class_names
            }

    def _assess(self, name: str, truth: SplitTruth) -> Assessment:
        truths, spelling = truth.boxes[name], truth.labelled_as[name]
        labels = tuple(
            (
                image.path,
                image.is_complete_for(spelling),
                image_truth.boxes.tobytes(),
                image_truth.ignored.tobytes(),
            )
            for image, image_truth in zip(truth.images, truths, strict=True)
        )
        if (known := self._assessed.get(name)) and known[0] == labels:
            return known[1]
        node_ids = self.model.node_ids(name)
        by_step = [
            truth.scored(name, [self._found[image.path][name][step] for image in truth.images])
            for step in range(len(node_ids))
        ]
        accuracy = ClassAccuracy.measure(by_step[-1], truths)
        matches = [*(Matches.of(step, truths) for step in by_step[:-1]), accuracy.matches]
        gains = [None, *(paired_gain([pair]) for pair in pairwise(matches))]
        titles = map(self.trees[name].title if name in self.trees else node_title, node_ids)
        assessment = Assessment(
            accuracy,
            ap_margin(accuracy.matches),
            coco_matches(by_step[-1], truths),
            tuple(map(NodeGain, node_ids, titles, (step_matches.curve for step_matches in matches), gains)),
            paired_gain([(matches[0], matches[-1])]) if len(matches) > 1 else None,
            len(self.trees[name].samples) if name in self.trees else None,
        )
        self._assessed[name] = labels, assessment
        return assessment


def _without_parts(found: Detections) -> Detections:
    """They are bulky."""
    return Detections.of(found.xyxy, found.confidence)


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
