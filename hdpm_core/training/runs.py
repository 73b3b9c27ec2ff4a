"""The one training path, for the window, the command line and scripts alike."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.kernels import on_first_compilation
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.settings import Settings
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.digests import content_digests, data_digest
from hdpm_core.hierarchy.class_model import ClassModel
from hdpm_core.hierarchy.events import ClassSkipped
from hdpm_core.io.run_folder import Run, RunHeader, is_run, load_run, read_header
from hdpm_core.training.checkpoints import ClassRecorder, Recorder, recording
from hdpm_core.training.cluster import connected, spread
from hdpm_core.training.run_features import require_weights, settle_projection
from hdpm_core.training.sliding_window import Untrainable, train_class, why_too_few_boxes


def train(
    dataset: Dataset,
    class_names: Sequence[str],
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

    A run there of the same data and settings is resumed. Any other is refused, unless `overwrite`.
    After corrections, `start_from` an earlier run, which stays as it is: that is several times quicker.
    With `skip_untrainable`, a class whose boxes are too few or too small is left out, unless it is the last.
    The address of a Dask `scheduler` spreads the classes over its workers, which must see the same folders.
    Raises `Stopped` when the monitor's stop flag is set; the finished nodes are then in `out`.
    """
    settings, monitor, out = settings or Settings(), monitor or Monitor(), Path(out)
    names = tuple(dict.fromkeys(dataset.resolve_class(name) for name in class_names))
    if not names:
        raise HdpmError("Choose at least one class to train.")
    parent = Path(start_from).resolve() if start_from is not None else None
    if parent == out.resolve():
        raise HdpmError(f"Training again from {out} needs a new folder, so that the earlier run is kept.")
    if parent is not None:
        read_header(parent)  # a wrong folder is refused before anything is written
    records = list(dataset.training_images())
    skipped = {name: reason for name in names if (reason := why_too_few_boxes(records, name))}
    if skipped and (not skip_untrainable or len(skipped) == len(names)):
        raise HdpmError(next(iter(skipped.values())))

    resuming = is_run(out) and not overwrite
    if settings.features != "hog" and not resuming:
        require_weights(monitor)  # now, so that a failed download neither claims nor clears the folder

    compiling = Notice(
        "Preparing the program for this processor. Up to 20 seconds, once for each kind of features."
    )
    with ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(connected(scheduler))
        for remark in dataset.edit_remarks(records):
            monitor.report(Notice(remark))
        contents = content_digests(records, monitor)
        records = [record for record in records if record.name in contents]
        digest = data_digest(records, contents, names)
        header = RunHeader(dataset.root, names, settings, digest, parent, skipped=skipped)
        recorder = stack.enter_context(recording(out, header, overwrite=overwrite))
        stack.enter_context(on_first_compilation(lambda: monitor.report(compiling)))
        left = recorder.header.classes_left
        if resuming:
            monitor.report(
                Notice(f"Resuming the run in {out}." if left else f"The run in {out} is finished.")
            )
        for name, reason in recorder.header.skipped.items():
            monitor.report(_skipping(name, reason))

        def train_here(name: str) -> ClassModel:
            own = ClassRecorder(out, recorder.header, name, recorder.projection)
            return train_class(own, records, contents, monitor, recorder.save_model)

        if left:
            settle_projection(records, contents, settings, recorder, monitor)
            model_of = (
                train_here
                if client is None
                else stack.enter_context(spread(client, out, recorder.header, records, contents, monitor))
            )
            _finish_classes(model_of, recorder, monitor, skip_untrainable=skip_untrainable)
    return load_run(out)


def _finish_classes(
    model_of: Callable[[str], ClassModel], recorder: Recorder, monitor: Monitor, *, skip_untrainable: bool
) -> None:
    for name in recorder.header.classes_left:
        try:
            recorder.finish_class(model_of(name))
        except Untrainable as error:
            if not skip_untrainable or len(recorder.header.skipped) + 1 == len(recorder.header.class_names):
                raise
            recorder.skip_class(name, str(error))
            monitor.report(_skipping(name, str(error)))


def _skipping(name: str, reason: str) -> ClassSkipped:
    return ClassSkipped(f"{reason} The run goes on without it.", name, reason)
