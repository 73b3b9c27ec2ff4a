"""A run: `fit` with checkpoints in a folder. The window, the command line and scripts all train so."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from hdpm_core.backbones.store import Store
from hdpm_core.backbones.weights import prepare_weights
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event, Notice
from hdpm_core.base.kernels import on_first_compilation
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import some
from hdpm_core.data.automatic_split import SplitRecord
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.digests import data_digest
from hdpm_core.data.project import Project, owner_of
from hdpm_core.model.events import ClassSkipped, ModelSaved
from hdpm_core.model.fitting import Checkpoint, TrainingData, unlabelled_to_learn, why_too_few_boxes
from hdpm_core.model.model_file import RUN_MODEL, load_model, save_thresholds
from hdpm_core.model.settings import Settings
from hdpm_core.runs.checkpoints import parent_state, recording
from hdpm_core.runs.cluster import connected, spread
from hdpm_core.runs.fit import fit
from hdpm_core.runs.run_folder import Run, RunHeader, is_run, load_run, read_header


def train(
    dataset: Dataset,
    class_names: Sequence[str] | None,
    out: Path | str,
    settings: Settings | None = None,
    monitor: Monitor | None = None,
    *,
    overwrite: bool = False,
    start_from: Path | str | None = None,
    skip_untrainable: bool = False,
    scheduler: str | None = None,
) -> Run:
    """Grow a hierarchy for each class, on the train and val splits, and keep it in the folder `out`.

    With None for the classes, it trains all that can be trained.
    A run there of the same data and settings is resumed. Any other is refused, unless `overwrite`.
    After corrections, `start_from` an earlier run, which stays as it is: that is several times quicker.
    With `skip_untrainable`, a class whose boxes are too few or too small is left out, unless it is the last.
    The address of a Dask `scheduler` spreads the work over its workers, which must see the same folders.
    Raises `Stopped` when the monitor's stop flag is set; the same call then resumes.

        run = train(open_dataset("reef"), None, "run", Settings("quick"))
        save_model(run.model, "reef.hdpm")
    """
    monitor, out = monitor or Monitor(), Path(out)
    if class_names is None:
        class_names, skip_untrainable = sorted(dataset.class_counts()), True
        if not class_names:
            raise HdpmError(f"{dataset.root} has no boxes to train on.")
    names = tuple(dict.fromkeys(dataset.resolve_class(name) for name in class_names))
    if not names:
        raise HdpmError("Choose at least one class to train.")
    parent = Path(start_from).resolve() if start_from is not None else None
    if parent == out.resolve():
        raise HdpmError(f"Training again from {out} needs a new folder, so that the earlier run is kept.")
    if (owner := owner_of(out.resolve())) not in (None, dataset.root):
        raise HdpmError(f"{out} is in the project of {owner}. Choose another folder for a run on other data.")
    if parent is not None:
        read_header(parent)  # a wrong folder is refused before anything is written
    resuming = is_run(out) and not overwrite
    settings = _resumed_settings(out, settings) if resuming else (settings or Settings()).for_new_run()
    records = list(dataset.training_images())
    skipped = {name: why for name in names if (why := why_too_few_boxes(records, name, settings.recipe))}
    if skipped and (not skip_untrainable or len(skipped) == len(names)):
        raise HdpmError(next(iter(skipped.values())))

    if not resuming:  # now, so that a failed download neither claims nor clears the folder
        prepare_weights(settings.weights, monitor, verify=True)

    compiling = Notice(
        "Preparing the program for this processor. Up to 20 seconds, once for each kind of features."
    )
    with ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(connected(scheduler))
        for remark in dataset.edit_remarks(records):
            monitor.report(Notice(remark))
        data = TrainingData.of(records, names, monitor, unlabelled_to_learn(dataset, settings))
        digest = data_digest(data.records, data.digests, names)
        header = RunHeader(
            dataset.root, names, settings, digest, parent, skipped=skipped, custom=settings.custom
        )
        recorder = stack.enter_context(recording(out, header, data.digests, overwrite=overwrite))
        if any(image.split_is_automatic for image in dataset.images):
            tested = (image for image in dataset.images if image.checked and image.split == "test")
            unlabelled = data.unlabelled if recorder.header.classes_left else ()
            SplitRecord(Project(dataset.root)).settle((*records, *unlabelled, *tested))
        stack.enter_context(on_first_compilation(lambda: monitor.report(compiling)))
        header, left = recorder.header, recorder.header.classes_left
        if resuming:
            monitor.report(
                Notice(f"Resuming the run in {out}." if left else f"The run in {out} is finished.")
            )
        for name, reason in header.skipped.items():
            monitor.report(ClassSkipped.of(name, reason))

        def record_then_report(event: Event) -> None:
            recorder.record(event)
            if not isinstance(event, Checkpoint):
                monitor.report(event)
            elif event.state.model is not None:
                monitor.report(ModelSaved(event.state.model.class_names))

        if left:
            resume = recorder.resume_state(names)
            fit(
                data,
                settings,
                replace(monitor, listener=record_then_report),
                store=Store(),
                resume=resume,
                warm_start=None if client else parent_state(header, data, resume, monitor),
                skip_untrainable=skip_untrainable,
                spread=partial(spread, client, out, header, data, monitor, skip_untrainable)
                if client
                else None,
            )
            if header.parent is not None:
                _inherit_thresholds(header.parent, out, set(names) - set(recorder.header.skipped), monitor)
    return load_run(out)


def _inherit_thresholds(parent: Path, out: Path, classes: set[str], monitor: Monitor) -> None:
    """Confidence is calibrated, so a threshold that the user chose means the same for the new model."""
    try:
        earlier = load_model(parent).chosen_thresholds
    except HdpmError:  # it may have been deleted meanwhile
        return
    if chosen := {name: value for name, value in earlier.items() if name in classes}:
        save_thresholds(out / RUN_MODEL, chosen)
        monitor.report(Notice(f"Keeping the thresholds that you chose for {some(list(chosen))}."))


def _resumed_settings(out: Path, given: Settings | None) -> Settings:
    earlier = read_header(out)
    settings = earlier.settings_for(given or Settings(features=earlier.settings.features))
    if settings.retired and earlier.classes_left:
        raise HdpmError(
            f"The run in {out} cannot be resumed: it holds the pretrained detector of an earlier release, "
            "which is no longer trained. It is unchanged, and its model still detects. Start a new run."
        )
    return settings
