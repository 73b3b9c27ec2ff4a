"""How long a first training will take, from the number of tokens that it has to learn from."""

from hdpm_core.backbones.store import MemoryStore
from hdpm_core.base.monitor import Monitor
from hdpm_core.model.fitting import FitJob, FitState, TrainingData
from hdpm_core.model.settings import Settings
from hdpm_core.two_stage.data.sampling import choose_images, spare_empty_images, token_count
from hdpm_core.two_stage.data.tiles import with_tiles
from hdpm_core.two_stage.recipe import Schedule, TwoStageRecipe

_SECONDS_PER_TOKEN = 6e-4  # on one Zen 5 core, with the standard preset
_SECONDS_PER_TUNING_STEP = 0.22
_SECONDS_PER_UNLABELLED = 0.7  # image, for SAM and the further steps
_SECONDS_TO_SEARCH = 300  # as many images without a box as the recipe allows
_FEWEST_TOKENS = 60_000  # below this, the views and the steps do not shrink with the data
_FIXED_SHARE = 0.3  # of the time, which does not follow the steps
_PROCESSORS = 0.7, 3.0  # the wait on two cores, of a Zen 5 and of a Zen 3


def training_seconds(data: TrainingData, settings: Settings[TwoStageRecipe]) -> tuple[float, float]:
    job = with_tiles(FitJob(data, settings, Monitor(), MemoryStore(), FitState(), FitState(), False, None))
    data = job.data
    records, scale = choose_images(job, data.class_names)
    tokens = max(token_count(job, records, scale), _FEWEST_TOKENS)
    effort = job.recipe.schedule.step_scale * job.recipe.schedule.usual_steps[0] / Schedule().usual_steps[0]
    seconds = _SECONDS_PER_TOKEN * tokens * (_FIXED_SHARE + (1 - _FIXED_SHARE) * effort)
    spare = token_count(job, spare_empty_images(job, data.class_names, records), scale)
    searched = min(spare / max(job.recipe.data.searched_empty_tokens, 1), job.recipe.schedule.step_scale)
    seconds += _SECONDS_TO_SEARCH * searched
    seconds += _SECONDS_PER_TOKEN / 2 * token_count(job, data.unlabelled, scale)  # the backbone's half
    seconds += _SECONDS_PER_UNLABELLED * len(data.unlabelled)
    if data.unlabelled and job.recipe.self_training.teacher:
        seconds += _SECONDS_PER_TOKEN * _FEWEST_TOKENS
    seconds += _SECONDS_PER_TUNING_STEP * job.recipe.tuning.steps(len(records) + len(data.unlabelled))
    return seconds * _PROCESSORS[0], seconds * _PROCESSORS[1]
