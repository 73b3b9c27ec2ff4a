"""The slow half of a review: the evidence against a run's labels, gathered once and kept in its folder."""

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.workers import single_threaded
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.digests import content_digests
from hdpm_core.model.auditing import AuditJob
from hdpm_core.model.tree import ROOT_ID
from hdpm_core.review.checks import RunEvidence
from hdpm_core.runs.run_folder import Run, class_folder


def gather_evidence(
    run: Run, dataset: Dataset, monitor: Monitor | None = None, *, again: bool = False
) -> RunEvidence:
    """What models that did not see it say of each labelled image, for each class that the run has a model of.

    The default detector only has to examine the images that it did not train on. With HOG it takes about as
    long as training the roots. It reports `Progress` and `Notice`, and raises `Stopped` when asked to.
    The results are kept in the run's folder. With `again`, the images are examined anew, with the labels as
    they now are. The test split is judged, but no model learns from it.

        queue = Queue(run, gather_evidence(run, dataset))
    """
    if (evidence := _evidence(run, dataset, monitor or Monitor(), examine=True, again=again)) is None:
        raise HdpmError(
            f"The run in {run.folder} has no model to review with yet. Resume its training first."
        )
    return evidence


def load_evidence(run: Run, dataset: Dataset, monitor: Monitor | None = None) -> RunEvidence | None:
    """What the run's folder holds, or None unless that covers every class. It runs no model.

    With the default detector, that is at least the training images.
    """
    return _evidence(run, dataset, monitor or Monitor(), examine=False, again=False)


def _evidence(
    run: Run, dataset: Dataset, monitor: Monitor, *, examine: bool, again: bool
) -> RunEvidence | None:
    trees = {name: tree for name, tree in run.trees.items() if tree.nodes[ROOT_ID].fit is not None}
    if not trees or run.header.provisional:
        return None
    labelled = [image for image in dataset.images if image.labelled or image.labels or image.complete_for]
    digests = content_digests(labelled, monitor)
    records = [record for record in labelled if record.name in digests]
    folders = {name: class_folder(run.folder, index) for index, name in enumerate(run.header.class_names)}
    job = AuditJob(
        run.folder, folders, run.settings, run.model, trees, records, digests, monitor, examine, again
    )
    with single_threaded():  # so that the sums are the same on any number of cores
        audit = run.settings.detector.audit(job)
    if audit is None:
        return None
    findings = audit.by_name(digests)
    by_file = {
        (record.name, record.fingerprint): findings[record.name]
        for record in records
        if record.name in findings
    }
    return RunEvidence(audit.class_names, by_file)
