"""A fit's job, and what this detector can use of its warm start."""

from typing import NamedTuple

from hdpm_core.model.fitting import FitJob
from hdpm_core.two_stage.history import HeadHistory
from hdpm_core.two_stage.model import TwoStageModel
from hdpm_core.two_stage.recipe import TwoStageRecipe

Job = FitJob[TwoStageRecipe]


class WarmStart(NamedTuple):
    model: TwoStageModel | None = None
    history: HeadHistory | None = None

    @staticmethod
    def of(job: Job) -> "WarmStart":
        model, history = job.warm_start.model, job.warm_start.history
        if not isinstance(model, TwoStageModel) or model.architecture != job.recipe.architecture:
            return WarmStart()
        return WarmStart(model, history if isinstance(history, HeadHistory) else None)
