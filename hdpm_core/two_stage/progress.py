"""How far a run has come as a whole. The two-stage detector trains all its classes together, in stages."""

from itertools import takewhile

from hdpm_core.base.events import Event, Progress
from hdpm_core.model.events import RunProgress

STUDY = "Studying the images"
FEATURES = "Computing features"
FOLDS = "Training on each half of the images"
HARD = "Searching the images without a box"
BOX_HEAD = "Training on all images"
BOXES = "Finding candidate boxes"
OUTLIERS = "Finding outliers"
MISSING = "Looking for missing boxes"
TREES = "Growing the trees"
TEACHER = "Training a teacher"
UNLABELLED = "Detecting in the unlabelled images"
SELF_TRAINING = "Training on those detections"
TUNING = "Tuning the backbone"
REFIT = "Fitting the trees to the tuned backbone"
# All the stages in order, with their usual shares of the time when no features are cached.
_SHARES = {
    STUDY: 0.1,
    FEATURES: 0.45,
    FOLDS: 0.15,
    HARD: 0.0,  # only a very large dataset has it
    BOXES: 0.03,
    OUTLIERS: 0.02,
    TREES: 0.05,
    BOX_HEAD: 0.19,
    MISSING: 0.01,
}
_SELF_TRAINING_SHARES = {UNLABELLED: 1.2, SELF_TRAINING: 0.3}
_TUNING_SHARES = {TUNING: 5.5, REFIT: 0.2}


def run_progress(
    event: Event, *, tunes: bool = False, self_trains: bool = False, taught: bool = False
) -> RunProgress | None:
    """What follows from an event of a two-stage fit. The stages come in order, though some may be skipped."""
    shares = _SHARES | ({TEACHER: 1.0} if taught else {})
    shares |= (_SELF_TRAINING_SHARES if self_trains else {}) | (_TUNING_SHARES if tunes else {})
    if not isinstance(event, Progress) or event.task not in shares:
        return None
    before = sum(shares[task] for task in takewhile(event.task.__ne__, shares))
    return RunProgress(
        (before + shares[event.task] * event.done / max(event.total, 1)) / sum(shares.values())
    )
