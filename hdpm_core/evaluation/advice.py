"""What to do next for each class. Every sentence rests on a figure, and says which."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from hdpm_core.base.wording import count
from hdpm_core.evaluation.assessment import Evaluation
from hdpm_core.evaluation.diagnosis import Diagnosis
from hdpm_core.evaluation.learning_curve import LearningCurve
from hdpm_core.evaluation.outcomes import Cause
from hdpm_core.evaluation.recall_groups import Leaves, by_size, by_sub_category, clearly_weakest

_FEWEST_BOXES, _FEWEST_IMAGES = 10, 3  # to judge a class by
_GOOD, _FAIR = 80, 50  # AP
_WORTH_MENDING = 5  # points of AP
_RUNNER_UP = 2 / 3  # of what the worst cause costs, for a second to be named
_SURE = 0.9
_ERRORS = {
    Cause.MISSED: "Missed objects",
    Cause.WRONG_CLASS: "Mix-ups",
    Cause.LOOSE_BOX: "Loose boxes",
    Cause.DUPLICATE: "Duplicates",
    Cause.BACKGROUND: "Detections where there is no label",
}
REMEDIES = {
    Cause.MISSED: "Label more training images like those with missed objects.",
    Cause.WRONG_CLASS: "Check that mixed-up classes are labelled by one rule, and label more of each.",
    Cause.LOOSE_BOX: "Check that boxes are drawn by one rule, above all where objects touch or are hidden.",
    Cause.DUPLICATE: "Look for objects that overlap and share one label.",
    Cause.BACKGROUND: (
        "Label the false positives that are real objects, and their like in the training images. "
        "For the rest, add images of such backgrounds."
    ),
}
_MORE_TESTS = (
    f"Label more test images: it takes {_FEWEST_BOXES} boxes in {_FEWEST_IMAGES} images to judge a class."
)


class Grade(StrEnum):
    """In the order in which they need attention."""

    WEAK = "weak"
    FAIR = "fair"
    UNKNOWN = "too few to tell"
    GOOD = "good"

    @staticmethod
    def of(ap: float, boxes: int, images: int) -> "Grade":
        """From the boxes on which AP was measured, and the images that hold them."""
        if boxes < _FEWEST_BOXES or images < _FEWEST_IMAGES:
            return Grade.UNKNOWN
        return Grade.GOOD if ap >= _GOOD else Grade.FAIR if ap >= _FAIR else Grade.WEAK


@dataclass(frozen=True)
class Advice:
    class_name: str
    grade: Grade
    sentences: tuple[str, ...]  # what is so of this class
    cause: Cause | None  # whose examples they speak of
    remedies: tuple[str, ...] = ()  # what to do, in words that suit any class


def grade_of(evaluation: Evaluation, class_name: str) -> Grade:
    accuracy = evaluation.classes[class_name].accuracy
    return Grade.of(accuracy.ap50, accuracy.positives, int(np.count_nonzero(accuracy.matches.positives)))


def advise(
    evaluation: Evaluation,
    diagnosis: Diagnosis,
    leaves: Leaves | None = None,
    curves: Mapping[str | None, LearningCurve] | None = None,
) -> list[Advice]:
    """For each class, the one that needs it most first."""
    advice = [_advice(name, evaluation, diagnosis, leaves or {}, curves or {}) for name in evaluation.classes]
    aps = {name: assessment.accuracy.ap50 for name, assessment in evaluation.classes.items()}
    return sorted(advice, key=lambda entry: (list(Grade).index(entry.grade), aps[entry.class_name]))


def next_steps(advice: Sequence[Advice]) -> dict[str, list[str]]:
    """Each remedy once, with the classes that it is for. Those of the neediest class come first."""
    steps = defaultdict(list)
    for entry in advice:
        for remedy in entry.remedies:
            steps[remedy].append(entry.class_name)
    return dict(steps)


def would_more_help(curve: LearningCurve) -> str:
    if (gain := curve.gain) is None:
        return "There are too few different training images to tell whether more would help."
    half, whole = curve.points[-2:]
    fact = f"going from {half.boxes:,} to {whole.boxes:,} boxes gave {gain} AP (95% interval {gain.interval})"
    if gain.low > 0:
        return f"More labels should help: {fact}."
    if gain.high < _WORTH_MENDING:
        return f"More labels of the same kind are unlikely to help much: {fact}."
    return f"It is not clear whether more labels would help: {fact}."


def _advice(
    name: str,
    evaluation: Evaluation,
    diagnosis: Diagnosis,
    leaves: Leaves,
    curves: Mapping[str | None, LearningCurve],
) -> Advice:
    assessment, grade = evaluation.classes[name], grade_of(evaluation, name)
    if grade == Grade.UNKNOWN:
        boxes, images = (
            assessment.accuracy.positives,
            int(np.count_nonzero(assessment.accuracy.matches.positives)),
        )
        of_it, where = f"{count(boxes, 'box', 'boxes')} of it", count(images, "image")
        held = f"only {of_it}, in {where}" if boxes < _FEWEST_BOXES else f"{of_it}, but in only {where}"
        return Advice(name, grade, (f"The {evaluation.split} split has {held}.",), None, (_MORE_TESTS,))
    learnt = (
        "" if assessment.training_boxes is None else f", from {assessment.training_boxes:,} training boxes"
    )
    margin = f", give or take {assessment.margin:.0f}" if assessment.margin >= 0.5 else ""
    sentences = [f"AP50 is {assessment.accuracy.ap50:.1f}{margin}{learnt}."]
    lost = diagnosis.lost_ap(name)
    least = max(_WORTH_MENDING, _RUNNER_UP * max(lost.values()))
    causes = sorted((cause for cause in lost if lost[cause] >= least), key=lambda cause: -lost[cause])[:2]
    if causes:
        sentences += [_loss(name, cause, lost[cause], diagnosis) for cause in causes]
        sentences += _weak_spots(name, diagnosis, leaves)
    else:
        sentences.append(f"No kind of error costs {_WORTH_MENDING} points.")
    if evaluation.calibrated and Cause.BACKGROUND not in causes:
        unlabelled = diagnosis.false_positives(name, Cause.BACKGROUND).first
        if (sure := sum((example.score or 0) >= _SURE for example in unlabelled)) > 1:
            sentences.append(
                f"{sure:,} detections with a confidence of {_SURE:.0%} or more have no label, "
                "and may be real objects."
            )
    if name in curves:
        sentences.append(would_more_help(curves[name]))
    return Advice(
        name, grade, tuple(sentences), next(iter(causes), None), tuple(REMEDIES[cause] for cause in causes)
    )


def _loss(name: str, cause: Cause, points: float, diagnosis: Diagnosis) -> str:
    others = diagnosis.confused_with(name) if cause == Cause.WRONG_CLASS else []
    return f"{_ERRORS[cause]} cost {points:.0f} points" + (f", mostly with “{others[0]}”." if others else ".")


def _weak_spots(name: str, diagnosis: Diagnosis, leaves: Leaves) -> Iterator[str]:
    for groups, words in (
        (by_size(diagnosis, name), "Add more of the size “{}”"),
        (by_sub_category(diagnosis, name, leaves), "Add more that look like “{}”"),
    ):
        if weakest := clearly_weakest(groups, _FEWEST_BOXES):
            group, rest = weakest
            yield (
                f"{words.format(group.title)}: it finds {group.found:,} of {group.boxes:,} "
                f"({group.recall:.0%}), against {rest.recall:.0%} of the rest."
            )
