"""The slow half of a review, which is done once for a run."""

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.hierarchy.training_set import require_boxes
from hdpm_core.io.run_folder import Run
from hdpm_core.review.cross_fitting import cross_fit
from hdpm_core.review.evidence import Evidence, read_evidence, trained_classes, write_evidence
from hdpm_core.review.kinship import add_kinship
from hdpm_core.review.retraining import Retrainer


def gather_evidence(
    run: Run, dataset: Dataset, monitor: Monitor | None = None, *, again: bool = False
) -> Evidence:
    """Examine every labelled image of the dataset, for each class of which the run has a model.

    That takes about as long as training the roots, reports `Progress` and `Notice`, and raises `Stopped`
    when asked to. Each finished class is kept in the run's folder and is not examined anew, unless `again`,
    which takes in the images and boxes that have been added since. The test split is judged, but no model
    learns from it.
    """
    monitor = monitor or Monitor()
    if not (names := trained_classes(run)):
        raise HdpmError(f"The run in {run.folder} has no trained model yet. Resume its training first.")
    records = [image for image in dataset.images if image.labelled or image.labels or image.complete_for]
    gathered, mistakes = {}, []
    for name in names:
        if not again and (stored := read_evidence(run, name)):
            gathered[name] = stored
            continue
        try:
            require_boxes(dataset.training_images(), name)
        except HdpmError as error:
            mistakes.append(f"The {name!r} boxes cannot be reviewed. {error}")
            continue
        retrainer = Retrainer(run, name, records, monitor)
        if left_out := retrainer.data.left_out:
            monitor.report(
                Notice(f"The dataset is very large: the review of {name} omits {left_out:,} images.")
            )
        gathered[name] = cross_fit(retrainer)
        add_kinship(gathered[name], retrainer)
        try:
            write_evidence(run, name, gathered[name])
        except HdpmError as error:
            monitor.report(Notice(f"{error} The next review will have to examine the images again."))
    if not gathered:
        raise HdpmError(mistakes[0])
    for mistake in mistakes:
        monitor.report(Notice(mistake))
    return gathered
