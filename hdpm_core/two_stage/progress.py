"""How far a run has come as a whole. The two-stage detector trains all its classes together, in stages."""

from itertools import takewhile

from hdpm_core.base.events import Event, Progress
from hdpm_core.model.events import RunProgress
from hdpm_core.two_stage.recipe import TwoStageRecipe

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
_TUNING_STEP_SHARE, _REFIT_SHARE = 0.003, 0.2


class Stages:
    """Those of one fit. Some may be skipped, and with few images the box head comes before the trees."""

    def __init__(self, recipe: TwoStageRecipe, *, self_trains: bool) -> None:
        self._shares, self._done = dict(_SHARES), 0.0
        if self_trains:
            self._shares |= ({TEACHER: 1.0} if recipe.self_training.teacher else {}) | _SELF_TRAINING_SHARES
        if recipe.tunes:
            self._shares |= {TUNING: _TUNING_STEP_SHARE * recipe.tuning.usual_steps, REFIT: _REFIT_SHARE}

    def follow(self, event: Event) -> RunProgress | None:
        """It never steps back."""
        shares = self._shares
        if not isinstance(event, Progress) or event.task not in shares:
            return None
        before = sum(shares[task] for task in takewhile(event.task.__ne__, shares))
        done = (before + shares[event.task] * event.done / max(event.total, 1)) / sum(shares.values())
        self._done = max(self._done, done)
        return RunProgress(self._done)
