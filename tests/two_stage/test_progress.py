from hdpm_core.base.events import Progress
from hdpm_core.two_stage import progress
from hdpm_core.two_stage.recipe import TwoStageRecipe


def test_a_run_s_progress_does_not_step_back_when_the_box_head_comes_first():
    stages = progress.Stages(TwoStageRecipe(), self_trains=False)
    tasks = progress.FEATURES, progress.BOX_HEAD, progress.TREES, progress.MISSING
    features, head, trees, end = (stages.follow(Progress(task, 1, 1)).done for task in tasks)
    assert 0 < features < head == trees < end == 1
