"""The slow parts of the core, which take a second to import.

Only jobs use this module, through `loading.tasks`, on their own threads. Having one door also means
that two jobs never import Numba or SciPy at the same time.
"""
# ruff: noqa: F401  (what is imported here is what the jobs use)

import gc
from collections.abc import Callable, Sequence
from pathlib import Path

from hdpm_app.state.tracing import relocated
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.demo.dataset import draw_demo
from hdpm_core.evaluation.assessment import Comparison, Evaluator
from hdpm_core.evaluation.embeddings import SimilarExamples
from hdpm_core.evaluation.learning_curve import learning_curves
from hdpm_core.evaluation.look_alikes import LookAlikeFinder
from hdpm_core.evaluation.run_figures import detection_time, measure_run
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.export.counts import Columns, Sorter, new_table
from hdpm_core.export.exporting import export_detections
from hdpm_core.export.onnx_file import export_onnx
from hdpm_core.export.video import export_video
from hdpm_core.labelling.exemplar import Exemplar
from hdpm_core.labelling.surveying import surveys
from hdpm_core.model.fitting import TrainingData
from hdpm_core.model.model_file import load_model, save_model
from hdpm_core.model.settings import Settings
from hdpm_core.report.page import write_report
from hdpm_core.review.comparison import compare_runs, is_older_than_edits, parent_run
from hdpm_core.review.gathering import gather_evidence, load_evidence
from hdpm_core.review.queue import Queue
from hdpm_core.runs.run_folder import Run, is_run, keep_thresholds, load_run, name_node, read_header
from hdpm_core.runs.training import train

# The libraries' objects live for good. Every full collection would go through them, and halt the window.
gc.freeze()


def start(
    dataset: Dataset,
    class_names: Sequence[str],
    folder: Path,
    settings: Settings,
    earlier: Path | None,
    monitor: Monitor,
) -> Run:
    """Training starts from the `earlier` run, unless the user has deleted it."""
    start_from = earlier if earlier and is_run(earlier) else None
    return train(
        dataset, class_names, folder, settings, monitor, start_from=start_from, skip_untrainable=True
    )


def resume(dataset: Dataset, folder: Path, monitor: Monitor) -> Run:
    header = read_header(folder)
    return train(dataset, header.class_names, folder, header.settings, monitor, skip_untrainable=True)


def training_seconds(data: TrainingData, settings: Settings) -> tuple[float, float] | None:
    return settings.detector.training_seconds(data, settings)


def run_late_importer(work: Callable[[Monitor], object], monitor: Monitor) -> object:
    """For work that imports the slow parts itself. It then finds them loaded."""
    return work(monitor)


def latest_run(folders: list[Path], dataset: Dataset | None) -> Run | None:
    """The first of `folders` that the user has not deleted."""
    return next((relocated(load_run(folder), dataset) for folder in folders if is_run(folder)), None)
