"""The papers' detector, as the rest of the program reaches it."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdpm_core.backbones.weights import DINOV2, Weights
from hdpm_core.base.archive import Archive, Arrays, explaining
from hdpm_core.base.errors import require
from hdpm_core.classic.features.scale import ScanScale
from hdpm_core.classic.files import (
    BACKBONE_FILE,
    backbone_from_archive,
    classes_from_archive,
    classes_to_archive,
    read_backbone,
)
from hdpm_core.classic.hierarchy.selection_rules import selection_reason
from hdpm_core.classic.model import SlidingWindowModel
from hdpm_core.classic.recipe import PRESETS, ClassicRecipe, ClassicSettings
from hdpm_core.classic.tree import WindowFit, WindowTree
from hdpm_core.model.detector import Detector
from hdpm_core.model.fitting import FitJob, FitState
from hdpm_core.model.tree import Node, Tree
from hdpm_core.model.tree_files import TREE_FILE, read_tree

if TYPE_CHECKING:
    from hdpm_core.audit.auditor import LabelAudit
    from hdpm_core.model.auditing import AuditJob


class ClassicDetector(Detector):
    joint = False
    kept_on_stopping = "The finished sub-categories are kept."
    run_files = (BACKBONE_FILE,)

    def recipe(self, preset: str, features: str) -> ClassicRecipe:
        return PRESETS.get(preset, PRESETS["standard"])

    def weights(self, settings: ClassicSettings) -> tuple[Weights, ...]:
        return (DINOV2,) if settings.retired else ()

    def fit(self, job: FitJob) -> FitState:
        from hdpm_core.classic.fit import fit_sliding_window  # it loads Numba

        return fit_sliding_window(job)

    def audit(self, job: "AuditJob") -> "LabelAudit | None":
        from hdpm_core.classic.evidence import audit_run

        return audit_run(job)

    def selection_reason(self, tree: Tree, node: Node, settings: ClassicSettings) -> str:
        return selection_reason(tree, node, settings.recipe)

    def model_archive(self, model: SlidingWindowModel) -> Archive:
        return classes_to_archive(model.classes, model.backbone)

    def read_model(self, path: Path, header: dict[str, Any], arrays: Arrays) -> SlidingWindowModel:
        backbone = backbone_from_archive(path, header, arrays)
        return SlidingWindowModel(classes_from_archive(header, arrays, backbone.channels), backbone)

    def read_trees(
        self, run: Path, settings: ClassicSettings, folders: Mapping[str, Path], dataset: Path
    ) -> dict[str, Tree]:
        backbone, trees = read_backbone(run), dict[str, Tree]()
        for name, folder in folders.items():
            require(
                backbone.name == settings.features,
                f"Cannot open the run in {run}: its {BACKBONE_FILE} is missing.",
            )
            tree, content = read_tree(folder, dataset, partial(WindowFit.from_archive, backbone.channels))
            with explaining(folder / TREE_FILE, "run file"):
                trees[name] = WindowTree(**vars(tree), scale=ScanScale(**content["scale"]))
        return trees


DETECTOR = ClassicDetector()
