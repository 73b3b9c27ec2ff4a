"""The default detector, as the rest of the program reaches it. What loads Numba is imported on first use."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdpm_core.backbones.weights import Weights
from hdpm_core.base.archive import Archive, Arrays
from hdpm_core.model.detector import Detector
from hdpm_core.model.fitting import Checkpoint, FitJob, FitState, History, Spread, TrainingData
from hdpm_core.model.model import Model
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import Node, Tree
from hdpm_core.model.tree_files import read_tree
from hdpm_core.two_stage.recipe import HISTORY_FILE, TwoStageRecipe, preset_recipe
from hdpm_core.two_stage.trees.node_fit import RoiFit

if TYPE_CHECKING:
    from hdpm_core.audit.auditor import LabelAudit
    from hdpm_core.model.auditing import AuditJob


class TwoStageDetector(Detector):
    joint = True
    kept_on_stopping = "The computed features are kept."
    run_files = (HISTORY_FILE,)

    def recipe(self, preset: str, features: str) -> TwoStageRecipe:
        return preset_recipe(preset, features)

    def weights(self, settings: Settings[TwoStageRecipe]) -> tuple[Weights, ...]:
        return settings.recipe.architecture.weights(tuned=settings.recipe.tunes)

    def fit(self, job: FitJob) -> FitState:
        from hdpm_core.two_stage.fit import fit_two_stage

        return _fit_elsewhere(job, job.spread) if job.spread else fit_two_stage(job)

    def training_seconds(self, data: TrainingData, settings: Settings) -> tuple[float, float]:
        from hdpm_core.two_stage.estimate import training_seconds

        return training_seconds(data, settings)

    def cache_features(self, job: FitJob, part: slice) -> None:
        from hdpm_core.two_stage.fit import cache_features

        cache_features(job, part)

    def audit(self, job: "AuditJob") -> "LabelAudit":
        from hdpm_core.two_stage.evidence import audit_run

        return audit_run(job)

    def selection_reason(self, tree: Tree, node: Node, settings: Settings) -> str:
        chosen = tree.selection.node_ids if tree.selection else ()
        if tree.children(node.id):
            return "the sub-categories below it, which start from its detector, take its place"
        if not tree.validation_images:
            return "there were too few images to test whether it helps"
        if node.id in chosen:
            return "the validation AP is not clearly higher without it"
        return "the validation AP was higher " + ("without it" if chosen[1:] else "with the root alone")

    def model_archive(self, model: Any) -> Archive:
        from hdpm_core.two_stage.files import model_to_archive

        return model_to_archive(model)

    def read_model(self, path: Path, header: dict[str, Any], arrays: Arrays) -> Model:
        from hdpm_core.two_stage.files import model_from_archive

        return model_from_archive(header, arrays)

    def read_trees(
        self, run: Path, settings: Settings, folders: Mapping[str, Path], dataset: Path
    ) -> dict[str, Tree]:
        return {name: read_tree(folder, dataset, RoiFit.from_archive)[0] for name, folder in folders.items()}

    def read_history(self, run: Path, model: Any) -> History:
        from hdpm_core.two_stage.history import HeadHistory

        return HeadHistory.read(run, model)


def _fit_elsewhere(job: FitJob, spread: Spread) -> FitState:
    """On one other machine, since the classes share their box head and compete for each object."""
    group = tuple(name for name in job.data.class_names if name not in job.resume.skipped)
    with spread([group]) as wait_for:
        state = wait_for(group)
    state = replace(state, skipped={**job.resume.skipped, **state.skipped})
    job.monitor.report(Checkpoint(state))
    return state


DETECTOR = TwoStageDetector()
